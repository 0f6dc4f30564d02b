from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import comb

from skshapley.games import shapley_values
from skshapley.games.regression.sgd import _take_steps, sgd_method, size_distribution
from skshapley.games.semivalues import (
    by_probability,
    by_size,
    grid_nodes,
    neyman_counts,
    own_contributions,
    own_sweeps,
    shared_contributions,
    shared_sweeps,
    single,
)
from skshapley.games.values import user_game
from tests.games.sample_games import order_two, random_table, taxi, term_game
from tests.oracles import all_coalitions, brute_force_shapley

FORMS = [{"joint": True}, {"joint": False}, {"adaptive": True}]
UNBIASED = [
    *(("semivalue", f | {"stratified": s}) for f, s in product(FORMS, [False, True])),
    *(("multilinear", f | {"sampling": s}) for f, s in product(FORMS, ["stratified", "random"])),
]
GRIDS = [("multilinear", f | {"sampling": s}) for f, s in product(FORMS[:2], ["grid", "trapezoid"])]


def smallest(v, d, method, **options):
    with pytest.raises(ValueError, match="too small") as error:
        shapley_values(v, d, method, 0, **options)
    return shapley_values(v, d, method, int(str(error.value)[:-1].split()[-1]), 0, **options)


def parts(n):
    return np.zeros(n, dtype=int)


@pytest.mark.parametrize("method, options", UNBIASED + GRIDS, ids=str)
def test_the_fewest_samples_are_exact_on_additive_games_and_pairs_on_order_two(method, options):
    a = np.arange(13.0)
    assert_allclose(smallest(lambda S: S @ a, 13, method, antithetic=False, **options).values, a)
    v, expected = order_two(13)
    assert_allclose(smallest(v, 13, method, **options).values, expected, atol=1e-12)


def test_all_draws_weighted_by_their_chances_give_the_shapley_values():
    v, d = random_table(5), 5
    game, expected = user_game(v, d), brute_force_shapley(v, d)
    masks, others = all_coalitions(d), all_coalitions(d - 1)
    shared = shared_contributions(game, parts(32), masks)[0, ..., 0]
    assert_allclose(1 / ((d + 1) * comb(d, masks.sum(axis=1))) @ shared, expected)
    for i in range(d):
        own = own_contributions(game, np.full(16, i), parts(16), others)[0, :, 0]
        assert_allclose(1 / (d * comb(d - 1, others.sum(axis=1))) @ own, expected[i])
    # The integrand has a degree below d, so three Gauss-Legendre nodes are exact.
    nodes, weights = np.polynomial.legendre.leggauss(3)
    chances = [np.where(masks, q, 1 - q).prod(axis=1) for q in (nodes + 1) / 2]
    assert_allclose(weights / 2 @ chances @ shared, expected)


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("scheme", [single, by_probability, by_size])
@pytest.mark.parametrize("n", [4, 5])
def test_schemes_draw_coalitions_with_those_chances(scheme, antithetic, n):
    sweep = scheme(antithetic, n, 12)
    numbers = sweep.sample(30_000, np.random.default_rng(0)) @ (1 << np.arange(n))
    seen = np.bincount(numbers.ravel(), np.tile(sweep.weights, 30_000)) / 30_000
    assert_allclose(seen, 1 / ((n + 1) * comb(n, all_coalitions(n).sum(axis=1))), rtol=0.15)
    assert_allclose(sweep.weights.sum(), 1)


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("d", [5, 6])
def test_strata_are_exact_when_enumerated_or_when_only_size_matters(antithetic, d):
    rng, v = np.random.default_rng(0), random_table(d)
    own = own_sweeps(user_game(v, d), by_size(antithetic, d - 1, 99), np.arange(d), parts(d), rng)
    shared, _ = shared_sweeps(user_game(v, d), by_size(antithetic, d, 999), parts(1), rng)
    assert_allclose([own.ravel(), shared.ravel()], [brute_force_shapley(v, d)] * 2)
    game = user_game(lambda S: np.sin(S.sum(axis=1)), d)
    found = own_sweeps(game, by_size(antithetic, d - 1, 0), np.arange(d), parts(d), rng)
    assert_allclose(found, np.sin(d) / d)


