"""The exact test behind the shadow selector. Arrays in, arrays out."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri
from scipy.stats import false_discovery_control

from skshapley.model_selection.sample import Split, members_of
from skshapley.utils.typing import Array

CORRECTIONS = ("holm", "bonferroni", "fdr")

# Rings beyond this many turn together, and scores are rounded to this many levels. Both are part
# of the statistic, so the test stays exact while its cost stays bounded.
_MOST_RINGS = 256
_LEVELS = 64


def forward_only(splits: Sequence[Split]) -> list[Split]:
    """Take the test rows of each later split out of the training rows of the earlier ones.

    Ordinary folds train on each other's test rows, so a chance correlation helps in all of them
    at once. Here each fold is new to everything before it, and their tests are independent.
    """
    tested = np.concatenate([split.test for split in splits])
    if len(np.unique(tested)) < len(tested):
        raise ValueError(
            "cv holds some rows out more than once, and counting them twice would make the "
            "p-values too small. Use folds that do not overlap, such as KFold or TimeSeriesSplit."
        )
    starts = np.cumsum([0, *(len(split.test) for split in splits)])
    forward = [
        Split(split.train[~np.isin(split.train, tested[start:])], split.test)
        for split, start in zip(splits, starts, strict=False)
    ]
    return [split for split in forward if len(split.train)]


def make_rings(groups: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Seat rows in rings of ``size`` groups, around which a column's values will be passed.

    Returns row positions of shape ``(n, size)``, with one group per seat, and the ring that each
    of the ``n`` lines belongs to. Groups of similar size share a ring, and are cut to its smallest.
    """
    members = members_of(groups)
    members = sorted((members[i] for i in rng.permutation(len(members))), key=len, reverse=True)
    rings = [members[start : start + size] for start in range(0, len(members) - size + 1, size)]
    lines = [np.column_stack([rows[: len(ring[-1])] for rows in ring]) for ring in rings]
    ring_of_line = np.repeat(np.arange(len(lines)) % _MOST_RINGS, [len(part) for part in lines])
    return np.concatenate([np.empty((0, size), np.intp), *lines]), ring_of_line


def ring_z_score(scores: Array, tie_breaker: float) -> float:
    """How unusual the sum of the first column is among sums of one random entry per row.

    ``scores`` has a row per ring and a column per turn, the real data first. With a uniform
    ``tie_breaker``, the result is standard normal if no turn is special.
    """
    from skshapley.feature_selection.kernels import chances_of_sums

    scores = scores - scores.min(axis=1, keepdims=True)
    levels = np.rint(scores * (_LEVELS / (scores.max() or 1))).astype(np.int64, order="C")
    chances = chances_of_sums(levels)
    observed = levels[:, 0].sum()
    above = chances[observed + 1 :].sum() + tie_breaker * chances[observed]
    return float(-ndtri(np.clip(above, 1e-300, 1 - 1e-15)))


def adjust(pvalues: Array, correction: str) -> Array:
    """Correct p-values for the number of tests."""
    if correction == "fdr":
        return np.atleast_1d(false_discovery_control(pvalues))
    if correction == "bonferroni":
        return np.minimum(1, len(pvalues) * pvalues)
    order = np.argsort(pvalues)
    stepped = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(1, stepped)[np.argsort(order)]
