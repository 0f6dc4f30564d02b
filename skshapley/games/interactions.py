"""The Shapley interaction index of any game, from sampled coalitions.

The notation is that of :mod:`skshapley.games.regression.kriging`. The index depends only on the
even part of a game, ``e(s) = (v(s) + v(-s)) / 2``, so the complementary pairs that give the values
give it too. That part is modelled as a trend plus a process with covariance ``cosh(G)``.

Everything here is about *targets*: the index of each pair ``i < j``, and then for each player the
sum of its pairs' indices, which is needed for its error alone.

Interaction values with standard errors, from the coalitions that ``KernelShapley`` evaluates.

An estimate has two layers along the axis of outputs: the matrices, and diagonal ones with their
row sums. The second is there for its errors, which do not follow from those of the entries.
"""

from dataclasses import replace
from functools import partial
from math import ceil, comb
from typing import NamedTuple

import numpy as np
from scipy import linalg

from skshapley.games.exact import SHAPLEY, Quantity, exact_interactions
from skshapley.games.game import Estimate, Game
from skshapley.games.permutation import random_places
from skshapley.games.regression.adaptive import adaptive_estimate, relevances
from skshapley.games.regression.design import Design, cached, spread_design
from skshapley.games.regression.kernel import MAX_PAIRS, design_copies, evaluate_pairs, is_adaptive
from skshapley.games.regression.kriging import NODE_WEIGHTS, NODES, THETA_SUM, inverse, kriging
from skshapley.games.sampling.allocation import allocate
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.monte_carlo import student_factor
from skshapley.games.sampling.parts import Draws, combine, draws_per_call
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


MAX_PLAYERS = 52  # whose fewest pairs of coalitions still fit in a design


class _Fit(NamedTuple):
    """How the evaluations of one design in one part become a matrix."""

    n_pairs: int
    debiased: bool
    adapts_values: bool
    adapts_index: bool


def interaction_method(solver: str = "auto") -> Method:
    """Half the Shapley interaction index, with a diagonal that makes rows sum to the values."""
    quantity = Quantity(SHAPLEY.name, 2, _enumerate, n_layers=2)
    return Method(partial(_run, solver), _fewest, quantity=quantity)


def check_players(n_players: int) -> None:
    """Refuse a game with more pairs of players than a design can determine."""
    if n_players > MAX_PLAYERS:
        raise ValueError(
            f"Interactions are sampled for at most {MAX_PLAYERS} features that differ from the "
            f"background, and a row has {n_players}. Merge columns with feature_groups, or use a "
            "tree explainer for a tree model."
        )


def _fewest_pairs(d: int) -> int:
    """Enough to determine every pair of players, with residuals left to tell the error."""
    d = min(d, MAX_PLAYERS)
    return min(ceil(1.5 * comb(d, 2)), 2 ** (d - 1) - 1)


def _fewest(d: int, n_parts: int) -> int:
    return 2 * _fewest_pairs(d) * min(2, n_parts)


def _enumerate(game: Game) -> Estimate:
    matrices = exact_interactions(game).values
    values = _layered(matrices, matrices.sum(axis=2))
    return Estimate(values, np.zeros_like(values))


def _layered(matrices: Array, sums: Array) -> Array:
    return np.concatenate([matrices, sums[:, None] * np.eye(sums.shape[1])[:, :, None]], axis=3)


