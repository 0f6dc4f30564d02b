"""polars frames, and other eager frames that narwhals can read."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skshapley.tables.base import Mixer, Table
from skshapley.tables.casting import first_stranger, read_times
from skshapley.tables.cells import families_in, kind, objects, sorted_codes
from skshapley.utils.typing import Array


class NarwhalsTable(Table):
    """An eager data frame other than pandas'."""

    @cached_property
    def _frame(self) -> Any:
        return nw.from_native(self.native, eager_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.native,)

    @cached_property
    def labels(self) -> list[Any]:
        return self._frame.columns

    @cached_property
    def dtypes(self) -> list[Any]:
        return self._frame.schema.dtypes()

    @cached_property
    def _native_dtypes(self) -> list[Any]:
        """narwhals' dtypes hide some of pyarrow's differences, such as the width of offsets."""
        return self.native.schema.types if self._backend.is_pyarrow() else self.native.dtypes

    def _is_alike(self, other: Table) -> TypeGuard["NarwhalsTable"]:
        return isinstance(other, NarwhalsTable) and other._backend == self._backend

    def other_dtypes(self, other: Table) -> list[int]:
        if not self._is_alike(other):
            return list(range(self.n_columns))
        return [j for j, own in enumerate(self._native_dtypes) if own != other._native_dtypes[j]]

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self._frame[rows].to_native())

    def take_columns(self, columns: Sequence[int] | Array) -> Self:
        return type(self)(self._frame.select([self.labels[j] for j in columns]).to_native())

    def copy(self) -> Self:
        return type(self)(self._frame.clone().to_native())

    def detached(self) -> Self:
        # Slices share their buffers, and text shares its dictionary even once it is gathered.
        columns = list(self._frame[np.arange(len(self))].iter_columns())
        for j, series in enumerate(columns):
            if _is_text(series.dtype) or series.dtype.is_nested() or series.dtype == nw.Unknown:
                anew = nw.new_series(series.name, series.to_list(), backend=self._backend)
                columns[j] = self._like(j, anew)
        return self._assemble(dict(zip(self.labels, columns, strict=True)))

    def column(self, j: int) -> pd.Series:
        series = self._frame[:, int(j)]
        if series.dtype == nw.Enum:
            return pd.Series(pd.Categorical(series.to_list(), list(series.dtype.categories)))
        if series.dtype == nw.Categorical:
            return pd.Series(series.to_list(), dtype="category")
        if series.dtype == nw.Boolean and series.null_count():
            return pd.Series(series.to_list(), dtype="boolean")
        if series.dtype in (nw.Int128, nw.UInt128):  # which NumPy lacks
            return pd.Series(series.to_list())
        if series.dtype.is_nested() or series.dtype == nw.Unknown:
            return objects(series.to_list())
        if series.dtype == nw.Datetime and series.dtype.time_zone:
            times = pd.Series(series.to_numpy())
            return pd.to_datetime(times, utc=True).dt.tz_convert(series.dtype.time_zone)
        return pd.Series(series.to_numpy())

    def cells(self, j: int) -> pd.Series:
        series = self._frame[:, int(j)]
        is_null = series.dtype == nw.Unknown and series.null_count() == len(series)
        if is_null or _is_text(series.dtype):
            labels = objects(series.to_list())  # of any type, in pyarrow's dictionaries
            return labels.astype("string") if families_in(labels) <= {str} else labels
        if series.dtype.is_integer() and series.null_count():
            signed = series.dtype.is_signed_integer()
            return pd.Series(series.to_list(), dtype="Int64" if signed else "UInt64")
        return self.column(j)

    def _codes(self, j: int) -> Array:
        series = self._frame[:, int(j)]
        codes = sorted_codes(self.cells(j) if series.dtype.is_integer() else self.column(j))
        if series.dtype.is_float() and series.null_count():  # NaN is a value here, unlike null
            return np.where(series.is_nan().fill_null(False).to_numpy(), codes.max() + 1, codes)
        return codes

    def with_column(self, j: int, cells: pd.Series) -> Self:
        return type(self)(self._frame.with_columns(self._series(j, cells)).to_native())

    def with_cells(self, columns: list[list[Any]]) -> Self | None:
        """A frame with these labels, of plain text and numbers; None if there are other cells."""
        series = {}
        for j, (name, cells) in enumerate(zip(self.labels, columns, strict=True)):
            present = [cell for cell in cells if cell is not None]
            given = set(map(type, present))
            if given and given <= {int, float} and all(abs(cell) < 2**53 for cell in present):
                number = int if given == {int} and not self.dtypes[j].is_float() else float
                cells = [cell if cell is None else number(cell) for cell in cells]
            elif given not in ({str}, {bool}, set()):
                return None
            series[name] = nw.new_series(name, cells, backend=self._backend)
            if not given:
                series[name] = self._like(j, series[name])
        return self._assemble(series)

    def conform(self, other: Table) -> Self:
        given = (
            list(other._frame.iter_columns()) if self._is_alike(other) else [None] * self.n_columns
        )
        differing = self.other_dtypes(other)
        if not differing and other.labels == self.labels:
            return type(self)(other.native)
        for j in differing:
            given[j] = self._cast(j, other.cells(j), given[j])
        return self._assemble(dict(zip(self.labels, given, strict=True)))

    @property
    def _backend(self) -> Any:
        return self._frame.implementation

    def _cast(self, j: int, cells: pd.Series, series: Any) -> Any:
        """Cast cells to column ``j``'s dtype, or keep a wider one. ``series`` may hold them too."""
        dtype, target = self.dtypes[j], self.column_type(j)
        if dtype == nw.Date or dtype == nw.Datetime:
            cells, series = read_times(cells, target, getattr(dtype, "time_zone", None)), None
        expected: set[type] = {float} if _is_number(dtype) else target.families
        if not expected and _is_text(dtype):
            expected = {str}
        if expected and not set(map(kind, families_in(cells))) <= set(map(kind, expected)):
            raise target.misfit(first_stranger(cells, expected))
        with suppress(Exception):  # each backend has its own exception types
            series = self._series(j, cells) if series is None else series
            narrow = self._like(j, series)
            if _keeps_cells(narrow, series):
                return narrow
        if series is not None and (dtype.is_temporal() or _is_int64(series.dtype, dtype)):
            return series
        if _is_number(dtype):
            with suppress(OverflowError):
                return self._series(j, _floats(cells))
        known = set(dtype.categories) if dtype == nw.Enum else set()
        raise target.misfit(next(c for c in cells.dropna() if not known or c not in known))

    def _like(self, j: int, series: Any) -> Any:
        native, dtype = series.to_native(), self._native_dtypes[j]
        if self._backend.is_pyarrow() and self.dtypes[j] == nw.Categorical:
            native = native.cast(dtype.value_type).dictionary_encode()
        return nw.from_native(native.cast(dtype), series_only=True).alias(series.name)

    def _series(self, j: int, cells: pd.Series) -> Any:
        """A pandas column in this backend, with its gaps as this table's column ``j`` has them."""
        name, own = self.labels[j], self._frame[:, j]
        if cells.dtype.kind == "M" and (zone := cells.dt.tz) is not None:
            instants = self._series(j, cells.dt.tz_convert(None))
            return instants.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
        if cells.dtype.kind in "mM" and cells.dt.unit == "s":  # which polars lacks
            cells = cells.dt.as_unit("ms")
        uses_nan = own.dtype.is_float() and not own.null_count() and bool(own.is_nan().any())
        needs_nulls = cells.dtype.kind == "f" and cells.hasnans and not uses_nan
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O" and not needs_nulls:
            return nw.new_series(name, cells.to_numpy(), backend=self._backend)
        gap = np.nan if uses_nan else None
        plain = [gap if lacks else cell for cell, lacks in zip(cells, cells.isna(), strict=True)]
        if families_in(cells) <= {bool, int, float} and (uses_nan or float in families_in(cells)):
            plain = [cell if cell is None else float(cell) for cell in plain]
        return nw.new_series(name, plain, backend=self._backend)

    def stack(self, other: Self) -> Self:
        top, bottom = self, other
        for j in self.other_dtypes(other):
            ours, theirs = self.dtypes[j], other.dtypes[j]
            dtype = theirs if theirs.is_temporal() or _is_int64(theirs, ours) else nw.Float64
            top, bottom = top._widened(j, dtype), bottom._widened(j, dtype)
        return type(self)(nw.concat([top._frame, bottom._frame]).to_native())

    def _widened(self, j: int, dtype: Any) -> Self:
        if dtype == nw.Float64 and self.dtypes[j].is_integer():  # pyarrow refuses to round
            return self.with_column(j, _floats(self.cells(j)))
        return type(self)(self._frame.with_columns(self._frame[:, j].cast(dtype)).to_native())

    def mixer(self, references: Self) -> Mixer:
        mix = references.stack(self).pairwise_mixer()
        return lambda rows, chosen, masks: mix(rows[:, None] + len(references), chosen, masks)

    def pairwise_mixer(self) -> Mixer:
        pool = list(self._frame.iter_columns())

        def mix(first: Array, second: Array, masks: Array) -> Any:
            step = first - second  # arithmetic, because a branch per cell is slow on random masks
            columns = {
                series.name: series[(second + step * masks[..., j]).ravel()]
                for j, series in enumerate(pool)
            }
            return self._assemble(columns).native

        return mix

    def with_numbers(self, numbers: Array) -> Self:
        return self._assemble(dict(zip(self.labels, numbers.T, strict=True)))

    def _assemble(self, columns: dict[str, Any]) -> Self:
        # Native series, because polars would need pyarrow to read narwhals' own.
        native = {name: nw.to_native(cells, pass_through=True) for name, cells in columns.items()}
        return type(self)(nw.from_dict(native, backend=self._backend).to_native())


def _is_text(dtype: Any) -> bool:
    return dtype in (nw.String, nw.Categorical, nw.Enum)


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def _is_int64(wide: Any, narrow: Any) -> bool:
    """Whether ``wide`` is Int64, and holds every integer of ``narrow``."""
    return wide == nw.Int64 and narrow.is_integer() and narrow != nw.UInt64


def _floats(cells: pd.Series) -> pd.Series:
    return cells.astype(object).where(cells.notna(), np.nan).astype(np.float64)


def _keeps_cells(narrow: Any, series: Any) -> bool:
    if narrow.null_count() != series.null_count():
        return False
    if _is_text(narrow.dtype) or series.null_count() == len(series):
        return True
    if narrow.dtype.is_nested():
        return narrow.to_list() == series.to_list()
    same = narrow.cast(series.dtype) == series
    if series.dtype.is_float():
        same = same | series.is_nan()
    return bool(same.fill_null(True).all())
