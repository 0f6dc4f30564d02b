"""KernelShapley and PermutationShapley on wide, nonlinear models with small budgets."""

import pickle
import re
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVR

from skshapley import KernelShapley, PermutationShapley
from skshapley.games.game import Estimate
from skshapley.removal import Baseline
from tests.oracles import marginal_shapley

SAMPLERS = {
    "auto": KernelShapley,
    "least_squares": partial(KernelShapley, solver="least_squares"),
    "unbiased": partial(KernelShapley, solver="unbiased"),
    "adaptive": partial(KernelShapley, solver="adaptive"),
    "fixed": partial(KernelShapley, solver="fixed"),
    "pairs": PermutationShapley,
    "orders": partial(PermutationShapley, antithetic=False),
}


@pytest.fixture(params=SAMPLERS)
def sampler(request):
    return partial(SAMPLERS[request.param], random_state=0)


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def network(X):
    X = np.asarray(X, dtype=float)
    return np.tanh(X @ normal(X.shape[1], 5, seed=99) / np.sqrt(X.shape[1])).sum(axis=1)


def triples(X):
    """Products of three columns, which give each triple a small game of its own."""
    return X[:, :12].reshape(len(X), 4, 3).prod(axis=2).sum(axis=1) + X[:, :12].sum(axis=1)


def triples_truth(rows, background, weights=None):
    truth = np.zeros(rows.shape)
    for own in (slice(j, j + 3) for j in range(0, 12, 3)):
        truth[:, own] = marginal_shapley(
            lambda X: X.prod(axis=1) + X.sum(axis=1), rows[:, own], background[:, own], weights
        )
    return truth


def assert_adds_up(explanation):
    totals = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(totals, explanation.predictions, atol=1e-8)


@pytest.mark.parametrize("n_background", [1, 4, 9, 300])
def test_values_add_up_and_the_model_sees_no_more_than_the_budget(sampler, n_background):
    calls = []

    def model(X):
        calls.append(len(X))
        return np.column_stack([network(X), triples(X)])

    background, weights = normal(n_background, 20), np.arange(1, n_background + 1)
    explainer = sampler(model, budget=400).fit(background, sample_weight=weights)
    assert_allclose(explainer.base_value_, np.average(model(background), 0, weights))
    calls.clear()
    explanation = explainer.explain(normal(5, 20, seed=1))
    assert_adds_up(explanation)
    assert sum(calls) == explanation.n_evaluations.sum()
    assert 300 < explanation.n_evaluations.min() <= explanation.n_evaluations.max() <= 400
    assert len(calls) <= 3


@pytest.mark.parametrize("n_background", [1, 4, 9, 300])
def test_outputs_that_choose_the_same_background_rows_do_not_affect_each_other(
    sampler, n_background
):
    def model(X):  # the second output has the first one's predictions on the background
        return np.column_stack([triples(X), triples(X) + X[:, 18] * X[:, 19] * network(X)])

    background, rows = normal(n_background, 20), normal(2, 20, seed=1)
    background[::2, 18] = background[1::2, 19] = 0
    both = sampler(model, budget=400).fit(background).transform(rows)
    alone = sampler(model, budget=400, target=1).fit(background).transform(rows)
    assert_allclose(both[:, 1::2], alone, atol=1e-6)


@pytest.mark.parametrize("n_background", [1, 4, 200])
@pytest.mark.parametrize("tol", [None, 0.05])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_row_does_not_depend_on_its_batch(sampler, n_background, tol):
    background, rows = normal(n_background, 14), normal(5, 14, seed=1)
    background[:, :3] = rows[0, 0] = rows[1, 2] = rows[2, :2] = 1  # rows lose different players
    explainer = sampler(network, budget=2100 if tol else 300, tol=tol).fit(background)
    whole = explainer.explain(rows)
    assert whole.values[0, 0] == whole.std_errors[0, 0] == whole.values[1, 2] == 0
    alone = [explainer.explain(row[None]) for row in rows]
    assert_allclose([each.values[0] for each in alone], whole.values, atol=1e-9)
    assert_allclose([each.std_errors[0] for each in alone], whole.std_errors, atol=1e-9)
    twin = pickle.loads(pickle.dumps(explainer)).set_params(n_jobs=2)
    assert_allclose(twin.transform(rows[::-1])[::-1], whole.values, atol=1e-9)


