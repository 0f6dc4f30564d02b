from itertools import combinations
from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components, shortest_path

from skshapley.games import shapley_values
from tests.games.sample_games import random_table, taxi, term_game, two_players
from tests.oracles import brute_force_shapley


def values(v, d, method, **options):
    return shapley_values(v, d, method, **options).values


def by_definition(v, graph, order, outside, connected):
    d = len(graph)
    result = np.zeros(d)
    for i, near in enumerate(shortest_path(graph) <= order):
        others = [j for j in np.flatnonzero(near) if j != i]
        for rest in (T for size in range(len(others) + 1) for T in combinations(others, size)):
            U = np.isin(np.arange(d), [i, *rest])
            if connected and connected_components(graph[np.ix_(U, U)])[0] > 1:
                continue
            u, m = U.sum(), (near & ~U & (graph[U].any(axis=0) | (not connected))).sum()
            S = U | (~near & (outside == "present"))
            gain = v(S[None])[0] - v((S & (np.arange(d) != i))[None])[0]
            result[i] += gain * factorial(u - 1) * factorial(m) / factorial(u + m)
    return result


def test_worked_values():
    assert_allclose(values(taxi, 3, "local", order=1), [3, 5, 36])
    assert_allclose(values(taxi, 3, "connected", order=2), [3, 5, 36])
    assert_allclose(values(taxi, 3, "connected", order=2, weights="published"), [2, 4.5, 17.5])
    assert_allclose(values(taxi, 3, "ls_tree", tree=((0, 1), 2)), [2.25, 8.25, 36.75])
    assert_allclose(values(two_players, 2, "ls_tree"), [31 / 3, 37 / 3])


@given(
    st.integers(0, 999),
    st.integers(0, 3),
    st.sampled_from(["absent", "present"]),
    st.sampled_from(["local", "connected"]),
)
def test_any_graph_matches_the_definition_connected_or_not(seed, order, outside, method):
    graph = np.triu(np.random.default_rng(seed).random((6, 6)) < 0.3, 1)
    graph, v = graph | graph.T, random_table(6, seed)
    expected = by_definition(v, graph, order, outside, method == "connected")
    for form in (graph, sparse.coo_matrix(2.5 * graph + np.eye(6))):
        found = values(v, 6, method, graph=form, order=order, outside=outside)
        assert_allclose(found, expected, atol=1e-12)


def test_named_graphs_equal_their_matrices():
    v, (row, column) = random_table(6), np.divmod(np.arange(6), 3)
    steps = np.abs(np.arange(6)[:, None] - np.arange(6))
    grid = np.abs(row[:, None] - row) + np.abs(column[:, None] - column) == 1
    for name, matrix in [("chain", steps == 1), ("ring", np.isin(steps, [1, 5])), ((2, 3), grid)]:
        expected = by_definition(v, matrix, 1, "absent", False)
        assert_allclose(values(v, 6, "local", graph=name, order=1), expected)
    v = random_table(9)
    assert_allclose(values(v, 9, "local", graph="grid"), values(v, 9, "local", graph=(3, 3)))


def test_an_order_of_the_diameter_is_exact_for_local_but_not_connected():
    v = random_table(7)
    assert_allclose(values(v, 7, "local", order=6), brute_force_shapley(v, 7))
    assert not np.allclose(values(v, 7, "connected", order=6), brute_force_shapley(v, 7))
    assert_allclose(values(v, 7, "connected", order=1), values(v, 7, "local", order=1))


@pytest.mark.parametrize("outside", ["absent", "present"])
def test_terms_inside_the_neighbourhoods_are_exact(outside):
    terms = {(0,): 1.0, (0, 1): 2.0, (3, 4, 5): -3.0, (38, 39): 4.0}
    v, expected = term_game(40, terms)
    assert_allclose(values(v, 40, "connected", outside=outside), expected, atol=1e-12)
    v, expected = term_game(40, terms | {(10, 12): 5.0})
    assert_allclose(values(v, 40, "local", outside=outside), expected, atol=1e-12)


@pytest.mark.parametrize("order, factor", [(1, 8 / 15), (2, 9 / 14)])
def test_published_weights_shrink_an_additive_game(order, factor):
    a = np.arange(1.0, 10)
    found = values(lambda S: S @ a, 9, "connected", order=order, weights="published")
    assert_allclose(found[2:-2], factor * a[2:-2])


def test_repeated_coalitions_are_evaluated_once():
    seen = []
    shapley_values(lambda S: seen.extend(map(bytes, S)) or S.sum(axis=1), 30, "local")
    assert len(seen) == len(set(seen)) <= 30 * 16


def star(d):
    edges = sparse.coo_array((np.ones(d - 1), (np.zeros(d - 1, int), np.arange(1, d))), (d, d))
    return edges + edges.T


@pytest.mark.parametrize("method", ["local", "connected"])
@pytest.mark.parametrize(
    "d, graph, order", [(784, (28, 28), 5), (20_000, star(20_000), 2), (2000, "chain", 10**9)]
)
def test_large_neighbourhoods_are_refused_before_the_game_is_called(method, d, graph, order):
    with pytest.raises(ValueError, match="too large to enumerate"):
        shapley_values(pytest.fail, d, method, graph=graph, order=order)


@pytest.mark.parametrize(
    "graph, message",
    [
        ("lattice", "not supported"),
        ("grid", "3 features"),
        ((2, 2), "3 features"),
        ((1.5, 2), "integer"),
        (np.ones((2, 2)), "one row and one column"),
        (np.eye(3, k=1), "edge from 0 to 1 and none back"),
        (np.full((3, 3), np.nan), "missing"),
        ({0: [1]}, "not a matrix"),
    ],
)
def test_malformed_graphs_are_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        shapley_values(taxi, 3, "local", graph=graph)


def test_malformed_trees_are_refused():
    cycle = [0, 1, 2]
    cycle.append(cycle)
    for tree, message in [
        ((0, 1), "no leaf for '2'"),
        (((0, 1), (1, 2)), "feature 1 more than once"),
        ((0, 1, 2, 3), "leaf 3"),
        ((0, 1, -1), "leaf -1"),
        ((0, True, 2), "leaf True"),
        ((0, 1, 2, ()), "empty"),
        (cycle, "more than once"),
        (np.zeros((5, 4)), "linkage"),
    ]:
        with pytest.raises(ValueError, match=message):
            shapley_values(taxi, 3, "ls_tree", tree=tree)


def test_trees_may_be_deep_redundant_or_a_linkage():
    for tree in ([[[[0], 1]], [2]], linkage([[0.0], [1.0], [9.0]])):
        assert_allclose(values(taxi, 3, "ls_tree", tree=tree), [2.25, 8.25, 36.75])
    tree, a = 0, np.arange(1500.0)
    for leaf in range(1, 1500):
        tree = (tree, leaf)
    assert_allclose(values(lambda S: S @ a, 1500, "ls_tree", tree=tree), a, atol=1e-7)
