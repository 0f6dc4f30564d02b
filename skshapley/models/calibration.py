"""The heads that one fold of a ``CalibratedClassifierCV`` puts on its model's scores."""

from functools import partial
from typing import Any

import numpy as np

from skshapley.models.composition import (
    BOTH_CLASSES,
    Composition,
    without_dust,
)
from skshapley.models.heads import Affine, Curve, Logit, Sigmoid, Softmax, normalized
from skshapley.utils.typing import Array


def calibrated(scores: Composition, fold: Any, *, has_margins: bool) -> Composition:
    """The fold's probabilities, from margins or from probabilities."""
    curves = fold.calibrators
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
