"""What ``response`` meant in state versions 1 and 2, where that has changed since."""

from typing import Any

from sklearn.ensemble import IsolationForest

from skshapley.models.libraries import rule_of
from skshapley.models.links import hides_link
from skshapley.models.modules import is_mlp
from skshapley.models.raw_scores import has_log_link, predict_method, probability_method, raw_method
from skshapley.models.wrappers import PREDICTING, innermost, library_of, unwrap


def stored_response(estimator: Any, response: str) -> str:
    """Today's name for the scale on which a stored explainer called this model.

    Without a known score, "raw" was the decision function, the probability or the prediction.
    """
    model = unwrap(estimator, PREDICTING)[1]
    inner, has_probabilities = innermost(model), hasattr(model, "predict_proba")
    if response == "auto" and not has_probabilities and probability_method(model):
        return "predict"
    is_linked = has_log_link(inner) and type(inner).__module__.startswith("sklearn.")
    had_score = (
        library_of(inner) or is_linked or is_mlp(inner) or isinstance(inner, IsolationForest)
    )
    if response != "raw" or had_score:
        return response
    if hasattr(model, "decision_function"):
        return "decision_function" if rule_of(model) else response
    was = getattr(inner, "predict_proba", None) or predict_method(inner)
    if raw_method(inner) == was and not hides_link(model):
        return response
    return "probability" if has_probabilities else "predict"
