"""Weighted sums of ensembles, each of which keeps its own way of reading the input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skshapley.models.trees.building import starts_of
from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.tables import Table, as_table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class _SideBySide:
    encoders: tuple[Callable[[Table], Array], ...]

    def __call__(self, table: Table) -> Array:
        return np.hstack([encode(table) for encode in self.encoders])


@dataclass(frozen=True)
class _OnColumns:
    encode: Callable[[Table], Array]
    columns: Array

    def __call__(self, table: Table) -> Array:
        return self.encode(select_columns(table, self.columns))


def select_columns(table: Table, columns: Array) -> Table:
    """Columns as a bagging model hands them to a member: in an array or a sparse matrix."""
    cells = table.native if isinstance(table, SparseTable) else np.asarray(table.native)
    return as_table(cells[:, columns])


def on_columns(part: TreeEnsemble, columns: Array) -> TreeEnsemble:
    """The same trees, fed with a selection of a wider table's columns."""
    return replace(part, source=columns[part.source], encode=_OnColumns(part.encode, columns))


def weighted_sum(parts: Sequence[TreeEnsemble], weights: Array) -> TreeEnsemble:
    """Add up ensembles that have the same outputs and leaves of the same width."""

    def joined(name: str) -> Array:
        return np.concatenate([getattr(part, name) for part in parts])

    def shifted(name: str, target: str) -> Array:
        """Join positions in the arrays called ``target``; -1 stays."""
        shifts = starts_of([len(getattr(part, target)) for part in parts])
        positions = joined(name)
        shift = np.repeat(shifts, [len(getattr(part, name)) for part in parts])
        return np.where(positions < 0, -1, positions + shift)

    left = shifted("left", "left")
    return TreeEnsemble(
        roots=shifted("roots", "left"),
        left=left,
        right=shifted("right", "left"),
        column=np.where(left < 0, 0, shifted("column", "source")),
        threshold=joined("threshold"),
        missing_left=joined("missing_left"),
        category_set=shifted("category_set", "goes_left"),
        goes_left=joined("goes_left"),
        cover=joined("cover"),
        value=np.concatenate([w * part.value for w, part in zip(weights, parts, strict=True)]),
        first_output=joined("first_output"),
        intercept=weights @ np.array([part.intercept for part in parts]),
        source=joined("source"),
        encode=_SideBySide(tuple(part.encode for part in parts)),
        precision=max(part.precision for part in parts),
    )
