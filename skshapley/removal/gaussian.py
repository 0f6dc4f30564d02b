"""Absent features are drawn from a normal distribution, given the present ones."""

from typing import Any, Self

import numpy as np
import pandas as pd

from skshapley.models.problem import Problem
from skshapley.models.training import seeded_clone
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.conditioning import Conditioner, standardise
from skshapley.removal.draws import DrawnGames, Filler, check_draws, each_design, normal_draws
from skshapley.removal.numeric import (
    check_takes_floats,
    finite_numbers,
    moments,
    unweighted_background,
    writer,
)
from skshapley.tables import Table, check_columns
from skshapley.tables.dense import blend
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_ROUNDING = 1e-6  # in correlations; a covariance may have been computed in float32


class Gaussian(BaseRemoval):
    """Condition on the present features, taking the data to be jointly normal.

    ``v(S)`` is the mean of the model over draws of the absent features given those in ``S`` (Aas,
    Jullum and Løland, 2021). A feature that the model ignores can get credit through its
    correlations. The draws are fixed at ``fit`` and come in opposite pairs, so the values of a
    linear model carry no sampling error. Columns must be numbers, with none missing.

    Parameters
    ----------
    mean : array-like of shape (n_columns,), optional
        By default the weighted mean of the background. If it is given, the base value is the
        model's mean over this distribution, and otherwise its mean over the background.
    covariance : array-like of shape (n_columns, n_columns) or covariance estimator, optional
        By default the weighted maximum-likelihood estimate. An estimator, such as
        :class:`sklearn.covariance.LedoitWolf`, is cloned and fitted on the background, with rows
        repeated by weight. The covariance may be singular.
    n_draws : int, default=1024
        An even number of draws, which stand where the background rows of marginal removal do:
        enumeration uses all of them for each coalition, and samplers spread ``budget`` over them.

    Attributes
    ----------
    mean_ : ndarray of shape (n_columns,)
    covariance_ : ndarray of shape (n_columns, n_columns)

    Examples
    --------
    The model ignores the second feature, which is correlated with the first.

    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Gaussian
    >>> removal = Gaussian(mean=[0, 0], covariance=[[1, 0.8], [0.8, 1]])
    >>> explainer = ExactShapley(lambda X: X[:, 0], removal=removal).fit([[0.0, 0.0]])
    >>> explainer.transform([[1.0, 1.0]])
    array([[0.6, 0.4]])
    """

    def __init__(self, mean: Any = None, covariance: Any = None, n_draws: int = 1024) -> None:
        self.mean = mean
        self.covariance = covariance
        self.n_draws = n_draws

    def learn(self, problem: Problem) -> Self:
        check_draws(self.n_draws)
        background = problem.background
        mean, covariance = moments(finite_numbers(background, "Gaussian"), problem.weights)
        check_takes_floats(problem, "Gaussian")
        if self.mean is not None:
            mean = _read(self.mean, "mean", background, ndim=1)
        if self.covariance is not None:
            covariance = given_covariance(self.covariance, problem)
        self.mean_, self.covariance_ = mean, covariance
        return self

    def games(self, problem: Problem) -> GameFactory:
        return GaussianGames(
            problem, self.mean_, self.covariance_, self.n_draws, anchored=self.mean is None
        )


class GaussianGames(DrawnGames):
    """Conditions in standard units, where the scales of the columns cannot hide a direction."""

    def __init__(
        self, problem: Problem, mean: Array, covariance: Array, n_draws: int, *, anchored: bool
    ) -> None:
        self.mean = mean
        self.scale, correlation = standardise(covariance)
        self.conditioner = Conditioner(correlation, normal_draws(n_draws, len(mean), problem.seed))
        super().__init__(problem, n_draws, anchored=anchored)

    def filler(self, rows: Table) -> Filler:
        numbers = finite_numbers(rows, "Gaussian")
        points, write = (numbers - self.mean) / self.scale, writer(self.background, rows)

        def fill(games: Array, parts: Array, masks: Array) -> Any:
            drawn = each_design(
                lambda some, own: self.conditioner.complete(points[some], parts, own), games, masks
            )
            drawn *= self.scale
            drawn += self.mean
            return write(blend(masks, numbers[games, None], drawn).reshape(-1, rows.n_columns))

        return fill

    def active_columns(self, rows: Table) -> Array:
        return self.conditioner.informative | (rows.to_float() != self.mean)


def given_covariance(covariance: Any, problem: Problem) -> Array:
    """A checked matrix from the user's array or estimator."""
    background = problem.background
    if hasattr(covariance, "fit"):
        numbers = unweighted_background(problem).to_float()
        fitted = seeded_clone(covariance, problem.seed).fit(numbers, None)
        if not hasattr(fitted, "covariance_"):
            raise ValueError(
                f"covariance={covariance!r} has no covariance_ once fitted. Pass a matrix or an "
                "estimator from sklearn.covariance."
            )
        covariance = fitted.covariance_
    return _semidefinite(_read(covariance, "covariance", background, ndim=2), background.names)


def _read(given: Any, name: str, background: Table, ndim: int) -> Array:
    """Finite numbers with one entry per column on each axis."""
    shape = (background.n_columns,) * ndim
    if isinstance(given, pd.Series | pd.DataFrame) and background.labels is not None:
        for axis in given.axes:
            if not isinstance(axis, pd.RangeIndex):
                check_columns(list(axis), background.labels)
    try:
        numbers = np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers of shape {shape}; got {given!r}.") from error
    if numbers.shape != shape:
        raise ValueError(
            f"{name} has shape {numbers.shape}, but X has {shape[0]} columns. Pass shape {shape}."
        )
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} holds NaN or infinite values. Pass finite numbers.")
    return numbers


def _semidefinite(covariance: Array, names: list[str]) -> Array:
    variances = np.diag(covariance)
    impossible = (variances < 0) | ((variances == 0) & covariance.any(axis=1))
    if impossible.any():
        raise ValueError(
            "covariance is not positive semidefinite: the variance of column(s) "
            f"{listing(np.array(names)[impossible])} is negative, or 0 beside other entries."
        )
    scale, correlation = standardise(covariance)
    if np.abs(correlation - correlation.T).max() > _ROUNDING:
        raise ValueError("covariance is not symmetric. Pass a covariance matrix, not its factor.")
    eigenvalues, vectors = np.linalg.eigh(correlation)
    if eigenvalues[0] < -_ROUNDING * len(names):
        raise ValueError(
            "covariance is not positive semidefinite: its correlation matrix has the eigenvalue "
            f"{eigenvalues[0]:.3g}. Estimate it from complete rows, or shrink it."
        )
    if eigenvalues[0] < -1e-13:
        negative = (vectors * eigenvalues.clip(max=0)) @ vectors.T
        covariance = covariance - negative * np.outer(scale, scale) * (covariance != 0)
    return (covariance + covariance.T) / 2
