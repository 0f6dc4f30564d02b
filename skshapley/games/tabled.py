"""Games whose every coalition has been evaluated already."""

import numpy as np

from skshapley.games.game import Game
from skshapley.utils.typing import Array


def game_of_table(table: Array) -> Game:
    """``table`` is ``(n_games, 2**d, n_outputs)``; bit ``j`` of a coalition stands for player j."""
    d = table.shape[1].bit_length() - 1

    def worth(games: Array, parts: Array, masks: Array) -> Array:
        return table[games[:, None], masks @ (1 << np.arange(d))]

    return Game.of(worth, n_players=d, full=table[:, -1], empty=table[:, :1])
