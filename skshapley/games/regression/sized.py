"""Regression with slopes that depend on the size of the coalition, for the words of a long text.

A model that normalises its input, as TF-IDF does, lets one word move a nearly empty text far more
than a full one. So a word's effect on a coalition of ``s`` words is fitted as ``b * s**-power``,
scaled to average ``b`` over the sizes. Every power tends to the Shapley values, and 0 is the
classic estimator; the one that best predicts left-out coalitions is used.

No matrix is formed or inverted, so the work per coalition grows only with the number of players:
slopes come from conjugate gradients, and leverages from the theory of large random matrices.
"""

from itertools import combinations
from math import comb

import numpy as np
from scipy import sparse

from skshapley.games.game import Estimate, Game, sparse_masks
from skshapley.games.permutation import permutation_method
from skshapley.games.regression.design import Design
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.monte_carlo import TINY, student_factor
from skshapley.utils.typing import Array

_POWERS = (0, 0.25, 0.5, 0.75, 1)
_RIDGES = (1e-9, 0.1, 0.3)  # the last two only with fewer than two pairs per player
_FEWEST_PAIRS_PER_PLAYER = 1.2  # fewer leave too few residuals to tell the error
_MAX_PLAYERS = 4096
_CELLS_PER_ROUND = 8 * _MAX_PLAYERS**2  # a larger budget is spent in independent rounds
_ROUGHLY, _CLOSELY = 1e-3, 1e-11  # relative residuals, to choose a fit and to finish it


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
        inside, outside = game.value(design.masks), game.value(~design.masks)
        odd = (inside - outside) / 2 - (design.masks.mean(axis=1)[:, None] - 0.5) * total
        found = _best_fit(design, np.hstack(list(odd)))
        slopes += np.stack(np.hsplit(found[0], game.n_games)) / n_rounds
        variances += np.stack(np.hsplit(found[1], game.n_games)) / n_rounds**2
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


def _best_fit(design: Design, odd: Array) -> tuple[Array, Array]:
    """Slopes and variances for each column of ``odd``, by the power and ridge of least loss."""
    (m, d), fit = design.masks.shape, _Regression(design)
    powers = np.array(_POWERS, dtype=np.float64)
    gains = (fit.sizes**-powers + (d - fit.sizes) ** -powers) / 2
    gains /= np.mean(np.arange(1.0, d)[:, None] ** -powers, axis=0)
    ridges = np.array(_RIDGES if m < 2 * d else _RIDGES[:1])
    gains, ridges = np.tile(gains, len(ridges)), ridges.repeat(len(powers))
    free = 1 - fit.leverages(gains, ridges)[0]
    slopes, variances = np.zeros((2, d, odd.shape[1]))
    for column, y in enumerate(odd.T[:, :, None]):
        rough = fit.solve(y, gains, ridges, np.zeros((d, len(ridges))), _ROUGHLY)
        best = (design.weights @ ((y - gains * fit.predict(rough)) / free) ** 2).argmin()
        # A ridge trades variance for a bias that its own residuals do not show.
        both = np.unique([best % len(powers), best])
        close = fit.solve(y, gains[:, both], ridges[both], rough[:, both], _CLOSELY)
        slopes[:, column] = close[:, -1]
        variances[:, column] = fit.variances(y, gains[:, both[:1]], close[:, :1])[:, 0]
    return slopes, variances * student_factor(max(2, (m - d) / 3))  # residuals have heavy tails


class _Regression:
    """Weighted regressions on the centred masks. Each column of ``gains`` is one of them."""

    def __init__(self, design: Design) -> None:
        self.masks: sparse.csr_array = sparse_masks(design.masks).astype(np.float64)
        self.d, self.weights = design.masks.shape[1], design.weights[:, None]
        self.sizes, self.undrawn = (
            np.diff(self.masks.indptr)[:, None],
            1 - design.fractions[:, None],
        )
        self.norms = self.sizes * (1 - self.sizes / self.d)

    def predict(self, slopes: Array) -> Array:
        return self.masks @ (slopes - slopes.mean(axis=0))

    def _gather(self, by_pair: Array) -> Array:
        sums = self.masks.T @ (self.weights * by_pair)
        return sums - sums.mean(axis=0)

    def _diagonal(self, gains: Array) -> Array:
        return (self.weights * self.norms * gains).sum(axis=0) / self.d

    def solve(self, y: Array, gains: Array, ridges: Array, slopes: Array, tol: float) -> Array:
        """Conjugate gradients from these slopes. The matrix is near a multiple of the identity."""
        ridges = ridges * self._diagonal(gains)
        enough = tol**2 * np.sum(self._gather(y) ** 2)
        direction = left = self._gather(y - gains * self.predict(slopes)) - ridges * slopes
        squares = (left**2).sum(axis=0)
        for _ in range(4 * self.d):
            if (squares <= enough).all():
                break
            change = self._gather(gains * self.predict(direction)) + ridges * direction
            step = (squares > enough) * squares / ((direction * change).sum(axis=0) + TINY)
            slopes, left = slopes + step * direction, left - step * change
            before, squares = squares, (left**2).sum(axis=0)
            direction = left + squares / (before + TINY) * direction
        return slopes

    def leverages(self, gains: Array, ridges: Array | float) -> tuple[Array, Array]:
        """Each pair's, and the mean eigenvalue of the inverse (Silverstein and Bai's equation).

        The pairs of a size that is enumerated are not random, and add up to a ridge.
        """
        loads, diagonal = self.weights * self.norms * gains, self._diagonal(gains)
        inverse = np.zeros_like(diagonal)
        for _ in range(20):  # Newton's method, on a concave function
            damping = 1 / (1 + self.undrawn * inverse * loads)
            fixed = ridges * diagonal * (self.d - 1)
            lack = self.d - 1 - inverse * ((loads * damping).sum(axis=0) + fixed)
            inverse = inverse + lack / ((loads * damping**2).sum(axis=0) + fixed)
        return np.minimum(inverse * loads * damping, 1 - 1e-9), inverse

    def variances(self, y: Array, gains: Array, slopes: Array) -> Array:
        """The sandwich estimate, from the pairs that hold each player and from all the others."""
        (leverages, inverse), shares = self.leverages(gains, 0.0), self.sizes / self.d
        noise = (inverse * self.weights * (y - gains * self.predict(slopes))) ** 2
        noise *= self.undrawn * (1 - leverages)
        own = self.masks.T @ (noise * (1 - 2 * shares)) + (noise * shares**2).sum()
        overlap = np.sum(self.undrawn * leverages**2) / (self.d - 1)
        return np.maximum(own, 0) + own.mean() * overlap / (1 - overlap)
