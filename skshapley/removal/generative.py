"""Absent features are drawn from a learned model of the data."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley.models.problem import Problem
from skshapley.models.training import seeded_clone
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.removal.conditioning import CACHE_BYTES, Conditioner, mask_batches, standardise
from skshapley.removal.draws import DrawnGames, Filler, check_draws, each_design, normal_draws
from skshapley.removal.numeric import (
    Cells,
    check_takes_floats,
    equal,
    finite_numbers,
    fit_on_background,
    unweighted_background,
    writer,
)
from skshapley.tables import Table, as_table, check_columns
from skshapley.tables.dense import blend
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, listing

_PROBES = 16
_FLOAT32_SLACK = 1e-4


class Generative(BaseRemoval):
    """Draw the absent features from a generative model, given the present ones.

    ``v(S)`` is the mean of the model over the draws (Frye et al., 2021). The default, a Gaussian
    mixture, follows clusters and curved dependence, and takes numbers with none missing. A sampler
    of your own takes whatever columns it can draw.

    Parameters
    ----------
    sampler : mixture, sampler or function, optional
        By default, a Gaussian mixture on standardised columns, of up to 18 components chosen by
        BIC. Otherwise one of:

        - A :class:`~sklearn.mixture.GaussianMixture` or ``BayesianGaussianMixture``.
        - A function ``sample(X, mask, noise)``. It returns ``X``, in the same container, with the
          cells redrawn where the boolean array ``mask``, of the shape of ``X``, is False. All
          randomness must come from ``noise``, standard normals of that shape too, and each row
          must be drawn without regard to the others.
        - An estimator with ``fit(X)`` and such a method ``sample``. Its ``n_noise_``, if it has
          one, is the number of columns of ``noise``. ``fit`` gets ``sample_weight`` if it takes
          it, and otherwise rows repeated by weight.

        Estimators are cloned and fitted on the background, unless frozen, and a ``random_state``
        left at None follows the explainer's.
    n_draws : int, default=1024
        An even number of draws, as in :class:`Gaussian`.

    Attributes
    ----------
    sampler_ : estimator or function
        The fitted sampler; by default a pipeline of a scaler and the mixture.

    Examples
    --------
    Two standard normal features that are always equal, of which the model reads the first:

    >>> import numpy as np
    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Generative
    >>> def twins(X, mask, noise):
    ...     known = np.where(mask[:, 0], X[:, 0], np.where(mask[:, 1], X[:, 1], noise[:, 0]))
    ...     return np.where(mask, X, known[:, None])
    >>> explainer = ExactShapley(lambda X: X[:, 0], removal=Generative(twins))
    >>> explainer.fit([[-1.0, -1.0], [1.0, 1.0]]).transform([[2.0, 2.0]])
    array([[1., 1.]])
    """

    def __init__(self, sampler: Any = None, n_draws: int = 1024) -> None:
        self.sampler = sampler
        self.n_draws = n_draws

    def learn(self, problem: Problem) -> Self:
        check_draws(self.n_draws)
        sampler = self.sampler
        if self._is_mixture:
            self.sampler_ = fit_mixture(sampler, problem)
            return self
        if hasattr(sampler, "fit") and hasattr(sampler, "sample"):
            frozen = isinstance(sampler, FrozenEstimator)
            self.sampler_ = sampler if frozen else fit_on_background(sampler, problem)
        elif callable(sampler) and not isinstance(sampler, type):
            self.sampler_ = sampler
        else:
            raise ValueError(
                f"sampler={sampler!r} cannot draw features. Pass a GaussianMixture, a function "
                "sample(X, mask, noise), or an estimator with fit(X) and such a method."
            )
        _check_sampler(*self._protocol(problem), problem)
        return self

    def games(self, problem: Problem) -> GameFactory:
        if self._is_mixture:
            return MixtureGames(problem, self.sampler_, self.n_draws)
        return SamplerGames(problem, *self._protocol(problem), self.n_draws)

    @property
    def _is_mixture(self) -> bool:
        sampler = self.sampler
        sampler = sampler.estimator if isinstance(sampler, FrozenEstimator) else sampler
        return sampler is None or isinstance(sampler, GaussianMixture | BayesianGaussianMixture)

    def _protocol(self, problem: Problem) -> tuple[Callable[..., Any], int]:
        width = getattr(self.sampler_, "n_noise_", problem.background.n_columns)
        return getattr(self.sampler_, "sample", self.sampler_), check_count(width, "n_noise_")


class SamplerGames(DrawnGames):
    """Games of the user's ``sample(X, mask, noise)``."""

    def __init__(
        self, problem: Problem, sample: Callable[..., Any], n_noise: int, n_draws: int
    ) -> None:
        self.sample = sample
        self.noise = normal_draws(n_draws, n_noise, problem.seed)
        super().__init__(problem, n_draws)

    def filler(self, rows: Table) -> Filler:
        def fill(games: Array, parts: Array, masks: Array) -> Any:
            given = rows.take(np.repeat(games, len(parts)))
            masks = np.broadcast_to(masks, (len(games), *masks.shape[1:])).reshape(len(given), -1)
            return _draw(self.sample, given, masks, self.noise[np.tile(parts, len(games))]).native

        return fill


def _draw(sample: Callable[..., Any], given: Table, masks: Array, noise: Array) -> Table:
    """Call the sampler on copies, which it may overwrite, and check the form of its answer."""
    drawn = sample(given.copy().native, masks.copy(), noise.copy())
    if getattr(drawn, "shape", None) != masks.shape:
        raise ValueError(
            f"The sampler returned {type(drawn).__name__} of shape {getattr(drawn, 'shape', None)} "
            f"for X of shape {masks.shape}. Return all of X, with the absent cells redrawn."
        )
    table = as_table(drawn)
    if table.labels is not None and given.labels is not None:
        check_columns(table.labels, given.labels)
    return table if type(table) is type(given) else given.conform(table)


def _check_sampler(sample: Callable[..., Any], n_noise: int, problem: Problem) -> None:
    """Try the sampler's promises on a few rows: without them, values would be quietly wrong."""
    background, rng = problem.background, np.random.default_rng(problem.seed)
    given = background.take(np.resize(background.probe_rows(), _PROBES))
    masks = rng.random((_PROBES, given.n_columns)) < 0.5
    noise, some = rng.standard_normal((_PROBES, n_noise)), np.arange(_PROBES)[::-2]
    drawn = _draw(sample, given, masks, noise)
    again = _draw(sample, given.take(some), masks[some], noise[some])

    cells = Cells(given, "Generative")
    first, second = (cells.read(given.conform(table)) for table in (drawn, again))
    sizes = np.abs(np.where(cells.measured(first), first, 0)).max(axis=0)

    def differ(a: Array, b: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return ~equal(a, b) & ~(np.abs(a - b) <= _FLOAT32_SLACK * sizes)

    changed = (differ(first, cells.background) & masks).any(axis=0)
    if changed.any():
        names = listing(np.array(given.names)[changed])
        raise ValueError(
            f"The sampler changed present cells of column(s) {names}. "
            "Redraw only the cells where mask is False."
        )
    if differ(first[some], second).any():
        raise ValueError(
            "The sampler drew different cells for the same row, mask and noise. Take all its "
            "randomness from noise, and draw each row without regard to the others."
        )


# Drawing absent features from a mixture of normal distributions.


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
        # Common to a pair of opposite draws, so that they stay opposite.
        further = normal_draws(n_draws, means.shape[1] + 1, problem.seed + 1)[::2, -1]
        self.quantiles = ndtr(further).repeat(2)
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
