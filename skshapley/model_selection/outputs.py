"""Giving the explanations of different folds the same outputs."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explanation import Explanation
from skshapley.models.scales import classes_of, equals_raw
from skshapley.models.training import is_trained
from skshapley.models.wrappers import apply_steps, unwrap
from skshapley.tables import as_table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


def final_model_and_probe(fitted: BaseExplainer, X: Any) -> tuple[Any, Any]:
    """The estimator at the end of the explainer's model, and a few rows as it receives them."""
    steps, model = unwrap(fitted.estimator_)
    table = as_table(X)
    return model, apply_steps(steps, table.take(table.probe_rows()).native)


def with_all_classes(
    explanation: Explanation, fitted: BaseExplainer, classes: Array | None
) -> Explanation:
    """Add the classes that a fold's model never saw, whose probability is 0 whatever the row."""
    seen = classes_of(unwrap(fitted.estimator_)[1])
    if classes is None or seen is None or len(seen) == len(classes) or is_trained(fitted.estimator):
        return explanation
    seen, wanted = np.asarray(seen).tolist(), classes.tolist()
    if explanation.response == "predict" and classes.dtype.kind in "fiub" and fitted.target is None:
        return explanation  # the label itself is explained, as a number
    lacking = f"A fold has no training rows of class {listing(c for c in wanted if c not in seen)}"
    advice = "Use stratified folds, or merge rare classes"
    if not _is_share(explanation, fitted):
        raise ValueError(
            f"{lacking}, so its scores on the scale {explanation.response!r} do not compare with "
            f"those of other folds. {advice}, or explain response='probability'."
        )
    warnings.warn(
        f"{lacking}, which gets values of 0 there. {advice}.", RuntimeWarning, stacklevel=2
    )
    if fitted.target is not None:
        return explanation

    def widen(array: Array | None, of_other_class: Any) -> Array | None:
        if array is None:
            return None
        if explanation.output_names is None:
            array = np.stack([of_other_class(array), array][-len(seen) :], axis=-1)
        wide = np.zeros((*array.shape[:-1], len(wanted)))
        wide[..., [wanted.index(label) for label in seen]] = array
        return wide

    arrays: dict[str, Any] = {
        "values": widen(explanation.values, np.negative),
        "std_errors": widen(explanation.std_errors, np.positive),
        "base_values": widen(explanation.base_values, lambda share: 1 - share),
        "predictions": widen(explanation.predictions, lambda share: 1 - share),
    }
    widened = replace(explanation, output_names=wanted, target=None, **arrays)
    return widened.for_output(wanted[1]) if len(wanted) == 2 else widened


def _is_share(explanation: Explanation, fitted: BaseExplainer) -> bool:
    """Whether the outputs of all classes sum to 1, as probabilities and indicators do."""
    if explanation.response != "raw":
        return explanation.response != "log_odds"
    model, probe = final_model_and_probe(fitted, explanation.data)
    return hasattr(model, "predict_proba") and equals_raw(model, "probability", probe)


def check_comparable(parts: Sequence[Explanation]) -> None:
    """Raise unless all folds explain the same outputs on the same scale."""
    first = parts[0]
    for number, part in enumerate(parts):
        for name in ("response", "output_names", "target"):
            if getattr(part, name) != getattr(first, name):
                raise ValueError(
                    f"Fold 0 has {name}={getattr(first, name)!r} and fold {number} has "
                    f"{getattr(part, name)!r}, so their values do not compare. Set response and "
                    "target on the explainer, and use folds that each hold every class."
                )
