"""Trees that split on mixed columns: one walk for each explained row and word of references.

The walk carries the players known to be present and absent, and the set of references that have
come the same way. For those that leave a split open it branches on one more player.
"""

from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.jit import helper, lean_kernel
from skshapley.engines.vectors import (
    item,
    load,
    multiply_add,
    splat,
    store,
    where_greater,
    zero_lanes,
)
from skshapley.trees.kernels.binning import goes_right
from skshapley.trees.kernels.layout import Trees
from skshapley.utils.typing import Array

OPEN, PRESENT, ABSENT = 0, 1, 2
SETS = 8  # of weights, where there is more than one
WORD = 128  # references in a set, which is a vector of two int64


class Mixing(NamedTuple):
    """What the walk knows of a forest's mixed columns."""

    inputs: Array  # (n_forest_players, most inputs + 1) the players behind each, then -1
    with_bit: Array  # int64 (n_players,) the set of patterns in which a player is present
    is_live: Array  # (n_nodes,) whether a mixed split is above or below the node
    gates: Array  # (a, b) -> (a - 1)! b! / (a + b)!
    n_patterns: int


class Room(NamedTuple):
    """What a walk overwrites. Nodes are counted from their root."""

    state: Array  # (n_players,)
    decided: Array  # (n_players,) the players that are not open, in order
    stack: Array  # (n, 6) a set, its node, the number decided before, one more player, its state
    right: Array  # (n_nodes, 2 * n_patterns) the sets whose hybrids go right
    stamps: Array  # (n_nodes, 2) whether the first pattern is known, and for which row the others


def make_room(n_players: int, n_levels: int, n_nodes: int, n_patterns: int) -> Room:
    shapes = n_players, n_players, (4 * (n_levels + n_players + 1), 6), (n_nodes, 2 * n_patterns)
    return Room._make(np.zeros(shape, dtype=np.int64) for shape in (*shapes, (n_nodes, 2)))


