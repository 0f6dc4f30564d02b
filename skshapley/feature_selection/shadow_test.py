"""A blocked permutation test (Fisher's randomization test) of each feature on held-out rows.

Rows are put into blocks, and a feature's shadows are the cyclic shifts of its column within each
block. A shadow is explained afresh only where it must be: in a linear model it just moves the
feature's values to other rows, and in trees it changes only the leaves whose paths use the feature.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import false_discovery_control

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import fit_of
from skshapley.feature_selection.outcome import (
    Calibration,
    explain_inputs,
    input_values,
    read_outcome,
    relevance_within_queries,
)
from skshapley.feature_selection.subsets import replace_columns
from skshapley.model_selection.sample import Sample, Split, members_of
from skshapley.tables import Table
from skshapley.utils.typing import Array

CORRECTIONS = ("holm", "bonferroni", "fdr")

# Blocks beyond this many shift together, and scores are rounded to this many levels. Both are part
# of the statistic, so the test stays exact while its cost stays bounded.
_MOST_BLOCKS = 256
_LEVELS = 64
_CHANGES_PER_BATCH = 1 << 23  # bounds memory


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


def make_blocks(groups: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Put rows into blocks of ``size`` groups, within which a column will be permuted.

    Returns row positions of shape ``(n, size)``, with one group per column, and the block that each
    of the ``n`` lines belongs to. Groups of like size share a block, and are cut to its smallest.
    """
    members = members_of(groups)
    members = sorted((members[i] for i in rng.permutation(len(members))), key=len, reverse=True)
    blocks = [members[start : start + size] for start in range(0, len(members) - size + 1, size)]
    lines = [np.column_stack([rows[: len(block[-1])] for rows in block]) for block in blocks]
    block_of_line = np.repeat(np.arange(len(lines)) % _MOST_BLOCKS, [len(part) for part in lines])
    return np.concatenate([np.empty((0, size), np.intp), *lines]), block_of_line


def block_z_score(scores: Array, tie_breaker: float) -> float:
    """How unusual the sum of the first column is among sums of one random entry per row.

    ``scores`` has a row per block and a column per shift, the real data first. With a uniform
    ``tie_breaker``, the result is standard normal if no shift is special.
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


class _Additive:
    """A part in which each feature's value depends on its own cells, and so moves with them."""

    def __init__(self, values: Array, sources: Array) -> None:
        self.values, self.sources = values, sources

    def changes(self, features: Array, established: Array) -> Array:
        own = self.values.swapaxes(0, 1)[features]
        moved = own[:, self.sources] - own[:, None]
        return np.stack([moved, np.zeros_like(moved)], axis=1)


class _Recomputed:
    """A part, or a whole explainer, that explains every shadow of the features that it reads."""

    def __init__(
        self, explain: Any, rows: Table, values: Array, sources: Array, columns: Any
    ) -> None:
        self.explain, self.rows, self.values = explain, rows, values
        self.sources, self.columns = sources, columns

    def changes(self, features: Array, established: Array) -> Array:
        out = np.zeros((len(features), 2, *self.sources.shape, self.values.shape[2]))
        for place, feature in enumerate(features):
            if feature not in self.columns:
                continue
            columns = np.array(self.columns[feature])
            cells = self.rows.take_columns(columns)
            others = established & (np.arange(len(established)) != feature)
            for shift, sources in enumerate(self.sources):
                shadow = replace_columns(self.rows, columns, cells.take(sources))
                change = self.explain(shadow) - self.values
                out[place, :, shift] = change[:, feature], change[:, others].sum(axis=1)
        return out


def _values_of_part(part: Any, background: Table, rows: Table) -> Any:
    return part.spread(background.conform(rows)).values


def _shortcuts(fitted: BaseExplainer, rows: Table, sources: Array) -> list[Any]:
    """What finds the changes in each part of a model that is read as an exact sum; else nothing."""
    fit, found = fit_of(fitted), []
    if fit.engine.kept:  # a shadow then changes columns that are not its own
        return []
    background, players = fit.problem.background, fit.problem.players
    conformed = background.conform(rows)
    for term in fit.engine.confirmed(conformed).exact_terms():
        values_of = partial(_values_of_part, term, background)
        own = term.shadow_changes(conformed, 1 + len(sources))
        if term.is_additive:
            own = _Additive(values_of(rows), sources)
        columns = {player: players.columns[player] for player in term.players}
        found.append(own or _Recomputed(values_of, rows, values_of(rows), sources, columns))
    return found


class FoldTest:
    """Compares each feature with its shadows on rows that the explainer has not seen.

    Each of ``parts`` has ``changes``, as :class:`~skshapley.trees.shadow_changes.TreeSwaps` has.
    """

    def __init__(
        self,
        fitted: BaseExplainer,
        test: Sample,
        positions: Array,
        blocks: Array,
        established: Array,
        calibration: Calibration,
    ) -> None:
        rows = test.take(positions.ravel())
        places: Array = np.arange(positions.size).reshape(positions.shape)
        sources = np.array([np.roll(places, t, axis=1).ravel() for t in range(1, places.shape[1])])
        self.established, self.n_shifts = established, positions.shape[1]
        self.block_of_row = np.repeat(blocks, self.n_shifts)
        self.calibration = calibration
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self.values, base_values, self.predictions = explain_inputs(fitted, rows.table)
        self.explained = base_values + self.values[:, established].sum(axis=1)
        if rows.queries is None:
            self.outcome = read_outcome(fitted, rows.y)
        else:
            self.outcome = relevance_within_queries(rows.y, rows.queries)
        explain, columns = partial(input_values, fitted), fit_of(fitted).problem.players.columns
        self.parts = _shortcuts(fitted, rows.table, sources) or [
            _Recomputed(explain, rows.table, self.values, sources, dict(enumerate(columns)))
        ]

    def calibrate(self) -> Calibration:
        """For the next fold. One that depended on the rows under test would spoil the test."""
        return self.outcome.calibrate(self.predictions, self.weights)

    def batches(self, n_workers: int) -> list[Array]:
        """The features that got any credit, cut into tasks."""
        credited = np.flatnonzero(self.values.any(axis=(0, 2)))
        if all(isinstance(part, _Recomputed) for part in self.parts):
            return list(credited[:, None])
        size = 2 * len(credited) * self.n_shifts * self.explained.size
        n_batches = min(len(credited), max(n_workers, -(-size // _CHANGES_PER_BATCH)))
        return np.array_split(credited, n_batches) if n_batches else []

    def scores(self, features: Array) -> Iterator[Array]:
        """For each feature a row per block: the feature's score, then each shadow's.

        A score is how well the feature's values line up with what established features leave of y.
        """
        changes = reduce(iadd, (part.changes(features, self.established) for part in self.parts))
        for feature, change in zip(features, changes, strict=True):
            own = self.values[:, feature]
            real = np.array([own, self.explained - own * self.established[feature]])[:, None]
            own, others = np.concatenate([real, real + change], axis=1)
            residuals = self.outcome.residuals(self.calibration(others))
            # The mean is over all shifts, so that it favours none of them.
            residuals -= self.weights @ residuals.mean(axis=0) / (self.weights.sum() or 1)
            by_row = (own * residuals).sum(axis=-1) * self.weights
            yield np.column_stack([np.bincount(self.block_of_row, shift) for shift in by_row])
