"""A tree model's output on few rows, without the overheads of its ``predict``."""

from contextlib import suppress

import numpy as np
from sklearn import ensemble

from skshapley.models.response import Response
from skshapley.models.steps import transformed
from skshapley.models.wrappers import has_categories, is_stock
from skshapley.tables import Table
from skshapley.utils.typing import Array

_REGRESSORS = ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor
_CLASSIFIERS = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier


def quick_output(response: Response, rows: Table) -> Array | None:
    """What ``response.predict`` gives; None where there is no quicker way to it."""
    kind = type(response.model)
    with suppress(TypeError, ValueError):  # sparse rows, or what only predict converts
        if kind in _REGRESSORS + _CLASSIFIERS:
            return _votes(response, rows)
        if kind.__module__ == "xgboost.sklearn":
            return _on_an_array(response, rows)
    return None


def _votes(response: Response, rows: Table) -> Array | None:
    """A forest would dispatch each tree to joblib."""
    model = response.model
    is_plain = is_stock(model) and model.n_outputs_ == 1 and not has_categories(model)
    if not is_plain or response.scale != "raw":
        return None
    X = np.asarray(transformed(response.steps, rows).native, dtype=np.float32, order="C")
    votes = sum(tree.tree_.predict(X) for tree in model.estimators_) / len(model.estimators_)
    return response.select(np.reshape(votes, (len(X), -1)))


def _on_an_array(response: Response, rows: Table) -> Array | None:
    """XGBoost takes longer to convert a frame than to predict a few rows."""
    ready = transformed(response.steps, rows)
    if ready.is_matrix or response.batch_size is not None or not is_stock(response.model):
        return None
    if not all(isinstance(own, np.dtype) and own.kind in "fiub" for own in ready.dtypes):
        return None
    return response.after_steps(np.asarray(ready.native, dtype=np.float64), len(rows))
