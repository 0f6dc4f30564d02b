"""The tree explainers on models that are easy to misread."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor

from skshapley import InterventionalTreeShapley, PathDependentTreeShapley
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import as_table
from skshapley.trees.readers import read_trees
from tests.oracles import all_coalitions, shapley_of_table
from tests.trees import zoo, zoo_rules  # noqa: F401
from tests.trees.zoo import CASES, MAY_REFUSE, brute_force, load, require

EXPLAINERS = [InterventionalTreeShapley, PathDependentTreeShapley]


def tolerance(name, expected):
    """XGBoost adds up its trees in float32."""
    return (2e-6 if "xgb" in name else 1e-9) * max(1, np.abs(expected).max())


@pytest.mark.parametrize("name", [name for name in CASES if name not in MAY_REFUSE])
def test_values_and_base_value_match_enumeration(name):
    case = load(name)
    values, base = brute_force(case)
    explainer = InterventionalTreeShapley(case.model).fit(case.background)
    explanation = explainer.explain(case.rows)

    assert explanation.values.shape == values.shape
    assert np.shape(explainer.base_value_) == base.shape
    atol = tolerance(name, case.raw(case.rows))
    np.testing.assert_allclose(explanation.values, values, rtol=0, atol=atol)
    np.testing.assert_allclose(explainer.base_value_, base, rtol=0, atol=atol)


@pytest.mark.parametrize("explainer", EXPLAINERS)
@pytest.mark.parametrize("name", MAY_REFUSE)
def test_other_models_are_refused_by_name(name, explainer):
    case = load(name)
    message = f"{type(case.model).__name__}.*{MAY_REFUSE[name]}.*KernelShapley"
    with pytest.raises(UnsupportedModelError, match=message):
        explainer(case.model).fit(case.background)


@pytest.mark.parametrize(
    "name, response",
    [("sk_voting_boosted_probabilities", "probability"), ("sk_voting_poisson", "predict")],
)
def test_members_with_a_link_are_explained_on_a_named_scale(name, response):
    case = load(name)
    values = brute_force(case)[0]
    explainer = InterventionalTreeShapley(case.model, response=response).fit(case.background)
    expected = values[..., 1] if response == "probability" else values
    np.testing.assert_allclose(explainer.transform(case.rows), expected, rtol=0, atol=1e-9)


def test_catboost_names_the_classes_that_training_had():
    case = load("cb_class_that_training_lacked")
    every = InterventionalTreeShapley(case.model).fit(case.background).explain(case.rows)
    assert every.output_names == [0, 1, 3]
    last = InterventionalTreeShapley(case.model, target=3).fit(case.background)
    np.testing.assert_allclose(last.transform(case.rows), brute_force(case)[0][..., 2], atol=1e-9)
    with pytest.raises(UnsupportedModelError, match=r"predict_proba.*KernelShapley"):
        InterventionalTreeShapley(case.model, response="probability").fit(case.background)


def xgboost_near_a_billion(offset, effect, **params):
    X = np.array([[0.0], [1.0]] * 10)
    model = require("xgboost").XGBRegressor(n_jobs=1, **params).fit(X, offset + effect * X[:, 0])
    return model, X


def test_leaves_that_xgboosts_float32_sum_swallows_are_not_credited():
    model, X = xgboost_near_a_billion(1e9, 1_000, learning_rate=0.05)
    with pytest.raises(ValueError, match=r"float32|\bround|precision"):
        InterventionalTreeShapley(model).fit(X).transform(X)


def test_xgboosts_rounding_passes_if_it_is_small_beside_the_effects():
    model, X = xgboost_near_a_billion(1.7e9, 1e8, n_estimators=500)
    own = model.predict(X).astype(float)
    values = InterventionalTreeShapley(model).fit(X).transform(X)
    np.testing.assert_allclose(values[:, 0], own - own.mean(), rtol=1e-3)


CORRUPTIONS = {
    "intercept": lambda trees: replace(trees, intercept=trees.intercept + 1e-3),
    "leaves": lambda trees: replace(trees, value=trees.value * 1.001),
    "thresholds": lambda trees: replace(trees, threshold=trees.threshold + 0.5),
    "missing": lambda trees: replace(trees, missing_left=~trees.missing_left),
    "children": lambda trees: replace(trees, left=trees.right, right=trees.left),
}


def corrupt(monkeypatch, part):
    def read_badly(model, sample):
        return CORRUPTIONS[part](read_trees(model, sample))

    monkeypatch.setattr("skshapley.trees.family.read_trees", read_badly)


@pytest.mark.parametrize("explainer", EXPLAINERS)
@pytest.mark.parametrize("name", ["sk_forest_nan", "xgb_binary_nan"])
@pytest.mark.parametrize("part", CORRUPTIONS)
def test_a_corrupted_import_is_caught_in_fit(monkeypatch, part, name, explainer):
    case = load(name)
    corrupt(monkeypatch, part)
    with pytest.raises(ValueError, match="does not match the model's own output"):
        explainer(case.model).fit(case.background)


@pytest.mark.parametrize("explainer", EXPLAINERS)
def test_a_corruption_that_the_background_misses_is_caught_in_explain(monkeypatch, explainer):
    case = load("sk_forest_nan")
    corrupt(monkeypatch, "missing")
    fitted = explainer(case.model).fit(np.nan_to_num(case.background))
    with pytest.raises(ValueError, match="does not match the model's own output"):
        fitted.explain(case.rows)


def assert_path_dependent_values(name, contributions):
    """``contributions`` is (rows, outputs, features + 1), with the base value last."""
    case = load(name)
    explanation = PathDependentTreeShapley(case.model).fit(case.background).explain(case.rows)
    n, d = case.rows.shape
    theirs = np.moveaxis(contributions.reshape(n, -1, d + 1), 1, 2)
    ours = np.hstack(
        [explanation.values.reshape(n, d, -1), explanation.base_values.reshape(n, 1, -1)]
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance(name, theirs))


@pytest.mark.parametrize(
    "name",
    [
        "xgb_edges",
        "xgb_binary_nan",
        "xgb_missing_marker",
        "xgb_sparse",
        "xgb_tweedie",
        "xgb_multiclass_parallel_trees",
        "xgb_early_stopping_booster",
        "xgb_dart",
        "xgb_pruned",
        "xgb_category_frame",
    ],
)
def test_path_dependent_values_are_xgboosts_contributions(name):
    xgboost, case = require("xgboost"), load(name)
    booster = case.model if isinstance(case.model, xgboost.Booster) else case.model.get_booster()
    missing = getattr(case.model, "missing", np.nan)
    data = xgboost.DMatrix(case.rows, missing=missing, enable_categorical=True)
    assert_path_dependent_values(name, booster.predict(data, pred_contribs=True))


@pytest.mark.parametrize(
    "name",
    [
        "lgb_edges",
        "lgb_nan_unseen",
        "lgb_nan_and_inf",
        "lgb_zero_as_missing",
        "lgb_two_kinds_of_missing",
        "lgb_category_codes",
        "lgb_category_frame",
        "lgb_multiclass_dart",
        "lgb_early_stopping_booster",
        "lgb_random_forest",
    ],
)
def test_path_dependent_values_are_lightgbms_contributions(name):
    case = load(name)
    contributions = case.model.predict(case.rows, pred_contrib=True)
    summed = case.model.n_estimators if name == "lgb_random_forest" else 1
    assert_path_dependent_values(name, contributions / summed)


# On uneven trees, CatBoost's own values do not add up to its prediction.
@pytest.mark.parametrize("name", ["cb_edges", "cb_multiclass", "cb_one_hot", "cb_ctr"])
def test_path_dependent_values_are_catboosts_shap_values(name):
    catboost, case = require("catboost"), load(name)
    pool = catboost.Pool(case.rows, cat_features=case.model.get_cat_feature_indices())
    theirs = case.model.get_feature_importance(pool, type="ShapValues", thread_count=1)
    assert_path_dependent_values(name, theirs)


def test_path_dependent_values_follow_scikit_learns_sample_weights():
    X, y = zoo._numeric()
    weights = np.random.default_rng(0).exponential(size=len(X))
    forest = zoo._forest(n_estimators=2).fit(X, y, sample_weight=weights)

    def expectation(tree, row, present, node=0):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node, 0, 0]
        j, weight = tree.feature[node], tree.weighted_n_node_samples
        share = row[j] <= tree.threshold[node] if present[j] else weight[left] / weight[node]
        below = [expectation(tree, row, present, child) for child in (left, right)]
        return share * below[0] + (1 - share) * below[1]

    worth = [
        np.mean([expectation(member.tree_, X[0], present) for member in forest])
        for present in all_coalitions(4)
    ]
    values = PathDependentTreeShapley(forest).fit(X).transform(X[:1])
    np.testing.assert_allclose(values[0], shapley_of_table(np.array(worth)), rtol=0, atol=1e-9)


def test_vector_leaves_without_stored_weights_have_no_path_dependent_values():
    case = load("xgb_vector_leaves")
    explainer = PathDependentTreeShapley(case.model)
    if np.isnan(read_trees(case.model, as_table(case.background)).cover).any():
        with pytest.raises(ValueError, match="InterventionalTreeShapley"):
            explainer.fit(case.background)
    else:
        explanation = explainer.fit(case.background).explain(case.rows)
        totals = explanation.base_values + explanation.values.sum(axis=1)
        np.testing.assert_allclose(totals, case.raw(case.rows), rtol=0, atol=1e-5)


def most_features_on_a_path(tree):
    above = {0: frozenset()}
    for node in np.flatnonzero(tree.children_left >= 0):
        for child in (tree.children_left[node], tree.children_right[node]):
            above[child] = above[node] | {tree.feature[node]}
    return max(map(len, above.values()))


def assert_adds_up(explainer, model, background, rows):
    explanation = explainer(model).fit(background).explain(rows)
    totals = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(totals, model.predict(rows), rtol=0, atol=1e-9)


@pytest.mark.parametrize("explainer", EXPLAINERS)
def test_a_forest_on_sparse_text_features_adds_up(explainer):
    rng = np.random.default_rng(0)
    documents, words = np.repeat(np.arange(400), 3), rng.integers(1000, size=1200)
    counts = sparse.csr_matrix((np.ones(1200), (documents, words)), shape=(400, 1000))
    forest = RandomForestRegressor(2, random_state=0).fit(counts, rng.normal(size=400))
    assert min(most_features_on_a_path(member.tree_) for member in forest) > 64
    assert_adds_up(explainer, forest, counts[:30], counts[30:50])


@pytest.mark.parametrize("explainer", EXPLAINERS)
def test_a_tree_with_more_nodes_than_16_bits_count_adds_up(explainer):
    case = load("sk_tree_many_nodes")
    assert case.model.tree_.node_count > 32_767
    assert_adds_up(explainer, case.model, case.background, case.rows)


def test_lightgbm_rounds_each_table_by_its_own_dtype():
    case = load("lgb_large_integers")
    floats = case.rows.astype(np.float64)
    assert not np.allclose(case.raw(floats), case.raw(case.rows))
    assert_adds_up(InterventionalTreeShapley, case.model, case.background, floats)
    case = load("lgb_large_integers_in_a_frame")
    floats = pd.DataFrame(case.rows + 0.25)
    assert_adds_up(InterventionalTreeShapley, case.model, case.background, floats)
