"""CatBoost's models, read from their JSON export."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from skshapley.models.trees.building import (
    CATEGORICAL,
    NUMERIC,
    CategorySets,
    Nodes,
    build,
    check_width,
    refusal,
    starts_of,
)
from skshapley.models.trees.city_hash import city_hash
from skshapley.models.trees.encoding import InputRules
from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.models.trees.labels import factorize, spread
from skshapley.tables import Table
from skshapley.utils.typing import Array

_LOW_32_BITS = 0xFFFFFFFF
_LABEL_TYPES = (str, bytes, Integral, np.bool_)
# A leaf that no training row reached gets this weight, so that every split has proportions.
_EMPTY_LEAF_WEIGHT = 1e-30


class _Tree(NamedTuple):
    splits: list[Any]  # as exported
    split: Array  # per node, a position in ``splits``; 0 at a leaf
    left: Array  # the right child comes next; -1 at a leaf
    cover: Array
    value: Array


def read_catboost(model: Any, sample: Table) -> TreeEnsemble:
    """Read a model whose splits test numbers, or one category each."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise refusal(model, "it splits on features derived from text or embeddings")
    document = _export(model)
    trees = [_symmetric(tree) for tree in document.get("oblivious_trees") or []]
    trees += [_nested(tree) for tree in document.get("trees") or []]
    if not trees:
        raise refusal(model, "it holds no trees")
    splits = [split for tree in trees for split in tree.splits]
    if any(split["split_type"] not in ("FloatFeature", "OneHotFeature") for split in splits):
        raise refusal(
            model,
            "it splits on target statistics of categories, which training with a larger "
            "one_hot_max_size avoids",
        )
    columns = _Columns(model, document["features_info"], sample)
    scale, bias = document["scale_and_bias"]
    nodes = _nodes(trees, [columns.read_split(split) for split in splits], scale)
    rules = InputRules(type(model).__name__, np.float32, labels=columns.labels)
    return build(nodes, rules, np.zeros(nodes.value.shape[1]) + bias, np.float64)


def _export(model: Any) -> Any:
    with TemporaryDirectory() as folder:  # CatBoost exports to files only
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        return json.loads(path.read_text(encoding="utf-8", errors="replace"))


def _symmetric(tree: Any) -> _Tree:
    """Split ``i`` sets bit ``i`` of the leaf's number, so the last split is the root."""
    splits = tree["splits"] or []
    n_leaves = 1 << len(splits)
    leaves = np.reshape(tree["leaf_values"], (n_leaves, -1))
    levels = [np.maximum(tree.get("leaf_weights") or [np.nan] * n_leaves, _EMPTY_LEAF_WEIGHT)]
    for _ in splits:
        levels.insert(0, levels[0][::2] + levels[0][1::2])
    value = np.concatenate([np.zeros_like(leaves[1:]), leaves])
    return _Tree(splits, *_full_tree(len(splits)), np.concatenate(levels), value)


@cache
def _full_tree(depth: int) -> tuple[Array, Array]:
    """``split`` and ``left`` for nodes numbered level by level."""
    height = np.repeat(np.arange(depth, -1, -1), 1 << np.arange(depth + 1))
    return np.maximum(height - 1, 0), np.where(height > 0, 2 * np.arange(len(height)) + 1, -1)


def _nested(root: Any) -> _Tree:
    nodes, left = [root], []
    for node in nodes:  # grows as it is read, level by level
        left.append(len(nodes) if "split" in node else -1)
        if "split" in node:
            nodes += [node["left"], node["right"]]
    cover = [max(node.get("weight", np.nan), _EMPTY_LEAF_WEIGHT) for node in nodes]
    for i in reversed(range(len(nodes))):
        if left[i] >= 0:
            cover[i] = cover[left[i]] + cover[left[i] + 1]
    is_split = np.array(left) >= 0
    leaves = np.array([node["value"] for node in nodes if "split" not in node], dtype=np.float64)
    value = np.zeros((len(nodes), leaves[0].size))
    value[~is_split] = leaves.reshape(len(leaves), -1)
    splits = [node["split"] for node in nodes if "split" in node]
    return _Tree(
        splits, (np.cumsum(is_split) - 1) * is_split, np.array(left), np.array(cover), value
    )


