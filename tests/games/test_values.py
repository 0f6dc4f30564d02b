import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skshapley.games import GameValues, max_shapley_values, shapley_values, temporal_shapley_values
from skshapley.games.methods import FIXED, SAMPLERS
from tests.games.sample_games import order_two, random_table, taxi, two_players
from tests.oracles import brute_force_shapley

METHODS = [*FIXED, *SAMPLERS]


def test_worked_values():
    assert_allclose(shapley_values(two_players, 2).values, [10.5, 12.5])
    result = shapley_values(taxi, 3)
    assert_allclose(result.values, [2, 5, 35])
    assert_array_equal(result.std_errors, 0)
    assert result.n_evaluations == 8


@pytest.mark.parametrize("method", METHODS)
def test_every_method_solves_an_additive_vector_game(method):
    a = np.random.default_rng(0).normal(size=(14, 2))
    result = shapley_values(lambda S: 5 + S @ a, 14, method, random_state=0)
    assert_allclose(result.values, a, atol=0.3 if method in ("sgd", "unbiased") else 1e-6)
    assert (result.std_errors is None) == (method in ("sgd", "local", "connected", "ls_tree"))


@pytest.mark.parametrize("method", METHODS)
def test_one_player_gets_everything(method):
    assert_allclose(shapley_values(lambda S: 3 + 4 * S[:, 0], 1, method).values, [4])


@pytest.mark.parametrize("method", METHODS)
def test_the_named_minimum_budget_works_and_is_never_exceeded(method):
    table, seen = random_table(9), []

    def v(S):
        seen.append(len(S))
        return table(S)

    with pytest.raises(ValueError, match="too small") as error:
        shapley_values(v, 9, method, budget=3)
    assert not seen
    minimum = int(str(error.value).rstrip(".").split()[-1])
    for budget in (minimum, minimum + 1, minimum + 97):
        seen.clear()
        result = shapley_values(v, 9, method, budget, random_state=0)
        assert sum(seen) == result.n_evaluations <= budget


@pytest.mark.parametrize("method", SAMPLERS)
def test_samplers_repeat_and_are_exact_once_they_can_enumerate(method):
    v = random_table(8)
    first, again, other = (shapley_values(v, 8, method, 200, seed).values for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert_allclose(shapley_values(v, 8, method, 256).values, brute_force_shapley(v, 8))


def test_tol_stops_early_or_warns():
    result = shapley_values(order_two(20)[0], 20, "permutation", 50_000, 0, tol=0.01)
    assert result.n_evaluations < 2000
    with pytest.warns(RuntimeWarning, match="above tol"):
        shapley_values(random_table(12), 12, "permutation", 500, 0, tol=1e-6)


@pytest.mark.parametrize(
    "v, message",
    [
        (lambda S: S.sum(), "one coalition per row"),
        (lambda S: S.sum(axis=0), "one coalition per row"),
        (lambda S: np.zeros((len(S), 2, 2)), "returned shape"),
        (lambda S: np.zeros((len(S), len(S))), "same number of outputs"),
        (lambda S: np.where(S.sum(axis=1) == 1, np.nan, 0), r"NaN or infinity .* \[0\]"),
        (lambda S: ["1"] * len(S), "real numbers"),
        (lambda S: S.sum(axis=1) * 1j, "real numbers"),
        ({(): 0}, "Pass a function"),
    ],
)
def test_bad_games_are_refused(v, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shapley_values(v, 3)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"n_players": 0}, "n_players"),
        ({"n_players": 40}, "limit is 24"),
        ({"method": "magic"}, "'permutation'"),
        ({"budget": 100.5}, "budget"),
        ({"antithetic": True}, "no option 'antithetic'"),
        ({"method": "sgd", "tol": 0.1}, "standard errors"),
        ({"method": "kernel", "tol": -1}, "positive"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shapley_values(taxi, **{"n_players": 3} | arguments)


@pytest.mark.parametrize("method", ["exact", "kernel", "multilinear", "sgd"])
def test_a_game_may_overwrite_its_argument(method):
    table = random_table(12)

    def v(S):
        worth = table(S)
        S[:] = False
        return worth

    expected = shapley_values(table, 12, method, random_state=0).values
    assert_array_equal(shapley_values(v, 12, method, random_state=0).values, expected)


def test_results_pickle_under_their_public_name():
    stored = pickle.dumps(shapley_values(taxi, 3))
    assert b"games.result" not in stored
    assert isinstance(pickle.loads(stored), GameValues)


def test_temporal_worked_values():
    assert_allclose(temporal_shapley_values(taxi, [1, 2, 3]).values, [6, 6, 30])
    assert_allclose(temporal_shapley_values(taxi, [7, 7, 7]).values, [2, 5, 35])
    solves = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])

    def portfolio(S):
        return (S @ solves > 0).sum(axis=1)

    assert_allclose(shapley_values(portfolio, 4).values, [1, 0.5, 0.5, 1])
    years = ["2016", "2015", "2015", "2017"]
    seasons = pd.Categorical(list("mzza"), categories=list("zma"), ordered=True)
    for times in (np.array(years, dtype=int), pd.to_datetime(years), seasons):
        assert_allclose(temporal_shapley_values(portfolio, times).values, [0, 1, 1, 1])


