"""Error bars where a few background rows, or a few coalitions, decide the values."""

from functools import partial
from math import comb

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    MultilinearShapley,
    PermutationShapley,
    SemivalueShapley,
)
from skshapley.explainers.base.fit import fit_of
from skshapley.games import shapley_values
from skshapley.tables import as_table
from tests.oracles import marginal_shapley

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SAMPLERS = {
    "kernel": KernelShapley,
    "least_squares": partial(KernelShapley, solver="least_squares"),
    "permutation": PermutationShapley,
    "semivalue": SemivalueShapley,
    "multilinear": MultilinearShapley,
}
every_sampler = pytest.mark.parametrize("name", SAMPLERS)


def coverage(name, model, background, rows, exact, n_seeds, **settings):
    fits = (SAMPLERS[name](model, random_state=seed, **settings) for seed in range(n_seeds))
    found = [each.fit(background).explain(rows) for each in fits]
    return np.mean([np.abs(e.values - exact) <= 1.96 * e.std_errors for e in found], axis=0)


@every_sampler
@pytest.mark.parametrize("tol", [None, 0.01])
def test_a_flag_that_four_background_rows_have_is_seen(name, tol):
    X = np.random.default_rng(0).normal(size=(5000, 12))
    X[:, 0] = np.arange(len(X)) < 4
    exact = -0.08 * (np.arange(12) == 0)
    assert coverage(name, lambda X: 100 * X[:, 0], X, X[-1:], exact, 3, tol=tol).all()


@every_sampler
@pytest.mark.parametrize("tol", [None, 0.002])
def test_intervals_cover_the_probability_of_a_rare_class(name, tol):
    def model(X):
        return expit(X @ np.linspace(0.3, 2, 6) + X[:, 0] * X[:, 1] - 9)

    X = np.random.default_rng(0).normal(size=(1000, 6))
    rows = X[np.argsort(model(X))[[100, 500, 900, 980, 998]]]
    exact = marginal_shapley(model, rows, X)
    assert 0.9 <= coverage(name, model, X, rows, exact, 12, budget=2000, tol=tol).mean() <= 0.99


