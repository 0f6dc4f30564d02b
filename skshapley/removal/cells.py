"""Tables of any dtypes as floats that can be compared."""

import numpy as np
import pandas as pd

from skshapley.removal.numbers import check_size, numeric_columns
from skshapley.tables import Table
from skshapley.utils.typing import Array


class Cells:
    """Reads numbers as they are, times as seconds, and anything else as the number of its category.

    A missing cell is NaN, and a category that the background lacks is -1.
    """

    def __init__(self, background: Table, removal: str) -> None:
        check_size(background, removal)
        self.removal = removal
        self.numeric = numeric_columns(background)
        self.origins = {}
        self.categories: dict[int, pd.Index] = {}
        for j in np.flatnonzero(~self.numeric).tolist():
            column = background.column(j)
            if column.dtype.kind in "mM" and column.notna().any():
                self.origins[j] = column.min()
            else:
                self.categories[j] = pd.Index(_keys(column).dropna().unique(), dtype=object)
        # Whether differences in the column mean something.
        self.ordered = ~np.isin(np.arange(background.n_columns), list(self.categories))
        self.background = self.read(background)

    def read(self, rows: Table) -> Array:
        """The rows, which the background has conformed, as float64."""
        check_size(rows, self.removal)
        cells = np.empty((len(rows), rows.n_columns))
        cells[:, self.numeric] = rows.to_float(np.flatnonzero(self.numeric).tolist())
        for j, origin in self.origins.items():
            seconds = (rows.column(j) - origin).dt.total_seconds()
            cells[:, j] = seconds.to_numpy(dtype=np.float64, na_value=np.nan)
        for j, categories in self.categories.items():
            keys = _keys(rows.column(j))
            codes = categories.get_indexer(pd.Index(keys, dtype=object))
            cells[:, j] = np.where(keys.isna(), np.nan, codes)
        return cells

    def measured(self, cells: Array) -> Array:
        """Which cells are finite numbers or times."""
        return self.ordered & np.isfinite(cells)

    def location_and_scale(self, weights: Array) -> tuple[Array, Array]:
        """The weighted mean and standard deviation of each column's measured cells, or zeros."""
        cells, measured = self.background, self.measured(self.background)
        shares = weights[:, None] * measured
        shares /= np.where(measured.any(axis=0), shares.sum(axis=0), 1)
        # Measured from a cell of the column, so that a constant one has a deviation of exactly 0.
        cells = np.where(measured, cells, 0)
        first = cells[measured.argmax(axis=0), np.arange(cells.shape[1])]
        offset = (shares * (cells - first)).sum(axis=0)
        return first + offset, np.sqrt((shares * (cells - first - offset) ** 2).sum(axis=0))


def equal(a: Array, b: Array) -> Array:
    """Elementwise equality, with NaN equal to NaN."""
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _keys(column: pd.Series) -> pd.Series:
    cells = column.astype(object)
    try:
        cells.unique()
    except TypeError:  # cells that cannot be hashed, such as lists
        return cells.map(lambda cell: cell if pd.api.types.is_hashable(cell) else repr(cell))
    return cells
