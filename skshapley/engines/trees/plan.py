"""The division of a forest into units, which get tables, and leaves that are walked."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skshapley.engines.trees.forest import Forest
from skshapley.engines.trees.kernels import planning
from skshapley.engines.trees.kernels.descent import MAX_SLOTS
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
    # Estimated cycles: to build all tables, to walk the background, and for each row.
    building: float
    merging: float
    per_row: float
    descending: float  # per row, in place of all that


def make_plan(forest: Forest, n_background: int, *, pairs: bool) -> Plan:
    """Plan for a background of this size, 0 meaning path-dependent values."""
    channels = Channels(len(forest.players), len(forest.intercept), pairs)
    nodes = forest.trees.nodes
    n_rows = float(np.clip(n_background, _FEWEST_ROWS, _MOST_ROWS))
    estimates = np.zeros(len(nodes), dtype=planning.ESTIMATE)
    work = planning.Workload(n_rows, float(n_background))
    planning.estimate_overlaps(nodes, estimates)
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
    walked = np.flatnonzero(estimates["choice"] == planning.WALK)
    # The cost model ranks plans. These factors were set by hand so that it also gives times that
    # compare with those of the descent, on the sweep of examples/benchmarks/trees.py.
    looking_up = float((2 + 3 * n_planes).sum())
    building = float(estimates["cycles"][tops].sum()) - n_rows * looking_up
    merging = len(walked) * (2000.0 + 12 * n_background)
    per_row = looking_up + 2 * float(estimates["cycles"][walked].sum()) / n_rows
    descending = np.inf if pairs else _descent_cycles(forest, estimates, n_background)
    return Plan(channels, units, lanes, walked, building, merging, per_row, descending)


def descent_cycles(forest: Forest, n_background: int) -> float:
    """The cost of one row that goes down the trees on its own."""
    estimates = np.zeros(len(forest.trees.nodes), dtype=planning.ESTIMATE)
    planning.estimate_overlaps(forest.trees.nodes, estimates)
    return _descent_cycles(forest, estimates, n_background)


def _descent_cycles(forest: Forest, estimates: Array, n_background: int) -> float:
    if not n_background:
        width = forest.trees.values.shape[1]
        return 25.0 * len(estimates) * width * -(-forest.n_slots // (2 * LANES)) or np.inf
    if not 0 < forest.n_slots <= MAX_SLOTS:
        return np.inf
    alive = n_background * estimates["overlap_free"]
    return float(4 * alive.sum() + 60 * np.minimum(alive, 1).sum())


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
