"""Which subtrees share a table, and which leaves are walked: a cost model decides."""

from typing import NamedTuple

import numpy as np

from skshapley.engines.jit import helper, lean_kernel
from skshapley.trees.kernels.lanes import LANES
from skshapley.trees.kernels.layout import WORD_BITS, Channels, Trees, channel_of, subtree_end
from skshapley.utils.typing import Array

MAX_BITS = 14  # of a table's index
_MERGED_BITS = 8  # of a table for more than two leaves; larger ones fall out of the cache
SPLIT, TABLE, WALK = 0, 1, 2

# A unit is a subtree whose leaves share one table, stored as planes of LANES channels.
UNIT = np.dtype(
    [
        ("top", "i8"),
        ("n_entries", "i8"),
        ("n_planes", "i8"),
        ("first_count", "i8"),  # offset into all units' counts
        ("first_plane", "i8"),  # offset into all units' lanes
        ("first_row", "i8"),  # offset into all units' tables
    ]
)
ESTIMATE = np.dtype(
    [
        ("cycles", "f8"),  # of the best plan for the subtree
        ("leaf_entries", "f8"),  # in the own tables of its leaves
        ("overlap_free", "f8"),  # chance that two rows' patterns here do not overlap
        ("n_splits", "i4"),
        ("n_planes", "i4"),
        ("choice", "i8"),
    ]
)


class Workload(NamedTuple):
    """The sizes that a plan is made for."""

    n_rows: float
    n_background: float  # 0 for path-dependent values


# The constants below are cycles per row, entry or pair. They were set by hand, not by regression,
# for the least time on the workloads of examples/benchmarks/trees.py on a Zen 3 core. Only their
# ratios matter, and a wrong one costs time, never accuracy.
@helper
def _table_cycles(work: Workload, bits: int, estimate: Array) -> float:
    planes = estimate["n_planes"]
    per_row = work.n_rows * (2.0 + 3.0 * planes) + 1.5 * work.n_background
    merging = (1 << bits) * ((estimate["n_splits"] + 1) * (2.0 + 2.5 * planes) + 8.0 * planes)
    return per_row + merging + estimate["leaf_entries"] * (7.0 * planes + (12 if bits < 9 else 28))


@helper
def _walk_cycles(work: Workload, k: int, overlap_free: float, width: int) -> float:
    words = (k + WORD_BITS - 1) // WORD_BITS
    # About a third of the rows are left once equal patterns are merged.
    partners = min(0.4 * work.n_background, 2.0 ** min(k, 60))
    per_pattern = partners * (0.1 + 6.0 * overlap_free) if work.n_background else 4.0 * k
    per_row = 5.0 + 8.0 * width + work.n_background / 128 + 0.3 * (40.0 + per_pattern)
    return words * work.n_rows * per_row


@helper
def _is_new(nodes: Array, top: int, split: int) -> bool:
    """Whether a node is the first split on its player, in or above the subtree at ``top``."""
    is_new = nodes[split].right >= 0 and nodes[split].slot >= nodes[top].n_slots
    for earlier in range(top, split):
        if nodes[earlier].right >= 0 and nodes[earlier].player == nodes[split].player:
            is_new = False
    return is_new


@lean_kernel
def estimate_overlaps(nodes: Array, estimates: Array) -> None:
    """Treat the edges as independent: two rows both fail one with chance ``(1 - share)**2``."""
    for i in range(len(nodes)):
        node = nodes[i]
        above = estimates[node.parent].overlap_free if node.parent >= 0 else 1.0
        estimates[i].overlap_free = above * node.share * (2.0 - node.share)


@lean_kernel
def choose_units(trees: Trees, channels: Channels, work: Workload, estimates: Array) -> None:
    """Mark the tops of units TABLE and the walked leaves WALK, at the least estimated cost."""
    nodes, width = trees.nodes, trees.values.shape[1]
    for i in range(len(nodes) - 1, -1, -1):
        node, own = nodes[i], estimates[i]
        k = np.int64(node.n_slots)
        if node.right < 0:
            own.choice, own.leaf_entries = WALK, 1 << min(node.n_slots, MAX_BITS)
            own.cycles = _walk_cycles(work, k, own.overlap_free, width) if k else np.inf
            own.cycles *= k + 1 if channels.pairs else 1
        else:
            left, right = estimates[i + 1], estimates[node.right]
            own.n_splits = left.n_splits + right.n_splits + 1
            own.leaf_entries = left.leaf_entries + right.leaf_entries
            own.choice, own.cycles = SPLIT, left.cycles + right.cycles
        bits = k + own.n_splits
        if bits <= (MAX_BITS if own.n_splits < 2 else _MERGED_BITS):
            for split in range(i, i + 2 * own.n_splits):
                k += _is_new(nodes, i, split)
            n_channels = width * (k * (k + 1) // 2 if channels.pairs else k)
            own.n_planes = (n_channels + LANES - 1) // LANES
            cycles = _table_cycles(work, bits, own)
            if cycles <= own.cycles:
                own.choice, own.cycles = TABLE, cycles
    covered = 0
    for i in range(len(nodes)):
        if i < covered:
            estimates[i].choice = SPLIT
        elif estimates[i].choice == TABLE:
            covered = i + 2 * estimates[i].n_splits + 1


@helper
def _list_channels(trees: Trees, channels: Channels, top: int, players: Array, out: Array) -> int:
    """Write the channels that a unit adds to, and count them."""
    nodes, k, at = trees.nodes, np.int64(trees.nodes[top].n_slots), top
    while nodes[at].parent >= 0:
        at = nodes[at].parent
        players[nodes[at].slot] = nodes[at].player
    for split in range(top, subtree_end(nodes, top)):
        if _is_new(nodes, top, split):
            players[k] = nodes[split].player
            k += 1
    count = 0
    for i in range(k):
        for j in range(i, k if channels.pairs else i + 1):
            low, high = min(players[i], players[j]), max(players[i], players[j])
            for output in range(trees.values.shape[1]):
                out[count] = channel_of(channels, low, high, nodes[top].output + output)
                count += 1
    return count


@lean_kernel
def assign_lanes(
    trees: Trees, channels: Channels, units: Array, lanes: Array, lane_of: Array, scratch: Array
) -> None:
    """Give each unit's channels their ``lanes``, a flat array that starts as -1.

    Changing a lane's channel costs a pass over the rows, so lanes work as a cache: a channel stays
    where it is, and a new one evicts the least recently used.
    """
    players, wanted, resident, last_used = scratch[0], scratch[1], scratch[2], scratch[3]
    for u in range(len(units)):
        own = lanes[units[u].first_plane * LANES :][: units[u].n_planes * LANES]
        n_absent = 0
        for i in range(_list_channels(trees, channels, units[u].top, players, wanted)):
            lane = lane_of[wanted[i]]
            if lane < len(own) and resident[lane] == wanted[i]:
                own[lane], last_used[lane] = wanted[i], u
            else:
                wanted[n_absent] = wanted[i]
                n_absent += 1
        for channel in wanted[:n_absent]:
            oldest = 0
            for lane in range(len(own)):
                if last_used[lane] < last_used[oldest]:
                    oldest = lane
            own[oldest], resident[oldest], last_used[oldest] = channel, channel, u
            lane_of[channel] = oldest
