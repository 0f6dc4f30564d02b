"""From a library's nodes to a ``TreeEnsemble``, and weighted sums of those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.readers.encoding import CodeSlots, Encoder, InputRules, Recoder
from skshapley.utils.typing import Array

# The ways in which a split reads its column. Readers number further ones from 2.
NUMERIC, CATEGORICAL = 0, 1


@dataclass(frozen=True)
class CategorySets:
    """The codes that categorical splits list, as pairs of a node and a code."""

    node: Array
    code: Array
    listed_go_left: bool
    lowest: float = 0.0  # see CodeSlots


@dataclass(frozen=True)
class Nodes:
    """All trees' nodes, one tree after the other, each starting with its root."""

    sizes: Array  # nodes per tree
    left: Array  # position within the tree; negative at a leaf
    right: Array
    feature: Array  # input column
    threshold: Array
    missing_left: Array
    cover: Array
    value: Array  # (n_nodes, width)
    reading: Array | int = NUMERIC  # per node
    sets: CategorySets | None = None
    recoders: Mapping[int, Recoder] = field(default_factory=dict)  # by reading


def refusal(model: Any, cause: str) -> UnsupportedModelError:
    """The error for a model that is not a sum of trees with constant leaves."""
    return UnsupportedModelError(
        f"{type(model).__name__} cannot be explained as a sum of trees: {cause}. "
        "Use KernelShapley, which needs only predictions."
    )


def check_width(model: Any, sample: Table, n_columns: int) -> None:
    """Raise unless the table has as many columns as the model was trained on."""
    if sample.n_columns != n_columns:
        raise ValueError(
            f"X has {sample.n_columns} features, but {type(model).__name__} is expecting "
            f"{n_columns} features as input. Pass the columns that it was trained on."
        )


def starts_of(sizes: Any) -> Array:
    """Where each of several consecutive runs begins."""
    return np.cumsum(sizes, dtype=np.int64) - sizes


def set_bits(words: Array) -> Array:
    """The positions of the set bits in consecutive 32-bit words, lowest bit first."""
    words = np.ravel(words)
    used = np.flatnonzero(words)  # sets of large codes are mostly empty words
    bits = np.flatnonzero(np.unpackbits(words[used].astype("<u4").view("u1"), bitorder="little"))
    return 32 * used[bits >> 5] + (bits & 31)


def build(
    nodes: Nodes, rules: InputRules, intercept: Any, precision: Any, first_output: Any = 0
) -> TreeEnsemble:
    """Link the trees and give each used pair of a column and a reading one encoded column.

    ``precision`` is the float type in which the library adds up its trees.
    """
    roots = starts_of(nodes.sizes)
    shift, splits = np.repeat(roots, nodes.sizes), nodes.left >= 0
    n_readings = int(np.max(nodes.reading)) + 1
    keys = (nodes.feature.astype(np.int64) * n_readings + nodes.reading)[splits]
    is_used = np.bincount(keys) > 0
    column = np.zeros(len(splits), dtype=np.int64)
    column[splits] = (np.cumsum(is_used) - 1)[keys]
    source, reading = np.divmod(np.flatnonzero(is_used), n_readings)

    categorical = splits & (nodes.reading == CATEGORICAL)
    category_set, goes_left, recoders = _tabulate(nodes.sets, categorical, column, len(source))
    for kind, recode in nodes.recoders.items():
        recoders.update(dict.fromkeys(np.flatnonzero(reading == kind).tolist(), recode))
    columns, layout = np.unique(source, return_inverse=True)
    return TreeEnsemble(
        roots=roots,
        left=np.where(splits, nodes.left + shift, -1),
        right=np.where(splits, nodes.right + shift, -1),
        column=column,
        threshold=np.where(splits & ~categorical, nodes.threshold, 0).astype(
            np.float64, copy=False
        ),
        missing_left=nodes.missing_left.astype(bool),
        category_set=category_set,
        goes_left=goes_left,
        cover=nodes.cover.astype(np.float64),
        value=np.where(splits[:, None], 0, nodes.value).astype(np.float64, copy=False),
        first_output=np.zeros_like(roots) + first_output,
        intercept=np.array(intercept, dtype=np.float64).ravel(),
        source=source,
        encode=Encoder(rules, columns, layout, recoders),
        precision=float(np.finfo(precision).eps),
    )


def _tabulate(
    sets: CategorySets | None, categorical: Array, column: Array, n_encoded: int
) -> tuple[Array, Array, dict[int, Recoder]]:
    """Write one row of ``goes_left`` per categorical split, over the slots of its column."""
    category_set = np.full(len(column), -1, dtype=np.int64)
    if sets is None or not categorical.any():
        return category_set, np.zeros(0, dtype=bool), {}
    live = categorical[sets.node]  # pruning leaves the sets of former splits behind
    node, code = sets.node[live], sets.code[live].astype(np.int64)
    span = int(code.max(initial=0)) + 1
    pairs, pair = np.unique(column[node] * span + code, return_inverse=True)
    counts = np.bincount(pairs // span, minlength=n_encoded)
    first_pair = starts_of(counts)

    widths = counts[column[categorical]] + 1
    category_set[categorical] = starts_of(widths)
    goes_left = np.full(widths.sum(), not sets.listed_go_left)
    goes_left[category_set[node] + pair - first_pair[column[node]]] = sets.listed_go_left
    listed = np.split((pairs % span).astype(np.float64), first_pair[1:])
    encoded = np.unique(column[categorical]).tolist()
    return category_set, goes_left, {j: CodeSlots(listed[j], sets.lowest) for j in encoded}


# Weighted sums of ensembles, each of which keeps its own way of reading the input.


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