def weigh_sets(weights: Array) -> Array:
    """The weight of every set of references in each byte of each word.

    ``weights`` is ``(n,)`` or ``(n, SETS)``, and that second axis stays the last.
    """
    padded = np.zeros((-(-len(weights) // WORD) * WORD, *weights.shape[1:]))
    padded[: len(weights)] = weights
    tables = (np.arange(256)[:, None] >> np.arange(8) & 1) @ padded.reshape(len(padded) // 8, 8, -1)
    return tables.reshape(-1, WORD // 8, 256, *weights.shape[1:])


def with_margin(bins: Array) -> Array:
    """Bins from which a whole word can be read at any row."""
    return np.pad(bins, ((0, 0), (0, WORD)))


@helper
def _all_if(condition: Any) -> Any:
    return splat(-np.int64(condition), 2)


@helper
def _others(refs: Any) -> Any:
    return _all_if(True) - refs


@helper
def _mark_right(trees: Trees, at: int, bins: Array, first: int, n: int, out: Array) -> None:
    """Write the set of those among ``n`` rows that go right. Bits past them mean nothing."""
    node = trees.nodes[at]
    if node.category_set >= 0:
        out[0] = out[1] = 0
        for i in range(n):
            out[i >> 6] |= np.int64(goes_right(trees, at, bins, first + i)) << (i & 63)
        return
    shift, limit = splat(np.int16(node.shift), 64), splat(np.int16(node.limit), 64)
    zero, one = splat(np.int16(0), 64), splat(np.int16(1), 64)
    for half in range(2):
        ranks = load(bins[node.column], first + 64 * half, 64)
        out[half] = zero_lanes(where_greater(ranks + shift, limit, zero, one))


@helper
def _split(
    trees: Trees, at: int, own: int, mixing: Mixing, bins: tuple, places: tuple, room: Room
) -> tuple[Any, Any, int]:
    """The references that surely go right, those that may, and a player who could decide."""
    (ours, theirs, between), (row, reference, first, n, step) = bins, places
    state, right, stamps = room.state, room.right[own], room.stamps[own]
    column, last = trees.nodes[at].player, mixing.n_patterns - 1
    if not stamps[0]:
        _mark_right(trees, at, theirs, reference, n, right)
        stamps[0] = 1
    full, empty = _all_if(goes_right(trees, at, ours, row)), load(right, 0, 2)
    if mixing.inputs[column, 1] < 0:
        player = mixing.inputs[column, 0]
        by_row, by_reference = _all_if(state[player] != ABSENT), _all_if(state[player] != PRESENT)
        always = (full | _others(by_row)) & (empty | _others(by_reference))
        return always, full & by_row | empty & by_reference, player
    if stamps[1] != row + 1:
        store(right, 2 * last, full)
        for pattern in range(1, last):
            _mark_right(trees, at, between, first + (pattern - 1) * step, n, right[2 * pattern :])
        stamps[1] = row + 1
    possible, undecided = -1, 0
    for one_input in mixing.inputs[column]:
        if one_input < 0:
            break
        if state[one_input] == OPEN:
            undecided = one_input
        else:
            possible &= mixing.with_bit[one_input] ^ -np.int64(state[one_input] == ABSENT)
    surely, maybe = _all_if(True), _all_if(False)
    for pattern in range(last + 1):
        counts, found = _all_if(possible >> pattern & 1), load(right, 2 * pattern, 2)
        surely, maybe = surely & (found | _others(counts)), maybe | found & counts
    return surely, maybe, undecided


@helper
def _push(stack: Array, top: int, at: int, refs: Any, depth: int, player: int, state: int) -> int:
    """Returns the new top, which is the old one if the set is empty."""
    frame = stack[np.uint64(top)]
    store(frame, 0, refs)
    frame[2], frame[3], frame[4], frame[5] = at, depth, player, state
    return top + (frame[0] | frame[1] != 0)


@helper
def _weigh(refs: Array, weights: Array) -> float:
    low, high = 0.0, 0.0
    for byte in range(8):
        low += item(weights, 256 * byte + (refs[0] >> 8 * byte & 255))
        high += item(weights, 256 * (8 + byte) + (refs[1] >> 8 * byte & 255))
    return low + high


@helper
def _credit(
    trees: Trees, at: int, weight: float, depth: int, mixing: Mixing, room: Room, out: Array
) -> None:
    """Share a leaf among the first ``depth`` decided players, for each output of ``out``."""
    n_present = 0
    for i in range(depth):
        n_present += item(room.state, item(room.decided, i)) == PRESENT
    gain = weight * mixing.gates[n_present, depth - n_present]
    loss = -weight * mixing.gates[depth - n_present, n_present]
    for output in range(trees.values.shape[1]):
        value = item(trees.values, at * trees.values.shape[1] + output)
        for i in range(depth):
            player = item(room.decided, i)
            is_present = item(room.state, player) & PRESENT  # a branch would be mispredicted
            out[output, np.uint64(player)] += (loss + (gain - loss) * is_present) * value


@helper
def _credit_sets(
    trees: Trees,
    at: int,
    refs: Array,
    weights: Array,
    depth: int,
    mixing: Mixing,
    room: Room,
    out: Array,
) -> None:
    """``_weigh`` and ``_credit`` for ``SETS`` weights at once."""
    low, high, n_present = splat(0.0, SETS), splat(0.0, SETS), 0
    for byte in range(8):
        low = low + load(weights, SETS * (256 * byte + (refs[0] >> 8 * byte & 255)), SETS)
        high = high + load(weights, SETS * (256 * (8 + byte) + (refs[1] >> 8 * byte & 255)), SETS)
    for i in range(depth):
        n_present += item(room.state, item(room.decided, i)) == PRESENT
    gain, loss = (
        mixing.gates[n_present, depth - n_present],
        -mixing.gates[depth - n_present, n_present],
    )
    for output in range(trees.values.shape[1]):
        value = (low + high) * splat(item(trees.values, at * trees.values.shape[1] + output), SETS)
        for i in range(depth):
            player = item(room.decided, i)
            share = splat(loss + (gain - loss) * (item(room.state, player) & PRESENT), SETS)
            place = SETS * (output * out.shape[1] + player)
            store(out, place, multiply_add(share, value, load(out, place, SETS)))


@helper
def _walk(
    trees: Trees,
    root: int,
    mixing: Mixing,
    bins: tuple,
    places: tuple,
    room: Room,
    weights: Array,
    out: Array,
) -> None:
    nodes, state, decided, stack = trees.nodes, room.state, room.decided, room.stack
    for half in range(2):
        n = min(max(places[3] - 64 * half, 0), 64)
        stack[0, half] = -1 if n == 64 else (1 << n) - 1
    depth, top = 0, _push(stack, 0, root, load(stack[0], 0, 2), 0, 0, OPEN)
    while top:
        top -= 1
        frame = stack[np.uint64(top)]
        at, refs = frame[2], load(frame, 0, 2)
        while depth > frame[3]:
            depth -= 1
            state[decided[depth]] = OPEN
        if frame[5] != OPEN:
            decided[depth], state[frame[4]] = frame[4], frame[5]
            depth += 1
        if nodes[at].right < 0:
            if out.ndim == 2:  # which is settled in compiling
                _credit(trees, at, _weigh(frame, weights), depth, mixing, room, out)
            else:
                _credit_sets(trees, at, frame, weights, depth, mixing, room, out)
            continue
        surely, maybe, player = _split(trees, at, at - root, mixing, bins, places, room)
        left, right, torn = at + 1, np.int64(nodes[at].right), refs & maybe & _others(surely)
        to_left, to_right = _all_if(mixing.is_live[left]), _all_if(mixing.is_live[right])
        top = _push(stack, top, left, refs & _others(maybe) & to_left, depth, 0, OPEN)
        top = _push(stack, top, right, refs & surely & to_right, depth, 0, OPEN)
        if mixing.inputs[nodes[at].player, 1] >= 0:
            top = _push(stack, top, at, torn, depth, player, PRESENT)
            top = _push(stack, top, at, torn, depth, player, ABSENT)
        else:
            by_row = np.int64(goes_right(trees, at, bins[0], places[0]))
            top = _push(stack, top, left, torn & to_left, depth, player, PRESENT + by_row)
            top = _push(stack, top, right, torn & to_right, depth, player, ABSENT - by_row)
    for i in range(depth):
        state[decided[i]] = OPEN


@lean_kernel
def walk_pairs(
    trees: Trees,
    spans: Array,
    mixing: Mixing,
    bins: tuple,
    starts: tuple,
    weights: Array,
    room: Room,
    out: Array,
) -> None:
    """Add the leaves below mixed splits to ``out``, ``(n_rows, n_outputs, n_players)``.

    With several sets of weights, ``out`` has them as a last axis.
    ``spans`` has each tree's root and number of nodes. ``bins`` are those of the rows, the
    references and their hybrids. ``starts`` are the places in the first two at which the hybrids'
    rows and references begin, and the number of those references.
    """
    for tree in range(len(spans)):
        root = spans[tree, 0]
        for word in range(len(weights)):
            for node in range(spans[tree, 1]):
                room.stamps[node, 0] = room.stamps[node, 1] = 0
            n = min(WORD, starts[2] - WORD * word)
            for row in range(len(out)):
                first = row * starts[2] * (mixing.n_patterns - 2) + WORD * word
                places = starts[0] + row, starts[1] + WORD * word, first, n, starts[2]
                own = out[row, trees.nodes[root].output :]
                _walk(trees, root, mixing, bins, places, room, weights[word], own)
