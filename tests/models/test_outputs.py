"""Choosing several outputs, and the outputs of a model of quantiles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_pinball_loss

from skshapley import AutoShapley, ExactShapley, KernelShapley, ShapleySelector
from tests.model_selection.test_fitting import booster

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3))
y = X[:, 0] + np.exp(X[:, 1] / 2) * rng.normal(size=len(X))
WORDS = np.array(["low", "mid", "top"])[np.digitize(y, [-0.5, 0.5])]


@pytest.mark.parametrize("response", ["raw", "probability", "predict"])
@pytest.mark.parametrize("kind", [AutoShapley, KernelShapley])
@pytest.mark.parametrize(
    "model", [LogisticRegression(), GradientBoostingClassifier(n_estimators=4)]
)
@pytest.mark.parametrize("labels", [WORDS, np.where(y > 0, "top", "low")], ids=["three", "two"])
def test_chosen_outputs_are_those_of_single_targets(labels, model, kind, response):
    model = model.set_params(random_state=0).fit(X, labels)

    def explain(target):
        return kind(model, response=response, target=target).fit(X[:6]).explain(X[6:9])

    for chosen in (["top", "low"], ["low"]):
        e = explain(chosen)
        assert e.output_names == chosen
        assert e.link != "softmax"
        for label in chosen:
            difference = e.for_output(label) - explain(label)
            assert_allclose(np.c_[difference.values, difference.base_values], 0, atol=1e-9)


def test_bad_lists_of_targets_and_losses_of_some_classes_are_refused():
    model = LogisticRegression().fit(X, WORDS)
    for target in ([], ["low", "low"], ["low", "high"]):
        with pytest.raises(ValueError, match="target"):
            AutoShapley(model, target=target).fit(X)
    with pytest.raises(ValueError, match="needs all"):
        AutoShapley(model, target=["low", "top"]).fit(X).explain_loss(X, WORDS)
    with pytest.raises(ValueError, match="mean_abs"):
        ShapleySelector(AutoShapley(LogisticRegression(), target=["low", "top"])).fit(X, WORDS)


def test_the_loss_of_chosen_targets_of_a_regression():
    Y = np.c_[y, X[:, 2], y**2]
    model = LinearRegression().fit(X, Y)
    e = AutoShapley(model, target=[2, 0]).fit(X).explain_loss(X, Y)
    assert_allclose(e.predictions, ((model.predict(X) - Y)[:, [2, 0]] ** 2).mean(axis=1))


@pytest.fixture(params=["xgboost", "catboost"])
def quantiles(request):
    options = {"loss_function": "MultiQuantile:alpha=0.4,0.5,0.6"}
    if request.param == "xgboost":
        options = {"objective": "reg:quantileerror", "quantile_alpha": np.array([0.4, 0.5, 0.6])}
    return booster(request.param, **options).fit(X, y)


def test_quantiles_carry_their_levels_and_give_a_width(quantiles):
    e = AutoShapley(quantiles, response="predict").fit(X[:9]).explain(X[:20])
    assert e.output_names == [0.4, 0.5, 0.6]
    low, high = e.for_output(0.4), e.for_output(0.6)
    width = high - low
    expected = ExactShapley(lambda X: quantiles.predict(X) @ [-1, 0, 1]).fit(X[:9]).explain(X[:20])
    assert_allclose(width.values, expected.values, atol=1e-5)
    assert (width.target, width.unit) == (None, "width from quantile 0.4 to 0.6")
    assert high.unit == AutoShapley(quantiles, target=0.6).fit(X).explain(X[:1]).unit
    with pytest.raises(ValueError, match="different outputs"):
        type(e).concat([low, high])


@pytest.mark.parametrize("response", ["raw", "predict"])
def test_quantiles_have_the_pinball_loss_also_where_they_cross(quantiles, response):
    losses = [
        mean_pinball_loss(y, own, alpha=level)
        for own, level in zip(quantiles.predict(X).T, [0.4, 0.5, 0.6], strict=True)
    ]
    e = AutoShapley(quantiles, response=response).fit(X[:5]).explain_loss(X, y)
    assert_allclose(e.predictions.mean(), np.mean(losses), rtol=1e-5)
    one = AutoShapley(quantiles, response="predict", target=0.6).fit(X[:5]).explain_loss(X, y)
    assert_allclose(one.predictions.mean(), losses[2], rtol=1e-5)
