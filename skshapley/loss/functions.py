"""Loss functions: how a model's outputs are compared with ``y``.

Targets and predictions are float64 with the outputs on the last axis. They broadcast against
each other, and a loss drops that axis.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from skshapley.models.estimands import Estimand, estimand_of
from skshapley.models.heads import Curve
from skshapley.models.offsets import Offset, had_offset, sorts_quantiles
from skshapley.models.problem import Problem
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


def check_had_no_offset(response: Response, way_out: str) -> None:
    """Raise if the outputs only predict ``y`` together with an offset."""
    if had_offset(response.model):
        raise NoLossError(
            f"This {type(response.model).__name__} was trained with an offset, such as the log of "
            f"an exposure, and does not predict y without it. {way_out}"
        )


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
    is_labelled = outputs not in ([None], response.columns.tolist())
    if is_labelled and classes_of(response.model) is None and not _levels(response):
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


# The loss of some labelled rows, as a function of the explained outputs.


NAMES = ("auto", "log_loss", "squared_error")

_OWN_LOSS = "pass a function of (y_true, y_pred) as loss"
_SLACK = 1e-5  # by which a probability in single precision may leave [0, 1]
_GRID = np.linspace(0, 1, 257)[:, None]


@dataclass(frozen=True)
class Loss:
    """Compares outputs on the explained scale with the label of their row."""

    name: str
    labels: Array  # one per row, as ``compare`` takes them
    compare: Callable[[Array, Array], Array]  # (labels (g, ...), predictions (g, m, k)) -> (g, m)
    link: Callable[[Array], Array] | None = None  # None where outputs are predictions
    offset: Offset | None = None

    def __call__(self, outputs: Array, rows: Array | slice = slice(None)) -> Array:
        """The losses ``(g, ...)`` of outputs ``(g, ..., k)``, which belong to these ``g`` rows."""
        outputs = outputs if self.offset is None else self.offset(outputs, rows)
        flat = outputs.reshape(-1, outputs.shape[-1])
        linked = flat if self.link is None else self.link(flat)
        found = self.compare(self.labels[rows], linked.reshape(len(outputs), -1, linked.shape[-1]))
        if not np.isfinite(found).all():
            raise ValueError(
                f"The {self.name} is NaN or infinite for some outputs. It must be finite for any "
                "output against any label: clip the predictions inside the loss."
            )
        return found.reshape(outputs.shape[:-1])

    def take(self, rows: Array | slice) -> Self:
        return replace(
            self, labels=self.labels[rows], offset=self.offset and self.offset.take(rows)
        )

    @property
    def is_quadratic(self) -> bool:
        return self.compare is _squared_error and self.link is None and self.offset is None

    def at(self, offset: Offset | None) -> Self:
        """The loss of the outputs that this offset has moved."""
        if offset is not None and self.is_quadratic and (offset.factor == 1).all():
            return replace(self, labels=self.labels - offset.shift)
        return replace(self, offset=offset)

    def check_outputs(self, outputs: Array) -> None:
        """Raise if a log loss is about to be taken of something other than probabilities."""
        if self._clips and (outputs.min() < -_SLACK or outputs.max() > 1 + _SLACK):
            raise ValueError(
                f"Log loss needs probabilities, but the model's outputs run from "
                f"{outputs.min():.3g} to {outputs.max():.3g}. Explain a function that returns "
                f"probabilities, use loss='squared_error', or {_OWN_LOSS}."
            )

    @property
    def _clips(self) -> bool:
        return getattr(self.compare, "func", None) is _log_loss and self.link is None

    def is_rough(self, outputs: Array) -> bool:
        """Whether the mean of a few outputs like these ``(n, k)`` misleads about that of all."""
        if self._clips:  # a small sample is then often all zeros, and the clip decides its loss
            return bool(np.mean(np.minimum(outputs, 1 - outputs).min(axis=1) <= 1e-12) > 0.5)
        if not isinstance(self.compare, _OwnLoss):
            return False
        rows = np.unique(self.labels.astype(str), axis=0, return_index=True)[1][:32]
        for output in outputs.T[:8]:
            low, high = outputs[output.argmin()], outputs[output.argmax()]
            line = np.tile(low + _GRID[1:-1] * (high - low), (len(rows), 1, 1))
            steps = np.abs(np.diff(self(line, rows), axis=1))
            if (steps.max(axis=1) > steps.sum(axis=1) / 4).any():  # a jump
                return True
        return False


def read_loss(
    problem: Problem, y: Any, loss: Any, n_rows: int, offset: Offset | None = None
) -> Loss:
    """Settle the ``loss`` parameter for this model, and line ``y`` up with its outputs."""
    if not callable(loss) and not (isinstance(loss, str) and loss in NAMES):
        raise ValueError(
            f"loss={loss!r} is not supported. Use 'auto', 'log_loss' or 'squared_error', or "
            f"{_OWN_LOSS}."
        )
    response, labels = problem.response, read_labels(y, n_rows)
    if offset is None:
        check_had_no_offset(response, "Pass it as offset=, or offset=0 for none.")
    _check_all_classes(response, labels)
    check_labels(response, labels)
    if callable(loss):
        link = _link(response, required=False)
        return Loss(_name_of(loss), labels, _OwnLoss(loss), link).at(offset)
    try:
        return _named_loss(response, labels, loss).at(offset)
    except NoLossError as error:
        raise ValueError(f"{error} To say how the two compare, {_OWN_LOSS}.") from error


def read_labels(y: Any, n_rows: int) -> Array:
    """One label, or one row of labels, for each row."""
    labels = np.asarray(y)
    if y is not None and labels.ndim == 0 and n_rows == 1:
        labels = labels[None]
    if labels.shape[:1] != (n_rows,):
        given = "y is None" if y is None else f"y has shape {labels.shape}"
        raise ValueError(f"{given}, but X has {n_rows} rows. Pass one label per row.")
    if not labels.dtype.names and pd.isna(labels).any():
        raise ValueError("y contains NaN. Drop the rows that have no label.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def outcomes(response: Response, loss: Loss, y: Any, outputs: Array) -> dict[str, Any]:
    """What the losses of these outputs compare: ``y_true``, ``y_pred`` and ``y_proba``."""
    y, classes = read_labels(y, len(outputs)).copy(), classes_of(response.model)
    predicted = outputs if loss.link is None or not len(y) else loss.link(outputs)
    found = {"y_true": y, "y_pred": predicted[:, 0] if predicted.shape[1] == 1 else predicted}
    gives_probabilities = loss.link is not None or response.scale == "probability"
    if y.ndim > 1 or not (loss.name == "log loss" or (classes is not None and gives_probabilities)):
        return found
    truth = loss.labels if loss.name == "log loss" else line_up(response, y)
    if not np.isin(truth, (0, 1)).all():  # shares, and no classes
        return found
    names = response.output_names
    if names is None:
        own = 1 if response.target is None else response.target
        pair = classes if classes is not None else (0, 1) if own in (0, 1) else [f"not {own}"]
        names = [own, next(name for name in pair if name != own)]
        predicted, truth = np.c_[predicted, 1 - predicted], np.c_[truth, 1 - truth]
    likeliest = np.array(names)[predicted.argmax(axis=1)]
    return found | {"y_pred": likeliest, "y_proba": (truth * predicted).sum(axis=1)}


def _levels(response: Response) -> tuple[float, ...]:
    """Those of the explained quantiles, if any: one for all outputs, or one each."""
    levels = estimand_of(response.model).levels
    return tuple(levels[j] for j in response.columns) if len(levels) > 1 else levels


def _check_all_classes(response: Response, labels: Array) -> None:
    width, link = response.n_all_outputs, _link(response, required=False)
    is_cellwise = getattr(link, "cellwise", True)
    has_axis = response.output_names is not None
    is_whole = np.array_equal(response.columns, range(width)) and (width > 1 or not has_axis)
    has_own_labels = labels.ndim > 1 or bool(_levels(response)) or (width <= 2 and not has_axis)
    if not is_whole and not (has_own_labels and is_cellwise):
        raise ValueError(
            f"The explainer has target={response.output_names or response.target!r}, but the loss "
            "of this model needs all of its outputs. Fit it with target=None."
        )


def _named_loss(response: Response, y: Array, name: str) -> Loss:
    estimand, model = check_predicts_y(response), type(response.model).__name__
    gives_labels = response.scale == "predict" and classes_of(response.model) is not None
    if (gives_labels and name != "squared_error") or (
        estimand.gives_margins and response.scale != "raw"
    ):
        better = "raw" if estimand.gives_margins else "probability"
        raise NoLossError(
            f"With response={response.scale!r}, this {model} does not give probabilities. "
            f"response={better!r} does, if the model has any."
        )
    targets, link = line_up(response, y), _link(response, required=True)
    by_label = isinstance(classes_of(response.model), list)  # the classes of several label columns
    is_whole = response.target is None and response.n_outputs == response.n_all_outputs
    if y.ndim > 1 and not by_label and is_whole and y.shape != targets.shape:
        raise ValueError(
            f"y has {y.shape[1]} columns, but the model has {response.n_outputs} output(s). Pass "
            "y as the model was trained on it."
        )
    if name == "auto" and estimand.kind == "quantiles":
        return Loss("pinball loss", targets, partial(_pinball_loss, _levels(response)), link)
    if name == "squared_error" or (name == "auto" and not _is_of_classes(response, estimand, y)):
        return Loss("squared error", targets, _squared_error, link)
    if targets.min(initial=0) < 0 or targets.max(initial=0) > 1:
        raise ValueError(
            "Log loss needs class labels, but y has values outside [0, 1] and the model names no "
            "classes. Pass 0 or 1 for each row, or use loss='squared_error'."
        )
    if y.ndim == 1 and response.n_outputs > 1 and not targets.any(axis=1).all():
        raise ValueError(
            f"y must number the classes from 0 to {response.n_outputs - 1}, in the order of the "
            "model's outputs."
        )
    exclusive = y.ndim == 1 < response.n_outputs or by_label
    return Loss("log loss", targets, partial(_log_loss, exclusive), link)


def _is_of_classes(response: Response, estimand: Estimand, y: Array) -> bool:
    if estimand.kind != "undeclared":
        return estimand.kind == "classes"
    return response.scale in ("probability", "log_odds") or (y.ndim == 1 < response.n_outputs)


def _link(response: Response, *, required: bool) -> Callable[[Array], Array] | None:
    link, model = response.link, type(response.model).__name__
    if link is None and _levels(response):
        return Curve(np.sort) if sorts_quantiles(response.model) else None
    if link is None and required and check_predicts_y(response).kind != "undeclared":
        raise NoLossError(
            f"No known link turns the raw score of this {model} into a probability or a "
            "prediction. Another response may do, or a calibrated model."
        )
    return None if link is None or link.name == "identity" else link


def _squared_error(targets: Array, predictions: Array) -> Array:
    return squared_error(targets[:, None], predictions)


def _log_loss(exclusive: bool, targets: Array, probabilities: Array) -> Array:
    return log_loss(targets[:, None], probabilities, exclusive=exclusive)


def _pinball_loss(levels: tuple[float, ...], targets: Array, predictions: Array) -> Array:
    return pinball_loss(targets[:, None], predictions, np.array(levels))


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "<lambda>")
    return "loss" if name == "<lambda>" else name


@dataclass(frozen=True)
class _OwnLoss:
    """The user's function, which takes one label and one prediction per row."""

    function: Callable[[Array, Array], Any]

    def __call__(self, labels: Array, predictions: Array) -> Array:
        g, m, k = predictions.shape
        flat = predictions.reshape(g * m, k).copy()
        found = np.asarray(self.function(labels.repeat(m, axis=0), flat[:, 0] if k == 1 else flat))
        if found.shape != (g * m,):
            raise ValueError(
                f"The loss returned shape {found.shape} for {g * m} rows. It must return one "
                "number per row, not their mean, as in lambda y, p: abs(y - p)."
            )
        return found.astype(np.float64).reshape(g, m)
