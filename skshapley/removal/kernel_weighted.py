"""Absent features come from the background rows that are nearest on the present ones."""

from numbers import Real
from typing import Self

import numpy as np

from skshapley.games.game import Game
from skshapley.models.problem import Problem
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.conditioning import Factorisations, mask_batches, standardise
from skshapley.removal.numeric import Cells, equal, merged_background
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count

_CELLS_PER_BATCH = 1 << 21


class KernelWeighted(BaseRemoval):
    """Fill absent features from background rows, weighted by their nearness on the present ones.

    This is the empirical approach of Aas, Jullum and Løland (2021), which assumes no distribution
    and does best with few features. With ``s`` columns present, a row at Mahalanobis distance ``r``
    on them has the weight ``exp(-(r / s)**2 / (2 * bandwidth**2))``.

    Columns of any dtype are allowed. A different category, or a missing value against a known one,
    adds to ``r**2`` what a column of zeros and ones that differed as often would add.

    Parameters
    ----------
    bandwidth : float, default=0.1
        Near 0, only the nearest rows count, as in :class:`Empirical`. At infinity all count alike,
        as in :class:`Marginal`.
    weight_share : float in (0, 1], default=0.95
        The nearest rows are kept until they hold this share of the weight, and so are rows as near
        as the last of them.
    max_rows : int, default=1000
        The most distinct rows to keep. Enumeration spends up to twice as many model rows on a
        coalition, and samplers spend ``budget``.

    Examples
    --------
    The model ignores the second feature, which tells the first in this background.

    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import KernelWeighted
    >>> explainer = ExactShapley(lambda X: 4 * X[:, 0], removal=KernelWeighted())
    >>> explainer.fit([[0, 0], [1, 1]]).transform([[1, 1]])
    array([[1., 1.]])
    """

    def __init__(
        self, bandwidth: float = 0.1, weight_share: float = 0.95, max_rows: int = 1000
    ) -> None:
        self.bandwidth = bandwidth
        self.weight_share = weight_share
        self.max_rows = max_rows

    def learn(self, problem: Problem) -> Self:
        check_count(self.max_rows, "max_rows")
        if not (isinstance(self.bandwidth, Real) and self.bandwidth > 0):
            raise ValueError(f"bandwidth must be a positive number; got {self.bandwidth!r}.")
        if not (isinstance(self.weight_share, Real) and 0 < self.weight_share <= 1):
            raise ValueError(
                f"weight_share must be above 0 and at most 1; got {self.weight_share!r}."
            )
        return self

    def games(self, problem: Problem) -> GameFactory:
        return NeighbourGames(problem, self.bandwidth, self.weight_share, self.max_rows)


