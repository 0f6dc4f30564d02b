"""The link of a model: read from its settings, and checked against its own output."""

import re
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier
from sklearn.linear_model import SGDClassifier

from skshapley.models.heads import Chain, Curve, Exp, Head, Identity, Sigmoid, Softmax, normalized
from skshapley.models.raw_scores import has_log_link, objective_of
from skshapley.models.scales import as_matrix, count_rows, default_scale, scale_method
from skshapley.models.wrappers import innermost, is_booster, library_of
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
    method = (
        model.predict_proba
        if scale == "probability"
        else scale_method(model, scale, per_class=False)
    )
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
    if isinstance(model, GradientBoostingClassifier) and model.loss == "exponential":
        return Sigmoid(2.0)
    if isinstance(model, SGDClassifier) and model.loss == "modified_huber":
        return Curve(_ramp)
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