def _nodes(trees: list[_Tree], tests: list[tuple[float, ...]], scale: float) -> Nodes:
    sizes = np.array([len(tree.left) for tree in trees])
    left = np.concatenate([tree.left for tree in trees])
    first_test = np.repeat(starts_of([len(tree.splits) for tree in trees]), sizes)
    test = np.where(left < 0, -1, first_test + np.concatenate([tree.split for tree in trees]))
    feature, reading, number, missing_left = np.array([*tests, (0, NUMERIC, 0, 0)]).T[:, test]
    one_hot = np.flatnonzero(reading == CATEGORICAL)
    return Nodes(
        sizes=sizes,
        left=left,
        right=left + 1,
        feature=feature,
        threshold=number.astype(np.float32),
        missing_left=missing_left,
        cover=np.concatenate([tree.cover for tree in trees]),
        value=scale * np.concatenate([tree.value for tree in trees]),
        reading=reading.astype(np.int64),
        sets=CategorySets(one_hot, number[one_hot], listed_go_left=False),
    )


@dataclass(frozen=True)
class _HashedLabels:
    """Codes for the hashes that splits test; -1 for any other label."""

    codes: Mapping[int, int]

    def __call__(self, table: Table, j: int) -> Array:
        positions, labels = factorize(table, j)
        if (positions < 0).any() or not all(isinstance(x, _LABEL_TYPES) for x in labels):
            raise ValueError(
                f"Column {table.names[j]!r} holds missing values or real numbers, but CatBoost "
                "accepts only text and integers as categories. Convert them to text."
            )
        if not self.codes:
            return np.full(len(positions), -1.0)
        return spread([self.codes.get(_hash(label), -1) for label in labels], positions)


@lru_cache(maxsize=1 << 12)
def _hash(label: Any) -> int:
    text = label if isinstance(label, str | bytes) else str(int(label))
    return city_hash(text.encode() if isinstance(text, str) else text) & _LOW_32_BITS


class _Columns:
    """Where the model's features are in the table: by name if both have names."""

    def __init__(self, model: Any, info: Any, sample: Table) -> None:
        self._floats = {f["feature_index"]: f for f in info.get("float_features", [])}
        self._categories = {f["feature_index"]: f for f in info.get("categorical_features", [])}
        features = [*self._floats.values(), *self._categories.values()]
        self._places = None
        if sample.labels is not None and all(feature.get("feature_id") for feature in features):
            self._places = {name: j for j, name in enumerate(sample.names)}
        else:
            check_width(model, sample, 1 + max(f["flat_feature_index"] for f in features))
        self.labels = {
            self._place(feature): _HashedLabels(
                {value & _LOW_32_BITS: i for i, value in enumerate(feature.get("values", []))}
            )
            for feature in self._categories.values()
        }

    def read_split(self, split: Any) -> tuple[float, ...]:
        """The column, the reading, the threshold or the code, and whether NaN goes left."""
        if split["split_type"] == "OneHotFeature":
            j = self._place(self._categories[split["cat_feature_index"]])
            return j, CATEGORICAL, self.labels[j].codes[split["value"] & _LOW_32_BITS], True
        feature = self._floats[split["float_feature_index"]]
        nan_goes_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
        return self._place(feature), NUMERIC, split["border"], not nan_goes_right

    def _place(self, feature: Any) -> int:
        if self._places is None:
            return feature["flat_feature_index"]
        if feature["feature_id"] not in self._places:
            raise ValueError(
                f"X has no column {feature['feature_id']!r}, which the CatBoost model needs. "
                "Pass the columns that it was trained on."
            )
        return self._places[feature["feature_id"]]
