"""The Shapley interaction index of a design's evaluations, under a Gaussian process prior.

The notation is that of :mod:`skshapley.games.regression.kriging`. The index depends only on the
even part of a game, ``e(s) = (v(s) + v(-s)) / 2``, so the complementary pairs that give the values
give it too. That part is modelled as a trend plus a process with covariance ``cosh(G)``.

Everything here is about *targets*: the index of each pair ``i < j``, and then for each player the
sum of its pairs' indices, which is needed for its error alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.regression.adaptive import relevances
from skshapley.games.regression.caching import cached
from skshapley.games.regression.design import spread_design
from skshapley.games.regression.kriging import NODE_WEIGHTS, NODES, THETA_SUM, inverse
from skshapley.utils.typing import Array

_RIDGE = 1e-6
_PAIR_SCALES = (0, 3, 30)


class EvenKriging(NamedTuple):
    """Matrices that act on ``e``: the ``m`` pairs, then the full and the empty coalition's."""

    matrix: Array  # (n_targets, m + 1)
    residuals: Array  # (m, m + 1) gives leave-one-out residuals, of unit variance under the prior
    variances: Array  # (n_targets,) under the prior

    def estimate(self, even: Array) -> Array:
        """The targets for each row of ``even``, and then their variances."""
        even = even - even[:, -1:]  # a large constant would only add rounding
        scale = ((even @ self.residuals.T) ** 2).mean(axis=1, keepdims=True)
        return np.stack([even @ self.matrix.T, scale * self.variances])


def even_kriging(d: int, m: int) -> EvenKriging:
    """The fixed matrices of a design, with every pair of players in the trend."""
    signs, theta = cached(spread_design, d, m).signs, np.full(d, THETA_SUM / d)
    covariance = np.cosh((signs * theta) @ signs.T)
    terms = np.column_stack([np.ones(m + 1), _products(signs)])
    precision, trend = _beyond_trend(covariance, terms)
    indices = _with_sums(_kernel_indices(signs, theta), d)
    matrix = indices.T @ precision + 4 * _with_sums(trend[1:].T, d).T
    return _finish(matrix, precision, covariance, indices, _prior_variances(theta))


def adaptive_targets(signs: Array, odd: Array, even: Array) -> Array:
    """As :meth:`EvenKriging.estimate`, for one game, with a prior that is fitted to it."""
    even = even - even[-1]
    scale = max(np.abs(odd).max(), np.abs(even).max(), 1e-300)
    slopes = np.linalg.lstsq(signs, odd, rcond=None)[0]
    theta = relevances(signs, odd / scale, even / scale, np.abs(slopes) / scale)
    return _adapted(signs, even / scale, theta).estimate(even[None])


def _adapted(signs: Array, even: Array, theta: Array) -> EvenKriging:
    """Pairs get a prior, wide where ``theta`` is, at its likeliest scale."""
    gram, d, constant = (signs * theta) @ signs.T, len(theta), np.ones((len(signs), 1))
    process, pairs = np.cosh(gram), (gram**2 - theta @ theta) / 2

    def deviance(scale: float) -> float:
        factor = linalg.cholesky(_ridged(process + scale * pairs), lower=True, check_finite=False)
        level, y = linalg.solve_triangular(factor, np.c_[constant, even], lower=True).T
        misfit = np.sum((y - level * (level @ y) / (level @ level)) ** 2) + 1e-300
        volume = np.log(level @ level) + 2 * np.log(np.diag(factor)).sum()
        return (len(y) - 1) * np.log(misfit) + volume

    scale = min(_PAIR_SCALES, key=deviance)
    covariance, widths = process + scale * pairs, scale * _products(theta)
    precision = _beyond_trend(covariance, constant)[0]
    indices = _with_sums(_kernel_indices(signs, theta) + 4 * widths * _products(signs), d)
    prior = _prior_variances(theta) + 16 * _with_sums(widths, d)
    return _finish(indices.T @ precision, precision, covariance, indices, prior)


def _ridged(covariance: Array) -> Array:
    return covariance + _RIDGE * np.eye(len(covariance))


def _beyond_trend(covariance: Array, terms: Array) -> tuple[Array, Array]:
    """The precision of what the trend leaves, and the map to the trend's coefficients."""
    precision = inverse(_ridged(covariance))
    whitened = precision @ terms
    trend = linalg.solve(terms.T @ whitened, whitened.T, assume_a="pos")
    return precision - whitened @ trend, trend


def _finish(
    matrix: Array, precision: Array, covariance: Array, indices: Array, prior: Array
) -> EvenKriging:
    variances = prior + ((matrix @ _ridged(covariance) - 2 * indices.T) * matrix).sum(axis=1)
    scales = np.sqrt(np.maximum(np.diag(precision)[:-1], 1e-12))
    return EvenKriging(matrix, precision[:-1] / scales[:, None], np.maximum(variances, 0))


def _products(per_player: Array) -> Array:
    """The product for each pair of players, along the last axis."""
    first, second = np.triu_indices(per_player.shape[-1], 1)
    return per_player[..., first] * per_player[..., second]


def _with_sums(per_pair: Array, d: int) -> Array:
    """Extend the last axis from the pairs to all targets."""
    members = np.eye(d)[np.transpose(np.triu_indices(d, 1))].sum(axis=1)
    return np.concatenate([per_pair, per_pair @ members], axis=-1)


def _kernel_indices(signs: Array, theta: Array) -> Array:
    """The indices ``(len(signs), n_pairs)`` of the covariance with each coalition."""
    slopes = np.tanh(theta) * signs
    factors = 1 + NODES[:, None] * slopes[:, None]
    own = slopes[:, None] / factors
    weighted = own * (NODE_WEIGHTS * factors.prod(axis=2))[:, :, None]
    first, second = np.triu_indices(len(theta), 1)
    return 2 * np.cosh(theta).prod() * (weighted.transpose(0, 2, 1) @ own)[:, first, second]


def _prior_variances(theta: Array) -> Array:
    """The variance of each target of the process, before any evaluation."""
    nodes, slopes = np.outer(NODES, NODES).reshape(-1, 1), np.tanh(theta)
    factors = 1 + nodes * slopes
    weights = np.outer(NODE_WEIGHTS, NODE_WEIGHTS).ravel() * factors.prod(axis=1)
    own = slopes / factors
    others, squares = (each.sum(axis=1, keepdims=True) - each for each in (own, own**2))
    # Two pairs with a player in common covary through the terms that hold all three.
    sums = own * (others + nodes * (others**2 - squares))
    return 4 * np.cosh(theta).prod() * weights @ np.hstack([_products(own), sums])
