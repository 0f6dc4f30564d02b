"""Trained and untrained models: which is which, and the copy that an explainer keeps."""

import copy
import pickle
from inspect import ismethod
from typing import Any

from sklearn import clone, get_config
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skshapley.models.wrappers import library_of, unwrap
from skshapley.utils.typing import Array


def is_frozen(model: Any) -> bool:
    """Whether the model is one that is never trained here: frozen, a booster or a callable."""
    return isinstance(model, FrozenEstimator) or not hasattr(model, "fit")


def is_trained(model: Any) -> bool:
    """Whether the model can predict as it is."""
    if is_frozen(model):
        return True
    if isinstance(model, Pipeline):
        steps, final = [step for _, step in model.steps[:-1]], model.steps[-1][1]
        # A frozen last step says nothing about the steps before it.
        return all(map(is_trained, steps)) if is_frozen(final) else is_trained(final)
    if library_of(model) == "catboost":
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def check_is_model(model: Any) -> None:
    """Raise unless this is something that can be asked for predictions."""
    if isinstance(model, type):
        raise TypeError(f"estimator is the class {model.__name__}. Pass an instance of it.")
    methods = ("fit", "predict", "predict_proba", "decision_function")
    if not callable(model) and not any(hasattr(model, method) for method in methods):
        raise TypeError(
            f"estimator is a {type(model).__name__}, which cannot predict. Pass a scikit-learn "
            "estimator, a booster, or a function from rows to predictions."
        )


def snapshot(model: Any) -> Any:
    """Copy a trained model, so that retraining the original later changes nothing here."""
    owner = model.__self__ if ismethod(model) else model
    if callable(model) and not hasattr(owner, "fit") and library_of(owner) is None:
        return model  # a function's state is its author's business
    final = unwrap(owner)[1]
    if library_of(final) == "lightgbm":
        # A deep copy of a LightGBM booster forgets its best iteration; a pickle does not.
        booster = getattr(final, "booster_", final)
        return copy.deepcopy(model, {id(booster): pickle.loads(pickle.dumps(booster))})
    return copy.deepcopy(model)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every ``random_state`` left at None is ``seed``."""
    twin = clone(estimator)
    unset = [
        name
        for name, value in twin.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return twin.set_params(**dict.fromkeys(unset, seed)) if unset else twin


def train_clone(model: Any, X: Any, y: Any, sample_weight: Array | None = None) -> Any:
    """Train a clone of an untrained model, forwarding the weights to it."""
    params = {} if sample_weight is None else {_weight_parameter(model): sample_weight}
    trained = clone(model)
    trained.fit(X, y, **params)
    return trained


def _weight_parameter(model: Any) -> str:
    if get_config()["enable_metadata_routing"] and not has_fit_parameter(model, "sample_weight"):
        routing = model.get_metadata_routing()
        if routing.consumes("fit", ["sample_weight"]):
            return "sample_weight"
        raise ValueError(
            f"sample_weight was given, but nothing in this {type(model).__name__} requests it. "
            "Call set_fit_request(sample_weight=True) on the steps that should be weighted."
        )
    if isinstance(model, Pipeline):
        name, final = model.steps[-1]
        return f"{name}__{_weight_parameter(final)}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if hasattr(model, "refit") and hasattr(model, "estimator"):  # a search forwards its arguments
        return _weight_parameter(model.estimator)
    raise ValueError(
        f"sample_weight was given, but {type(model).__name__}.fit takes none. To weight only the "
        "background, train the model first and pass it trained."
    )
