"""NumPy arrays."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from skshapley.tables.base import Mixer, Table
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


class DenseTable(Table):
    """A two-dimensional NumPy array of any dtype."""

    @property
    def _is_numeric(self) -> bool:
        return self.native.dtype.kind in "fiub"

    def column(self, j: int) -> pd.Series:
        return pd.Series(self.native[:, j]).infer_objects()

    def to_float(self, columns: Sequence[int] | Array | None = None) -> Array:
        if not self._is_numeric:
            return super().to_float(columns)
        return (self.native if columns is None else self.native[:, columns]).astype(np.float64)

    def differs_from_first(self) -> Array:
        if not self._is_numeric:
            return super().differs_from_first()
        cells, first = self.native, self.native[0]
        return (cells != first) & ~(np.isnan(cells) & np.isnan(first))

    def conform(self, other: Table) -> Self:
        if isinstance(other, type(self)) and other._is_numeric == self._is_numeric:
            return other
        if self._is_numeric:
            return type(self)(other.to_float())
        return type(self)(other.to_pandas().to_numpy(dtype=object))

    def stack(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.native, other.native]))

    def mixer(self, references: Self) -> Mixer:
        dtype = np.result_type(self.native, references.native)
        present = np.ascontiguousarray(self.native, dtype=dtype)

        def mix(rows: Array, chosen: Array, masks: Array) -> Array:
            absent = references.native[chosen].astype(dtype, copy=False)
            return blend(masks, present[rows, None], absent).reshape(-1, self.n_columns)

        return mix

    def with_numbers(self, numbers: Array) -> Self:
        dtype = self.native.dtype if self.native.dtype.kind == "f" else np.float64
        return type(self)(numbers.astype(dtype, copy=False))
