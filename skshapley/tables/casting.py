"""Casting one column to the type that it has in the background, with every value kept.

Cells that the dtype cannot hold come back in a wider one, and cells of another kind raise.
Whether the model minds a wider dtype is for ``admitting`` to find out.
"""

import datetime as dt
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from skshapley.tables.cells import ColumnType, families_in, kind, objects
from skshapley.utils.typing import Array

_CAST_ERRORS = (TypeError, ValueError, OverflowError, NotImplementedError)


def same_dtype(a: Any, b: Any) -> bool:
    # Unordered categories compare equal in any order, but some models read their codes.
    if isinstance(a, pd.CategoricalDtype):
        return a is b or (a == b and a.categories.equals(b.categories))
    return bool(a == b)


def zone_of(dtype: Any) -> Any:
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)


def exactly(numbers: Array, dtype: Any) -> Array | None:
    """The numbers in this dtype, or None if that changes any of them."""
    with suppress(*_CAST_ERRORS), np.errstate(all="ignore"):
        cast = numbers.astype(dtype)
        # Both ways, since comparing rounds large integers, and casting back undoes a wrap-around.
        if (cast == numbers).all() and (cast.astype(numbers.dtype) == numbers).all():
            return cast
    return None


def cast_numbers(numbers: Array, dtype: np.dtype) -> Array:
    """An array's numbers in the dtype of a background array, or in one that holds both."""
    if numbers.dtype == dtype or numbers.dtype.kind == dtype.kind == "f":
        return numbers
    # LightGBM reads an array of integers through float32, so large ones are other numbers to it.
    if (numbers.dtype.kind == "f") != (dtype.kind == "f") and (np.abs(numbers) > 2**24).any():
        return numbers
    cast = exactly(numbers, dtype)
    return numbers.astype(np.result_type(numbers, dtype), copy=False) if cast is None else cast


def cast_column(column: pd.Series, target: ColumnType) -> pd.Series:
    """The column as ``target`` has it; categories are matched by label. The index is not kept."""
    dtype = target.dtype
    if same_dtype(dtype, column.dtype):
        return column
    if isinstance(dtype, pd.CategoricalDtype):
        return _to_categories(column, target)
    if target.holds_objects:
        return to_objects(column, target)
    if dtype.kind in "fiub":
        return _to_numbers(column, target)
    if dtype.kind == "M":
        column = read_times(column, target, zone_of(dtype))
    cast = _with_cells_kept(column, dtype)
    if cast is not None:
        return cast
    inferred = column if dtype.kind == "M" else _as_objects(column).infer_objects()
    if dtype.kind in "mM" and inferred.dtype.kind == dtype.kind:  # of a finer resolution
        return inferred
    raise target.misfit(first_stranger(column, target.families))


def first_stranger(column: pd.Series, expected: set[type]) -> Any:
    """The first cell of another kind than these types, or else the first."""
    cells, kinds = column.dropna().astype(object), set(map(kind, expected))
    return next((cell for cell in cells if kind(type(cell)) not in kinds), next(iter(cells), None))


def _as_objects(column: pd.Series, gap: Any = np.nan) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):  # whose integers a gap would make floats
        cells = objects([*column.dtype.categories, gap]).to_numpy()[column.cat.codes]
    else:
        cells = column.astype(object).to_numpy(copy=True)
    cells[column.isna().to_numpy()] = gap
    return pd.Series(cells, dtype=object, copy=False)


def _with_cells_kept(column: pd.Series, dtype: Any) -> pd.Series | None:
    present = column.notna().to_numpy()
    with suppress(*_CAST_ERRORS):
        if column.dtype.kind == "M" and not isinstance(dtype, pd.ArrowDtype):
            cast = column.astype(dtype)
            return cast if (cast.array == column.array)[present].all() else None
        cells = _as_objects(column)
        if present.any() or isinstance(dtype, np.dtype):
            cast = cells.astype(dtype)
        else:
            cast = pd.Series([None] * len(cells), dtype=dtype)
        back = cast.astype(column.dtype) if column.dtype.kind == "M" else cast
        kept = back[present].tolist() == cells[present].tolist()
        if kept and (cast.notna().to_numpy() == present).all():
            return cast
    return None


