"""The distinct patterns of a tile of rows at a leaf, for paths of any length."""

from typing import NamedTuple

import numpy as np

from skshapley.kernels.compiling import helper
from skshapley.kernels.trees.layout import WORD_BITS, Trees
from skshapley.kernels.trees.patterns import Cursor, Tile, descend
from skshapley.kernels.vectors import aligned_zeros, count_bits
from skshapley.utils.typing import Array

_HASH_BITS = 13
_GOLDEN = 2654435761  # 2**32 over the golden ratio, which spreads neighbouring keys


class Classes(NamedTuple):
    """Rows grouped by pattern. A hash collision may leave a pattern in two classes, harmlessly."""

    of_row: Array  # uint16 (tile,)
    words: Array  # uint16 (n_words, tile) each class's pattern
    sizes: Array  # uint32 (tile,) how many slots it fails
    members: Array  # uint16 (tile,) one row of each class
    keys: Array  # uint32 (tile,)
    buckets: Array  # uint16; never cleared, since every hit is checked against keys
    levels: Array  # int64 (n_words,) where the cursor holds each word


def make_classes(tile_rows: int, n_words: int) -> Classes:
    return Classes(
        of_row=np.zeros(tile_rows, dtype=np.uint16),
        words=aligned_zeros((n_words, tile_rows), np.uint16),
        sizes=np.zeros(tile_rows, dtype=np.uint32),
        members=np.zeros(tile_rows, dtype=np.uint16),
        keys=np.zeros(tile_rows, dtype=np.uint32),
        buckets=np.zeros(1 << _HASH_BITS, dtype=np.uint16),
        levels=np.zeros(n_words, dtype=np.int64),
    )


@helper
def count_words(n_slots: int) -> int:
    return (n_slots + WORD_BITS - 1) // WORD_BITS


@helper
def _refine(classes: Classes, word: Array, is_first: bool) -> int:
    """Split the classes by one more word, without branches, and count them."""
    count, earlier = np.uint32(0), 0 if is_first else 1 << WORD_BITS
    for r in range(len(word)):
        key = np.uint32(classes.of_row[r] * earlier | word[r])
        bucket = np.uint32(key * _GOLDEN) >> np.uint32(32 - _HASH_BITS)
        known = np.uint32(classes.buckets[bucket])
        is_new = (known >= count) | (classes.keys[known] != key)
        own = np.uint16(known + is_new * (np.int64(count) - np.int64(known)))
        classes.keys[own], classes.members[own] = key, r
        classes.buckets[bucket], classes.of_row[r] = own, own
        count = np.uint32(count + is_new)
    return np.int64(count)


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
def fails(classes: Classes, c: int, slot: int) -> int:
    """1 if a class's pattern holds a slot, else 0; also 0 for slot -1."""
    return np.int64(classes.words[slot // WORD_BITS, c]) >> slot % WORD_BITS & 1 if slot >= 0 else 0
