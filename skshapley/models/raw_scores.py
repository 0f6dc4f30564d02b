"""Each library's raw score, the additive output before the link, as the library computes it."""

import json
import re
from functools import partial
from inspect import signature
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax
from sklearn import naive_bayes as nb
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.utils.validation import validate_data

from skshapley.models.dual import Dual, latent_dual
from skshapley.models.libraries import Predict, log_of, package_of, rule_of
from skshapley.models.wrappers import (
    PREDICTING,
    SIDE_BY_SIDE,
    apply_steps,
    inner_models,
    innermost,
    is_booster,
    is_stock,
    library_of,
    offers,
)
from skshapley.utils.typing import Array

_SURVIVAL_OBJECTIVES: dict[str | None, str] = {
    **dict.fromkeys(("survival:cox", "Cox"), "hazard"),
    **dict.fromkeys(("survival:aft", "SurvivalAft"), "time"),
}
_NAIVE_BAYES = nb.GaussianNB, nb.MultinomialNB, nb.ComplementNB, nb.BernoulliNB, nb.CategoricalNB
_BAYES_METHODS = (*PREDICTING, "predict_log_proba", "_joint_log_likelihood", "_check_X")
_HEADERS: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def raw_method(model: Any) -> Predict:
    """The function from a final estimator's input to its raw score."""
    if passes_scores_on(model):
        parts = [(steps, raw_method(inner)) for steps, inner in inner_models(model)]
        return partial(_side_by_side, parts)
    if rule := rule_of(model):
        return rule.raw or raw_method(rule.inner)
    library = library_of(model)
    if library == "xgboost" and is_booster(model):
        return partial(_xgboost_predict, model, margin=True)
    if library == "xgboost" and _takes(model, "output_margin"):
        return partial(model.predict, output_margin=True)
    if library == "lightgbm" and _takes(model, "raw_score"):
        return partial(_divided, partial(model.predict, raw_score=True), averaged_rounds(model))
    if library == "catboost" and _takes(model, "prediction_type"):  # a ranker has no link
        raw, seen = partial(model.predict, prediction_type="RawFormulaVal"), trained_classes(model)
        return raw if seen is None else partial(_some_outputs, raw, seen)
    if isinstance(model, IsolationForest):
        return partial(_mean_path_length, model)
    if has_log_link(model):
        return partial(log_of, model.predict)
    if is_naive_bayes(model):
        return partial(_log_likelihoods, model)
    if latent := latent_dual(model):
        return partial(_latent_mean, model, latent)
    if offers(model, "decision_function"):
        return model.decision_function
    return probability_method(model) or predict_method(model)


def probability_method(model: Any) -> Predict | None:
    """The function to the probabilities of a model's classes, if it has any."""
    if hasattr(model, "predict_proba"):
        # skorch's regressors and plain networks inherit one, which returns their output.
        is_network = any(kind.__module__ == "skorch.net" for kind in type(model).__mro__)
        is_regression = hasattr(model, "__sklearn_tags__") and is_regressor(model)
        is_inherited = is_regression or (is_network and not is_classifier(model))
        return None if is_inherited else model.predict_proba
    if rule := rule_of(model):
        return model.predict if rule.meaning == "classes" else None
    if predicts_raw_scores(model) and len(model.classes_):
        return partial(model.predict, prediction_type="Probability")
    if is_stock(model) and objective_of(model) == "multi:softmax":  # predict numbers the classes
        return partial(_softmax_of, raw_method(model))
    return None


def mean_method(model: Any) -> Predict:
    """The function to a regressor's prediction with its link applied."""
    if not predicts_raw_scores(model):
        return predict_method(model)
    is_log = meaning_of(model) or catboost_loss(model)[0] in ("Poisson", "Tweedie")
    return partial(_exp_of, raw_method(model)) if is_log else model.predict


def predicts_raw_scores(model: Any) -> bool:
    """Whether ``predict`` applies no link, as with scikit-survival's Cox models.

    So it is with CatBoost's general class, which summing models gives, and its survival losses.
    """
    if rule := rule_of(model):
        return rule.meaning == "hazard" and rule.linked is None
    if library_of(model) != "catboost" or not _takes(model, "prediction_type"):
        return False
    default = signature(model.predict).parameters.get("prediction_type")
    return getattr(default, "default", None) == "RawFormulaVal" or bool(meaning_of(model))


def meaning_of(model: Any) -> str | None:
    """What the linked score is, in the words of ``Rule.meaning``, if not just a prediction."""
    if rule := rule_of(model):
        return rule.meaning
    if isinstance(model, IsolationForest):
        return "anomaly"
    objective = catboost_loss(model)[0] if library_of(model) == "catboost" else objective_of(model)
    return _SURVIVAL_OBJECTIVES.get(objective)


def catboost_loss(model: Any) -> tuple[str, dict[str, str]]:
    """The name and options of what CatBoost minimised. A sum of models stores nothing else."""
    stored = model.get_metadata()
    loss = json.loads(stored.get("params", "{}")).get("loss_function")
    loss = loss or json.loads(stored.get("loss_function", "{}"))
    return loss.get("type", "custom"), dict(loss.get("params", {}))


def _exp_of(predict: Predict, X: Any) -> Array:
    return np.exp(predict(X))


def _softmax_of(predict: Predict, X: Any) -> Array:
    return softmax(np.asarray(predict(X), dtype=np.float64), axis=1)


def trained_classes(model: Any) -> Array | None:
    """The places of the classes that CatBoost saw, if it was told of more. Those have no score."""
    if library_of(model) != "catboost":
        return None
    seen = json.loads(model.get_metadata().get("class_params", "{}")).get("class_to_label", [])
    return np.array(seen, dtype=np.intp) if 0 < len(seen) < len(model.classes_) else None


