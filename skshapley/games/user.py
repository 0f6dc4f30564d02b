"""A user's function as a game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skshapley.games.game import Game
from skshapley.utils.typing import Array


class CheckedFunction:
    """Calls ``v`` on a copy of the coalitions, checks what it returns, and counts."""

    def __init__(self, v: Callable[[Array], Any]) -> None:
        if not callable(v):
            raise TypeError(
                f"v is a {type(v).__name__}. Pass a function from a boolean array of shape "
                "(n_coalitions, n_players) to the worth of each coalition."
            )
        self.v = v
        self.n_evaluations = 0
        self.output_shape: tuple[int, ...] | None = None

    def __call__(self, masks: Array) -> Array:
        given = np.asarray(self.v(np.array(masks, order="C")))
        try:
            if given.dtype.kind not in "fiubO":
                raise TypeError
            worth = given.astype(np.float64)
        except (TypeError, ValueError):
            raise TypeError(f"v returned dtype {given.dtype}. Return real numbers.") from None
        if worth.ndim not in (1, 2) or len(worth) != len(masks) or not worth.size:
            raise ValueError(
                f"v returned shape {worth.shape} for {len(masks)} coalitions. It gets one "
                "coalition per row; return shape (n_coalitions,) or (n_coalitions, n_outputs)."
            )
        if self.output_shape not in (None, worth.shape[1:]):
            raise ValueError(
                f"v returned shape {self.output_shape} per coalition, and then {worth.shape[1:]}. "
                "Return the same number of outputs every time."
            )
        if not np.isfinite(worth).all():
            members = np.flatnonzero(masks[np.nonzero(~np.isfinite(worth))[0][0]])
            raise ValueError(
                f"v returned NaN or infinity for the coalition {members}. "
                "Return a finite worth for every coalition, the empty one included."
            )
        self.output_shape = worth.shape[1:]
        self.n_evaluations += len(masks)
        return worth


def user_game(
    v: Callable[[Array], Array], n_players: int, ends: Array | None = None, width: int | None = None
) -> Game:
    """A batch of one game.

    ``ends`` is the worth of no player and of all, if already known; ``width`` is as in ``Game.of``.
    """
    if ends is None:
        ends = v(np.repeat([[False], [True]], n_players, axis=1))
    ends = ends.reshape(2, -1)

    def worth(games: Array, parts: Array, masks: Array) -> Array:
        return v(masks[0]).reshape(1, len(parts), -1)

    return Game.of(worth, n_players=n_players, full=ends[1:], empty=ends[:1], width=width)
