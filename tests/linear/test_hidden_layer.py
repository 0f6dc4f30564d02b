"""Perceptrons with one hidden layer, which are heads on their first layer's linear scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from skshapley import AutoShapley, ExactShapley, LinearShapley
from tests.oracles import marginal_shapley

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=list("abcd"))
X["kind"] = RNG.choice(list("uvw"), len(X))
Y = X.a * X.b + X.c * (X.kind == "u") + X.d
ROWS, BACKGROUND = X[:3], X[3:15]
SMALL = {"hidden_layer_sizes": 19, "solver": "lbfgs", "max_iter": 30, "alpha": 1, "random_state": 0}


def encoded(final, numbers="passthrough"):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder=numbers), final
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_few_features_are_exact_on_the_usual_scale(activation, n_classes):
    network = (MLPClassifier if n_classes else MLPRegressor)(activation=activation, **SMALL)
    model = encoded(network).fit(X, pd.qcut(Y, n_classes, labels=False) if n_classes else Y)
    explainer = AutoShapley(model, feature_groups={"ac": ["a", "c"]}).fit(BACKGROUND)
    assert "linear up to its hidden layer" in explainer.reason_
    found = explainer.explain(ROWS)
    assert found.response == ("probability" if n_classes else "predict")
    predict = model.predict_proba if n_classes else model.predict
    truth = marginal_shapley(predict, ROWS, BACKGROUND, groups=[[0, 2], [1], [3], [4]])
    assert_allclose(found.values, truth[..., 1] if n_classes == 2 else truth, atol=1e-10)
    assert_array_equal(found.std_errors, 0)


@pytest.mark.parametrize("numbers", [PCA(2), PolynomialFeatures()], ids=repr)
def test_steps_that_mix_and_a_transformed_target(numbers):
    final = TransformedTargetRegressor(MLPRegressor(**SMALL), transformer=StandardScaler())
    model = encoded(final, numbers).fit(X, 100 + 9 * Y)
    explainer = AutoShapley(model).fit(BACKGROUND)
    assert isinstance(explainer.explainer_, LinearShapley)
    truth = marginal_shapley(model.predict, ROWS, BACKGROUND)
    assert_allclose(explainer.transform(ROWS), truth, atol=1e-9)


def test_one_unit_by_hand():
    model = MLPRegressor(hidden_layer_sizes=1, max_iter=1).fit([[0, 0], [1, 1]], [0, 1])
    model.coefs_, model.intercepts_ = (
        [np.ones((2, 1)), np.full((1, 1), 2.0)],
        [-np.ones(1), np.ones(1)],
    )
    assert_allclose(AutoShapley(model).fit([[0, 0]]).transform([[1, 2]]), [[1, 3]])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sampled_values_are_covered_and_do_not_depend_on_the_batch(n_classes):
    model = encoded(MLPClassifier(**SMALL)).fit(X, pd.qcut(Y, n_classes, labels=False))
    truth = ExactShapley(model).fit(X).transform(X[:40]).reshape(40, 5, -1).squeeze()
    sampler = LinearShapley(model, response="probability", budget=256, random_state=0).fit(X)
    found = sampler.explain(X[:40])
    assert 0.9 < (np.abs(found.values - truth) <= 1.96 * found.std_errors).mean() < 1
    assert np.linalg.norm(found.values - truth) < 0.1 * np.linalg.norm(truth)
    assert_allclose(sampler.explain(X[7:8]).values, found.values[7:8], atol=1e-10)


def test_auto_still_samples_interactions():
    wide = np.random.default_rng(0).normal(size=(60, 12))
    model = MLPRegressor(**SMALL).fit(wide, wide[:, 0] * wide[:, 1])
    found = AutoShapley(model, random_state=0).fit(wide).explain_interactions(wide[:1])
    truth = ExactShapley(model).fit(wide).explain_interactions(wide[:1]).values
    assert np.linalg.norm(found.values - truth) < 0.3 * np.linalg.norm(truth)


@pytest.mark.parametrize(
    "final",
    [
        MLPRegressor(**SMALL | {"hidden_layer_sizes": (4, 4)}),
        VotingRegressor([("network", MLPRegressor(**SMALL)), ("ridge", Ridge())]),
    ],
    ids=["deeper", "in a vote"],
)
def test_other_networks_are_called(final):
    explainer = AutoShapley(encoded(final).fit(X, Y)).fit(BACKGROUND)
    assert isinstance(explainer.explainer_, ExactShapley)
