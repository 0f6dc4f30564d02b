"""Enumeration of the coalitions of a symmetric tree whose splits may read several columns.

A tree's ``k`` players take *seats*. Under a coalition, the explained rows supply the terms of the
present seats and the references those of the others, and each of the tree's sums is the rows' part
plus the references' part. So only *groups* meet: rows that agree on the present seats, and
references that agree on the absent ones. Coalitions come in an order in which the last seats change
fastest, so that most groupings are kept. The seats that keys read come first, and the counters are
looked up only when one of those changes sides.

``trees`` is a ``KeyedTrees``, which explains terms, sums and lookups.
"""

from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.jit import kernel
from skshapley.utils.typing import Array

_NO_KEY = np.uint64(2**64 - 1)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_TILE = 512


class Seating(NamedTuple):
    seat_of_term: Array
    players: Array  # (n_trees, most seats) the player in each seat
    n_seats: Array  # by tree
    n_keyed: Array  # by tree, the number of seats that keys read
    weights: Array  # [k, s] Shapley's weight of joining s others in a game of k players


class _Side(NamedTuple):
    """The rows, or the references, that one tree tells apart, and their groups.

    At *level* ``i`` they are grouped by the first ``i`` of the seats that are on this side.
    """

    place: Array  # (n_rows,) each row's position among the distinct ones
    codes: Array  # (k, n_distinct) equal where a seat's terms are
    parts: Array  # (k, n_sums, n_distinct) what a seat adds to each sum
    groups: Array  # (k + 1, n_distinct)
    members: Array  # (k + 1, n_distinct) a member of each group
    sums: Array  # (k + 1, n_sums, n_distinct) by group
    n_groups: Array  # (k + 1,)
    table: Array  # scratch for _split_groups


@kernel
def _number(term: Any, cell: float) -> np.int64:
    if term.is_label:
        return np.int64(cell)
    return np.int64((term.low < cell) & (cell <= term.high))


@kernel
def _look_up(keys: Array, counters: Array, lookup: Any, key: Any) -> int:
    """The bit that a key sets in the leaf's number, or 0."""
    bucket = np.int64(key) & lookup.mask
    while (keys[lookup.keys + bucket] != key) & (keys[lookup.keys + bucket] != _NO_KEY):
        bucket = (bucket + 1) & lookup.mask
    return np.int64(counters[lookup.counters + bucket] > lookup.border) << lookup.bit


@kernel
def predict(trees: Any, cells: Array, out: Array) -> None:
    """Add the trees to ``out``, which is ``(n_outputs, n_rows)``."""
    keys, counters, leaves = trees.keys, trees.counters, trees.leaves
    sums = np.empty((17, _TILE), np.uint64)  # a tree has at most 16 splits
    for start in range(0, cells.shape[1], _TILE):
        n_rows = min(_TILE, cells.shape[1] - start)
        for tree in range(len(trees.term_starts) - 1):
            lookups = trees.lookups[trees.lookup_starts[tree] : trees.lookup_starts[tree + 1]]
            sums[: len(lookups) + 1, :n_rows] = 0
            for term in trees.terms[trees.term_starts[tree] : trees.term_starts[tree + 1]]:
                column, own = cells[term.column, start:], sums[term.sum]
                low, high, factor = term.low, term.high, term.factor
                if term.is_label:
                    for r in range(n_rows):
                        own[r] += factor * np.uint64(np.int32(column[r]))
                else:
                    for r in range(n_rows):
                        own[r] += factor * np.uint64((low < column[r]) & (column[r] <= high))
            for i in range(len(lookups)):
                for r in range(n_rows):
                    sums[0, r] += np.uint64(_look_up(keys, counters, lookups[i], sums[i + 1, r]))
            for output in range(len(out)):
                values, totals = leaves[output, trees.leaf_starts[tree] :], out[output, start:]
                for r in range(n_rows):
                    totals[r] += values[sums[0, r]]


