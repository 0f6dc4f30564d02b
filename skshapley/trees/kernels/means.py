"""The mean of a sum of trees over the background, with any coalition's features held fixed.

Slots and patterns are those of :mod:`skshapley.trees.kernels`. A leaf counts if the row
fails none of the present slots, with the share of the background that fails none of the absent
ones. That share depends only on which slots are present, so each leaf has a table of them.
"""

from typing import NamedTuple

import numpy as np

from skshapley.engines.jit import kernel
from skshapley.trees.kernels.binning import goes_right
from skshapley.trees.kernels.layout import Trees
from skshapley.utils.typing import Array


class Shares(NamedTuple):
    """One table per leaf, indexed by the set of present slots."""

    starts: Array  # (n_nodes,) of each leaf's table
    tables: Array


@kernel
def descend(trees: Trees, at: int, bins: Array, patterns: Array) -> None:
    """Write each row's pattern at a node, from its parent's; ``patterns`` is by depth and row."""
    node = trees.nodes[at]
    here = patterns[node.depth]
    if node.parent < 0:
        here[:] = 0
        return
    parent, above = trees.nodes[node.parent], patterns[node.depth - 1]
    is_right, slot, shift, limit = parent.right == at, parent.slot, parent.shift, parent.limit
    if parent.category_set >= 0:
        for row in range(len(here)):
            here[row] = above[row] | (goes_right(trees, node.parent, bins, row) != is_right) << slot
        return
    ranks = bins[parent.column]
    for row in range(len(here)):
        here[row] = above[row] | ((np.int16(ranks[row] + shift) > limit) != is_right) << slot


@kernel
def count_patterns(trees: Trees, bins: Array, weights: Array, shares: Shares, depth: int) -> None:
    """Add each background row's weight to its pattern's entry in every leaf's table."""
    patterns = np.empty((depth, len(weights)), dtype=np.int32)
    for at in range(len(trees.nodes)):
        descend(trees, at, bins, patterns)
        if trees.nodes[at].right < 0:
            table, own = shares.tables[shares.starts[at] :], patterns[trees.nodes[at].depth]
            for row in range(len(weights)):
                table[own[row]] += weights[row]


@kernel
def sum_subsets(trees: Trees, shares: Shares) -> None:
    """Turn counts into shares: a background row passes if all slots that it fails are present."""
    for at in range(len(trees.nodes)):
        node = trees.nodes[at]
        if node.right < 0:
            table = shares.tables[shares.starts[at] :]
            for slot in range(node.n_slots):
                for present in range(1 << node.n_slots):
                    if present >> slot & 1:
                        table[present] += table[present ^ 1 << slot]


@kernel
def add_means(
    trees: Trees, shares: Shares, bins: Array, masks: Array, depth: int, out: Array
) -> None:
    """Add the trees' means to ``out (n_rows, n_outputs, m)``, for ``masks (n_players, m)``.

    It costs one pass over the leaves per row and coalition, whatever the size of the background.
    """
    n_rows, m = len(out), masks.shape[1]
    patterns, slots = np.empty((depth, n_rows), dtype=np.int32), np.zeros((depth, m), np.int32)
    passing = np.empty(m)
    for at in range(len(trees.nodes)):
        node = trees.nodes[at]
        descend(trees, at, bins, patterns)
        present = slots[node.depth]
        if node.right >= 0:  # both children have these slots
            below, mask, slot = slots[node.depth + 1], masks[node.player], node.slot
            for c in range(m):
                below[c] = present[c] | np.int32(mask[c]) << slot
            continue
        table = shares.tables[shares.starts[at] :]
        for c in range(m):
            passing[c] = table[np.uint32(present[c])]
        for output in range(trees.values.shape[1]):
            value = trees.values[at, output]
            for row in range(n_rows if value else 0):
                failed, sums = patterns[node.depth, row], out[row, node.output + output]
                for c in range(m):
                    sums[c] += passing[c] * (0.0 if present[c] & failed else value)
