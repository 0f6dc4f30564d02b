"""The division of a forest into units, which get tables, and leaves that are walked."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skshapley.engines.trees.forest import Forest
from skshapley.engines.trees.kernels import planning
from skshapley.engines.trees.kernels.lanes import LANES, Sums
from skshapley.engines.trees.kernels.layout import Channels
from skshapley.engines.trees.kernels.vectors import aligned_zeros
from skshapley.utils.typing import Array

# The rows to explain are unknown in fit. A large background hints at many, up to one block.
_FEWEST_ROWS, _MOST_ROWS = 1000, 16384


class Plan(NamedTuple):
    channels: Channels
    units: Array  # planning.UNIT
    lanes: Array  # (n_planes, LANES) channels
    walked: Array  # leaves


def make_plan(forest: Forest, n_background: int, *, pairs: bool) -> Plan:
    """Plan for a background of this size, 0 meaning path-dependent values."""
    channels = Channels(len(forest.players), len(forest.intercept), pairs)
    nodes = forest.trees.nodes
    n_rows = float(np.clip(n_background, _FEWEST_ROWS, _MOST_ROWS))
    estimates = np.zeros(len(nodes), dtype=planning.ESTIMATE)
    work = planning.Workload(n_rows, float(n_background))
    planning.choose_units(forest.trees, channels, work, estimates)

    tops = np.flatnonzero(estimates["choice"] == planning.TABLE)
    units = np.zeros(len(tops), dtype=planning.UNIT)
    n_entries = 1 << (nodes["n_slots"][tops] + estimates["n_splits"][tops]).astype(np.int64)
    n_planes = estimates["n_planes"][tops].astype(np.int64)
    units["top"], units["n_entries"], units["n_planes"] = tops, n_entries, n_planes
    sizes = {"first_count": n_entries, "first_plane": n_planes, "first_row": n_entries * n_planes}
    for name, size in sizes.items():
        units[name] = np.cumsum(size) - size

    lanes = np.full((n_planes.sum(), LANES), -1)
    scratch = np.full((4, planning.MAX_BITS + LANES * n_planes.max(initial=0)), -1)
    lane_of = np.zeros(count_channels(channels), dtype=np.int32)
    planning.assign_lanes(forest.trees, channels, units, lanes.ravel(), lane_of, scratch)
    return Plan(channels, units, lanes, np.flatnonzero(estimates["choice"] == planning.WALK))


def count_channels(channels: Channels) -> int:
    return channels.n_players ** (1 + channels.pairs) * channels.n_outputs


def make_sums(results: Array, n_planes: int, tile_rows: int) -> Sums:
    pending = aligned_zeros((n_planes, tile_rows, LANES))
    resident, wanted = np.full((n_planes, LANES), -1), np.empty(LANES, dtype=np.int64)
    return Sums(results, pending, resident, np.empty(LANES), wanted)


def cut(offsets: Array, size: int) -> list[slice]:
    """Cut items that start at ``offsets`` into runs that span about ``size`` each."""
    starts = np.flatnonzero(np.diff(offsets // size, prepend=-1)).tolist()
    return [slice(a, b) for a, b in pairwise([*starts, len(offsets)])]
