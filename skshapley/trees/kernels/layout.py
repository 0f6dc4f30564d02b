"""The trees as kernels read them: nodes in preorder, each knowing its path."""

from typing import NamedTuple

import numpy as np

from skshapley.engines.jit import helper, lean_kernel
from skshapley.utils.typing import Array

WORD_BITS = 16  # patterns are held in words of this many slots

NODE = np.dtype(
    [
        ("parent", "i4"),  # -1 at a root
        ("right", "i4"),  # -1 at a leaf; the left child is the next node
        ("depth", "i4"),
        ("n_slots", "i4"),  # distinct players on the path above this node
        ("player", "i4"),  # of this node's split
        ("slot", "i4"),  # of that player
        ("word_level", "i4"),  # the depth at which that slot's word last changed
        ("output", "i4"),  # the first output that this tree adds to
        ("column", "i4"),  # among the binned columns
        ("shift", "i2"),  # a row goes right if bin + shift > limit, in 16-bit arithmetic
        ("limit", "i2"),
        ("category_set", "i8"),  # offset into goes_left; -1 at a numeric split
        ("share", "f8"),  # of the parent's training weight
    ],
    align=True,
)


class Trees(NamedTuple):
    """Everything that kernels know of a model."""

    nodes: Array  # NODE
    values: Array  # (n_nodes, width)
    goes_left: Array


class Channels(NamedTuple):
    """Results have one channel per player, or pair of players, and output."""

    n_players: int
    n_outputs: int
    pairs: bool


@helper
def channel_of(channels: Channels, first: int, second: int, output: int) -> int:
    """The channel of a pair of players; a player's own value is the pair of it with itself."""
    place = first * channels.n_players + second if channels.pairs else first
    return place * channels.n_outputs + output


@lean_kernel
def order_nodes(
    roots: Array, left: Array, right: Array, nodes: Array, origin: Array, pending: Array
) -> int:
    """Link ``nodes`` in preorder, note in ``origin`` where each came from, and count them."""
    count = 0
    for root in roots:
        pending[0, 0], pending[0, 1], top = root, -1, 1
        while top:
            top -= 1
            old, parent = pending[top, 0], pending[top, 1]
            origin[count] = old
            node = nodes[count]
            node.parent, node.right, node.depth = parent, -1, 0
            if parent >= 0:
                node.depth = nodes[parent].depth + 1
                nodes[parent].right = count  # the right child comes last, and so stays
            if left[old] >= 0:
                pending[top, 0], pending[top, 1] = right[old], count
                pending[top + 1, 0], pending[top + 1, 1] = left[old], count
                top += 2
            count += 1
    return count


@lean_kernel
def assign_slots(nodes: Array, slot_players: Array, level_slots: Array) -> None:
    """Number the players along every path, in order of first appearance."""
    for node in nodes:
        node.n_slots = 0
        if node.parent >= 0:
            parent = nodes[node.parent]
            node.n_slots = max(parent.n_slots, parent.slot + 1)
            slot_players[parent.slot] = parent.player
            level_slots[node.depth] = parent.slot
        if node.right >= 0:
            slot = 0
            while slot < node.n_slots and slot_players[slot] != node.player:
                slot += 1
            level = node.depth
            while level and level_slots[level] // WORD_BITS != slot // WORD_BITS:
                level -= 1
            node.slot, node.word_level = slot, level


@helper
def trace_path(nodes: Array, last: int, players: Array, shares: Array) -> None:
    """Write each slot's player, and the share of training weight that meets its conditions."""
    for slot in range(nodes[last].n_slots):
        shares[slot] = 1.0
    node = nodes[last]
    while node.parent >= 0:
        parent = nodes[node.parent]
        players[parent.slot] = parent.player
        shares[parent.slot] *= node.share
        node = parent


@helper
def subtree_end(nodes: Array, top: int) -> int:
    """One past the last node below ``top``."""
    while nodes[top].right >= 0:
        top = nodes[top].right
    return top + 1


@lean_kernel
def weigh_nodes(nodes: Array, reach: Array) -> None:
    """Write each node's share of its tree's training weight."""
    for i in range(len(nodes)):
        reach[i] = nodes[i].share * (reach[nodes[i].parent] if nodes[i].parent >= 0 else 1.0)
