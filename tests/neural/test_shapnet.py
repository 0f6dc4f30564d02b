import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from skshapley import ExactShapley, ShapNetClassifier, ShapNetRegressor
from tests.networks.modules import import_torch, relative_error
from tests.oracles import marginal_shapley

torch = import_torch()

X = np.random.default_rng(0).normal(size=(500, 9)) * np.arange(1, 10) + 3
Y = (X[:, 0] - 3) * (X[:, 1] - 3) + X[:, 2]


def with_random_weights(d, seed=0, **settings):
    model = ShapNetRegressor(max_epochs=0, **settings).fit(X[:20, :d], X[:20, :2])
    rng = np.random.default_rng(seed)
    model.weights_[:-1] = [rng.normal(size=array.shape) / 2 for array in model.weights_[:-1]]
    return model


def enumerated(model, rows):
    return marginal_shapley(model.predict, rows, model.baseline_[None])


@given(st.integers(1, 6), st.integers(0, 99), st.sampled_from(["mean", "median", 0]))
def test_shallow_values_are_exact_for_any_weights(d, seed, baseline):
    model = with_random_weights(d, seed, baseline=baseline)
    explanation = model.explain(X[:3, :d])
    assert_allclose(explanation.values, enumerated(model, X[:3, :d]), atol=1e-10)
    assert_array_equal(explanation.std_errors, 0)


@given(st.integers(1, 9), st.sampled_from([2, 5, "auto"]))
def test_deep_values_add_up_and_absent_features_get_zero(d, depth):
    model, rows = with_random_weights(d, depth=depth), X[:3, :d].copy()
    rows[:, d // 2] = model.baseline_[d // 2]
    explanation = model.explain(rows)
    gains = model.predict(rows) - model.predict([model.baseline_])
    assert_allclose(explanation.values.sum(axis=1), gains, atol=1e-9)
    assert_array_equal(explanation.values[:, d // 2], 0)
    assert explanation.std_errors is None


def test_deep_linear_modules_are_exact_and_others_are_not():
    linear, rows = with_random_weights(5, depth=3, hidden_layer_sizes=()), X[:3, :5]
    assert_allclose(linear.explain(rows).values, enumerated(linear, rows), atol=1e-10)
    curved = with_random_weights(5, depth=3)
    assert relative_error(curved.explain(rows).values, enumerated(curved, rows)) > 0.01


def test_the_butterfly_connects_every_feature():
    model, rows = with_random_weights(8, depth="auto"), X[[0, 0], :8]
    rows[1, 0] += 1
    assert (np.diff(model.explain(rows).values, axis=0) != 0).all()


@pytest.mark.parametrize("depth", [1, 2])
def test_regressor_learns_an_interaction(depth):
    model = ShapNetRegressor(depth=depth, max_epochs=30, learning_rate=0.02, random_state=0)
    model.fit(X[:400, :4], 1000 * Y[:400] + 5e4)
    assert model.score(X[400:, :4], 1000 * Y[400:] + 5e4) > 0.95
    assert model.feature_importances_.argmin() == 3
    assert model.base_value_ == pytest.approx(model.predict([model.baseline_])[0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_explains_its_logits_like_exact_shapley(n_classes):
    frame, species = load_iris(return_X_y=True, as_frame=True)
    labels = np.array(["a", "b", "c"])[species.clip(upper=n_classes - 1)]
    model = ShapNetClassifier(max_epochs=30, learning_rate=0.02, random_state=0).fit(frame, labels)
    assert model.score(frame, labels) > 0.9
    ours = pickle.loads(pickle.dumps(model)).explain(frame[::40])
    exact = ExactShapley(model, removal="baseline", response="raw").fit(frame).explain(frame[::40])
    pd.testing.assert_frame_equal(ours.to_frame(), exact.to_frame(), atol=1e-9)
    assert_allclose(ours.predictions, model.decision_function(frame[::40]))
    assert (ours.target, ours.output_names) == (exact.target, exact.output_names)


def test_only_the_chosen_pairs_interact():
    frame = pd.DataFrame(X[:50, :4], columns=list("abcd"))
    model = ShapNetRegressor(pairs=[("a", "c")], max_epochs=2, random_state=0).fit(frame, Y[:50])
    exact = ExactShapley(model, removal="baseline").fit(frame)
    strengths = np.abs(exact.explain_interactions(frame[:3]).values).max(axis=0)
    assert np.argwhere(np.triu(strengths, 1) > 1e-10).tolist() == [[0, 2]]
    assert_allclose(model.explain(frame[:3]).values, exact.transform(frame[:3]), atol=1e-10)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"depth": 0}, "depth"),
        ({"pairs": [(0, 0)]}, "two different columns"),
        ({"pairs": [(0, 99)]}, "two different columns"),
        ({"pairs": [(0, 1)], "depth": 2}, "depth=1"),
        ({"baseline": [1, 2]}, "one row of 9"),
        ({"baseline": np.nan}, "NaN"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ShapNetRegressor(**settings).fit(X, Y)


def test_all_pairs_of_a_wide_table_are_refused():
    with pytest.raises(ValueError, match="depth='auto'"):
        ShapNetRegressor().fit(np.zeros((2, 2000)), [0, 1])
