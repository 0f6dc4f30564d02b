"""What a method estimates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skshapley.games.exact import MAX_PLAYERS, exact
from skshapley.games.game import Solver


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
