"""How XGBoost, LightGBM and CatBoost take a validation set and a ranker's queries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from skshapley.model_selection.sample import Sample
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

    @classmethod
    def of(cls, sample: Sample) -> Self:
        X = sample.table.copy().native
        return cls(X, sample.y, sample.weights, sample.groups, sample.queries).by_query()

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
        **columns,
    )
    return {"group_id": train.queries, "eval_set": pool}
