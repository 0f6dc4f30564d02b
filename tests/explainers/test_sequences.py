"""Rows with several axes, and the inputs that still need a function of the user's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skshapley import (
    AutoShapley,
    DeepShapley,
    ExactShapley,
    KernelShapley,
    PermutationShapley,
    compare_models,
    explain_difference,
)
from skshapley.removal import Baseline
from skshapley.utils import persistence
from tests.oracles import marginal_shapley

X = np.random.default_rng(0).normal(size=(10, 3, 2))
FLAT = X.reshape(10, 6)


def model(Z):
    return np.tanh(Z[:, :, 0] * Z[:, :, 1]).sum(axis=1) * Z[:, 0, 0]


def flat_model(Z):
    return model(Z.reshape(-1, 3, 2))


def flatten(Z):
    return Z.reshape(len(Z), -1)


@pytest.mark.parametrize("kind", [AutoShapley, ExactShapley, KernelShapley, PermutationShapley])
def test_cells_are_players(kind):
    found = pickle.loads(pickle.dumps(kind(model).fit(X))).explain(X[:2])
    assert_allclose(found.values, marginal_shapley(flat_model, FLAT[:2], FLAT), atol=1e-12)
    assert found.feature_names[:3] == ["x[0, 0]", "x[0, 1]", "x[1, 0]"]
    assert found.top(1).feature.isin(found.feature_names).all()


@pytest.mark.parametrize(
    ("axis", "groups"),
    [
        (1, {"x[0, :]": [0, 1], "x[1, :]": [2, 3], "x[2, :]": [4, 5]}),
        (2, {"x[:, 0]": [0, 2, 4], "x[:, 1]": [1, 3, 5]}),
        (-1, {"x[:, 0]": [0, 2, 4], "x[:, 1]": [1, 3, 5]}),
    ],
)
def test_the_positions_along_an_axis_are_players(axis, groups):
    found = AutoShapley(model, feature_groups=axis).fit(X).explain(X[:2])
    expected = ExactShapley(flat_model, feature_groups=groups).fit(FLAT).explain(FLAT[:2])
    assert found.feature_names == list(groups)
    assert_allclose(found.values, expected.values, atol=1e-12)


def test_a_pipeline_is_trained_on_the_rows_as_they_are():
    pipeline = make_pipeline(FunctionTransformer(flatten), Ridge())
    explainer = AutoShapley(pipeline).fit(X, model(X))
    expected = (FLAT - FLAT.mean(axis=0)) * explainer.estimator_[-1].coef_
    assert_allclose(explainer.transform(X), expected, atol=1e-9)


def test_baselines_losses_and_diagnostics_take_sequences():
    found = KernelShapley(model, removal=Baseline(X[0])).fit(X).transform(X[1:3])
    assert_allclose(found, marginal_shapley(flat_model, FLAT[1:3], FLAT[:1]), atol=1e-12)
    explainer = KernelShapley(model, feature_groups=1).fit(X)
    assert_allclose(explainer.explain_loss(X, model(X) + 1, loss="squared_error").predictions, 1)
    moved = explain_difference(explainer, X[:5], X[5:])
    assert moved.values.sum() == pytest.approx(model(X[5:]).mean() - model(X[:5]).mean())
    doubled = KernelShapley(lambda Z: 2 * model(Z), feature_groups=1).fit(X)
    assert_allclose(compare_models(explainer, doubled, X).values, explainer.transform(X), atol=1e-9)


def test_a_stored_explainer_of_images_keeps_its_names(monkeypatch):
    nn = pytest.importorskip("torch").nn
    explainer = DeepShapley(nn.Sequential(nn.Flatten(), nn.Linear(6, 1))).fit(X)
    expected = explainer.transform(X)
    with monkeypatch.context() as earlier:
        earlier.setattr(persistence, "STATE_VERSION", 2)
        stored = pickle.dumps(explainer)
    found = pickle.loads(pickle.dumps(pickle.loads(stored))).explain(X)
    assert found.feature_names[1] == "x1"
    assert_allclose(found.values, expected, atol=1e-6)


class Forecaster:
    def predict(self, n): ...


class Session:
    def get_inputs(self): ...
    def run(self, outputs, inputs): ...


@pytest.mark.parametrize(
    ("estimator", "groups", "rows", "message"),
    [
        (model, 0, X, "from 1 to 2"),
        (flat_model, 1, FLAT, "an axis where rows have several"),
        (model, None, [FLAT[:, :4], FLAT[:, 4:]], "several inputs.*lambda"),
        (model, None, {"a": FLAT, "b": FLAT}, "several inputs.*lambda"),
        (Forecaster(), None, FLAT, "horizon.*lambda"),
        (Session(), None, FLAT, "lambda X: session.run"),
    ],
)
def test_refusals_show_the_way_out(estimator, groups, rows, message):
    with pytest.raises((TypeError, ValueError), match=message):
        AutoShapley(estimator, feature_groups=groups).fit(rows)
