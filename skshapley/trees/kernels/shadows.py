"""How values change when one player at a time takes its cells from another row.

Only the leaves with that player on their path are affected, and there only one bit of the row's
pattern can flip. So all players together cost one pass over the leaves. Patterns are int64 here,
with a bit set for each slot whose conditions fail.
"""

from typing import NamedTuple

import numpy as np

from skshapley.engines.jit import helper, lean_kernel
from skshapley.engines.vectors import count_bits
from skshapley.trees.kernels.layout import WORD_BITS, Trees, trace_path
from skshapley.trees.kernels.patterns import (
    Classes,
    Cursor,
    Tile,
    count_words,
    merge_patterns,
    rewind,
)
from skshapley.utils.typing import Array

MAX_SLOTS = 63


class Swaps(NamedTuple):
    """Which cells are swapped, and whose values are wanted."""

    partners: Array  # int64 (n_shifts, tile) the row of the tile that gives each row its cells
    place: Array  # int64 (n_players,) in the result; -1 for a player that is not swapped
    watched: Array  # bool (n_players,) the players whose values are also wanted, as one sum


class Leaf(NamedTuple):
    """The game of one leaf, and room to solve it."""

    players: Array  # int64 (MAX_SLOTS,)
    shares: Array  # (MAX_SLOTS,) of the training weight
    ours: Array  # int64 (tile,) the pattern of each class of rows
    theirs: Array  # int64 (background chunk,) likewise
    weights: Array  # (background chunk,) of those classes; empty for path-dependent values
    gains: Array  # [a, b]: the value of each of a players that must be present while b are absent
    rule: Array  # (2, n) nodes and weights that integrate a path's polynomial over [0, 1]
    flips: Array  # (2, tile) per class, the change of the two sums if the slot in hand flips
    differences: Array  # int64 (n_shifts, tile) the slots in which a row and its partner differ


@helper
def _pack(classes: Classes, n_classes: int, n_slots: int, patterns: Array) -> None:
    for c in range(n_classes):
        patterns[c] = 0
        for w in range(count_words(n_slots)):
            patterns[c] |= np.int64(classes.words[w, c]) << (w * WORD_BITS)


@helper
def _against_background(
    leaf: Leaf, n_theirs: int, pattern: int, own: int, others: int
) -> tuple[float, float]:
    """The summed values of the slots in ``own`` and in ``others``, for a leaf worth 1."""
    n_absent, first, second = count_bits(pattern), 0.0, 0.0
    for g in range(n_theirs):
        present = leaf.theirs[g]
        if present & pattern == 0:
            n_present = count_bits(present)
            gain = leaf.weights[g] * leaf.gains[n_present, n_absent]
            loss = leaf.weights[g] * leaf.gains[n_absent, n_present]
            first += gain * count_bits(present & own) - loss * count_bits(pattern & own)
            second += gain * count_bits(present & others) - loss * count_bits(pattern & others)
    return first, second


@helper
def _by_shares(
    leaf: Leaf, n_slots: int, pattern: int, own: int, others: int
) -> tuple[float, float]:
    """The same for path-dependent values, as the integral that ``walk_by_shares`` describes."""
    first, second = 0.0, 0.0
    for q in range(leaf.rule.shape[1]):
        t, product, own_slope, others_slope = leaf.rule[0, q], leaf.rule[1, q], 0.0, 0.0
        for slot in range(n_slots):
            share, fails = leaf.shares[slot], pattern >> slot & 1
            factor = share * (1 - t) if fails else share + (1 - share) * t
            slope = -1 / (1 - t) if fails else (1 - share) / factor
            product *= factor
            own_slope += slope * (own >> slot & 1)
            others_slope += slope * (others >> slot & 1)
        first, second = first + product * own_slope, second + product * others_slope
    return first, second


@helper
def _tabulate_flips(leaf: Leaf, counts: tuple[int, int, int], own: int, others: int) -> None:
    n_ours, n_theirs, n_slots = counts
    for c in range(n_ours):
        leaf.flips[0, c], leaf.flips[1, c] = 0.0, 0.0
        for flipped in range(2):
            pattern, sign = leaf.ours[c] ^ own * flipped, 2 * flipped - 1
            if len(leaf.weights):
                first, second = _against_background(leaf, n_theirs, pattern, own, others)
            else:
                first, second = _by_shares(leaf, n_slots, pattern, own, others)
            leaf.flips[0, c] += sign * first
            leaf.flips[1, c] += sign * second


@helper
def _add_flips(
    trees: Trees, node: int, slot: int, leaf: Leaf, classes: Classes, tile: Tile, out: Array
) -> None:
    for column in range(trees.values.shape[1]):
        value, output = trees.values[node, column], trees.nodes[node].output + column
        for shift in range(len(leaf.differences)):
            own, others = out[0, shift, output, tile.start :], out[1, shift, output, tile.start :]
            for r in range(tile.length):
                weight, c = value * (leaf.differences[shift, r] >> slot & 1), classes.of_row[r]
                own[r] += weight * leaf.flips[0, c]
                others[r] += weight * leaf.flips[1, c]


@lean_kernel
def add_changes(
    trees: Trees,
    leaves: Array,
    rows: tuple[Cursor, Tile, Classes],
    background: tuple[Cursor, Tile, Classes],
    weights: Array,
    swaps: Swaps,
    leaf: Leaf,
    out: Array,
) -> None:
    """Add the leaves' changes to ``out``, of shape ``(n_places, 2, n_shifts, n_outputs, n_rows)``.

    Along the second axis come the swapped player's own value, and the sum of the watched others'.
    """
    (cursor, tile, ours), (their_cursor, their_tile, theirs) = rows, background
    rewind(cursor)
    rewind(their_cursor)
    for node in leaves:
        n_slots, swapped, watched, n_theirs = np.int64(trees.nodes[node].n_slots), 0, 0, 0
        trace_path(trees.nodes, node, leaf.players, leaf.shares)
        for slot in range(n_slots):
            swapped |= int(swaps.place[leaf.players[slot]] >= 0) << slot
            watched |= int(swaps.watched[leaf.players[slot]]) << slot
        if not swapped:
            continue
        n_ours = merge_patterns(trees, node, cursor, tile, ours)
        _pack(ours, n_ours, n_slots, leaf.ours)
        if len(weights):
            n_theirs = merge_patterns(trees, node, their_cursor, their_tile, theirs)
            _pack(theirs, n_theirs, n_slots, leaf.theirs)
            for g in range(n_theirs):
                leaf.weights[g] = 0.0
            for r in range(len(weights)):
                leaf.weights[theirs.of_row[r]] += weights[r]
        for shift in range(len(swaps.partners)):
            for r in range(tile.length):
                partner = ours.of_row[swaps.partners[shift, r]]
                leaf.differences[shift, r] = leaf.ours[ours.of_row[r]] ^ leaf.ours[partner]
        for slot in range(n_slots):
            if swapped >> slot & 1:
                own = 1 << slot
                _tabulate_flips(leaf, (n_ours, n_theirs, n_slots), own, watched & ~own)
                _add_flips(
                    trees, node, slot, leaf, ours, tile, out[swaps.place[leaf.players[slot]]]
                )
