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


def read_cells(table: Table, columns: Array) -> Any:
    """Some columns as floats, dense or CSR. A label is the same number in every batch."""
    if isinstance(table, SparseTable):
        return sparse.csr_array(table.native[:, columns], dtype=np.float64)
    if isinstance(table, DenseTable) and table.native.dtype.kind in "fiub":
        return table.to_float(columns)
    cells = np.empty((len(columns), len(table))).T
    kinds = np.array(
        [
            dtype.kind if isinstance(dtype, np.dtype) else "O"
            for dtype in getattr(table, "dtypes", ())
        ]
    )
    if len(kinds) and np.isin(kinds, list("fiub")).all():
        return table.to_float(columns)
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


def slack_of(cells: Any) -> Array:
    """By how much two cells of each column may differ, apart from their own rounding."""
    if sparse.issparse(cells):
        return _SLACK * np.nan_to_num(np.ravel(abs(cells).mean(axis=0)), posinf=0)
    return _SLACK * np.abs(np.where(np.isfinite(cells), cells, 0)).mean(axis=0)


def differences(found: Any, expected: Any, slack: Array) -> tuple[Array, Array]:
    """The rows and columns of the cells that differ."""
    if sparse.issparse(found) and sparse.issparse(expected):
        rows, columns = (found != expected).nonzero()
        ours, theirs = (
            np.ravel(m[rows, columns]) if len(rows) else np.zeros(0) for m in (found, expected)
        )
    else:
        found, expected = dense(found), dense(expected)
        rows, columns = np.nonzero(found != expected)
        ours, theirs = found[rows, columns], expected[rows, columns]
    with np.errstate(invalid="ignore"):
        close = np.abs(ours - theirs) <= slack[columns] + _SLACK * np.minimum(
            abs(ours), abs(theirs)
        )
    differs = ~(close | (np.isnan(ours) & np.isnan(theirs)))
    return rows[differs], columns[differs]
