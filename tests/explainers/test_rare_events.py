"""Error bars where a few background rows, or a few coalitions, decide the values."""

from functools import partial
from math import comb

import numpy as np
import pytest
from scipy.special import expit

from skshapley import KernelShapley, MultilinearShapley, PermutationShapley, SemivalueShapley
from skshapley.games import shapley_values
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
