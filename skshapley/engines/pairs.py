"""From what kernels add up for pairs of players to the layout of interactions."""

import numpy as np

from skshapley.utils.typing import Array


def symmetric_pairs(sums: Array) -> Array:
    """Add each pair's two places, and reduce the diagonal from values to main effects.

    The first two axes run over the players.
    """
    diagonal = np.diag_indices(len(sums))
    pairs = sums + sums.swapaxes(0, 1)
    pairs[diagonal] = 0
    pairs[diagonal] = sums[diagonal] - pairs.sum(axis=1)
    return pairs
