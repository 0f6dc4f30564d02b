"""Rows as 16-bit ranks among the model's thresholds, so that one instruction routes many."""

import numpy as np

from skshapley.engines.jit import helper, lean_kernel
from skshapley.engines.vectors import gather, load, splat, store, where_greater
from skshapley.trees.kernels.layout import Trees
from skshapley.utils.typing import Array

# A split that sends missing values left adds 1 to every bin, which wraps this one to the bottom.
MISSING = 32767
MAX_THRESHOLDS = 32000  # per binned column; a column with more is binned several times
# A category code takes two binned columns, marked by these in place of a start.
LOW_CODE, HIGH_CODE = -1, -2
_CODE_BITS = 14
_ABREAST = 16


@lean_kernel
def bin_rows(encoded: Array, columns: Array, thresholds: Array, bins: Array) -> None:
    """Write, for each binned column and row, how many thresholds lie below the value.

    ``encoded`` is ``(n_encoded, padded rows)``. A row of ``columns`` holds an encoded column,
    and the start and stop of its sorted thresholds.
    """
    for c in range(len(columns)):
        x, ranks, start, stop = encoded[columns[c, 0]], bins[c], columns[c, 1], columns[c, 2]
        for first in range(0, len(x) if start >= 0 else 0, _ABREAST):
            # Bisection of many rows abreast, which takes no branches.
            values, rank = load(x, first, _ABREAST), splat(np.int16(0), _ABREAST)
            remaining = stop - start + 1
            while remaining > 1:
                half = remaining // 2
                higher = rank + splat(np.int16(half), _ABREAST)
                probes = gather(thresholds, start + half - 1, rank, 0)
                rank, remaining = where_greater(values, probes, higher, rank), remaining - half
            store(ranks, first, rank)
        for r in range(len(x)):
            if np.isnan(x[r]):
                ranks[r] = MISSING
            elif start == LOW_CODE:
                ranks[r] = int(x[r]) & ((1 << _CODE_BITS) - 1)
            elif start == HIGH_CODE:
                ranks[r] = int(x[r]) >> _CODE_BITS


@helper
def goes_right(trees: Trees, split: int, bins: Array, row: int) -> bool:
    """Route one row at one split."""
    node = trees.nodes[np.uint64(split)]  # unsigned, which spares the test for a negative index
    rank = bins[np.uint64(node.column), np.uint64(row)]
    if node.category_set < 0 or rank == MISSING:
        return np.int16(rank + node.shift) > node.limit
    code = rank + (np.int64(bins[node.column + 1, row]) << _CODE_BITS)
    return not trees.goes_left[node.category_set + code]


@helper
def _step(trees: Trees, at: int, bins: Array, row: int) -> int:
    """The next node of a row, which stays at a leaf."""
    right = trees.nodes[np.uint64(at)].right
    if right < 0:
        return at
    return at + 1 + (right - at - 1) * int(goes_right(trees, at, bins, row))


@lean_kernel
def predict(trees: Trees, roots: Array, bins: Array, out: Array) -> None:
    """Add the trees' leaves to ``out``, of shape ``(n_rows, n_outputs)``."""
    nodes = trees.nodes
    for root in roots:
        # Two rows at a time, since each step waits for the one before.
        for row in range(0, len(out), 2):
            other = min(row + 1, len(out) - 1)
            at, beside = root, root
            while (nodes[at].right >= 0) | (nodes[beside].right >= 0):
                at, beside = _step(trees, at, bins, row), _step(trees, beside, bins, other)
            for output in range(trees.values.shape[1]):
                out[row, nodes[at].output + output] += trees.values[at, output]
                out[other, nodes[at].output + output] += trees.values[beside, output] * (
                    other > row
                )
