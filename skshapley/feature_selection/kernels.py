"""The distribution behind the shadow test, which is needed for every feature in every fold."""

import numpy as np

from skshapley.engines.jit import kernel
from skshapley.utils.typing import Array


@kernel
def chances_of_sums(levels: Array) -> Array:
    """The chance of each total of one random entry per row of non-negative integers."""
    n_blocks, n_shifts = levels.shape
    size = 1 + n_blocks * levels.max()
    chances, added, length = np.zeros(size), np.zeros(size), 1
    chances[0] = 1.0
    for block in levels:
        longer = length + block.max()
        added[:longer] = 0.0
        for level in block:
            shifted = added[level:]
            for total in range(length):
                shifted[total] += chances[total] * (1.0 / n_shifts)
        chances, added, length = added, chances, longer
    return chances[:length]
