"""Pushing the patterns of a tile of rows down a path."""

from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.compiling import helper
from skshapley.engines.trees.kernels.binning import goes_right
from skshapley.engines.trees.kernels.layout import WORD_BITS, Trees, subtree_end
from skshapley.engines.trees.kernels.vectors import load, splat, store, where_greater
from skshapley.utils.typing import Array

STEP = 32  # rows routed at once; bins and tiles are padded to a multiple
SPARE_LEVELS = 4  # below the deepest, for the indices of units


class Cursor(NamedTuple):
    """The patterns of a tile of rows along the path to the node last visited.

    Level ``d`` holds only the word that the edge into depth ``d`` changed; level 0 is zeros.
    """

    bins: Array  # int16 (n_binned_columns, padded rows)
    patterns: Array  # uint16 (max depth + 1 + SPARE_LEVELS, tile)
    path: Array  # int64 (max depth + 1,) the node for which each level holds


class Tile(NamedTuple):
    """A run of rows."""

    start: int
    length: int


@helper
def rewind(cursor: Cursor) -> None:
    """Forget the path, before another tile or an earlier node."""
    for level in range(len(cursor.path)):
        cursor.path[level] = -1


@helper
def _route(
    trees: Trees, split: int, cursor: Cursor, tile: Tile, source: int, target: int, bits: tuple
) -> None:
    """Set level ``target`` to level ``source``, plus ``bits[0]`` or ``bits[1]`` by side taken."""
    node, bins, patterns = trees.nodes[split], cursor.bins, cursor.patterns
    if node.category_set >= 0:
        for r in range(tile.length):
            side = goes_right(trees, split, bins, tile.start + r)
            patterns[target, r] = patterns[source, r] | (bits[0] + side * (bits[1] - bits[0]))
        return
    shift, limit = splat(node.shift, STEP), splat(node.limit, STEP)
    left, right = splat(np.int16(bits[0]), STEP), splat(np.int16(bits[1]), STEP)
    column, width = node.column * bins.shape[1] + tile.start, patterns.shape[1]
    for r in range(0, tile.length, STEP):
        marks = where_greater(load(bins, column + r, STEP) + shift, limit, right, left)
        store(patterns, target * width + r, load(patterns, source * width + r, STEP) | marks)


@helper
def descend(trees: Trees, last: int, cursor: Cursor, tile: Tile) -> None:
    """Move to node ``last``, which follows the node visited before, redoing only new edges."""
    nodes, path = trees.nodes, cursor.path
    shared, at = np.int64(nodes[last].depth), np.int64(last)
    while shared and path[shared] != at:
        path[shared] = at
        at, shared = nodes[at].parent, shared - 1
    for level in range(shared + 1, nodes[last].depth + 1):
        split = np.int64(nodes[path[level]].parent)
        bit = 1 << (nodes[split].slot & (WORD_BITS - 1))
        failing = (0, bit) if path[level] == split + 1 else (bit, 0)
        _route(trees, split, cursor, tile, np.int64(nodes[split].word_level), level, failing)


@helper
def index_unit(trees: Trees, top: int, cursor: Cursor, tile: Tile, spare: int) -> int:
    """Put each row's index into the table of a subtree in a spare level, and return that level.

    The index is the pattern at ``top``, then one bit per split below it, set for going right.
    """
    descend(trees, top, cursor, tile)
    nodes, patterns = trees.nodes, cursor.patterns
    source: Any = np.int64(nodes[top].depth)
    target = len(cursor.path) + spare
    bit = 1 << nodes[top].n_slots
    for split in range(top, subtree_end(nodes, top)):
        if nodes[split].right >= 0:
            _route(trees, split, cursor, tile, source, target, (0 * bit, bit))
            source, bit = target, bit << 1
    if source != target:
        width = patterns.shape[1]
        for r in range(0, tile.length, STEP):
            store(patterns, target * width + r, load(patterns, source * width + r, STEP))
    return target
