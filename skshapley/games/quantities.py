"""What a method estimates."""

from typing import NamedTuple

from skshapley.games.exact import exact
from skshapley.games.game import Solver


class Quantity(NamedTuple):
    """A kind of value. Players that change nothing may be dropped without changing the others'."""

    name: str  # as in "Shapley values"
    n_player_axes: int
    enumerate: Solver  # from all coalitions


SHAPLEY = Quantity("Shapley", 1, exact)
