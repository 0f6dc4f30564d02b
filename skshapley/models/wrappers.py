"""Looking through the wrappers that pass a model's scores on, and telling libraries apart."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils import _safe_indexing  # documented, despite the underscore

from skshapley.utils.typing import Array

PREDICTING = ("predict", "predict_proba", "decision_function")
SIDE_BY_SIDE = (MultiOutputClassifier, MultiOutputRegressor, OneVsRestClassifier)

_THRESHOLDED = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_LIBRARIES = ("xgboost", "lightgbm", "catboost", "torch", "flaml")
# imbalanced-learn's pipeline only skips its resamplers, as ``unwrap`` does.
_KNOWN = ("sklearn", "imblearn.pipeline", "interpret.glassbox._ebm", *_LIBRARIES)
_STOCK = tuple(f"{module}." for module in _KNOWN)


def library_of(model: Any) -> str | None:
    """Name the optional library that a model's class comes from, without importing any."""
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((library for library in _LIBRARIES if library in packages), None)


def is_flaml(model: Any) -> bool:
    """Whether FLAML prepares the model's input, perhaps in a subclass of another library's."""
    return type(model).__module__.startswith("flaml.")


def is_booster(model: Any) -> bool:
    """Whether this is the bare ``Booster`` of XGBoost or LightGBM."""
    return library_of(model) in ("xgboost", "lightgbm") and not hasattr(model, "fit")


def is_stock(estimator: Any, methods: tuple[str, ...] = PREDICTING) -> bool:
    """Whether only scikit-learn, or the estimator's own library, supplies these methods."""
    foreign = [c for c in type(estimator).__mro__ if not f"{c.__module__}.".startswith(_STOCK)]
    namespaces = [getattr(owner, "__dict__", {}) for owner in (estimator, *foreign)]
    return not any(method in namespace for namespace in namespaces for method in methods)


def unwrap(estimator: Any, keeping: tuple[str, ...] = ()) -> tuple[list[Any], Any]:
    """Return the transformers that a row passes through, in order, and the model behind them.

    A subclass that overrides one of the methods ``keeping`` stays closed.
    """
    if keeping and not is_stock(estimator, keeping):
        return [], estimator
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator, keeping)
    if isinstance(estimator, Pipeline):
        # Steps without transform are "passthrough", or resamplers that act only in training.
        steps = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        later, final = unwrap(estimator.steps[-1][1], keeping)
        return steps + later, final
    if hasattr(estimator, "best_estimator_") and hasattr(estimator, "cv_results_"):
        return unwrap(estimator.best_estimator_, keeping)
    return [], estimator


@dataclass(frozen=True)
class Preprocess:
    """A model's own method of preprocessing, as a step."""

    transform: Callable[[Any], Any]


@dataclass(frozen=True)
class TakeColumns:
    """The selection of columns that a wrapper or a ``ColumnTransformer`` hands to a member."""

    positions: Array
    as_vector: bool  # text vectorisers take one column as a vector
    as_array: bool = False  # as a bagging model hands columns to a member

    def transform(self, X: Any) -> Any:
        X = np.asarray(X) if self.as_array and not sparse.issparse(X) else X
        key = self.positions.tolist()
        return _safe_indexing(X, key[0] if self.as_vector else key, axis=1)


def inner_models(model: Any) -> list[tuple[list[Any], Any]]:
    """The trained models whose scores a wrapper passes on, side by side, each with its steps."""
    steps: list[Any] = []
    if not is_stock(model):
        return []
    if isinstance(model, (*_THRESHOLDED, RANSACRegressor, RFE, SelfTrainingClassifier)):
        inner = [getattr(model, "estimator_", model.estimator)]
        if isinstance(model, RFE):  # whose transform makes an array, though it may train on frames
            own = TakeColumns(model.get_support(indices=True), as_vector=False)
            steps = [own if hasattr(inner[0], "feature_names_in_") else model]
    elif isinstance(model, SIDE_BY_SIDE):
        inner = getattr(model, "estimators_", [])
    elif is_flaml(model) and hasattr(getattr(model, "model", None), "preprocess"):
        inner = [model.model.estimator]
        steps = [Preprocess(model.preprocess), Preprocess(model.model.preprocess)]
    elif is_flaml(model) and hasattr(model, "_feature_transformer"):  # flaml.default
        inner, steps = [copy.copy(model)], [Preprocess(model._feature_transformer.transform)]
        inner[0].__class__ = type(model).__base__
    else:
        return []
    return [(steps + own, final) for own, final in (unwrap(each, PREDICTING) for each in inner)]


def innermost(model: Any) -> Any:
    """The first model inside all such wrappers, whose settings stand for the whole."""
    inner = [each for _, each in inner_models(model) if not is_constant(each)]
    return innermost(inner[0]) if inner else model


def offers(model: Any, method: str) -> bool:
    """Whether a model has this method, and not just a wrapper's promise of it."""
    return hasattr(model, method) and hasattr(innermost(model), method)


def is_constant(model: Any) -> bool:
    """Whether this stands in for the member of a label that all training rows share."""
    return type(model).__name__ == "_ConstantPredictor"


def apply_steps(steps: list[Any], X: Any) -> Any:
    """Pass rows through the transformers that ``unwrap`` found."""
    for step in steps:
        X = step.transform(X)
    return X


def has_categories(model: Any) -> bool:
    """Whether a tree or forest splits on categories, as it can since scikit-learn 1.10."""
    return getattr(model, "is_categorical_", None) is not None


def bags_plain_trees(model: Any) -> bool:
    """Whether this is a bagging model that is read as one forest, and not member by member."""
    if not isinstance(model, ensemble.BaggingRegressor | ensemble.BaggingClassifier):
        return False
    first = model.estimators_[0]
    return isinstance(first, BaseDecisionTree) and not has_categories(first)
