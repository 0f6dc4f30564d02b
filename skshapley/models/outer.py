"""The heads of a stack's final model, and of the inverse of a transformed target."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.heads import Affine, Curve, Exp, Head
from skshapley.models.links import link_of
from skshapley.models.pipeline.structure import width_of
from skshapley.models.scales import as_matrix, scale_method
from skshapley.models.wrappers import apply_steps, is_stock, unwrap
from skshapley.utils.typing import Array


def identity_model(X: Any) -> LinearRegression:
    """The member that stands for the columns which a stack passes through."""
    model = LinearRegression()
    model.coef_, model.intercept_ = np.eye(width_of(X)), 0.0
    if hasattr(X, "columns") and all(isinstance(label, str) for label in X.columns):
        model.feature_names_in_ = np.array(X.columns, dtype=object)
    return model


def final_heads(estimator: Any, X: Any, method: str) -> tuple[Head, ...]:
    """A stack's final model: its coefficients and link if it has them, else the model itself."""
    (steps, model), n_scores = unwrap(estimator), width_of(X)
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


def target_heads(transformer: Any, n_outputs: int) -> tuple[Head, ...]:
    """From a regressor's output to the target that it was trained on a transform of."""
    if type(transformer) is FunctionTransformer and not transformer.inv_kw_args:
        if transformer.inverse_func is np.exp:
            return (Exp(),)
        if transformer.inverse_func is np.expm1:
            return Exp(), Affine(np.eye(n_outputs), -1.0)
    return (_measured(partial(_through, [], transformer.inverse_transform), n_outputs),)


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
