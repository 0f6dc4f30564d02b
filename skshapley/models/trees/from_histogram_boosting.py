"""scikit-learn's ``HistGradientBoosting`` models."""

from typing import Any

import numpy as np

from skshapley.models.trees.building import CategorySets, Nodes, build, set_bits, starts_of
from skshapley.models.trees.encoding import InputRules
from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.models.trees.from_sklearn import has_categories, ordinal_labels
from skshapley.utils.typing import Array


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
        sets = _category_sets(trees, sizes, records)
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


def _category_sets(trees: list[Any], sizes: Array, records: Array) -> CategorySets:
    bitsets = [tree.raw_left_cat_bitsets for tree in trees]
    first_bitset = np.repeat(starts_of([len(bitset) for bitset in bitsets]), sizes)
    splits = np.flatnonzero((records["is_categorical"] != 0) & (records["is_leaf"] == 0))
    words = np.concatenate(bitsets)[first_bitset[splits] + records["bitset_idx"][splits]]
    row, code = np.divmod(set_bits(words), 32 * words.shape[1])
    return CategorySets(splits[row], code, listed_go_left=True)
