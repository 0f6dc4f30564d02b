"""Kriging that learns, for one game, which players interact and which triples stand out.

The notation is that of :mod:`skshapley.games.regression.kriging`. A game costs one Cholesky
factor of the covariance, ``m**3 / 3`` operations. The linear trend and the triples are then a
small regression on columns that the factor has whitened, at ``m**2`` each.
"""

from functools import cache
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

_TUNING_PAIRS = (192, 192, 192, 256, 384, 512)  # by step: the first need only the direction
_TREND_SCALES = np.array([1, 10, 100, 1e5])
_TRIPLE_PLAYERS = 32
_TRIPLE_ROUNDS = 4
_NEW_TRIPLES = 100  # tried per round
_BAYES_STEPS = 6
_LEAST_Z = 3  # at 2, chance triples double the error on smooth games
_LEFT_OUT_PAIRS = 640
# These size the error bars. They were fitted to the one-baseline cells of convergence.py and to the
# steps of error_bar_coverage.py, both in examples/benchmarks, on seed 0.
_BLEND = 0.28  # the weight of the jackknife's variance, and of the posterior's
_POOLED = 1.3  # and relative to that, of the players' mean, since theta is fitted to the same pairs
_ABNORMAL = 19
_JUMP = 0.8
_TINY = 1e-300


class _Terms(NamedTuple):
    """Regressors with independent Gaussian priors, in units of the process's variance."""

    whitened: Array  # (m + 1, t)
    priors: Array  # (t,)
    credit: Array  # (d, t) their Shapley values


def adaptive_estimate(design: Design, odd: Array, even: Array) -> tuple[Array, Array]:
    """Values and variances ``(d,)`` from the half differences and half sums of the pairs."""
    signs, scale = design.signs, np.abs(odd).max()
    slopes = linalg.lstsq(signs.T @ signs, odd @ signs, lapack_driver="gelsy")[0]
    if np.abs(odd - signs @ slopes).max() <= 1e-11 * scale:  # no interaction beyond pairs
        return 2 * slopes, np.zeros_like(slopes)
    odd, even = odd / scale, (even - even[-1]) / scale
    theta = relevances(signs, odd, even, np.abs(slopes))
    factor = _cholesky(_covariance(signs, theta))
    target = _whiten(factor, odd)
    trend = _trend(_whiten(factor, signs), target, theta)
    triples, optimism = _select_triples(signs, target, theta, factor, trend)
    terms = _Terms._make(map(np.hstack, zip(trend, triples, strict=True)))

    basis, root = _posterior(terms)
    process = _whiten(factor, kernel_values(signs, theta))
    unexplained = terms.credit @ root.T - process.T @ basis
    matrix = process + basis @ unexplained.T
    estimate = target @ matrix
    estimate += (2 * odd[-1] - estimate.sum()) / len(estimate)  # rounding in the factor

    residuals, sensitivities, shares, amplitude = _leave_one_out(
        design, factor, target, basis, matrix
    )
    jackknife = shares * residuals**2 @ sensitivities**2
    posterior = np.maximum(prior_variances(theta) - _squares(process), 0) + _squares(unexplained.T)
    variances = jackknife + _POOLED * jackknife.mean() + amplitude * posterior
    variances *= optimism * _BLEND * _inflation(design, odd, even, residuals)
    # An output that moves in steps may take one more in some pair that was not drawn.
    jump = np.diff(np.unique(np.r_[even + odd, even - odd].round(9))).min()
    variances += _JUMP * jump**2 * np.mean(shares @ sensitivities**2) / len(design.masks)
    return scale * estimate, scale**2 * variances


def _inflation(design: Design, odd: Array, even: Array, residuals: Array) -> float:
    """A factor on the variances, for what the residuals of few pairs do not show.

    Where the outputs are far from normal, as under a step or a steep link, the error lies in a few
    coalitions that a small design misses. Near enumeration, the jackknife says too much,
    though less so of an output that has few values.
    """
    (m, d), outputs = design.masks.shape, np.r_[even + odd, even - odd]
    abnormal = np.log(np.mean((outputs - outputs.mean()) ** 4) / outputs.var() ** 2 / 3) ** 2
    misfit = np.sqrt(np.mean(residuals**2) / np.mean(odd**2))
    distinct = len(np.unique(outputs.round(9))) / len(outputs)
    undrawn = max(0.5, 1 - np.sqrt(np.ldexp(m, 1 - d)))
    return float(
        (1 + _ABNORMAL * abnormal * misfit * d / max(1, m - d)) * undrawn ** (1 + distinct)
    )


