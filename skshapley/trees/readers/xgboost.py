"""XGBoost's wrappers and ``Booster``, read from the binary form of the saved model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from skshapley.models.wrappers import is_booster
from skshapley.tables import Table
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.readers.encoding import (
    InputRules,
    LabelReader,
    category_columns,
    factorize,
    spread,
)
from skshapley.trees.readers.nodes import (
    CATEGORICAL,
    CategorySets,
    Nodes,
    build,
    check_width,
    refusal,
    starts_of,
)
from skshapley.trees.readers.ubjson import parse_ubjson
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_ABOVE_MINUS_INFINITY = 2  # a reading, for splits that send no number left
_UNSIGNED_ARRAY_TYPES = (10, 12, 14, 16)
_ZERO_TREE = {
    "id": 0,
    "tree_param": {"num_feature": "1", "num_nodes": "1", "size_leaf_vector": "1"},
    **{key: [-1] for key in ("left_children", "right_children")},
    **{key: [0] for key in ("default_left", "split_indices")},
    **{key: [0.0] for key in ("base_weights", "loss_changes", "split_conditions", "sum_hessian")},
    "parents": [2**31 - 1],
}


def read_xgboost(model: Any, sample: Table) -> TreeEnsemble:
    """Read the trees that the model's own ``predict`` uses."""
    bare = is_booster(model)
    booster = model if bare else model.get_booster()
    document = parse_ubjson(bytes(booster.save_raw("ubj")))
    learner = document["learner"]
    outer = learner["gradient_booster"]
    if outer["name"] == "gblinear":
        raise refusal(model, "booster='gblinear' is a linear model and holds no trees")
    places = _feature_columns(model, sample)
    n_unread = sample.n_columns - len(places)
    check_width(model, sample, int(learner["learner_model_param"]["num_feature"]) + n_unread)
    forest = outer.get("gbtree", outer)["model"]  # the booster "dart" wraps a "gbtree"

    trees, best = forest["trees"], learner["attributes"].get("best_iteration")
    if best is not None and not bare:
        trees = trees[: forest["iteration_indptr"][int(best) + 1]]
    if not trees:
        raise refusal(model, "it was trained for no rounds and holds no trees")
    if len({max(1, int(tree["tree_param"]["size_leaf_vector"])) for tree in trees}) > 1:
        raise refusal(model, "it mixes trees of both kinds of multi_strategy")
    weights = outer.get("weight_drop", forest.get("weight_drop", []))[: len(trees)]

    missing = np.nan if bare or model.missing is None else float(model.missing)
    labels = _label_readers(forest.get("cats", {}).get("enc", []), sample, places, missing)
    rules = InputRules(
        type(model).__name__, np.float32, absent=np.nan, missing=missing, labels=labels
    )
    first_output = np.array(forest["tree_info"][: len(trees)], dtype=np.int64)
    nodes = _nodes(trees, weights)
    # Pruned nodes carry a feature number that is out of range.
    nodes = replace(nodes, feature=places.take(nodes.feature, mode="clip")) if n_unread else nodes
    return build(nodes, rules, _intercept(document), np.float32, first_output)


def _feature_columns(model: Any, sample: Table) -> Array:
    """``XGBRanker`` takes a frame's column "qid" for the queries, and not for a feature."""
    is_ranker = any(kind.__name__ == "XGBRanker" for kind in type(model).__mro__)
    if is_ranker and "qid" in (sample.labels or ()):
        return np.delete(np.arange(sample.n_columns), sample.names.index("qid"))
    return np.arange(sample.n_columns)


def _joined(trees: list[Any], key: str, dtype: Any = np.int64) -> Array:
    return np.concatenate([tree[key] for tree in trees], dtype=dtype, casting="unsafe")


def _nodes(trees: list[Any], weights: Any) -> Nodes:
    sizes = np.array([len(tree["left_children"]) for tree in trees])
    left, right = _joined(trees, "left_children"), _joined(trees, "right_children")
    conditions = _joined(trees, "split_conditions", np.float32)
    value = _leaf_values(trees, sizes, left, right, conditions).astype(np.float64)
    if len(weights):
        value *= np.repeat(np.asarray(weights, dtype=np.float64), sizes)[:, None]
    # Before version 3.2, trees with vector leaves did not store their training weights.
    has_cover = len(trees[0].get("sum_hessian", ())) == sizes[0]
    reading = _joined(trees, "split_type")
    reading[(reading != CATEGORICAL) & np.isneginf(conditions)] = _ABOVE_MINUS_INFINITY
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        threshold = np.nextafter(conditions, np.float32(-np.inf))  # the test is x < condition
    return Nodes(
        sizes=sizes,
        left=left,
        right=right,
        feature=_joined(trees, "split_indices"),
        threshold=threshold,
        missing_left=_joined(trees, "default_left", bool),
        cover=_joined(trees, "sum_hessian", float) if has_cover else np.full(len(left), np.nan),
        value=value,
        reading=reading,
        sets=_category_sets(trees, sizes) if (reading == CATEGORICAL).any() else None,
        recoders={_ABOVE_MINUS_INFINITY: _above_minus_infinity},
    )


