"""Kriging that learns, for one game, which players interact and which triples stand out.

The notation is that of :mod:`skshapley.games.regression.kriging`.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.regression.design import Design
from skshapley.games.regression.kriging import (
    RIDGE,
    THETA_SUM,
    inverse,
    kernel_values,
    prior_variances,
)
from skshapley.utils.typing import Array

_TUNING_PAIRS = 512
_TUNING_STEPS = 6
_TREND_SCALES = (1, 10, 100, 1e5)
_TRIPLE_PLAYERS = 32
_TRIPLE_ROUNDS = 4
_LEAST_Z = 3  # at 2, chance triples double the error on smooth games
_TINY = 1e-300


class _Triples(NamedTuple):
    """Three-way terms added to the process, and the posterior of their coefficients."""

    members: Array  # (t, 3)
    whitened: Array  # (m + 1, t) their columns, times the precision of the process
    covariance: Array  # (t, t), in units of the process's variance
    optimism: float  # the factor by which choosing them may have shrunk the residual variance


def adaptive_estimate(design: Design, odd: Array, even: Array) -> tuple[Array, Array]:
    """Values and variances ``(d,)`` from the half differences and half sums of the pairs."""
    signs = design.signs
    slopes = np.linalg.lstsq(signs, odd, rcond=None)[0]
    scale = np.abs(odd).max()
    if np.abs(odd - signs @ slopes).max() <= 1e-12 * scale:  # no interaction beyond pairs
        return 2 * slopes, np.zeros_like(slopes)
    odd, even = odd / scale, (even - even[-1]) / scale
    theta = relevances(signs, odd, even, np.abs(slopes))
    precision, values, posterior = _process(signs, odd, theta)
    triples = _select_triples(signs, odd, theta, precision)

    to_coefficients = triples.covariance @ triples.whitened.T
    credit = np.zeros((len(theta), len(triples.members)))
    credit[triples.members.T, np.arange(len(triples.members))] = 2 / 3
    matrix = values.T @ precision
    unexplained = credit - values.T @ triples.whitened
    posterior += (unexplained @ triples.covariance * unexplained).sum(axis=1)
    matrix += unexplained @ to_coefficients
    precision -= triples.whitened @ to_coefficients

    estimate, duals = matrix @ odd, precision @ odd
    left_out = (duals / np.diag(precision))[:-1]
    jackknife = matrix[:, :-1] ** 2 @ (left_out**2 * (1 - design.fractions))
    posterior *= (duals**2 / np.diag(precision))[:-1].mean()
    variances = triples.optimism * (jackknife + posterior) / 2
    estimate += (2 * odd[-1] - estimate.sum()) / len(estimate)  # rounding in the inverse
    return scale * estimate, scale**2 * variances


def relevances(signs: Array, odd: Array, even: Array, sizes: Array) -> Array:
    """``theta`` by multiplicative steps up the likelihood of the odd and the even part."""
    rows = np.unique(np.linspace(0, len(signs) - 1, _TUNING_PAIRS + 1).astype(np.intp))
    signs, odd, even = signs[rows], odd[rows], even[rows]
    theta = sizes + 0.1 * sizes.mean() + 1e-9
    theta *= THETA_SUM / theta.sum()
    for _ in range(_TUNING_STEPS):
        gram = (signs * theta) @ signs.T
        sinh, cosh = np.sinh(gram), np.cosh(gram) - 1
        gains = _likelihood_terms(signs, even, cosh, sinh, np.ones((len(signs), 1)))
        if len(signs) > 1.1 * len(theta):  # else the linear trend leaves too little to learn from
            gains += _likelihood_terms(signs, odd, sinh - gram, cosh, signs)
        theta = np.clip(theta * np.clip(gains[0] / (gains[1] + _TINY), 0.1, 10), 1e-4, 1.5)
        theta *= min(1, 8 / theta.sum())
    return theta


def _likelihood_terms(
    signs: Array, y: Array, covariance: Array, derivative: Array, trend: Array
) -> Array:
    """The positive and the negative term of the restricted likelihood's gradient: ``(2, d)``."""
    precision = inverse(covariance + RIDGE * covariance[0, 0] * np.eye(len(y)))
    whitened = precision @ trend
    precision -= whitened @ linalg.pinvh(trend.T @ whitened) @ whitened.T
    duals = precision @ y
    variance = y @ duals / (len(y) - trend.shape[1])
    if variance < 1e-20:
        return np.zeros((2, signs.shape[1]))
    weighted = signs * duals[:, None]
    fit = (derivative @ weighted * weighted).sum(axis=0) / variance
    return np.stack([fit, ((precision * derivative) @ signs * signs).sum(axis=0)])