def _some_outputs(predict: Predict, columns: Array, X: Any) -> Array:
    return predict(X)[:, columns]


def passes_scores_on(model: Any) -> bool:
    """Whether a wrapper's raw scores are those of the models in it; if those have none, its own."""
    inner = innermost(model)
    if isinstance(model, SIDE_BY_SIDE) and hasattr(model, "classes_") and not has_margins(inner):
        return False
    return inner is not model


def has_margins(model: Any) -> bool:
    """Whether a classifier has scores of its own before its probabilities."""
    return hasattr(model, "decision_function") or bool(library_of(model)) or is_naive_bayes(model)


def is_naive_bayes(model: Any) -> bool:
    """Whether this is one whose log-likelihoods are finite: smoothed, and with no empty class."""
    if not isinstance(model, _NAIVE_BAYES) or not is_stock(model, _BAYES_METHODS):
        return False
    if isinstance(model, nb.GaussianNB):
        return bool(model.class_prior_.all())
    return bool(np.isfinite(model.class_log_prior_).all() and np.all(model.alpha))


def _log_likelihoods(model: Any, X: Any) -> Array:
    """The classes' joint log-likelihoods, or the log-odds of the second of two."""
    joint = model.predict_joint_log_proba(X)
    return joint[:, 1] - joint[:, 0] if joint.shape[1] == 2 else joint


def is_boosted_tables(model: Any) -> bool:
    """Whether this is one of InterpretML's explainable boosting machines."""
    return package_of(model) == "interpret" and hasattr(model, "term_scores_") and is_stock(model)


def _takes(model: Any, keyword: str) -> bool:
    """A subclass's own ``predict`` may not; what it returns is then all that there is."""
    if is_stock(model) and library_of(model) != "catboost":
        return True
    parameters = signature(model.predict).parameters.values()
    is_open = not is_stock(model) and any(p.kind is p.VAR_KEYWORD for p in parameters)
    return is_open or any(p.name == keyword for p in parameters)


def _side_by_side(parts: list[tuple[list[Any], Predict]], X: Any) -> Array:
    return np.column_stack([method(apply_steps(steps, X)) for steps, method in parts])


def objective_of(model: Any) -> str | None:
    """What a trained model of XGBoost or LightGBM minimised, as the library stores it."""
    library = library_of(model)
    if library == "xgboost":
        config = (model if is_booster(model) else model.get_booster()).save_config()
        return str(json.loads(config)["learner"]["objective"]["name"])
    if library == "lightgbm":
        found = re.search(r"\nobjective=(.*)", _lightgbm_header(getattr(model, "booster_", model)))
        return found[1] if found else "custom"
    return None


def predict_method(model: Any) -> Predict:
    """The function from a final estimator's input to its plain prediction."""
    if is_booster(model) and library_of(model) == "xgboost":
        return partial(_xgboost_predict, model, margin=False)
    if hasattr(model, "predict"):
        return model.predict
    if (rule := rule_of(model)) and rule.linked:
        return rule.linked
    if callable(model):
        return model
    raise TypeError(
        f"{type(model).__name__} has no predict method. Pass a model that predicts, or a function "
        "from rows to the numbers to explain."
    )


def typical_path_length(n_rows: Any) -> Array:
    """The mean depth of an isolation tree grown on ``n_rows`` rows."""
    n = np.asarray(n_rows, dtype=np.float64)
    harmonic = np.log(np.maximum(n - 1, 1)) + np.euler_gamma
    return np.where(n > 2, 2 * harmonic - 2 * (n - 1) / np.maximum(n, 1), np.maximum(n - 1, 0))


def _xgboost_predict(booster: Any, X: Any, *, margin: bool) -> Array:
    import xgboost

    if '"name":"gblinear"' in booster.save_config():  # which cannot predict in place
        return booster.predict(xgboost.DMatrix(X), output_margin=margin)
    return booster.inplace_predict(X, predict_type="margin" if margin else "value")


def _lightgbm_header(booster: Any) -> str:
    """The settings at the top of a saved model. To write them takes longer than to predict."""
    if booster not in _HEADERS:
        _HEADERS[booster] = booster.model_to_string(num_iteration=1).partition("Tree=")[0]
    return _HEADERS[booster]


def averaged_rounds(model: Any) -> int:
    """LightGBM's random forest links the mean of its trees, but reports their sum as its score."""
    booster = getattr(model, "booster_", model)
    if library_of(model) != "lightgbm" or "\naverage_output\n" not in _lightgbm_header(booster):
        return 1
    return booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()


def _latent_mean(model: Any, latent: Dual, X: Any) -> Array:
    return latent.kernel(validate_data(model, X, reset=False), latent.centres) @ latent.alpha


def _divided(predict: Predict, divisor: int, X: Any) -> Array:
    return predict(X) / divisor


def _mean_path_length(forest: IsolationForest, X: Any) -> Array:
    return -np.log2(-forest.score_samples(X)) * typical_path_length(forest.max_samples_)


def has_log_link(model: Any) -> bool:
    """Whether a model of scikit-learn or InterpretML predicts the exponential of its score."""
    if not is_stock(model):
        return False
    if is_boosted_tables(model):
        return bool(model.link_ == "log")
    if isinstance(model, HistGradientBoostingRegressor):
        return model.loss in ("poisson", "gamma")
    if isinstance(model, TweedieRegressor):
        return model.link == "log" or (model.link == "auto" and model.power > 0)
    return isinstance(model, PoissonRegressor | GammaRegressor)
