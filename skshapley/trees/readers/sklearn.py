"""scikit-learn's tree models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import BaseDecisionTree

from skshapley.models.raw_scores import typical_path_length
from skshapley.models.wrappers import has_categories
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.readers.encoding import InputRules, KnownLabels, LabelReader
from skshapley.trees.readers.nodes import (
    CategorySets,
    Nodes,
    build,
    refusal,
    set_bits,
    starts_of,
    weighted_sum,
)
from skshapley.utils.typing import Array

_BITSET_SPLIT, _HASHED_SPLIT = 1, 2


def read_forest(model: Any) -> TreeEnsemble:
    """A single tree, or the mean of a forest's trees."""
    trees = [model] if isinstance(model, BaseDecisionTree) else model.estimators_
    value = _outputs(np.concatenate([tree.tree_.value for tree in trees]), model) / len(trees)
    rules = _rules(model, trees[0])
    return build(_nodes(trees, value, rules), rules, np.zeros(value.shape[1]), np.float64)


def read_bagged_trees(model: Any) -> TreeEnsemble:
    """The mean of plain trees that each see their own selection of columns."""
    trees = model.estimators_
    values = [
        tree.tree_.value[:, 0] if is_classifier(tree) else _outputs(tree.tree_.value, tree)
        for tree in trees
    ]
    if is_classifier(model):  # a member may not have seen every class
        every_class = np.eye(model.n_classes_)
        values = [
            v @ every_class[t.classes_.astype(int)] for v, t in zip(values, trees, strict=True)
        ]
    value, rules = np.concatenate(values) / len(trees), _rules(model, trees[0])
    nodes = _nodes(trees, value, rules, model.estimators_features_)
    return build(nodes, rules, np.zeros(value.shape[1]), np.float64)


def read_isolation_forest(model: Any) -> TreeEnsemble:
    """The mean path length: a leaf's depth plus the typical depth of the rows left in it."""
    trees = model.estimators_
    depth = np.concatenate([tree.tree_.compute_node_depths() for tree in trees]) - 1
    remaining = typical_path_length(np.concatenate([tree.tree_.n_node_samples for tree in trees]))
    rules = InputRules(type(model).__name__, np.float32, allow_sparse_nan=False)
    # Trees that get all columns get them in order, whatever estimators_features_ says.
    subsets = model.estimators_features_ if model._max_features < model.n_features_in_ else None
    nodes = _nodes(trees, (depth + remaining)[:, None] / len(trees), rules, subsets)
    return build(nodes, rules, [0.0], np.float64)


def read_gradient_boosting(model: Any, scales: Array | None = None) -> TreeEnsemble:
    """A constant start plus one tree per round and output, which dropout ``scales``."""
    start = model.init_
    is_constant = isinstance(start, str | DummyRegressor) or (
        isinstance(start, DummyClassifier) and start.strategy != "stratified"
    )
    if not is_constant:
        raise refusal(model, f"its init, a {type(start).__name__}, depends on the row")
    trees, n_outputs = model.estimators_.ravel(), model.estimators_.shape[1]
    value = model.learning_rate * np.concatenate([tree.tree_.value[:, 0] for tree in trees])
    if scales is not None:
        value *= np.repeat(scales[: len(trees)], [tree.tree_.node_count for tree in trees])[:, None]
    rules = replace(_rules(model, trees[0]), allow_nan=False)
    intercept = model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))
    first_output = np.arange(len(trees)) % n_outputs
    return build(_nodes(trees, value, rules), rules, intercept, np.float64, first_output)


