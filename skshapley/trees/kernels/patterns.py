"""The patterns of a tile of rows: pushing them down a path, and merging the equal ones."""

from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.jit import helper
from skshapley.engines.vectors import (
    aligned_zeros,
    count_bits,
    load,
    splat,
    store,
    where_greater,
)
from skshapley.trees.kernels.binning import goes_right
from skshapley.trees.kernels.layout import WORD_BITS, Trees, subtree_end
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


# The distinct patterns of a tile of rows at a leaf, for paths of any length.


_SCATTER = 40503  # 2**16 over the golden ratio, which spreads neighbouring classes


class Classes(NamedTuple):
    """Rows grouped by pattern. A hash collision may leave a pattern in two classes, harmlessly."""

    of_row: Array  # uint16 (tile,)
    words: Array  # uint16 (n_words, tile) each class's pattern
    sizes: Array  # uint32 (tile,) how many slots it fails
    members: Array  # uint16 (tile,) one row of each class
    scratch: Array  # uint16 (2, tile) each row's representative, and each representative's class
    buckets: Array  # uint16 (2**16,) the last row with each hash
    levels: Array  # int64 (n_words,) where the cursor holds each word


def make_classes(tile_rows: int, n_words: int) -> Classes:
    return Classes(
        of_row=np.zeros(tile_rows, dtype=np.uint16),
        words=aligned_zeros((n_words, tile_rows), np.uint16),
        sizes=np.zeros(tile_rows, dtype=np.uint32),
        members=np.zeros(tile_rows, dtype=np.uint16),
        scratch=np.zeros((2, tile_rows), dtype=np.uint16),
        buckets=np.zeros(1 << WORD_BITS, dtype=np.uint16),
        levels=np.zeros(n_words, dtype=np.int64),
    )


@helper
def count_words(n_slots: int) -> int:
    return (n_slots + WORD_BITS - 1) // WORD_BITS


@helper
def _refine(classes: Classes, word: Array, is_first: bool) -> int:
    """Split the classes by one more word, and count them. No pass waits on its own stores."""
    of_row, buckets = classes.of_row, classes.buckets
    deputy, number = classes.scratch[0], classes.scratch[1]
    scatter, count = 0 if is_first else _SCATTER, 0
    for r in range(len(word)):
        buckets[np.uint16(word[r] + of_row[r] * scatter)] = r
    for r in range(len(word)):
        own = buckets[np.uint16(word[r] + of_row[r] * scatter)]
        if not is_first and word[own] != word[r]:  # equal hashes and words mean equal classes
            own = np.uint16(r)
        deputy[r], number[r], classes.members[np.uint64(count)] = own, count, r
        count += own == r
    for r in range(len(word)):
        of_row[r] = number[deputy[r]]
    return count


@helper
def merge_patterns(trees: Trees, leaf: int, cursor: Cursor, tile: Tile, classes: Classes) -> int:
    """Move the cursor to a leaf, group the rows by their pattern there, and count the classes."""
    descend(trees, leaf, cursor, tile)
    nodes, n_words, count = trees.nodes, count_words(trees.nodes[leaf].n_slots), 0
    for level in range(1, nodes[leaf].depth + 1):
        classes.levels[nodes[nodes[cursor.path[level]].parent].slot // WORD_BITS] = level
    for w in range(n_words):
        count = _refine(classes, cursor.patterns[classes.levels[w], : tile.length], w == 0)
    for w in range(n_words):
        word = cursor.patterns[classes.levels[w]]
        for c in range(count):
            classes.words[w, c] = word[classes.members[c]]
            classes.sizes[c] = count_bits(classes.words[w, c]) + (classes.sizes[c] if w else 0)
    return count


@helper
def fails(classes: Classes, c: int, slot: int) -> Any:
    """1 if a class's pattern holds a slot, else 0; also 0 for slot -1."""
    return np.int64(classes.words[slot // WORD_BITS, c]) >> slot % WORD_BITS & 1 if slot >= 0 else 0
