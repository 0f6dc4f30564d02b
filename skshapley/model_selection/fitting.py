"""Training a model on a fold, with what it needs beyond X and y: groups, queries, validation."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skshapley.model_selection.boosters import (
    Part,
    fit_arguments,
    is_ranker,
    needs_validation,
    stops_early,
)
from skshapley.model_selection.sample import Sample, validation_split
from skshapley.models.training import (
    clone_model,
    is_frozen,
    takes_keywords,
    train_clone,
    weight_arguments,
)
from skshapley.utils.typing import Array


def train_on(model: Any, sample: Sample) -> Any:
    """Train a clone of an untrained model on these rows and no others."""
    booster = _receiver(model)
    _check_reachable(model, booster)
    if not (stops_early(booster) or is_ranker(booster)):
        groups = _group_arguments(model, sample.groups)
        return train_clone(model, sample.table.copy().native, sample.y, sample.weights, **groups)
    parts = [sample]
    if stops_early(booster):
        stratified = is_classifier(booster) and np.asarray(sample.y).size == len(sample)
        parts = [sample.take(rows) for rows in validation_split(sample, stratified=stratified)]
    trained = clone_model(model)
    _fit(trained, *(Part.of(part, by_query=is_ranker(booster)) for part in parts))
    return trained


def ranks(model: Any) -> bool:
    """Whether this is a ranker, perhaps in a pipeline or a search."""
    return is_ranker(_receiver(model))


def uses_groups(model: Any) -> bool:
    """Whether training on a fold depends on the groups of its rows."""
    return ranks(model) or stops_early(_receiver(model)) or bool(_group_arguments(model, True))


def splits_by_groups(cv: Any) -> bool:
    """Whether this is a splitter that asks for groups."""
    return hasattr(cv, "split") and _requests(cv, "split", "groups")


def _requests(consumer: Any, method: str, name: str) -> bool:
    with suppress(NotImplementedError):  # some of scikit-learn's own models take no part
        return bool(get_routing_for_object(consumer).consumes(method, [name]))
    return False


def _passes_arguments_on(model: Any) -> bool:
    if isinstance(model, CalibratedClassifierCV):
        return not isinstance(model.estimator, Pipeline)
    is_search = not is_frozen(model) and hasattr(model, "refit") and hasattr(model, "estimator")
    return is_search and (
        type(model.estimator) is Pipeline or not hasattr(model.estimator, "steps")
    )


def _receiver(model: Any) -> Any:
    """The model that a validation set can be handed to."""
    if isinstance(model, Pipeline):
        return _receiver(model.steps[-1][1])
    return _receiver(model.estimator) if _passes_arguments_on(model) else model


def _check_reachable(model: Any, booster: Any) -> None:
    for name, part in model.get_params().items():
        if part is not booster and needs_validation(part) and not _is_in_frozen(model, name):
            raise ValueError(
                f"The {type(part).__name__} stops early, but this {type(model).__name__} cannot "
                "hand it a validation set. Use it alone, as the last step of a pipeline, or in "
                "a search; or turn early stopping off."
            )


def _is_in_frozen(model: Any, name: str) -> bool:
    return is_frozen(model.get_params().get(name.rpartition("__")[0], model))


def _group_arguments(model: Any, groups: Any) -> dict[str, Array]:
    """``groups`` under the names that lead to the model's own grouped folds."""
    if groups is None or is_frozen(model):
        return {}
    if get_config()["enable_metadata_routing"]:
        return {"groups": groups} if _requests(model, "fit", "groups") else {}
    if isinstance(model, Pipeline):
        return {
            f"{key}__{name}": groups
            for key, step in model.steps
            for name in _group_arguments(step, groups)
        }
    takes_them = has_fit_parameter(model, "groups") or takes_keywords(model)
    return {"groups": groups} if takes_them and splits_by_groups(getattr(model, "cv", None)) else {}


def _fit(model: Any, train: Part, validation: Part | None = None) -> None:
    """Train in place. Steps learn from ``train`` alone, and then transform ``validation`` too."""
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            if hasattr(step, "fit_resample"):
                X, y = step.fit_resample(train.X, train.y)
                train = replace(train, X=X, y=y)
            elif hasattr(step, "transform"):
                train = replace(train, X=_fit_transform(step, train))
                validation = validation and replace(validation, X=step.transform(validation.X))
        _fit(model.steps[-1][1], train, validation)
        return
    booster = _receiver(model)
    if not weight_arguments(booster, train.weights):
        train = replace(train, weights=None)
        validation = validation and replace(validation, weights=None)
    # The arguments are for the booster, whether or not it has requested them.
    with config_context(enable_metadata_routing=False), warnings.catch_warnings():
        # LightGBM 4.7 prefers eval_y, but does not encode a classifier's labels there.
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        groups = _group_arguments(model, train.groups)
        if isinstance(getattr(model, "estimator", None), Pipeline):
            _search_pipelines(model, train, validation, groups)
        else:
            model.fit(train.X, train.y, **fit_arguments(booster, train, validation), **groups)


class _Candidate(Pipeline):
    """A pipeline inside a search, which passes the validation rows through its own steps."""

    def fit(self, X: Any, y: Any, weights: Any, queries: Any, validation: Part | None) -> Self:
        _fit(self, Part(X, y, weights, None, queries), validation)
        return self


def _search_pipelines(search: Any, train: Part, validation: Part | None, groups: Any) -> None:
    pipeline = search.estimator
    search.estimator = _Candidate(**pipeline.get_params(deep=False))
    parts = {"weights": train.weights, "queries": train.queries, "validation": validation}
    search.fit(train.X, train.y, **parts, **groups)
    search.estimator = pipeline
    if hasattr(search, "best_estimator_"):
        search.best_estimator_ = Pipeline(**search.best_estimator_.get_params(deep=False))


def _fit_transform(step: Any, train: Part) -> Any:
    arguments = _group_arguments(step, train.groups)
    if get_config()["enable_metadata_routing"] and _requests(step, "fit", "sample_weight"):
        arguments |= weight_arguments(step, train.weights)
    if hasattr(step, "fit_transform"):
        return step.fit_transform(train.X, train.y, **arguments)
    return step.fit(train.X, train.y, **arguments).transform(train.X)
