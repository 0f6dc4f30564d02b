"""OwenShapley, and PermutationShapley with precedence, on tables."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from scipy.stats import spearmanr

from skshapley import ExactShapley, OwenShapley, PermutationShapley
from tests.oracles import marginal_tables
from tests.order_oracles import mean_over_orders, orders_of_hierarchy, orders_of_tiers

RNG = np.random.default_rng(0)
W, X, BACKGROUND = RNG.normal(size=(6, 2)), RNG.normal(size=(4, 6)), RNG.normal(size=(5, 6))
FRAME = pd.DataFrame(X, columns=list("abcdef"))
TREE, TIERS = [[[5, 0], 3, [1, 4]], 2], [[4, 1], [3], [0]]
RULES = [
    pytest.param(OwenShapley, {"hierarchy": TREE}, orders_of_hierarchy(TREE, 6), id="owen"),
    pytest.param(PermutationShapley, {"precedence": TIERS}, orders_of_tiers(TIERS, 6), id="tiers"),
]


def model(rows):
    rows = rows.toarray() if sparse.issparse(rows) else np.asarray(rows, dtype=float)
    return np.tanh(rows @ W)


def oracle(rows, background, orders, weights=None):
    tables, bits = marginal_tables(model, rows, background, weights), 1 << np.arange(6)
    return np.array([mean_over_orders(lambda S, t=t: t[S @ bits], orders) for t in tables])


@pytest.mark.parametrize(("make", "rule", "orders"), RULES)
def test_exact_values_on_a_weighted_background(make, rule, orders):
    weights = [1, 2, 3, 4, 5]
    found = make(model, **rule).fit(BACKGROUND, sample_weight=weights).explain(X)
    assert_allclose(found.values, oracle(X, BACKGROUND, orders, weights), atol=1e-12)
    assert not found.std_errors.any()
    assert found.quantity == ("Owen" if make is OwenShapley else "asymmetric Shapley")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("make", "rule", "orders"), RULES)
def test_every_pattern_of_idle_features(make, rule, orders, container):
    rows = X[0] * ((np.arange(64)[:, None] >> np.arange(6)) & 1)
    found = make(model, **rule).fit(container(0 * X[:1])).explain(container(rows))
    assert_allclose(found.values, oracle(rows, 0 * X[:1], orders), atol=1e-12)


@pytest.mark.parametrize("n_background", [5, 60])
@pytest.mark.parametrize(("make", "rule", "orders"), RULES)
def test_sampled_values_add_up_and_are_covered(make, rule, orders, n_background):
    background = np.random.default_rng(1).normal(size=(n_background, 6))
    budget, exact = 110 if n_background == 5 else 400, oracle(X, background, orders)
    covered = []
    for seed in range(20):
        explainer = make(model, **rule, budget=budget, random_state=seed).fit(background)
        found = explainer.explain(X)
        assert found.n_evaluations.max() <= budget
        assert_allclose(found.values.sum(axis=1), found.predictions - found.base_values)
        covered.append(np.abs(found.values - exact) <= 1.96 * found.std_errors + 1e-12)
    assert 0.9 <= np.mean(covered) <= 0.995
    assert_allclose(explainer.explain(X[2:3]).values, found.values[2:3], atol=1e-12)


def test_a_row_is_exact_if_the_coalitions_of_its_own_features_fit():
    slopes, rows = RNG.normal(size=30), np.zeros((2, 30))
    rows[0, :6], rows[1, ::5] = 1, 1
    options = {"hierarchy": [[[0, 1], [2, 3]], [4, 5]], "random_state": 0}
    found, exact = (
        OwenShapley(lambda Z: np.tanh(Z @ slopes), budget=budget, **options)
        .fit(0 * rows)
        .explain(rows)
        for budget in (120, 5000)
    )
    assert_allclose(found.values, exact.values)
    assert not found.std_errors.any()


@pytest.mark.parametrize(("make", "rule", "orders"), RULES)
def test_tol_stops_early(make, rule, orders):
    background = np.random.default_rng(1).normal(size=(200, 6))
    found = make(model, **rule, budget=3000, tol=0.05, random_state=0).fit(background).explain(X)
    assert 0 < found.std_errors.max() <= 0.05
    assert_allclose(found.values, oracle(X, background, orders), atol=0.2)


def test_the_roots_branches_get_the_values_of_feature_groups():
    groups = {"left": ["a", "c", "f"], "right": ["b", "e"]}
    owen = OwenShapley(model, hierarchy=groups).fit(FRAME)
    totals = np.add.reduceat(owen.explain(FRAME).values[:, [0, 2, 5, 1, 4, 3]], [0, 3, 5], axis=1)
    grouped = ExactShapley(model, feature_groups=groups).fit(FRAME).explain(FRAME)
    assert_allclose(totals, grouped.values, atol=1e-12)
    assert owen.hierarchy_ == [["a", "c", "f"], ["b", "e"], "d"]


@pytest.mark.parametrize(
    ("columns", "hierarchy"),
    [
        (list("abcdef"), {"one": {"two": {"f", "a"}, "d": "d", "three": pd.Index(["b", "e"])}}),
        (list("abcdef"), TREE),
        ([5, 4, 3, 2, 1, 0], [[[0, 5], 2, [4, 1]], 3]),
        (pd.MultiIndex.from_product([[*"xy"], [*"abc"]]), [[[("y", "c"), ("x", "a")], 3, (1, 4)]]),
    ],
)
def test_columns_go_by_label_or_else_by_position(columns, hierarchy):
    frame = FRAME.set_axis(columns, axis=1)
    found = OwenShapley(model, hierarchy=hierarchy).fit(frame).explain(frame)
    assert_allclose(found.values, oracle(X, X, orders_of_hierarchy(TREE, 6)), atol=1e-12)


def test_groups_are_leaves_and_positions_are_those_of_columns():
    owen = OwenShapley(model, hierarchy=[["ab", 2], [4, 5]], feature_groups={"ab": [0, 1]})
    assert owen.fit(X).hierarchy_ == [["ab", "x2"], ["x4", "x5"], "x3"]
    with pytest.raises(ValueError, match="Name its group, 'ab'"):
        owen.set_params(hierarchy=[[0, 2]]).fit(X)


def test_correlation_is_average_linkage_on_ranks():
    rng = np.random.default_rng(2)
    data = (rng.normal(size=(80, 6)) @ rng.normal(size=(6, 6))).round(1) ** 3
    merges = linkage(squareform(1 - np.abs(spearmanr(data)[0]), checks=False), "average")
    found = OwenShapley(model).fit(data)
    assert found.hierarchy_ == OwenShapley(model, hierarchy=merges).fit(data).hierarchy_
    again = OwenShapley(model, hierarchy=found.hierarchy_).fit(data)
    assert_array_equal(again.transform(X), found.transform(X))


def test_correlation_of_a_real_table():
    u, w = np.random.default_rng(3).normal(size=(2, 50))
    table = pd.DataFrame(
        {
            "u": u,
            "text": np.where(u > 0, "yes", "no"),
            "w": w.astype(object),
            "falls with u": pd.array((-100 * u).round(), dtype="Int64"),
            "constant": 1.0,
            "w is high": w > 0,
            "empty": np.nan,
        }
    )
    table.loc[:20, "falls with u"] = pd.NA
    found = OwenShapley(lambda rows: rows["u"]).fit(table).hierarchy_
    assert found == [["u", "falls with u"], ["w", "w is high"], "text", "constant", "empty"]


@pytest.mark.parametrize(("make", "rule", "orders"), RULES)
def test_a_fitted_explainer_keeps_its_rule(make, rule, orders):
    ((name, nested),) = rule.items()
    explainer = make(model, **{name: list(nested)}).fit(BACKGROUND)
    getattr(explainer, name).clear()
    found = pickle.loads(pickle.dumps(explainer)).explain(X)
    assert_allclose(found.values, oracle(X, BACKGROUND, orders), atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hierarchy": "cosine"}, "nested lists or dicts"),
        ({"hierarchy": None}, "nested lists or dicts"),
        ({"hierarchy": [["a", "z"]]}, "'z', which is not a feature"),
        ({"hierarchy": [["a", True]]}, "True, which is not a feature"),
        ({"hierarchy": [["a", "b"], ["c", 0]]}, "more than once"),
        ({"hierarchy": [["a"], []]}, "empty"),
        ({"hierarchy": linkage(X)}, "not a SciPy linkage matrix of 6"),
        ({"precedence": {"a": ["b"]}}, "list of tiers"),
        ({"precedence": "a"}, "list of tiers"),
        ({"precedence": [("a", "b"), ("a", "c")]}, "partial orders"),
        ({"precedence": [["a"], []]}, "empty tier"),
        ({"precedence": [["a"], [["b", "c"]]]}, "not a feature"),
        ({"precedence": [[0], [6]]}, "6, which is not a feature"),
    ],
)
def test_bad_rules_are_refused(options, message):
    make = OwenShapley if "hierarchy" in options else PermutationShapley
    with pytest.raises(ValueError, match=message):
        make(model, **options).fit(FRAME)


def test_too_many_columns_to_cluster_are_refused():
    with pytest.raises(ValueError, match="at most 4096"):
        OwenShapley(lambda rows: rows.sum(axis=1)).fit(sparse.eye_array(3, 5000, format="csr"))


@pytest.mark.parametrize(("make", "rule", "orders"), RULES)
def test_losses_follow_the_same_orders(make, rule, orders):
    y, bits = np.arange(4.0), 1 << np.arange(6)
    found = make(lambda Z: model(Z)[:, 0], **rule).fit(BACKGROUND)
    found = found.explain_loss(X, y, loss="squared_error")
    for values, label, table in zip(
        found.values, y, marginal_tables(model, X, BACKGROUND), strict=True
    ):
        losses = (table[:, 0] - label) ** 2
        assert_allclose(values, mean_over_orders(lambda S, u=losses: u[S @ bits], orders))
