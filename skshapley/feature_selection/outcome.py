"""Comparing what an explanation adds up to with the outcome that was observed."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explanation import Explanation
from skshapley.model_selection.outputs import final_model_and_probe
from skshapley.models.scales import as_matrix, classes_of, default_scale, scale_method
from skshapley.utils.typing import Array

Link = Callable[[Array], Array]

_SOFTMAX = partial(softmax, axis=-1)
_INSTEAD = "or rank by ShapleySelector(importance='mean_abs')"


class Outcome(NamedTuple):
    """Targets as ``(n_rows, n_outputs)``, and the map from the explained scale to theirs."""

    targets: Array
    link: Link

    def residuals(self, scores: Array) -> Array:
        return self.targets - self.link(scores)

    def losses(self, scores: Array) -> Array:
        """Each row's squared error, which for classes is the Brier score."""
        return (self.residuals(scores) ** 2).mean(axis=1)


def per_output(explanation: Explanation) -> tuple[Array, Array, Array]:
    """Values, base values and predictions, always with an axis of outputs."""
    n_rows, n_features = explanation.values.shape[:2]
    return (
        explanation.values.reshape(n_rows, n_features, -1),
        explanation.base_values.reshape(n_rows, -1),
        explanation.predictions.reshape(n_rows, -1),
    )


def read_outcome(fitted: BaseExplainer, explanation: Explanation, y: Any) -> Outcome:
    """Line ``y`` up with the outputs of an explanation that ``fitted`` made."""
    model, probe = final_model_and_probe(fitted, explanation.data)
    outputs = explanation.output_names or [explanation.target]
    y = y.reshape(len(y), -1)
    if y.dtype.kind in "fc" and not np.isfinite(y).all():
        raise ValueError("y contains NaN or infinity. Drop those rows.")
    return Outcome(_targets(model, outputs, y), _link(model, probe, explanation))


def _targets(model: Any, outputs: list[Any], y: Array) -> Array:
    classes, width = classes_of(model), y.shape[1]
    columns: dict[Any, Array]
    if classes is not None and np.ndim(classes[0]):
        columns = dict(enumerate(y.T)) | {
            f"{j}_{label}": y[:, j] == label for j, own in enumerate(classes) for label in own
        }
    elif width > 1:
        columns = dict(enumerate(y.T))
    elif classes is not None and outputs != [None]:
        columns = {label: y[:, 0] == label for label in np.asarray(classes).tolist()}
    elif classes is not None and len(classes) == 1:
        columns = {None: y[:, 0] == classes[0]}
    elif classes is not None and len(classes) > 2:
        columns = {}  # class labels read as numbers have no meaningful squared error
    elif outputs == [None]:
        columns = {None: y[:, 0]}
    elif not hasattr(model, "fit") and y.dtype.kind in "iub":  # a booster numbers its classes
        columns = {label: y[:, 0] == label for label in outputs}
    else:
        columns = {}
    try:
        return np.column_stack([columns[name] for name in outputs]).astype(np.float64)
    except (KeyError, ValueError) as error:
        raise ValueError(
            f"The explained outputs of this {type(model).__name__} do not each predict a class or "
            "a numeric column of y, so they have no held-out loss. Explain probabilities or "
            f"predictions of y, {_INSTEAD}."
        ) from error


def _link(model: Any, probe: Any, explanation: Explanation) -> Link:
    if explanation.response != "raw":
        return expit if explanation.response == "log_odds" else np.positive
    raw = as_matrix(scale_method(model, "raw", per_class=False)(probe), probe.shape[0])
    link = _matching_link(model, probe, raw)
    if link is None and classes_of(model) is not None:  # margins, as of an SVM, count as log-odds
        link = expit if raw.shape[1] == 1 else _SOFTMAX
    if link is None:
        raise ValueError(
            f"The raw score of this {type(model).__name__} does not map to its predictions by a "
            f"known link, so it has no held-out loss. Explain response='predict', {_INSTEAD}."
        )
    if link is _SOFTMAX and explanation.output_names is None:
        raise ValueError(
            "The raw score of one class out of several says nothing without the others, so it has "
            f"no held-out loss. Use target=None or response='probability', {_INSTEAD}."
        )
    return link


def _matching_link(model: Any, probe: Any, raw: Array) -> Link | None:
    """The usual function, if any, that turns these raw scores into the model's own output."""
    scale = default_scale(model)
    if scale == "raw":
        return None
    output = as_matrix(scale_method(model, scale, per_class=False)(probe), len(raw))
    output = output[:, -raw.shape[1] :]
    links: tuple[Link, ...] = (np.positive, expit, _SOFTMAX, np.exp)
    for link in links:
        with np.errstate(over="ignore"):
            mapped = link(raw)
        atol = 1e-5 * np.abs(output).max()
        if mapped.shape == output.shape and np.allclose(mapped, output, rtol=1e-4, atol=atol):
            return link
    return None
