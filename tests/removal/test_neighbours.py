"""Empirical, cohort, kernel-weighted and surrogate removal against their definitions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from skshapley import ExactShapley, PermutationShapley
from skshapley.removal import Cohort, Empirical, KernelWeighted, Surrogate
from tests.oracles import all_coalitions, marginal_shapley, shapley_of_table

FIVE_ROWS = np.array([[1, 4, 4, 1], [3, 2, 1, 4], [4, 2, 3, 2], [1, 4, 1, 3], [2, 3, 4, 3]])
ROW = np.array([[1, 4, 3, 4]])


def linear(X):
    return X @ np.arange(1, X.shape[1] + 1)


def bumpy(X):
    return np.sin(X[:, 0] * X[:, 1]) + X[:, -1] ** 2


def explain(model, removal, X, rows, weights=None):
    return ExactShapley(model, removal=removal).fit(X, sample_weight=weights).explain(rows)


def cohort_table(near, outputs):
    return np.array([outputs[near[:, S].all(axis=1)].mean() for S in all_coalitions(near.shape[1])])


def test_the_five_row_example():
    marginal = explain(linear, "marginal", FIVE_ROWS, ROW)
    assert_allclose(marginal.values[0], [-1.2, 2, 1.2, 5.6])
    assert_allclose(marginal.base_values, 26.4)

    ces = explain(linear, "empirical", FIVE_ROWS, ROW)
    assert_allclose(ces.values[0], np.array([17, 17, 57, 61]) / 24)
    assert_allclose([ces.base_values[0], ces.predictions[0]], [83 / 3, 34])

    cohort = explain(linear, Cohort(1, scale="absolute"), FIVE_ROWS, ROW)
    assert_allclose(cohort.values[0], np.array([67, 67, 333, 301]) / 144)
    assert_allclose(cohort.predictions, 33)


@pytest.mark.parametrize("removal, expected", [("marginal", 27.2), (KernelWeighted(1e-6, 1), 24.5)])
def test_one_coalition_of_the_five_row_example(removal, expected):
    explainer = ExactShapley(linear, removal=removal).fit(FIVE_ROWS)
    game = explainer._engine.games(explainer._ready().read(ROW))
    assert game.value(np.array([[True, True, False, False]])).item() == pytest.approx(expected)


def test_on_a_full_grid_matching_is_marginal_removal():
    grid = np.array(list(product([0, 1, 2], [1, 3], [-1, 0, 4])))
    got = explain(bumpy, "empirical", grid, grid)
    assert_allclose(got.values, marginal_shapley(bumpy, grid, grid), atol=1e-12)


def test_continuous_data_gets_equal_credit_and_warnings():
    X = np.random.default_rng(0).normal(size=(30, 3))
    with pytest.warns(UserWarning, match="'x0', 'x1', 'x2' leaves cohorts empty"):
        explainer = ExactShapley(linear, removal="empirical").fit(X)
    with pytest.warns(UserWarning, match="leaves cohorts empty"):
        got = explainer.transform(X[:1])
    assert_allclose(got, (linear(X)[0] - linear(X).mean()) / 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "removal, radii",
    [
        (Empirical(0.2), lambda X: 0.2 * X.std(axis=0)),
        (Cohort(), lambda X: 0.1 * np.ptp(X, axis=0)),
        (Cohort(0.3, "percentile_range"), lambda X: 0.3 * np.ptp(np.sort(X, axis=0)[2:-2], axis=0)),
        (Cohort({0: 1, 1: 0.5, 2: 0.8}, "absolute"), lambda X: [1, 0.5, 0.8]),
        (Cohort(squared=True), lambda X: 0.1 * np.ptp(X, axis=0)),
    ],
)
def test_cohorts_follow_their_definition(removal, radii):
    X = np.random.default_rng(0).normal(size=(51, 3))
    for x, pool in ((X[3], X[:50]), (X[50], X)):
        table = cohort_table(np.abs(pool - x) <= radii(X[:50]), bumpy(pool))
        table = (table - table[0]) ** 2 if getattr(removal, "squared", False) else table
        got = explain(bumpy, removal, X[:50], x[None])
        assert_allclose(got.values[0], shapley_of_table(table), atol=1e-12)
        assert_allclose([got.base_values[0], got.predictions[0]], table[[0, -1]], atol=1e-12)
        assert got.n_evaluations[0] == 7


def test_cohorts_of_categories_gaps_and_dates():
    X = pd.DataFrame(
        {
            "kind": ["a", None, "b", None, "a"],
            "size": [1, np.nan, np.nan, 1.05, 2],
            "day": pd.Timestamp("2020") + pd.to_timedelta([0, 5, 100, 12, None], "D"),
        }
    )

    def model(X):
        return (X.kind == "a") + 2 * X["size"].fillna(7) + X.day.dt.day.fillna(0)

    near = np.array([[0, 1, 0, 1, 0], [0, 1, 1, 0, 0], [1, 1, 0, 1, 0]], dtype=bool).T
    expected = shapley_of_table(cohort_table(near, model(X).to_numpy()))
    assert_allclose(explain(model, "cohort", X, X[1:2]).values[0], expected)


@given(st.integers(0, 10**6))
def test_the_limits_of_the_kernel(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(3, size=(25, 3)), rng.random(25) + 0.1
    wide = explain(bumpy, KernelWeighted(np.inf, 1), X, X[:2], weights)
    assert_allclose(wide.values, marginal_shapley(bumpy, X[:2], X, weights), atol=1e-10)
    narrow = explain(bumpy, KernelWeighted(1e-6, 1), X, X[:2], weights)
    assert_allclose(
        narrow.values, explain(bumpy, "empirical", X, X[:2], weights).values, atol=1e-10
    )


@pytest.mark.parametrize(
    "n, params", [(60, (0.1, 0.95, 1000)), (400, (0.5, 0.8, 1000)), (400, (1, 1, 7))]
)
def test_kernel_weights_follow_their_definition(n, params):
    rng = np.random.default_rng(0)
    X, x = rng.normal(size=(n, 3)) @ rng.normal(size=(3, 3)), rng.normal(size=3)
    bandwidth, share, most = params

    def worth(S):
        if not S.any():
            return bumpy(X).mean()
        gaps, covariance = (X - x)[:, S], np.cov(X.T, ddof=0)[np.ix_(S, S)]
        r = (gaps @ np.linalg.inv(covariance) * gaps).sum(axis=1) / S.sum() ** 2
        w = np.exp(-(r - r.min()) / (2 * bandwidth**2))
        order = np.argsort(-w)
        kept = order[: min(most, np.searchsorted(w[order].cumsum(), share * w.sum()) + 1)]
        return np.average(bumpy(np.where(S, x, X[kept])), weights=w[kept])

    expected = shapley_of_table(np.array([worth(S) for S in all_coalitions(3)]))
    assert_allclose(explain(bumpy, KernelWeighted(*params), X, x[None]).values[0], expected)


def test_sampled_kernel_weights_report_their_error():
    X = np.random.default_rng(0).normal(size=(300, 5))
    sampler = PermutationShapley(bumpy, removal="kernel_weighted", budget=2000, random_state=0)
    got = sampler.fit(X).explain(X[:8])
    z = (got.values - explain(bumpy, "kernel_weighted", X, X[:8]).values) / got.std_errors
    assert 0.4 < np.sqrt(np.mean(z**2)) < 1.6


@pytest.mark.parametrize(
    "removal", [KernelWeighted(1e-6, 1), Surrogate(DecisionTreeRegressor())], ids=repr
)
def test_discrete_tables_with_text_and_gaps_give_exact_matching(removal):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "kind": rng.choice(["a", "b", None], 40),
            "size": rng.choice([0, 1, 3, np.nan], 40),
            "flag": rng.random(40) < 0.4,
        }
    )

    def model(X):
        return np.c_[(X.kind == "a") * X["size"].fillna(-2), X.kind.isna() + 2.0 * X.flag]

    weights = rng.integers(1, 4, 40)
    expected = explain(model, "empirical", X, X, weights)
    assert_allclose(explain(model, removal, X, X, weights).values, expected.values, atol=1e-10)


def test_a_network_surrogate_approaches_the_linear_example():
    covariance = [[1, 0, 0], [0, 1, 0.99], [0, 0.99, 1]]
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 4000)
    removal = Surrogate(MLPRegressor(hidden_layer_sizes=(64,)), n_samples=240_000)
    explainer = ExactShapley(linear, removal=removal).fit(X)
    assert_allclose(explainer.transform(np.ones((1, 3)))[0], (1, 2.495, 2.505), atol=0.15)
    assert explainer.removal_.fidelity_ > 0.99


def test_a_surrogate_of_one_output_is_repeated_for_several():
    X = np.random.default_rng(0).normal(size=(20, 2))
    got = explain(lambda X: np.c_[X[:, 0], -X[:, 0]], Surrogate(SVR(tol=1e-8)), X, X[:2]).values
    assert_allclose(got[..., 0], -got[..., 1], atol=1e-5)


@pytest.mark.parametrize(
    "removal, message",
    [
        (Empirical(-1), "tolerance must be"),
        (Cohort([0.1, 0.2]), "each of the 4 columns"),
        (Cohort({"age": 1}), "names the column.s. 'age'"),
        (Cohort(scale="bins"), "scale='bins'"),
        (KernelWeighted(bandwidth=0), "bandwidth"),
        (KernelWeighted(weight_share=95), "weight_share"),
        (KernelWeighted(max_rows=0), "max_rows"),
        (Surrogate(LogisticRegression()), "must be a scikit-learn regressor"),
        (Surrogate(n_samples=0), "n_samples"),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(removal, message):
    with pytest.raises(ValueError, match=message):
        ExactShapley(linear, removal=removal).fit(FIVE_ROWS)
