"""Random orders that stop once the rest of the players can add little."""

from collections.abc import Callable

import numpy as np

from skshapley.utils.typing import Array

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