def _process(signs: Array, odd: Array, theta: Array) -> tuple[Array, Array, Array]:
    """The precision, the covariance's Shapley values and their posterior variances.

    The linear trend gets a prior too, wide where ``theta`` is, at its most likely scale.
    """
    gram = (signs * theta) @ signs.T
    covariance = np.sinh(gram) - gram
    pairs = np.arange(len(signs) - 1)
    covariance[pairs, pairs] += RIDGE * covariance[0, 0]
    widths = theta + 0.05 * theta.mean()
    trend = (signs * widths) @ signs.T

    def deviance(scale: float) -> float:
        factor = linalg.cholesky(covariance + scale * trend, lower=True, check_finite=False)
        whitened = linalg.solve_triangular(factor, odd, lower=True, check_finite=False)
        return len(odd) * np.log(whitened @ whitened) + 2 * np.log(np.diag(factor)).sum()

    scale = min(_TREND_SCALES, key=deviance)
    precision, curved = inverse(covariance + scale * trend), kernel_values(signs, theta)
    values = curved + 2 * scale * widths * signs
    matrix = values.T @ precision
    # The trend's share is a sum of squares: as prior minus gain it would cancel to noise.
    posterior = prior_variances(theta) + ((matrix @ covariance - 2 * curved.T) * matrix).sum(axis=1)
    posterior += scale * (matrix @ signs - 2 * np.eye(len(theta))) ** 2 @ widths
    return precision, values, np.maximum(posterior, 0)


def _select_triples(signs: Array, odd: Array, theta: Array, precision: Array) -> _Triples:
    """Add the triples that best match the residuals, and keep those that the data support."""
    players = np.sort(np.argsort(-theta, kind="stable")[:_TRIPLE_PLAYERS])
    among = np.array(list(combinations(range(len(players)), 3)))
    candidates, own = players[among], signs[:, players]
    promise = np.sqrt(theta[candidates].prod(axis=1))
    plain = duals = precision @ odd
    kept = np.empty(0, dtype=np.intp)
    for _ in range(_TRIPLE_ROUNDS):
        matches = np.stack([(own.T * (duals * column)) @ own for column in own.T])
        scores = np.abs(matches[*among.T]) * promise
        scores[kept] = -1
        kept = np.union1d(kept, np.argsort(-scores, kind="stable")[: min(len(odd) // 8, 200)])
        columns = signs[:, candidates[kept]].prod(axis=2)
        whitened = precision @ columns
        gram, moments = columns.T @ whitened, columns.T @ plain
        priors, scores = _sparse_bayes(gram, moments, odd @ plain, len(odd))
        good = np.abs(scores) > _LEAST_Z
        kept, whitened = kept[good], whitened[:, good]
        covariance = np.linalg.inv(gram[np.ix_(good, good)] + np.diag(1 / priors[good]))
        duals = plain - whitened @ (covariance @ moments[good])
    # The best of many candidates explain some variance by chance alone.
    gain = np.log(odd @ plain / max(odd @ duals, _TINY))
    by_chance = len(kept) * np.log(np.e * len(candidates) / max(1, len(kept))) / len(odd)
    return _Triples(candidates[kept], whitened, covariance, np.exp(min(gain, by_chance / 2)))


def _sparse_bayes(gram: Array, moments: Array, total: float, n_rows: int) -> tuple[Array, Array]:
    """A prior variance for each regressor by MacKay's updates, and each one's z-score."""
    unit = 1 / np.maximum(np.diag(gram), 1e-12)
    priors = unit.copy()
    for _ in range(10):
        covariance = np.linalg.inv(gram + np.diag(1 / priors))
        means, spreads = covariance @ moments, np.abs(np.diag(covariance))
        variance = max(total - moments @ means, 1e-10 * total) / n_rows
        determined = np.maximum(1 - spreads / priors, 1e-9)
        priors = np.clip(means**2 / (variance * determined), 1e-6 * unit, 1e8 * unit)
    return priors, means / np.sqrt(variance * spreads)