def read_adaboost(model: Any) -> TreeEnsemble:
    """The weighted mean of votes: 1 for the class that a tree predicts, -1/(K-1) for the others."""
    trees, n_classes = model.estimators_, model.n_classes_
    if not isinstance(trees[0], BaseDecisionTree):
        raise refusal(model, f"it counts the votes of {type(trees[0]).__name__}, not of trees")
    votes = np.where(np.eye(n_classes), 1.0, -1 / max(n_classes - 1, 1))
    if n_classes <= 2:
        votes = votes[:, -1:] - votes[:, :1]
    weights = model.estimator_weights_[: len(trees)] / model.estimator_weights_.sum()
    values = [
        weight * votes[model.classes_.searchsorted(tree.classes_)[tree.tree_.value[:, 0].argmax(1)]]
        for tree, weight in zip(trees, weights, strict=True)
    ]

    def read(members: Sequence[Any], value: Array) -> TreeEnsemble:
        rules = replace(_rules(model, members[0]), allow_nan=False, labels=_labels(members[0]))
        return build(_nodes(members, value, rules), rules, np.zeros(value.shape[1]), np.float64)

    if has_categories(trees[0]):  # then each tree encodes them itself
        parts = [read([tree], value) for tree, value in zip(trees, values, strict=True)]
        return weighted_sum(parts, np.ones(len(parts)))
    return read(trees, np.concatenate(values))


def read_survival_trees(model: Any) -> TreeEnsemble:
    """The raw score of scikit-survival's boosting, or the risk score of its forests."""
    if hasattr(model, "learning_rate"):
        return read_gradient_boosting(model, getattr(model, "_scale", None))
    return read_survival_forest(model, None)


def read_survival_forest(model: Any, places: Array | None) -> TreeEnsemble:
    """The survival at these places of the times; without any, the risk score.

    A node holds the cumulative hazard and the survival at each time, or its risk score alone.
    """
    trees = getattr(model, "estimators_", [model])
    if places is not None:
        values = [tree.tree_.value[:, places, 1] for tree in trees]
    elif model.low_memory:
        values = [tree.tree_.value[:, 0] for tree in trees]
    else:
        values = [tree.tree_.value[..., 0] @ tree.is_event_time_[:, None] for tree in trees]
    value, rules = np.concatenate(values) / len(trees), _rules(model, trees[0])
    return build(_nodes(trees, value, rules), rules, np.zeros(value.shape[1]), np.float64)


def read_ngboost(model: Any, weights: Array) -> TreeEnsemble:
    """Each round has one tree per parameter of the distribution, on the round's own columns."""
    if not isinstance(first := model.base_models[0][0], BaseDecisionTree):
        raise refusal(model, f"its base learner is a {type(first).__name__}")
    parameters, outputs = np.nonzero(weights)
    trees = [members[j] for members in model.base_models for j in parameters]
    rates = -model.learning_rate * np.outer(model.scalings, weights[parameters, outputs]).ravel()
    values = [rate * tree.tree_.value[:, 0] for rate, tree in zip(rates, trees, strict=True)]
    subsets, rules = [own for own in model.col_idxs for _ in parameters], _rules(model, first)
    nodes = _nodes(trees, np.concatenate(values), rules, subsets)
    start = np.atleast_1d(model.init_params) @ weights
    return build(nodes, rules, start, np.float64, np.resize(outputs, len(trees)))


def ordinal_labels(encoder: Any, is_categorical: Array) -> dict[int, KnownLabels]:
    """The readers of the columns that a fitted ``OrdinalEncoder`` turns into codes."""
    columns = np.flatnonzero(is_categorical).tolist()
    return {
        j: KnownLabels.in_order(label for label in labels.tolist() if label == label)
        for j, labels in zip(columns, encoder.categories_, strict=True)
    }


def _labels(model: Any) -> dict[int, Any]:
    if not has_categories(model):
        return {}
    return ordinal_labels(model._categorical_encoder, model.is_categorical_)


def _rules(model: Any, tree: Any) -> InputRules:
    labels: dict[int, LabelReader] = _labels(model)
    return InputRules(
        type(model).__name__,
        np.float32,
        allow_nan=tree._support_missing_values(None),
        allow_infinity=False,
        allow_sparse_nan=False,
        absent=None if labels else 0.0,
        labels=labels,
    )


def _outputs(value: Array, model: Any) -> Array:
    """Put targets side by side, dropping the padding of those that have fewer classes."""
    n_classes = np.atleast_1d(model.n_classes_) if is_classifier(model) else 1
    is_real = np.arange(value.shape[2]) < np.broadcast_to(n_classes, value.shape[1])[:, None]
    return value.reshape(len(value), -1) if is_real.all() else value[:, is_real]