@kernel
def _split_groups(old: Array, codes: Array, new: Array, members: Array, table: Array) -> int:
    """Number the distinct pairs of a group and a 32-bit code in ``new``, which may be ``old``."""
    pairs, numbers, mask, count = table[0], table[1], table.shape[1] - 1, 0
    pairs[:] = -1
    for r in range(len(old)):
        pair = old[r] << 32 | codes[r] & 0xFFFFFFFF
        scrambled = np.uint64(pair) * _SCRAMBLE >> np.uint64(32)
        at = np.int64(scrambled) * (mask + 1) >> 32
        while (pairs[at] != pair) & (pairs[at] >= 0):
            at = (at + 1) & mask
        if pairs[at] < 0:
            pairs[at], numbers[at], members[count] = pair, count, r
            count += 1
        new[r] = numbers[at]
    return count


@kernel
def _table_for(n_rows: int) -> Array:
    size = 4
    while size < 3 * n_rows:
        size *= 2
    return np.empty((2, size), np.int64)


@kernel
def _make_side(terms: Array, seats: Array, k: int, cells: Array) -> _Side:
    n_rows, n_sums = cells.shape[1], terms[-1].sum + 1
    place, chosen = np.zeros(n_rows, np.int64), np.empty(n_rows, np.int64)
    numbers, table, n_distinct = np.empty(n_rows, np.int64), _table_for(n_rows), 1
    for term in terms:
        for r in range(n_rows):
            numbers[r] = _number(term, cells[term.column, r])
        n_distinct = _split_groups(place, numbers, place, chosen, table)

    codes, table = np.zeros((k, n_distinct), np.int64), _table_for(n_distinct)
    parts = np.zeros((k, n_sums, n_distinct), np.uint64)
    members = np.zeros((k + 1, n_distinct), np.int64)
    for i in range(len(terms)):
        term, seat = terms[i], seats[i]
        for r in range(n_distinct):
            numbers[r] = _number(term, cells[term.column, chosen[r]])
            parts[seat, term.sum, r] += term.factor * np.uint64(numbers[r])
        _split_groups(codes[seat], numbers, codes[seat], members[k], table)
    groups, n_groups = np.zeros((k + 1, n_distinct), np.int64), np.zeros(k + 1, np.int64)
    sums, n_groups[0] = np.zeros((k + 1, n_sums, n_distinct), np.uint64), 1
    return _Side(place, codes, parts, groups, members, sums, n_groups, table)


@kernel
def _take_seat(side: _Side, level: int, seat: int) -> None:
    """Make the next level from this one and a seat."""
    old, members, sums, parts = side.groups[level], side.members[level + 1], side.sums, side.parts
    count = _split_groups(old, side.codes[seat], side.groups[level + 1], members, side.table)
    side.n_groups[level + 1] = count
    for i in range(sums.shape[1]):
        for group in range(count):
            member = members[group]
            sums[level + 1, i, group] = sums[level, i, old[member]] + parts[seat, i, member]


@kernel
def _keyed_bits(trees: Any, tree: int, x: _Side, x_level: int, b: _Side, b_level: int) -> Array:
    """What the lookups add to the leaf's number, for each pair of groups."""
    keys, counters, first = trees.keys, trees.counters, trees.lookup_starts[tree]
    bits = np.zeros((x.n_groups[x_level], b.n_groups[b_level]), np.uint16)
    for i in range(trees.lookup_starts[tree + 1] - first):
        lookup, ours, theirs = trees.lookups[first + i], x.sums[x_level], b.sums[b_level]
        for g in range(bits.shape[0]):
            for h in range(bits.shape[1]):
                bits[g, h] |= _look_up(keys, counters, lookup, ours[i + 1, g] + theirs[i + 1, h])
    return bits


@kernel
def _worth(
    leaves: Array, bits: Array, x: _Side, b: _Side, levels: Any, weights: Array, worth: Array
) -> None:
    """Write the coalition's worth ``(n_outputs, n_distinct)``, the mean leaf over references.

    ``levels`` holds each side's level for ``bits``, then for the whole coalition.
    """
    x_keyed, b_keyed, x_level, b_level = levels
    n_ours, n_theirs = x.n_groups[x_level], b.n_groups[b_level]
    shares, column = np.zeros(n_theirs), np.empty(n_theirs, np.uint64)
    for r in range(len(weights)):
        shares[b.groups[b_level, r]] += weights[r]
    for h in range(n_theirs):
        column[h] = b.groups[b_keyed, b.members[b_level, h]]
    means, theirs, groups = np.empty(n_ours), b.sums[b_level, 0], x.groups[x_level]
    for output in range(len(worth)):
        for g in range(n_ours):
            row, ours = x.groups[x_keyed, x.members[x_level, g]], x.sums[x_level, 0, g]
            mean = 0.0
            for h in range(n_theirs):
                mean += shares[h] * leaves[output, ours + theirs[h] + bits[row, column[h]]]
            means[g] = mean
        for r in range(len(groups)):
            worth[output, r] = means[groups[r]]


