"""CatBoost's models, read from their binary form.

Labels are read as their hashes. A counter on one column is a function of that hash, and so gets an
encoded column on which splits are numeric. Trees with counters on several columns are set apart.
"""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from skshapley.models.trees.building import (
    CATEGORICAL,
    NUMERIC,
    CategorySets,
    Nodes,
    build,
    refusal,
    starts_of,
)
from skshapley.models.trees.catboost_columns import (
    MISSING_TEXTS,
    Columns,
    LabelCounter,
    as_float32,
    label_hashes,
    unread_labels,
)
from skshapley.models.trees.catboost_combinations import read_combinations
from skshapley.models.trees.cbm import SavedModel, Split
from skshapley.models.trees.encoding import InputRules, Recoder
from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.tables import Table
from skshapley.utils.typing import Array

# A leaf that no training row reached gets this weight, so that every split has proportions.
_EMPTY_LEAF_WEIGHT = 1e-30
_FIRST_COUNTER_READING = 2


class _Tree(NamedTuple):
    """Nodes, numbered level by level."""

    split: Array  # a position in ``SavedModel.splits``; -1 at a leaf
    left: Array  # the right child comes next; -1 at a leaf
    leaf: Array  # a position in ``SavedModel.leaves``; ignored at a split


def read_catboost(model: Any, sample: Table) -> TreeEnsemble:
    """Read a model whose splits test numbers, categories, or counters of categories."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise refusal(model, "it splits on features derived from text or embeddings")
    saved = SavedModel(model._serialize_model())
    if not len(saved.sizes):
        raise refusal(model, "it holds no trees")
    name, columns = type(model).__name__, Columns(model, saved, sample)
    scale, bias = model.get_scale_and_bias()
    leaves = scale * saved.leaves
    trees, combined = _sort_trees(model, saved)

    nodes = _nodes(trees, columns, leaves)
    read = set(np.unique(nodes.feature[nodes.left >= 0]).tolist())
    labels = {j: label_hashes if j in read else unread_labels for j in columns.of_category.values()}
    # A hash needs float64, and the numbers beside it are then rounded by a recoder.
    dtype = np.float64 if labels else np.float32
    rules = InputRules(name, dtype, missing_texts=MISSING_TEXTS, labels=labels)
    ensemble = build(nodes, rules, np.zeros(leaves.shape[1]) + bias, np.float64)
    if not combined.any():
        return ensemble
    levels = np.split(saved.tree_splits, starts_of(saved.sizes)[1:])
    splits = [[saved.splits[i] for i in levels[t].tolist()] for t in np.flatnonzero(combined)]
    own_leaves = leaves[np.repeat(combined, 1 << saved.sizes)]
    return replace(ensemble, combinations=read_combinations(name, columns, splits, own_leaves))


def _sort_trees(model: Any, saved: SavedModel) -> tuple[list[_Tree], Array]:
    """The trees without combinations, and which of all trees have some."""
    combines = [s.kind == "counter" and saved.counters[s.feature].combines for s in saved.splits]
    is_combination = np.array([*combines, False])[saved.tree_splits]
    combined = np.zeros(len(saved.sizes), dtype=bool)
    if len(saved.steps):
        if (is_combination & saved.steps.any(axis=1)).any():
            raise refusal(
                model,
                "its trees are not symmetric and split on combinations of columns, which training "
                "with max_ctr_complexity=1 avoids",
            )
        return [_uneven(saved, root) for root in starts_of(saved.sizes).tolist()], combined
    combined[np.repeat(np.arange(len(combined)), saved.sizes)[is_combination]] = True
    places = np.c_[saved.sizes, starts_of(saved.sizes), starts_of(1 << saved.sizes)]
    return [_symmetric(saved, *place) for place in places[~combined].tolist()], combined


def _symmetric(saved: SavedModel, depth: int, first_split: int, first_leaf: int) -> _Tree:
    """Split ``i`` sets bit ``i`` of the leaf's number, so the last split is the root."""
    height, left, leaf = _full_tree(depth)
    by_height = np.append(-1, saved.tree_splits[first_split : first_split + depth])
    return _Tree(by_height[height], left, first_leaf + leaf)


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    height = np.repeat(np.arange(depth, -1, -1), 1 << np.arange(depth + 1))
    node = np.arange(len(height))
    return height, np.where(height > 0, 2 * node + 1, -1), (node - len(node) // 2).clip(0)


def _uneven(saved: SavedModel, root: int) -> _Tree:
    """A saved node holds the value of a child that is a leaf, which a step of 0 leads to."""
    queue, nodes = [(root, False)], []
    for at, stays in queue:  # grows as it is read
        steps = saved.steps[at].tolist()
        if stays or not any(steps):
            nodes.append((-1, -1, saved.node_leaves[at]))
        else:
            nodes.append((saved.tree_splits[at], len(queue), 0))
            queue += [(at + step, step == 0) for step in steps]
    return _Tree(*np.array(nodes, dtype=np.int64).T)


def _nodes(trees: list[_Tree], columns: Columns, leaves: Array) -> Nodes:
    if not trees:  # all have combinations
        trees, leaves = [_Tree(*np.array([[-1], [-1], [0]]))], np.zeros_like(leaves[:1])
    sizes = np.array([len(tree.left) for tree in trees])
    split, left, leaf = map(np.concatenate, zip(*trees, strict=True))
    used, test = np.unique(split, return_inverse=True)  # -1, for the leaves, comes first
    tests = [_read_split(columns, columns.saved.splits[i]) for i in used[1:].tolist()]
    feature, reading, number, missing_left = np.array([(0, NUMERIC, 0, 0), *tests]).T[:, test]
    one_hot = np.flatnonzero(reading == CATEGORICAL)
    weights = columns.saved.leaf_weights
    weights = weights[leaf] if len(weights) else np.full(len(leaf), np.nan)
    return Nodes(
        sizes=sizes,
        left=left,
        right=left + 1,
        feature=feature,
        threshold=number,
        missing_left=missing_left,
        cover=_add_upwards(np.maximum(weights, _EMPTY_LEAF_WEIGHT), left, sizes),
        value=leaves[leaf],
        reading=reading.astype(np.int64),
        sets=CategorySets(one_hot, number[one_hot], listed_go_left=False),
        recoders=_recoders(columns.saved),
    )


def _read_split(columns: Columns, split: Split) -> tuple[float, ...]:
    """The column, the reading, the threshold or the hash, and whether NaN goes left."""
    if split.kind == "float":
        nan_is_high = columns.saved.floats[split.feature].nan_is_high
        return columns.of_float(split.feature), NUMERIC, split.border, not nan_is_high
    if split.kind == "one_hot":
        return columns.of_category[split.feature], CATEGORICAL, split.border % 2**32, True
    reading = _FIRST_COUNTER_READING + split.feature
    return columns.of_counter(split.feature), reading, split.border, True


def _recoders(saved: SavedModel) -> dict[int, Recoder]:
    recoders: dict[int, Recoder] = {NUMERIC: as_float32} if saved.categories else {}
    for reading, counter in enumerate(saved.counters, _FIRST_COUNTER_READING):
        if not counter.combines:
            recoders[reading] = LabelCounter.of(counter)
    return recoders


def _add_upwards(weights: Array, left: Array, sizes: Array) -> Array:
    """Give each split the sum of its leaves' weights."""
    roots = starts_of(sizes)
    child, levels = left + np.repeat(roots, sizes), [roots[left[roots] >= 0]]
    while len(levels[-1]):
        below = np.concatenate([child[levels[-1]], child[levels[-1]] + 1])
        levels.append(below[left[below] >= 0])
    for splits in reversed(levels):
        weights[splits] = weights[child[splits]] + weights[child[splits] + 1]
    return weights
