"""The change in a forest's score as players move, in some order, from a reference to a row.

In a tree of at most 64 leaves, a row has one mask per player: the leaves that its values of that
player leave open. A mixed row's leaf is the first bit that its players' masks have in common. A
larger tree is descended again, from the first split that each move changes.
"""

from typing import NamedTuple

import numpy as np

from skshapley.engines.jit import helper, kernel, lean_kernel
from skshapley.engines.vectors import count_bits, item, load, look_up_bit, splat, store
from skshapley.trees.kernels.binning import goes_right
from skshapley.trees.kernels.layout import Trees
from skshapley.utils.typing import Array

MAX_LEAVES = 64
ABREAST = 8  # rows are padded to a multiple


class SmallTrees(NamedTuple):
    """Trees as masks. A *seat* is a player in one tree."""

    splits: Array  # nodes, by tree
    seat: Array  # of each split
    closed: Array  # int64 (n_splits, 2) the leaves left open by going left and right
    first_seat: Array  # (n_trees + 1,)
    player: Array  # of each seat
    seat_of: Array  # (n_trees, n_players); -1 where the tree lacks the player
    leaves: Array  # (n_trees, width, MAX_LEAVES)
    n_leaves: Array  # (n_trees,)
    output: Array  # (n_trees,) the first that each adds to


@kernel
def make_masks(trees: Trees, small: SmallTrees, bins: Array, masks: Array) -> None:
    """Narrow ``masks``, ``(n_seats, n_rows)`` and all ones, by every split."""
    for i in range(len(small.splits)):
        node, own = trees.nodes[small.splits[i]], masks[small.seat[i]]
        left, right = small.closed[i, 0], small.closed[i, 1]
        if node.category_set >= 0:
            for r in range(len(own)):
                own[r] &= right if goes_right(trees, small.splits[i], bins, r) else left
            continue
        ranks, shift, limit = bins[node.column], node.shift, node.limit
        for r in range(len(own)):
            own[r] &= right if np.int16(ranks[r] + shift) > limit else left


@lean_kernel
def walk_masks(
    small: SmallTrees,
    ours: Array,
    theirs: Array,
    references: Array,
    orders: Array,
    turns: Array,
    steps: Array,
    out: Array,
) -> None:
    """Add to ``out``, ``(n_walks, n_players, n_scores, padded rows)``. ``steps`` is scratch."""
    n_walks, d, n_scores, n_rows = out.shape
    seats, places, waiting, width = steps[0], steps[1], steps[2], small.leaves.shape[1]
    for t in range(len(small.seat_of)):
        for w in range(n_walks):
            n_steps = _seat_in_turn(small, t, turns[w], places)
            unmoved = -1
            for s in range(n_steps - 1, -1, -1):
                at, player = np.uint64(s), item(orders, w * d + item(places, s))
                seat = item(small.seat_of, t * d + player)
                seats[at], waiting[at] = seat * n_rows, unmoved
                places[at] = ((w * d + player) * n_scores + small.output[t]) * n_rows
                unmoved &= item(theirs, seat * theirs.shape[1] + references[w])
            is_long = small.n_leaves[t] > MAX_LEAVES // 2
            for k in range(width):
                table = (t * width + k) * MAX_LEAVES
                first = look_up_bit(small.leaves, table, splat(unmoved, ABREAST), is_long)
                for r in range(0, n_rows, ABREAST):
                    before, moved = first, splat(-1, ABREAST)
                    for s in range(n_steps):
                        moved = moved & load(ours, item(seats, s) + r, ABREAST)
                        open_leaves = moved & splat(item(waiting, s), ABREAST)
                        after = look_up_bit(small.leaves, table, open_leaves, is_long)
                        place = item(places, s) + k * n_rows + r
                        store(out, place, load(out, place, ABREAST) + (after - before))
                        before = after


@helper
def _seat_in_turn(small: SmallTrees, t: int, turns: Array, listed: Array) -> int:
    """List the turns of a tree's players in order, by sorting them as bits, and count them."""
    count = 0
    for first in range(0, len(turns), 64):
        bits = 0
        for seat in range(small.first_seat[t], small.first_seat[t + 1]):
            turn = item(turns, item(small.player, seat)) - first
            bits |= (turn >> 6 == 0) << (turn & 63)
        while bits:
            listed[np.uint64(count)] = first + count_bits(~bits & bits - 1)
            count, bits = count + 1, bits & bits - 1
    return count


@lean_kernel
def walk_nodes(
    trees: Trees,
    roots: Array,
    numbers: Array,
    ours: Array,
    theirs: Array,
    references: Array,
    orders: Array,
    n_rows: int,
    scratch: Array,
    out: Array,
) -> None:
    """The same for large trees. ``numbers`` are the places of the forest's players in ``out``."""
    nodes, d = trees.nodes, orders.shape[1]
    turns, forks, next_turn = scratch[0], scratch[1], scratch[2]
    for root in roots:
        for w in range(len(orders)):
            for turn in range(d):
                turns[orders[w, turn]] = turn
            for r in range(n_rows):
                at, now, before, top = root, -1, -1, 0
                next_turn[0] = d
                while True:
                    while nodes[at].right >= 0:
                        own, other = (
                            goes_right(trees, at, ours, r),
                            goes_right(trees, at, theirs, references[w]),
                        )
                        turn = turns[numbers[nodes[at].player]]
                        # A fork that moves after one above it is left before its turn comes.
                        forks[top + 1], next_turn[top + 1] = at, turn
                        top += (own != other) & (turn > now) & (turn < next_turn[top])
                        at = (
                            np.int64(nodes[at].right) if (own if turn <= now else other) else at + 1
                        )
                    for k in range(trees.values.shape[1] if before >= 0 else 0):
                        change = trees.values[at, k] - trees.values[before, k]
                        out[w, orders[w, now], nodes[at].output + k, r] += change
                    if not top:
                        break
                    before, at, now, top = at, forks[top], next_turn[top], top - 1
