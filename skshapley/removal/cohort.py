"""Absent features are averaged out over the background rows that resemble the explained one."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from skshapley.games.game import Game
from skshapley.models.problem import Problem
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.conditioning import distinct_masks
from skshapley.removal.numeric import Cells, equal, merged_background, row_counts
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option, listing

_CELLS_PER_BATCH = 1 << 21
_MOST_DISCRETE_LEVELS = 20


class BaseCohort(BaseRemoval):
    """A subclass says what its ``tolerance`` is measured in."""

    tolerance: Any

    @abstractmethod
    def _units(self, cells: Cells, weights: Array) -> Array:
        """Per column, the distance that a tolerance of 1 allows."""

    def learn(self, problem: Problem) -> Self:
        background, weights = merged_background(problem)
        cells = Cells(background, type(self).__name__)
        tolerances = _read_tolerance(self.tolerance, background)
        self.radii_ = tolerances * self._units(cells, weights) * cells.ordered
        counts = row_counts(problem.weights).sum() * weights
        lonely = [
            background.names[j]
            for j in np.flatnonzero(_continuous(cells) & (self.radii_ == 0))
            if _share_of_single_values(cells.background[:, j], counts) > 0.5
        ]
        if lonely:
            _warn_of_empty_cohorts(lonely)
        return self

    def games(self, problem: Problem) -> GameFactory:
        return CohortGames(problem, type(self).__name__, self.radii_)


class Empirical(BaseCohort):
    """Average the model over the background rows that equal the explained row where it is present.

    These are conditional expectation Shapley values (CES; Sundararajan and Najmi, 2020), for
    discrete data. The model is called only on real rows, once each, and ``budget`` counts
    coalitions. Columns of any dtype are allowed, and a missing value equals a missing value.

    An explained row that is not in the background joins it as one more row, so that no cohort is
    empty; its ``base_values`` entry then differs slightly from ``base_value_``. On continuous
    columns that row is alone in its cohorts, the values say little, and a warning is given.

    Parameters
    ----------
    tolerance : float, array-like or dict by column, default=0
        Numbers and times within this many standard deviations count as equal. With a tolerance,
        ``predictions`` holds the mean of the smallest cohort, to which the values add up, and not
        the model's output. Columns that a dict leaves out are matched exactly.

    Attributes
    ----------
    radii_ : ndarray of shape (n_columns,)
        The largest difference that counts as equal, in each column's units or in seconds.

    Examples
    --------
    The model ignores the second feature, which tells the first in this background.

    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Empirical
    >>> explainer = ExactShapley(lambda X: 4 * X[:, 0], removal=Empirical())
    >>> explainer.fit([[0, 0], [1, 1]]).transform([[1, 1]])
    array([[1., 1.]])
    """

    def __init__(self, tolerance: Any = 0.0) -> None:
        self.tolerance = tolerance

    def _units(self, cells: Cells, weights: Array) -> Array:
        return cells.location_and_scale(weights)[1]


class Cohort(BaseCohort):
    """Average the model over the background rows that are near the explained row where present.

    These are cohort Shapley values (Mase, Owen and Seiler, 2019). The model is called only on real
    rows, once each, and ``budget`` counts coalitions. Columns of any dtype are allowed: categories
    must be equal, and a missing value is near only a missing value.

    ``predictions`` holds the mean of the smallest cohort, to which the values add up, and not the
    model's output. An explained row that is not in the background joins it as one more row; its
    ``base_values`` entry then differs slightly from ``base_value_``.

    Parameters
    ----------
    tolerance : float, array-like or dict by column, default=0.1
        The largest difference between numbers or times that are near. Columns that a dict leaves
        out are matched exactly.
    scale : {"range", "percentile_range", "absolute"}, default="range"
        The unit of ``tolerance``: the column's range, its range from the 5th to the 95th
        percentile, which outliers do not stretch, or its own unit (seconds for times).
    squared : bool, default=False
        Share out the squared distance of the cohort's mean from the base value. The base value
        is then 0, and ``predictions`` holds that square.

    Attributes
    ----------
    radii_ : ndarray of shape (n_columns,)
        The largest difference that counts as near, in each column's units or in seconds.

    Examples
    --------
    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Cohort
    >>> X = [[0, 0], [1, 10], [10, 0], [11, 10]]
    >>> explainer = ExactShapley(lambda X: X.sum(axis=1), removal=Cohort(tolerance=0.1)).fit(X)
    >>> explainer.transform([[11, 10]])
    array([[5. , 5.5]])
    """

    def __init__(self, tolerance: Any = 0.1, scale: str = "range", squared: bool = False) -> None:
        self.tolerance = tolerance
        self.scale = scale
        self.squared = squared

    def _units(self, cells: Cells, weights: Array) -> Array:
        check_option(self.scale, "scale", ("range", "percentile_range", "absolute"))
        check_option(self.squared, "squared", (False, True))
        if self.scale == "absolute":
            return np.ones(len(cells.ordered))
        tail = 0.0 if self.scale == "range" else 0.05
        columns = zip(cells.background.T, cells.measured(cells.background).T, strict=True)
        return np.array([_spread(column[kept], weights[kept], tail) for column, kept in columns])

    def games(self, problem: Problem) -> GameFactory:
        return CohortGames(problem, "Cohort", self.radii_, squared=self.squared)


class CohortGames(GameFactory):
    """Games of one part. A coalition calls no model, and counts as one row of the budget."""

    def __init__(self, problem: Problem, name: str, radii: Array, squared: bool = False) -> None:
        self.response, self.players = problem.response, problem.players
        background, weights = merged_background(problem)
        self.names, self.cells = np.array(background.names), Cells(background, name)
        self.radii = radii * (1 + 1e-12)  # a difference on the boundary is in, however it rounds
        self.squared = squared
        self.matched_exactly = _continuous(self.cells) & (radii == 0)
        self.counts = row_counts(problem.weights).sum() * weights
        outputs = self.response.predict(background)
        self.mean = weights @ outputs
        # Each row's count, then its count times its outputs.
        self.totals = self.counts[:, None] * np.c_[np.ones(len(weights)), outputs - self.mean]
        self.weights, self.empty = np.ones(1), self.mean[None] * (not squared)

    def __call__(self, rows: Table) -> Game:
        cells, outputs = self.cells.read(rows), self.response.predict(rows)
        alone = np.zeros(rows.n_columns, dtype=bool)

        @lru_cache(max(1, (_CELLS_PER_BATCH << 3) // self.cells.background.size))
        def kinds(game: int) -> tuple[Array, Array]:
            far, totals = self._compare(cells[game], outputs[game])
            alone[:] |= self.matched_exactly & (totals[:, 0] @ ~far < 1.5)
            return _merge(self.players.sum_columns(far) > 0, totals)

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            masks = np.broadcast_to(masks, (len(games), *masks.shape[1:]))
            return np.stack([self._value(*kinds(g), m) for g, m in zip(games, masks, strict=True)])

        extremes = np.array([[False], [True]]).repeat(len(self.players), axis=1)
        ends, active = [], []
        for game in range(len(rows)):
            ends.append(self._value(*kinds(game), extremes))
            active.append(kinds(game)[0].any(axis=0))
        if alone.any():
            _warn_of_empty_cohorts(self.names[alone].tolist())
        empty, full = np.swapaxes(ends, 0, 1)
        return Game.of(
            worth,
            n_players=len(self.players),
            full=full,
            empty=empty[:, None],
            active=np.array(active),
        )

    def _compare(self, row: Array, output: Array) -> tuple[Array, Array]:
        """The cells that are far from the row's, and the totals, with the row among them."""
        same = equal(self.cells.background, row)
        with np.errstate(invalid="ignore"):  # infinity minus infinity
            far = ~(same | (np.abs(self.cells.background - row) <= self.radii))
        if same.all(axis=1).any():
            return far, self.totals
        own = np.r_[1, output - self.mean]
        return np.vstack([far, np.zeros_like(far[0])]), np.vstack([self.totals, own])

    def _value(self, far: Array, totals: Array, masks: Array) -> Array:
        sums = np.empty((len(masks), totals.shape[1]))
        step, objections = max(1, _CELLS_PER_BATCH // len(far)), far.T.astype(np.float32)
        for start in range(0, len(masks), step):
            members = masks[start : start + step].astype(np.float32) @ objections == 0
            sums[start : start + step] = members.astype(np.float64) @ totals
        means = sums[:, 1:] / sums[:, :1]
        if self.squared:
            return (means - totals[:, 1:].sum(axis=0) / totals[:, 0].sum()) ** 2
        return self.mean + means


def _merge(far: Array, totals: Array) -> tuple[Array, Array]:
    """Add up the rows that are far on the same players: they join and leave cohorts together."""
    distinct, place = distinct_masks(far)
    return distinct, np.column_stack([np.bincount(place, column) for column in totals.T])


def _read_tolerance(tolerance: Any, background: Table) -> Array:
    given = tolerance.to_dict() if isinstance(tolerance, pd.Series) else tolerance
    if isinstance(given, Mapping):
        keys = background.labels or list(range(background.n_columns))
        unknown = [key for key in given if key not in keys]
        if unknown:
            raise ValueError(
                f"tolerance names the column(s) {listing(unknown)}, which X does not have. "
                f"Use these: {listing(keys)}."
            )
        given = [given.get(key, 0.0) for key in keys]
    numbers = np.asarray(given)
    is_numeric = numbers.dtype.kind in "fiu" and numbers.shape in ((), (background.n_columns,))
    if not is_numeric or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise ValueError(
            f"tolerance must be a finite number of at least 0, or one for each of the "
            f"{background.n_columns} columns; got {tolerance!r}."
        )
    return numbers.astype(np.float64)


def _spread(values: Array, weights: Array, tail: float) -> float:
    """The distance between two weighted quantiles, each ``tail`` from its end."""
    if not len(values):
        return 0.0
    order = np.argsort(values)
    ends = [
        values[side][np.searchsorted((weights[side].cumsum() / weights.sum()).round(12), tail)]
        for side in (order, order[::-1])
    ]
    return float(ends[1] - ends[0])


def _continuous(cells: Cells) -> Array:
    """Which columns hold measurements: many different numbers, or several that are not whole."""
    columns = zip(cells.background.T, cells.measured(cells.background).T, strict=True)
    levels = (np.unique(column[kept]) for column, kept in columns)
    return np.array([len(v) > (2 if (v % 1).any() else _MOST_DISCRETE_LEVELS) for v in levels])


def _share_of_single_values(column: Array, counts: Array) -> float:
    per_value = np.bincount(np.unique(column, return_inverse=True)[1], counts)
    return float(per_value[per_value < 1.5].sum() / per_value.sum())


def _warn_of_empty_cohorts(columns: list[str]) -> None:
    warnings.warn(
        f"Exact matching on the continuous column(s) {listing(columns)} leaves cohorts empty but "
        "for the explained row, so those columns get equal credit whatever the model does. Set a "
        "tolerance, or use removal='cohort', 'kernel_weighted' or 'copula'.",
        UserWarning,
        stacklevel=2,
    )
