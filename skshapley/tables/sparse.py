"""SciPy sparse matrices. A stored zero and an absent entry stay apart: XGBoost tells them apart."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.tables.base import Mixer, Table
from skshapley.tables.casting import cast_numbers
from skshapley.tables.dense import matrix_of
from skshapley.utils.typing import Array


class SparseTable(Table):
    """A CSR matrix or array in canonical format."""

    @property
    def is_matrix(self) -> bool:
        return True

    def column(self, j: int) -> pd.Series:
        return pd.Series(self.native[:, [j]].toarray()[:, 0])

    def to_float(self, columns: Sequence[int] | Array | None = None) -> Array:
        chosen = self.native if columns is None else self.native[:, columns]
        return chosen.astype(np.float64).toarray()

    def _sparse_codes(self) -> Any:
        codes = np.unique(self.native.data, return_inverse=True)[1] + 1
        return sparse.csr_array((codes, self.native.indices, self.native.indptr), self.native.shape)

    def codes(self) -> Array:
        return self._sparse_codes().toarray()

    def distinct(self) -> tuple[Array, Array]:
        codes = self._sparse_codes()
        entries = np.column_stack([codes.indices, codes.data])
        keys = [entries[start:stop].tobytes() for start, stop in pairwise(codes.indptr)]
        _, first, place = np.unique(np.array(keys, object), return_index=True, return_inverse=True)
        return first, place

    def differs_from_first(self) -> Any:
        codes = self._sparse_codes()
        return codes != codes[np.zeros(len(self), dtype=np.intp)]

    def conform(self, other: Table) -> Self:
        cells = type(self.native)(
            other.native if isinstance(other, SparseTable) else matrix_of(other)
        )
        cells.data = cast_numbers(cells.data, self.native.dtype)  # of the new wrapper only
        return type(self)(cells)

    def stack(self, other: Self) -> Self:
        return type(self)(type(self.native)(sparse.vstack([self.native, other.native], "csr")))

    def mixer(self, references: Self) -> Mixer:
        def mix(rows: Array, chosen: Array, masks: Array) -> Any:
            masks = np.broadcast_to(masks, (len(rows), *masks.shape[1:]))
            present = self.native[np.repeat(rows, len(chosen))]
            absent = references.native[np.tile(chosen, len(rows))]
            return blend_entries(present, absent, lambda i, j: masks[*np.divmod(i, len(chosen)), j])

        return mix

    def pairwise_mixer(self) -> Mixer:
        def mix(first: Array, second: Array, masks: Array) -> Any:
            return blend_entries(self.native[first], self.native[second], lambda i, j: masks[i, j])

        return mix

    def with_numbers(self, numbers: Array) -> Self:
        return type(self)(type(self.native)(numbers))


def blend_entries(present: Any, absent: Any, is_present: Callable[[Array, Array], Array]) -> Any:
    """The entries of ``present`` at the rows and columns that are so, and else of ``absent``."""
    entries = []
    for cells, wanted in ((present.tocoo(), True), (absent.tocoo(), False)):
        keep = is_present(cells.row, cells.col) == wanted
        entries.append((cells.data[keep], cells.row[keep], cells.col[keep]))
    data, row, column = map(np.concatenate, zip(*entries, strict=True))
    return type(present)((data, (row, column)), shape=present.shape)