@pytest.mark.parametrize("Q", [2, 5, 20])
def test_the_bias_of_grids_on_a_three_player_term(Q):
    for trapezoid, bias in (False, 1 / (6 * Q)), (True, 1 / (6 * Q**2)):
        q, weights = grid_nodes(Q + 1, trapezoid)
        assert_allclose(weights @ q**2, 1 / 3 + bias)


@pytest.mark.parametrize(
    "sampling, mean", [("grid", 1 / 3 + 1 / 12), ("trapezoid", 1 / 3 + 1 / 24)]
)
def test_grid_sampling_has_that_bias(sampling, mean):
    v, _ = term_game(90, {(i, i + 1, i + 2): 1.0 for i in range(0, 90, 3)})
    found = [
        shapley_values(v, 90, "multilinear", 2 + 6 * 91, seed, sampling=sampling).values
        for seed in range(40)
    ]
    assert_allclose(np.mean(found), mean, atol=0.008)


def test_adaptive_sampling_spares_dummies_and_follows_deviation():
    assert_array_equal(neyman_counts(np.array([0, 1.0, 2.0, 0]), 160), [10, 50, 90, 10])
    assert_array_equal(neyman_counts(np.zeros(4), 160), 40)
    v, expected = term_game(30, {(0, 1, 2): 9.0, (1, 2, 3, 4): 4.0, (29,): 2.0})
    errors = {}
    for adaptive in (False, True):
        found = [shapley_values(v, 30, "semivalue", 4000, s, adaptive=adaptive) for s in range(20)]
        assert_allclose(found[0].values[5:], expected[5:], atol=1e-12)
        errors[adaptive] = np.mean([(result.values - expected) ** 2 for result in found])
    assert errors[True] < errors[False] / 1.5


@pytest.mark.parametrize("method, options", UNBIASED, ids=str)
def test_estimates_are_unbiased(method, options):
    v, expected = term_game(12, {(0, 1, 2): 3.0, (2, 3, 4, 5, 6): -5.0})
    found = np.array([shapley_values(v, 12, method, 1500, s, **options).values for s in range(60)])
    assert (np.abs(found.mean(axis=0) - expected) <= 4 * found.std(axis=0) / 60**0.5 + 1e-12).all()


def test_sgd_reaches_the_taxi_fares_and_keeps_the_total():
    found = sgd_method().run(user_game(taxi, 3), 10_000, 0).values.ravel()
    assert_allclose(found, [2, 5, 35], atol=0.5)
    assert_allclose(found.sum(), 42)


def test_sgd_expects_no_update_at_the_shapley_values():
    v, d = random_table(6), 6
    masks, (chances, factors) = all_coalitions(d)[1:-1], size_distribution(d)
    s = masks.sum(axis=1)
    residuals = masks @ brute_force_shapley(v, d) - v(masks) + v(all_coalitions(d)[:1])
    weights = (chances * factors)[s - 1] / comb(d, s)
    assert_allclose((weights * residuals) @ (masks - s[:, None] / d), 0, atol=1e-12)


def test_sgd_steps_taken_at_once_equal_a_loop():
    rng = np.random.default_rng(0)
    masks, gains, rates = rng.random((20, 5)) < 0.5, rng.normal(size=(20, 2)), rng.random(20) / 3
    current, total, iterates = np.ones((5, 2)), np.zeros((5, 2)), [np.ones((5, 2))]
    for z, gain, rate in zip(masks, gains, rates, strict=True):
        iterates.append(iterates[-1] - rate * np.outer(z - z.mean(), z @ iterates[-1] - gain))
    _take_steps(masks, gains, rates, current, total)
    assert_allclose([current, total], [iterates[-1], sum(iterates[1:])])


@pytest.mark.parametrize("schedule", ["inverse_sqrt", "constant", "inverse"])
def test_sgd_does_not_overshoot_on_wide_games(schedule):
    a = np.random.default_rng(0).normal(size=280)
    found = shapley_values(lambda S: S @ a, 280, "sgd", 2002, 0, schedule=schedule).values
    assert np.linalg.norm(found - a) < 0.9 * np.linalg.norm(a - a.mean())  # where it started