@kernel
def _credit(worth: Array, before: Array, weights: Array, values: Array) -> None:
    """Add a coalition's share in each seat's value and, given room, in half each pair's index.

    ``before[i]`` counts the present seats before seat ``i``.
    """
    k, size, pairs = len(values), before[-1], values.shape[1] > 1
    for i in range(k):
        has_i = before[i + 1] - before[i]
        for j in range(i + 1 if pairs else 1):
            weight = (2 * has_i - 1) * weights[k, size - has_i]
            if pairs and j < i:
                has_j = before[j + 1] - before[j]
                weight = (2 * has_i - 1) * (has_j - 0.5) * weights[k - 1, size - has_i - has_j]
            for output in range(len(worth)):
                for r in range(worth.shape[1]):
                    values[i, j, output, r] += weight * worth[output, r]


@kernel
def _enumerate(
    trees: Any, seating: Seating, tree: int, x: _Side, b: _Side, shares: Array, values: Array
) -> None:
    """Add one tree's values to ``(k, 1 or k, n_outputs, n_distinct)``."""
    k, n_keyed = seating.n_seats[tree], seating.n_keyed[tree]
    leaves = trees.leaves[:, trees.leaf_starts[tree] :]
    weights, worth = np.zeros(b.codes.shape[1]), np.empty(values.shape[2:])
    for r in range(len(shares)):
        weights[b.place[r]] += shares[r]
    before, bits = np.zeros(k + 1, np.int64), np.empty((0, 0), np.uint16)
    for coalition in range(1 << k):  # seat 0 is the highest bit
        changed = k - 1
        while changed and not coalition >> (k - 1 - changed) & 1:
            changed -= 1
        for seat in range(changed, k):
            before[seat + 1] = before[seat] + (coalition >> (k - 1 - seat) & 1)
            if before[seat + 1] > before[seat]:
                _take_seat(x, before[seat], seat)
            else:
                _take_seat(b, seat - before[seat], seat)
        levels = before[n_keyed], n_keyed - before[n_keyed], before[k], k - before[k]
        if changed < n_keyed:
            bits = _keyed_bits(trees, tree, x, levels[0], b, levels[1])
        _worth(leaves, bits, x, b, levels, weights, worth)
        _credit(worth, before, seating.weights, values)


@kernel
def add_trees(
    trees: Any,
    seating: Seating,
    first: int,
    stop: int,
    rows: Array,
    references: Array,
    shares: Array,
    results: Array,
) -> None:
    """Add some trees' values to ``results``: ``(n_players, 1 or n_players, n_outputs, n_rows)``.

    With room for pairs, values go on the diagonal and half of each pair's index on one side of it.
    """
    _, n_partners, n_outputs, n_rows = results.shape
    for tree in range(first, stop):
        own, k = slice(trees.term_starts[tree], trees.term_starts[tree + 1]), seating.n_seats[tree]
        x = _make_side(trees.terms[own], seating.seat_of_term[own], k, rows)
        b = _make_side(trees.terms[own], seating.seat_of_term[own], k, references)
        values = np.zeros((k, min(k, n_partners), n_outputs, x.codes.shape[1]))
        _enumerate(trees, seating, tree, x, b, shares, values)
        players, place = seating.players[tree], x.place
        for i in range(k):
            for j in range(min(i + 1, n_partners)):
                partner = players[j] if n_partners > 1 else 0
                for output in range(n_outputs):
                    for r in range(n_rows):
                        results[players[i], partner, output, r] += values[i, j, output, place[r]]
