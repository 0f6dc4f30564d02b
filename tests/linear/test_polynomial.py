"""Polynomial steps before a linear model, against enumeration of the model's own output."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.preprocessing import PolynomialFeatures as Products

from skshapley import AutoShapley, LinearShapley, UnsupportedModelError
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.gamma(2, size=(120, 4)) @ RNG.random((4, 4)) / 2, columns=list("abcd"))
X["kind"] = RNG.choice(list("uvw"), len(X))
Y = np.sin(X.a * X.b) + X.c * (X.kind == "u") + X.d
ROWS, BACKGROUND, WEIGHTS = X[:3], X[3:15], RNG.random(12)


def encoded(*branches, **options):
    return make_column_transformer(
        *branches, (OneHotEncoder(), ["kind"]), remainder="passthrough", **options
    )


STEPS = {
    "squares": [encoded(), Products()],
    "cubes": [encoded(), StandardScaler(), Products(3), StandardScaler()],
    "distinct": [encoded(), Products(4, interaction_only=True, include_bias=False)],
    "range": [encoded(), Products((2, 3))],
    "sparse": [encoded(sparse_threshold=1), Products()],
    "branch": [encoded((Products(3), ["d", "a", "b"])), StandardScaler()],
    "branches": [
        encoded((Products(), ["a", "b"]), (Products(3), ["b", "c"]), (PCA(1), ["a", "d"]))
    ],
    "splines": [encoded((SplineTransformer(2, 2), ["a", "b"])), Products()],
    "selected": [encoded(), Products(3), VarianceThreshold(0.2), PCA(9)],
    "union": [encoded(), make_union(Products(), StandardScaler())],
}


@pytest.mark.parametrize("groups", [None, [[0, 2], [1], [3], [4]]], ids=["columns", "groups"])
@pytest.mark.parametrize("steps", STEPS)
def test_values_and_interactions_match_enumeration(steps, groups):
    model = make_pipeline(*STEPS[steps], Ridge()).fit(X, np.c_[Y, X.a**2 * X.c])
    explainer = AutoShapley(model, feature_groups=groups and {"ac": ["a", "c"]})
    explainer.fit(BACKGROUND, sample_weight=WEIGHTS)
    assert isinstance(explainer.explainer_, LinearShapley)
    tables = marginal_tables(model.predict, ROWS, BACKGROUND, WEIGHTS, groups)
    pairs = np.array([interactions_of_table(table) for table in tables])
    assert_allclose(explainer.explain(ROWS).values, pairs.sum(axis=2), atol=1e-10)
    assert_allclose(explainer.explain_interactions(ROWS).values, pairs, atol=1e-10)


def test_a_product_takes_the_joint_mean_of_its_factors():
    grid = np.random.default_rng(0).random((9, 2))
    model = make_pipeline(Products(), LinearRegression()).fit(grid, grid.prod(axis=1))
    assert_allclose(LinearShapley(model).fit([[0.0, 0], [2, 2]]).transform([[3, 1]]), [[1.5, -0.5]])


@pytest.mark.parametrize("steps", ["squares", "cubes", "branches"])
def test_a_link_on_a_polynomial_is_enumerated(steps):
    final = LogisticRegression(solver="newton-cholesky")
    model = make_pipeline(*STEPS[steps], final).fit(X, pd.qcut(Y, 3, labels=False))
    found = LinearShapley(model, response="probability").fit(BACKGROUND).explain(ROWS)
    assert_allclose(
        found.values, marginal_shapley(model.predict_proba, ROWS, BACKGROUND), atol=1e-10
    )


def test_the_exponential_of_a_polynomial_is_no_product_over_players():
    final = PoissonRegressor(solver="newton-cholesky")
    model = make_pipeline(*STEPS["squares"], final).fit(X, np.abs(Y))
    found = LinearShapley(model, response="predict").fit(BACKGROUND).explain(ROWS)
    assert_allclose(found.values, marginal_shapley(model.predict, ROWS, BACKGROUND), atol=1e-10)


@pytest.mark.parametrize("degree", [2, 3])
def test_a_background_of_many_blocks_is_the_mean_of_its_halves(degree):
    wide = np.random.default_rng(0).normal(size=(3000, 24))
    model = make_pipeline(Products(degree), Ridge()).fit(wide[:50], wide[:50, :3].prod(axis=1))
    whole, *halves = (
        LinearShapley(model).fit(part).transform(wide[:4]) for part in (wide, *np.split(wide, 2))
    )
    assert_allclose(whole, np.mean(halves, axis=0), atol=1e-12)


def test_too_many_coalitions_of_factors_are_refused():
    wide = np.random.default_rng(0).random((4, 16))
    model = make_pipeline(Products(16, interaction_only=True), Ridge()).fit(wide, wide[:, 0])
    with pytest.raises(UnsupportedModelError, match=r"limit is .*KernelShapley"):
        LinearShapley(model).fit(wide)
