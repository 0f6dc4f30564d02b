"""The background, reduced to the weight of each index of each unit: O(rows) per unit."""

import numpy as np

from skshapley.engines.compiling import helper, lean_kernel
from skshapley.engines.trees.kernels.layout import Trees
from skshapley.engines.trees.kernels.patterns import SPARE_LEVELS, Cursor, Tile, index_unit, rewind
from skshapley.utils.typing import Array

WEIGHT_UNIT = 2.0**-62  # weights are counted as integers, whose sums do not depend on the order
_UNITS_PER_RUN = 256  # whose counts stay in the cache while all rows pass


@lean_kernel
def count_indices(
    trees: Trees, units: Array, cursor: Cursor, weights: Array, counts: Array
) -> None:
    """Add each row's integer weight to its entry in each unit; ``counts`` is from ``units[0]``."""
    n_rows, tile_rows = len(weights), cursor.patterns.shape[1]
    for first in range(0, len(units), _UNITS_PER_RUN):
        run = units[first : first + _UNITS_PER_RUN]
        for start in range(0, n_rows, tile_rows):
            tile = Tile(start, min(tile_rows, n_rows - start))
            rewind(cursor)
            for u in range(0, len(run), SPARE_LEVELS):
                group = run[u : u + SPARE_LEVELS]
                for spare in range(len(group)):
                    index_unit(trees, group[spare].top, cursor, tile, spare)
                indices = cursor.patterns[len(cursor.path) :]
                own = weights[start : start + tile.length]
                _count_group(group, units[0].first_count, indices, own, counts)


@helper
def _count_group(group: Array, origin: int, indices: Array, weights: Array, counts: Array) -> None:
    if len(group) < SPARE_LEVELS:
        for u in range(len(group)):
            for r in range(len(weights)):
                counts[group[u].first_count - origin + indices[u, r]] += weights[r]
        return
    # Many rows hit the same entry, so one unit alone would wait on its own stores.
    a, b = group[0].first_count - origin, group[1].first_count - origin
    c, d = group[2].first_count - origin, group[3].first_count - origin
    for r in range(len(weights)):
        weight = weights[r]
        _add(counts, a + indices[0, r], weight)
        _add(counts, b + indices[1, r], weight)
        _add(counts, c + indices[2, r], weight)
        _add(counts, d + indices[3, r], weight)


@helper
def _add(counts: Array, at: int, weight: int) -> None:
    counts[np.uint64(at)] += weight  # unsigned, which spares the test for a negative index
