"""The linear map from a design's evaluations to Shapley values, under a Gaussian process prior.

Write a coalition as ``s`` in ``{-1, +1}**d``. Shapley values depend only on the odd part of a game,
``y(s) = (v(s) - v(-s)) / 2``. It is modelled as a linear trend plus a process with covariance
``sinh(G) - G``, where ``G = s diag(theta) s'``: interactions of order 3, 5, ... with shrinking
sizes. The estimate is the Shapley value of the posterior mean, which has a closed form.
"""

from collections import OrderedDict
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.design import Design, spread_design
from skshapley.utils.typing import Array

THETA_SUM = 1.5
RIDGE = 1e-4

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(12)
_CACHE_BYTES = 1 << 28


class Kriging(NamedTuple):
    """A design with its matrices. They act on ``y``: the ``m`` pairs, then the full coalition."""

    design: Design
    matrix: Array  # (d, m + 1) gives the values
    residuals: Array  # (m, m + 1) gives leave-one-out residuals, of unit variance under the prior
    variances: Array  # (d,) of the values under the prior
    influence: Array  # (d, m) each pair's share in each value's sampling variance

    @property
    def n_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.design, *self[1:]))


_cache: OrderedDict[tuple[int, int, bool], Kriging] = OrderedDict()
_lock = Lock()


def kriging(d: int, n_pairs: int, *, debiased: bool) -> Kriging:
    """The matrices for ``d`` players, from a cache of the most recently used 256 MiB."""
    key = d, n_pairs, debiased
    with _lock:
        found = _cache.pop(key, None) or _build(spread_design(d, n_pairs), debiased)
        _cache[key] = found
        while len(_cache) > 1 and sum(each.n_bytes for each in _cache.values()) > _CACHE_BYTES:
            _cache.popitem(last=False)
    return found


def signs_of(design: Design) -> Array:
    """The design as rows of -1 and +1, followed by the full coalition."""
    return np.vstack([2.0 * design.masks - 1, np.ones(design.masks.shape[1])])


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


def _build(design: Design, debiased: bool) -> Kriging:
    (m, d), signs = design.masks.shape, signs_of(design)
    theta = np.full(d, THETA_SUM / d)
    gram = (signs * theta) @ signs.T
    covariance = np.sinh(gram) - gram
    # The full coalition has no ridge, so the fit passes through it and the values add up.
    ridge = np.diag(np.r_[np.full(m, RIDGE * covariance[0, 0]), 0])
    precision = linalg.inv(covariance + ridge, check_finite=False)
    whitened = precision @ signs
    trend = linalg.solve(signs.T @ whitened, whitened.T, assume_a="pos")
    precision -= whitened @ trend
    values = kernel_values(signs, theta)
    matrix = values.T @ precision + 2 * trend
    if debiased:
        matrix = _debias(matrix[:, :m], design)
    variances = prior_variances(theta) + ((matrix @ covariance - 2 * values.T) * matrix).sum(axis=1)
    scales = np.sqrt(np.maximum(np.diag(precision)[:m], 1e-12))
    influence = matrix[:, :m] ** 2 * (1 - design.fractions + 1e-9)
    influence /= influence.sum(axis=1, keepdims=True)
    residuals = precision[:m] / scales[:, None]
    return Kriging(design, matrix, residuals, np.maximum(variances, 0), influence)


def _debias(matrix: Array, design: Design) -> Array:
    """Correct the matrix so that, over random relabellings, each size has its Shapley weight."""
    d, sizes = design.masks.shape[1], design.masks.sum(axis=1)
    means = 2 * sizes / d - 1
    centred = design.masks - sizes[:, None] / d
    present, stratum, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    members = stratum == np.arange(len(present))[:, None]
    unexplained = np.eye(len(sizes)) - centred @ matrix
    effects = members @ (unexplained * (centred @ centred.T)).T @ members.T / counts
    missing = np.where(2 * present == d, 1, 2) - members @ (matrix.T * centred).sum(axis=1)
    steps = np.linalg.lstsq(effects, missing, rcond=1e-8)[0] / counts
    matrix = matrix + (centred.T * steps[stratum]) @ unexplained
    return np.column_stack([matrix, 2 / d - matrix @ means])
