"""Explaining rows from tables: one look-up per row, unit and plane, whatever the background."""

from skshapley.kernels.compiling import lean_kernel
from skshapley.kernels.trees.lanes import Sums, add_rows, settle
from skshapley.kernels.trees.layout import Trees
from skshapley.kernels.trees.patterns import Cursor, Tile, index_unit, rewind
from skshapley.utils.typing import Array

_TABLE_ROWS_PER_RUN = 4096  # stay in the cache while all rows pass


@lean_kernel
def look_up(
    trees: Trees, units: Array, lanes: Array, tables: Array, cursor: Cursor, sums: Sums
) -> None:
    """Add every unit's table row to each row's results. ``tables`` starts at ``units[0]``."""
    n_rows, tile_rows = sums.results.shape[1], cursor.patterns.shape[1]
    first = 0
    while first < len(units):
        last, limit = first + 1, units[first].first_row + _TABLE_ROWS_PER_RUN
        while last < len(units) and (units[last].first_row < limit or n_rows <= tile_rows):
            last += 1
        for start in range(0, n_rows, tile_rows):
            tile = Tile(start, min(tile_rows, n_rows - start))
            rewind(cursor)
            for unit in units[first:last]:
                index = cursor.patterns[index_unit(trees, unit.top, cursor, tile, 0)]
                for plane in range(unit.n_planes):
                    table = tables[unit.first_row - units[0].first_row + plane * unit.n_entries :]
                    add_rows(sums, plane, lanes[unit.first_plane + plane], table, index, 1.0, tile)
            settle(sums, tile)
        first = last
