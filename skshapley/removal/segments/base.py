"""What the explainers of texts and images ask of an input."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from skshapley.utils.typing import Array

# A batch of inputs, in the model's container -> (n_inputs, n_outputs)
Model: TypeAlias = Callable[[Any], Array]


class Pieces(Protocol):
    """One input, cut into the players of its game."""

    @property
    def active(self) -> Array:
        """``(n_pieces,)``: false where removing the piece changes nothing."""

    def graph(self) -> Any:
        """Which pieces are neighbours, as :func:`read_graph` takes it."""

    def whole(self) -> Any:
        """A batch that holds a copy of the input alone."""

    def evaluate(self, model: Model, masks: Array, batch_size: int | None) -> Array:
        """The outputs with only the pieces of each mask. Equal inputs are evaluated once."""
