"""Comparing a model's outputs with ``y``: whether that makes sense, what to compare, and how.

Targets and predictions are float64 with the outputs on the last axis. They broadcast against
each other, and a loss drops that axis.
"""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.models.estimands import Estimand, estimand_of
from skshapley.models.response import Response
from skshapley.models.scales import classes_of
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_SMALLEST_PROBABILITY = 1e-12


class NoLossError(ValueError):
    """The explained output is no prediction of ``y``. Callers add their own way out."""


def check_predicts_y(response: Response) -> Estimand:
    """Say what the linked output estimates, or raise if it is not ``y``."""
    estimand = estimand_of(response.model)
    if estimand.kind == "other":
        raise NoLossError(
            f"The output of this {type(response.model).__name__} is {estimand.description}, "
            "which is not known to predict y."
        )
    return estimand


def line_up(response: Response, y: Any) -> Array:
    """What each explained output should have been, as ``(n_rows, n_outputs)``.

    That is 0 or 1 for the output of a class, and a column of ``y`` otherwise.
    """
    y = np.asarray(y)
    if y.dtype.names:
        raise NoLossError("y has several fields per row, as survival times do.")
    y = y.reshape(len(y), int(np.prod(y.shape[1:])))
    if pd.isna(y).any() or (y.dtype.kind in "fc" and np.isinf(y).any()):
        raise ValueError("y contains NaN or infinity. Drop those rows.")
    outputs = response.output_names or [response.target]
    if classes_of(response.model) is None and outputs not in ([None], response.columns.tolist()):
        # The labels of a returned frame are classes if y holds them, and else stand for positions.
        hits = y.astype(object) == np.array(outputs, dtype=object) if y.shape[1] == 1 else None
        is_every_class = response.n_outputs == response.n_all_outputs
        if hits is not None and (hits.any(axis=1).all() if is_every_class else hits.any()):
            return hits.astype(np.float64)
        outputs = response.columns.tolist()
    columns = _columns(response.model, outputs, y)
    try:
        return np.column_stack([columns[name] for name in outputs]).astype(np.float64)
    except (KeyError, ValueError) as error:
        raise NoLossError(
            f"The explained outputs of this {type(response.model).__name__} do not each predict "
            "a class or a numeric column of y."
        ) from error


def _columns(model: Any, outputs: list[Any], y: Array) -> dict[Any, Array]:
    """Every output that could be compared with ``y``, by name."""
    classes, labels = classes_of(model), y[:, 0]
    if classes is not None and np.ndim(classes[0]):
        return dict(enumerate(y.T)) | {
            f"{j}_{label}": y[:, j] == label for j, own in enumerate(classes) for label in own
        }
    if y.shape[1] > 1:
        return dict(enumerate(y.T))
    if classes is not None and outputs != [None]:
        return {label: labels == label for label in np.asarray(classes).tolist()}
    if classes is not None and len(classes) == 1:
        return {None: labels == classes[0]}
    if classes is not None and len(classes) > 2:
        return {}  # class labels read as numbers have no meaningful loss
    kind = estimand_of(model).kind
    if outputs == [None] or kind == "quantiles":
        return dict.fromkeys(outputs, labels)
    if (own := classes_of(getattr(model, "__self__", None))) is not None:  # a classifier's method
        return {number: labels == label for number, label in enumerate(own)}
    if kind != "mean" and y.dtype.kind in "iubf":  # classes numbered from 0, as a booster has them
        n_classes = len(outputs) if len(outputs) > 1 else np.inf
        if ((labels % 1 == 0) & (labels >= 0) & (labels < n_classes)).all():
            return {number: labels == number for number in outputs}
    return {}


def check_labels(response: Response, y: Any) -> None:
    """Raise if ``y`` has a class that the model does not know. ``line_up`` gives it zeros."""
    classes, labels = classes_of(response.model), np.asarray(y)
    if classes is None or np.ndim(classes[0]) or labels.size != len(labels):
        return
    known = np.asarray(classes).tolist()
    if unknown := [label for label in pd.unique(labels.ravel()).tolist() if label not in known]:
        raise ValueError(
            f"y has the labels {listing(unknown)}, but the model's classes are {listing(known)}. "
            "Pass labels as the model was trained on them."
        )


def squared_error(targets: Array, predictions: Array) -> Array:
    """The mean over outputs; for classes, the Brier score."""
    return ((targets - predictions) ** 2).mean(axis=-1)


def log_loss(targets: Array, probabilities: Array, *, exclusive: bool) -> Array:
    """With ``exclusive``, the outputs are the classes of one label; else each is a yes or no."""
    losses = -targets * np.log(np.maximum(probabilities, _SMALLEST_PROBABILITY))
    if exclusive:
        return losses.sum(axis=-1)
    losses = losses - (1 - targets) * np.log(np.maximum(1 - probabilities, _SMALLEST_PROBABILITY))
    return losses.mean(axis=-1)


def pinball_loss(targets: Array, predictions: Array, levels: Array) -> Array:
    """The loss that quantiles at these levels minimise, as the mean over outputs."""
    residuals = targets - predictions
    return (residuals * (levels - (residuals < 0))).mean(axis=-1)
