"""Turning what the user passed into a table, and matching its columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skshapley.tables.base import PROBE_ROWS, Table
from skshapley.tables.casting import exactly, to_objects
from skshapley.tables.cells import ColumnType, families, objects
from skshapley.tables.dense import DenseTable
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.tables.pandas_frame import PandasTable
from skshapley.tables.sparse import SparseTable
from skshapley.utils.validation import listing

_BOOSTING_LIBRARIES = ("xgboost", "lightgbm", "catboost")


def as_table(X: Any, *, allow_empty: bool = False) -> Table:
    """Wrap an array, list, sparse matrix or data frame, copying only to change a format."""
    table = _wrap(X, allow_empty)
    if (len(table) == 0 and not allow_empty) or table.n_columns == 0:
        raise ValueError(
            f"X has {len(table)} rows and {table.n_columns} columns. "
            "Pass at least one row and one column."
        )
    return table


def is_dask_frame(X: Any) -> bool:
    return type(X).__module__.startswith("dask.") and hasattr(X, "columns")


def _wrap(X: Any, allow_empty: bool) -> Table:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return DenseTable(X if X.dtype.isnative else X.astype(X.dtype.newbyteorder()))
    if isinstance(X, pd.DataFrame):
        if not X.columns.is_unique:
            raise ValueError(
                f"X has duplicate column names: {listing(X.columns[X.columns.duplicated()])}. "
                "Rename the columns so that each name is used once."
            )
        return PandasTable(X)
    frame = None if is_dask_frame(X) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return NarwhalsTable(X)
    if is_dask_frame(X) or isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"X is a lazy {type(X).__name__}, but rows in memory are needed here. "
            "Call its compute() or collect() first."
        )
    if isinstance(X, np.ma.MaskedArray):
        raise TypeError("X is a masked array, whose mask models ignore. Pass X.filled(np.nan).")
    if isinstance(X, list | tuple):
        _refuse_several_inputs(X)
        cells = np.asarray(X)  # in which the numbers beside text have become text
        X = np.array(X, dtype=object) if cells.dtype.kind in "US" else cells
    if not sparse.issparse(X):  # of which one format is a dict
        _refuse_other_inputs(X)
    fewest = 0 if allow_empty else 1
    X = check_array(
        X, dtype=None, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=fewest
    )
    if not sparse.issparse(X):
        return DenseTable(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return SparseTable(X)


def _refuse_several_inputs(parts: Iterable[Any]) -> None:
    if any(len(getattr(part, "shape", ())) > 1 for part in islice(parts, 16)):
        raise ValueError(
            "X holds several inputs, but one table is needed. Put them side by side with "
            "np.hstack, and explain a function that parts them again, such as "
            "lambda X: model([X[:, :3], X[:, 3:]]). If each is one row, join them with np.stack; "
            "for photographs, use ImageShapley."
        )


def _refuse_other_inputs(X: Any) -> None:
    """Name the way out for what is not a table, where scikit-learn would advise a reshape."""
    if any(kind.__module__.partition(".")[0] in _BOOSTING_LIBRARIES for kind in type(X).__mro__):
        raise TypeError(
            f"X is a {type(X).__name__}, whose rows cannot be read back as they were given. "
            "Pass the data frame or array that it was made from."
        )
    shape = tuple(getattr(X, "shape", ()))
    if len(shape) > 2:
        raise ValueError(
            f"X has shape {shape}, but a table of rows and columns is needed here. Only an "
            "explainer takes an array with more axes. For photographs, use ImageShapley. Otherwise "
            "flatten each row with X.reshape(len(X), -1), and restore the shape inside the model."
        )
    items = list(np.asarray(X)[:PROBE_ROWS]) if len(shape) == 1 else [X]
    if isinstance(X, Mapping):
        _refuse_several_inputs(X.values())
    if any(isinstance(item, Mapping) for item in items):
        raise TypeError(
            "X is a dict or a list of dicts, which only explain takes. Pass a data frame here."
        )
    if any(isinstance(item, str) for item in items) and not any(map(_is_number, items)):
        raise ValueError(
            "X is text, but a table of rows and columns is needed. To explain texts word by word, "
            "use TextShapley. For one row or one column of a table, pass a data frame."
        )


def _is_number(item: Any) -> bool:
    return isinstance(item, Real) and not pd.isna(item)


def check_columns(given: Sequence[Any], expected: Sequence[Any], source: str = "fit") -> None:
    """Raise, naming the columns, unless two lists of labels are the same."""
    if list(given) == list(expected):
        return
    # The fixed sentences are scikit-learn's, which callers and its checks match on.
    message = "The feature names should match those that were passed during fit.\n"
    unseen, missing = Counter(given) - Counter(expected), Counter(expected) - Counter(given)
    for title, labels in (
        ("unseen at fit time", unseen),
        ("seen at fit time, yet now missing", missing),
    ):
        if labels:
            names = sorted(map(str, labels))
            shown = names if len(names) <= 5 else [*names[:5], "..."]
            message += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown)
    if not unseen and not missing:
        moved = [a for a, b in zip(given, expected, strict=True) if a != b]
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Out of place: {listing(moved)}.\n"
    raise ValueError(
        f"{message}Select the columns seen by {source}, in order: {listing(expected)}."
    )


# What ``explain`` takes beyond a table like the background: records, other columns, no rows.


_NULL = type(None)


def read_request(X: Any, background: Table, read: Callable[[Any], Table]) -> Table:
    """The rows of a request, in the background's columns. There may be none.

    ``read`` is the explainer's strict reading of a table.
    """
    if isinstance(X, pd.Series):
        return _from_series(X, background, read)
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return _from_records([X], background, read)
    if isinstance(X, list | tuple):
        if not X:
            return background.take(slice(0))
        if any(isinstance(row, Mapping) for row in X):
            return _from_records(X, background, read)
    shape = tuple(getattr(X, "shape", ())) if not is_dask_frame(X) else ()
    if shape in ((0,), (0, 0)):
        return background.take(slice(0))
    X = select_columns(X, background)
    if len(shape) < 2 or shape[0]:
        return read(X)
    if len(shape) == 2 and X.shape[1] == background.n_columns:
        return as_table(X, allow_empty=True)
    return background.take(slice(0)) if np.prod(shape[1:]) == background.n_columns else read(X)


def select_columns(X: Any, background: Table) -> Any:
    """The background's columns of a frame, in its order. Anything else is returned as it is."""
    labels = background.labels
    if labels is None:
        return X
    if isinstance(X, pd.DataFrame) or is_dask_frame(X):
        if X.columns.tolist() == labels:
            return X
        _check_unique(X.columns, labels)
        _check_present(X.columns, labels, "X")
        return X.loc[:, labels] if isinstance(X, pd.DataFrame) else X[labels]
    frame = nw.from_native(X, pass_through=True)
    if not isinstance(frame, nw.DataFrame) or frame.columns == labels:
        return X
    _check_present(frame.columns, labels, "X")
    return frame[:, labels].to_native()


