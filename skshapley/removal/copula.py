"""Absent features keep their own distributions, and depend on the others as normals do."""

from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from skshapley.models.problem import Problem
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.conditioning import Conditioner, standardise
from skshapley.removal.draws import DrawnGames, Filler, check_draws, each_design, normal_draws
from skshapley.removal.numeric import finite_numbers, row_counts, writer
from skshapley.tables import Table
from skshapley.tables.dense import blend
from skshapley.utils.typing import Array


class Copula(BaseRemoval):
    """Condition on the present features through a Gaussian copula.

    Each column is mapped to normal scores by its ranks, :class:`Gaussian` removal is applied there,
    and the draws are mapped back (Aas, Jullum and Løland, 2021). It suits skewed or bounded columns
    that rise and fall together. Every drawn cell is a value of the background, in its dtype, and an
    increasing change of units alters nothing. Columns must be numbers, with none missing.

    Parameters
    ----------
    n_draws : int, default=1024
        An even number of draws, as in :class:`Gaussian`.

    Attributes
    ----------
    correlation_ : ndarray of shape (n_columns, n_columns)
        Of the normal scores. A constant column has zeros, on the diagonal too.

    Examples
    --------
    The model ignores the second feature, which rises with the first and so shares its credit.

    >>> import numpy as np
    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Copula
    >>> X = np.array([[1, 1], [2, 10], [3, 100], [4, 1000]])
    >>> explainer = ExactShapley(lambda X: X[:, 0], removal=Copula()).fit(X)
    >>> explainer.transform([[4, 1000]])
    array([[0.75, 0.75]])
    """

    def __init__(self, n_draws: int = 1024) -> None:
        self.n_draws = n_draws

    def learn(self, problem: Problem) -> Self:
        check_draws(self.n_draws)
        numbers = finite_numbers(problem.background, "Copula")
        scores = Margins(numbers, problem.weights).scores(numbers)
        scores *= np.sqrt(problem.weights)[:, None] * (numbers != numbers[0]).any(axis=0)
        self.correlation_ = standardise(scores.T @ scores)[1]
        return self

    def games(self, problem: Problem) -> GameFactory:
        return CopulaGames(problem, self.correlation_, self.n_draws)


class Margins:
    """The empirical distribution of each column, as a map to and from standard normals."""

    def __init__(self, numbers: Array, weights: Array) -> None:
        counts = row_counts(weights)
        self.levels, self.below = [], []
        for column in numbers.T:
            levels, place = np.unique(column, return_inverse=True)
            self.levels.append(levels)
            self.below.append(np.r_[0, np.bincount(place, counts).cumsum()])
        self.cuts = [ndtri(below[1:-1] / below[-1]) for below in self.below]

    def scores(self, numbers: Array) -> Array:
        """The normal quantile of ``rank / (n + 1)``; equal values share their middle rank."""
        scores = np.empty_like(numbers)
        for j, (levels, below) in enumerate(zip(self.levels, self.below, strict=True)):
            smaller = below[np.searchsorted(levels, numbers[:, j])]
            not_larger = below[np.searchsorted(levels, numbers[:, j], "right")]
            scores[:, j] = ndtri((smaller + not_larger + 1) / 2 / (below[-1] + 1))
        return scores

    def values(self, scores: Array) -> Array:
        """The value of the background at each score's quantile."""
        values = np.empty_like(scores)
        for j, (levels, cuts) in enumerate(zip(self.levels, self.cuts, strict=True)):
            values[..., j] = levels[np.searchsorted(cuts, scores[..., j])]
        return values


class CopulaGames(DrawnGames):
    def __init__(self, problem: Problem, correlation: Array, n_draws: int) -> None:
        self.margins = Margins(problem.background.to_float(), problem.weights)
        noise = normal_draws(n_draws, len(correlation), problem.seed)
        self.conditioner = Conditioner(correlation, noise)
        super().__init__(problem, n_draws)

    def filler(self, rows: Table) -> Filler:
        numbers = finite_numbers(rows, "Copula")
        points, write = self.margins.scores(numbers), writer(self.background, rows, observed=True)

        def fill(games: Array, parts: Array, masks: Array) -> Any:
            scores = each_design(
                lambda some, own: self.conditioner.complete(points[some], parts, own), games, masks
            )
            drawn = self.margins.values(scores)
            return write(blend(masks, numbers[games, None], drawn).reshape(-1, rows.n_columns))

        return fill

    def active_columns(self, rows: Table) -> Array:
        lowest = [levels[0] for levels in self.margins.levels]
        return self.conditioner.informative | (rows.to_float() != lowest)
