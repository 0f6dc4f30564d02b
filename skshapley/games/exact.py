"""Shapley values and interactions by enumeration of all coalitions."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from skshapley.games.game import Estimate, Game, Solver
from skshapley.utils.typing import Array

MAX_PLAYERS = 24

_TABLE_CELLS = 1 << 22
_MASKS_PER_CALL = 1 << 16


def check_enumerable(n_players: int, alternative: str) -> None:
    """Refuse an enumeration that would not end, before anything is allocated."""
    if n_players > MAX_PLAYERS:
        raise ValueError(
            f"Enumeration of {n_players} players takes 2**{n_players} coalitions, and the limit "
            f"is {MAX_PLAYERS} players. {alternative}"
        )


def exact(game: Game) -> Estimate:
    """Shapley values from all ``2**d`` coalitions of the ``d`` active players."""
    values = np.zeros((game.n_games, game.n_players, game.n_outputs))
    for games, players, table in _tables(game):
        values[games[:, None], players] = _shapley_values(table)
    return Estimate(values, np.zeros_like(values))


def exact_interactions(game: Game) -> Estimate:
    """Half the pairwise interaction index, with a diagonal that makes rows sum to the values."""
    values = np.zeros((game.n_games, game.n_players, game.n_players, game.n_outputs))
    for games, players, table in _tables(game):
        d = players.shape[1]
        pairs = np.zeros((len(games), d, d, game.n_outputs))
        weights = size_weights(d - 1) if d > 1 else np.empty(0)
        for i, j in combinations(range(d), 2):
            pairs[:, i, j] = pairs[:, j, i] = weights @ differences(differences(table, j), i) / 2
        pairs[:, np.arange(d), np.arange(d)] = _shapley_values(table) - pairs.sum(axis=2)
        values[games[:, None, None], players[:, :, None], players[:, None]] = pairs
    return Estimate(values, np.zeros_like(values))


def _tables(game: Game) -> Iterator[tuple[Array, Array, Array]]:
    """Yield games, their players, and values ``(g, 2**d, k)``; bit ``j`` stands for player j."""
    for games, players, batch in game.without_inactive():
        if batch.n_players == 0:
            continue
        step = max(1, _TABLE_CELLS // (game.n_outputs << batch.n_players))
        for start in range(0, len(games), step):
            some = np.arange(start, min(start + step, len(games)))
            yield games[some], players[some], _table(batch.take(some))


def _table(game: Game) -> Array:
    last = (1 << game.n_players) - 1
    table = np.empty((game.n_games, last + 1, game.n_outputs))
    table[:, 0], table[:, last] = game.base, game.full
    for start in range(1, last, _MASKS_PER_CALL):
        numbers = np.arange(start, min(start + _MASKS_PER_CALL, last))
        table[:, numbers] = game.value((numbers[:, None] >> np.arange(game.n_players)) & 1 > 0)
    return table


def _shapley_values(table: Array) -> Array:
    d = table.shape[1].bit_length() - 1
    weights = size_weights(d)
    return np.stack([weights @ differences(table, j) for j in range(d)], axis=1)


def differences(table: Array, player: int) -> Array:
    """The player's marginal contribution to each coalition of the others."""
    halves = table.reshape(len(table), -1, 2, 1 << player, table.shape[2])
    return (halves[:, :, 1] - halves[:, :, 0]).reshape(len(table), -1, table.shape[2])


def size_weights(d: int) -> Array:
    """``1 / (d C(d - 1, s))`` for each coalition of ``d - 1`` players, ``s`` being its size."""
    return (1 / (d * comb(d - 1, np.arange(d))))[subset_sizes(d - 1)]


def subset_sizes(n_players: int) -> Array:
    """The size of each coalition, bit ``j`` of whose number stands for player j."""
    sizes = np.zeros(1, dtype=np.uint8)
    for _ in range(n_players):
        sizes = np.concatenate([sizes, sizes + 1])
    return sizes


# Games whose every coalition has been evaluated already.


def game_of_table(table: Array) -> Game:
    """``table`` is ``(n_games, 2**d, n_outputs)``; bit ``j`` of a coalition stands for player j."""
    d = table.shape[1].bit_length() - 1

    def worth(games: Array, parts: Array, masks: Array) -> Array:
        return table[games[:, None], masks @ (1 << np.arange(d))]

    return Game.of(worth, n_players=d, full=table[:, -1], empty=table[:, :1])


# What a method estimates.


def all_coalitions(n_players: int) -> float:
    """How many lie between the empty and the full one; infinite beyond the limit of enumeration."""
    return np.inf if n_players > MAX_PLAYERS else max(0, 2**n_players - 2)


class Quantity(NamedTuple):
    """A kind of value. Players that change nothing may be dropped without changing the others'."""

    name: str  # as in "Shapley values"
    n_player_axes: int
    enumerate: Solver  # exactly
    n_coalitions: Callable[[int], float] = all_coalitions  # that ``enumerate`` evaluates per part
    n_layers: int = 1  # estimates per output, which lie in blocks along the axis of outputs


SHAPLEY = Quantity("Shapley", 1, exact)
