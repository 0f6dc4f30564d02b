"""Turning a model's input, labels and all, into the numbers that its splits compare."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skshapley.tables import Table
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.tables.pandas_frame import PandasTable
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array


def category_columns(table: Table) -> list[int]:
    """The positions of a frame's columns that have a category dtype."""
    if isinstance(table, PandasTable):
        return [j for j, dtype in enumerate(table.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    if isinstance(table, NarwhalsTable):
        dtypes = nw.from_native(table.native, eager_only=True).schema.values()
        return [j for j, dtype in enumerate(dtypes) if dtype in (nw.Categorical, nw.Enum)]
    return []


def factorize(table: Table, j: int) -> tuple[Array, list[Any]]:
    """Each cell's position among a column's labels, -1 where missing, and those labels.

    The labels of a category column are its categories, in order and whether used or not.
    """
    native = table.native
    cells: Any = native[:, j] if isinstance(native, np.ndarray) else table.column(j)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.array.codes, cells.dtype.categories.tolist()
    positions, labels = pd.factorize(cells)
    return positions, labels.tolist()


def spread(codes: list[float], positions: Array, missing: float = np.nan) -> Array:
    """Give each cell the code of its label; ``positions`` comes from ``factorize``."""
    return np.array([*codes, missing], dtype=np.float64)[positions]


@dataclass(frozen=True)
class KnownLabels:
    """Codes by label, NaN for an unseen one. A dict, as a pandas Index is not thread-safe."""

    codes: Mapping[Any, int]

    @classmethod
    def in_order(cls, labels: Any) -> Self:
        return cls({label: code for code, label in enumerate(labels)})

    def __call__(self, table: Table, j: int) -> Array:
        positions, labels = factorize(table, j)
        codes = spread([self.codes.get(label, np.nan) for label in labels], positions)
        if None in self.codes:  # to scikit-learn, None is a label and only NaN is missing
            gaps = np.flatnonzero(positions < 0)
            if not isinstance(table, NarwhalsTable):
                cells = table.native.iloc[gaps, j] if table.labels else table.native[gaps, j]
                gaps = gaps[np.array([cell is None for cell in cells], dtype=bool)]
            codes[gaps] = self.codes[None]
        return codes


def own_codes(table: Table, j: int) -> Array:
    """The codes of the frame itself, for models that stored no labels."""
    positions, _ = factorize(table, j)
    return np.where(positions < 0, np.nan, positions)


@dataclass(frozen=True)
class CodeSlots:
    """Number from 0 the codes that some split lists. All other codes share the slot after them."""

    listed: Array  # sorted float64
    lowest: float  # fractions are truncated, but a number below this one is no code at all

    def __call__(self, numbers: Array) -> Array:
        codes = np.trunc(numbers)
        slots = self.listed.searchsorted(codes)
        found = (np.append(self.listed, np.nan)[slots] == codes) & (numbers >= self.lowest)
        return np.where(found, slots, np.where(np.isnan(numbers), np.nan, len(self.listed)))


# Turning a model's input into the numbers that its splits compare.


# (table, column position) -> the library's code for each label as float64, NaN where missing.
LabelReader: TypeAlias = Callable[[Table, int], Array]
# One column of the library's numbers -> one encoded column.
Recoder: TypeAlias = Callable[[Array], Array]

# Up to this size, casting a whole frame costs less than selecting some of its columns.
_SMALL_FRAME_CELLS = 1 << 14


@dataclass(frozen=True)
class InputRules:
    """How one trained model reads its input."""

    model_name: str
    dtype: Any  # what numbers are rounded to
    allow_nan: bool = True
    allow_infinity: bool = True
    allow_sparse_nan: bool = True
    absent: float | None = 0.0  # an absent sparse entry; None if sparse input is rejected
    missing: float = np.nan  # a number that also counts as missing
    missing_texts: tuple[str, ...] = ()  # what counts as missing among numbers written as text
    float32_kinds: str = ""  # NumPy arrays of these dtype kinds are rounded to float32 first
    labels: Mapping[int, LabelReader] = field(default_factory=dict)  # by input column


@dataclass(frozen=True)
class Encoder:
    """Read the ``columns`` that trees use, lay them out as encoded columns, and recode some."""

    rules: InputRules
    columns: Array  # sorted and distinct input columns
    layout: Array  # for each encoded column, a position in ``columns``
    recoders: Mapping[int, Recoder]  # by encoded column

    def __call__(self, table: Table) -> Array:
        with np.errstate(over="ignore"):  # what float32 cannot hold is infinite to the library too
            if isinstance(table, SparseTable):
                numbers = self._read_sparse(table)
            else:
                numbers = self._read_dense(table)
        for j, read_labels in self.rules.labels.items():
            codes = read_labels(table, j)  # even if no tree uses them, since it may reject some
            if j in self._places:
                numbers[:, self._places[j]] = codes
        if not self._is_in_order:
            numbers = numbers[:, self.layout]
        for place, recode in self.recoders.items():
            numbers[:, place] = recode(numbers[:, place])
        return numbers

    @cached_property
    def _is_in_order(self) -> bool:
        return np.array_equal(self.layout, np.arange(len(self.columns)))

    @cached_property
    def _places(self) -> dict[int, int]:
        return {j: place for place, j in enumerate(self.columns.tolist())}

    @cached_property
    def _holds_numbers(self) -> Array:
        return np.array([j not in self.rules.labels for j in self._places], dtype=bool)

    def _read_dense(self, table: Table) -> Array:
        rules = self.rules
        used = self.columns[self._holds_numbers] if rules.labels else self.columns
        if rules.allow_nan and rules.allow_infinity:
            numbers = _cast(table, used, rules)
        else:
            checked = np.arange(table.n_columns)
            if rules.labels:
                checked = np.delete(checked, list(rules.labels))
            numbers = _cast(table, checked, rules)
            self._check(numbers, checked, table, rules.allow_nan)
            if len(used) < len(checked):
                numbers = numbers[:, checked.searchsorted(used)]
        self._mark_missing(numbers)
        if len(used) == len(self.columns):
            return numbers
        widened = np.empty((len(table), len(self.columns)), rules.dtype, order="F")
        widened[:, self._holds_numbers] = numbers
        return widened

    def _read_sparse(self, table: Table) -> Array:
        rules, matrix = self.rules, table.native
        if rules.absent is None:
            raise TypeError(f"{rules.model_name} does not accept sparse input. Pass X.toarray().")
        entries = matrix.data.astype(rules.dtype)
        self._check(entries, matrix.indices, table, rules.allow_nan and rules.allow_sparse_nan)
        self._mark_missing(entries)
        numbers = np.full((len(table), len(self.columns)), rules.absent, rules.dtype)
        if len(self.columns):
            places = self.columns.searchsorted(matrix.indices)
            used = self.columns.take(places, mode="clip") == matrix.indices
            rows = np.repeat(np.arange(len(table)), np.diff(matrix.indptr))
            numbers[rows[used], places[used]] = entries[used]
        return numbers

    def _mark_missing(self, numbers: Array) -> None:
        marker = self.rules.missing
        if marker == marker:
            numbers[numbers == self.rules.dtype(marker)] = np.nan

    def _check(self, numbers: Array, columns: Array, table: Table, allow_nan: bool) -> None:
        """Raise for what the library rejects; ``columns`` labels the last axis of ``numbers``."""
        if np.isfinite(numbers).all():
            return
        for allowed, find, problem in (
            (allow_nan, np.isnan, "NaN"),
            (self.rules.allow_infinity, np.isinf, "infinity or a value too large for float32"),
        ):
            if not allowed and (found := find(numbers)).any():
                name = table.names[columns[np.nonzero(found)[-1][0]]]
                raise ValueError(
                    f"Column {name!r} contains {problem}, which this {self.rules.model_name} "
                    "does not accept. Replace those values, or drop their rows."
                )


def _cast(table: Table, columns: Array, rules: InputRules) -> Array:
    """A new array that holds some columns, given in order, as the library rounds them."""
    native, everything = table.native, len(columns) == table.n_columns
    if isinstance(native, np.ndarray):
        chosen = native if everything else native[:, columns]
        if native.dtype.kind not in "fiub":
            chosen = _parsed(table, columns, rules)
        if native.dtype.kind in rules.float32_kinds:
            chosen = chosen.astype(np.float32)
        return chosen.astype(rules.dtype, copy=chosen is native)
    if isinstance(table, PandasTable):
        dtypes = table.dtypes
        plain = [isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes]
        if all(plain) and (everything or len(table) * len(dtypes) <= _SMALL_FRAME_CELLS):
            numbers = native.to_numpy(dtype=rules.dtype, copy=everything)
            return numbers if everything else numbers[:, columns]
        if all(plain[j] for j in columns.tolist()):
            return native.take(columns, axis=1).to_numpy(dtype=rules.dtype, copy=True)
    elif isinstance(table, NarwhalsTable) and len(columns):
        frame = nw.from_native(native, eager_only=True)
        frame = frame if everything else frame[:, columns.tolist()]
        if all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.values()):
            return frame.to_numpy().astype(rules.dtype)
    return _parsed(table, columns, rules).astype(rules.dtype, copy=False)


def _parsed(table: Table, columns: Array, rules: InputRules) -> Array:
    try:
        return table.to_float(columns.tolist())
    except ValueError:
        if not rules.missing_texts:
            raise
    cells = table.to_pandas().iloc[:, columns].astype(object)
    return PandasTable(cells.mask(cells.isin(rules.missing_texts))).to_float()
