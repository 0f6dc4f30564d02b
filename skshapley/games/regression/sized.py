"""Regression with slopes that depend on the size of the coalition, for the words of a long text.

A model that normalises its input, as TF-IDF does, lets one word move a nearly empty text far more
than a full one. So a word's effect on a coalition of ``s`` words is fitted as ``b * s**-power``,
scaled to average ``b`` over the sizes. Every power tends to the Shapley values, and 0 is the
classic estimator; the one that best predicts left-out coalitions is used.
"""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.game import Estimate, Game
from skshapley.games.permutation import permutation_method
from skshapley.games.regression.design import Design
from skshapley.games.sampling.budget import Method
from skshapley.utils.typing import Array

_POWERS = (0, 0.25, 0.5, 0.75, 1)
_RIDGES = (1e-9, 0.1, 0.3)  # the last two only with fewer than two pairs per player
_FEWEST_PAIRS_PER_PLAYER = 1.2  # fewer leave too few residuals to tell the error
_MAX_PLAYERS = 2048
_CELLS_PER_ROUND = 4 * _MAX_PLAYERS**2  # a larger budget is spent in independent rounds


class _Fit(NamedTuple):
    loss: Array  # (k,) on left-out pairs
    slopes: Array  # (d, k)
    variances: Array  # (d, k)


def sized_method() -> Method:
    """The method for games of one part. It walks orders where the regression does not fit."""
    return permutation_method()._replace(run=_run)


def _run(game: Game, coalitions: int, seed: int) -> Estimate:
    d = game.n_players
    if game.n_parts > 1 or d > _MAX_PLAYERS or coalitions // 2 < _FEWEST_PAIRS_PER_PLAYER * d + 2:
        return permutation_method().run(game, coalitions, seed)
    rng, n_rounds = np.random.default_rng(seed), -(-(coalitions // 2) * d // _CELLS_PER_ROUND)
    total = (game.full - game.base)[:, None]
    slopes, variances = np.zeros((2, game.n_games, d, game.n_outputs))
    for _ in range(n_rounds):
        design = _design(d, coalitions // 2 // n_rounds, rng)
        worth = game.value(np.concatenate([design.masks, ~design.masks]))
        inside, outside = np.split(worth, 2, axis=1)
        odd = (inside - outside) / 2 - (design.masks.mean(axis=1)[:, None] - 0.5) * total
        fit = _best_fit(design, np.hstack(list(odd)))
        slopes += np.stack(np.hsplit(fit.slopes, game.n_games)) / n_rounds
        variances += np.stack(np.hsplit(fit.variances, game.n_games)) / n_rounds**2
    return Estimate(total / d + slopes, np.sqrt(variances))


def _design(d: int, n_pairs: int, rng: np.random.Generator) -> Design:
    """Pairs that favour the small sizes, where one word matters most."""
    sizes = np.arange(1, d // 2 + 1)
    halved = np.where(2 * sizes == d, 0.5, 1)
    available = halved * [min(comb(d, int(size)), 1 << 62) for size in sizes]
    expected = _capped_shares(halved * (sizes * (d - sizes)) ** -0.75, available, n_pairs)
    counts = np.diff(np.floor(np.r_[0, expected.cumsum()] + rng.uniform(1e-6, 1 - 1e-6)))
    counts = counts.astype(np.intp)
    listed = available <= 4 * counts
    masks = [
        (_distinct if listed[i] else _runs)(d, int(sizes[i]), counts[i], rng)
        for i in np.flatnonzero(counts)
    ]
    weights = halved / (sizes * (d - sizes) * expected)
    fractions = np.where(listed, counts / available, 0)
    return Design(np.concatenate(masks), weights.repeat(counts), fractions.repeat(counts))


def _capped_shares(claims: Array, caps: Array, total: int) -> Array:
    """Share a total by claims; what one cannot hold passes to the others."""
    capped = np.zeros(len(claims), dtype=bool)
    while not capped.all():
        shares = claims * (total - caps[capped].sum()) / claims[~capped].sum()
        if (shares <= caps)[~capped].all():
            return np.where(capped, caps, shares)
        capped |= shares > caps
    return caps


def _distinct(d: int, size: int, count: int, rng: np.random.Generator) -> Array:
    members = np.array(list(combinations(range(d), size)))
    if 2 * size == d:  # the second half are the complements of the first
        members = members[: len(members) // 2]
    return _as_masks(rng.permutation(members)[:count], d)


def _runs(d: int, size: int, count: int, rng: np.random.Generator) -> Array:
    """Cut shuffled players into runs, so that all appear about equally often."""
    per_shuffle = d // size if 3 * size <= d else 1  # two long runs are nearly the same pair
    shuffles = rng.permuted(np.tile(np.arange(d), (-(-count // per_shuffle), 1)), axis=1)
    return _as_masks(shuffles[:, : per_shuffle * size].reshape(-1, size)[:count], d)


def _as_masks(members: Array, d: int) -> Array:
    masks = np.zeros((len(members), d), dtype=bool)
    np.put_along_axis(masks, members, True, axis=1)
    return masks


def _best_fit(design: Design, odd: Array) -> _Fit:
    """For each column of ``odd``, the power and ridge with the least loss."""
    m, d = design.masks.shape
    sizes = design.masks.sum(axis=1)
    centred = design.masks - sizes[:, None] / d
    fits = []
    for power in _POWERS:
        gains = (sizes ** -float(power) + (d - sizes) ** -float(power)) / 2
        gains /= np.mean(np.arange(1, d) ** -float(power))
        gram = (centred.T * (design.weights * gains)) @ centred
        ridges = _RIDGES if m < 2 * d else _RIDGES[:1]
        each = [_fit(design, centred, gains, gram, ridge, odd) for ridge in ridges]
        # A ridge trades variance for a bias that its own residuals do not show.
        fits += [fit._replace(variances=each[0].variances) for fit in each]
    losses, slopes, variances = map(np.array, zip(*fits, strict=True))
    best, columns = losses.argmin(axis=0), np.arange(odd.shape[1])
    return _Fit(losses.min(axis=0), slopes[best, :, columns].T, variances[best, :, columns].T)


def _fit(
    design: Design, centred: Array, gains: Array, gram: Array, ridge: float, odd: Array
) -> _Fit:
    d = len(gram)
    # The rows sum to 0, so adding a constant makes the matrix invertible and changes no slope.
    regular = gram + np.trace(gram) / d * (ridge * np.eye(d) + 1 / d)
    matrix = (linalg.inv(regular) @ centred.T) * design.weights
    slopes = matrix @ odd
    free = np.maximum(1 - gains * np.einsum("md,dm->m", centred, matrix), 1e-9)[:, None]
    squares = ((odd - gains[:, None] * (centred @ slopes)) / free) ** 2
    variances = matrix**2 @ (squares * free * (1 - design.fractions[:, None]))
    return _Fit(design.weights @ squares, slopes, variances)