def _run(solver: str, game: Game, coalitions: int, seed: int) -> Estimate:
    rng, fewest = np.random.default_rng(seed), _fewest_pairs(game.n_players)
    copies, n_pairs = design_copies(game, coalitions, MAX_PAIRS)
    size = max(n_pairs, fewest)
    can_learn = size < 2 ** (game.n_players - 1) - 1  # else the design has every coalition
    # The values are those of ``explain``. The index adapts only on request, because the fixed
    # matrix is exact for terms of up to three players.
    adapts = can_learn and is_adaptive(solver, game)
    fit = _Fit(size, copies.sum() > 1, adapts, adapts and solver == "adaptive")
    if n_pairs >= fewest:
        return _in_every_part(fit, game, copies, rng)
    return _in_some_parts(fit, game, coalitions // (2 * fewest), rng)


def _in_every_part(fit: _Fit, game: Game, copies: Array, rng: np.random.Generator) -> Estimate:
    d, parts = game.n_players, np.repeat(np.arange(game.n_parts), copies)
    shares, step = (game.weights / copies)[parts], draws_per_call(2 * fit.n_pairs, d)
    totals = np.zeros((2, game.n_games, d, d + 1, game.n_outputs))
    for some in (slice(start, start + step) for start in range(0, len(parts), step)):
        found = _apply(fit, game, parts[some], rng)
        totals[0] += np.einsum("p,gpijk->gijk", shares[some], found[0])
        totals[1] += np.einsum("p,gpijk->gijk", shares[some] ** 2, found[1])
    widening = student_factor(len(parts) * max(1, fit.n_pairs - comb(d, 2)))
    values, std_errors = totals[0], np.sqrt(widening * totals[1])
    return Estimate(*(_layered(each[:, :, :d], each[:, :, d]) for each in (values, std_errors)))


def _in_some_parts(fit: _Fit, game: Game, n_draws: int, rng: np.random.Generator) -> Estimate:
    """A smaller design in every part would be no more accurate, and could not tell its error."""
    d, plan = game.n_players, allocate(game, n_draws, rng)
    parts, step = plan.part_of_draw, draws_per_call(2 * fit.n_pairs, d)
    pieces = np.split(parts, range(step, len(parts), step))
    means, hints = np.concatenate([_apply(fit, game, p, rng) for p in pieces], axis=2)
    sums = combine(game, plan, Draws(means[..., d, :], hints[..., d, :]), efficient=True)

    def entries(i: Array, j: Array) -> Array:
        """Each counts as a player, calibrated on the ranks of its row's feature."""
        players = replace(game, players=game.players[:, i], active=game.active[:, i])
        draws = Draws(means[..., i, j, :], hints[..., i, j, :])
        return np.array(combine(players, plan, draws, efficient=False)[:2])

    diagonal, (rows, columns) = np.arange(d), np.nonzero(~np.eye(d, dtype=bool))
    found = np.zeros((2, game.n_games, d, d, game.n_outputs))
    found[:, :, rows, columns] = entries(rows, columns)
    # The mean with the mirror image uses both features' ranks, and errs no more than the two do.
    values, std_errors = (found + found.swapaxes(2, 3)) / 2
    values[:, diagonal, diagonal] = sums.values - values.sum(axis=2)
    std_errors[:, diagonal, diagonal] = entries(diagonal, diagonal)[1]
    assert sums.std_errors is not None
    return Estimate(_layered(values, sums.values), _layered(std_errors, sums.std_errors))


def _apply(fit: _Fit, game: Game, parts: Array, rng: np.random.Generator) -> Array:
    """Estimates, then variances, ``(g, len(parts), d, d + 1, k)``; row sums are the last column."""
    d = game.n_players
    design, places = cached(spread_design, d, fit.n_pairs), random_places(len(parts), d, rng)
    masks = design.masks.take(places, axis=1).transpose(1, 0, 2)
    odd, even = (half.reshape(-1, fit.n_pairs + 1) for half in evaluate_pairs(game, parts, masks))
    by_place = _matrices(_values(fit, design, odd, even), _targets(fit, design, odd, even))
    by_place = by_place.reshape(2, game.n_games, game.n_outputs, len(parts), d, d + 1)
    columns = np.column_stack([places, np.full(len(parts), d)])[:, None]
    found = by_place[..., np.arange(len(parts))[:, None, None], places[:, :, None], columns]
    return np.moveaxis(found, 2, -1)


def _values(fit: _Fit, design: Design, odd: Array, even: Array) -> Array:
    """Shapley values and their variances, ``(2, n, d)``."""
    if fit.adapts_values:
        return np.stack(list(map(partial(adaptive_estimate, design), odd, even)), axis=1)
    fixed = cached(kriging, design.masks.shape[1], fit.n_pairs, fit.debiased)
    values, overall, own = fixed.estimate(odd)
    return np.stack([values, np.maximum(overall, own) if fit.debiased else overall])


def _targets(fit: _Fit, design: Design, odd: Array, even: Array) -> Array:
    """The targets of the even part and their variances, ``(2, n, n_targets)``."""
    if fit.adapts_index:
        return np.concatenate(list(map(partial(adaptive_targets, design.signs), odd, even)), axis=1)
    return cached(even_kriging, design.masks.shape[1], fit.n_pairs).estimate(even)


def _matrices(values: Array, targets: Array) -> Array:
    """Lay both out as estimates and variances, ``(2, n, d, d + 1)``."""
    _, n, d = values.shape
    found, (first, second) = np.empty((2, n, d, d + 1)), np.triu_indices(d, 1)
    pairs, sums = np.split(np.stack([targets[0] / 2, targets[1] / 4]), [-d], axis=2)
    found[:, :, first, second] = found[:, :, second, first] = pairs
    found[:, :, range(d), range(d)] = values[0] - sums[0], values[1] + sums[1]
    found[:, :, :, d] = values
    return found
