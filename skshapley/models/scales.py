"""The scales on which a model can be explained, as functions from rows to a matrix."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from skshapley.models.heads import Logit
from skshapley.models.modules import is_mlp, is_module, mlp_raw_method, module_method
from skshapley.models.raw_scores import (
    Predict,
    objective_of,
    predict_method,
    probability_method,
    raw_method,
)
from skshapley.models.wrappers import innermost, is_stock
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

SCALES = ("raw", "probability", "log_odds", "predict")


def default_scale(model: Any) -> str:
    """What a model-agnostic explainer explains unless told."""
    if is_module(model):
        return "predict"
    if _gives_margins(model):
        return "raw"
    if probability_method(model) and probability_method(innermost(model)):
        return "probability"
    return "raw" if hasattr(model, "decision_function") else "predict"


def _gives_margins(model: Any) -> bool:
    """Whether ``predict_proba`` exists, but returns scores without their link."""
    inner = innermost(model)
    if not hasattr(inner, "predict_proba") or not is_stock(inner):
        return False
    objective = objective_of(inner) or ""
    return objective in ("binary:logitraw", "custom") or objective.startswith("rank:")


def clusters_of(model: Any) -> Array | None:
    """The numbers that a clustering predicts, which are names and not quantities."""
    if not hasattr(model, "__sklearn_tags__"):
        return None
    kind = get_tags(model).estimator_type
    if kind == "density_estimator" and hasattr(model, "predict") and hasattr(model, "means_"):
        return np.arange(len(model.means_))
    if kind != "clusterer":
        return None
    if hasattr(model, "cluster_centers_"):
        return np.arange(len(model.cluster_centers_))
    return np.unique(getattr(model, "subcluster_labels_", getattr(model, "labels_", [])))


def classes_of(model: Any) -> Any:
    """The class labels, a list of such arrays for several label columns, or None."""
    classes = getattr(model, "classes_", None)
    return classes if classes is not None and len(classes) else None


def scale_method(model: Any, scale: str, *, per_class: bool) -> Predict:
    """The function from a final estimator's input to its output on a scale.

    Predicted labels become one indicator per class if ``per_class`` or if they are not numbers.
    """
    if scale not in SCALES:
        return _named_method(model, scale)
    if is_module(model) and scale in ("raw", "predict"):
        return module_method(model)
    if scale == "raw":
        return mlp_raw_method(model) if is_mlp(model) else raw_method(model)
    if scale == "probability":
        return _probability_method(model, scale)
    if scale == "log_odds":
        return partial(_log_odds, _probability_method(model, scale))
    if (clusters := clusters_of(model)) is not None:
        return partial(_indicators, model.predict, clusters)
    classes = classes_of(model)
    if isinstance(classes, np.ndarray) and (per_class or classes.dtype.kind not in "fiub"):
        return partial(_indicators, model.predict, classes)
    return predict_method(model)


def count_rows(X: Any) -> int:
    return len(X) if isinstance(X, list) else int(X.shape[0])


def as_matrix(output: Any, n_rows: int) -> Array:
    """A model's output as float64 ``(n_rows, n_outputs)``."""
    if isinstance(output, list) and output and np.ndim(output[0]) == 2:
        output = np.hstack(output)  # one array of probabilities per label column
    try:
        matrix = np.asarray(output, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The model's output is not numeric ({error}). Explain a score or a probability."
        ) from error
    if n_rows == 1 and matrix.ndim < 2:  # a final squeeze() drops the axis of rows
        return matrix.reshape(1, -1)
    if matrix.ndim not in (1, 2) or len(matrix) != n_rows:
        raise ValueError(
            f"The model returned shape {matrix.shape} for {n_rows} rows. "
            "It must return one number, or one row of numbers, per input row."
        )
    return matrix.reshape(n_rows, -1)


def _named_method(model: Any, name: Any) -> Predict:
    is_allowed = isinstance(name, str) and not name.startswith(("_", "fit", "partial_fit", "set_"))
    if not is_allowed or not callable(getattr(model, name, None)):
        raise ValueError(
            f"response={name!r} is not supported. Use one of {listing(('auto', *SCALES))}, "
            f"'survival', or the name of a method with which this {type(model).__name__} predicts."
        )
    return getattr(model, name)


def _probability_method(model: Any, scale: str) -> Predict:
    if is_module(model):
        return partial(_checked_probability, module_method(model), scale)
    if _gives_margins(model):
        raise ValueError(
            f"response={scale!r} needs probabilities, but with its objective this "
            f"{type(model).__name__} returns margins from predict_proba. Use response='raw', or "
            "explain a function that applies the link."
        )
    if method := probability_method(model) or getattr(model, "predict_proba", None):
        return partial(_checked_probability, method, scale)
    if hasattr(model, "get_params"):
        raise ValueError(
            f"response={scale!r} needs predict_proba, which this {type(model).__name__} does not "
            "have. Use response='raw' or response='predict'."
        )
    return partial(_checked_probability, predict_method(model), scale)


def _checked_probability(predict: Predict, scale: str, X: Any) -> Array:
    output = as_matrix(predict(X), count_rows(X))
    if output.min() < -1e-6 or output.max() > 1 + 1e-6:
        raise ValueError(
            f"response={scale!r} needs probabilities, but the model returned values outside "
            "[0, 1]. Use response='raw' or response='predict'."
        )
    return output


def _log_odds(predict: Predict, X: Any) -> Array:
    return Logit()(as_matrix(predict(X), count_rows(X)))


def _indicators(predict: Predict, classes: Array, X: Any) -> Array:
    labels = np.asarray(predict(X)).reshape(count_rows(X), -1)
    return labels == classes if labels.shape[1] == 1 else labels
