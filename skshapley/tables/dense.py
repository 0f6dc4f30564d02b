"""NumPy arrays."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from skshapley.tables.base import Mixer, Table
from skshapley.tables.casting import cast_column, cast_numbers, first_stranger
from skshapley.tables.cells import families_in
from skshapley.utils.typing import Array


def blend(masks: Array, present: Array, absent: Array) -> Array:
    """``np.where(masks, present, absent)`` for one dtype, without a branch per cell."""
    dtype = present.dtype
    if dtype.kind not in "fiubmM" or dtype.itemsize > 8:
        return np.where(masks, present, absent)
    bits = np.dtype(f"u{dtype.itemsize}")
    mixed = present.view(bits) ^ absent.view(bits)
    mixed *= masks
    mixed ^= absent.view(bits)
    return mixed.view(dtype)


def matrix_of(table: Table) -> Array:
    """The numbers of any table as a dense array, as integers if all are."""
    if table.is_matrix:
        return table.native if isinstance(table, DenseTable) else table.native.toarray()
    numbers = table.to_float()
    if (np.abs(numbers) >= 2**53).any():  # which floats may have rounded
        columns = [table.cells(j) for j in range(table.n_columns)]
        if all(families_in(column) == {int} and not column.hasnans for column in columns):
            return np.column_stack([column.tolist() for column in columns])
    return numbers


class DenseTable(Table):
    """A two-dimensional NumPy array of any dtype."""

    @property
    def is_matrix(self) -> bool:
        return self.native.dtype.kind in "fiub"

    def column(self, j: int) -> pd.Series:
        return pd.Series(self.native[:, j]).infer_objects()

    def cells(self, j: int) -> pd.Series:
        cells = self.native[:, j]
        return pd.Series(cells, dtype=object if cells.dtype.kind == "O" else None)

    def with_column(self, j: int, cells: pd.Series) -> Self:
        copy = self.native.astype(object)
        copy[:, j] = cells.to_numpy(dtype=object)
        return type(self)(copy)

    def to_float(self, columns: Sequence[int] | Array | None = None) -> Array:
        if not self.is_matrix:
            return super().to_float(columns)
        return (self.native if columns is None else self.native[:, columns]).astype(np.float64)

    def _codes(self, j: int) -> Array:
        if self.native.dtype not in (np.float64, np.float32, np.int64):
            return super()._codes(j)
        return pd.factorize(self.native[:, j], sort=True)[0]  # a Series would take as long again

    def differs_from_first(self) -> Array:
        if not self.is_matrix:
            return super().differs_from_first()
        cells, first = self.native, self.native[0]
        return (cells != first) & ~(np.isnan(cells) & np.isnan(first))

    def conform(self, other: Table) -> Self:
        if self.is_matrix:
            return type(self)(cast_numbers(matrix_of(other), self.native.dtype))
        if isinstance(other, type(self)) and other.native.dtype.kind == self.native.dtype.kind:
            return other
        cells = np.empty((len(other), self.n_columns), dtype=object)
        for j in range(self.n_columns):
            column = other.cells(j)
            if self.native.dtype.kind == "O":
                column = cast_column(column, self.column_type(j))
            elif self.native.dtype.kind == "U" and families_in(column) - {str}:
                raise self.column_type(j).misfit(first_stranger(column, {str}))
            cells[:, j] = column.to_numpy(dtype=object)
        return type(self)(cells)

    def stack(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.native, other.native]))

    def mixer(self, references: Self) -> Mixer:
        dtype = np.result_type(self.native, references.native)
        present = np.ascontiguousarray(self.native, dtype=dtype)

        def mix(rows: Array, chosen: Array, masks: Array) -> Array:
            absent = references.native[chosen].astype(dtype, copy=False)
            return blend(masks, present[rows, None], absent).reshape(-1, self.n_columns)

        return mix

    def pairwise_mixer(self) -> Mixer:
        cells = np.ascontiguousarray(self.native)
        return lambda first, second, masks: blend(masks, cells[first], cells[second])

    def with_numbers(self, numbers: Array) -> Self:
        dtype = self.native.dtype if self.native.dtype.kind == "f" else np.float64
        return type(self)(numbers.astype(dtype, copy=False))
