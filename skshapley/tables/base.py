"""The operations that every kind of table offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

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

    def take(self, rows: slice | Array) -> Self:
        """Select rows by position. A slice may share memory with this table."""
        return type(self)(self.native[rows])

    def copy(self) -> Self:
        return type(self)(self.native.copy())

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
            raise type(error)(
                f"Column {self.names[j]!r} has dtype {self.column(j).dtype}, but numbers are "
                f"needed here ({error}). Encode the column as numbers."
            ) from error

    def codes(self) -> Array:
        """Integers that are equal where cells are, NaN included, and ignore the order of rows."""
        return np.column_stack([_sorted_codes(self.column(j)) for j in range(self.n_columns)])

    def distinct(self) -> tuple[Array, Array]:
        """Return one position per distinct row, sorted by content, and each row's place there."""
        codes = self.codes()
        order = np.lexsort(codes.T[::-1])
        starts = np.r_[True, (codes[order[1:]] != codes[order[:-1]]).any(axis=1)]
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
        """Put ``other`` in this table's container and, where nothing is lost, its dtypes."""

    @abstractmethod
    def stack(self, other: Self) -> Self:
        """These rows, then those of a conformed table, in dtypes that hold both."""

    @abstractmethod
    def mixer(self, references: Self) -> Mixer:
        """Prepare to mix these rows, which ``references`` has conformed, with the references."""

    @abstractmethod
    def with_numbers(self, numbers: Array) -> Self:
        """A table with this container and these labels that holds the float matrix given."""


def _sorted_codes(column: pd.Series) -> Array:
    try:
        return pd.factorize(column, sort=True)[0]
    except TypeError:  # cells that cannot be hashed or ordered, such as lists
        return pd.factorize(column.map(repr), sort=True)[0]
