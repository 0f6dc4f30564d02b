"""Adding table rows to results through vector accumulators.

A table row is one cache line of LANES numbers, each for some channel of the result. Rows are added
to an accumulator of the same shape, and a lane goes to the result only when its channel changes.
"""

from typing import Any, NamedTuple

from skshapley.engines.jit import helper
from skshapley.engines.vectors import load, multiply_add, store
from skshapley.trees.kernels.patterns import Tile
from skshapley.utils.typing import Array

LANES = 8


class Sums(NamedTuple):
    """Results, and what has not yet been moved to them."""

    results: Array  # (n_channels + 1, n_rows); the last channel takes what is not wanted
    pending: Array  # (n_planes, tile, LANES)
    resident: Array  # int64 (n_planes, LANES) the channel of each pending lane; -1 if none
    keep: Array  # (LANES,) 0 for lanes whose content has just been moved, else 1
    wanted: Array  # int64 (LANES,) scratch


@helper
def _move_lane(sums: Sums, plane: int, lane: int, tile: Tile) -> None:
    results, pending = sums.results, sums.pending
    target = sums.resident[plane, lane] * results.shape[1] + tile.start
    source = plane * pending.shape[1] * LANES + lane
    for r in range(tile.length):
        moved = load(results, target + r, 1) + load(pending, source + r * LANES, 1)
        store(results, target + r, moved)


@helper
def claim_lanes(sums: Sums, plane: int, channels: Array, tile: Tile) -> None:
    """Give a plane's lanes these channels (-1 for any), and set ``keep`` to 0 where one changes."""
    for lane in range(LANES):
        resident = sums.resident[plane, lane]
        stays = resident >= 0 and (channels[lane] < 0 or channels[lane] == resident)
        sums.keep[lane] = stays
        if not stays:
            if resident >= 0:
                _move_lane(sums, plane, lane, tile)
            sums.resident[plane, lane] = channels[lane]


@helper
def accumulate(sums: Sums, plane: int, r: int, row: Any, keep: Any) -> None:
    """Add a vector to row ``r`` of a claimed plane. Lanes with channel -1 must hold zeros."""
    at = (plane * sums.pending.shape[1] + r) * LANES
    store(sums.pending, at, multiply_add(load(sums.pending, at, LANES), keep, row))


@helper
def settle(sums: Sums, tile: Tile) -> None:
    """Move everything pending to the results."""
    for plane in range(len(sums.resident)):
        for lane in range(LANES):
            if sums.resident[plane, lane] >= 0:
                _move_lane(sums, plane, lane, tile)
                sums.resident[plane, lane] = -1
