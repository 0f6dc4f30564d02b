"""KernelShapley.explain_interactions against enumeration."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from skshapley import KernelShapley
from skshapley.games import interactions as process
from tests.oracles import all_coalitions, interactions_of_table, marginal_tables

RNG = np.random.default_rng(0)
W, X, BACKGROUND = RNG.normal(size=(8, 2)) / 2, RNG.normal(size=(3, 8)), RNG.normal(size=(40, 8))


def model(rows):
    return np.tanh(rows @ W[: rows.shape[1]])


def oracle(rows, background, weights=None):
    tables = marginal_tables(model, rows, background, weights)
    return np.array([interactions_of_table(table) for table in tables])


def test_worked_values():
    taxi = KernelShapley(lambda Z: Z.max(axis=1)).fit([[0, 0, 0]])
    found = taxi.explain_interactions([[6, 12, 42]])
    assert_allclose(found.values[0], [[5, -1.5, -1.5], [-1.5, 11, -4.5], [-1.5, -4.5, 41]])
    assert not found.std_errors.any()
    assert_array_equal(found.without_interactions().std_errors, [[0, 0, 0]])


def test_the_closed_forms_of_the_process_match_enumeration():
    theta, signs = np.array([0.1, 0.7, 0.3, 0.05, 0.4]), 2.0 * all_coalitions(5) - 1
    pairs = np.triu_indices(5, 1)
    indices = 2 * interactions_of_table(np.cosh((signs * theta) @ signs.T))[pairs].T
    assert_allclose(process._kernel_indices(signs, theta), indices, atol=1e-12)
    twice = 2 * interactions_of_table(process._with_sums(indices, 5))[pairs].T
    assert_allclose(process._prior_variances(theta), np.diag(process._with_sums(twice, 5)))


@pytest.mark.parametrize("d", [9, 15, 24])
def test_the_index_of_terms_of_up_to_three_players_is_exact(d):
    def terms(Z):
        return 5 + Z[:, 0] + 2 * Z[:, 1] * Z[:, 2] + 6 * Z[:, 2] * Z[:, 3] * Z[:, 8]

    expected = np.zeros((d, d))
    expected[[1, 2, 2, 3], [2, 3, 8, 8]] = 1, 1.5, 1.5, 1.5
    explainer = KernelShapley(terms, budget=3 * d * (d - 1) // 2 + 2).fit(np.zeros((1, d)))
    found = explainer.explain_interactions(np.ones((1, d))).values[0]
    assert_allclose(np.triu(found, 1), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("d", "n_background", "budget", "solver"),
    [
        (8, 1, 130, "auto"),
        (8, 1, 130, "adaptive"),
        (8, 6, 750, "least_squares"),
        (8, 40, 1500, "auto"),
        (4, 40, 250, "adaptive"),
        (2, 40, 40, "auto"),
    ],
)
def test_estimates_add_up_and_are_covered(d, n_background, budget, solver):
    rows, background = X[:, :d], BACKGROUND[:n_background, :d]
    weights = 1 + np.arange(n_background) % 3
    exact, covered, sums_covered = oracle(rows, background, weights), [], []
    for seed in range(6 if n_background < 40 else 60):  # one seed picks the same parts for all rows
        explainer = KernelShapley(model, budget=budget, solver=solver, random_state=seed)
        found = explainer.fit(background, sample_weight=weights).explain_interactions(rows)
        plain = found.without_interactions()
        assert found.n_evaluations.max() <= budget
        assert_allclose(found.values, found.values.swapaxes(1, 2))
        assert_allclose(found.std_errors, found.std_errors.swapaxes(1, 2))
        assert_allclose(plain.values.sum(axis=1), found.predictions - found.base_values)
        assert np.mean((found.values - exact) ** 2) < 0.1 * np.mean(exact**2)
        covered.append(np.abs(found.values - exact) <= 1.96 * found.std_errors)
        sums_covered.append(np.abs(plain.values - exact.sum(axis=2)) <= 1.96 * plain.std_errors)
    assert min(np.mean(covered), np.mean(sums_covered)) >= 0.9
    assert_allclose(explainer.explain_interactions(rows[1:2]).values, found.values[1:2], atol=1e-6)


@pytest.mark.parametrize("n", [1, 8])
def test_rows_sum_to_the_values_of_explain_where_the_budget_reaches_every_background_row(n):
    explainer = KernelShapley(model, budget=125 * n, random_state=0).fit(BACKGROUND[:n])
    found = explainer.explain_interactions(X).without_interactions()
    assert_allclose(found.values, explainer.explain(X).values, atol=1e-10)
    assert_allclose(found.std_errors, explainer.explain(X).std_errors, rtol=0.1, atol=1e-3)


def test_a_wide_table_is_explained_where_few_features_differ_from_the_background():
    rows = np.zeros((2, 80))
    rows[0, :8], rows[1, :3] = X[0], X[1, :3]
    explainer = KernelShapley(lambda Z: model(Z[:, :8]), random_state=0).fit(0 * rows)
    found = explainer.explain_interactions(rows)
    assert_allclose(found.values[:, :8, :8], oracle(rows[:, :8], 0 * X), atol=1e-12)
    assert not found.values[:, 8:].any()
    with pytest.raises(ValueError, match=r"at most 52 features.*feature_groups"):
        explainer.explain_interactions(np.ones((1, 80)))


def test_only_an_automatic_budget_rises():
    zeros, ones = np.zeros((1, 28)), np.ones((1, 28))
    explainer = KernelShapley(lambda Z: Z.sum(axis=1) ** 2).fit(zeros)
    found = explainer.explain_interactions(ones)
    assert found.n_evaluations[0] > explainer.budget_
    assert_allclose(found.values, 1, atol=1e-6)
    with pytest.raises(ValueError, match="Set budget to at least 1135"):
        explainer.set_params(budget=1000).fit(zeros).explain_interactions(ones)


def test_tol_holds_for_every_entry():
    explainer = KernelShapley(model, budget=9000, tol=0.05, random_state=0).fit(BACKGROUND)
    found = explainer.explain_interactions(X)
    assert 0 < found.std_errors.max() <= 0.05
    with pytest.warns(ConvergenceWarning):
        explainer.set_params(tol=1e-6).fit(BACKGROUND).explain_interactions(X[:1])


def test_a_stored_explainer_uses_the_parameters_of_its_fit():
    explainer = KernelShapley(model, budget=130, random_state=0).fit(BACKGROUND[:1])
    expected = explainer.explain_interactions(X).values
    loaded = pickle.loads(pickle.dumps(explainer.set_params(solver="adaptive", budget="auto")))
    assert_array_equal(loaded.explain_interactions(X).values, expected)
