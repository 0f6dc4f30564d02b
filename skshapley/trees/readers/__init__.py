"""Reading every library's tree models into one ``TreeEnsemble``."""

from collections.abc import Callable
from typing import Any

from sklearn import ensemble
from sklearn.tree import BaseDecisionTree

from skshapley.models.libraries import ngboost_score, package_of, rule_of
from skshapley.models.survival import SurvivalAt
from skshapley.models.wrappers import bags_plain_trees, library_of
from skshapley.tables import Table
from skshapley.trees.catboost.reader import read_catboost
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.readers import sklearn as from_sklearn
from skshapley.trees.readers.lightgbm import read_lightgbm
from skshapley.trees.readers.nodes import check_width, refusal
from skshapley.trees.readers.sklearn import read_histogram_boosting
from skshapley.trees.readers.xgboost import read_xgboost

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
    if isinstance(model, SurvivalAt):
        return from_sklearn.read_survival_forest(model.model, model.places)
    if package_of(model) == "ngboost" and (score := ngboost_score(model)):
        return from_sklearn.read_ngboost(model, score[0])
    if rule_of(model):
        return from_sklearn.read_survival_trees(model)
    for kind, read in _SKLEARN_READERS.items():
        if isinstance(model, kind):
            check_width(model, sample, model.n_features_in_)
            return read(model)
    if bags_plain_trees(model):
        check_width(model, sample, model.n_features_in_)
        return from_sklearn.read_bagged_trees(model)
    if isinstance(model, ensemble.AdaBoostRegressor):
        raise refusal(model, "it predicts a weighted median of its trees")
    raise refusal(model, "it is not a tree model of scikit-learn, XGBoost, LightGBM or CatBoost")


def has_trees(model: Any) -> bool:
    """Whether ``read_trees`` has a reader for this kind of model."""
    is_known = library_of(model) in _LIBRARY_READERS or isinstance(model, tuple(_SKLEARN_READERS))
    return (
        is_known or bags_plain_trees(model) or isinstance(model, SurvivalAt) or bool(rule_of(model))
    )
