"""Few rows against a background: go down each tree from the row, with the references still alive.

A reference is alive at a node if its pattern G does not overlap the row's pattern F. Most die
early, so the work follows the pairs that count, and nothing is prepared for other rows.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.jit import helper, lean_kernel
from skshapley.engines.vectors import (
    aligned_zeros,
    count_bits,
    load,
    multiply_add,
    splat,
    store,
)
from skshapley.trees.kernels.binning import goes_right
from skshapley.trees.kernels.lanes import LANES
from skshapley.trees.kernels.layout import WORD_BITS, Trees
from skshapley.trees.kernels.walk import BITS, gate_table
from skshapley.utils.typing import Array

# An entry of a list holds a reference's number in its low bits, and its pattern above them.
INDEX_BITS = 16
MAX_SLOTS = 64 - INDEX_BITS

_INDEX = np.uint64((1 << INDEX_BITS) - 1)
_SHIFT, _ONE = np.uint64(INDEX_BITS), np.uint64(1)


class Descent(NamedTuple):
    """Constants and scratch space for one thread."""

    gates: Array  # (k + 1, k + 1, 2) W(|G|, |F|) and W(|F|, |G|), at [|F|, |G|]
    unpacked: Array  # (256, LANES) the bits of each byte
    entries: Array  # uint64; the lists of the nodes that wait, end to end
    waiting: Array  # (depth, 4) a node, the start and end of its list, and F
    sums: Array  # (n_sets, width, MAX_SLOTS) by slot, until the slot gets another player
    owners: Array  # (MAX_SLOTS,) that player


def make_descent(n_references: int, n_levels: int, n_sets: int, width: int) -> Descent:
    return Descent(
        *_constants(),
        np.empty((n_references + 1) * (n_levels + 1), dtype=np.uint64),
        np.empty((n_levels + 2, 4), dtype=np.int64),
        aligned_zeros((n_sets, width, MAX_SLOTS)),
        np.zeros(MAX_SLOTS, dtype=np.int64),
    )


@cache
def _constants() -> tuple[Array, Array]:
    gate, unpacked = gate_table(MAX_SLOTS), aligned_zeros((256, LANES))
    unpacked[:] = BITS
    return np.ascontiguousarray(np.stack([gate.T, gate], axis=2)), unpacked


@helper
def _divide(
    trees: Trees,
    split: int,
    theirs: Array,
    side: bool,
    failed: int,
    entries: Array,
    start: int,
    stop: int,
) -> tuple[Any, Any]:
    """Narrow a list, in place, to the row's ``side``, and write that of the other side after it.

    Returns where each ends. No branch depends on a reference.
    """
    node = trees.nodes[np.uint64(split)]
    bit, dies = _ONE << np.uint64(INDEX_BITS + node.slot), np.uint64(failed >> node.slot & 1)
    own, other = np.uint64(start), np.uint64(stop)
    if node.category_set >= 0:
        for i in range(start, stop):
            entry = entries[np.uint64(i)]
            differs = np.uint64(goes_right(trees, split, theirs, np.int64(entry & _INDEX)) != side)
            own, other = _sort(entry, -differs, bit, dies, entries, own, other)
    else:
        ranks, shift, limit = theirs[np.uint64(node.column)], node.shift, np.int64(node.limit)
        flip, at = -np.int64(side), np.uint64(start)
        while at < np.uint64(stop):
            entry = entries[at]
            differs = np.uint64((limit - np.int16(ranks[entry & _INDEX] + shift)) >> 63 ^ flip)
            own, other = _sort(entry, differs, bit, dies, entries, own, other)
            at += _ONE
    return np.int64(own), np.int64(other)


@helper
def _sort(
    entry: Any, differs: Any, bit: Any, dies: Any, entries: Array, own: Any, other: Any
) -> tuple[Any, Any]:
    """Write an entry to both lists, and keep it where it is alive. ``differs`` is all ones or 0."""
    marked = entry | bit & differs
    entries[other], entries[own] = entry, marked
    return own + (_ONE ^ differs & dies), other + np.uint64(marked != entry)


@helper
def _credit(
    trees: Trees, leaf: int, failed: int, weights: Array, work: Descent, start: int, stop: int
) -> None:
    gates, bits = work.gates[np.uint64(count_bits(failed))], work.unpacked
    for s in range(len(weights)):
        own = weights[s]
        for first in range(0, trees.nodes[np.uint64(leaf)].n_slots, WORD_BITS):
            low, high, loss = splat(0.0, LANES), splat(0.0, LANES), 0.0
            for i in range(start, stop):
                entry = work.entries[np.uint64(i)]
                pattern, weight = entry >> _SHIFT, own[entry & _INDEX]
                size, word = np.uint64(count_bits(np.int64(pattern))), np.int64(pattern) >> first
                gain = splat(weight * gates[size, 0], LANES)
                loss -= weight * gates[size, 1]
                low = multiply_add(gain, load(bits, (word & 255) * LANES, LANES), low)
                high = multiply_add(gain, load(bits, (word >> 8 & 255) * LANES, LANES), high)
            ours, losses = failed >> first, splat(loss, LANES)
            low = multiply_add(losses, load(bits, (ours & 255) * LANES, LANES), low)
            high = multiply_add(losses, load(bits, (ours >> 8 & 255) * LANES, LANES), high)
            for k in range(trees.values.shape[1]):
                value, at = (
                    splat(trees.values[np.uint64(leaf), k], LANES),
                    (s * trees.values.shape[1] + k) * MAX_SLOTS + first,
                )
                store(work.sums, at, multiply_add(value, low, load(work.sums, at, LANES)))
                store(
                    work.sums,
                    at + LANES,
                    multiply_add(value, high, load(work.sums, at + LANES, LANES)),
                )


@helper
def _hand_over(work: Descent, slot: int, channel: int, row: int, results: Array) -> None:
    """Move a slot's sums to the results, and give it to the player of this ``channel``."""
    for s in range(len(results)):
        for k in range(work.sums.shape[1]):
            results[s, np.uint64(work.owners[slot] + k), row] += work.sums[s, k, slot]
            work.sums[s, k, slot] = 0.0
    work.owners[slot] = channel


