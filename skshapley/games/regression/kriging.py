"""The linear map from a design's evaluations to Shapley values, under a Gaussian process prior.

Write a coalition as ``s`` in ``{-1, +1}**d``. Shapley values depend only on the odd part of a game,
``y(s) = (v(s) - v(-s)) / 2``. It is modelled as a linear trend plus a process with covariance
``sinh(G) - G``, where ``G = s diag(theta) s'``: interactions of order 3, 5, ... with shrinking
sizes. The estimate is the Shapley value of the posterior mean, which has a closed form.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.regression.design import Design, cached, spread_design
from skshapley.utils.typing import Array

THETA_SUM = 1.5
RIDGE = 1e-4

NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)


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
    """The inverse of a positive definite matrix, which is overwritten."""
    # The transpose is the same matrix in LAPACK's order, which saves copying it.
    factor = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    upper = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    for i in range(1, len(upper)):
        upper[i, :i] = upper[:i, i]
    return upper


def kernel_values(signs: Array, theta: Array) -> Array:
    """The Shapley values ``(len(signs), d)`` of the covariance with each coalition."""
    # A function of one sign is linear in it, so products over players become matrix products.
    tilts = np.outer(NODES, np.tanh(theta))
    damping = 1 - tilts**2
    logs = signs @ np.arctanh(tilts).T + np.log(damping).sum(axis=1) / 2
    products = NODE_WEIGHTS * np.exp(logs)
    total = signs * (products @ (1 / damping)) - products @ (tilts / damping)
    return np.cosh(theta).prod() * np.tanh(theta) * total - 2 * theta * signs


def prior_variances(theta: Array) -> Array:
    """The variance of each Shapley value of the process, before any evaluation."""
    factors = 1 + np.outer(np.outer(NODES, NODES), np.tanh(theta))
    others = factors.prod(axis=1, keepdims=True) / factors
    total = np.outer(NODE_WEIGHTS, NODE_WEIGHTS).ravel() @ others
    return np.cosh(theta).prod() * np.tanh(theta) * total - 4 * theta


def _equal_covariance(signs: Array) -> Array:
    """With equal ``theta``, the covariance depends only on how many players two rows agree on."""
    d = signs.shape[1]
    gram = THETA_SUM / d * np.arange(-d, d + 1)
    single = signs.astype(np.float32)  # its products are whole numbers, and exact
    return (np.sinh(gram) - gram)[(single @ single.T).astype(np.int32) + d]


def kriging(d: int, m: int, debiased: bool) -> Kriging:
    """Design ``m`` pairs for ``d`` players and derive their matrices, in ``O(m**3)``."""
    design = cached(spread_design, d, m)
    signs = design.signs
    theta = np.full(d, THETA_SUM / d)
    covariance = _equal_covariance(signs)
    # The full coalition has no ridge, so the fit passes through it and the values add up.
    ridged = covariance.copy()
    ridged[np.diag_indices(m)] *= 1 + RIDGE
    precision = inverse(ridged)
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
    residuals = np.divide(precision[:m], scales[:, None], out=precision[:m])
    return Kriging(design, matrix, residuals, np.maximum(variances, 0), influence)
