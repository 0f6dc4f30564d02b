"""Enumeration against the definition, and the axioms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import skshapley
from skshapley import ExactShapley
from tests.oracles import interactions_of_table, marginal_tables, shapley_of_table


def network(seed, d):
    rng = np.random.default_rng(seed)
    inner, outer = rng.normal(size=(d, 5)), rng.normal(size=(5, 2))
    return lambda X: np.tanh(X @ inner) @ outer


@given(seed=st.integers(0, 10**6), d=st.integers(1, 6), n=st.integers(1, 5))
def test_values_and_interactions_match_their_definitions(seed, d, n):
    rng = np.random.default_rng(seed)
    rows, background, weights = (
        rng.integers(2, size=(4, d)),
        rng.integers(2, size=(n, d)),
        rng.random(n),
    )
    explainer = ExactShapley(network(seed, d)).fit(background, sample_weight=weights)
    tables = list(marginal_tables(network(seed, d), rows, background, weights))
    assert_allclose(explainer.explain(rows).values, list(map(shapley_of_table, tables)), atol=1e-12)
    pairs = explainer.explain_interactions(rows).values
    assert_allclose(pairs, list(map(interactions_of_table, tables)), atol=1e-12)


@given(seed=st.integers(0, 10**6))
def test_the_axioms(seed):
    X = np.random.default_rng(seed).normal(size=(6, 4))
    X[:, 1] = X[:, 0]
    f, g = network(seed, 2), network(seed + 1, 4)

    def symmetric(Z):
        return f(np.column_stack([Z[:, 0] * Z[:, 1], Z[:, 2]]))

    def explain(model):
        return ExactShapley(model).fit(X[:4]).explain(X[4:])

    one = explain(symmetric)
    assert_allclose(one.values.sum(axis=1), symmetric(X[4:]) - symmetric(X[:4]).mean(0), atol=1e-12)
    assert_allclose(one.values[:, 0], one.values[:, 1], atol=1e-12)
    assert_allclose(one.values[:, 3], 0, atol=1e-14)
    both = explain(lambda Z: symmetric(Z) + g(Z))
    assert_allclose(both.values, one.values + explain(g).values, atol=1e-12)


def test_features_equal_to_the_background_cost_nothing():
    explanation = (
        ExactShapley(lambda X: X.prod(axis=1)).fit([[1] * 20]).explain([[2, 3] + [1] * 18])
    )
    assert_array_equal(explanation.values, [[2, 3] + [0] * 18])
    assert explanation.n_evaluations.tolist() == [3]


@pytest.mark.parametrize(
    "name",
    [
        "ExactShapley",
        "KernelShapley",
        "PermutationShapley",
        "SemivalueShapley",
        "MultilinearShapley",
        "SGDShapley",
        "LocalShapley",
        "ConnectedShapley",
        "LSTree",
    ],
)
def test_batch_size_bounds_every_call_and_changes_no_value(name):
    rows, sizes = np.random.default_rng(0).normal(size=(12, 7)), []

    def model(Z):
        sizes.append(len(Z))
        return np.tanh(Z.sum(axis=1))

    explainer = getattr(skshapley, name)(model)
    explainer.set_params(
        **{"budget": 600, "random_state": 0} if "budget" in vars(explainer) else {}
    )
    expected = explainer.fit(rows).transform(rows[:9])
    sizes.clear()
    assert_allclose(explainer.set_params(batch_size=7).fit(rows).transform(rows[:9]), expected)
    assert max(sizes) == 7
