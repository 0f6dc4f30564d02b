"""Looking through pipelines, searches and frozen estimators, and telling libraries apart."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

_LIBRARIES = ("xgboost", "lightgbm", "catboost", "torch")


def library_of(model: Any) -> str | None:
    """Name the optional library that a model's class comes from, without importing any."""
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((library for library in _LIBRARIES if library in packages), None)


def is_booster(model: Any) -> bool:
    """Whether this is the bare ``Booster`` of XGBoost or LightGBM."""
    return library_of(model) in ("xgboost", "lightgbm") and not hasattr(model, "fit")


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers that a row passes through, in order, and the model behind them."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        # Steps without transform are "passthrough", or resamplers that act only in training.
        steps = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        later, final = unwrap(estimator.steps[-1][1])
        return steps + later, final
    if hasattr(estimator, "best_estimator_") and hasattr(estimator, "cv_results_"):
        return unwrap(estimator.best_estimator_)
    return [], estimator


def apply_steps(steps: list[Any], X: Any) -> Any:
    """Pass rows through the transformers that ``unwrap`` found."""
    for step in steps:
        X = step.transform(X)
    return X
