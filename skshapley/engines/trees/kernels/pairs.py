"""Trees that split on mixed columns: one walk for each explained row and reference.

The walk carries the players known to be present and absent. Where they leave a split open it
branches on one more player, who gains what the present branch has over the absent one.
"""

from typing import NamedTuple

import numpy as np

from skshapley.engines.compiling import helper, lean_kernel
from skshapley.engines.trees.kernels.binning import goes_right
from skshapley.engines.trees.kernels.layout import Trees
from skshapley.utils.typing import Array

OPEN, PRESENT, ABSENT = 0, 1, 2


class Mixing(NamedTuple):
    """What the walk knows of a forest's mixed columns."""

    inputs: Array  # (n_forest_players, most inputs + 1) the players behind each, then -1
    with_bit: Array  # int64 (n_players,) the set of patterns in which a player is present
    is_live: Array  # (n_nodes,) whether a mixed split is above or below the node
    gates: Array  # (a, b) -> (a - 1)! b! / (a + b)!
    n_patterns: int


class Frames(NamedTuple):
    """One entry for each branching on the way."""

    state: Array  # (n_players,)
    node: Array
    player: Array
    gain: Array  # of its present branch, once that is done
    loss: Array


@helper
def _side(trees: Trees, at: int, mixing: Mixing, bins: tuple, places: tuple, state: Array) -> int:
    """-2 for left, -1 for right, or the player on whom it depends."""
    (ours, theirs, between), (row, reference, first) = bins, places
    inputs = mixing.inputs[trees.nodes[at].player]
    full, empty = goes_right(trees, at, ours, row), goes_right(trees, at, theirs, reference)
    if inputs[1] < 0:
        own = state[inputs[0]]
        if own == OPEN and full != empty:
            return inputs[0]
        return (full if own == PRESENT else empty) - 2
    last = mixing.n_patterns - 1
    right = np.int64(empty) | np.int64(full) << last
    for pattern in range(1, last):
        right |= np.int64(goes_right(trees, at, between, first + pattern - 1)) << pattern
    possible, undecided, i = (2 << last) - 1, 0, 0
    while inputs[i] >= 0:
        if state[inputs[i]] == OPEN:
            undecided = inputs[i]
        else:
            own = mixing.with_bit[inputs[i]]
            possible &= own if state[inputs[i]] == PRESENT else ~own
        i += 1
    right &= possible
    return -2 if right == 0 else -1 if right == possible else undecided


@helper
def _walk(
    trees: Trees,
    root: int,
    output: int,
    mixing: Mixing,
    bins: tuple,
    places: tuple,
    frames: Frames,
    weight: float,
    out: Array,
) -> None:
    nodes, state = trees.nodes, frames.state
    at, top, n_present = root, 0, 0
    while True:
        while nodes[at].right >= 0 and mixing.is_live[at]:
            side = _side(trees, at, mixing, bins, places, state)
            if side >= 0:
                frames.node[top], frames.player[top], state[side] = at, side, PRESENT
                top, n_present = top + 1, n_present + 1
            else:
                at = at + 1 if side == -2 else np.int64(nodes[at].right)
        value = weight * trees.values[at, output] * mixing.is_live[at]
        gain = value * mixing.gates[n_present, top - n_present]
        loss = value * mixing.gates[top - n_present, n_present]
        while top and state[frames.player[top - 1]] == ABSENT:
            top -= 1
            out[frames.player[top]] += frames.gain[top] - loss
            gain, loss = gain + frames.gain[top], loss + frames.loss[top]
            state[frames.player[top]] = OPEN
        if not top:
            return
        frames.gain[top - 1], frames.loss[top - 1] = gain, loss
        state[frames.player[top - 1]] = ABSENT
        at, n_present = frames.node[top - 1], n_present - 1


@lean_kernel
def walk_pairs(
    trees: Trees,
    roots: Array,
    mixing: Mixing,
    bins: tuple,
    starts: tuple,
    weights: Array,
    frames: Frames,
    out: Array,
) -> None:
    """Add the leaves below mixed splits to ``out``, ``(n_rows, n_outputs, n_players)``.

    ``bins`` are those of the rows, the references and their hybrids. ``starts`` are the places in
    the first two at which the hybrids' rows and references begin.
    """
    for root in roots:
        for output in range(trees.values.shape[1]):
            for row in range(len(out)):
                own = out[row, trees.nodes[root].output + output]
                for r in range(len(weights)):
                    first = (row * len(weights) + r) * (mixing.n_patterns - 2)
                    places = starts[0] + row, starts[1] + r, first
                    _walk(trees, root, output, mixing, bins, places, frames, weights[r], own)
