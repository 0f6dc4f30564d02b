"""The distinct patterns of a tile of rows at a leaf, for paths of any length."""

from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.compiling import helper
from skshapley.engines.trees.kernels.layout import WORD_BITS, Trees
from skshapley.engines.trees.kernels.patterns import Cursor, Tile, descend
from skshapley.engines.trees.kernels.vectors import aligned_zeros, count_bits
from skshapley.utils.typing import Array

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