def _check_present(given: Any, labels: list[Any], subject: str) -> None:
    names = set(given)
    missing = [label for label in labels if label not in names]
    if missing:
        # In the layout of scikit-learn's message, which callers match on.
        lines = "".join(f"- {label}\n" for label in missing[:5]) + "- ...\n" * (len(missing) > 5)
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            f"Feature names seen at fit time, yet now missing:\n{lines}{subject} lacks "
            f"{listing(missing)} and has {listing(given) or 'nothing'}. Give every column of the "
            "background, with None for a value that is not known."
        )


def _check_unique(given: pd.Index, labels: list[Any]) -> None:
    if not given.is_unique:
        repeated = [label for label in given[given.duplicated()] if label in labels]
        if repeated:
            raise ValueError(
                f"X has duplicate column names: {listing(repeated)}. Give each column once."
            )


def _from_series(row: pd.Series, background: Table, read: Callable[[Any], Table]) -> Table:
    labels = background.labels or background.names
    if set(labels).isdisjoint(row.index):
        if background.labels is None and len(row) == len(labels):
            return read(row.to_frame().T.infer_objects())
        if families(row.dropna()) == {str}:
            return read(row)  # which says how texts are explained
    _check_unique(row.index, labels)
    index = None if row.name is None else pd.Index([row.name])
    return _from_records([dict(zip(row.index, row.array, strict=True))], background, read, index)


def _from_records(
    records: Sequence[Any],
    background: Table,
    read: Callable[[Any], Table],
    index: pd.Index | None = None,
) -> Table:
    labels = background.labels or background.names
    for place, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(
                f"Row {place} of X is a {type(record).__name__} among dicts. Pass only dicts."
            )
        if not all(map(record.__contains__, labels)):
            _check_present(record, labels, f"Row {place}" if len(records) > 1 else "The row")
    cells = [[record[label] for record in records] for label in labels]
    if isinstance(background, NarwhalsTable) and index is None:
        plain = background.with_cells(cells)
        if plain is not None:
            return plain
    columns = [_column(own, background.column_type(j)) for j, own in enumerate(cells)]
    if isinstance(background, PandasTable):
        return PandasTable(background.assemble(columns, index))
    rows = PandasTable(PandasTable(pd.DataFrame(columns=labels)).assemble(columns, index))
    if isinstance(background, NarwhalsTable):
        return rows
    return read(rows.to_float() if background.is_matrix else rows.native.to_numpy(dtype=object))


def _column(cells: list[Any], target: ColumnType) -> Any:
    """An array in the target's dtype for the usual cells. Others are left for the cast to judge."""
    dtype, given = target.dtype, families(cells)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        if dtype.kind == "f" and given <= {float, _NULL}:
            numbers = np.array(cells, dtype=np.float64)
            cast = None if dtype == np.float64 else exactly(numbers, dtype)
            return numbers if cast is None else cast
        if given <= {bool, int, float}:
            cast = exactly(np.array(cells, dtype=object), dtype)
            if cast is not None:
                return cast
    elif isinstance(dtype, pd.StringDtype) and given <= {str, _NULL}:
        return pd.array(cells, dtype=dtype)
    elif isinstance(dtype, pd.CategoricalDtype) and given <= {str, _NULL}:
        with suppress(KeyError):  # an unseen label
            codes = [-1 if cell is None else target.code_of[cell] for cell in cells]
            return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
    elif target.holds_objects and given == target.families == {str}:
        return np.array(cells, dtype=object)
    column = objects(cells)
    if dtype.kind == "b" or (target.holds_objects and target.families == {bool}):
        for cell in column.dropna():
            if np.ndim(cell) or cell not in (0, 1):
                raise target.misfit(cell)
    elif dtype.kind in "fiu" and str in given:
        raise target.misfit(next(cell for cell in cells if isinstance(cell, str)))
    if target.holds_objects:
        cast = to_objects(column, target).to_numpy(copy=True)  # JSON has no dates, for one
        missing = column.isna().to_numpy()
        # None may be JSON's null, so the model decides which missing value it stands for.
        cast[missing] = [pd.NA if cell is None else cell for cell in column[missing]]
        return cast
    return column.array
