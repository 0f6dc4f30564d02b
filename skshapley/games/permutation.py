"""Shapley values as the mean marginal contribution over random orders (Castro et al., 2009).

Sampling a wide, sparse game: each draw involves only the players that matter in its part.

Two documents hold a few hundred words of a vocabulary of thousands, and no other word changes
their mixtures. An order of those few hundred is as good as an order of all.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import isqrt
from typing import Any

import numpy as np

from skshapley.games.game import Estimate, Game, sparse_masks
from skshapley.games.sampling.allocation import Allocation, allocate
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.error_bars import FITTED
from skshapley.games.sampling.parts import Draw, Draws, averaged, combine, draws_per_call
from skshapley.utils.typing import Array

# The variance of a pair's mean over its squared half difference, where no repeat can measure it.
# This and the next are held fixed when the constants of ``VarianceInflation`` are fitted.
_PAIR_HINT = 0.2
# A player's two contributions may agree by chance, so this share goes by the size of its value.
_BY_SIZE = 0.3
# Without its reverse, an order's contributions are more skewed. Set by hand, for coverage on the
# rare-event models of examples/benchmarks/convergence.py.
_SINGLE_ORDERS = FITTED._replace(by_size=2.0)


def permutation_method(antithetic: bool = True) -> Method:
    """Orders of ``d - 1`` coalitions each, in pairs with their reverses if ``antithetic``."""
    draw = _pairs if antithetic else _orders

    def coalitions(d: int) -> int:
        return (d - 1) * (2 if antithetic else 1)

    inflation = FITTED if antithetic else _SINGLE_ORDERS
    method = averaged(
        draw, coalitions=coalitions, efficient=True, has_hints=antithetic, inflation=inflation
    )
    method = narrowed(method, draw, coalitions)
    return method if antithetic else method._replace(first_stage=2 * method.first_stage)


def _orders(game: Game, parts: Array, rng: np.random.Generator) -> Draws:
    return Draws(contributions(game, parts, random_places(len(parts), game.n_players, rng)))


def _pairs(game: Game, parts: Array, rng: np.random.Generator) -> Draws:
    places = random_places(len(parts), game.n_players, rng)
    return paired(game, parts, places, game.n_players - 1 - places)


def paired(game: Game, parts: Array, places: Array, opposite: Array) -> Draws:
    """One draw in each of ``parts``: the mean over an order and its opposite."""
    places = np.concatenate([places, opposite])
    forward, backward = np.split(contributions(game, np.tile(parts, 2), places), 2, axis=1)
    means, gaps = (forward + backward) / 2, ((forward - backward) / 2) ** 2
    sizes = means**2 / ((means**2).sum(axis=2, keepdims=True) + 1e-300)
    by_size = sizes * gaps.sum(axis=2, keepdims=True)
    return Draws(means, _PAIR_HINT * (gaps + _BY_SIZE * (by_size - gaps)))


def random_places(n_orders: int, n_players: int, rng: np.random.Generator) -> Array:
    """Each player's place in each of some random orders, as narrow integers."""
    places = np.arange(n_players, dtype=np.min_scalar_type(n_players))
    return rng.permuted(np.tile(places, (n_orders, 1)), axis=1)


def contributions(game: Game, parts: Array, places: Array) -> Array:
    """What each player adds on joining, in each order: ``(n_games, n_orders, d, k)``."""
    n_orders, d = places.shape
    walks = np.empty((game.n_games, n_orders, d + 1, game.n_outputs))
    walks[:, :, 0], walks[:, :, d] = game.empty[:, parts], game.full[:, None]
    step = draws_per_call(n_orders, d)  # one order of a very wide game is cut up too
    for start in range(1, d, step):
        sizes = np.arange(start, min(start + step, d), dtype=places.dtype)
        masks = (places[:, None] < sizes[:, None]).reshape(-1, d)
        worth = game.evaluate(masks, np.repeat(parts, len(sizes)))
        walks[:, :, start : start + len(sizes)] = worth.reshape(*walks.shape[:2], len(sizes), -1)
    return np.diff(walks, axis=2)[:, np.arange(n_orders)[:, None], places]


_CELLS_PER_ROUND = 1 << 21


def narrowed(method: Method, draw: Draw, coalitions: Callable[[int], int]) -> Method:
    """``method``, which averages the efficient ``draw``, made to use ``game.support``."""
    return Method(partial(_run, method, draw, coalitions), method.fewest, narrows=True)


def _run(
    method: Method, draw: Draw, cost: Callable[[int], int], game: Game, coalitions: int, seed: int
) -> Estimate:
    if game.support is None:
        return method.run(game, coalitions, seed)
    games = (game.take(np.array([i])) for i in range(game.n_games))
    found = np.concatenate([_one_game(draw, cost, one, coalitions, seed) for one in games], axis=1)
    return Estimate(found[0], np.sqrt(found[1]))


