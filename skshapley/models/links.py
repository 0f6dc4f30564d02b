"""The link of a model: read from its settings, and checked against its own output."""

import copy
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    GradientBoostingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.linear_model import SGDClassifier, TweedieRegressor
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC, NuSVC

from skshapley.models.dual import counts_votes, coupled
from skshapley.models.heads import (
    Affine,
    Chain,
    Curve,
    Exp,
    Head,
    Identity,
    Sigmoid,
    Softmax,
    normalized,
)
from skshapley.models.libraries import conformal_members, lacks_rule, rule_of
from skshapley.models.raw_scores import (
    catboost_loss,
    has_log_link,
    has_margins,
    is_naive_bayes,
    mean_method,
    objective_of,
    passes_scores_on,
    predicts_raw_scores,
    probability_method,
)
from skshapley.models.scales import as_matrix, classes_of, count_rows, default_scale, scale_method
from skshapley.models.wrappers import (
    apply_steps,
    inner_models,
    innermost,
    is_booster,
    is_stock,
    library_of,
    unwrap,
)
from skshapley.utils.typing import Array

_ONE_AGAINST_REST = Chain((Sigmoid(), Curve(normalized)))
_USUAL = Identity(), Sigmoid(), Softmax(), Exp(), _ONE_AGAINST_REST
_BY_OBJECTIVE: dict[str, Head] = {
    **dict.fromkeys(("binary:logistic", "binary:logitraw", "reg:logistic"), Sigmoid()),
    **dict.fromkeys(("multi:softprob", "multi:softmax", "multiclass"), Softmax()),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), Exp()),
    **dict.fromkeys(("survival:cox", "survival:aft", "poisson", "gamma", "tweedie"), Exp()),
    "cross_entropy": Sigmoid(),
}


def link_of(model: Any, X: Any, raw: Array | None = None) -> Head | None:
    """The head from a model's raw scores to its probabilities or predictions; None if unknown.

    One score of a binary classifier leads to the probability of its second class. ``X`` holds a
    few rows as the model receives them, and ``raw`` their scores if those are at hand.
    """
    inner, scale, n_rows = innermost(model), default_scale(model), count_rows(X)
    if objective_of(inner) == "binary:logitraw":  # trained on log loss, but never applies the link
        return Sigmoid()
    if scale == "raw" or _sorts_its_outputs(inner):  # margins alone, or no function of one score
        return None
    if raw is None:
        raw = as_matrix(scale_method(model, "raw", per_class=False)(X), n_rows)
    if scale == "probability":
        method = probability_method(model)
    else:
        method = mean_method(model) if predicts_raw_scores(model) else None
    method = method or scale_method(model, scale, per_class=False)
    own = as_matrix(method(X), n_rows)
    if scale == "probability" and own.shape[1] == 2 * raw.shape[1]:
        own = own[:, 1::2]
    for link in _candidates(inner, raw.shape[1]):
        with np.errstate(over="ignore"):
            linked = link(raw)
        atol = 1e-6 * np.abs(own).max()
        if linked.shape == own.shape and np.allclose(linked, own, rtol=1e-4, atol=atol):
            return link
    return None


def hides_link(model: Any) -> bool:
    """Whether all that a model offers as a raw score has already passed through a link."""
    if isinstance(model, CalibratedClassifierCV):
        return True
    if isinstance(model, TransformedTargetRegressor):
        curved = not isinstance(target_heads(model)[0], Affine)
        return curved or _has_link(model.regressor_)
    if passes_scores_on(model):
        return any(hides_link(inner) for _, inner in inner_models(model))
    if hasattr(model, "decision_function") or rule_of(model):
        return False
    if conformal := conformal_members(model):
        return any(map(_has_link, conformal[0]))
    if isinstance(model, StackingClassifier | StackingRegressor):
        return _has_link(model.final_estimator_)
    if isinstance(model, VotingClassifier | VotingRegressor | BaggingClassifier | BaggingRegressor):
        return any(map(_has_link, model.estimators_))
    # The generalised linear models of other libraries, or the results of fitting one.
    holders = model, getattr(model, "model", None)
    is_known = isinstance(model, TweedieRegressor) and is_stock(model)
    has_link = any(hasattr(each, name) for each in holders for name in ("family", "link"))
    return lacks_rule(model) or (has_link and not is_known)


def _has_link(estimator: Any) -> bool:
    model = innermost(unwrap(estimator)[1])
    if hides_link(model) or has_log_link(model):
        return True
    if classes_of(model) is not None:
        return has_margins(model)
    if library_of(model) == "catboost":
        return catboost_loss(model)[0] in ("Poisson", "Tweedie")
    return _declared(model, 1) not in (None, Identity())


