"""Shapley values as the mean marginal contribution over random orders of the players."""

import numpy as np

from skshapley.games.game import Game
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.error_bars import FITTED
from skshapley.games.sampling.narrowing import narrowed
from skshapley.games.sampling.parts import Draws, averaged, draws_per_call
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
