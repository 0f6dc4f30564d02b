"""Training a model on a fold, with what it needs beyond X and y: groups, offsets, validation."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skshapley.model_selection.sample import Sample, validation_split
from skshapley.models.offsets import OFFSET_NAMES
from skshapley.models.training import (
    clone_model,
    is_frozen,
    is_trained,
    parts_of,
    takes_keywords,
    train_clone,
    weight_arguments,
)
from skshapley.models.wrappers import library_of
from skshapley.utils.typing import Array

# Each library's names for the settings that turn early stopping on.
_STOPPING = {
    "xgboost": ("early_stopping_rounds",),
    "lightgbm": (
        *("early_stopping_round", "early_stopping_rounds"),
        *("early_stopping", "n_iter_no_change"),
    ),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}


@dataclass(frozen=True)
class Part:
    """Rows as a model's ``fit`` takes them."""

    X: Any
    y: Any
    weights: Array | None
    groups: Array | None
    queries: Array | None
    offset: Array | None

    @classmethod
    def of(cls, sample: Sample) -> Self:
        X = sample.table.copy().native
        return cls(
            X, sample.y, sample.weights, sample.groups, sample.queries, sample.offset
        ).by_query()

    def take(self, rows: Array) -> Self:
        parts = vars(self).values()
        return type(self)(*(None if own is None else _safe_indexing(own, rows) for own in parts))

    def by_query(self) -> Self:
        """With the queries numbered from 0, and the rows in their order."""
        if self.queries is None:
            return self
        queries = pd.factorize(self.queries.ravel(), sort=True)[0]
        return replace(self, queries=queries).take(np.argsort(queries, kind="stable"))


def _settings(model: Any) -> dict[str, Any]:
    is_boosted = library_of(model) in _STOPPING and hasattr(model, "fit")
    return model.get_params() if is_boosted else {}


def stops_early(model: Any) -> bool:
    """Whether a booster is set to watch a validation set."""
    settings = _settings(model)
    values = (settings.get(name) for name in _STOPPING.get(library_of(model) or "", ()))
    callbacks = settings.get("callbacks") or []
    return any(isinstance(value, str) or (value or 0) > 0 for value in values) or any(
        type(callback).__name__ == "EarlyStopping" for callback in callbacks
    )


def may_stop_early(booster: Any, search: Any) -> bool:
    """Whether a search tries a setting, or another model, that watches a validation set."""
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    names = ("callbacks", *_STOPPING.get(library_of(booster) or "", ()))
    return any(
        name.rpartition("__")[2] in names
        or (isinstance(values, list | tuple) and any(map(stops_early, values)))
        for grid in ([grids] if isinstance(grids, Mapping) else grids)
        for name, values in grid.items()
    )


def needs_validation(model: Any) -> bool:
    """Whether it cannot train without one. CatBoost's other settings then do nothing."""
    if library_of(model) == "catboost":
        return bool(_settings(model).get("use_best_model"))
    return stops_early(model)


def is_ranker(model: Any) -> bool:
    is_named_so = any(kind.__name__.endswith("Ranker") for kind in type(model).__mro__)
    return is_named_so and library_of(model) in _STOPPING


def has_query_column(model: Any, labels: Any) -> bool:
    """Whether this is XGBoost's ranker, and will take its queries from a column ``qid``."""
    is_xgboost_ranker = is_ranker(model) and library_of(model) == "xgboost"
    return is_xgboost_ranker and labels is not None and "qid" in labels


def fit_arguments(booster: Any, train: Part, validation: Part | None) -> dict[str, Any]:
    """The keywords of the booster's ``fit``."""
    library = library_of(booster)
    write = {"xgboost": _for_xgboost, "lightgbm": _for_lightgbm}.get(library or "", _for_catboost)
    arguments = {"sample_weight": train.weights} | write(booster, train, validation)
    arguments[keyword := OFFSET_NAMES.get(library or "", "offset")] = train.offset
    if train.offset is not None and not (
        library in OFFSET_NAMES or has_fit_parameter(booster, keyword)
    ):
        raise ValueError(
            f"{type(booster).__name__}.fit takes no offset. For an exposure, divide y by it and "
            "pass it as sample_weight."
        )
    return {name: value for name, value in arguments.items() if value is not None}


