"""Trained and untrained models: which is which, and the copy that an explainer keeps."""

import copy
import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter, isclass, isfunction, ismethod, ismodule, signature
from typing import Any

import pandas as pd
from sklearn import clone, get_config
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from skshapley.models.libraries import package_of
from skshapley.models.modules import deep_copy
from skshapley.models.wrappers import library_of
from skshapley.utils.typing import Array


def target_name(model: Any, y: Any) -> str | None:
    """What is predicted: the name of a Series or a frame's only column, or else the model's own."""
    columns: Any = () if isinstance(y, pd.Series) else getattr(y, "columns", ())
    name = columns[0] if len(columns) == 1 else getattr(y, "name", None)
    if not isinstance(name, str):
        name = getattr(getattr(getattr(model, "__self__", model), "model", None), "endog_names", "")
    # statsmodels and scikit-learn have these for a target without a name.
    return name if isinstance(name, str) and name not in ("", "y", "target") else None


_HORIZONS = ("n", "h", "fh", "steps", "start", "horizon", "n_periods")  # darts, sktime and others


def is_frozen(model: Any) -> bool:
    """Whether the model is one that is never trained here: frozen, a booster or a callable."""
    return isinstance(model, FrozenEstimator) or not hasattr(model, "fit")


def can_retrain(model: Any) -> bool:
    return not is_frozen(model) and hasattr(model, "get_params") and not isclass(model)


def is_trained(model: Any) -> bool:
    """Whether the model can predict as it is."""
    if is_frozen(model) or not hasattr(model, "get_params"):  # without which there is no clone
        return True
    if isinstance(model, Pipeline):
        steps, final = [step for _, step in model.steps[:-1]], model.steps[-1][1]
        if is_frozen(final):  # which says nothing about the steps before it
            return all(map(is_trained, steps))
        return is_trained(final) and not any(map(_awaits_fit, steps))
    if library_of(model) == "catboost":
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _awaits_fit(step: Any) -> bool:
    """Whether a step surely cannot transform yet. A user's step may have nothing to learn."""
    if isinstance(step, Pipeline | FeatureUnion):
        parts = step.steps if isinstance(step, Pipeline) else step.transformer_list
        return any(_awaits_fit(part) for _, part in parts)
    if isinstance(step, FeatureHasher | HashingVectorizer):
        return False
    if type(step) is CountVectorizer and step.vocabulary is not None:
        return False
    can_tell = type(step).__module__.startswith("sklearn.") or hasattr(
        step, "__sklearn_is_fitted__"
    )
    return can_tell and not is_trained(step)


def why_untrained(model: Any) -> str:
    """Open a message about an untrained model."""
    name = type(model).__name__
    if isinstance(model, Pipeline) and is_trained(model.steps[-1][1]):
        for key, step in model.steps:
            if _awaits_fit(step):
                return f"The step {key!r} of the {name} is not trained"
    return f"The {name} is not trained"


def check_is_model(model: Any) -> None:
    """Raise unless this is something that can be asked for predictions."""
    if isinstance(model, type):
        raise TypeError(f"estimator is the class {model.__name__}. Pass an instance of it.")
    name = type(model).__name__
    if _first_parameter(getattr(model, "predict", None)) in _HORIZONS:
        raise TypeError(
            f"The {name} is a forecaster: its predict takes a horizon, and not rows. Explain a "
            "function from rows of lags to the next value, such as lambda X: "
            "regressor.predict(X) for the regressor inside it, or lambda X: [forecast(history) "
            "for history in X]."
        )
    if package_of(model) == "statsmodels" and hasattr(model, "fit"):
        raise TypeError(
            f"The {name} holds data, and no coefficients. Pass the result of its fit()."
        )
    if hasattr(model, "get_inputs") and hasattr(model, "run") and not callable(model):
        raise TypeError(
            f"The {name} has no predict. Explain a function of rows, such as lambda X: "
            "session.run(None, {session.get_inputs()[0].name: np.asarray(X, 'float32')})[0]."
        )
    methods = ("fit", "predict", "predict_proba", "decision_function")
    if not callable(model) and not any(hasattr(model, method) for method in methods):
        raise TypeError(
            f"estimator is a {type(model).__name__}, which cannot predict. Pass a scikit-learn "
            "estimator, a booster, or a function from rows to predictions."
        )


def _first_parameter(method: Any) -> str | None:
    with suppress(TypeError, ValueError):  # it is none, or has no signature
        return next(iter(signature(method).parameters), None)
    return None