@pytest.mark.parametrize("n_background", [3, 12, 150])
def test_weights_equal_repeated_rows_in_any_order(sampler, n_background):
    rng = np.random.default_rng(0)
    background, rows = normal(n_background, 20), normal(2, 20, seed=1)
    counts = rng.permutation(np.arange(n_background) % 4)
    weighted = sampler(network, budget=500).fit(background, sample_weight=counts).explain(rows)
    repeats = rng.permutation(background.repeat(counts, axis=0))
    repeated = sampler(network, budget=500).fit(repeats).explain(rows)
    assert_allclose(weighted.values, repeated.values, atol=1e-9)
    assert_allclose(weighted.std_errors, repeated.std_errors, atol=1e-9)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_budget_that_covers_enumeration_is_exact(sampler, d):
    background, rows = normal(4, d), normal(3, d, seed=1)
    explainer = sampler(network).fit(background)
    assert explainer.budget_ == 1 + 4 * (2**d - 2)
    assert_allclose(explainer.transform(rows), marginal_shapley(network, rows, background))
    assert explainer.score(rows) == 0


def test_a_row_equal_to_the_baseline_costs_one_model_row(sampler):
    explanation = sampler(network, tol=0.1).fit(normal(1, 30)).explain(normal(1, 30))
    assert not explanation.values.any()
    assert_array_equal(explanation.n_evaluations, [1])


@pytest.mark.parametrize("shape", [(1, 30), (40, 30), (9, 2), (9, 3), (9, 4), (2, 5)])
def test_the_error_for_a_small_budget_names_the_true_minimum(sampler, shape):
    background = normal(*shape)
    with pytest.raises(ValueError, match=f"budget=1 is too small for {shape[1]} features") as error:
        sampler(network, budget=1).fit(background)
    minimum = int(re.search(r"at least (\d+)", str(error.value))[1])
    with pytest.raises(ValueError, match="too small"):
        sampler(network, budget=minimum - 1).fit(background)
    explanation = sampler(network, budget=minimum).fit(background).explain(background + 1)
    assert_adds_up(explanation)
    assert np.isfinite(explanation.std_errors).all()
    assert explanation.n_evaluations.max() <= minimum


@pytest.mark.parametrize(
    "setting",
    [
        {"budget": 1e4},
        {"budget": "all"},
        {"budget": None},
        {"budget": -1},
        {"budget": True},
        {"tol": 0},
        {"tol": np.nan},
        {"tol": "0.1"},
        {"solver": "lasso"},
        {"antithetic": "no"},
    ],
)
def test_a_bad_setting_is_named(setting):
    kind = PermutationShapley if "antithetic" in setting else KernelShapley
    with pytest.raises(ValueError, match=next(iter(setting))):
        kind(network, **setting).fit(normal(3, 5))


@pytest.mark.parametrize("name", sorted(set(SAMPLERS) - {"unbiased"}))
def test_all_features_get_their_credit_at_any_scale(name):
    background, rows = normal(5, 15), normal(2, 15, seed=1)
    for X in (background, rows):
        X[:, 0], X[:, 1] = 1.7e9 + 1000 * X[:, 0], 1e-9 * X[:, 1]
    slopes, centre = np.r_[1e-3, 1e9, np.arange(1.0, 14)], background.mean(axis=0)
    explainer = SAMPLERS[name](lambda X: (X - centre) @ slopes, budget=400, random_state=0)
    assert_allclose(explainer.fit(background).transform(rows), (rows - centre) * slopes, rtol=1e-6)


def test_orders_give_an_ignored_feature_exactly_zero_with_a_sampled_background():
    explainer = PermutationShapley(triples, budget=2000, random_state=0).fit(normal(500, 20))
    assert not explainer.transform(normal(3, 20, seed=1))[:, 12:].any()


