"""polars frames, and other eager frames that narwhals can read."""

from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skshapley.tables.base import Mixer, Table
from skshapley.utils.typing import Array


class NarwhalsTable(Table):
    """An eager data frame other than pandas'."""

    @cached_property
    def _frame(self) -> Any:
        return nw.from_native(self.native, eager_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.native,)

    @property
    def labels(self) -> list[Any]:
        return self._frame.columns

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self._frame[rows].to_native())

    def copy(self) -> Self:
        return type(self)(self._frame.clone().to_native())

    def column(self, j: int) -> pd.Series:
        series = self._frame[:, int(j)]
        if series.dtype == nw.Enum:
            return pd.Series(pd.Categorical(series.to_list(), list(series.dtype.categories)))
        if series.dtype == nw.Categorical:
            return pd.Series(series.to_list(), dtype="category")
        if series.dtype == nw.Boolean and series.null_count():
            return pd.Series(series.to_list(), dtype="boolean")
        return pd.Series(series.to_numpy())

    def conform(self, other: Table) -> Self:
        columns = {}
        for j, (name, dtype) in enumerate(self._frame.schema.items()):
            if isinstance(other, NarwhalsTable):
                series = other._frame[:, j]
            else:
                series = self._series(name, other.column(j))
            columns[name] = _conform_column(series, dtype)
        return self._assemble(columns)

    def _series(self, name: str, column: pd.Series) -> Any:
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            cells: Any = column.to_numpy()
        else:
            cells = column.astype(object).where(column.notna(), None).tolist()
        return nw.new_series(name, cells, backend=self._frame.implementation)

    def stack(self, other: Self) -> Self:
        ours, theirs = self._frame.schema, other._frame.schema
        widen = [nw.col(name).cast(nw.Float64) for name in ours if ours[name] != theirs[name]]
        frames = [t._frame.with_columns(widen) if widen else t._frame for t in (self, other)]
        return type(self)(nw.concat(frames).to_native())

    def mixer(self, references: Self) -> Mixer:
        pool = list(references.stack(self)._frame.iter_columns())

        def mix(rows: Array, chosen: Array, masks: Array) -> Any:
            # Arithmetic, because a branch per cell is slow on random masks.
            step = rows[:, None] + len(references) - chosen
            columns = {
                series.name: series[(chosen + step * masks[:, :, j]).ravel()]
                for j, series in enumerate(pool)
            }
            return self._assemble(columns).native

        return mix

    def with_numbers(self, numbers: Array) -> Self:
        return self._assemble(dict(zip(self.labels, numbers.T, strict=True)))

    def _assemble(self, columns: dict[str, Any]) -> Self:
        # Native series, because polars would need pyarrow to read narwhals' own.
        native = {name: nw.to_native(cells, pass_through=True) for name, cells in columns.items()}
        return type(self)(nw.from_dict(native, backend=self._frame.implementation).to_native())


def _conform_column(series: Any, dtype: Any) -> Any:
    """Cast to the background's dtype where no value changes."""
    if series.dtype == dtype:
        return series
    problem = (
        f"Column {series.name!r} has dtype {series.dtype}, but it had dtype {dtype} in fit, and "
        "its values do not convert. Give the column the same dtype in fit and here."
    )
    numeric = [kind.is_numeric() or kind == nw.Boolean for kind in (series.dtype, dtype)]
    if numeric[0] != numeric[1] and series.null_count() < len(series):
        raise ValueError(problem)
    try:
        cast = series.cast(dtype)
    except Exception as error:  # each backend has its own exception types
        if all(numeric):
            return series
        raise ValueError(problem) from error
    if all(numeric) and not (cast.cast(series.dtype) == series).all():
        return series
    return cast