def _leave_one_out(
    design: Design, factor: Array, target: Array, basis: Array, matrix: Array
) -> tuple[Array, Array, Array, float]:
    """Left-out residuals, their effects on the values, their weights, and the process's variance.

    The last pairs of a large design stand for all, since they need only the factor's last block.
    """
    last = slice(max(0, len(target) - 1 - _LEFT_OUT_PAIRS), None)
    to_duals = _inverted(np.array(factor[last, last], order="F"))[:, :-1].T
    duals = to_duals @ (target - basis @ (target @ basis))[last]
    precisions = np.maximum(_squares(to_duals.T) - _squares((to_duals @ basis[last]).T), 1e-12)
    undrawn = 1 - design.fractions
    shares = undrawn[last] * undrawn.sum() / max(undrawn[last].sum(), _TINY)
    return duals / precisions, to_duals @ matrix[last], shares, (duals**2 / precisions).mean()


def _squares(matrix: Array) -> Array:
    return np.einsum("ij,ij->j", matrix, matrix)


def _cholesky(covariance: Array) -> Array:
    """The lower factor, from the upper triangle of a matrix, which is overwritten."""
    return linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)


def _inverted(factor: Array) -> Array:
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def _whiten(factor: Array, columns: Array, trans: str = "N") -> Array:
    return linalg.solve_triangular(factor, columns, trans, lower=True, check_finite=False)


def _covariance(signs: Array, theta: Array) -> Array:
    """Only the upper triangle is filled in."""
    covariance = np.zeros((len(signs), len(signs)))
    for start in range(0, len(signs), 64):
        gram = (signs[start : start + 64] * theta) @ signs[start:].T
        covariance[start : start + 64, start:] = np.sinh(gram) - gram
    covariance[np.diag_indices(len(signs) - 1)] *= 1 + RIDGE
    return covariance


def _posterior(terms: _Terms) -> tuple[Array, Array]:
    """``basis``, whose square maps a target to its fit, and a root of the terms' covariance."""
    root = _inverted(_cholesky(terms.whitened.T @ terms.whitened + np.diag(1 / terms.priors)))
    return terms.whitened @ root.T, root


def relevances(signs: Array, odd: Array, even: Array, sizes: Array) -> Array:
    """``theta`` by multiplicative steps up the likelihood of the odd and the even part."""
    theta = sizes + 0.1 * sizes.mean() + 1e-9
    theta *= THETA_SUM / theta.sum()
    for n_pairs in _TUNING_PAIRS:
        rows = np.unique(np.linspace(0, len(signs) - 1, n_pairs + 1).astype(np.intp))
        some = signs[rows]
        gram = (some * theta) @ some.T
        sinh, cosh = np.sinh(gram), np.cosh(gram) - 1
        gains = _likelihood_terms(some, even[rows], cosh, sinh, np.ones((len(some), 1)))
        if len(some) > 1.1 * len(theta):  # else the linear trend leaves too little to learn from
            gains += _likelihood_terms(some, odd[rows], sinh - gram, cosh, some)
        theta = np.clip(theta * np.clip(gains[0] / (gains[1] + _TINY), 0.1, 10), 1e-4, 1.5)
        theta *= min(1, 8 / theta.sum())
    return theta


def _likelihood_terms(
    signs: Array, y: Array, covariance: Array, derivative: Array, trend: Array
) -> Array:
    """The positive and the negative term of the restricted likelihood's gradient: ``(2, d)``."""
    ridged = covariance.copy()
    ridged[np.diag_indices(len(y))] *= 1 + RIDGE
    precision = inverse(ridged)
    whitened = precision @ trend
    gram = trend.T @ whitened
    gram[np.diag_indices(len(gram))] *= 1 + 1e-10  # a few of the pairs may not span the players
    basis = whitened @ _inverted(_cholesky(gram)).T
    precision -= basis @ basis.T
    duals = precision @ y
    variance = y @ duals / (len(y) - trend.shape[1])
    if variance < 1e-20:
        return np.zeros((2, signs.shape[1]))
    weighted = signs * duals[:, None]
    fit = (derivative @ weighted * weighted).sum(axis=0) / variance
    precision *= derivative
    return np.stack([fit, (precision @ signs * signs).sum(axis=0)])