@given(st.lists(st.integers(0, 2), min_size=1, max_size=5), st.integers(0, 99))
def test_temporal_values_average_the_allowed_orders(times, seed):
    d, times = len(times), np.array(times)
    v, gains = random_table(d, seed, (2,)), []
    for places in map(np.array, permutations(range(d))):
        if (np.diff(times[np.argsort(places)]) >= 0).all():
            gains.append(np.diff(v(places < np.arange(d + 1)[:, None]), axis=0)[places])
    assert_allclose(temporal_shapley_values(v, times).values, np.mean(gains, axis=0), atol=1e-12)


def test_temporal_portfolio_follows_the_airport_rule():
    scores, times = np.random.default_rng(0).random((40, 6)), np.arange(40) % 5
    result = temporal_shapley_values(lambda S: (S[..., None] * scores).max(1).sum(1), times)
    for period in range(5):
        lead = np.maximum(0, scores[times == period] - scores[times < period].max(0, initial=0))
        expected = max_shapley_values(lead.T, 0).values.sum(axis=0)
        assert_allclose(result.values[times == period], expected, atol=1e-12)


def test_temporal_sampling_keeps_the_budget_and_each_periods_total():
    v, times = random_table(16), np.r_[np.zeros(3), np.ones(13)]
    result = temporal_shapley_values(v, times, "permutation", 600, 0)
    assert result.n_evaluations <= 600
    totals = np.diff(v(times <= np.array([[-1], [0], [1]])))
    assert_allclose([result.values[:3].sum(), result.values[3:].sum()], totals)
    assert (result.std_errors[3:] > 0).all()


@pytest.mark.parametrize("times", [[], [[1, 2, 3]], [1, np.nan, 2], [1, "a", 2], 3])
def test_bad_times_are_refused(times):
    with pytest.raises((ValueError, TypeError), match="times"):
        temporal_shapley_values(taxi, times)


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-4, 4)), min_size=1, max_size=7))
def test_maximum_matches_enumeration(pairs):
    x, b = np.array(pairs).T
    expected = brute_force_shapley(lambda S: np.where(S, x, b).max(axis=1), len(x))
    assert_allclose(max_shapley_values(x, b).values, expected, atol=1e-12)


def test_maximum_of_batches_and_of_many_inputs():
    assert_allclose(max_shapley_values([[6, 12, 42], [3, 3, 3]], 0).values, [[2, 5, 35], [1, 1, 1]])
    x, b = np.random.default_rng(0).normal(size=(2, 50_000))
    assert_allclose(max_shapley_values(x, b).values.sum(), x.max() - b.max())


@pytest.mark.parametrize("x, b", [([], 0), (1, 0), ([1, np.nan], 0), ([1, 2], [0] * 3), (["1"], 0)])
def test_maximum_refuses_bad_input(x, b):
    with pytest.raises(ValueError, match="Pass"):
        max_shapley_values(x, b)