def _one_game(
    draw: Draw, cost: Callable[[int], int], game: Game, coalitions: int, seed: int
) -> Array:
    """Values and variances, averaged over as many rounds as keep the draws' array small."""
    rng, widths = np.random.default_rng(seed), np.maximum(2, game.part_widths()[0])
    costs = np.array([cost(width) for width in range(2, widths.max() + 1)])[widths - 2]
    most_draws = max(_CELLS_PER_ROUND // game.n_players, isqrt(_CELLS_PER_ROUND // widths.max()))
    per_round = max(2 * costs.max(), most_draws * np.round(game.weights @ costs, 6))
    n_rounds = max(1, int(coalitions // per_round))
    sums = np.zeros((2, 1, game.n_players, game.n_outputs))
    for _ in range(n_rounds):
        plan = _affordable(game, costs, coalitions // n_rounds, rng)
        players, draws = _draws(draw, cost, game, plan.part_of_draw, rng)
        values, std_errors, _ = combine(game, plan, draws, efficient=True)
        assert std_errors is not None
        # A player in no sampled part is as uncertain as one that was seen to do nothing.
        variances = np.repeat(std_errors.min(axis=1, keepdims=True) ** 2, game.n_players, axis=1)
        variances[:, players] = std_errors**2
        sums[0][:, players] += values / n_rounds
        sums[1] += variances / n_rounds**2
    return sums


def _affordable(game: Game, costs: Array, coalitions: int, rng: np.random.Generator) -> Allocation:
    """The draws that the budget allows, with a margin that spares wide parts most rejections."""
    weights, mean = game.weights, game.weights @ costs
    margin = np.sqrt(coalitions / mean * (weights @ (costs - mean) ** 2))
    n_draws = int(np.round((coalitions - margin) / mean, 6))
    while True:
        plan = allocate(game, max(2, n_draws), rng)
        spent = plan.counts @ costs[plan.parts]
        if spent <= coalitions:
            return plan
        n_draws = int(n_draws * coalitions // spent)


def _draws(
    draw: Draw, cost: Callable[[int], int], game: Game, parts: Array, rng: np.random.Generator
) -> tuple[Array, Draws]:
    """The players that matter in any of the parts, and one draw per part over those players."""
    assert game.support is not None
    of_games, of_parts = game.support
    together = (of_parts[parts] + of_games[game.ids.repeat(len(parts))])[:, game.players[0]]
    together.sort_indices()
    players = np.union1d(together.indices, [0]).astype(np.intp)
    widths, starts = np.diff(together.indptr), together.indptr[:-1]
    found = np.zeros((2, 1, len(parts), len(players), game.n_outputs))
    for width in np.unique(widths[widths > 0]):
        alike = np.flatnonzero(widths == width)
        step = draws_per_call(max(1, cost(int(width))), int(width))
        for some in np.split(alike, range(step, len(alike), step)):
            members = together.indices[starts[some, None] + np.arange(width)]
            values, hints, *_ = draw(_among(game, parts[some], members), np.arange(len(some)), rng)
            places = slice(None), some[:, None], np.searchsorted(players, members)
            found[0][places], found[1][places] = values, 0 if hints is None else hints
    return players, Draws(found[0], found[1] if found[1].any() else None)


def _among(game: Game, parts: Array, members: Array) -> Game:
    """The game whose part ``i`` is ``parts[i]``, played by ``members[i]`` alone."""

    def worth(ids: Array, chosen: Array, masks: Array) -> Array:
        wide = sparse_masks(masks[0], members[chosen], game.n_players)
        return game.worth(ids, parts[chosen], wide if game.takes_sparse else wide.toarray()[None])

    active = np.ones((1, members.shape[1]), dtype=bool)
    plain: dict[str, Any] = {"support": None, "predictions": None, "takes_sparse": False}
    return replace(game, worth=worth, empty=game.empty[:, parts], active=active, **plain)


# Random orders that stop once the rest of the players can add little.


PATIENCE = 6


def truncated_gains(
    worth: Callable[[Array], float], order: Array, empty: float, full: float, tolerance: float
) -> Array:
    """Each player's gain along one order; 0 for those after the walk has stopped.

    ``worth`` takes a boolean coalition, and returns NaN for one that counts as empty. The walk
    stops after ``PATIENCE`` coalitions in a row are worth within ``tolerance`` of ``full``.
    """
    gains, members = np.zeros(len(order)), np.zeros(len(order), dtype=bool)
    previous, streak = empty, 0
    for size, player in enumerate(order, start=1):
        members[player] = True
        current = full if size == len(order) else worth(members)
        streak = streak + 1 if abs(full - current) < tolerance else 0
        current = empty if np.isnan(current) else current
        gains[player], previous = current - previous, current
        if streak == PATIENCE:
            break
    return gains
