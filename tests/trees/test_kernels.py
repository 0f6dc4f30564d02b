"""Every route through the tree kernels against enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

from skshapley import ExactShapley, InterventionalTreeShapley, PathDependentTreeShapley
from skshapley.trees import batch as plan
from skshapley.trees import batch as tabled
from skshapley.trees import forest as background
from skshapley.trees.kernels import binning, planning
from tests.oracles import all_coalitions, interactions_of_table, marginal_tables, shapley_of_table


def plan_for(monkeypatch, n_rows):
    """No rows make tables a waste, and countless ones make them pay wherever they fit."""
    choose = planning.choose_units

    def choose_for(trees, channels, work, estimates):
        choose(trees, channels, planning.Workload(n_rows, work.n_background), estimates)

    monkeypatch.setattr(plan.planning, "choose_units", choose_for)


@pytest.fixture(
    params=["as planned", "descent", "walk", "kept tables", "kept counts", "nothing kept"]
)
def route(request, monkeypatch):
    if request.param != "as planned":
        cost = 1.0 if request.param == "descent" else np.inf
        real = plan._descent_cycles
        monkeypatch.setattr(
            plan, "_descent_cycles", lambda *a: cost if real(*a) < np.inf else np.inf
        )
        plan_for(monkeypatch, 0.0 if request.param == "walk" else 1e9)
    if request.param in ("kept counts", "nothing kept"):
        monkeypatch.setattr(tabled, "KEPT_TABLE_BYTES", 0)
        monkeypatch.setattr(tabled, "_COUNTS_PER_SECTION", 2000)
        monkeypatch.setattr(tabled, "_ROWS_PER_KEPT_COUNT", 0)
    if request.param in ("descent", "nothing kept"):
        monkeypatch.setattr(tabled, "KEPT_COUNT_BYTES", -1)
        monkeypatch.setattr(background, "_KEPT_BYTES", 0)
        monkeypatch.setattr(background, "_CHUNK_ROWS", 4)
        monkeypatch.setattr(binning, "MAX_THRESHOLDS", 5)
    return request.param


def data(n, d, seed=0, gaps=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)).round(1)
    y = np.sin(X).sum(axis=1) + X[:, 0] * X[:, -1]
    X[rng.random(X.shape) < gaps] = np.nan
    return X, y


def models():
    X, y = data(400, 10, gaps=0.05)
    forest = RandomForestRegressor(2, max_features=2, random_state=0).fit(X, y)
    yield pytest.param(forest, forest.predict, X, id="deep forest")
    X, y = data(200, 5)
    labels = np.digitize(y, [-1, 1])
    votes = RandomForestClassifier(3, random_state=0).fit(X, labels)
    yield pytest.param(votes, votes.predict_proba, X, id="vector leaves")
    boosted = GradientBoostingClassifier(n_estimators=3, random_state=0).fit(X, labels)
    yield pytest.param(boosted, boosted.decision_function, X, id="a tree per class")
    X = np.column_stack([X, np.arange(200) % 7])
    coded = HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=3, categorical_features=[5])
    coded.fit(X, y + 3 * np.sin(2 * X[:, 5]))
    yield pytest.param(coded, coded.predict, X, id="categories")


@pytest.mark.parametrize(("model", "raw", "X"), list(models()))
def test_interventional_values_and_interactions(route, model, raw, X):
    rows, reference, weights = X[:2], X[5:14], np.arange(1.0, 10)
    tables = list(marginal_tables(raw, rows, reference, weights))
    explainer = InterventionalTreeShapley(model, n_jobs=2).fit(reference, sample_weight=weights)
    assert_allclose(explainer.base_value_, tables[0][0], atol=1e-12)
    assert_allclose(explainer.explain(rows).values, list(map(shapley_of_table, tables)), atol=1e-11)
    pairs = explainer.explain_interactions(rows).values
    assert_allclose(pairs, list(map(interactions_of_table, tables)), atol=1e-11)


def expected_output(tree, row, present, node=0):
    """The path-dependent game, for all coalitions ``present`` at once."""
    left, right, j = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return np.full(len(present), tree.value[node, 0, 0])
    share = tree.weighted_n_node_samples[left] / tree.weighted_n_node_samples[node]
    share = np.where(present[:, j], np.float32(row[j]) <= tree.threshold[node], share)
    below = [expected_output(tree, row, present, child) for child in (left, right)]
    return share * below[0] + (1 - share) * below[1]


def test_path_dependent_values_and_interactions(route):
    X, y = data(300, 10)
    model = ExtraTreeRegressor(max_features=1, random_state=0).fit(X, y)
    tables = [expected_output(model.tree_, row, all_coalitions(10)) for row in X[:2]]
    explainer = PathDependentTreeShapley(model).fit(X[:1])
    assert_allclose(explainer.base_value_, y.mean())
    assert_allclose(explainer.transform(X[:2]), list(map(shapley_of_table, tables)), atol=1e-11)
    pairs = explainer.explain_interactions(X[:2]).values
    assert_allclose(pairs, list(map(interactions_of_table, tables)), atol=1e-11)


def test_a_column_equal_to_the_background_gets_exactly_zero(route):
    X, y = data(300, 6)
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    X[:, 2] = 0.3
    explainer = InterventionalTreeShapley(model).fit(X[:40])
    assert_array_equal(explainer.transform(X[40:60])[:, 2], 0)
    assert_array_equal(explainer.explain_interactions(X[40:60]).values[:, 2], 0)


def test_many_tiles_and_chunks_agree_with_single_rows(route, monkeypatch):
    monkeypatch.setattr(background, "_CHUNK_ROWS", 700)
    X, y = data(4500, 5)
    model = DecisionTreeRegressor(max_depth=7, random_state=0).fit(X, y)
    explanation = InterventionalTreeShapley(model, n_jobs=2).fit(X[:1500]).explain(X)
    assert_allclose(
        explanation.values.sum(1) + explanation.base_values, model.predict(X), atol=1e-10
    )
    some = [0, 255, 256, 2249, 2250, 4499]
    assert_allclose(
        explanation.values[some], ExactShapley(model).fit(X[:1500]).transform(X[some]), atol=1e-10
    )


def conjunction(d):
    """A tree that is 1 only where all of ``d`` features are, so one path holds them all."""
    X = np.vstack([1 - np.eye(d), np.ones(d)])
    return DecisionTreeRegressor(random_state=0).fit(X, np.arange(d + 1) == d), X


@pytest.mark.parametrize("d", [15, 16, 17, 64, 65, 100])
def test_long_paths_match_the_closed_form_of_a_conjunction(d):
    model, X = conjunction(d)
    missing = np.arange(d) % 3 > 0
    explainer = InterventionalTreeShapley(model).fit([1.0 - missing])
    assert_allclose(explainer.transform(X[-1:])[0], missing / missing.sum(), atol=1e-13)
    off_diagonal = ~np.eye(d, dtype=bool)
    expected = np.outer(missing, missing) / (2 * (missing.sum() - 1))
    pairs = explainer.explain_interactions(X[-1:]).values[0]
    assert_allclose(pairs[off_diagonal], expected[off_diagonal], atol=1e-13)


def test_path_dependent_values_stay_accurate_on_100_features():
    from fractions import Fraction

    d = 100
    model, X = conjunction(d)
    order = model.tree_.feature[model.tree_.feature >= 0]
    shares = [Fraction(d - depth, d + 1 - depth) for depth in range(d)]
    values = PathDependentTreeShapley(model).fit(X).transform(X[-1:])[0]
    for depth in (0, 50, 99):
        polynomial = [1 - shares[depth]]  # in t, with exact arithmetic
        for s in shares[:depth] + shares[depth + 1 :]:
            pairs = zip([*polynomial, 0], [0, *polynomial], strict=True)
            polynomial = [s * a + (1 - s) * b for a, b in pairs]
        exact = sum(c / (power + 1) for power, c in enumerate(polynomial))
        assert_allclose(values[order[depth]], float(exact), rtol=1e-11)


@given(
    seed=st.integers(0, 10**6),
    d=st.integers(1, 7),
    depth=st.integers(1, 14),
    n_background=st.integers(1, 12),
    grouped=st.booleans(),
)
def test_random_trees_match_enumeration(seed, d, depth, n_background, grouped):
    X, y = data(120, d, seed, gaps=0.1)
    model = ExtraTreeRegressor(max_depth=depth, max_features=1, random_state=seed).fit(X, y)
    groups = [[0, d - 1], *([j] for j in range(1, d - 1))] if grouped and d > 1 else None
    explainer = InterventionalTreeShapley(model, feature_groups=groups and {"ends": groups[0]})
    tables = marginal_tables(model.predict, X[-3:], X[:n_background], groups=groups)
    values = explainer.fit(X[:n_background]).transform(X[-3:])
    assert_allclose(values, list(map(shapley_of_table, tables)), atol=1e-11)