@pytest.mark.parametrize("name", ["auto", "fixed", "least_squares", "pairs", "orders"])
@pytest.mark.parametrize("n_background", [1, 10, 55, 75, 1000])
def test_error_bars_count_the_sampling_of_the_background(name, n_background):
    background, rows = normal(n_background, 12), normal(4, 12, seed=1)
    weights = 1.0 + np.arange(n_background) % 2
    errors, std_errors = [], []
    for seed in range(15):
        explainer = SAMPLERS[name](triples, budget=min(1400, 300 * n_background), random_state=seed)
        explanation = explainer.fit(background, sample_weight=weights).explain(rows)
        errors.append(explanation.values)
        std_errors.append(explanation.std_errors)
    errors = np.array(errors) - triples_truth(rows, background, weights)
    assert np.mean(np.abs(errors) <= 1.96 * np.array(std_errors)) >= 0.9
    claimed, true = np.mean(np.square(std_errors)), np.mean(errors**2)
    if (name, n_background) == ("auto", 1):  # it finds the triples, and cannot know that it has all
        assert true < claimed < 1e-5
    else:
        assert 0.5 < claimed / true < 2


def test_the_control_variate_removes_most_noise_of_a_sampled_background():
    background, rows = normal(3000, 20), normal(2, 20, seed=1)
    truth = np.tanh(rows) - np.tanh(background).mean(axis=0)
    explainer = KernelShapley(lambda X: np.tanh(X).sum(axis=1), budget=3801, random_state=0)
    plain_mean_of_100 = np.tanh(background).var() / 100
    error = np.mean((explainer.fit(background).transform(rows) - truth) ** 2)
    assert error < plain_mean_of_100 / 50


@pytest.mark.parametrize("kind", [KernelShapley, PermutationShapley])
def test_tol_stops_easy_rows_first_and_warns_about_late_ones(kind):
    background, rows = normal(20, 20) / 10, normal(2, 20, seed=1) * [[0.1], [1]]
    explainer = kind(triples, budget=200_000, tol=0.03, random_state=0).fit(background)
    explanation = explainer.explain(rows)
    assert explanation.std_errors.max() <= 0.03
    assert_allclose(explanation.values, triples_truth(rows, background), atol=0.12)
    assert_adds_up(explanation)
    assert explanation.n_evaluations[0] < explanation.n_evaluations[1] < 200_000
    with pytest.warns(ConvergenceWarning, match=r"1 of 2 rows .*positions 1\)"):
        late = explainer.set_params(budget=3000, tol=0.004).fit(background).explain(rows)
    assert late.n_evaluations.max() <= 3000


def test_tol_falls_back_on_enumeration_when_the_budget_covers_it():
    background, rows = normal(30, 7), normal(2, 7, seed=1)
    explainer = KernelShapley(network, budget=5000, tol=1e-12, random_state=0).fit(background)
    explanation = explainer.explain(rows)
    assert_allclose(explanation.values, marginal_shapley(network, rows, background), atol=1e-12)
    assert explanation.n_evaluations.max() <= 5000


@pytest.mark.parametrize("kind", [KernelShapley, PermutationShapley])
def test_a_search_without_y_scores_larger_budgets_better(kind):
    X = normal(60, 14)
    model = SVR().fit(X[:20], network(X[:20]))
    search = GridSearchCV(kind(model, random_state=0), {"budget": [200, 1000, 5000]}, cv=2).fit(X)
    assert (np.diff(search.cv_results_["mean_test_score"]) > 0).all()


def test_groups_strings_and_gaps_in_a_sampled_background():
    frame = pd.DataFrame(normal(400, 5)).add_prefix("x").assign(kind=list("abcd") * 100)
    frame.loc[::7, "x0"] = np.nan

    def model(X):
        return (
            X["x0"].fillna(2) * X["x1"] + X["x2"] * X["x3"] + X["x4"] * (X["kind"] == "b")
        ).values

    groups = {"pair": ["x1", "x2"]}
    explainer = KernelShapley(model, budget=1500, feature_groups=groups, random_state=0).fit(frame)
    explanation = explainer.explain(frame[:3])
    truth = marginal_shapley(model, frame[:3], frame, groups=[[0], [1, 2], [3], [4], [5]])
    assert (np.abs(explanation.values - truth) < 4 * explanation.std_errors).all()
    assert explanation.std_errors.max() < 0.1


def documents(n, n_words, length, seed=0):
    rng = np.random.default_rng(seed)
    cells = sparse.random(n, n_words, length / n_words, "csr", random_state=rng)
    return sparse.csr_array(cells)


