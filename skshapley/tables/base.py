"""The operations that every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from skshapley.tables.casting import same_dtype
from skshapley.tables.cells import ColumnType, sorted_codes
from skshapley.utils.typing import Array

# (rows (g,), references (m,), masks (1 or g, m, n_columns)) -> g * m mixed rows, row-major, in the
# user's container. A cell comes from the row where the mask is true, else from the reference.
Mixer: TypeAlias = Callable[[Array, Array, Array], Any]

PROBE_ROWS = 256


class Table(ABC):
    """A read-only view of two-dimensional data; ``native`` is what the model receives."""

    def __init__(self, native: Any) -> None:
        self.native = native

    def __len__(self) -> int:
        return int(self.native.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.native.shape[1])

    @property
    def labels(self) -> list[Any] | None:
        """The column labels of a data frame."""
        return None

    @property
    def names(self) -> list[str]:
        """The labels as text, or scikit-learn's ``x0, x1, ...``."""
        labels = self.labels
        if labels is None:
            return [f"x{j}" for j in range(self.n_columns)]
        return [str(label) for label in labels]

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self))

    @property
    def is_matrix(self) -> bool:
        """Whether this is a dense or sparse array of numbers."""
        return False

    @cached_property
    def dtypes(self) -> list[Any]:
        """The container's own dtype of each column."""
        return [self.native.dtype] * self.n_columns

    @cached_property
    def object_columns(self) -> list[int]:
        """The columns whose dtype says nothing about their cells."""
        return [j for j, own in enumerate(self.dtypes) if isinstance(own, np.dtype) and own == "O"]

    @cached_property
    def verdicts(self) -> dict[Any, Any]:
        """For a background: what its model was seen to make of other dtypes and missing values."""
        return {}

    @cached_property
    def _column_types(self) -> dict[int, ColumnType]:
        return {}

    def column_type(self, j: int) -> ColumnType:
        if j not in self._column_types:
            label = self.labels[j] if self.labels else f"x{j}"
            self._column_types[j] = ColumnType(label, self.cells(j))
        return self._column_types[j]

    def other_dtypes(self, other: "Table") -> list[int]:
        """The columns that ``other`` holds in another dtype or container."""
        if type(other) is not type(self):
            return list(range(self.n_columns))
        pairs = enumerate(zip(self.dtypes, other.dtypes, strict=True))
        return [j for j, pair in pairs if not same_dtype(*pair)]

    def cells(self, j: int) -> pd.Series:
        """Like ``column``, but in a dtype that keeps every cell, however awkward that is."""
        return self.column(j)

    def with_column(self, j: int, cells: pd.Series) -> Self:
        """A copy with these cells, uncast, as column ``j``; for tables that are not matrices."""
        raise NotImplementedError

    def take(self, rows: slice | Array) -> Self:
        """Select rows by position. A slice may share memory with this table."""
        return type(self)(self.native[rows])

    def take_columns(self, columns: Sequence[int] | Array) -> Self:
        return type(self)(self.native[:, columns])

    def copy(self) -> Self:
        return type(self)(self.native.copy())

    def detached(self) -> Self:
        """A copy fit to be stored: it holds nothing of the table that these rows were cut from."""
        return self.copy()

    def probe_rows(self) -> Array:
        """Positions of a few hundred rows, spread evenly from the first to the last."""
        n_rows = len(self)
        if n_rows <= PROBE_ROWS:
            return np.arange(n_rows)
        return np.arange(PROBE_ROWS) * (n_rows - 1) // (PROBE_ROWS - 1)

    def to_pandas(self) -> pd.DataFrame:
        """The table as a dense pandas frame."""
        columns = dict(enumerate(map(self.column, range(self.n_columns))))
        return pd.DataFrame(columns).set_axis(self.labels or self.names, axis=1)

    def to_float(self, columns: Sequence[int] | Array | None = None) -> Array:
        """The given columns as dense float64, with NaN for every kind of missing value."""
        positions = range(self.n_columns) if columns is None else columns
        numbers = np.empty((len(positions), len(self))).T
        for place, j in enumerate(positions):
            numbers[:, place] = self._numbers(j)
        return numbers

    def _numbers(self, j: int) -> Array:
        column = self.column(j)
        try:
            if column.dtype.kind in "mM":
                raise TypeError("dates and durations are not numbers")
            if column.dtype.kind == "O":
                column = column.astype(object).where(column.notna(), np.nan)
            return column.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            cause = str(error).partition(":")[0]  # what follows is somebody's cell
            raise type(error)(
                f"Column {self.names[j]!r} has dtype {self.column(j).dtype}, but numbers are "
                f"needed here ({cause}). Encode the column as numbers."
            ) from None

    def codes(self) -> Array:
        """Integers that are equal where cells are, NaN included, and ignore the order of rows."""
        return np.column_stack([self._codes(j) for j in range(self.n_columns)])

    def _codes(self, j: int) -> Array:
        return sorted_codes(self.cells(j))

    def distinct(self) -> tuple[Array, Array]:
        """Return one position per distinct row, sorted by content, and each row's place there."""
        codes = np.array([self._codes(j) for j in range(self.n_columns)])
        order = np.lexsort(codes[::-1])
        starts = np.r_[True, np.diff(codes.take(order, axis=1)).any(axis=0)]
        place = np.empty(len(self), dtype=np.intp)
        place[order] = np.cumsum(starts) - 1
        return order[starts], place

    def differs_from_first(self) -> Any:
        """Which cells differ from the first row's, as a dense or sparse boolean matrix."""
        codes = self.codes()
        return codes != codes[0]

    @abstractmethod
    def column(self, j: int) -> pd.Series:
        """Column ``j`` as a pandas Series of the nearest dtype."""

    @abstractmethod
    def conform(self, other: "Table") -> Self:
        """Put ``other`` in this table's container and, where nothing is lost, its dtypes.

        The user's rows go through ``cast_and_check``, which also asks the model about the casts.
        """

    @abstractmethod
    def stack(self, other: Self) -> Self:
        """These rows, then those of a conformed table, in dtypes that hold both."""

    @abstractmethod
    def mixer(self, references: Self) -> Mixer:
        """Prepare to mix these rows, which ``references`` has conformed, with the references."""

    @abstractmethod
    def pairwise_mixer(self) -> Mixer:
        """Prepare to mix pairs of these rows: ``(first (h,), second (h,), masks (h, n_columns))``.

        A cell of row ``i`` comes from ``first[i]`` where the mask is true, else from ``second[i]``.
        """

    @abstractmethod
    def with_numbers(self, numbers: Array) -> Self:
        """A table with this container and these labels that holds the float matrix given."""
