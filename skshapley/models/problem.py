"""Everything that defines the question an explainer answers."""

from dataclasses import dataclass

from skshapley.models.response import Response
from skshapley.tables import Players, Table
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class Problem:
    """The model's response, the weighted background, the players and the seed."""

    response: Response
    background: Table
    weights: Array  # positive, summing to 1
    players: Players
    seed: int
