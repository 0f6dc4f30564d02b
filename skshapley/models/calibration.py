"""The heads that one fold of a ``CalibratedClassifierCV`` puts on its model's scores."""

from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.special import logit

from skshapley.models.composition import (
    BOTH_CLASSES,
    Composition,
    without_dust,
)
from skshapley.models.heads import Affine, Curve, Head, Logit, Sigmoid, Softmax, normalized
from skshapley.utils.typing import Array

# From 1.10 on, scikit-learn prefers probabilities to margins, and calibrates their logits.
_TAKES_LOGITS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)
CALIBRATED_METHODS = ("decision_function", "predict_proba")[:: -1 if _TAKES_LOGITS else 1]


def calibrated(
    scores: Composition, fold: Any, X: Any, *, has_margins: bool, for_log_odds: bool
) -> Composition:
    """The fold's probabilities, from margins or from probabilities. ``X`` is a few of its rows.

    A curve magnifies how a confident model's probabilities round towards 0 and 1, so they are
    rounded here too. ``for_log_odds``, a logit may undo a sigmoid, to keep that scale additive.
    """
    curves = fold.calibrators
    if not has_margins:
        dtype = fold.estimator.predict_proba(X).dtype
        if scores.heads and not for_log_odds:
            scores = scores._replace(heads=(Curve(partial(_in_precision, dtype, scores.head)),))
        if _TAKES_LOGITS and fold.method != "isotonic":
            eps, has_margins = float(np.finfo(dtype).eps), True
            scores = _logits(scores, eps, jointly=fold.method == "temperature")
    if fold.method == "temperature":
        return _tempered(scores, curves[0], has_margins=has_margins)
    scores = scores.columns(slice(len(curves)))
    if fold.method == "sigmoid":
        slopes, shifts = np.array([(curve.a_, curve.b_) for curve in curves], dtype=np.float64).T
        shares = scores.then(Affine(np.diag(-slopes), -shifts), Sigmoid())
    else:
        shares = scores.then(Curve(partial(_interpolated, curves)))
    if len(fold.classes) == 2:
        return shares
    even = partial(normalized, if_none=1 / len(fold.classes))
    places = np.searchsorted(fold.classes, fold.estimator.classes_)[: len(curves)]
    return shares.then(Affine(np.eye(len(fold.classes))[places]), Curve(even))


def _in_precision(dtype: Any, head: Head, scores: Array) -> Array:
    return head(scores.astype(dtype, copy=False)).astype(np.float64, copy=False)


def _logits(shares: Composition, eps: float, *, jointly: bool) -> Composition:
    """Of probabilities clipped to ``eps``: each against the rest, or ``jointly`` for a softmax."""
    if jointly and shares.n_outputs > 1:
        return without_dust(shares).then(Curve(partial(_clipped, np.log, eps)))
    # In float64 the clip is at a margin of 36, and otherwise the scale stays additive.
    is_undone = shares.heads[-1:] == (Sigmoid(),) and eps < 1e-15
    logits = (
        shares.then(Logit())
        if is_undone
        else without_dust(shares).then(Curve(partial(_clipped, logit, eps)))
    )
    return logits.then(Affine(np.eye(1) / 2)) if jointly else logits


def _clipped(function: Any, eps: float, shares: Array) -> Array:
    return function(np.clip(shares, eps, 1 - eps))


def _interpolated(curves: list[Any], scores: Array) -> Array:
    pairs = zip(curves, scores.T, strict=True)
    return np.column_stack(
        [np.interp(s, c.X_thresholds_, c.y_thresholds_) for c, s in pairs]
    ).round(12)


def _tempered(scores: Composition, scaling: Any, *, has_margins: bool) -> Composition:
    beta, width = float(scaling.beta_), scores.n_outputs
    if has_margins:  # one margin m stands for the logits -m and m
        return scores.then(
            *([Sigmoid(2 * beta)] if width == 1 else [Affine(beta * np.eye(width)), Softmax()])
        )
    scores = without_dust(scores)
    if width > 1:
        return scores.then(Curve(scaling.predict))
    if scores.heads[-1:] == (Sigmoid(),):
        return scores.then(Logit(), Sigmoid(beta))
    return scores.then(Curve(partial(_both_tempered, scaling)))


def _both_tempered(scaling: Any, shares: Array) -> Array:
    return scaling.predict(np.clip(BOTH_CLASSES(shares), 0, 1))[:, 1:]