def _to_numbers(column: pd.Series, target: ColumnType) -> pd.Series:
    dtype, present = target.dtype, column.notna().to_numpy()
    if column.dtype.kind in "fiub":
        numbers = column.array[present].to_numpy()
    else:
        if any(kind(found) != "numbers" for found in families_in(column)):
            raise target.misfit(first_stranger(column, {float}))
        numbers = _as_objects(column).to_numpy()[present]
    choices = []
    if present.all() or dtype.kind == "f" or not isinstance(dtype, np.dtype):
        choices.append(dtype)
    if present.all() and dtype.kind != "f" and isinstance(dtype, np.dtype):
        choices.append(np.dtype(np.int64))
    for choice in choices:
        cast = exactly(numbers, getattr(choice, "numpy_dtype", choice.type))
        if cast is not None:
            return _with_gaps(cast, present, choice)
    try:
        return _with_gaps(numbers.astype(np.float64), present, np.float64)
    except _CAST_ERRORS as error:  # complex, or beyond any float
        raise target.misfit(max(numbers, key=abs)) from error


def _with_gaps(numbers: Array, present: Array, dtype: Any) -> pd.Series:
    cells = np.zeros(len(present), numbers.dtype)
    cells[present] = numbers
    column = pd.Series(cells, dtype=dtype, copy=False)
    return column if present.all() else column.mask(~present)


def read_times(column: pd.Series, target: ColumnType, zone: Any) -> pd.Series:
    """Times, dates or ISO 8601 text as pandas times in this zone."""
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        aware = {zone_of(column.dtype) is not None} if column.notna().any() else set()
        times = column
    else:
        stamps = [
            cell if cell is None else _time(cell, target) for cell in _as_objects(column, None)
        ]
        aware = {stamp.tzinfo is not None for stamp in stamps if stamp is not None}
        times = objects(stamps)
    if aware - {zone is not None}:
        given, fitted = ("has", "none") if zone is None else ("lacks", f"the zone {zone}")
        raise ValueError(
            f"Column {target.label!r} {given} a time zone, but it had {fitted} in fit. Say which "
            "local time is meant with dt.tz_localize or dt.tz_convert."
        )
    return pd.to_datetime(times, utc=True).dt.tz_convert(zone)


def _time(cell: Any, target: ColumnType) -> pd.Timestamp:
    with suppress(ValueError):
        if isinstance(cell, str):
            dt.datetime.fromisoformat(cell)  # pandas would guess at "1/2/2024", and take "now"
        if isinstance(cell, str | dt.date | np.datetime64):
            return pd.Timestamp(cell)
    raise target.misfit(cell)


def _to_categories(column: pd.Series, target: ColumnType) -> pd.Series:
    categories = target.dtype.categories
    try:
        codes, found = pd.factorize(_as_objects(column))
    except TypeError as error:  # cells that cannot be hashed
        raise target.misfit(first_stranger(column, target.families)) from error
    labels = objects(found)
    if set(map(kind, families_in(labels))) <= set(map(kind, target.of_categories.families)):
        labels = cast_column(labels, target.of_categories)
    places = categories.astype(object).get_indexer(pd.Index(labels, dtype=object))
    unseen = places < 0
    if not unseen.any():
        dtype = target.dtype
    else:
        places[unseen] = len(categories) + np.arange(unseen.sum())
        extended = categories.append(pd.Index(labels[unseen], dtype=labels.dtype))
        if categories.dtype == object:
            extended = extended.astype(object)
        dtype = pd.CategoricalDtype(extended, target.dtype.ordered)
    return pd.Series(pd.Categorical.from_codes(np.append(places, -1)[codes], dtype=dtype))


def to_objects(column: pd.Series, target: ColumnType) -> pd.Series:
    """Other dtypes have one missing value and one type of number; use the background's."""
    gap = target.gaps[0] if len(target.gaps) == 1 else np.nan
    present, given = column.notna().to_numpy(), families_in(column)
    cells = _as_objects(column, gap).to_numpy(copy=True)
    wanted = next(iter(target.families)) if len(target.families) == 1 else None
    if wanted in (bool, int, float) and given <= {bool, int, float} and given != {wanted}:
        cells[present] = [_as_type(cell, wanted) for cell in cells[present]]
    elif target.holds_dates and given <= {str, dt.datetime}:
        times = read_times(column, target, None)[present]
        cells[present] = [time.date() if time == time.normalize() else time for time in times]
    return pd.Series(cells, dtype=object, copy=False)


def _as_type(number: Any, wanted: type) -> Any:
    return wanted(number) if np.isfinite(float(number)) and wanted(number) == number else number
