"""LightGBM's wrappers and ``Booster``, read from the saved text; its JSON writes inf as 1e300."""

import re
from typing import Any

import numpy as np

from skshapley.tables import Table
from skshapley.tables.pandas_frame import PandasTable
from skshapley.tables.sparse import SparseTable
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.readers.encoding import (
    InputRules,
    KnownLabels,
    LabelReader,
    category_columns,
    own_codes,
)
from skshapley.trees.readers.nodes import (
    CATEGORICAL,
    NUMERIC,
    CategorySets,
    Nodes,
    build,
    check_width,
    refusal,
    set_bits,
    starts_of,
)
from skshapley.utils.typing import Array

_ZERO_AS_MISSING = 2  # a reading
# What a split counts as missing: bits 2 and 3 of its decision_type.
_NOTHING_MISSING, _ZERO_MISSING = 0, 1
_NEARLY_ZERO = float(np.float32(1e-35))


def read_lightgbm(model: Any, sample: Table) -> TreeEnsemble:
    """Read the trees that the model's own ``predict`` uses; a random forest's are averaged."""
    booster = getattr(model, "booster_", model)
    if booster is not model and model.get_params().get("pred_early_stop"):
        raise refusal(model, "pred_early_stop makes the number of trees depend on the row")
    text = booster.model_to_string().partition("\nend of trees")[0]
    if "\nis_linear=1" in text:
        raise refusal(model, "linear_tree=True puts linear models in its leaves")
    if "\nTree=" not in text:
        raise refusal(model, "it was trained for no rounds and holds no trees")
    check_width(model, sample, booster.num_feature())

    n_leaves, n_outputs = _numbers(text, "num_leaves"), booster.num_model_per_iteration()
    n_averaged = len(n_leaves) // n_outputs if "\naverage_output\n" in text else 1
    rules = InputRules(
        type(model).__name__,
        np.float64,
        float32_kinds="iuO" if booster is model else "iu",  # wrappers turn objects into float64
        labels=_label_readers(model, booster.pandas_categorical, sample),
    )
    nodes = _nodes(text, n_leaves, n_averaged, is_sparse=isinstance(sample, SparseTable))
    first_output = np.arange(len(n_leaves)) % n_outputs
    return build(nodes, rules, np.zeros(n_outputs), np.float64, first_output)


def _numbers(text: str, key: str, dtype: Any = np.int64) -> Array:
    """The numbers on every tree's line for a key, one tree after the other."""
    lines = " ".join(re.findall(f"\n{key}=(.*)", text)).strip()
    return np.fromstring(lines, dtype, sep=" ") if lines else np.zeros(0, dtype)


def _nodes(text: str, n_leaves: Array, n_averaged: int, *, is_sparse: bool) -> Nodes:
    """Lay each tree out as its splits, then its leaves."""
    n_splits = n_leaves - 1
    is_split = np.repeat(np.tile([True, False], len(n_leaves)), np.c_[n_splits, n_leaves].ravel())
    first_leaf = np.repeat(n_splits, n_splits)

    def merged(at_splits: Any, at_leaves: Any, dtype: Any = np.int64) -> Array:
        cells = np.empty(len(is_split), dtype)
        cells[is_split], cells[~is_split] = at_splits, at_leaves
        return cells

    def children(key: str) -> Array:
        child = _numbers(text, key)
        return merged(np.where(child < 0, first_leaf + ~child, child), -1)

    decision, threshold = _numbers(text, "decision_type"), _numbers(text, "threshold", float)
    categorical, missing = (decision & 1) != 0, (decision >> 2) & 3
    # Where nothing is missing, NaN is compared as 0. At a categorical split it goes right.
    missing_left = np.where(missing == _NOTHING_MISSING, threshold >= 0, (decision & 2) != 0)
    reading = np.select(
        [categorical, missing == _ZERO_MISSING], [CATEGORICAL, _ZERO_AS_MISSING], NUMERIC
    )
    sets = None
    if categorical.any():
        tree = np.repeat(np.arange(len(n_leaves)), n_splits)[categorical]
        which = starts_of(_numbers(text, "num_cat"))[tree] + threshold[categorical].astype(int)
        sets = _category_sets(text, np.flatnonzero(is_split)[categorical], which)
    return Nodes(
        sizes=n_splits + n_leaves,
        left=children("left_child"),
        right=children("right_child"),
        feature=merged(_numbers(text, "split_feature"), 0),
        threshold=merged(threshold if is_sparse else _around_zero(threshold), 0, float),
        missing_left=merged(missing_left & ~categorical, False, bool),
        cover=merged(_numbers(text, "internal_count"), _leaf_counts(text), float),
        value=merged(0, _numbers(text, "leaf_value", float) / n_averaged, float)[:, None],
        reading=merged(reading, NUMERIC),
        sets=sets,
        recoders={_ZERO_AS_MISSING: _zero_as_missing},
    )


def _leaf_counts(text: str) -> Array:
    """Up to version 4.5 a tree of one leaf has no count. Its weight plays no part."""
    return _numbers(text.replace("\nleaf_count=\n", "\nleaf_count=1\n"), "leaf_count")


def _around_zero(threshold: Array) -> Array:
    """Dense input that is nearly zero is read as zero, so no threshold may lie among it."""
    edge = np.where(threshold < 0, np.nextafter(-_NEARLY_ZERO, -1), _NEARLY_ZERO)
    return np.where(np.abs(threshold) <= _NEARLY_ZERO, edge, threshold)


def _zero_as_missing(numbers: Array) -> Array:
    return np.where(np.abs(numbers) <= _NEARLY_ZERO, np.nan, numbers)


def _category_sets(text: str, nodes: Array, which: Array) -> CategorySets:
    """``which`` numbers each node's bitset among those of all trees."""
    steps = np.diff(_numbers(text, "cat_boundaries"))
    n_words = steps[steps > 0]  # the boundaries fall back to 0 with each tree
    first_bit, bits = 32 * starts_of(n_words), set_bits(_numbers(text, "cat_threshold"))
    bitset = first_bit.searchsorted(bits, side="right") - 1
    owner = np.empty(len(n_words), dtype=np.int64)
    owner[which] = nodes
    return CategorySets(owner[bitset], bits - first_bit[bitset], True, lowest=-1.0)


def _label_readers(model: Any, stored: Any, sample: Table) -> dict[int, LabelReader]:
    """Stored labels belong to a frame's category columns in order, whatever their names."""
    columns = category_columns(sample)
    if stored is None or not isinstance(sample, PandasTable):
        return dict.fromkeys(columns, own_codes)
    if len(columns) != len(stored):
        raise ValueError(
            f"X has {len(columns)} columns of dtype category, but {type(model).__name__} was "
            f"trained on {len(stored)}. Give the columns the dtypes that they had in training."
        )
    return {j: KnownLabels.in_order(labels) for j, labels in zip(columns, stored, strict=True)}