def parts_of(model: Any) -> Iterator[Any]:
    """The model and every object that it holds, however deep."""
    seen, waiting = set(), [model]
    while waiting:
        part = waiting.pop()
        if part is None or isinstance(part, str | int | float) or id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple | dict):
            waiting.extend(part.values() if isinstance(part, dict) else part)
        elif ismethod(part):
            waiting.append(part.__self__)
        elif hasattr(part, "__dict__") and not (
            isclass(part) or isfunction(part) or ismodule(part)
        ):
            yield part
            waiting.extend(vars(part).values())


def snapshot(model: Any) -> Any:
    """Copy a trained model, so that retraining the original later changes nothing here."""
    owner = model.__self__ if ismethod(model) else model
    if callable(model) and not hasattr(owner, "fit") and library_of(owner) is None:
        return model  # a function's state is its author's business
    if package_of(owner) == "statsmodels":  # never retrained; a copy loses a formula's functions
        return model
    # A deep copy of a LightGBM booster forgets its best iteration; a pickle does not.
    copies = {
        id(part): pickle.loads(pickle.dumps(part))
        for part in parts_of(model)
        if library_of(part) == "lightgbm" and hasattr(part, "model_to_string")
    }
    return deep_copy(model, copies)


def clone_model(model: Any) -> Any:
    """``sklearn.clone``, also where CatBoost has a list or dict such as ``cat_features``.

    CatBoost's ``get_params`` returns copies, which ``clone`` takes for a faulty constructor.
    """
    copies = {
        id(part): _clonable(copy.deepcopy(part))
        for part in parts_of(model)
        if library_of(part) == "catboost" and hasattr(part, "fit")
    }
    return clone(copy.deepcopy(model, copies) if copies else model)


def _clonable(catboost: Any) -> Any:
    """Tell ``clone`` how to copy this one object, so that a search around it works too."""
    catboost.__sklearn_clone__ = partial(_clone_catboost, catboost)
    return catboost


def _clone_catboost(model: Any) -> Any:
    if "params" in signature(type(model)).parameters:  # the general class takes one dict
        return _clonable(type(model)(model.get_params()))
    return _clonable(type(model)(**model.get_params()))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every ``random_state`` left at None is ``seed``."""
    twin = clone_model(estimator)
    unset = [
        name
        for name, value in twin.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return twin.set_params(**dict.fromkeys(unset, seed)) if unset else twin


def train_clone(
    model: Any, X: Any, y: Any, sample_weight: Array | None = None, **params: Any
) -> Any:
    """Train a clone of an untrained model, forwarding the weights to it."""
    trained = clone_model(model)
    trained.fit(X, y, **weight_arguments(model, sample_weight), **params)
    return trained


def weight_arguments(model: Any, sample_weight: Array | None) -> dict[str, Array]:
    """The weights under the name that the model's ``fit`` takes; nothing if it declines them."""
    if sample_weight is None:
        return {}
    if not get_config()["enable_metadata_routing"]:
        return {_weight_parameter(model): sample_weight}
    try:
        routing = get_routing_for_object(model)
    except NotImplementedError:  # some of scikit-learn's own models take no part in routing
        return {_weight_parameter(model): sample_weight}
    if set(_weight_requests(routing)) == {False}:
        return {}
    if not isinstance(routing, MetadataRouter):
        return {_weight_parameter(model): sample_weight}
    if has_fit_parameter(model, "sample_weight") or routing.consumes("fit", ["sample_weight"]):
        return {"sample_weight": sample_weight}
    raise ValueError(
        f"sample_weight was given, but nothing in this {type(model).__name__} requests it. Call "
        "set_fit_request(sample_weight=True) on the steps that should be weighted, and "
        "set_fit_request(sample_weight=False) on the others."
    )


def _weight_requests(routing: Any) -> Iterator[Any]:
    """What each part that could be trained with weights asks: True, False, an alias or None."""
    if isinstance(routing, MetadataRouter):
        for _, route in routing:
            yield from _weight_requests(route.router)
    elif "sample_weight" in routing.fit.requests:
        yield routing.fit.requests["sample_weight"]


def _weight_parameter(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, final = model.steps[-1]
        return f"{name}__{_weight_parameter(final)}"
    if has_fit_parameter(model, "sample_weight"):
        return "sample_weight"
    if takes_keywords(model):  # which a wrapper passes on as they are
        inner = getattr(model, "regressor", getattr(model, "estimator", None))
        return _weight_parameter(inner) if hasattr(inner, "fit") else "sample_weight"
    raise ValueError(
        f"sample_weight was given, but {type(model).__name__}.fit takes none. To weight only the "
        "background, train the model first and pass it trained."
    )


def takes_keywords(model: Any) -> bool:
    """Whether the model's ``fit`` has ``**params``."""
    return any(p.kind is Parameter.VAR_KEYWORD for p in signature(model.fit).parameters.values())
