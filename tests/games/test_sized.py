"""Slopes that depend on the size, on a game whose values have a closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skshapley.games.regression import sized
from skshapley.games.regression.sized import sized_method
from skshapley.games.sampling.budget import solve
from skshapley.games.values import user_game
from tests.oracles import brute_force_shapley


def estimate(v, d, budget, seed=0):
    found = solve(user_game(v, d), sized_method(), budget=budget, seed=seed)
    return found.values[0], found.std_errors[0]


def normalised(weights):
    """A sum over the root of the size, as in TF-IDF, and its values from a mean over sizes."""
    d = len(weights)
    sizes, others = np.arange(d), (weights.sum() - weights[:, None]) / (d - 1)
    gains = (weights[:, None] + sizes * others) / np.sqrt(sizes + 1) - np.sqrt(sizes) * others
    return lambda S: S @ weights / np.sqrt(np.maximum(S.sum(axis=1), 1)), gains.mean(axis=1)


def test_the_closed_form():
    v, values = normalised(np.array([1.0, -2, 5, 0, 3]))
    assert_allclose(values, brute_force_shapley(v, 5))


@pytest.mark.parametrize(("budget", "bound"), [(300, 0.1), (1500, 0.005)])
def test_a_normalised_sum_is_estimated_closely_with_honest_errors(budget, bound):
    v, truth = normalised(np.random.default_rng(0).normal(size=100))
    found = [estimate(lambda S: np.tanh(v(S) / 3), 100, budget, seed) for seed in range(4)]
    close = estimate(lambda S: np.tanh(v(S) / 3), 100, 40_000, 9)[0]
    values, std_errors = np.array(found).transpose(1, 0, 2, 3)
    assert np.mean((values - close) ** 2) < bound * np.mean(close**2)
    assert np.mean(np.abs(values - close) <= 1.96 * std_errors) >= 0.9
    assert np.mean((estimate(v, 100, budget)[0][:, 0] - truth) ** 2) < bound * np.mean(truth**2)


@pytest.mark.parametrize("d", [4, 7, 10])
def test_nearly_all_coalitions_give_nearly_the_exact_values(d):
    weights = np.random.default_rng(d).normal(size=(d, 2))

    def v(S):
        return np.tanh(S @ weights / d)

    exact, (values, _) = brute_force_shapley(v, d), estimate(v, d, 2**d - 3)
    assert np.mean((values - exact) ** 2) < 0.002 * np.mean(exact**2)
    assert_allclose(values.sum(axis=0), exact.sum(axis=0))


@pytest.mark.parametrize("n_pairs", [90, 600])
def test_slopes_and_leverages_are_those_of_the_inverted_matrix(n_pairs):
    rng = np.random.default_rng(0)
    design, y = sized._design(60, n_pairs, rng), rng.normal(size=(n_pairs, 1))
    centred = design.masks - design.masks.mean(axis=1, keepdims=True)
    matrix = (
        np.linalg.pinv(centred.T * design.weights @ centred, 1e-10) @ centred.T * design.weights
    )
    fit, gains = sized._Regression(design), np.ones((n_pairs, 1))
    assert_allclose(
        fit.solve(y, gains, np.zeros(1), np.zeros((60, 1)), 1e-12), matrix @ y, atol=1e-8
    )
    exact = np.diag(centred @ matrix)
    assert np.mean(np.abs(fit.leverages(gains, 0.0)[0][:, 0] - exact)) < 0.1 * exact.mean()


def test_a_large_budget_is_spent_in_rounds(monkeypatch):
    monkeypatch.setattr(sized, "_CELLS_PER_ROUND", 4 * 30**2)
    v, truth = normalised(np.arange(30.0))
    values, std_errors = estimate(v, 30, 2000)
    assert (np.abs(values[:, 0] - truth) <= 4 * std_errors[:, 0] + 1e-6).all()
    assert_allclose(values.sum(), truth.sum())
