"""Turning what the user passed into a table, and checking its columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from skshapley.tables.base import PROBE_ROWS, Table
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
            f"X has shape {shape}, but a table of rows and columns is needed. For images, use "
            "ImageShapley. Otherwise flatten each row with X.reshape(len(X), -1), restore the "
            "shape inside the model, and join cells with feature_groups."
        )
    items = list(np.asarray(X)[:PROBE_ROWS]) if len(shape) == 1 else [X]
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
