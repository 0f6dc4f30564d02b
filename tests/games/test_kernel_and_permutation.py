"""The kernel and permutation solvers on games given as tables, against enumeration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import permutations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skshapley.games import permutation as permutation_module
from skshapley.games.game import Game
from skshapley.games.regression import adaptive
from skshapley.games.regression import design as caching
from skshapley.games.regression import kernel as kernel_module
from skshapley.games.regression.design import least_squares, spread_design, unbiased
from skshapley.games.regression.kriging import kernel_values, kriging, prior_variances
from skshapley.games.sampling import parts
from skshapley.games.sampling.allocation import allocate
from skshapley.games.sampling.budget import solve
from tests.oracles import all_coalitions, brute_force_shapley, shapley_of_table

METHODS = {name: kernel_module.kernel_method(name) for name in kernel_module.SOLVERS} | {
    "pairs": permutation_module.permutation_method(),
    "orders": permutation_module.permutation_method(antithetic=False),
}
SOLVERS = {name: partial(solve, method=method) for name, method in METHODS.items()}
every_solver = pytest.mark.parametrize("solver", SOLVERS)


def game_of(v, d):
    def worth(games, parts, masks):
        return v(masks[0])[None, :, None]

    empty, full = v(np.array([[False] * d, [True] * d]))
    return Game.of(worth, n_players=d, full=np.array([[full]]), empty=np.array([[empty]]))


def table_game(table):
    d = len(table).bit_length() - 1
    return game_of(lambda masks: table[masks @ (1 << np.arange(d))], d)


def odd_part(table, design):
    numbers = np.r_[design.masks @ (1 << np.arange(design.masks.shape[1])), len(table) - 1]
    return (table[numbers] - table[len(table) - 1 - numbers]) / 2


@every_solver
@given(d=st.integers(1, 8), budget=st.integers(40, 300), seed=st.integers(0, 99))
def test_values_add_up_within_the_budget(solver, d, budget, seed):
    table = np.random.default_rng(seed).normal(size=2**d)
    game = table_game(table)
    values, std_errors, _ = SOLVERS[solver](game, budget=budget, seed=seed)
    assert game.spent[0] <= budget
    assert_allclose(values.sum(), table[-1] - table[0], atol=1e-9)
    assert np.isfinite(std_errors).all()
    if budget >= 2**d - 1:
        assert_allclose(values[0, :, 0], shapley_of_table(table), atol=1e-12)
        assert not std_errors.any()


@pytest.mark.parametrize("solver", sorted(set(SOLVERS) - {"auto", "adaptive"}))
@given(seed=st.integers(0, 99), factor=st.floats(-5, 5))
def test_values_are_linear_in_the_game(solver, seed, factor):
    a, b = np.random.default_rng(seed).normal(size=(2, 128))
    values = [SOLVERS[solver](table_game(t), budget=60, seed=0)[0] for t in (a, b, a + factor * b)]
    assert_allclose(values[0] + factor * values[1], values[2], atol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "fixed", "least_squares", "pairs"])
@pytest.mark.parametrize("budget", [100, 400])
def test_pairwise_interactions_come_out_exact(solver, budget):
    pairs = np.random.default_rng(0).normal(size=(25, 25))
    game = game_of(lambda S: (S @ pairs * S).sum(axis=1), 25)
    values, std_errors, _ = SOLVERS[solver](game, budget=budget, seed=0)
    assert_allclose(values[0, :, 0], (pairs + pairs.T).sum(axis=1) / 2, atol=1e-8)
    # Only the floor is left, since no sample can prove that the game is pairwise.
    assert_allclose(std_errors, np.sqrt(np.mean(values**2)) / (budget - 1))


def test_one_order_is_exact_on_an_additive_game_of_many_players():
    weights = np.arange(300.0)  # more players than a byte can number
    values = SOLVERS["orders"](game_of(lambda S: S @ weights, 300), budget=600, seed=0).values
    assert_allclose(values[0, :, 0], weights, atol=1e-9)


def test_all_orders_give_the_exact_values():
    table, places = np.random.default_rng(0).normal(size=32), np.array([*permutations(range(5))])
    gains = permutation_module.contributions(table_game(table), np.zeros(120, int), places)
    assert_allclose(gains[0, :, :, 0].mean(axis=0), shapley_of_table(table), atol=1e-12)


@pytest.mark.parametrize("prepare", [least_squares, unbiased])
@pytest.mark.parametrize("d", [2, 3, 6, 7])
def test_regression_on_all_coalitions_gives_the_exact_values(prepare, d):
    table, fit = np.random.default_rng(d).normal(size=2**d), prepare(d, 2 ** (d - 1) - 1, False)
    assert_allclose(fit.matrix @ odd_part(table, fit.design), shapley_of_table(table), atol=1e-12)


@pytest.mark.parametrize("prepare", [kriging, least_squares, unbiased])
def test_the_mean_over_all_relabellings_is_exact(prepare):
    table, fit = np.random.default_rng(0).normal(size=64), prepare(6, 14, True)
    estimates = []
    for places in map(list, permutations(range(6))):
        design = fit.design._replace(masks=fit.design.masks[:, places])
        estimates.append((fit.matrix @ odd_part(table, design))[places])
    assert_allclose(np.mean(estimates, axis=0), shapley_of_table(table), atol=1e-9)


def test_the_closed_forms_of_the_process_match_enumeration():
    theta, signs = np.linspace(0.1, 0.7, 6), 2.0 * all_coalitions(6) - 1
    gram = signs * theta @ signs.T
    values = shapley_of_table(np.sinh(gram) - gram).T
    assert_allclose(kernel_values(signs, theta), values, atol=1e-12)
    assert_allclose(prior_variances(theta), np.diag(shapley_of_table(values)), atol=1e-12)


@given(d=st.integers(3, 14), share=st.floats(0.01, 1))
def test_a_design_has_as_many_distinct_pairs_as_asked(d, share):
    n_pairs = int(np.clip(share * 2 ** (d - 1), d, min(300, 2 ** (d - 1) - 1)))
    masks = spread_design(d, n_pairs).masks
    assert len(np.unique(np.vstack([masks, ~masks]), axis=0)) == 2 * n_pairs
    assert set(masks.sum(axis=1)) == set(range(1, d // 2 + 1))


def test_the_solvers_rank_as_documented_on_a_game_of_sparse_rules():
    rng = np.random.default_rng(0)
    rules = [(rng.choice(12, 3, replace=False), rng.normal()) for _ in range(10)]
    truth = sum(np.isin(np.arange(40), members) * worth / 3 for members, worth in rules)

    def error(solver):
        game = partial(game_of, lambda S: sum(w * S[:, m].all(axis=1) for m, w in rules), 40)
        found = [SOLVERS[solver](game(), budget=600, seed=seed).values for seed in range(4)]
        return np.mean((np.squeeze(found) - truth) ** 2)

    assert 100 * error("adaptive") < error("fixed") < error("least_squares") < error("unbiased")
    assert error("auto") == error("adaptive")


@every_solver
def test_intervals_cover_the_exact_values(solver):
    weights = np.random.default_rng(0).normal(size=(12, 6)) / 2

    def v(S):
        return np.tanh((S - 0.4) @ weights).sum(axis=1)

    truth = brute_force_shapley(v, 12)
    found = [SOLVERS[solver](game_of(v, 12), budget=200, seed=seed)[:2] for seed in range(40)]
    values, std_errors = np.squeeze(found).transpose(1, 0, 2)
    assert 0.9 <= np.mean(np.abs(values - truth) <= 1.96 * std_errors) <= 0.99
    assert 0.5 < np.mean(std_errors**2) / np.mean((values - truth) ** 2) < 2


def parts_of(weights, predictions=None):
    return replace(game_of(lambda S: S.sum(axis=1), 2), weights=weights, predictions=predictions)


@pytest.mark.parametrize("n_draws", [2, 5, 11, 12, 13, 14, 40])
def test_the_choice_of_parts_is_unbiased_for_any_weights(n_draws):
    weights = np.array([comb(11, k) + 20 for k in range(12)]) / (2048 + 240)
    total, rng = np.zeros(12), np.random.default_rng(0)
    for _ in range(1500):
        plan = allocate(parts_of(weights), n_draws, rng)
        assert plan.counts.sum() == n_draws
        total[plan.parts] += plan.shares
    assert_allclose(total / 1500, weights, atol=0.016)


@pytest.mark.parametrize("n_draws", [25, 100, 400])
def test_extreme_parts_are_always_visited_and_the_rest_evenly(n_draws):
    rng, weights = np.random.default_rng(0), np.full(3000, 1 / 3000)
    predictions = rng.normal(size=(3000, 2))
    predictions[[5, 77], 0], predictions[900, 1] = [400, -300], 250
    means = []
    for _ in range(30):
        plan = allocate(parts_of(weights, predictions), n_draws, rng)
        assert {5, 77, 900} <= set(plan.parts[plan.chances == 1])
        assert plan.counts.sum() == n_draws
        assert_allclose(plan.shares.sum(), 1)
        means.append(plan.shares @ predictions[plan.parts, 0])
    assert np.mean((means - predictions[:, 0].mean()) ** 2) < 0.2 / n_draws  # at random, 80 / n


def test_a_long_tail_of_parts_is_sampled_without_bias():
    rng, weights = np.random.default_rng(0), np.arange(1, 501) / (250 * 501)
    predictions, other = np.exp(2 * rng.normal(size=(500, 1))), rng.normal(size=500)
    target = np.sqrt(predictions[:, 0]) + other
    plans = [allocate(parts_of(weights, predictions), 40, rng) for _ in range(400)]
    means = [plan.shares @ target[plan.parts] for plan in plans]
    assert abs(np.mean(means) - weights @ target) < 3 * np.std(means) / 20


def test_a_large_design_has_its_errors_told_by_its_last_pairs(monkeypatch):
    weights = np.random.default_rng(0).normal(size=(12, 6)) / 2
    game = partial(game_of, lambda S: np.tanh((S - 0.4) @ weights).sum(axis=1), 12)
    whole = SOLVERS["adaptive"](game(), budget=600, seed=0)
    monkeypatch.setattr(adaptive, "_LEFT_OUT_PAIRS", 120)
    last = SOLVERS["adaptive"](game(), budget=600, seed=0)
    assert_array_equal(last.values, whole.values)
    assert_allclose(last.std_errors, whole.std_errors, rtol=0.3)


def test_the_cache_builds_once_across_threads_and_stays_bounded(monkeypatch):
    monkeypatch.setattr(caching, "MAX_BYTES", 2000)
    built = []

    def build(number):
        built.append(number)
        return (np.full(100, float(number)),)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(partial(caching.cached, build), [1] * 8))
    assert_array_equal(found, np.ones((8, 1, 100)))
    for number in (2, 1, 3, 1, 2):  # two fit, so 3 pushes out 2
        caching.cached(build, number)
    assert built == [1, 2, 3, 2]


def test_a_budget_spent_in_rounds_is_as_accurate(monkeypatch):
    table = np.random.default_rng(0).normal(size=2**14)
    at_once = SOLVERS["pairs"](table_game(table), budget=16_000, seed=0)
    monkeypatch.setattr(parts, "_DRAW_CELLS", 2000)
    game = table_game(table)
    rounds = SOLVERS["pairs"](game, budget=16_000, seed=0)
    assert 15_500 < game.spent[0] <= 16_000
    assert_allclose(rounds.std_errors, at_once.std_errors, rtol=0.2)
    assert_allclose(rounds.values, at_once.values, atol=5 * at_once.std_errors.max())
