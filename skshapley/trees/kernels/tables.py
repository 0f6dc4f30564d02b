"""Tables for the short paths: counting the background, filling them, and looking rows up.

Tables of each unit's contributions for every index.

``W`` is a Beta integral, which Gauss-Legendre nodes ``t`` with weights ``g`` give exactly. With
``c[G]`` the background's weight of pattern G, let

    Z[F] = sum of c[G] t**|G| over the G that do not overlap F         (a subset-sum transform)
    M(p, m)[F] = sum over nodes of g (1 - t)**(|F| - m) Z[F] / t**p

The value of slot i is then ``M(1, 0)[F] - M(1, 1)[F + i]``, and the interaction index of i and j is
``M(2, 0)[F] - M(2, 1)[F + i] - M(2, 1)[F + j] + M(2, 2)[F + i + j]``. A leaf costs O(2**k k).
Path-dependent values are those of a background whose slots fail independently.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import roots_sh_legendre

from skshapley.engines.jit import helper, lean_kernel
from skshapley.engines.vectors import (
    aligned_zeros,
    count_bits,
    gather,
    load,
    multiply_add,
    splat,
    store,
    totals,
)
from skshapley.trees.kernels.lanes import LANES, Sums, accumulate, claim_lanes, settle
from skshapley.trees.kernels.layout import Channels, Trees, subtree_end, trace_path
from skshapley.trees.kernels.patterns import SPARE_LEVELS, Cursor, Tile, index_unit, rewind
from skshapley.trees.kernels.planning import MAX_BITS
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


_NODES = 4  # per round of the quadrature; one round serves 8 slots, and two more serve 16
_MOMENTS = ((1, 0), (1, 1), (2, 0), (2, 1), (2, 2))


class Bench(NamedTuple):
    """Constants and scratch space for building tables."""

    powers: Array  # (round, size, node) t**size
    factors: Array  # (round, moment, size, node) of Z in M
    weights: Array  # (2**k,) c
    sums: Array  # (2**k, node) Z
    moments: Array  # (moment, 2**k) M
    all_entries: Array  # (2**(k + splits),) 0, 1, 2, ...
    entries: Array  # those of the unit's table that are in demand
    failed: Array  # (2**splits,) the leaf's slots that each set of decisions in the unit fails
    players: Array  # (k,)
    shares: Array  # (k,)
    lane_bits: Array  # (2, LANES) the slots of each lane's players
    lane_scales: Array  # (2, LANES) the leaf's value, in lanes of single players and of pairs


@cache
def _quadrature() -> tuple[Array, Array]:
    rules = [roots_sh_legendre(n) for n in (_NODES, 2 * _NODES)]
    t, g = (np.concatenate(halves).reshape(3, 1, _NODES) for halves in zip(*rules, strict=True))
    sizes = np.arange(MAX_BITS + 1.0)[:, None]
    return t**sizes, np.stack([g * (1 - t) ** (sizes - m) / t**p for p, m in _MOMENTS], axis=1)


def make_bench(n_entries: int) -> Bench:
    """Room for units of up to ``n_entries`` entries."""
    return Bench(
        *_quadrature(),
        weights=np.zeros(n_entries),
        sums=aligned_zeros((max(4, n_entries), _NODES)),
        moments=np.zeros((len(_MOMENTS), n_entries + LANES)),
        all_entries=np.arange(n_entries, dtype=np.int64),
        entries=np.zeros(n_entries, dtype=np.int64),
        failed=np.zeros(n_entries, dtype=np.int64),
        players=np.zeros(MAX_BITS, dtype=np.int64),
        shares=np.zeros(MAX_BITS),
        lane_bits=np.zeros((2, LANES), dtype=np.int64),
        lane_scales=np.zeros((2, LANES)),
    )


@helper
def _list_failures(nodes: Array, top: int, leaf: int, failed: Array) -> int:
    """For each set of decisions below ``top``, the leaf's slots that it fails; returns how many."""
    failed[0], n_sets = 0, 1
    for split in range(top, subtree_end(nodes, top)):
        if nodes[split].right >= 0:
            bit = 1 << nodes[split].slot if split < leaf < subtree_end(nodes, split) else 0
            if_left = bit if leaf >= nodes[split].right else 0
            for decisions in range(n_sets):
                failed[n_sets + decisions] = failed[decisions] | (bit - if_left)
                failed[decisions] |= if_left
            n_sets *= 2
    return n_sets


