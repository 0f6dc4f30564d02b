"""Category labels and codes, as each library matches them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skshapley.tables import Table
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.tables.pandas_frame import PandasTable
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
