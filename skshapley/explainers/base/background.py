"""What an explainer keeps of its background: no more of people's data than its values depend on."""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.tables import Table, as_table
from skshapley.tables.cells import objects, sorted_codes
from skshapley.tables.sparse import SparseTable
from skshapley.tables.validation import Predict, agree, outputs

_TRIAL_ROWS = 2048
_SHARED_BY = 5  # rows, from which a value is a level and says nothing about any of them
_STAND_INS = 16


def own_copy(table: Table) -> Table:
    """The cells alone, without the index or anything of a larger table."""
    copy = table.detached()
    if not isinstance(table.native, pd.DataFrame):
        return copy
    for j in table.other_dtypes(copy):  # a model may read the codes of categories
        copy.native.isetitem(j, table.column(j).array.copy())
    copy.native.index, copy.native.attrs = pd.RangeIndex(len(copy)), {}
    return as_table(copy.native)


def with_unused_categories(table: Table) -> list[int]:
    """The columns that list categories which no row has."""
    return [
        j
        for j, dtype in enumerate(table.dtypes)
        if isinstance(dtype, pd.CategoricalDtype)
        and table.column(j).nunique() < len(dtype.categories)
    ]


def without_unused_categories(table: Table, predict: Predict) -> Table:
    """Drop those categories, wherever the model reads labels and not codes."""
    for j in with_unused_categories(table):
        dtype, used = table.dtypes[j], table.column(j).cat.remove_unused_categories()
        n_all, n_rows = len(dtype.categories), _TRIAL_ROWS
        hosts = table.take(np.random.default_rng(0).integers(len(table), size=n_rows))
        every = pd.Series(pd.Categorical.from_codes(np.arange(n_rows) % n_all, dtype=dtype))
        recoded = every.cat.reorder_categories(dtype.categories[np.roll(np.arange(n_all), 1)])
        answers = (outputs(predict, hosts.with_column(j, cells)) for cells in (every, recoded))
        reduced, probe = table.with_column(j, used), table.probe_rows()
        if agree(*answers) and agree(*(outputs(predict, t.take(probe)) for t in (table, reduced))):
            table = reduced
    return table


def stand_ins(table: Table) -> Table:
    """A few made-up rows with these dtypes.

    A cell is one that several rows share, else a round number or an empty text.
    """
    if isinstance(table, SparseTable):
        return table.conform(as_table(np.zeros((1, table.n_columns), dtype=table.native.dtype)))
    made = {j: _made_up(table.cells(j), _STAND_INS).array for j in range(table.n_columns)}
    return table.conform(as_table(pd.DataFrame(made)))


def _made_up(cells: pd.Series, n_rows: int) -> pd.Series:
    _, first, counts = np.unique(sorted_codes(cells), return_index=True, return_counts=True)
    levels = first[(counts >= _SHARED_BY) | cells.isna().to_numpy()[first]]
    if cells.iloc[levels].notna().any() or cells.isna().all():
        return cells.iloc[np.resize(levels, n_rows)]
    cell: Any = ""
    if cells.dtype.kind in "fiub":
        cell = float(f"{cells.astype(float).median():.1g}")
    elif cells.dtype.kind in "mM":
        cell = cells.dropna().iloc[0].floor("3650D")
    made = objects([cell] * n_rows)
    return made.astype("category" if cells.dtype == "category" else cells.dtype)
