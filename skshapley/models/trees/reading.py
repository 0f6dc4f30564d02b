"""Choosing the reader for a model, and reading the models that average other models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree

from skshapley.models.raw_scores import raw_method
from skshapley.models.scales import equals_raw
from skshapley.models.trees import from_sklearn
from skshapley.models.trees.building import check_width, refusal
from skshapley.models.trees.combining import on_columns, select_columns, weighted_sum
from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.models.trees.from_catboost import read_catboost
from skshapley.models.trees.from_histogram_boosting import read_histogram_boosting
from skshapley.models.trees.from_lightgbm import read_lightgbm
from skshapley.models.trees.from_xgboost import read_xgboost
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import library_of, unwrap
from skshapley.tables import Table

_LIBRARY_READERS: dict[str | None, Callable[[Any, Table], TreeEnsemble]] = {
    "xgboost": read_xgboost,
    "lightgbm": read_lightgbm,
    "catboost": read_catboost,
}
_SKLEARN_READERS: dict[Any, Callable[[Any], TreeEnsemble]] = {
    BaseDecisionTree: from_sklearn.read_forest,
    ensemble.RandomForestRegressor: from_sklearn.read_forest,
    ensemble.RandomForestClassifier: from_sklearn.read_forest,
    ensemble.ExtraTreesRegressor: from_sklearn.read_forest,
    ensemble.ExtraTreesClassifier: from_sklearn.read_forest,
    ensemble.IsolationForest: from_sklearn.read_isolation_forest,
    ensemble.GradientBoostingRegressor: from_sklearn.read_gradient_boosting,
    ensemble.GradientBoostingClassifier: from_sklearn.read_gradient_boosting,
    ensemble.HistGradientBoostingRegressor: read_histogram_boosting,
    ensemble.HistGradientBoostingClassifier: read_histogram_boosting,
    ensemble.AdaBoostClassifier: from_sklearn.read_adaboost,
}


def read_trees(model: Any, sample: Table) -> TreeEnsemble:
    """Read a trained final estimator or booster as the sum of trees that gives its raw score.

    ``sample`` holds a few rows of the model's input, in the container and dtypes that the result
    will encode. Raises ``UnsupportedModelError`` for a model that is no such sum.
    """
    if read_library := _LIBRARY_READERS.get(library_of(model)):
        return read_library(model, sample)
    for kind, read in _SKLEARN_READERS.items():
        if isinstance(model, kind):
            check_width(model, sample, model.n_features_in_)
            return read(model)
    if isinstance(model, ensemble.BaggingRegressor | ensemble.BaggingClassifier):
        return _read_bagging(model, sample)
    if isinstance(model, ensemble.VotingRegressor | ensemble.VotingClassifier):
        return _read_voting(model, sample)
    if isinstance(model, ensemble.AdaBoostRegressor):
        raise refusal(model, "it predicts a weighted median of its trees")
    raise refusal(model, "it is not a tree model of scikit-learn, XGBoost, LightGBM or CatBoost")


def _read_bagging(model: Any, sample: Table) -> TreeEnsemble:
    check_width(model, sample, model.n_features_in_)
    members = model.estimators_
    if isinstance(members[0], BaseDecisionTree) and not from_sklearn.has_categories(members[0]):
        return from_sklearn.read_bagged_trees(model)
    parts = [
        on_columns(_read_member(model, member, select_columns(sample, columns)), columns)
        for member, columns in zip(members, model.estimators_features_, strict=True)
    ]
    return weighted_sum(parts, np.full(len(parts), 1 / len(parts)))


def _read_voting(model: Any, sample: Table) -> TreeEnsemble:
    if getattr(model, "voting", "soft") == "hard":
        raise refusal(model, "voting='hard' takes the majority of its members' classes")
    weights = np.ones(len(model.estimators)) if model.weights is None else model.weights
    kept = [member != "drop" for _, member in model.estimators]
    weights = np.asarray(weights, dtype=np.float64)[kept]
    parts = [_read_member(model, member, sample) for member in model.estimators_]
    return weighted_sum(parts, weights / weights.sum())


def _read_member(model: Any, member: Any, sample: Table) -> TreeEnsemble:
    """Read a member, provided that what the ensemble averages is the member's raw score."""
    steps, member = unwrap(member)
    name = type(member).__name__
    if steps:
        raise refusal(model, f"its member {name} sits behind transformers of its own")
    try:
        part = read_trees(member, sample)
    except UnsupportedModelError as error:
        raise UnsupportedModelError(f"In this {type(model).__name__}, the member {error}") from None
    if is_classifier(model):
        if len(member.classes_) != len(model.classes_):
            raise refusal(model, f"its member {name} did not see every class")
        averaged = raw_method(model).__name__
        is_additive = raw_method(member) == getattr(member, averaged)
    else:
        averaged, is_additive = "predict", equals_raw(member, "predict", sample.native)
    if not is_additive:
        raise refusal(model, f"it averages {name}.{averaged}, which applies a link to the trees")
    return part
