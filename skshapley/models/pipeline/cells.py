"""Comparing what steps make of different batches: labels as labels, numbers up to rounding."""

from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.tables import Table
from skshapley.tables.dense import DenseTable
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array

# Matrix products round differently from batch to batch.
_SLACK = 1e-6
_TYPICAL_ROWS = 128


def read_cells(table: Table, columns: Array) -> Any:
    """Some columns as floats, dense or CSR. A label is the same number in every batch."""
    if isinstance(table, SparseTable):
        return sparse.csr_array(table.native[:, columns], dtype=np.float64)
    if isinstance(table, DenseTable) and table.native.dtype.kind in "fiub":
        return table.to_float(columns)
    dtypes = getattr(table, "dtypes", [None])
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return table.to_float(columns)
    cells = np.empty((len(columns), len(table))).T
    for place, j in enumerate(columns.tolist()):
        cells[:, place] = _numbers(table.column(j))
    return cells


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        codes, labels = pd.factorize(column)
    except TypeError:  # cells that cannot be hashed, such as lists
        codes, labels = pd.factorize(column.map(repr))
    numbers = [
        x if isinstance(x, Real | np.bool_) else crc32(ascii(str(x)).encode()) for x in labels
    ]
    return np.array([*numbers, np.nan], dtype=np.float64)[codes]


def dense(cells: Any) -> Array:
    return cells.toarray() if sparse.issparse(cells) else cells


def take_rows(cells: Any, rows: Array) -> Any:
    return cells[rows] if sparse.issparse(cells) else cells.take(rows, axis=0)


def slack_of(cells: Any) -> Array:
    """Per column, by how much two cells may differ: an amount, and a share of their size."""
    if sparse.issparse(cells):
        sizes = np.nan_to_num(np.ravel(abs(cells).mean(axis=0)), posinf=0)
        return _SLACK * np.column_stack([sizes, np.ones(len(sizes))])
    some = cells[:: -(-len(cells) // _TYPICAL_ROWS)]
    some = np.where(np.isfinite(some), some, 0)
    ordered, zeros = np.sort(np.abs(some), axis=0), (some == 0).sum(axis=0)
    # The median of what is not 0, so that a huge code for "unknown" hides nothing.
    middle = np.minimum((zeros + len(some) - 1) // 2, len(some) - 1)
    sizes = ordered[middle, np.arange(some.shape[1])]
    # Nor may a large offset, as of times, unless the column has no digits to spare.
    with np.errstate(all="ignore"):
        spreads = np.median(np.abs(np.abs(some) - sizes), axis=0)
        is_narrow = (some.astype(np.float32) == some).all(axis=0) & (some % 1 != 0).any(axis=0)
        shares = np.where(is_narrow | (sizes == 0), 1, np.clip(1e3 * spreads / sizes, 1e-6, 1))
    return _SLACK * np.column_stack([shares * sizes, shares])


def with_cancellation(slack: Array, cells: Any) -> Array:
    """The slack of columns that may be small differences of the large ones, and round as those."""
    largest = (slack[:, 0] / slack[:, 1]).max()
    some = dense(cells[:_TYPICAL_ROWS])
    with np.errstate(all="ignore"):
        is_narrow = ((some.astype(np.float32) == some) | np.isnan(some)).all()
    floor = min(1e-6 * largest, 0.1) if is_narrow else min(1e-12 * largest, 1e-5)
    return slack + np.array([floor, 0])


def rare_columns(cells: Any) -> Array:
    """Whether all but a twentieth of each column's cells are equal."""
    cells = np.nan_to_num(dense(cells[:: -(-cells.shape[0] // _TYPICAL_ROWS)]), nan=np.inf)
    return (cells != np.sort(cells, axis=0)[len(cells) // 2]).mean(axis=0) <= 0.05


def differences(found: Any, expected: Any, slack: Array) -> tuple[Array, Array]:
    """The rows and columns of the cells that differ."""
    if sparse.issparse(found) and sparse.issparse(expected):
        rows, columns = (found != expected).nonzero()
        ours, theirs = (
            np.ravel(m[rows, columns]) if len(rows) else np.zeros(0) for m in (found, expected)
        )
    else:
        found, expected = dense(found), dense(expected)
        rows, columns = np.divmod(np.flatnonzero(found != expected), found.shape[1])
        ours, theirs = found[rows, columns], expected[rows, columns]
    with np.errstate(invalid="ignore"):
        amounts, shares = slack[columns].T
        close = np.abs(ours - theirs) <= amounts + shares * np.minimum(abs(ours), abs(theirs))
    differs = ~(close | (np.isnan(ours) & np.isnan(theirs)))
    return rows[differs], columns[differs]
