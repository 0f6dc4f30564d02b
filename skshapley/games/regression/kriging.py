"""The linear map from a design's evaluations to Shapley values, under a Gaussian process prior.

Write a coalition as ``s`` in ``{-1, +1}**d``. Shapley values depend only on the odd part of a game,
``y(s) = (v(s) - v(-s)) / 2``. It is modelled as a linear trend plus a process with covariance
``sinh(G) - G``, where ``G = s diag(theta) s'``: interactions of order 3, 5, ... with shrinking
sizes. The estimate is the Shapley value of the posterior mean, which has a closed form.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.regression.caching import cached
from skshapley.games.regression.design import Design, spread_design
from skshapley.utils.typing import Array

THETA_SUM = 1.5
RIDGE = 1e-4

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)


class Kriging(NamedTuple):
    """A design with its matrices. They act on ``y``: the ``m`` pairs, then the full coalition."""

    design: Design
    matrix: Array  # (d, m + 1) gives the values
    residuals: Array  # (m, m + 1) gives leave-one-out residuals, of unit variance under the prior
    variances: Array  # (d,) of the values under the prior
    influence: Array  # (d, m) each pair's share in each value's sampling variance

    def estimate(self, odd: Array) -> tuple[Array, ...]:
        """Values for each row of ``odd``, with variances from all pairs and from a player's own."""
        squares = (odd @ self.residuals.T) ** 2
        overall, own = squares.mean(axis=1, keepdims=True), squares @ self.influence.T
        return odd @ self.matrix.T, overall * self.variances, own * self.variances


def inverse(covariance: Array) -> Array:
    """The inverse of a positive definite matrix."""
    factor = linalg.cholesky(covariance, lower=True, check_finite=False)
    lower = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T


def kernel_values(signs: Array, theta: Array) -> Array:
    """The Shapley values ``(len(signs), d)`` of the covariance with each coalition."""
    slopes = np.tanh(theta) * signs
    total = np.zeros_like(slopes)
    for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
        factors = 1 + node * slopes
        total += weight * factors.prod(axis=1, keepdims=True) / factors
    return np.cosh(theta).prod() * slopes * total - 2 * theta * signs


def prior_variances(theta: Array) -> Array:
    """The variance of each Shapley value of the process, before any evaluation."""
    factors = 1 + np.outer(np.outer(_NODES, _NODES), np.tanh(theta))
    others = factors.prod(axis=1, keepdims=True) / factors
    total = np.outer(_NODE_WEIGHTS, _NODE_WEIGHTS).ravel() @ others
    return np.cosh(theta).prod() * np.tanh(theta) * total - 4 * theta


def kriging(d: int, m: int, debiased: bool) -> Kriging:
    """Design ``m`` pairs for ``d`` players and derive their matrices, in ``O(m**3)``."""
    design = cached(spread_design, d, m)
    signs = design.signs
    theta = np.full(d, THETA_SUM / d)
    gram = (signs * theta) @ signs.T
    covariance = np.sinh(gram) - gram
    # The full coalition has no ridge, so the fit passes through it and the values add up.
    ridge = np.diag(np.r_[np.full(m, RIDGE * covariance[0, 0]), 0])
    precision = inverse(covariance + ridge)
    whitened = precision @ signs
    trend = linalg.solve(signs.T @ whitened, whitened.T, assume_a="pos")
    precision -= whitened @ trend
    values = kernel_values(signs, theta)
    matrix = values.T @ precision + 2 * trend
    if debiased:
        matrix = design.debias(matrix)
    variances = prior_variances(theta) + ((matrix @ covariance - 2 * values.T) * matrix).sum(axis=1)
    scales = np.sqrt(np.maximum(np.diag(precision)[:m], 1e-12))
    influence = matrix[:, :m] ** 2 * (1 - design.fractions + 1e-9)
    influence /= influence.sum(axis=1, keepdims=True)
    residuals = precision[:m] / scales[:, None]
    return Kriging(design, matrix, residuals, np.maximum(variances, 0), influence)
