"""CatBoost's symmetric trees in which some split reads several columns at once.

Such a split looks a counter up by a key, and the key is a sum of one *term* per label or earlier
split. A tree's other splits are terms too: their sum is their part of the leaf's number. So each
tree has a few *sums*, and every term reads one column.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skshapley.tables import Table
from skshapley.trees.catboost.cbm import NO_KEY
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

# A term adds ``factor`` times a number to one of its tree's sums, modulo 2**64. The number is the
# cell itself if that is the hash of a label, else whether ``low < cell <= high``. Sum 0 is the
# leaf's number without the bits of combinations, and sum ``i + 1`` is the key of lookup ``i``.
TERM = np.dtype(
    [
        ("column", "i8"),
        ("is_label", "i8"),
        ("low", "f8"),
        ("high", "f8"),
        ("sum", "i8"),
        ("factor", "u8"),
    ]
)
# A lookup finds its key among ``mask + 1`` buckets, and sets ``bit`` of the leaf's number if the
# bucket's counter exceeds ``border``.
LOOKUP = np.dtype(
    [("keys", "i8"), ("mask", "i8"), ("counters", "i8"), ("border", "f8"), ("bit", "i8")]
)

_CELLS_PER_BLOCK = 1 << 18


class KeyedTrees(NamedTuple):
    """All trees, one after the other. Each ``*_starts`` has one entry more than there are trees."""

    terms: Array  # TERM, in the order of their sums; every sum has at least one
    term_starts: Array
    lookups: Array  # LOOKUP
    lookup_starts: Array
    leaves: Array  # float64 (n_outputs, n_leaves)
    leaf_starts: Array
    keys: Array  # uint64 hash tables; see ``Counts.keys``
    counters: Array  # float32, by bucket


@dataclass(frozen=True)
class Combinations:
    """A sum of trees with combinations. It adds to all of a model's outputs."""

    trees: KeyedTrees
    source: Array  # the input column behind each encoded column
    encode: Callable[[Table], Array]  # the model's input -> float64 (n_rows, n_encoded), no NaN

    @property
    def columns(self) -> Array:
        """The model's input columns that these trees read."""
        return np.unique(self.source)

    def cells(self, table: Table) -> Array:
        """What the terms read: ``(n_encoded, n_rows)``, each column contiguous."""
        return np.ascontiguousarray(self.encode(table).T)

    def predict(self, table: Table) -> Array:
        """The sum of the trees, ``(n_rows, n_outputs)``. Meant for few rows: it is not compiled."""
        trees, cells = self.trees, self.cells(table)
        out = np.empty((len(table), len(trees.leaves)))
        for block in row_blocks(len(table), max(1, _CELLS_PER_BLOCK // len(trees.terms))):
            leaves = trees.leaf_starts[:-1] + _leaf_numbers(trees, cells[:, block].T)
            out[block] = trees.leaves[:, leaves].sum(axis=2).T
        return out


def find_buckets(keys: Array, wanted: Array, start: Array | int, mask: Array | int) -> Array:
    """Each key's bucket in the hash table that begins at ``start``, or else an empty bucket."""
    start, mask = (np.broadcast_to(a, wanted.shape).ravel() for a in (start, mask))
    flat = wanted.ravel()
    buckets, searching = flat.view(np.int64) & mask, np.arange(flat.size)
    while len(searching):
        met = keys[start[searching] + buckets[searching]]
        searching = searching[(met != flat[searching]) & (met != NO_KEY)]
        buckets[searching] = (buckets[searching] + 1) & mask[searching]
    return buckets.reshape(wanted.shape)


def _leaf_numbers(trees: KeyedTrees, rows: Array) -> Array:
    """The leaf that each row reaches in each tree."""
    terms, lookups = trees.terms, trees.lookups
    cells, is_label = rows[:, terms["column"]], terms["is_label"] > 0
    numbers = np.where(is_label, cells, (terms["low"] < cells) & (cells <= terms["high"]))
    products = numbers.astype(np.int64).view(np.uint64) * terms["factor"]
    firsts = np.flatnonzero(np.diff(terms["sum"], prepend=-1))
    sums, is_key = np.add.reduceat(products, firsts, axis=1), terms["sum"][firsts] > 0
    buckets = find_buckets(trees.keys, sums[:, is_key], lookups["keys"], lookups["mask"])
    bits = (trees.counters[lookups["counters"] + buckets] > lookups["border"]) << lookups["bit"]
    looked_up = np.add.reduceat(bits, trees.lookup_starts[:-1], axis=1)
    return sums[:, ~is_key].astype(np.int64) + looked_up