@pytest.mark.parametrize("removal", ["marginal", Baseline(0)])
def test_sparse_rows_pay_only_for_the_words_they_hold(removal):
    X, slopes = documents(12, 5000, 8), normal(1, 5000)[0]
    explainer = KernelShapley(lambda X: X @ slopes, removal=removal, budget=600, random_state=0)
    explanation = explainer.fit(X[2:]).explain(X[:2])
    absent = X[2:].mean(axis=0) if removal == "marginal" else 0
    assert_allclose(explanation.values, (X[:2].toarray() - absent) * slopes, atol=1e-9)
    assert explanation.n_evaluations.max() <= 600
    with pytest.raises(ValueError, match="budget=600 is too small"):
        explainer.explain(documents(1, 5000, 400))


@pytest.mark.parametrize("tol", [None, 0.15])
def test_a_sampled_sparse_background_is_honest_and_ignores_the_batch(tol):
    X, slopes = documents(603, 60, 4), normal(1, 60)[0]  # some documents are empty
    explainer = KernelShapley(lambda X: (X @ slopes) ** 2, budget=3000, tol=tol, random_state=0)
    explanation = explainer.fit(X[3:]).explain(X[:3])
    rows, background = X[:3].toarray()[:, None] * slopes, X[3:].toarray() * slopes
    truth = ((rows - background) * (rows + background).sum(axis=2, keepdims=True)).mean(axis=1)
    assert_adds_up(explanation)
    assert np.mean(np.abs(explanation.values - truth) <= 1.96 * explanation.std_errors) > 0.85
    assert_allclose(explainer.transform(X[[1]])[0], explanation.values[1], atol=1e-12)


@pytest.mark.parametrize("n_background", [1, 19])
def test_sparse_rows_do_not_pay_for_the_vocabulary(n_background):
    def work(n_words):
        X, calls = documents(20, 10_000, 10), []
        X.resize(20, n_words)
        model = lambda X: calls.append(X.shape[0]) or np.tanh(X.sum(axis=1))  # noqa: E731
        explainer = PermutationShapley(model, budget=2000, random_state=0).fit(X[-n_background:])
        tracemalloc.start()
        values = explainer.transform(X[:1])[0, :10_000]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return values, calls, peak

    small, large = work(10_000), work(100_000)
    assert_allclose(large[0], small[0])
    assert large[1] == small[1]
    assert large[2] - small[2] < 100 * 100_000  # a few dense rows; a mask per coalition is 2,000


@pytest.mark.parametrize("groups", [None, {"a": [0, 7, 8], "b": [3, 11]}])
def test_sparse_rows_of_different_words_are_mixed_as_dense_ones(groups):
    X = sparse.hstack([documents(6, 12, 2), np.ones((6, 1))], format="csr")

    def model(X):
        return network(X.toarray() if sparse.issparse(X) else X)

    found, expected = (
        KernelShapley(model, feature_groups=groups).fit(table[4:]).transform(table[:4])
        for table in (X, X.toarray())
    )
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    "n_background, n_outputs, solver",
    [(1, 1, "adaptive"), (5, 3, "adaptive"), (6, 1, "fixed"), (1, 17, "fixed")],
)
def test_the_default_solver_goes_by_the_shape_of_the_problem(n_background, n_outputs, solver):
    def values(solver):
        model = lambda X: np.outer(network(X), np.arange(1, n_outputs + 1))  # noqa: E731
        explainer = KernelShapley(model, solver=solver, budget=80 * n_background, random_state=0)
        return explainer.fit(normal(n_background, 12)).transform(normal(1, 12, seed=1))

    assert_array_equal(values("auto"), values(solver))
    assert not np.allclose(values("fixed"), values("adaptive"))


def test_a_thousand_features_take_little_memory_with_the_automatic_budget():
    X, slopes = normal(3, 1000), normal(1, 1000, seed=1)[0]
    explainer = KernelShapley(lambda X: X @ slopes, random_state=0).fit(X[:2])
    tracemalloc.start()
    values = explainer.transform(X[2:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(values[0], (X[2] - X[:2].mean(axis=0)) * slopes, atol=1e-9)
    assert peak < 200 << 20


def test_an_approximation_is_scored_by_its_distance_from_a_sampled_reference():
    class Shifted(PermutationShapley):
        def _method(self):
            method = super()._method()

            def run(*arguments):
                return Estimate(method.run(*arguments).values + 0.5, None)

            return method._replace(run=run, has_std_errors=False)

    explainer = Shifted(network, budget=5000, random_state=0).fit(normal(30, 20))
    assert explainer.score(normal(2, 20, seed=1)) == pytest.approx(-0.25, rel=0.01)