def rare_level(usual, level):
    """A level of 0.2 % of the background, which is worth 0.002 * 1000 / 2 to the row's flag."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.zeros(5000), rng.choice(usual, 5000), rng.normal(size=(5000, 10))])
    X[:10, 1] = level
    row = np.r_[1, X[-1, 1:]][None]
    return lambda X: 1000 * X[:, 0] * np.isclose(X[:, 1], level, equal_nan=True), X, row


@every_sampler
@pytest.mark.parametrize(
    "usual, level",
    [([0], 1), ([0, 1, 3, 4], 2), (np.arange(9999), -999), (np.arange(9999), np.nan)],
)
def test_a_rare_level_with_an_ordinary_prediction_is_seen(name, usual, level):
    model, X, row = rare_level(usual, level)
    explainer = partial(SAMPLERS[name], lambda X: model(X) + X[:, 2:].sum(axis=1) / 100)
    runs = [explainer(budget=8000, random_state=seed).fit(X).explain(row) for seed in range(4)]
    errors = np.array([abs(run.values[0, 0] - 1) for run in runs])
    assert errors.mean() < 0.35
    assert np.mean(errors <= [1.96 * run.std_errors[0, 0] for run in runs]) >= 0.75


def test_slices_of_the_background_see_a_rare_level():
    model, X, row = rare_level([0], 1)
    train = np.random.default_rng(0).integers(2, size=(500, 12))
    tree = DecisionTreeRegressor().fit(train, model(train) + train[:, 2:6].sum(axis=1))
    for seed in range(4):
        found = InterventionalTreeShapley(tree, budget=100, random_state=seed).fit(X).explain(row)
        assert abs(found.values[0, 0] - 1) <= 3 * found.std_errors[0, 0] < 30


def rare_event(seed):
    rng = np.random.default_rng(seed)
    X, slopes = rng.normal(size=(1008, 9)), rng.normal(size=(1, 9))
    model = LogisticRegression().fit(X, X[:, 0] > 0)
    model.coef_, model.intercept_ = 6 * slopes / np.linalg.norm(slopes), np.array([-20.0])
    return partial(LinearShapley, model, response="probability"), X[8:], X[:8]


@pytest.mark.parametrize("seed", [1, 2])
def test_intervals_of_a_head_cover_a_very_rare_event(seed):
    explainer, X, rows = rare_event(seed)
    exact = explainer(budget=10**6).fit(X).transform(rows)
    runs = [explainer(random_state=seed).fit(X).explain(rows) for seed in range(12)]
    assert 0.91 < np.mean([abs(e.values - exact) <= 1.96 * e.std_errors for e in runs]) < 0.99


def test_the_budget_of_a_sampled_head_is_told():
    explainer, X, rows = rare_event(0)
    sampled = explainer().fit(X)
    assert sampled.budget_ == sampled.explain(rows).n_evaluations[0] == 1024
    assert explainer().fit(X[:5]).budget_ == 0


def test_a_reseeded_head_draws_other_background_rows():
    explainer, X, rows = rare_event(0)
    engine = fit_of(explainer(budget=64, random_state=0).fit(X)).engine
    before, twins = engine.run(as_table(rows)).values, [engine.reseeded(seed) for seed in (1, 2)]
    first, second = (twin.confirmed(as_table(rows)).visited for twin in twins)
    assert len(np.intersect1d(first, second)) < len(first) / 2
    assert np.array_equal(engine.run(as_table(rows)).values, before)
    exact = fit_of(explainer().fit(X[:5])).engine
    assert exact.reseeded(1) is exact


@pytest.mark.parametrize(
    "link", [np.sign, np.round, lambda s: np.exp(4 * s), lambda s: s * (s > 0)]
)
@pytest.mark.parametrize("budget", [80, 300])
def test_intervals_cover_steps_and_steep_links_with_one_baseline(link, budget):
    rng = np.random.default_rng(3)
    slopes, rows, baseline = rng.normal(size=11) / 3, rng.normal(size=(20, 11)), np.zeros((1, 11))

    def model(X):
        return link(X @ slopes - 0.3)

    exact = ExactShapley(model).fit(baseline).transform(rows)
    assert coverage("kernel", model, baseline, rows, exact, 2, budget=budget).mean() >= 0.9


def rule(S):
    """Pays a player only if the other four come before it and the five blockers after."""
    return 100.0 * (S[:, :5].all(axis=1) & ~S[:, 5:10].any(axis=1))


RULE_VALUES = np.r_[[1] * 5, [-1] * 5, [0] * 6] * 100 / (10 * comb(9, 4))


@every_sampler
@pytest.mark.parametrize("tol", [None, 0.01])
@pytest.mark.parametrize("slope", [0, 1])
def test_a_sample_that_misses_a_rule_is_not_called_exact(name, tol, slope):
    exact, missed = RULE_VALUES + slope * (np.arange(16) == 10), 0
    for seed in range(4):
        explainer = SAMPLERS[name](
            lambda X: rule(X > 0) + slope * X[:, 10], budget=200, tol=tol, random_state=seed
        )
        found = explainer.fit(np.zeros((1, 16))).explain(np.ones((1, 16)))
        missed += np.allclose(found.values[0, :10], 0)
        assert (found.std_errors > 1e-4).all()
    assert missed
    assert np.allclose(shapley_values(lambda S: rule(S) + slope * S[:, 10], 16).values, exact)


@pytest.mark.parametrize("method", ["kernel", "permutation", "semivalue", "multilinear"])
def test_a_game_has_errors_of_zero_only_if_it_was_enumerated(method):
    assert shapley_values(rule, 16, method, 200, 0).std_errors.min() > 1e-4
    assert not shapley_values(rule, 16, method, 2**16, 0).std_errors.any()


def test_tol_still_stops_early_on_a_model_without_interactions():
    explainer = KernelShapley(lambda X: X.sum(axis=1), budget=100_000, tol=0.01, random_state=0)
    found = explainer.fit(np.zeros((1, 20))).explain(np.ones((1, 20)))
    assert found.n_evaluations[0] < 2000
