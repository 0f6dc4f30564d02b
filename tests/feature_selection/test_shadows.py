from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import ndtr
from scipy.stats import kstest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from skshapley import InterventionalTreeShapley, LinearShapley, ShapleyShadowSelector
from skshapley.feature_selection.shadow_test import adjust, block_z_score, forward_only, make_blocks
from skshapley.model_selection.sample import Split

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4))
y = X @ [3, 2, 0, 0] + rng.normal(size=400)


def select(explainer, rows=X, target=y, params=None, **options):
    selector = ShapleyShadowSelector(explainer, random_state=0, **options)
    return selector.fit(rows, target, **(params or {}))


@given(st.integers(0, 10**6), st.floats(0.01, 0.99))
def test_the_tail_probability_matches_enumeration(seed, tie_breaker):
    scores = np.random.default_rng(seed).integers(9, size=(5, 3))
    scores[0] = [0, 8, 3]  # a range of 8, so that rounding loses nothing
    sums, observed = np.array([sum(pick) for pick in product(*scores)]), scores[:, 0].sum()
    expected = np.mean(sums > observed) + tie_breaker * np.mean(sums == observed)
    assert_allclose(ndtr(-block_z_score(scores, tie_breaker)), expected)


def test_corrections_match_a_worked_example():
    pvalues = np.array([0.01, 0.04, 0.03, 0.005])
    assert_allclose(adjust(pvalues, "holm"), [0.03, 0.06, 0.06, 0.02])
    assert_allclose(adjust(pvalues, "bonferroni"), [0.04, 0.16, 0.12, 0.02])
    assert_allclose(adjust(pvalues, "fdr"), [0.02, 0.04, 0.04, 0.02])


def test_no_fold_trains_on_a_later_one():
    splits = forward_only([Split(*pair) for pair in KFold(3).split(X[:6])])
    assert [(list(a), list(b)) for a, b in splits] == [([0, 1], [2, 3]), ([0, 1, 2, 3], [4, 5])]
    in_time = [Split(*pair) for pair in TimeSeriesSplit(3).split(X[:8])]
    assert [list(s.train) for s in forward_only(in_time)] == [list(s.train) for s in in_time]


def test_each_position_in_a_block_holds_one_group():
    groups = np.random.default_rng(0).integers(13, size=100)
    positions, blocks = make_blocks(groups, 3, np.random.default_rng(0))
    assert len(np.unique(positions)) == positions.size
    placed = {(block, *line) for block, line in zip(blocks, groups[positions], strict=True)}
    assert len(placed) == 4
    assert len({group for line in placed for group in line[1:]}) == 12


@pytest.mark.parametrize("case", ["independent", "near-duplicates", "grouped"])
def test_pvalues_of_noise_are_uniform(case):
    pvalues = []
    for seed in range(12):
        draw, groups = np.random.default_rng(seed), np.arange(240) // 4
        rows, target = draw.normal(size=(240, 8)), draw.normal(size=240)
        if case == "near-duplicates":  # which get large coefficients that cancel
            rows[:, 4:] = rows[:, :4] + 0.01 * rows[:, 4:]
        params = {"groups": groups} if case == "grouped" else {}
        rows, target = (rows[groups], target[groups]) if params else (rows, target)
        selector = ShapleyShadowSelector(
            LinearShapley(LinearRegression()), cv=3, n_shadows=1, random_state=seed
        )
        pvalues.extend(selector.fit(rows, target, **params).pvalues_)
    assert kstest(pvalues, "uniform").pvalue > 0.01


def test_pvalues_of_noise_stay_uniform_beside_signal_under_class_weights():
    pvalues, model = [], LogisticRegression(class_weight="balanced")
    for seed in range(10):
        draw = np.random.default_rng(seed)
        rows = draw.lognormal(size=(600, 13))
        labels = np.log(rows[:, 0]) + draw.normal(size=600) > 1.6
        selector = ShapleyShadowSelector(LinearShapley(model), cv=3, random_state=seed)
        pvalues.extend(selector.fit(rows, labels).pvalues_[1:])
        assert selector.support_[0]
    assert kstest(pvalues, "uniform").pvalue > 0.01


def test_a_weak_feature_is_found_beside_a_strong_one():
    selector = select(
        LinearShapley(LinearRegression()), target=X @ [100, 1, 0, 0] + y - X @ [3, 2, 0, 0]
    )
    assert_array_equal(selector.get_support(indices=True), [0, 1])


def test_a_pure_interaction_is_found():
    tree = DecisionTreeClassifier(random_state=0)
    rows = np.sign(X[:, :3])
    selector = select(InterventionalTreeShapley(tree), rows, rows[:, 0] == rows[:, 1], cv=3)
    assert_array_equal(selector.get_support(indices=True), [0, 1])


def test_a_pipeline_that_names_columns_needs_no_change():
    frame = pd.DataFrame(
        {
            "id": [f"row {i}" for i in range(400)],
            "side": pd.Categorical(np.where(X[:, 0] > 0, "left", None)),
            "size": np.where(np.arange(400) % 20, X[:, 1], np.nan),
            "ignored": y,
        },
        index=np.zeros(400, dtype=int),
    )
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["id", "side"]), (SimpleImputer(), [2])
    )
    explainer = LinearShapley(make_pipeline(encode, LogisticRegression()))
    selector = select(explainer, frame, np.digitize(y, [-2, 2]), cv=3)
    pd.testing.assert_frame_equal(selector.transform(frame), frame[["side", "size"]])
    assert selector.pvalues_[3] == 1


@pytest.mark.parametrize("kind", ["sparse", "polars"])
def test_containers_and_n_jobs_change_nothing(kind):
    rows = sparse.csr_array(X) if kind == "sparse" else pytest.importorskip("polars").DataFrame(X)
    explainer = LinearShapley(Ridge(tol=1e-12), feature_groups={"pair": [1, 3]})
    expected = select(explainer, cv=2)
    assert_array_equal(expected.get_support(), [True, True, False, True])
    assert_allclose(select(explainer, rows, cv=2, n_jobs=2).pvalues_, expected.pvalues_)


def test_rows_of_weight_zero_do_not_count():
    weights = np.arange(400) % 2
    spoiled = np.where(weights, y, 50 * X[:, 3])
    selector = select(LinearShapley(Ridge()), target=spoiled, params={"sample_weight": weights})
    assert_array_equal(selector.get_support(indices=True), [0, 1])


def test_a_trained_model_must_be_frozen():
    model = Ridge().fit(X[:100], y[:100])
    with pytest.raises(ValueError, match="FrozenEstimator"):
        select(LinearShapley(model))
    selector = select(LinearShapley(FrozenEstimator(model)), X[100:], y[100:], alpha=1e-6)
    assert_array_equal(selector.get_support(indices=True), [0, 1])


def test_too_little_data_is_said():
    with pytest.warns(UserWarning, match="too few rows or groups"):
        selector = select(LinearShapley(Ridge()), params={"groups": np.arange(400) % 10})
    assert_array_equal(selector.pvalues_, 1)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cv": RepeatedKFold()}, "more than once"),
        ({"alpha": 5}, "alpha"),
        ({"correction": "none"}, "'holm'"),
        ({"n_shadows": 0}, "n_shadows"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        select(LinearShapley(Ridge()), **options)
