"""What a model's output estimates once it is linked, read from the model's settings."""

import json
import re
from inspect import ismethod
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import QuantileRegressor
from sklearn.utils import get_tags

from skshapley.models.libraries import rule_of
from skshapley.models.raw_scores import catboost_loss, objective_of
from skshapley.models.wrappers import innermost, is_booster, library_of, unwrap

# Objectives that are not listed predict something else, or are newer than these lists.
_OF_CLASSES = frozenset(
    {
        *("binary:logistic", "binary:logitraw", "binary:hinge", "multi:softmax", "multi:softprob"),
        *("binary", "multiclass", "multiclassova"),
        *("Logloss", "CrossEntropy", "Focal", "MultiClass", "MultiClassOneVsAll"),
        *("MultiLogloss", "MultiCrossEntropy"),
    }
)
_OF_NUMBERS = frozenset(
    {
        *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror"),
        *("reg:absoluteerror", "reg:logistic", "reg:gamma", "reg:tweedie", "count:poisson"),
        *("regression", "regression_l1", "huber", "fair", "mape", "poisson", "gamma", "tweedie"),
        *("cross_entropy", "RMSE", "MAE", "MAPE", "Huber", "Lq", "LogCosh", "Poisson", "Tweedie"),
        *("MultiRMSE", "MultiRMSEWithMissingValues"),
    }
)
_OF_SHARES = frozenset({"reg:logistic", "cross_entropy"})  # for classifiers and regressors alike
_OF_QUANTILES = frozenset({"reg:quantileerror", "quantile", "Quantile", "MultiQuantile"})
_UNSUPERVISED = {
    "outlier_detector": "an anomaly score",
    "clusterer": "a cluster",
    "density_estimator": "a density or a cluster",
    "DensityEstimator": "a density or a cluster",
}
_OTHER_MEANINGS = {
    **dict.fromkeys(("hazard", "risk"), "a risk over time"),
    "time": "a survival time, which censoring hides",
    "anomaly": "an anomaly score",
}
# Where wrappers keep the models whose outputs they pass on; the first that exists counts.
_MEMBERS = ("final_estimator_", "regressor_", "estimators_", "estimator_")


class Estimand(NamedTuple):
    """What the linked output says about ``y``."""

    kind: str  # "classes", "mean" (or another centre), "quantiles", "undeclared" or "other"
    levels: tuple[float, ...] = ()  # of the quantiles: one for all outputs, or one each
    description: str = ""  # for "other": what the output is instead
    gives_margins: bool = False  # the model calls its margins predictions or probabilities


def estimand_of(estimator: Any) -> Estimand:
    """Read a trained model, through any wrappers. Functions and networks are "undeclared"."""
    model = unwrap(estimator.__self__ if ismethod(estimator) else estimator)[1]
    if library_of(model) == "flaml":
        model = innermost(model)
    if rule := rule_of(model):
        if rule.meaning == "quantile":
            return _of_quantiles(model.q)
        other = _OTHER_MEANINGS.get(rule.meaning)
        return Estimand("other", description=other) if other else Estimand(rule.meaning)
    library = library_of(model)
    if library in _OBJECTIVE_READERS:
        objective, levels = _OBJECTIVE_READERS[library](model)
        if objective in _OF_SHARES and hasattr(model, "classes_"):
            return Estimand("classes")
        return _of_objective(objective, levels)
    if not hasattr(model, "__sklearn_tags__"):
        return Estimand("classes" if hasattr(model, "classes_") else "undeclared")
    if (kind := get_tags(model).estimator_type) in _UNSUPERVISED:
        return Estimand("other", description=_UNSUPERVISED[kind])
    if isinstance(model, CalibratedClassifierCV):  # whatever score it was given
        return Estimand("classes")
    return _of_own_loss(model) or _of_members(model)


def _of_objective(objective: str, levels: tuple[float, ...]) -> Estimand:
    if objective in _OF_CLASSES:
        return Estimand("classes", gives_margins=objective == "binary:logitraw")
    if objective in _OF_NUMBERS:
        return Estimand("mean")
    if objective in _OF_QUANTILES:
        return _of_quantiles(*levels)
    if objective == "custom" or objective.startswith("PythonUserDefined"):
        return Estimand("other", description="the score of a custom objective")
    return Estimand("other", description=f"the score of the objective {objective!r}")


def _of_quantiles(*levels: float) -> Estimand:
    return Estimand("mean") if levels == (0.5,) else Estimand("quantiles", levels)


def _of_own_loss(model: Any) -> Estimand | None:
    if isinstance(model, QuantileRegressor):
        return _of_quantiles(model.quantile)
    if isinstance(model, GradientBoostingRegressor):
        return _of_quantiles(model.alpha) if model.loss == "quantile" else Estimand("mean")
    if isinstance(model, HistGradientBoostingRegressor | HistGradientBoostingClassifier):
        if not isinstance(model.loss, str):
            return _of_objective("custom", ())
        if model.loss == "quantile":
            return _of_quantiles(model.quantile)
    return None


def _of_members(model: Any) -> Estimand:
    """A wrapper estimates what its members do, and any other model what its type says."""
    held: Any = next((getattr(model, name) for name in _MEMBERS if hasattr(model, name)), [])
    members = held if isinstance(held, list) else [] if isinstance(held, np.ndarray) else [held]
    found = list(dict.fromkeys(map(estimand_of, members)))
    for estimand in found:
        if estimand.kind == "other":
            return estimand
    if any(estimand.kind == "quantiles" for estimand in found):
        mixed = Estimand("other", description="a mixture of different quantiles")
        return found[0] if len(found) == 1 else mixed
    gives_margins = any(estimand.gives_margins for estimand in found)
    if is_classifier(model):
        return Estimand("classes", gives_margins=gives_margins)
    kind = "mean" if get_tags(model).estimator_type == "regressor" else "undeclared"
    return Estimand(kind, gives_margins=gives_margins)


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(round(float(part), 6) for part in re.findall(r"[\d.]+(?:[eE]-?\d+)?", text))


def _xgboost_objective(model: Any) -> tuple[str, tuple[float, ...]]:
    if callable(getattr(model, "objective", None)):  # the booster then names the default one
        return "custom", ()
    booster = model if is_booster(model) else model.get_booster()
    objective = json.loads(booster.save_config())["learner"]["objective"]
    levels = objective.get("quantile_loss_param", {}).get("quantile_alpha", "")
    return objective["name"], _numbers(levels)


def _lightgbm_objective(model: Any) -> tuple[str, tuple[float, ...]]:
    text = getattr(model, "booster_", model).model_to_string(num_iteration=1)
    level = re.search(r"^\[alpha: (.*)\]", text, re.MULTILINE)
    return str(objective_of(model)).partition(" ")[0], _numbers(level[1] if level else "")


def _catboost_objective(model: Any) -> tuple[str, tuple[float, ...]]:
    name, options = catboost_loss(model)
    return name, _numbers(options.get("alpha", "0.5"))


_OBJECTIVE_READERS = {
    "xgboost": _xgboost_objective,
    "lightgbm": _lightgbm_objective,
    "catboost": _catboost_objective,
}
