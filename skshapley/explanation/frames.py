"""An explanation as tables: importance by cohort, and a line per value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skshapley.explanation.axes import by_output
from skshapley.explanation.cells import cells_at, is_all_numbers, table_of
from skshapley.explanation.selecting import along_rows
from skshapley.tables.cohorts import categories
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

_STORABLE = {"string", "bytes", "boolean", "integer", "floating", "decimal", "date", "empty"}


class MixedFrame(pd.DataFrame):
    """A frame with numbers and text in one column, which goes to Arrow's formats as text.

    Arrow gives each column one type, while a program needs each cell as it was.
    """

    @property
    def _constructor(self) -> type[MixedFrame]:
        return MixedFrame

    def __reduce_ex__(self, protocol: Any) -> Any:
        return pd.DataFrame, (pd.DataFrame(self),)  # pickles name no private class

    def _storable(self) -> pd.DataFrame:
        plain = pd.DataFrame(self).copy(deep=False)
        for j, (_, column) in enumerate(self.items()):
            if column.dtype == object and pd.api.types.infer_dtype(column) not in _STORABLE:
                plain.isetitem(j, column.map(str).where(column.notna(), None))
        return plain

    def to_parquet(self, *args: Any, **kwargs: Any) -> Any:
        return self._storable().to_parquet(*args, **kwargs)

    def to_feather(self, *args: Any, **kwargs: Any) -> Any:
        return self._storable().to_feather(*args, **kwargs)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._storable().__arrow_c_stream__(requested_schema)


def value_table(explanation: Explanation, rows: Array, outputs: Array, **columns: Any) -> Any:
    """A table of single values: the row's label, the output if there are several, and more."""
    first = {"row": explanation.index.to_flat_index().take(rows)}
    if explanation.output_names is not None:
        first["output"] = pd.Index(explanation.output_names).take(outputs)
    columns["data"] = pd.Series(columns["data"], dtype=object, copy=False).infer_objects().array
    # Decided by the table and not by the cells listed, so that batches can be joined.
    is_plain = not explanation.feature_columns and is_all_numbers(explanation.data)
    kind = pd.DataFrame if is_plain and first["row"].dtype != object else MixedFrame
    return kind(first | columns, copy=False)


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