@helper
def _weigh_by_counts(bench: Bench, counts: Array, n_sets: int, k: int) -> None:
    weights, n_above = bench.weights, len(counts) // n_sets
    for pattern in range(1 << k):
        weights[pattern] = 0.0
    for decisions in range(n_sets):
        below, own = bench.failed[decisions], counts[decisions * n_above :]
        for above in range(n_above):
            weights[np.uint64(above | below)] += own[above] * WEIGHT_UNIT


@helper
def _weigh_by_shares(bench: Bench, k: int) -> None:
    weights = bench.weights
    weights[0] = 1.0
    for slot in range(k):
        for pattern in range(1 << slot):
            weights[pattern | 1 << slot] = weights[pattern] * (1.0 - bench.shares[slot])
            weights[pattern] *= bench.shares[slot]


@helper
def _sum_over_supersets(sums: Array, k: int) -> None:
    """Add to each pattern's entry those of the patterns that contain it, two slots per pass."""
    end = _NODES << k
    for at in range(0, end // 2 if k & 1 else 0, _NODES):
        store(sums, at, load(sums, at, _NODES) + load(sums, at + end // 2, _NODES))
    for slot in range(0, k - 1, 2):
        step = _NODES << slot
        for i in range(0, end // 4, _NODES):
            at = i + 3 * (i & -step)  # the patterns with neither slot
            both = load(sums, at + 3 * step, _NODES)
            second = load(sums, at + 2 * step, _NODES) + both
            first = load(sums, at + step, _NODES)
            store(sums, at, load(sums, at, _NODES) + first + second)
            store(sums, at + step, first + both)
            store(sums, at + 2 * step, second)


@helper
def _add_moment(bench: Bench, turn: int, moment: int, size: int, add: bool) -> None:
    """Write or add one round's part of a moment, four patterns at a time."""
    factors, sums, out = bench.factors[turn, moment], bench.sums, bench.moments[moment]
    for pattern in range(0, size, 4):
        at, of_size = pattern * _NODES, count_bits(pattern) * _NODES
        middle = load(factors, of_size + _NODES, _NODES)  # the four have 0, 1, 1 and 2 more slots
        four = totals(
            load(sums, at, _NODES) * load(factors, of_size, _NODES),
            load(sums, at + _NODES, _NODES) * middle,
            load(sums, at + 2 * _NODES, _NODES) * middle,
            load(sums, at + 3 * _NODES, _NODES) * load(factors, of_size + 2 * _NODES, _NODES),
        )
        store(out, pattern, four + load(out, pattern, 4) if add else four)


@helper
def _integrate(bench: Bench, k: int, n_moments: int) -> None:
    """Turn the weights into the moments M."""
    sums, size = bench.sums, 1 << k
    first, last = (0, 1) if k <= 2 * _NODES else (1, 3)
    for turn in range(first, last):
        for pattern in range(size):
            power = load(bench.powers[turn], count_bits(pattern) * _NODES, _NODES)
            weighted = power * splat(bench.weights[pattern], _NODES)
            store(sums, (size - 1 - pattern) * _NODES, weighted)
        _sum_over_supersets(sums, k)
        for moment in range(n_moments):
            _add_moment(bench, turn, moment, size, turn > first)


@helper
def _describe_lanes(
    trees: Trees, channels: Channels, leaf: int, lanes: Array, bench: Bench
) -> None:
    """Find each lane's players on the leaf's path. Lanes of other players get a scale of 0."""
    node = trees.nodes[leaf]
    for lane in range(LANES):
        second, output = lanes[lane] // channels.n_outputs, lanes[lane] % channels.n_outputs
        first = second
        if channels.pairs:
            first, second = second // channels.n_players, second % channels.n_players
        one, other = 0, 0
        for slot in range(node.n_slots):
            one |= (bench.players[slot] == first) << slot
            other |= (bench.players[slot] == second) << slot
        value = trees.values[leaf, output - node.output] if one and other else 0.0
        bench.lane_bits[0, lane], bench.lane_bits[1, lane] = one, other
        bench.lane_scales[0, lane] = value if one == other else 0.0
        bench.lane_scales[1, lane] = 0.0 if one == other else value / 2


@helper
def _list_entries(demand: Array, n_entries: int, entries: Array) -> int:
    """List the entries that are in demand, and count them."""
    count = 0
    for entry in range(n_entries):
        entries[np.uint64(count)] = entry
        count += demand[np.uint64(entry)] > 0
    return count


@helper
def _fill(bench: Bench, table: Array, entries: Array, n_above: int, pairs: bool, add: bool) -> None:
    """Write or add a leaf's values, from its moments, to the listed entries of a plane."""
    moments, stride = bench.moments, bench.moments.shape[1]
    one, other = load(bench.lane_bits, 0, LANES), load(bench.lane_bits, LANES, LANES)
    single, double = load(bench.lane_scales, 0, LANES), load(bench.lane_scales, LANES, LANES)
    for entry in entries:
        pattern = np.uint64(entry & (1 << n_above) - 1 | bench.failed[np.uint64(entry >> n_above)])
        row = (splat(moments[0, pattern], LANES) - gather(moments, stride, one, pattern)) * single
        if pairs:
            alone = splat(moments[2, pattern], LANES) - gather(moments, 3 * stride, one, pattern)
            joined = gather(moments, 3 * stride, other, pattern)
            joined = joined - gather(moments, 4 * stride, one | other, pattern)
            row = multiply_add(alone - joined, double, row)
        store(table, entry * LANES, row + load(table, entry * LANES, LANES) if add else row)


@lean_kernel
def build_tables(
    trees: Trees,
    channels: Channels,
    units: Array,
    lanes: Array,
    counts: Array,
    demand: Array,
    bench: Bench,
    tables: Array,
    mean: Array,
) -> None:
    """Fill ``tables``, and add the leaves' mean over the background to ``mean``.

    Without ``counts``, values are path-dependent. If ``demand`` holds the counts of the rows to
    explain, only their entries are filled. Both, like ``tables``, start at ``units[0]``.
    """
    nodes = trees.nodes
    for unit in units:
        first = unit.first_count - units[0].first_count
        entries = bench.all_entries[: unit.n_entries]
        if len(demand):
            entries = bench.entries[: _list_entries(demand[first:], unit.n_entries, bench.entries)]
        own_counts, n_above = counts[first:][: unit.n_entries], np.int64(nodes[unit.top].n_slots)
        is_first = True
        for leaf in range(unit.top, subtree_end(nodes, unit.top)):
            if nodes[leaf].right >= 0:
                continue
            k = np.int64(nodes[leaf].n_slots)
            trace_path(nodes, leaf, bench.players, bench.shares)
            n_sets = _list_failures(nodes, unit.top, leaf, bench.failed)
            if len(counts):
                _weigh_by_counts(bench, own_counts, n_sets, k)
            else:
                _weigh_by_shares(bench, k)
            for output in range(trees.values.shape[1]):
                mean[nodes[leaf].output + output] += bench.weights[0] * trees.values[leaf, output]
            _integrate(bench, k, len(_MOMENTS) if channels.pairs else 2)
            for plane in range(unit.n_planes):
                _describe_lanes(trees, channels, leaf, lanes[unit.first_plane + plane], bench)
                table = tables[unit.first_row - units[0].first_row + plane * unit.n_entries :]
                _fill(bench, table, entries, n_above, channels.pairs, not is_first)
            is_first = False


# Explaining rows from tables: one look-up per row, unit and plane, whatever the background.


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
