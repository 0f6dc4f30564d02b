"""Taking and replacing whole columns of a table, with its container and dtypes kept."""

from collections.abc import Sequence

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.tables import Table
from skshapley.utils.typing import Array


def take_columns(table: Table, columns: Array) -> Table:
    """The columns at these positions."""
    if isinstance(table.native, pd.DataFrame):
        return type(table)(table.native.take(columns, axis=1))
    if table.labels is not None:
        names = [table.labels[j] for j in columns]
        return type(table)(nw.from_native(table.native).select(names).to_native())
    return type(table)(table.native[:, columns])


def _side_by_side(tables: Sequence[Table]) -> Table:
    """Join tables of one kind and length by position, under the index of the first."""
    first, natives = tables[0], [table.native for table in tables]
    if isinstance(first.native, pd.DataFrame):
        frame = pd.concat([native.reset_index(drop=True) for native in natives], axis=1)
        return type(first)(frame.set_axis(first.index))
    if first.labels is not None:
        frames = [nw.from_native(native) for native in natives]
        return type(first)(nw.concat(frames, how="horizontal").to_native())
    if sparse.issparse(first.native):
        return type(first)(type(first.native)(sparse.hstack(natives, "csr")))
    return type(first)(np.hstack(natives))


def replace_columns(table: Table, columns: Array, new: Table) -> Table:
    """A copy of ``table`` in which the columns at these positions are those of ``new``."""
    others = np.setdiff1d(np.arange(table.n_columns), columns)
    if not len(others):
        return new
    joined = _side_by_side([take_columns(table, others), new])
    return take_columns(joined, np.argsort(np.r_[others, columns]))


def filler_row(table: Table) -> Table:
    """One row with each column's first value that is not missing; imputers drop empty columns."""
    if sparse.issparse(table.native):
        return table.take(np.array([0]))
    firsts = [table.column(j).notna().to_numpy().argmax() for j in range(table.n_columns)]
    return _side_by_side(
        [take_columns(table.take(np.array([i])), np.array([j])) for j, i in enumerate(firsts)]
    )


def hold_constant(table: Table, columns: Array, filler: Table) -> Table:
    """Overwrite these columns with the filler row's values, so that they tell nothing."""
    if not len(columns):
        return table
    constants = take_columns(filler, columns).take(np.zeros(len(table), dtype=np.intp))
    return replace_columns(filler.conform(table), columns, constants)