def _trend(whitened: Array, target: Array, theta: Array) -> _Terms:
    """The linear terms, with a prior that is wide where ``theta`` is, at its most likely scale."""
    widths = theta + 0.05 * theta.mean()
    scaled = whitened * np.sqrt(widths)
    gram, moments = scaled.T @ scaled, target @ scaled

    def deviance(scale: float) -> float:
        factor = linalg.cho_factor(scale * gram + np.eye(len(theta)), check_finite=False)
        slopes = scale * linalg.cho_solve(factor, moments, check_finite=False)
        # As sums of squares: the total minus the gain would cancel to noise.
        left = np.sum((target - scaled @ slopes) ** 2) + slopes @ slopes / scale
        return len(target) * np.log(left) + 2 * np.log(np.diag(factor[0])).sum()

    return _Terms(whitened, min(_TREND_SCALES, key=deviance) * widths, 2 * np.eye(len(theta)))


@cache
def _triples_of(n_players: int) -> Array:
    return np.array(list(combinations(range(n_players), 3)))


def _select_triples(
    signs: Array, target: Array, theta: Array, factor: Array, trend: _Terms
) -> tuple[_Terms, float]:
    """Add the triples that best match the residuals, and keep those that the data support.

    Also returns the factor by which choosing them may have shrunk the residual variance.
    """
    players = np.sort(np.argsort(-theta, kind="stable")[:_TRIPLE_PLAYERS])
    among, by_player = _triples_of(len(players)), signs.T[players].astype(np.int8, order="C")
    candidates = players[among]
    promise = np.sqrt(theta[candidates].prod(axis=1))
    basis, n_rows = _posterior(trend)[0], len(target)
    plain = residuals = target - basis @ (target @ basis)
    total = max(target @ plain, plain @ plain)
    kept, whitened = np.empty(0, dtype=np.intp), np.empty((n_rows, 0))
    for _ in range(_TRIPLE_ROUNDS):
        duals = _whiten(factor, residuals, "T")
        matches = _matches(signs.T[players], duals)
        # Single precision, so that ties do not hang on the last bits of a prediction.
        scores = (np.abs(matches) * promise).astype(np.float32)
        best = np.argsort(-scores, kind="stable")
        new = best[~np.isin(best, kept)][: min(n_rows // 8, _NEW_TRIPLES)]
        if not len(new):
            break
        columns = _whiten(factor, by_player[among[new]].prod(axis=1).T)
        kept, whitened = np.r_[kept, new], np.hstack([whitened, columns])
        overlaps = basis.T @ whitened
        gram, moments = whitened.T @ whitened - overlaps.T @ overlaps, plain @ whitened
        priors, z_scores = _sparse_bayes(gram, moments, total, n_rows)
        good = np.abs(z_scores) > _LEAST_Z
        kept, whitened, priors = kept[good], whitened[:, good], priors[good]
        means = np.linalg.solve(gram[np.ix_(good, good)] + np.diag(1 / priors), moments[good])
        residuals = plain - whitened @ means + basis @ (overlaps[:, good] @ means)
        if not good[-len(new) :].any():
            break
    credit = np.zeros((len(theta), len(kept)))
    credit[candidates[kept].T, np.arange(len(kept))] = 2 / 3
    # The best of many candidates explain some variance by chance alone.
    gain = np.log(total / max(total - moments[good] @ means, _TINY))
    by_chance = len(kept) * np.log(np.e * len(candidates) / max(1, len(kept))) / n_rows
    return _Terms(whitened, priors, credit), np.exp(min(gain, by_chance / 2))


def _matches(by_player: Array, duals: Array) -> Array:
    """The product of each triple's column with ``duals``, in the order of ``_triples_of``."""
    matches = []
    for first, signs in enumerate(by_player[:-2]):
        later = by_player[first + 1 :]
        matches.append(((later * (duals * signs)) @ later.T)[~np.tri(len(later), dtype=bool)])
    return np.concatenate(matches)


def _sparse_bayes(gram: Array, moments: Array, total: float, n_rows: int) -> tuple[Array, Array]:
    """A prior variance for each regressor by MacKay's updates, and each one's z-score."""
    unit = 1 / np.maximum(np.diag(gram), 1e-12)
    priors = unit.copy()
    for _ in range(_BAYES_STEPS):
        root = _inverted(_cholesky(gram + np.diag(1 / priors)))
        means, spreads = (root @ moments) @ root, _squares(root)
        variance = max(total - moments @ means, 1e-10 * total) / n_rows
        determined = np.maximum(1 - spreads / priors, 1e-9)
        priors = np.clip(means**2 / (variance * determined), 1e-6 * unit, 1e8 * unit)
    return priors, means / np.sqrt(variance * spreads)
