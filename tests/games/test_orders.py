"""Owen and asymmetric values against the mean over every allowed order."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley.games import shapley_values, temporal_shapley_values
from skshapley.games.hierarchy import FeatureLookup, read_hierarchy
from skshapley.games.orders import Precedence, read_precedence
from skshapley.games.owen import Hierarchy
from tests.oracles import brute_force_shapley
from tests.order_oracles import mean_over_orders, orders_of_hierarchy, orders_of_tiers

HIERARCHIES = [
    [[0, 1], [2, 3], [4, 5]],
    [[[5, 0], 3, [1, 4]], 2],
    [0, [1, [2, [3, [4, 5]]]]],
    [[4, [2, 0]]],
    {"a": [3, 1, 5], "b": {"c": (0, 2), "d": 4}},
]
TIERS = [[[0], [2]], [[4, 1], [3], [0, 5]], [[5, 2, 0], [1, 3, 4]], [3, 1, 4]]


def taxi(riders):
    return (riders * [6, 12, 42]).max(axis=1)


def random_game(d, seed=0):
    table = np.random.default_rng(seed).normal(size=(2**d, 2))
    return lambda S: table[S @ (1 << np.arange(d))]


def owen(v, d, hierarchy, **options):
    return shapley_values(v, d, "owen", hierarchy=hierarchy, **options)


def asymmetric(v, d, precedence, **options):
    return shapley_values(v, d, "permutation", precedence=precedence, **options)


def halves(players):
    middle = len(players) // 2
    return [halves(players[:middle]), halves(players[middle:])] if middle else players[0]


def test_worked_values():
    assert_allclose(owen(lambda S: S.all(axis=1), 3, [[0, 1], 2]).values, [1 / 4, 1 / 4, 1 / 2])
    assert_allclose(owen(taxi, 3, [[0, 1], 2]).values, [1.5, 4.5, 36])
    assert_allclose(owen(taxi, 3, [[0, 2], 1]).values, [1.5, 6, 34.5])
    assert_allclose(asymmetric(taxi, 3, [[0], [2]]).values, [4, 6, 32])
    product = asymmetric(lambda S: S[:, 0] & S[:, 1], 3, [[0], [2]])
    assert_allclose(product.values, [1 / 3, 2 / 3, 0])


@pytest.mark.parametrize(
    ("values", "allowed", "rule"),
    [(owen, orders_of_hierarchy, each) for each in HIERARCHIES]
    + [(asymmetric, orders_of_tiers, each) for each in TIERS],
)
def test_values_are_the_mean_over_allowed_orders(values, allowed, rule):
    v, orders = random_game(6), allowed(rule, 6)
    found = values(v, 6, rule)
    assert_allclose(found.values, mean_over_orders(v, orders), atol=1e-12)
    assert not found.std_errors.any()
    assert found.n_evaluations == len({frozenset(o[:s]) for o in orders for s in range(7)})


@pytest.mark.parametrize("hierarchy", [[], list(range(7)), [list(range(7))]])
def test_a_flat_hierarchy_gives_the_shapley_values(hierarchy):
    v = random_game(7)
    assert_allclose(owen(v, 7, hierarchy).values, brute_force_shapley(v, 7), atol=1e-12)


def test_with_every_player_listed_the_values_are_the_temporal_ones():
    weights, times = np.random.default_rng(0).normal(size=60), np.arange(60) % 15

    def v(S):
        return np.tanh(S @ weights / 4)

    found = asymmetric(v, 60, [np.flatnonzero(times == t) for t in range(15)])
    assert_allclose(found.values, temporal_shapley_values(v, times).values, atol=1e-12)


@pytest.mark.parametrize(
    ("hierarchy", "d", "count"),
    [
        (halves(range(16)), 16, 172),
        (halves(range(64)), 64, 2732),
        (np.arange(30).reshape(6, 5), 30, 5824),
    ],
)
def test_owen_values_are_exact_as_soon_as_their_coalitions_fit(hierarchy, d, count):
    weights = np.random.default_rng(0).normal(size=d)

    def v(S):
        return np.tanh(S @ weights / 2)

    exact, sampled = (owen(v, d, hierarchy, budget=b, random_state=0) for b in (count, count - 1))
    assert (exact.n_evaluations, exact.std_errors.any()) == (count, False)
    assert sampled.n_evaluations < count
    assert np.mean(np.abs(sampled.values - exact.values) < 3 * sampled.std_errors) >= 0.9
    assert_allclose(sampled.values.sum(), np.tanh(weights.sum() / 2))


def test_antithetic_orders_give_the_shapley_values_of_a_game_of_pairs():
    pairs = np.random.default_rng(0).normal(size=(32, 32))
    found = owen(lambda S: (S @ pairs * S).sum(axis=1), 32, halves(range(32)), budget=130)
    assert_allclose(found.values, (pairs + pairs.T).sum(axis=1) / 2, atol=1e-10)


@pytest.mark.parametrize("kept", [[0, 1, 2, 3, 4, 5], [0, 2, 3, 4]], ids=str)
@pytest.mark.parametrize(
    ("kind", "rule"), [("tree", h) for h in HIERARCHIES] + [("tiers", t) for t in TIERS], ids=str
)
def test_random_orders_and_their_opposites_are_uniform_over_the_allowed_ones(kind, rule, kept):
    lookup = FeatureLookup.of(list("abcdef"))
    if kind == "tree":
        orders, allowed = Hierarchy(*read_hierarchy(rule, lookup)), orders_of_hierarchy(rule, 6)
    else:
        orders, allowed = Precedence(read_precedence(rule, lookup)), orders_of_tiers(rule, 6)
    digits = len(kept) ** np.arange(len(kept))
    places = np.argsort(allowed, axis=1)[:, kept].argsort(axis=1).argsort(axis=1)
    codes, counts = np.unique(places @ digits, return_counts=True)
    expected = 20_000 * counts / counts.sum()
    for drawn in orders.among(np.array(kept)).sample(20_000, np.random.default_rng(0)):
        seen, frequencies = np.unique(drawn @ digits, return_counts=True)
        assert_array_equal(seen, codes)
        assert np.abs((frequencies - expected) / np.sqrt(expected)).max() < 5


def test_a_tree_as_deep_as_it_is_wide_is_sampled():
    tree = 0
    for player in range(1, 1500):
        tree = (player, tree)
    found = owen(lambda S: S @ np.arange(1500.0), 1500, tree, budget=6000)
    assert_allclose(found.values, np.arange(1500), atol=1e-6)


def test_the_temporal_values_take_no_second_order():
    with pytest.raises(TypeError, match="times sets the order"):
        temporal_shapley_values(taxi, [1, 1, 1], "permutation", precedence=[[0], [1]])


@pytest.mark.parametrize("precedence", [[[0, 1]], [0], []], ids=str)
def test_one_tier_is_not_called_asymmetric(precedence):
    with pytest.raises(ValueError, match="second tier"):
        asymmetric(taxi, 3, precedence)