def target_heads(model: TransformedTargetRegressor) -> tuple[Head, ...]:
    """From the output of the regressor inside to the target that it was trained on."""
    transformer = model.transformer_
    n_outputs = getattr(transformer, "n_features_in_", 1)
    if type(transformer) is FunctionTransformer and not transformer.inv_kw_args:
        if transformer.inverse_func is np.exp:
            return (Exp(),)
        if transformer.inverse_func is np.expm1:
            return Exp(), Affine(np.eye(n_outputs), -1.0)
    return (_measured(partial(_through, [], transformer.inverse_transform), n_outputs),)


def final_heads(estimator: Any, X: Any, method: str) -> tuple[Head, ...]:
    """A stack's final model: its coefficients and link if it has them, else the model itself."""
    (steps, model), n_scores = unwrap(estimator), X.shape[1]
    if hasattr(model, "coef_") and is_stock(model):
        raw = scale_method(model, "raw", per_class=False)
        scores = _measured(partial(_through, steps, raw), n_scores)
        if method == "decision_function":
            return (scores,)
        if link := link_of(model, apply_steps(steps, copy.deepcopy(X))):
            return scores, link
    is_binary = method == "predict_proba" and len(estimator.classes_) == 2
    called = Curve(partial(_through, [], getattr(estimator, method)))
    return (called, Affine(np.eye(2)[:, 1:])) if is_binary else (called,)


def _through(steps: list[Any], predict: Callable[[Any], Any], scores: Array) -> Array:
    return as_matrix(predict(apply_steps(steps, scores.copy())), len(scores))


def _measured(function: Callable[[Array], Array], n_scores: int) -> Head:
    """The function as an affine head if it is one on scores of every size, else as a curve."""
    sizes = np.repeat(10.0 ** np.arange(-3, 13), 8)[:, None]
    points = sizes * np.random.default_rng(0).normal(size=(len(sizes), n_scores))
    length = 2.0**60  # so long that the offset is lost in its rounding
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            offset = function(np.zeros((1, n_scores)))[0]
            head = Affine((function(length * np.eye(n_scores)) - offset) / length, offset)
            slack = 1e-9 * (np.abs(points) @ np.abs(head.matrix) + np.abs(offset))
            is_affine = (np.abs(function(points) - head(points)) <= slack).all()
    except (ArithmeticError, ValueError):  # it is not defined for all numbers
        return Curve(function)
    return head if is_affine else Curve(function)


def _sorts_its_outputs(model: Any) -> bool:
    """XGBoost sorts several quantiles, which may change rows that were not compared."""
    if library_of(model) != "xgboost":
        return False
    config = (model if is_booster(model) else model.get_booster()).save_config()
    return '"reg:quantileerror"' in config and '"num_target":"1"' not in config


def _candidates(model: Any, n_scores: int) -> tuple[Head, ...]:
    """The link that the settings name, alone and as a wrapper may normalise it; else the usual."""
    link = _declared(model, n_scores)
    if link is None:
        # A classifier's margins that happen to look like probabilities are no identity.
        return _USUAL[1:] if hasattr(model, "decision_function") else _USUAL
    return link, Chain((link, Curve(normalized)))


def _declared(model: Any, n_scores: int) -> Head | None:
    if rule := rule_of(model):
        return rule.link
    if isinstance(model, SVC | NuSVC) and model._probA.size and not counts_votes(model):
        return Curve(partial(coupled, model._probA, model._probB))
    if (objective := objective_of(model)) is not None:
        if scale := re.search(r"sigmoid:(\S+)", objective):
            return Sigmoid(float(scale[1]))
        if objective.endswith(" sqrt"):
            return Curve(_signed_square)
        if objective == "cross_entropy_lambda":
            return Curve(_softplus)
        return _BY_OBJECTIVE.get(objective.partition(" ")[0], Identity())
    if has_log_link(model):
        return Exp()
    if is_naive_bayes(model):
        return Sigmoid() if len(model.classes_) == 2 else Softmax()
    if isinstance(model, GradientBoostingClassifier) and model.loss == "exponential":
        return Sigmoid(2.0)
    if isinstance(model, SGDClassifier) and model.loss == "modified_huber":
        shared_out = Curve(partial(normalized, if_none=1 / len(model.classes_)))
        return Chain((Curve(_ramp), shared_out)) if len(model.classes_) > 2 else Curve(_ramp)
    if isinstance(model, AdaBoostClassifier) and n_scores > 2:
        return Curve(_tempered_softmax)
    return None


def _signed_square(scores: Array) -> Array:
    return scores * np.abs(scores)


def _softplus(scores: Array) -> Array:
    return np.logaddexp(0, scores)


def _ramp(scores: Array) -> Array:
    return (np.clip(scores, -1, 1) + 1) / 2


def _tempered_softmax(scores: Array) -> Array:
    return Softmax()(scores / (scores.shape[-1] - 1))
