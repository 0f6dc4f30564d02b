"""What an explanation holds: its arrays with their axes, and the explained rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.tables import Table, as_table
from skshapley.tables.dense import DenseTable
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.tables.pandas_frame import PandasTable
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

CONTRIBUTIONS = ("values", "omitted_values", "omitted_interactions")
LEVELS = ("base_values", "predictions")
ERRORS = ("std_errors", "shapley_std_errors")
PER_OUTPUT = (*CONTRIBUTIONS, *LEVELS, *ERRORS)
OUTCOMES = ("y_true", "y_pred", "y_proba")
PER_ROW = (*PER_OUTPUT, *OUTCOMES, "n_evaluations", "folds")


def arrays(explanation: Explanation, names: Sequence[str]) -> dict[str, Any]:
    """Those of the named arrays that the explanation has."""
    found = {name: getattr(explanation, name) for name in names}
    return {name: array for name, array in found.items() if array is not None}


def by_output(explanation: Explanation, array: Array) -> Array:
    """One of the explanation's arrays, with an output axis even if there is one output."""
    return array[..., None] if explanation.output_names is None else array


def columns_of(explanation: Explanation) -> list[list[int]]:
    """The positions in ``data`` of each feature's columns."""
    return explanation.feature_columns or [[j] for j in range(len(explanation.feature_names))]


def output_position(names: Sequence[Any] | None, output: Any) -> int:
    """Where the output with this label stands along the output axis."""
    if not names or np.ndim(output) > isinstance(output, tuple) or output not in names:
        choices = f"use one of {listing(names)}" if names else "it has a single output"
        raise ValueError(f"This result has no output {output!r}: {choices}.")
    return names.index(output)


# The explained rows behind an explanation, in any container and however few.


# Up to this size, converting a whole frame is quicker than fetching a few of its columns.
_FEW_CELLS = 1000


def table_of(data: Any) -> Table:
    return as_table(data, allow_empty=True)


def cells_at(data: Any, groups: list[list[int]] | None, rows: Array, features: Array) -> Array:
    """The cell of each pair of row and feature, as objects; a group has a tuple."""
    table = table_of(data)
    if isinstance(table, PandasTable) and table.native.size <= _FEW_CELLS:
        column = table.native.to_numpy(dtype=object).T.__getitem__
    else:

        def column(j: int) -> Array:
            return table.column(j).to_numpy(dtype=object)

    cells = np.empty(len(rows), dtype=object)
    order = np.argsort(features, kind="stable")
    distinct, starts = np.unique(features[order], return_index=True)
    for feature, places in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        parts = [column(j)[rows[places]] for j in (groups[feature] if groups else [feature])]
        tuples = zip(*parts, strict=True)
        cells[places] = parts[0] if len(parts) == 1 else np.fromiter(tuples, object, len(places))
    return cells


def stack_rows(parts: Sequence[Any]) -> Any:
    """Tables with the same columns end to end, as a pandas frame if their containers differ."""
    tables = [table for table in map(table_of, parts) if len(table)] or [table_of(parts[0])]
    natives, kinds = [table.native for table in tables], {type(table) for table in tables}
    if kinds == {DenseTable}:
        is_mixed = len({native.dtype.kind in "fiub" for native in natives}) > 1
        return np.concatenate(natives, dtype=object if is_mixed else None)
    if kinds == {SparseTable}:
        return sparse.vstack(natives, format="csr")
    if kinds == {NarwhalsTable}:
        frames = [nw.from_native(native) for native in natives]
        if all(frame.schema == frames[0].schema for frame in frames):
            return nw.concat(frames).to_native()
    frames = [table.to_pandas() for table in tables]
    first = next((f for f, table in zip(frames, tables, strict=True) if table.labels), frames[0])
    frames = [frame.set_axis(first.columns, axis=1) for frame in frames]
    return pd.concat(frames, ignore_index=PandasTable not in kinds)


def number_columns(table: Table) -> list[bool]:
    """Whether each column's dtype is one of numbers or truth values."""
    if isinstance(table, NarwhalsTable):
        return [dtype.is_numeric() or dtype == nw.Boolean for dtype in table.dtypes]
    return [dtype.kind in "fiub" for dtype in table.dtypes]


def typed_like(background: Table, rows: Table) -> Table:
    """A copy of the rows, with numbers in just the columns where the background has them.

    The dtypes of a batch can say otherwise, as when a column is missing in all its rows.
    """
    if rows.is_matrix and background.is_matrix:
        return rows.copy()
    wanted, found = number_columns(background), number_columns(rows)
    if wanted == found:
        return rows.copy()
    if not isinstance(rows, PandasTable):
        return (
            background.conform(rows).copy() if len(rows) else background.take(slice(0)).detached()
        )
    frame = rows.native.copy()
    for j in np.flatnonzero(np.not_equal(wanted, found)).tolist():
        frame.isetitem(j, rows.to_float([j])[:, 0] if wanted[j] else rows.column(j).astype(object))
    return PandasTable(frame)


def same_cells(left: pd.Series, right: pd.Series) -> bool:
    """Whether two columns hold the same data, whatever their dtypes."""
    known = left.notna().to_numpy()
    if (known != right.notna().to_numpy()).any():
        return False
    common: Any = object
    if left.dtype.kind in "fiub" and right.dtype.kind in "fiub":
        is_single = any(
            side.dtype.kind == "f" and side.dtype.itemsize < 8 for side in (left, right)
        )
        common = np.float32 if is_single else np.float64
    return np.array_equal(left[known].to_numpy(dtype=common), right[known].to_numpy(dtype=common))
