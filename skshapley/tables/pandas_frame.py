"""pandas frames, handled natively so that categories, nullable dtypes and odd labels survive."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from skshapley.tables.base import Mixer, Table
from skshapley.tables.casting import cast_column
from skshapley.tables.dense import blend
from skshapley.utils.typing import Array


class PandasTable(Table):
    """A pandas DataFrame with distinct column labels."""

    @cached_property
    def labels(self) -> list[Any]:
        return self.native.columns.tolist()

    @cached_property
    def dtypes(self) -> list[Any]:
        return self.native.dtypes.tolist()

    @property
    def index(self) -> pd.Index:
        return self.native.index

    def take(self, rows: slice | Array) -> Self:
        return type(self)(self.native.iloc[rows])

    def take_columns(self, columns: Sequence[int] | Array) -> Self:
        return type(self)(self.native.take(columns, axis=1))

    def detached(self) -> Self:
        frame = self.native.copy()
        frame.index = detached_index(self.index)
        for j, dtype in enumerate(self.dtypes):
            if isinstance(dtype, pd.CategoricalDtype):
                frame.isetitem(j, frame.iloc[:, j].array.remove_unused_categories())
            elif isinstance(dtype, pd.ArrowDtype):  # whose slices and dictionaries share buffers
                frame.isetitem(j, pd.array(self.column(j).tolist(), dtype=dtype))
        return type(self)(frame)

    def column(self, j: int) -> pd.Series:
        return self.native.iloc[:, j]

    def to_pandas(self) -> pd.DataFrame:
        return self.native

    def to_float(self, columns: Sequence[int] | Array | None = None) -> Array:
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in self.dtypes):
            return super().to_float(columns)
        numbers = self.native.to_numpy(dtype=np.float64, copy=columns is None)
        return numbers if columns is None else numbers[:, columns]

    def with_column(self, j: int, cells: pd.Series) -> Self:
        arrays = [(cells if k == j else self.column(k)).array for k in range(self.n_columns)]
        return type(self)(self.assemble(arrays, self.index))

    def conform(self, other: Table) -> Self:
        if isinstance(other, type(self)) and not self.other_dtypes(other):
            if other.labels == self.labels:
                return other
            return type(self)(other.native.set_axis(self.native.columns, axis=1))
        columns = [cast_column(other.cells(j), self.column_type(j)) for j in range(self.n_columns)]
        return type(self)(self.assemble([column.array for column in columns], other.index))

    def stack(self, other: Self) -> Self:
        if not self.other_dtypes(other):
            return type(self)(pd.concat([self.native, other.native], ignore_index=True))
        pairs = ((self.column(j), other.column(j)) for j in range(self.n_columns))
        return type(self)(self.assemble([_stack_columns(*pair).array for pair in pairs]))

    def mixer(self, references: Self) -> Mixer:
        mix = references.stack(self).pairwise_mixer()
        return lambda rows, chosen, masks: mix(rows[:, None] + len(references), chosen[None], masks)

    def pairwise_mixer(self) -> Mixer:
        by_dtype, others = defaultdict(list), {}
        for j, dtype in enumerate(self.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind != "O":
                by_dtype[dtype].append(j)
            else:
                others[j] = self.column(j).array
        blocks = [(js, self.native.iloc[:, js].to_numpy().T) for js in by_dtype.values()]

        def mix(first: Array, second: Array, masks: Array) -> pd.DataFrame:
            masks = np.moveaxis(masks, -1, 0)
            columns = {
                j: cells.take(np.where(masks[j], first, second).ravel())
                for j, cells in others.items()
            }
            for js, cells in blocks:
                mixed = blend(
                    np.ascontiguousarray(masks[js]), cells.take(first, 1), cells.take(second, 1)
                ).reshape(len(js), -1)
                if len(js) == self.n_columns:
                    return pd.DataFrame(mixed.T, columns=self.native.columns, copy=False)
                columns.update(zip(js, mixed, strict=True))
            return self.assemble([columns[j] for j in range(self.n_columns)])

        return mix

    def with_numbers(self, numbers: Array) -> Self:
        return type(self)(pd.DataFrame(numbers, columns=self.native.columns, copy=False))

    def assemble(self, arrays: list[Any], index: pd.Index | None = None) -> pd.DataFrame:
        """A frame with these labels, of one array per column."""
        index = pd.RangeIndex(len(arrays[0])) if index is None else index
        # pandas would turn an object array of text into its string dtype.
        columns = (
            pd.Series(np.asarray(cells), index, object, copy=False) if _is_object(cells) else cells
            for cells in arrays
        )
        frame = pd.DataFrame(dict(enumerate(columns)), index, copy=False)
        frame.columns = self.native.columns
        return frame


def detached_index(index: pd.Index) -> pd.Index:
    """The same labels, without the levels and categories of rows that are gone."""
    if isinstance(index, pd.MultiIndex):
        levels = [detached_index(index.get_level_values(k)) for k in range(index.nlevels)]
        return pd.MultiIndex.from_arrays(levels, names=index.names)
    if isinstance(index, pd.CategoricalIndex):
        return index.remove_unused_categories()
    return index.copy(deep=True)


def _is_object(cells: Any) -> bool:
    dtype = cells.dtype
    return dtype.kind == "O" and dtype.name == "object"


def _stack_columns(top: pd.Series, bottom: pd.Series) -> pd.Series:
    if isinstance(top.dtype, pd.CategoricalDtype):
        # Conforming only appends categories.
        top = pd.Series(pd.Categorical.from_codes(top.cat.codes, dtype=bottom.dtype))
    elif top.dtype != bottom.dtype and is_numeric_dtype(top) and is_numeric_dtype(bottom):
        plain = isinstance(top.dtype, np.dtype) and isinstance(bottom.dtype, np.dtype)
        dtype = np.result_type(top.dtype, bottom.dtype) if plain else np.float64
        top, bottom = top.astype(dtype), bottom.astype(dtype)
    elif top.dtype != bottom.dtype and top.dtype.kind in "mM":  # conforming only adds resolution
        top = top.astype(bottom.dtype)
    return pd.concat([top, bottom], ignore_index=True)
