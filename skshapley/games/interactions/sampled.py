"""Interaction values with standard errors, from the coalitions that ``KernelShapley`` evaluates.

An estimate has two layers along the axis of outputs: the matrices, and diagonal ones with their
row sums. The second is there for its errors, which do not follow from those of the entries.
"""

from dataclasses import replace
from functools import partial
from math import ceil, comb

import numpy as np

from skshapley.games.contributions.permutation import random_places
from skshapley.games.exact import exact_interactions
from skshapley.games.game import Estimate, Game
from skshapley.games.interactions.process import adaptive_even_kriging, even_kriging
from skshapley.games.quantities import SHAPLEY, Quantity
from skshapley.games.regression.adaptive import adaptive_estimate, relevances
from skshapley.games.regression.caching import cached
from skshapley.games.regression.design import Design, spread_design
from skshapley.games.regression.kernel import MAX_PAIRS, design_copies, evaluate_pairs
from skshapley.games.regression.kriging import kriging
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.parts import Draws, allocate, combine, draws_per_call, student_factor
from skshapley.utils.typing import Array

MAX_PLAYERS = 52  # whose fewest pairs of coalitions still fit in a design

# The adaptive matrices are nearly singular, and lose this share of a game's scale unseen.
_ROUNDING = 2e-6


def interaction_method(adaptive: bool = False) -> Method:
    """Half the Shapley interaction index, with a diagonal that makes rows sum to the values."""
    quantity = Quantity(SHAPLEY.name, 2, _enumerate, n_layers=2)
    return Method(partial(_run, adaptive), _fewest, quantity=quantity)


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


def _run(adaptive: bool, game: Game, coalitions: int, seed: int) -> Estimate:
    rng, fewest = np.random.default_rng(seed), _fewest_pairs(game.n_players)
    copies, n_pairs = design_copies(game, coalitions, MAX_PAIRS)
    if n_pairs >= fewest:
        return _in_every_part(adaptive, game, copies, n_pairs, rng)
    return _in_some_parts(adaptive, game, coalitions // (2 * fewest), fewest, rng)


def _in_every_part(
    adaptive: bool, game: Game, copies: Array, n_pairs: int, rng: np.random.Generator
) -> Estimate:
    d, parts = game.n_players, np.repeat(np.arange(game.n_parts), copies)
    shares, step = (game.weights / copies)[parts], draws_per_call(2 * n_pairs, d)
    totals = np.zeros((2, game.n_games, d, d + 1, game.n_outputs))
    for some in (slice(start, start + step) for start in range(0, len(parts), step)):
        found = _apply(adaptive, len(parts) > 1, n_pairs, game, parts[some], rng)
        totals[0] += np.einsum("p,gpijk->gijk", shares[some], found[0])
        totals[1] += np.einsum("p,gpijk->gijk", shares[some] ** 2, found[1])
    widening = student_factor(len(parts) * max(1, n_pairs - comb(d, 2)))
    values, std_errors = totals[0], np.sqrt(widening * totals[1])
    return Estimate(*(_layered(each[:, :, :d], each[:, :, d]) for each in (values, std_errors)))


def _in_some_parts(
    adaptive: bool, game: Game, n_draws: int, n_pairs: int, rng: np.random.Generator
) -> Estimate:
    """A smaller design in every part would be no more accurate, and could not tell its error."""
    d, plan = game.n_players, allocate(game.weights, n_draws, rng)
    parts, step = plan.part_of_draw, draws_per_call(2 * n_pairs, d)
    pieces = np.split(parts, range(step, len(parts), step))
    draws = np.concatenate([_apply(adaptive, True, n_pairs, game, p, rng) for p in pieces], axis=2)
    diagonal, (rows, columns) = np.arange(d), np.nonzero(~np.eye(d, dtype=bool))
    sums = combine(game, plan, Draws(*draws[..., d, :]), efficient=True)
    own = combine(game, plan, Draws(*draws[..., diagonal, diagonal, :]), efficient=False)
    # Each entry counts as a player, calibrated on the ranks of its row's feature. The mean with
    # its mirror image thus uses both features' ranks, and has at most the mean of their errors.
    entries = replace(game, players=game.players[:, rows], active=game.active[:, rows])
    pairs = combine(entries, plan, Draws(*draws[..., rows, columns, :]), efficient=False)
    found = np.zeros((2, game.n_games, d, d, game.n_outputs))
    found[:, :, rows, columns] = pairs[:2]
    values, std_errors = (found + found.swapaxes(2, 3)) / 2
    values[:, diagonal, diagonal] = sums.values - values.sum(axis=2)
    std_errors[:, diagonal, diagonal] = own.std_errors
    return Estimate(_layered(values, sums.values), _layered(std_errors, sums.std_errors))


def _apply(
    adaptive: bool, debiased: bool, n_pairs: int, game: Game, parts: Array, rng: np.random.Generator
) -> Array:
    """Estimates, then variances, ``(g, len(parts), d, d + 1, k)``; row sums are the last column."""
    d = game.n_players
    design, places = cached(spread_design, d, n_pairs), random_places(len(parts), d, rng)
    masks = design.masks.take(places, axis=1).transpose(1, 0, 2)
    odd, even = (half.reshape(-1, n_pairs + 1) for half in evaluate_pairs(game, parts, masks))
    if adaptive and n_pairs < 2 ** (d - 1) - 1:  # a complete design leaves nothing to learn
        each = [_adaptively(design, *halves) for halves in zip(odd, even, strict=True)]
        by_place = np.concatenate(each, axis=1)
    else:
        values, *variances = cached(kriging, d, n_pairs, debiased).estimate(odd)
        targets = cached(even_kriging, d, n_pairs).estimate(even)
        by_place = _matrices(values, np.max(variances[: 1 + debiased], axis=0), *targets)
    by_place = by_place.reshape(2, game.n_games, game.n_outputs, len(parts), d, d + 1)
    columns = np.column_stack([places, np.full(len(parts), d)])[:, None]
    found = by_place[..., np.arange(len(parts))[:, None, None], places[:, :, None], columns]
    return np.moveaxis(found, 2, -1)


def _adaptively(design: Design, odd: Array, even: Array) -> Array:
    signs, even = design.signs, even - even[-1]
    scale = max(np.abs(odd).max(), np.abs(even).max(), 1e-300)
    slopes = np.linalg.lstsq(signs, odd, rcond=None)[0]
    theta = relevances(signs, odd / scale, even / scale, np.abs(slopes))
    targets = adaptive_even_kriging(signs, even / scale, theta).estimate(even[None])
    values, variances = adaptive_estimate(design, odd, even)
    found = _matrices(values[None], variances[None], *targets)
    found[1] += (_ROUNDING * scale) ** 2
    return found


def _matrices(values: Array, variances: Array, targets: Array, target_variances: Array) -> Array:
    """Lay out Shapley values ``(n, d)`` and the targets of the even part: ``(2, n, d, d + 1)``."""
    n, d = values.shape
    found, (first, second) = np.empty((2, n, d, d + 1)), np.triu_indices(d, 1)
    halves = np.stack([targets / 2, target_variances / 4])
    found[:, :, first, second] = found[:, :, second, first] = halves[:, :, :-d]
    found[:, :, range(d), range(d)] = values - halves[0, :, -d:], variances + halves[1, :, -d:]
    found[:, :, :, d] = values, variances
    return found
