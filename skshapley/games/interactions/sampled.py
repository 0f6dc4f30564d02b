"""Interaction values with standard errors, from the coalitions that ``KernelShapley`` evaluates.

An estimate has two layers along the axis of outputs: the matrices, and diagonal ones with their
row sums. The second is there for its errors, which do not follow from those of the entries.
"""

from dataclasses import replace
from functools import partial
from math import ceil, comb
from typing import NamedTuple

import numpy as np

from skshapley.games.contributions.permutation import random_places
from skshapley.games.exact import exact_interactions
from skshapley.games.game import Estimate, Game
from skshapley.games.interactions.process import adaptive_targets, even_kriging
from skshapley.games.quantities import SHAPLEY, Quantity
from skshapley.games.regression.adaptive import adaptive_estimate
from skshapley.games.regression.caching import cached
from skshapley.games.regression.design import Design, spread_design
from skshapley.games.regression.kernel import MAX_PAIRS, design_copies, evaluate_pairs, is_adaptive
from skshapley.games.regression.kriging import kriging
from skshapley.games.sampling.allocation import allocate
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.monte_carlo import student_factor
from skshapley.games.sampling.parts import Draws, combine, draws_per_call
from skshapley.utils.typing import Array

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