class Distances:
    """Squared distances from a row to the background, on any set of columns."""

    def __init__(self, background: Table, weights: Array) -> None:
        self.cells = Cells(background, "KernelWeighted")
        self.mean, scale = self.cells.location_and_scale(weights)
        self.scale = np.where(scale > 0, scale, np.inf)
        self.points, self.labels = self._split(self.cells.background)
        centred = np.nan_to_num(self.points) * np.sqrt(weights)[:, None]
        self.factors = Factorisations(standardise(centred.T @ centred)[1])
        # Two random rows are 2 apart on average in a standardised column, and so in these.
        shares = (np.bincount(np.unique(c, return_inverse=True)[1], weights) for c in self.labels.T)
        chances = np.array([(share * (1 - share)).sum() * (len(share) > 1) for share in shares])
        self.labelled = np.flatnonzero(chances > 0)
        self.penalties = 2 / chances[self.labelled]
        measured = np.flatnonzero(self.factors.informative)
        self.pairs = tuple(measured[side] for side in np.triu_indices(len(measured)))

    def _split(self, cells: Array) -> tuple[Array, Array]:
        """Standardised numbers or NaN; and, where there is no number, what there is instead."""
        measured = self.cells.measured(cells)
        points = (np.where(measured, cells, np.nan) - self.mean) / self.scale
        return points, np.where(measured, 0, cells)

    def __call__(self, row: Array, masks: Array) -> Array:
        """For a row of ``cells``: ``(n_masks, n_background)``, exactly 0 for rows that match."""
        point, label = self._split(row)
        first, second = self.pairs
        forms = self.factors.precisions(masks)[:, first, second] * (1 + (first != second))
        forms = np.hstack([forms, masks[:, self.labelled] * self.penalties])
        squares = np.empty((len(masks), len(self.points)))
        step = max(1, _CELLS_PER_BATCH // max(1, forms.shape[1]))
        for start in range(0, len(self.points), step):
            some = slice(start, start + step)
            gaps = np.nan_to_num(self.points[some] - point).T.copy()
            differs = ~equal(self.labels[some, self.labelled], label[self.labelled])
            squares[:, some] = forms @ np.vstack([gaps[first] * gaps[second], differs.T])
        return np.abs(squares, out=squares)  # rounding may leave a sign on 0


class NeighbourGames(GameFactory):
    """Splits the weighted mean over a coalition's neighbours into parts that are each near it.

    Twice as many slots as neighbours are shared out by weight, with at least one each, and a slot
    carries a factor that makes the mean over slots exact. A part is every ``n_parts``-th slot.
    """

    def __init__(self, problem: Problem, bandwidth: float, share: float, max_rows: int) -> None:
        self.response, self.players = problem.response, problem.players
        background, weights = merged_background(problem)
        # Shuffled, since position decides which of equally near rows fit under max_rows.
        order = np.random.default_rng([problem.seed, 0x6B77]).permutation(len(weights))
        self.background, self.row_weights = background.take(order), weights[order]
        self.distances = Distances(self.background, self.row_weights)
        self.outputs = self.response.predict(self.background)
        self.bandwidth, self.share, self.n_kept = bandwidth, share, min(max_rows, len(weights))
        # A coalition's search grows with the background, so more model rows should share it.
        self.cost = int(np.clip(min(len(weights) // 128, self.n_kept), 1, 16))
        n_parts = -(-2 * self.n_kept // self.cost)
        self.slots = np.arange(n_parts * self.cost).reshape(self.cost, n_parts).T
        self.weights = np.full(n_parts, 1 / n_parts)
        self.empty = np.tile(self.row_weights @ self.outputs, (n_parts, 1))

    def __call__(self, rows: Table) -> Game:
        cells, mix = self.distances.cells.read(rows), rows.mixer(self.background)

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            masks = self.players.column_masks(masks)
            masks = np.broadcast_to(masks, (len(games), *masks.shape[1:]))
            values = np.empty((len(games), len(parts), self.response.n_outputs))
            for i, (game, own) in enumerate(zip(games, masks, strict=True)):
                chosen, factors, means = self._choose(cells[game], parts, own)
                mixed = mix(games[[i]], chosen.ravel(), own.repeat(self.cost, axis=0)[None])
                outputs = self.response(mixed).reshape(*chosen.shape, -1)
                # The neighbours' own outputs are known, so only the change in them is sampled.
                values[i] = means + (factors[..., None] * (outputs - self.outputs[chosen])).mean(1)
                whole = own.all(axis=1)
                values[i, whole], values[i, ~own.any(axis=1)] = outputs[whole, 0], self.empty[0]
            return values

        return Game.of(
            worth,
            n_players=len(self.players),
            full=self.response.predict(rows),
            empty=self.empty,
            weights=self.weights,
            cost=self.cost,
            width=rows.n_columns * self.cost,
        )

    def _choose(self, row: Array, parts: Array, masks: Array) -> tuple[Array, Array, Array]:
        """Per part and mask: its slots' rows and factors, and the neighbours' mean output."""
        chosen = np.empty((len(parts), self.cost), dtype=np.intp)
        factors, means = np.empty(chosen.shape), np.empty((len(parts), self.outputs.shape[1]))
        cells_per_mask = max(len(row) ** 2, 2 * len(self.outputs), self.n_kept * means.shape[1])
        for distinct, where, which in mask_batches(masks, cells_per_mask):
            nearest, weights = self._neighbours(row, distinct)
            means[where] = (weights[:, None] @ self.outputs[nearest])[which, 0]
            ends = _slot_ends(weights, self.slots.size)
            offsets = self.slots.size * np.arange(len(distinct))[:, None]
            ends = (ends + offsets).ravel()
            found = np.searchsorted(ends, self.slots[parts[where]] + offsets[which], side="right")
            held = ends[found] - np.where(found > 0, ends[found - 1], 0)
            chosen[where] = nearest.ravel()[found]
            factors[where] = weights.ravel()[found] * self.slots.size / held
        return chosen, factors, means

    def _neighbours(self, row: Array, masks: Array) -> tuple[Array, Array]:
        """Per mask, the nearest rows in order and their weights, which are 0 for rows not kept."""
        squares = self.distances(row, masks)
        # Sorted in single precision and then by position, so that rounding cannot reorder ties.
        keys = squares.astype(np.float32).view(np.uint32).astype(np.uint64) << np.uint64(32)
        keys |= np.arange(squares.shape[1], dtype=np.uint64)
        keys.sort(axis=1)
        keys = keys[:, : self.n_kept]
        nearest, levels = (keys & np.uint64(0xFFFFFFFF)).astype(np.intp), keys >> np.uint64(32)

        squares -= squares.min(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            widths = self.bandwidth * np.maximum(masks.sum(axis=1, keepdims=True), 1)
            squares /= -np.maximum(2 * widths**2.0, 1e-300)
        kernel = np.exp(squares.clip(min=-700, out=squares), out=squares)
        kernel *= self.row_weights
        weights = np.take_along_axis(kernel, nearest, axis=1)
        if self.share < 1:
            needed = kernel.sum(axis=1, keepdims=True) * self.share * (1 - 1e-12)
            last = (weights.cumsum(axis=1)[:, :-1] < needed).sum(axis=1, keepdims=True)
            weights *= levels <= np.take_along_axis(levels, last, axis=1)
        return nearest, weights / weights.sum(axis=1, keepdims=True)


def _slot_ends(weights: Array, n_slots: int) -> Array:
    """Where each neighbour's slots end: it has one, and its share of those that are left."""
    firsts = (weights > 1e-18).cumsum(axis=1)
    # Not a half, on which equal weights would land and then round either way.
    return firsts + (weights.cumsum(axis=1) * (n_slots - firsts[:, -1:]) + 0.4937).astype(np.intp)
