"""A small table of loans, and steps that keep its columns apart, or mix them, out of sight."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skshapley import InterventionalTreeShapley, LinearShapley
from tests.oracles import marginal_shapley

rng = np.random.default_rng(0)
X = pd.DataFrame(1 + rng.gamma(2, size=(200, 4)), columns=["income", "debt", "age", "limit"])
y = X["debt"] / X["income"] * X["age"] + X["limit"] / X["debt"]
BACKGROUND, ROWS = X[:12], X[100:103]

KINDS = [LinearShapley, InterventionalTreeShapley]


def last_step(kind):
    if kind is LinearShapley:
        return Ridge()
    return GradientBoostingRegressor(n_estimators=8, learning_rate=0.5, random_state=0)


def trained(kind, function, data=X, target=y):
    return make_pipeline(FunctionTransformer(function), last_step(kind)).fit(data, target)


def capped(X):
    return pd.DataFrame(np.minimum(np.asarray(X), 5), columns=X.columns, index=X.index)


def with_ratio(X):
    return X.assign(ratio=X["debt"] / X["income"])


def assert_exact(explainer, predict, rows=ROWS, background=BACKGROUND, **options):
    expected = marginal_shapley(predict, rows, background, **options)
    assert_allclose(explainer.explain(rows).values, expected, atol=1e-6)
