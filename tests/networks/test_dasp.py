import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.neural_network import MLPClassifier

from skshapley import DASPShapley, DeepShapley, ExactShapley
from skshapley.networks.dasp import MomentPropagation, _pooled
from skshapley.networks.layers import Activation, Dense, MaxPool, Network
from tests.networks.modules import (
    dasp_by_loops,
    fit_quietly,
    import_torch,
    random_perceptron,
    relative_error,
)
from tests.oracles import marginal_shapley

X = np.random.default_rng(0).normal(size=(8, 8))


def test_matches_the_formulas_one_size_at_a_time():
    model = random_perceptron([8, 7, 6, 2])
    values = DASPShapley(model).fit(X).explain(X[:2]).values
    assert_allclose(values, [dasp_by_loops(model, x, X.mean(axis=0)) for x in X[:2]], atol=1e-8)


@pytest.mark.parametrize("n_sizes", [1, 3, None])
def test_exact_for_a_linear_network(n_sizes):
    model = random_perceptron([8, 4, 3, 1], activation="identity")
    values = DASPShapley(model, n_sizes=n_sizes, removal="marginal").fit(X).transform(X[:2])
    assert_allclose(values, marginal_shapley(model.predict, X[:2], X), atol=1e-10)


@given(st.integers(0, 999), st.sampled_from(["relu", "tanh", "logistic"]), st.integers(1, 2))
def test_exact_for_any_network_of_two_players(seed, activation, n_players):
    model = random_perceptron([8, 6, 5, 2], seed, activation)
    groups = [list(range(start, 8, n_players)) for start in range(n_players)]
    named = dict(zip("ab", groups, strict=False))
    explainer = DASPShapley(model, removal="marginal", feature_groups=named).fit(X[:3])
    exact = marginal_shapley(model.predict, X[2:5], X[:3], groups=groups)
    assert_allclose(explainer.explain(X[2:5]).values, exact, atol=1e-10)


def test_exact_for_one_layer_of_squares():
    """The mean of a square depends on the variance, so this checks the first layer's moments."""
    network = Network([Dense(X[:, :5], X[0, :5]), Activation(np.square), Dense(X[:5, :1], 0)])
    members = sparse.csr_array(np.eye(8))
    values = MomentPropagation(network, X[:1], np.ones(1), members, 8)(X[1:3])
    assert_allclose(values, marginal_shapley(network, X[1:3], X[:1]), atol=1e-10)


def test_moments_of_a_maximum_match_sampling():
    mean, variance = np.array([0.3, 1.0]), np.array([2.0, 0.5])
    largest = np.random.default_rng(0).normal(mean, np.sqrt(variance), (400_000, 2)).max(axis=1)
    moments = _pooled(MaxPool(np.array([[-1, 0, 1]])), mean, variance)
    assert_allclose(np.ravel(moments), [largest.mean(), largest.var()], atol=5e-3)


def test_closer_to_enumeration_than_deeplift():
    errors = []
    for seed in range(8):
        model = random_perceptron([8, 16, 1], seed)
        exact = marginal_shapley(model.predict, X[1:], 0 * X[:1])
        methods = DASPShapley(model), DeepShapley(model, rule="reveal_cancel"), DeepShapley(model)
        errors.append([relative_error(m.fit(0 * X).transform(X[1:]), exact) for m in methods])
    dasp, reveal_cancel, rescale = np.median(errors, axis=0)
    assert dasp < 0.03 < reveal_cancel < rescale


def test_probability_of_two_classes_but_not_of_three():
    model = fit_quietly(
        MLPClassifier(hidden_layer_sizes=(6,), max_iter=20, random_state=0), X, np.arange(8) % 2
    )
    values = DASPShapley(model, response="probability").fit(X).transform(X)
    exact = ExactShapley(model, removal="baseline").fit(X).transform(X)
    assert relative_error(values, exact) < 0.1
    fit_quietly(model, X, np.arange(8) % 3)
    assert DASPShapley(model).fit(X).explain(X).values.shape == (8, 8, 3)
    with pytest.raises(ValueError, match=r"Softmax.*response='raw'"):
        DASPShapley(model, response="probability").fit(X)


def test_an_engine_sent_to_another_process_gives_the_same_values():
    explainer = DASPShapley(random_perceptron([8, 5, 1])).fit(X)
    sent = pickle.loads(pickle.dumps(explainer._engine.method))
    assert_allclose(sent(X)[..., 0], explainer.transform(X), atol=1e-12)


def test_convolutional_sequential_is_exact_for_two_players():
    torch = import_torch()
    nn = torch.nn
    torch.manual_seed(0)
    module = nn.Sequential(
        nn.BatchNorm2d(1),
        nn.Sequential(nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.PReLU(3)),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.ELU(inplace=True),
        nn.AdaptiveMaxPool2d(3),
        nn.AvgPool2d(2, 1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(12, 2),
    )
    images = torch.randn(4, 1, 6, 6)
    module(images + 1)  # moves the running statistics
    halves = {"top": range(18), "bottom": range(18, 36)}
    explainer = DASPShapley(module, feature_groups=halves).fit(images[:1])
    flat = images.flatten(1).numpy()
    exact = ExactShapley(explainer.estimator_, feature_groups=halves).fit(flat[:1])
    assert_allclose(explainer.transform(images), exact.transform(flat), atol=1e-6)
    assert module.training


def test_unknown_layers_are_refused_by_name():
    nn = import_torch().nn
    with pytest.raises(ValueError, match=r"'1' \(LayerNorm\)"):
        DASPShapley(nn.Sequential(nn.Linear(8, 3), nn.LayerNorm(3))).fit(X)
    with pytest.raises(ValueError, match="LSTM"):
        DASPShapley(nn.LSTM(8, 3)).fit(X)
