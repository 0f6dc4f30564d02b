"""Weighted sums of ensembles, each of which keeps its own way of reading the input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skshapley.models.trees.building import starts_of
from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.tables import Table
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class _SideBySide:
    encoders: tuple[Callable[[Table], Array], ...]

    def __call__(self, table: Table) -> Array:
        return np.hstack([encode(table) for encode in self.encoders])


def projected(trees: TreeEnsemble, matrix: Array) -> TreeEnsemble:
    """The trees whose outputs are these times ``matrix``, without those that then add nothing."""
    if np.array_equal(matrix, np.eye(len(matrix))):
        return trees
    firsts, kind = np.unique(trees.first_output, return_inverse=True)
    blocks = [matrix[first : first + trees.value.shape[1]] for first in firsts]
    used = [np.flatnonzero(block.any(axis=0)) for block in blocks]
    width = max([1, *(columns[-1] - columns[0] + 1 for columns in used if len(columns))])
    starts = np.array([min(c[0], matrix.shape[1] - width) if len(c) else -1 for c in used])
    kind_of_node = np.repeat(kind, np.diff(trees.roots, append=len(trees.left)))
    value = np.zeros((len(trees.left), width))
    for k in np.flatnonzero(starts >= 0):
        nodes = kind_of_node == k if len(firsts) > 1 else slice(None)
        value[nodes] = trees.value[nodes] @ blocks[k][:, starts[k] : starts[k] + width]
    kept = starts[kind] >= 0
    return replace(
        trees,
        roots=trees.roots[kept],
        value=value,
        first_output=starts[kind][kept],
        intercept=trees.intercept @ matrix,
    )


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
