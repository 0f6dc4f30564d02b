"""An explanation as tables: importance by cohort, and a line per value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from skshapley.explanation.axes import by_output, columns_of
from skshapley.explanation.cells import cells_at, number_columns, table_of
from skshapley.explanation.selecting import along_rows
from skshapley.tables.cohorts import categories
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

_TEXT = pd.StringDtype()  # a column of objects has no type while it is empty
_as_text = np.frompyfunc(str, 1, 1)


def value_table(explanation: Explanation, rows: Array, outputs: Array, **columns: Any) -> Any:
    """A table of single values: the row's label, the output if there are several, and more.

    No column's type depends on the cells listed, so that the files of batches share a schema.
    """
    e, first = explanation, {"row": label_column(explanation.index, rows)}
    if e.output_names is not None:
        first["output"] = label_column(e.output_names, outputs)
    cells, are_numbers = columns["data"], number_columns(table_of(e.data))
    is_gap = pd.isna(cells)
    if all(len(own) == 1 and are_numbers[own[0]] for own in columns_of(e)):
        columns["data"] = np.where(is_gap, np.nan, cells).astype(np.float64)
    else:
        columns["data"] = np.where(is_gap, None, _as_text(cells))
    typed = {
        name: pd.array(column, dtype=_TEXT) if column.dtype == object else column
        for name, column in columns.items()
    }
    return pd.DataFrame(first | typed, copy=False)


def label_column(labels: Any, places: Array) -> Any:
    """Some labels, in a type that files hold and that keeps nothing of the others."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)
    chosen = index.take(places).to_flat_index()
    if isinstance(chosen, pd.CategoricalIndex):
        chosen = pd.Index(np.asarray(chosen))
    if isinstance(index, pd.MultiIndex):  # files hold tuples as lists, of one type
        has_type = len(set(map(infer_dtype, index.levels))) == 1
    else:
        kind = infer_dtype(chosen if len(chosen) else index)
        has_type = chosen.dtype != object or not kind.startswith(("mixed", "string", "empty"))
    return chosen if has_type else pd.array(_as_text(chosen.to_numpy()), dtype=_TEXT)


def to_long(explanation: Explanation) -> pd.DataFrame:
    e, values = explanation, by_output(explanation, explanation.values)
    rows, features, *partners, outputs = np.indices(values.shape).reshape(values.ndim, values.size)
    names = np.array(e.feature_names, dtype=object)
    return value_table(
        e,
        rows,
        outputs,
        feature=names[features],
        **({"other_feature": names[partners[0]]} if partners else {}),
        data=cells_at(e.data, e.feature_columns, rows, features),
        value=values.flatten(),
        std_error=np.full(values.size, np.nan) if e.std_errors is None else e.std_errors.flatten(),
    )


def importance(explanation: Explanation, by: Any) -> pd.Series | pd.DataFrame:
    sizes = np.abs(by_output(explanation, explanation.without_interactions().values)).mean(axis=2)
    features = pd.Index(explanation.feature_names, name="feature")
    if by is None:
        means = sizes.mean(axis=0) if len(sizes) else np.nan
        return pd.Series(means, features, name="importance")
    labels = cohort_labels(explanation, by)
    codes, levels = categories(labels)
    table = pd.DataFrame(sizes, columns=features).groupby(codes).mean().T
    return table.set_axis(pd.Index(levels, name=labels.name, tupleize_cols=False), axis=1)


def cohort_labels(explanation: Explanation, by: Any) -> pd.Series:
    """A label per row, from the name of a feature or column, or from the labels themselves."""
    e = explanation
    if np.isscalar(by):
        table = table_of(e.data)
        if str(by) in e.feature_names:
            return e.feature_data(e.feature_names.index(str(by)))
        known = table.names if table.labels or e.feature_columns else []
        if str(by) in known:
            return table.column(known.index(str(by))).rename(str(by))
        raise ValueError(
            f"by={by!r} is no column of this explanation. Pass a label per row, or one of "
            f"{listing(dict.fromkeys([*e.feature_names, *known]))}."
        )
    if isinstance(by, pd.Series):
        return along_rows(e, by, "labels in by=")
    if np.ndim(by) != 1 or len(by) != len(e):
        raise ValueError(
            f"by must name a column or have a label for each of the {len(e)} rows; got shape "
            f"{np.shape(by)}."
        )
    return pd.Series(by if isinstance(by, pd.Categorical | pd.Index) else list(by))
