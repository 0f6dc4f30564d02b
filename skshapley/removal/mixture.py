"""Drawing absent features from a mixture of normal distributions."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley.models.problem import Problem
from skshapley.models.training import seeded_clone
from skshapley.removal.conditioning import CACHE_BYTES, Conditioner, mask_batches, standardise
from skshapley.removal.draws import DrawnGames, Filler, each_design, normal_draws
from skshapley.removal.numbers import check_takes_floats, finite_numbers, writer
from skshapley.removal.weights import unweighted_background
from skshapley.tables import Table
from skshapley.tables.dense import blend
from skshapley.utils.typing import Array

_NAME = "Generative (Gaussian mixture)"
_COMPONENT_COUNTS = (1, 2, 3, 5, 8, 12, 18)


def fit_mixture(mixture: Any, problem: Problem) -> Any:
    """Fit the user's mixture or, if it is None, choose one on standardised columns by BIC."""
    numbers = finite_numbers(unweighted_background(problem), _NAME)
    check_takes_floats(problem, _NAME)
    if len(numbers) == 1:
        numbers = numbers.repeat(2, axis=0)  # scikit-learn asks for two rows
    if mixture is not None:
        return seeded_clone(mixture, problem.seed).fit(numbers, None)
    scaler = StandardScaler().set_output(transform="default")
    points = scaler.fit_transform(numbers)
    # A component with fewer rows than columns collapses on them, which BIC would reward.
    fewest_rows = points.shape[1] + 2
    best, lowest = None, np.inf
    for count in _COMPONENT_COUNTS:
        if count > max(1, len(points) // fewest_rows):
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # BIC judges the result anyway
            candidate = GaussianMixture(count, random_state=problem.seed).fit(points)
        criterion = candidate.bic(points)
        if criterion >= lowest:
            break
        if count == 1 or candidate.weights_.min() * len(points) >= fewest_rows:
            best, lowest = candidate, criterion
    return make_pipeline(scaler, best)


def _components(fitted: Any) -> tuple[Array, Array, Array]:
    """Weights ``(c,)``, means ``(c, d)`` and covariances ``(c, d, d)`` in the data's units."""
    if isinstance(fitted, Pipeline):
        (weights, means, covariances), scale = _components(fitted[-1]), fitted[0].scale_
        return weights, means * scale + fitted[0].mean_, covariances * np.outer(scale, scale)
    count, d = fitted.means_.shape
    covariances = fitted.covariances_
    if fitted.covariance_type in ("diag", "spherical"):
        covariances = covariances.reshape(count, -1, 1) * np.eye(d)
    return fitted.weights_, fitted.means_, np.broadcast_to(covariances, (count, d, d))


class Component:
    """One normal distribution of the mixture."""

    def __init__(self, mean: Array, covariance: Array, noise: Array, cache_bytes: int) -> None:
        self.mean = mean
        self.scale, correlation = standardise(covariance)
        self.conditioner = Conditioner(correlation, noise, cache_bytes)

    def log_density(self, numbers: Array, masks: Array) -> Array:
        """Of each row on each mask, ``(g, m)``, up to a term that all components share."""
        points = (numbers - self.mean) / self.scale
        density = np.empty((len(points), len(masks)))
        for distinct, where, which in mask_batches(masks, points.shape[1] * max(points.shape)):
            squares = np.einsum(
                "ugd,gd->gu", points @ self.conditioner.precisions(distinct), points
            )
            volumes = self.conditioner.log_determinants(distinct) / 2 + distinct @ np.log(
                self.scale
            )
            density[:, where] = (-squares / 2 - volumes)[:, which]
        return density

    def complete(self, numbers: Array, parts: Array, masks: Array) -> Array:
        drawn = self.conditioner.complete((numbers - self.mean) / self.scale, parts, masks)
        drawn *= self.scale
        drawn += self.mean
        return drawn


class MixtureGames(DrawnGames):
    """Each draw picks a component by its probability given the present features."""

    def __init__(self, problem: Problem, fitted: Any, n_draws: int) -> None:
        weights, means, covariances = _components(fitted)
        noise = normal_draws(n_draws, means.shape[1], problem.seed)
        self.log_weights = np.log(weights)
        self.components = [
            Component(mean, covariance, noise, CACHE_BYTES // len(weights))
            for mean, covariance in zip(means, covariances, strict=True)
        ]
        # Stratified, and common to a pair of opposite draws so that they stay opposite.
        strata = np.random.default_rng([problem.seed, 0x6D78]).permutation(n_draws // 2)
        self.quantiles = np.repeat((strata + 0.5) / len(strata), 2)
        super().__init__(problem, n_draws)

    def filler(self, rows: Table) -> Filler:
        numbers, write = finite_numbers(rows, _NAME), writer(self.background, rows)

        def fill(games: Array, parts: Array, masks: Array) -> Any:
            drawn = each_design(
                lambda some, own: self._draw(numbers[some], parts, own), games, masks
            )
            return write(blend(masks, numbers[games, None], drawn).reshape(-1, rows.n_columns))

        return fill

    def _draw(self, numbers: Array, parts: Array, masks: Array) -> Array:
        densities = np.stack([each.log_density(numbers, masks) for each in self.components])
        chances = softmax(densities + self.log_weights[:, None, None], axis=0)
        chosen = (chances.cumsum(axis=0)[:-1] <= self.quantiles[parts]).sum(axis=0)
        drawn = np.empty((*chosen.shape, numbers.shape[1]))
        for c in np.unique(chosen):
            own = chosen == c
            drawn[own] = self.components[c].complete(numbers, parts, masks)[own]
        return drawn
