"""Each library's raw score, the additive output before the link, as the library computes it."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, TypeAlias

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor

from skshapley.models.wrappers import is_booster, library_of
from skshapley.utils.typing import Array

Predict: TypeAlias = Callable[[Any], Any]


def raw_method(model: Any) -> Predict:
    """The function from a final estimator's input to its raw score."""
    library = library_of(model)
    if library == "xgboost":
        if is_booster(model):
            return partial(_xgboost_predict, model, margin=True)
        return partial(model.predict, output_margin=True)
    if library == "lightgbm":
        return _lightgbm_raw(model)
    if library == "catboost":
        if "prediction_type" not in signature(model.predict).parameters:  # a ranker has no link
            return model.predict
        return partial(model.predict, prediction_type="RawFormulaVal")
    if isinstance(model, IsolationForest):
        return partial(_mean_path_length, model)
    if _has_log_link(model):
        return partial(_log_of, model.predict)
    for name in ("decision_function", "predict_proba"):
        if hasattr(model, name):
            return getattr(model, name)
    return predict_method(model)


def predict_method(model: Any) -> Predict:
    """The function from a final estimator's input to its plain prediction."""
    if is_booster(model) and library_of(model) == "xgboost":
        return partial(_xgboost_predict, model, margin=False)
    if hasattr(model, "predict"):
        return model.predict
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


def _lightgbm_raw(model: Any) -> Predict:
    booster = getattr(model, "booster_", model)
    rounds = 1
    # A random forest links the mean of its trees, but raw_score=True returns their sum.
    if "\naverage_output\n" in booster.model_to_string(num_iteration=1).partition("Tree=")[0]:
        best = booster.best_iteration
        rounds = best if best > 0 else booster.current_iteration()
    return partial(_divided, partial(model.predict, raw_score=True), rounds)


def _divided(predict: Predict, divisor: int, X: Any) -> Array:
    return predict(X) / divisor


def _log_of(predict: Predict, X: Any) -> Array:
    return np.log(predict(X))


def _mean_path_length(forest: IsolationForest, X: Any) -> Array:
    return -np.log2(-forest.score_samples(X)) * typical_path_length(forest.max_samples_)


def _has_log_link(model: Any) -> bool:
    if isinstance(model, HistGradientBoostingRegressor):
        return model.loss in ("poisson", "gamma")
    if isinstance(model, TweedieRegressor):
        return model.link == "log" or (model.link == "auto" and model.power > 0)
    return isinstance(model, PoissonRegressor | GammaRegressor)
