"""pandas frames, handled natively so that categories, nullable dtypes and odd labels survive."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from skshapley.tables.base import Mixer, Table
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

    def column(self, j: int) -> pd.Series:
        return self.native.iloc[:, j]

    def to_pandas(self) -> pd.DataFrame:
        return self.native

    def to_float(self, columns: Sequence[int] | Array | None = None) -> Array:
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in self.dtypes):
            return super().to_float(columns)
        numbers = self.native.to_numpy(dtype=np.float64, copy=columns is None)
        return numbers if columns is None else numbers[:, columns]

    def conform(self, other: Table) -> Self:
        if isinstance(other, type(self)) and _same_dtypes(self.dtypes, other.dtypes):
            if other.labels == self.labels:
                return other
            return type(self)(other.native.set_axis(self.native.columns, axis=1))
        columns = [
            _conform_column(other.column(j), dtype, self.labels[j])
            for j, dtype in enumerate(self.dtypes)
        ]
        return type(self)(self._assemble([column.array for column in columns], other.index))

    def stack(self, other: Self) -> Self:
        if _same_dtypes(self.dtypes, other.dtypes):
            return type(self)(pd.concat([self.native, other.native], ignore_index=True))
        pairs = ((self.column(j), other.column(j)) for j in range(self.n_columns))
        return type(self)(self._assemble([_stack_columns(*pair).array for pair in pairs]))

    def mixer(self, references: Self) -> Mixer:
        pool, n_references = references.stack(self), len(references)
        by_dtype, others = defaultdict(list), {}
        for j, dtype in enumerate(pool.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind != "O":
                by_dtype[dtype].append(j)
            else:
                others[j] = pool.column(j).array
        blocks = [(js, pool.native.iloc[:, js].to_numpy().T) for js in by_dtype.values()]

        def mix(rows: Array, chosen: Array, masks: Array) -> pd.DataFrame:
            masks, rows = np.moveaxis(masks, 2, 0), rows[:, None] + n_references
            columns = {
                j: cells.take(np.where(masks[j], rows, chosen).ravel())
                for j, cells in others.items()
            }
            for js, cells in blocks:
                mixed = blend(
                    np.ascontiguousarray(masks[js]), cells.take(rows, 1), cells.take([chosen], 1)
                ).reshape(len(js), -1)
                if len(js) == self.n_columns:
                    return pd.DataFrame(mixed.T, columns=self.native.columns, copy=False)
                columns.update(zip(js, mixed, strict=True))
            return self._assemble([columns[j] for j in range(self.n_columns)])

        return mix

    def with_numbers(self, numbers: Array) -> Self:
        return type(self)(pd.DataFrame(numbers, columns=self.native.columns, copy=False))

    def _assemble(self, arrays: list[Any], index: pd.Index | None = None) -> pd.DataFrame:
        # pandas would turn an object array of text into its string dtype.
        columns = (
            pd.Series(np.asarray(cells), dtype=object, copy=False) if _is_object(cells) else cells
            for cells in arrays
        )
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        frame.columns = self.native.columns
        if index is not None:
            frame.index = index
        return frame


def _is_object(cells: Any) -> bool:
    return cells.dtype.name == "object"


def _same_dtypes(ours: list[Any], theirs: list[Any]) -> bool:
    # Unordered categories compare equal in any order, but some models read their codes.
    return all(
        a == b and (not isinstance(a, pd.CategoricalDtype) or a.categories.equals(b.categories))
        for a, b in zip(ours, theirs, strict=True)
    )


def _conform_column(column: pd.Series, dtype: Any, label: Any) -> pd.Series:
    """Cast to the background's dtype where no value changes; categories are matched by label."""
    if _same_dtypes([dtype], [column.dtype]):
        return column
    cells = column.astype(object).where(column.notna(), np.nan)
    if isinstance(dtype, pd.CategoricalDtype):
        unseen = [cell for cell in cells.dropna().unique() if cell not in dtype.categories]
        categories = dtype.categories.append(pd.Index(unseen)) if unseen else dtype.categories
        codes = categories.get_indexer(pd.Index(cells, dtype=object))
        return pd.Series(pd.Categorical.from_codes(codes, categories, dtype.ordered))
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        cast = cells.astype(dtype)
        kept = cast.notna().to_numpy()
        if (kept == cells.notna()).all() and (cast[kept].astype(object) == cells[kept]).all():
            return cast
    inferred = cells.infer_objects()
    if is_numeric_dtype(dtype) and (is_numeric_dtype(inferred) or column.dtype.kind == "b"):
        return cells.astype(np.float64)
    if dtype.kind in "mM" and inferred.dtype.kind == dtype.kind:
        return inferred
    raise ValueError(
        f"Column {label!r} has dtype {column.dtype}, but it had dtype {dtype} in fit, and its "
        "values do not convert. Give the column the same dtype in fit and here."
    )


def _stack_columns(top: pd.Series, bottom: pd.Series) -> pd.Series:
    if isinstance(top.dtype, pd.CategoricalDtype):
        top = top.cat.set_categories(bottom.cat.categories)  # conforming only appends categories
    elif top.dtype != bottom.dtype and is_numeric_dtype(top) and is_numeric_dtype(bottom):
        top, bottom = top.astype(np.float64), bottom.astype(np.float64)
    return pd.concat([top, bottom], ignore_index=True)
