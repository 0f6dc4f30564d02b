"""What the cells of a column are, and which of them are the same."""

import datetime as dt
import sys
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral, Number
from typing import Any

import numpy as np
import pandas as pd

from skshapley.utils.typing import Array

_FAMILIES: dict[type, Any] = {
    str: str,
    bool: bool | np.bool_,
    dt.timedelta: dt.timedelta | np.timedelta64,  # before int, which NumPy's is
    int: Integral,
    float: float | np.floating,
    dt.datetime: dt.datetime | np.datetime64,
}
_KINDS: dict[str, Any] = {
    "text": str,
    "numbers": Number,
    "times": dt.date,
    "durations": dt.timedelta,
    "other objects": object,
}


class ColumnType:
    """A column of the background, as what other cells are cast to."""

    def __init__(self, label: Any, cells: pd.Series) -> None:
        self.label, self.cells, self.dtype = label, cells, cells.dtype
        self.holds_objects = cells.dtype == object

    @cached_property
    def families(self) -> set[type]:
        return families_in(self.cells)

    @cached_property
    def gaps(self) -> list[Any]:
        """One of each missing value that occurs; encoders tell None from NaN."""
        by_type = {type(gap): gap for gap in self.cells[self.cells.isna()]}
        return list({family(of): gap for of, gap in by_type.items()}.values())

    @property
    def holds_dates(self) -> bool:
        """Whether these are Python's dates, for which pandas has no dtype."""
        return self.holds_objects and self.families == {dt.date}

    @cached_property
    def code_of(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.dtype.categories)}

    @cached_property
    def of_categories(self) -> "ColumnType":
        categories = self.dtype.categories
        return ColumnType(self.label, pd.Series(categories, dtype=categories.dtype))

    def misfit(self, cell: Any) -> ValueError:
        """The error for a cell that this column cannot hold."""
        held = " and ".join(sorted(set(map(kind, self.families)))) or "only missing values"
        shown = repr(cell.item() if isinstance(cell, np.number | np.bool_) else cell)[:60]
        advice = " Read codes as text, as with read_csv(dtype=str)." if held == "text" else ""
        if held == "numbers" and isinstance(cell, dict | list | set):  # in scikit-learn's words
            advice = " The argument must be a string or a number."
        return _Misfit(
            f"Column {self.label!r} had {held} (dtype {self.dtype}) in fit, and the value {shown} "
            f"does not convert. Give the column the same dtype in fit and here.{advice}"
        )


class _Misfit(TypeError, ValueError):
    """A cell of the wrong type or value."""


def family(of: type) -> type:
    """The Python type that NumPy's and pandas' scalars stand for."""
    if of in _FAMILIES or of is type(pd.NaT):
        return of
    return next((plain for plain, kinds in _FAMILIES.items() if issubclass(of, kinds)), of)


def kind(of: type) -> str:
    """In words, the types among which a cast can keep a value."""
    return next(name for name, types in _KINDS.items() if issubclass(family(of), types))


def families(cells: Iterable[Any]) -> set[type]:
    return {family(of) for of in set(map(type, cells))}


def families_in(column: pd.Series) -> set[type]:
    """The families of the cells that are not missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return families(column.dtype.categories if column.notna().any() else [])
    cells = column.array[~pd.isna(column.array)]
    return families(np.asarray(cells) if column.dtype == object else cells[:1])


def objects(cells: Iterable[Any]) -> pd.Series:
    """A column of these very cells, which pandas would otherwise convert or unpack."""
    return pd.Series(np.fromiter(cells, dtype=object), dtype=object, copy=False)


def sorted_codes(column: pd.Series) -> Array:
    """Integers in the order of the cells, equal where no model can tell them apart.

    Missing cells get -1, unless they are of a second type.
    """
    try:
        codes = pd.factorize(column, sort=True)[0]
    except (TypeError, NotImplementedError):  # cells that cannot be hashed or ordered
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            return pd.factorize(objects(map(repr, column)), sort=True)[0]
    if column.dtype != object:
        return codes
    cells, missing = column.to_numpy(), codes < 0
    if len(families(cells[missing])) < 2 and len(families(cells[~missing])) < 2:
        return codes
    # pandas merges None with NaN, and 1 with 1.0 and True.
    name_of = {of: family(of).__name__ for of in set(map(type, cells))}
    types, names = pd.factorize(objects(name_of[type(cell)] for cell in cells), sort=True)
    return np.unique(codes * len(names) + types, return_inverse=True)[1] - int(missing.any())