def _listed(value: Any) -> list[Any] | None:
    return None if value is None else [value]


def _for_xgboost(booster: Any, train: Part, validation: Part | None) -> dict[str, Any]:
    has_column = has_query_column(booster, getattr(train.X, "columns", None))
    arguments = {
        "qid": None if has_column else train.queries,
        "sample_weight": _xgboost_weights(train),
    }
    if validation is None:
        return arguments
    return arguments | {
        "eval_set": [(validation.X, validation.y)],
        "eval_qid": None if has_column else _listed(validation.queries),
        "sample_weight_eval_set": _listed(_xgboost_weights(validation)),
        "base_margin_eval_set": _listed(validation.offset),
        "verbose": False,
    }


def _xgboost_weights(part: Part) -> Array | None:
    if part.weights is None or part.queries is None:
        return part.weights
    weights = part.weights[np.unique(part.queries, return_index=True)[1]]
    if (weights[part.queries] != part.weights).any():
        raise ValueError(
            "XGBoost's ranker weights whole queries, but sample_weight differs within one. Give "
            "the rows of a query one weight."
        )
    return weights


def _for_lightgbm(booster: Any, train: Part, validation: Part | None) -> dict[str, Any]:
    def sizes(part: Part) -> Array | None:
        return None if part.queries is None else np.bincount(part.queries)

    if validation is None:
        return {"group": sizes(train)}
    return {
        "eval_set": [(validation.X, validation.y)],
        "group": sizes(train),
        "eval_group": _listed(sizes(validation)),
        "eval_sample_weight": _listed(validation.weights),
        "eval_init_score": _listed(validation.offset),
    }


def _for_catboost(booster: Any, train: Part, validation: Part | None) -> dict[str, Any]:
    if validation is None:
        return {"group_id": train.queries}
    from catboost import Pool

    kinds = ("cat_features", "text_features", "embedding_features")
    columns = {kind: booster.get_params().get(kind) for kind in kinds}
    pool = Pool(
        validation.X,
        validation.y,
        weight=validation.weights,
        group_id=validation.queries,
        baseline=validation.offset,
        **columns,
    )
    return {"group_id": train.queries, "eval_set": pool}


def train_on(model: Any, sample: Sample) -> Any:
    """Train a clone of an untrained model on these rows and no others."""
    _check_reachable(model)
    if sample.offset is None and not _is_trained_in_parts(model):
        groups = _group_arguments(model, sample.groups)
        return train_clone(model, sample.table.copy().native, sample.y, sample.weights, **groups)
    parts = [sample if ranks(model) else replace(sample, queries=None)]
    if _wants_validation(model):
        stratified = is_classifier(_layers(model)[-1]) and np.asarray(sample.y).size == len(sample)
        parts = [parts[0].take(rows) for rows in validation_split(sample, stratified=stratified)]
    trained = clone_model(model)
    _fit(trained, *map(Part.of, parts))
    return trained


def ranks(model: Any) -> bool:
    """Whether this is a ranker, perhaps in a pipeline or a search."""
    return is_ranker(_layers(model)[-1])


def uses_groups(model: Any) -> bool:
    """Whether training on a fold depends on the groups of its rows."""
    return _is_trained_in_parts(model) or bool(_group_arguments(model, True))


def _wants_validation(model: Any) -> bool:
    *wrappers, booster = _layers(model)
    return stops_early(booster) or any(may_stop_early(booster, each) for each in wrappers)


def _is_trained_in_parts(model: Any) -> bool:
    """Whether the model's own ``fit`` cannot bring each of its parts what that needs."""
    calibrates_by_groups = any(
        isinstance(each, CalibratedClassifierCV) and splits_by_groups(each.cv)
        for each in _layers(model)[:-1]
    )
    return ranks(model) or _wants_validation(model) or calibrates_by_groups


def splits_by_groups(cv: Any) -> bool:
    """Whether this is a splitter that asks for groups."""
    return hasattr(cv, "split") and _requests(cv, "split", "groups")


def _requests(consumer: Any, method: str, name: str) -> bool:
    with suppress(NotImplementedError):  # some of scikit-learn's own models take no part
        return bool(get_routing_for_object(consumer).consumes(method, [name]))
    return False


