"""A forest's output from its own trees, without the cost of dispatching each to joblib."""

from contextlib import suppress

import numpy as np
from sklearn import ensemble

from skshapley.models.pipeline.running import transformed
from skshapley.models.response import Response
from skshapley.models.trees.from_sklearn import has_categories
from skshapley.models.wrappers import is_stock
from skshapley.tables import Table
from skshapley.utils.typing import Array

_REGRESSORS = ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor
_CLASSIFIERS = ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier


def tree_votes(response: Response, rows: Table) -> Array | None:
    """What ``predict`` gives, for a check of few rows; None unless this is a plain forest."""
    model = response.model
    is_plain = type(model) in _REGRESSORS + _CLASSIFIERS and is_stock(model)
    if not is_plain or model.n_outputs_ > 1 or has_categories(model) or response.scale != "raw":
        return None
    with suppress(TypeError, ValueError):  # sparse rows, or what only predict converts
        X = np.asarray(transformed(response.steps, rows).native, dtype=np.float32, order="C")
        votes = sum(tree.tree_.predict(X) for tree in model.estimators_) / len(model.estimators_)
        return response.select(np.reshape(votes, (len(X), -1)))
    return None