def _above_minus_infinity(numbers: Array) -> Array:
    return np.maximum(numbers, np.finfo(np.float32).min)


def _leaf_values(
    trees: list[Any], sizes: Array, left: Array, right: Array, conditions: Array
) -> Array:
    width = int(trees[0]["tree_param"]["size_leaf_vector"])
    if width <= 1:
        return conditions[:, None]
    if "leaf_weights" not in trees[0]:
        return _joined(trees, "base_weights", np.float32).reshape(-1, width)
    first_row = starts_of([len(tree["leaf_weights"]) // width for tree in trees])
    rows = np.where(left < 0, right + np.repeat(first_row, sizes), 0)
    return _joined(trees, "leaf_weights", np.float32).reshape(-1, width)[rows]


def _category_sets(trees: list[Any], sizes: Array) -> CategorySets:
    n_sets = [len(tree["categories_nodes"]) for tree in trees]
    nodes = _joined(trees, "categories_nodes") + np.repeat(starts_of(sizes), n_sets)
    owner = np.repeat(nodes, _joined(trees, "categories_sizes"))
    return CategorySets(owner, _joined(trees, "categories"), listed_go_left=False)


def _intercept(document: Any) -> Array:
    """The margin of the model with one zero for its trees, so that XGBoost applies the link."""
    import xgboost

    learner = document["learner"]
    forest = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": "1"},
        "iteration_indptr": [0, 1],
        "tree_info": [0],
        "trees": [_ZERO_TREE],
    }
    bare = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": forest},
        "learner_model_param": {**learner["learner_model_param"], "num_feature": "1"},
        "objective": learner["objective"],
    }
    # Some objectives keep arrays, such as the position bias of a ranker.
    text = json.dumps({"learner": bare, "version": document["version"]}, default=np.ndarray.tolist)
    booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(text.encode()))
    return booster.inplace_predict(np.zeros((1, 1), np.float32), predict_type="margin")


@dataclass(frozen=True)
class _FrameLabels:
    """A frame's category column. Without stored labels, XGBoost takes the frame's own codes."""

    codes: Mapping[Any, int] | None
    missing: float  # is compared with the frame's own codes

    def __call__(self, table: Table, j: int) -> Array:
        positions, labels = factorize(table, j)
        known = self.codes or {label: code for code, label in enumerate(labels)}
        if unseen := [label for label in labels if label not in known]:
            raise ValueError(
                f"Column {table.names[j]!r} has the categories {listing(unseen)}, which XGBoost "
                "did not see in training and rejects, even if no row has them. Remove them from "
                "the column's categories."
            )
        codes = [np.nan if i == self.missing else known[label] for i, label in enumerate(labels)]
        return spread(codes, positions)


def _label_readers(
    stored: list[Any], sample: Table, places: Array, missing: float
) -> dict[int, LabelReader]:
    readers: dict[int, LabelReader] = {}
    for j in np.intersect1d(category_columns(sample), places).astype(int).tolist():
        feature = places.searchsorted(j)
        labels = _stored_labels(stored[feature], factorize(sample, j)[1]) if stored else []
        codes = {label: code for code, label in enumerate(labels)}
        readers[j] = _FrameLabels(codes or None, missing)
    return readers


def _stored_labels(stored: Any, given: list[Any]) -> list[Any]:
    values = np.asarray(stored["values"])
    if "offsets" not in stored:
        unsigned = stored["type"] in _UNSIGNED_ARRAY_TYPES
        return (values.astype(f"u{values.itemsize}") if unsigned else values).tolist()
    text, offsets = values.astype(np.int8).tobytes(), np.asarray(stored["offsets"]).tolist()
    # Versions 3.1 and 3.2 cut the bytes of pandas labels at offsets that count characters. Labels
    # that are not ASCII cannot be recovered from that, but they can be recognised.
    if all(isinstance(label, str) for label in given):
        cuts = [0, *accumulate(map(len, given))]
        if cuts == offsets and "".join(given).encode()[: cuts[-1]] == text:
            return given
    return [text[start:stop].decode(errors="replace") for start, stop in pairwise(offsets)]
