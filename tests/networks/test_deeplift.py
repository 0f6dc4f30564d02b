"""DeepShapley on scikit-learn's perceptrons, which needs no PyTorch."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skshapley import DASPShapley, DeepShapley, ExactShapley
from skshapley.removal import Baseline
from tests.networks.modules import deeplift_by_edges, fit_quietly, perceptron, random_perceptron
from tests.oracles import marginal_shapley

RULES = ["rescale", "reveal_cancel"]
X = np.random.default_rng(0).normal(size=(12, 5))
IRIS, SPECIES = load_iris(return_X_y=True)


def totals(explanation):
    return explanation.values.sum(axis=1) + explanation.base_values


@pytest.mark.parametrize("rule, expected", [("rescale", [0, 1]), ("reveal_cancel", [0.5, 0.5])])
def test_minimum_of_two_inputs(rule, expected):
    model = perceptron([[[1, 1], [0, -1]], [[1], [-1]]])
    explainer = DeepShapley(model, removal=Baseline(0), rule=rule).fit(X[:, :2])
    assert_allclose(explainer.transform([[3, 1]]), [expected], atol=1e-12)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_matches_the_rules_edge_by_edge(rule, activation):
    model = random_perceptron([5, 7, 6, 2], activation=activation)
    weights = np.arange(1, 5)
    values = DeepShapley(model, rule=rule).fit(X[:4], sample_weight=weights).explain(X[3:6]).values
    each = [[deeplift_by_edges(model, x, b, rule) for b in X[:4]] for x in X[3:6]]
    assert_allclose(values, np.average(each, axis=1, weights=weights), atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_exact_for_linear_networks_and_units_of_one_feature(rule):
    additive = random_perceptron([5, 10, 1], activation="tanh")
    additive.coefs_[0] *= np.tile(np.eye(5), 2)
    for model in (additive, random_perceptron([5, 4, 3, 1], activation="identity")):
        values = DeepShapley(model, rule=rule).fit(X).transform(X[:3] + 1)
        assert_allclose(values, marginal_shapley(model.predict, X[:3] + 1, X), atol=1e-10)


@given(st.integers(0, 999), st.sampled_from(RULES), st.sampled_from(["relu", "tanh"]))
def test_axioms(seed, rule, activation):
    model = random_perceptron([5, 6, 4, 1], seed, activation)
    model.coefs_[0][1], model.coefs_[0][2] = model.coefs_[0][0], 0
    rows = np.random.default_rng(seed).normal(size=(6, 5))[:, [0, 0, 2, 3, 4]]
    explanation = DeepShapley(model, rule=rule).fit(rows[:4]).explain(rows)
    assert_allclose(totals(explanation), model.predict(rows), atol=1e-9)
    assert_allclose(explanation.values[:, 0], explanation.values[:, 1], atol=1e-12)
    assert_array_equal(explanation.values[:, 2], 0)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("labels", [SPECIES, SPECIES == 1, np.c_[SPECIES == 1, SPECIES > 0]])
def test_scales_of_a_classifier(rule, labels):
    model = fit_quietly(
        MLPClassifier(hidden_layer_sizes=(6,), max_iter=30, random_state=0), IRIS, labels
    )
    rows, outputs = IRIS[::30], 1 if labels.dtype == bool and labels.ndim == 1 else slice(None)
    hidden = np.maximum(rows @ model.coefs_[0] + model.intercepts_[0], 0)
    chances = model.predict_proba(rows)[:, outputs]
    expected = {
        "auto": (hidden @ model.coefs_[1] + model.intercepts_[1]).squeeze(),
        "probability": chances,
        "log_odds": logit(chances),
    }
    for response, output in expected.items():
        explainer = DeepShapley(model, rule=rule, response=response).fit(IRIS[::10])
        assert_allclose(totals(explainer.explain(rows)), output, atol=1e-8)
    raw = ExactShapley(model, response="raw").fit(IRIS[:2]).explain(rows)
    assert_allclose(raw.predictions, expected["auto"])
    with pytest.raises(ValueError, match="labels"):
        DeepShapley(model, response="predict").fit(IRIS)


@pytest.mark.parametrize("response", ["raw", "probability", "log_odds"])
def test_the_first_class_mirrors_the_second(response):
    model = fit_quietly(
        MLPClassifier(hidden_layer_sizes=(6,), max_iter=9), IRIS, np.where(SPECIES, "b", "a")
    )
    first, second = (DeepShapley(model, response=response, target=t).fit(IRIS) for t in "ab")
    assert_allclose(first.transform(IRIS[:3]), -second.transform(IRIS[:3]), atol=1e-12)


def test_softmax_is_the_chain_of_exp_sum_and_reciprocal():
    model = fit_quietly(
        MLPClassifier(hidden_layer_sizes=(), max_iter=5, random_state=0), IRIS, SPECIES
    )
    (W,), (c,), x, b = model.coefs_, model.intercepts_, IRIS[0], IRIS[70]
    gaps = [np.delete(y - y[2], 2) for y in (x @ W + c, b @ W + c)]
    slopes = (np.exp(gaps[0]) - np.exp(gaps[1])) / (gaps[0] - gaps[1])
    slopes /= -(1 + np.exp(gaps[0]).sum()) * (1 + np.exp(gaps[1]).sum())
    explainer = DeepShapley(model, response="probability", target=2).fit([b])
    assert_allclose(explainer.transform([x])[0], (x - b) * ((W[:, :2] - W[:, 2:]) @ slopes))
    far = explainer.explain([1e4 * x])  # the plain chain overflows here
    assert_allclose(totals(far), model.predict_proba([1e4 * x])[:, 2], atol=1e-9)


@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="added in scikit-learn 1.7")
def test_poisson_loss():
    model = fit_quietly(MLPRegressor(loss="poisson", max_iter=9, random_state=0), IRIS, SPECIES)
    raw, counts = (DeepShapley(model, response=r).fit(IRIS) for r in ("raw", "predict"))
    assert_allclose(totals(raw.explain(IRIS[:4])), np.log(model.predict(IRIS[:4])))
    assert_allclose(totals(counts.explain(IRIS[:4])), model.predict(IRIS[:4]))


def test_reveal_cancel_plays_a_group_as_one():
    """Two players of opposite signs are the two players of the rule, which is then exact."""
    model = perceptron([[[1], [-1], [-1]], [[1]]])
    row, groups = np.array([[5.0, 2.0, 1.0]]), {"pair": [0, 1]}
    explainer = DeepShapley(model, rule="reveal_cancel", feature_groups=groups).fit(0 * row)
    exact = marginal_shapley(model.predict, row, 0 * row, groups=[[0, 1], [2]])
    assert_allclose(explainer.transform(row), exact)


@pytest.mark.parametrize(
    "explainer",
    [
        DeepShapley(None),
        DeepShapley(None, rule="reveal_cancel"),
        DASPShapley(None, removal="marginal"),
    ],
)
def test_pipeline_values_land_on_input_columns(credit, explainer):
    table, bad = credit[0][["Home", "Income", "Job", "Age"]].iloc[:300], credit[1].iloc[:300]
    prepare = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    network = MLPRegressor(
        hidden_layer_sizes=(4,), activation="identity", max_iter=5, random_state=0
    )
    model = fit_quietly(make_pipeline(prepare, network), table, bad)
    rows = table[table.Income.isna()].iloc[:2]
    explanation = explainer.set_params(estimator=model).fit(table.iloc[:9]).explain(rows)
    assert explanation.feature_names == list(table)
    exact = marginal_shapley(model.predict, rows, table.iloc[:9])
    assert_allclose(explanation.values, exact, atol=1e-10)


def test_values_depend_on_the_row_alone():
    rows = np.random.default_rng(1).normal(size=(400, 5))
    model = random_perceptron([5, 300, 2])
    explainer = DeepShapley(model).fit(rows)
    values = explainer.transform(rows[:9])
    assert_allclose(explainer.transform(rows[8:9]), values[8:], atol=1e-12)
    assert_allclose(explainer.set_params(n_jobs=2).transform(rows[:9]), values, atol=1e-12)
    assert_allclose(pickle.loads(pickle.dumps(explainer)).transform(rows[:9]), values)
    stored = DeepShapley(model).fit(sparse.csr_array(rows))
    assert_allclose(stored.transform(sparse.csr_array(rows[:9])), values, atol=1e-12)


def test_single_precision_on_unscaled_columns():
    rows = (1000 + 100 * X).astype(np.float32)
    model = fit_quietly(
        MLPRegressor(activation="tanh", max_iter=5, random_state=0), rows, rows[:, 0]
    )
    explanation = DeepShapley(model).fit(rows).explain(rows)
    assert_allclose(totals(explanation), model.predict(rows), atol=1e-3)


def test_score_is_the_error_against_enumeration():
    model = random_perceptron([5, 8, 1])
    explainer = DeepShapley(model).fit(X)
    error = np.mean((explainer.transform(X) - marginal_shapley(model.predict, X, X)) ** 2)
    assert explainer.explain(X).std_errors is None
    assert explainer.score(X) == pytest.approx(-error, rel=0.05)


class Shifted(MLPRegressor):
    def predict(self, X):
        return super().predict(X) + (X[:, 0] > 10)


@pytest.mark.parametrize("explainer", [DeepShapley, DASPShapley])
def test_refusals(explainer):
    model = random_perceptron([5, 3, 1])
    with pytest.raises(TypeError, match=r"Ridge.*KernelShapley"):
        explainer(Ridge()).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="removal='gaussian'"):
        explainer(model, removal="gaussian").fit(X)
    with pytest.raises(ValueError, match="NaN"):
        explainer(model).fit(X).explain(np.full((1, 5), np.nan))
    with pytest.raises(ValueError, match="KernelShapley"):
        explainer(fit_quietly(make_pipeline(PCA(), MLPRegressor(max_iter=1)), X, X[:, 0])).fit(X)
    fitted = explainer(fit_quietly(Shifted(max_iter=1), X, X[:, 0])).fit(X)
    with pytest.raises(ValueError, match="does not match the model's own output"):
        fitted.explain(X + 20)
