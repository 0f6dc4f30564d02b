"""Explaining rows from tables: one look-up per row, unit and plane, whatever the background."""

from skshapley.engines.compiling import helper, lean_kernel
from skshapley.engines.trees.kernels.lanes import LANES, Sums, accumulate, claim_lanes, settle
from skshapley.engines.trees.kernels.layout import Trees
from skshapley.engines.trees.kernels.patterns import SPARE_LEVELS, Cursor, Tile, index_unit, rewind
from skshapley.engines.trees.kernels.vectors import load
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
            u = first
            while u < last:
                group = units[u : u + _group_size(units[u:last], lanes, sums.wanted)]
                for spare in range(len(group)):
                    index_unit(trees, group[spare].top, cursor, tile, spare)
                for plane in range(group[0].n_planes):
                    own = sums.wanted if len(group) > 1 else lanes[group[0].first_plane + plane]
                    claim_lanes(sums, plane, own, tile)
                    origin = units[0].first_row - plane * group[0].n_entries
                    _add_group(group, tables, origin, cursor, sums, plane, tile.length)
                u += len(group)
            settle(sums, tile)
        first = last


@helper
def _group_size(units: Array, lanes: Array, wanted: Array) -> int:
    """How many of the first units have one plane and agree on its lanes, written to ``wanted``."""
    for lane in range(LANES):
        wanted[lane] = -1
    for u in range(min(len(units), SPARE_LEVELS)):
        clashes = units[u].n_planes != 1
        for lane in range(0 if clashes else LANES):
            own = lanes[units[u].first_plane, lane]
            clashes |= (own >= 0) & (wanted[lane] >= 0) & (own != wanted[lane])
        if clashes:
            return max(u, 1)
        for lane in range(LANES):
            wanted[lane] = max(wanted[lane], lanes[units[u].first_plane, lane])
    return min(len(units), SPARE_LEVELS)


@helper
def _add_group(
    group: Array, tables: Array, origin: int, cursor: Cursor, sums: Sums, plane: int, n_rows: int
) -> None:
    """Sum the units' rows in registers, since stores are what limits the speed."""
    index, keep, last = (
        cursor.patterns[len(cursor.path) :],
        load(sums.keep, 0, LANES),
        len(group) - 1,
    )
    a, b = group[0].first_row - origin, group[min(1, last)].first_row - origin
    c, d = group[min(2, last)].first_row - origin, group[last].first_row - origin
    for r in range(n_rows):
        row = load(tables, (a + index[0, r]) * LANES, LANES)
        if last > 0:
            row = row + load(tables, (b + index[1, r]) * LANES, LANES)
            if last > 1:
                row = row + load(tables, (c + index[2, r]) * LANES, LANES)
                if last > 2:
                    row = row + load(tables, (d + index[3, r]) * LANES, LANES)
        accumulate(sums, plane, r, row, keep)