def _trains_on_folds(model: Any) -> bool:
    """Whether this is a search or a calibration, which passes arguments on, cut to its folds."""
    if is_frozen(model) or is_frozen(getattr(model, "estimator", None)):
        return False
    return isinstance(model, CalibratedClassifierCV) or hasattr(model, "refit")


def _layers(model: Any) -> list[Any]:
    """The model and those inside it, down to the one that a validation set can be handed to."""
    if isinstance(model, Pipeline):
        return [model, *_layers(model.steps[-1][1])]
    return [model, *_layers(model.estimator)] if _trains_on_folds(model) else [model]


def _check_reachable(model: Any) -> None:
    booster = _layers(model)[-1]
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
                train = replace(train, X=X, y=y, groups=None)
            elif hasattr(step, "transform"):
                train = replace(train, X=_fit_transform(step, train))
                validation = validation and replace(validation, X=step.transform(validation.X))
        _fit(model.steps[-1][1], train, validation)
        return
    if not weight_arguments(_layers(model)[-1], train.weights):
        train = replace(train, weights=None)
        validation = validation and replace(validation, weights=None)
    # The arguments are for the booster, whether or not it has requested them.
    with config_context(enable_metadata_routing=False), warnings.catch_warnings():
        # LightGBM 4.7 prefers eval_y, but does not encode a classifier's labels there.
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        if _trains_on_folds(model):
            _fit_on_folds(model, train, validation)
        else:
            arguments = fit_arguments(model, train, validation if stops_early(model) else None)
            model.fit(train.X, train.y, **arguments, **_group_arguments(model, train.groups))


def _fit_on_folds(model: Any, train: Part, validation: Part | None) -> None:
    cv = model.cv
    if splits_by_groups(cv):  # a calibration takes no groups
        model.cv = list(cv.split(train.X, train.y, train.groups))
    model.estimator = _Candidate(model.estimator, replace(train, X=None), validation)
    # These weight the calibration or the scores. A search's score of a pipeline may take none.
    takes_weights = isinstance(model, CalibratedClassifierCV) or not hasattr(
        model.estimator, "steps"
    )
    weights = (
        {"sample_weight": train.weights} if takes_weights and train.weights is not None else {}
    )
    model.fit(train.X, train.y, rows=np.arange(len(train.y)), **weights)
    model.cv = cv
    for holder in list(parts_of(model)):
        found = {name: own for name, own in vars(holder).items() if isinstance(own, _Candidate)}
        for name, candidate in found.items():
            setattr(holder, name, candidate.model)


class _Candidate:
    """Stands in for the model inside a search or a calibration, and is told its rows' positions.

    Sizes of queries cannot be cut to a fold, and validation rows must pass each candidate's steps.
    """

    def __init__(self, model: Any, train: Part, validation: Part | None) -> None:
        self.model, self.train, self.validation = model, train, validation

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # which unpickling looks up before there is a model
            raise AttributeError(name)
        return getattr(self.model, name)

    def __sklearn_clone__(self) -> Self:
        return type(self)(clone_model(self.model), self.train, self.validation)

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def __sklearn_is_fitted__(self) -> bool:
        return is_trained(self.model)

    def set_params(self, **params: Any) -> Self:
        self.model.set_params(**params)
        return self

    def fit(self, X: Any, y: Any, rows: Array, sample_weight: Any = None) -> Self:
        train, validation = self.train.take(rows), self.validation
        if validation and not np.array_equal(y, train.y):  # the classes have been numbered
            validation = replace(validation, y=np.unique(self.train.y).searchsorted(validation.y))
        _fit(self.model, replace(train, X=X, y=y).by_query(), validation)
        return self


def _fit_transform(step: Any, train: Part) -> Any:
    arguments = _group_arguments(step, train.groups)
    if get_config()["enable_metadata_routing"] and _requests(step, "fit", "sample_weight"):
        arguments |= weight_arguments(step, train.weights)
    if hasattr(step, "fit_transform"):
        return step.fit_transform(train.X, train.y, **arguments)
    return step.fit(train.X, train.y, **arguments).transform(train.X)