def _nodes(trees: Any, value: Array, rules: InputRules, subsets: Any = None) -> Nodes:
    """``subsets`` holds the input columns that each tree was given, if not all."""
    arrays = [tree.tree_ for tree in trees]

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in arrays])

    sizes, feature = np.array([tree.node_count for tree in arrays]), joined("feature")
    if subsets is not None:
        first = np.repeat(starts_of([len(subset) for subset in subsets]), sizes)
        feature = np.concatenate(subsets)[first + np.maximum(feature, 0)]
    nodes = Nodes(
        sizes=sizes,
        left=joined("children_left"),
        right=joined("children_right"),
        feature=feature,
        threshold=joined("threshold"),
        missing_left=joined("missing_go_to_left"),
        cover=joined("weighted_n_node_samples"),
        value=value,
    )
    if not rules.labels:
        return nodes
    kind = joined("split_kind")
    sets = _category_sets(kind, joined("_left_cat_bitset"), feature, rules.labels)
    return replace(nodes, reading=np.isin(kind, (_BITSET_SPLIT, _HASHED_SPLIT)), sets=sets)


def _category_sets(kind: Array, words: Array, feature: Array, labels: Any) -> CategorySets:
    stored = np.flatnonzero(kind == _BITSET_SPLIT)
    row, code = np.divmod(set_bits(words[stored]), 32 * words.shape[1])
    nodes, codes = [stored[row]], [code]
    for j, known in labels.items():
        hashed = np.flatnonzero((kind == _HASHED_SPLIT) & (feature == j))
        seeded = words[hashed, :1] ^ np.arange(len(known.codes), dtype=np.uint32)
        row, code = np.nonzero(_lowbias32(seeded) & 1)
        nodes.append(hashed[row])
        codes.append(code)
    return CategorySets(np.concatenate(nodes), np.concatenate(codes), listed_go_left=True)


def _lowbias32(x: Array) -> Array:
    """Chris Wellons' integer hash, whose last bit routes a category in an extra tree."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = (x ^ (x >> np.uint32(shift))) * np.uint32(factor)
    return x ^ (x >> np.uint32(16))


# scikit-learn's ``HistGradientBoosting`` models.


def read_histogram_boosting(model: Any) -> TreeEnsemble:
    """A baseline plus one tree per round and output, with the rate already in the leaves."""
    trees = [tree for round_ in model._predictors for tree in round_]
    sizes = np.array([len(tree.nodes) for tree in trees])
    # Joined as bytes, since NumPy compares the fields of record arrays one pair at a time.
    records = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
    feature, labels, sets = records["feature_idx"], {}, None
    if has_categories(model):
        # The model moves its category columns to the front.
        feature = np.argsort(~model.is_categorical_, kind="stable")[feature]
        encoder = model._preprocessor.named_transformers_["encoder"]
        labels = ordinal_labels(encoder, model.is_categorical_)
        sets = _bitset_categories(trees, sizes, records)
    nodes = Nodes(
        sizes=sizes,
        left=np.where(records["is_leaf"], -1, records["left"].astype(np.int64)),
        right=records["right"].astype(np.int64),
        feature=feature,
        threshold=records["num_threshold"],
        missing_left=records["missing_go_to_left"],
        cover=records["count"],
        value=records["value"][:, None],
        reading=records["is_categorical"],
        sets=sets,
    )
    rules = InputRules(type(model).__name__, np.float64, absent=None, labels=labels)
    first_output = np.arange(len(trees)) % model.n_trees_per_iteration_
    return build(nodes, rules, model._baseline_prediction, np.float64, first_output)


def _bitset_categories(trees: list[Any], sizes: Array, records: Array) -> CategorySets:
    bitsets = [tree.raw_left_cat_bitsets for tree in trees]
    first_bitset = np.repeat(starts_of([len(bitset) for bitset in bitsets]), sizes)
    splits = np.flatnonzero((records["is_categorical"] != 0) & (records["is_leaf"] == 0))
    words = np.concatenate(bitsets)[first_bitset[splits] + records["bitset_idx"][splits]]
    row, code = np.divmod(set_bits(words), 32 * words.shape[1])
    return CategorySets(splits[row], code, listed_go_left=True)