@helper
def _wait(waiting: Array, top: int, node: int, start: int, stop: int, failed: int) -> None:
    place = np.uint64(top)
    waiting[place, 0], waiting[place, 1] = node, start
    waiting[place, 2], waiting[place, 3] = stop, failed


@lean_kernel
def descend_from_rows(
    trees: Trees,
    roots: Array,
    n_outputs: int,
    ours: Array,
    theirs: Array,
    weights: Array,
    work: Descent,
    results: Array,
) -> None:
    """Add the values under each set of ``weights`` to ``results``: (sets, channels, rows)."""
    nodes, entries, waiting = trees.nodes, work.entries, work.waiting
    zero = np.int64(0)  # a literal would compile the helpers once more
    for row in range(results.shape[2]):
        for root in roots:
            for i in range(weights.shape[1]):
                entries[i] = i
            at, start, stop, failed, top = root, zero, weights.shape[1], zero, zero
            while True:
                node = nodes[np.uint64(at)]
                if node.right >= 0:
                    channel = node.player * n_outputs + node.output
                    _hand_over(work, np.uint64(node.slot), channel, row, results)
                    side = goes_right(trees, at, ours, row)
                    own, other = _divide(trees, at, theirs, side, failed, entries, start, stop)
                    # Both children wait, unless their list is empty. Branches would cost more.
                    gap = (node.right - at - 1) * np.int64(side)
                    _wait(waiting, top, at + 1 + gap, start, own, failed)
                    top += own > start
                    _wait(waiting, top, node.right - gap, stop, other, failed | 1 << node.slot)
                    top += other > stop
                else:
                    _credit(trees, at, failed, weights, work, start, stop)
                if not top:
                    break
                top -= 1
                at, start = waiting[np.uint64(top), 0], waiting[np.uint64(top), 1]
                stop, failed = waiting[np.uint64(top), 2], waiting[np.uint64(top), 3]
        for held in range(MAX_SLOTS):
            _hand_over(work, np.uint64(held), zero, row, results)
