"""AutoShapley picks the method, and gives that method's numbers."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skshapley
from skshapley import AutoShapley, ExactShapley
from tests.oracles import interactions_of_table, marginal_tables

X, y = make_classification(80, 12, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=3, random_state=0)


@pytest.mark.filterwarnings("ignore:.*Name the scale")
@pytest.mark.parametrize(
    ("model", "options", "chosen"),
    [
        (LogisticRegression(), {}, "LinearShapley"),
        (LogisticRegression(), {"removal": "gaussian"}, "LinearShapley"),
        (LogisticRegression(), {"response": "probability"}, "LinearShapley"),
        (BOOSTED, {}, "InterventionalTreeShapley"),
        (BOOSTED, {"response": "probability"}, "InterventionalTreeShapley"),
        (BOOSTED, {"removal": "gaussian", "budget": 900}, "KernelShapley"),
        (make_pipeline(PCA(3), BOOSTED), {}, "KernelShapley"),
        (
            CalibratedClassifierCV(BOOSTED, cv=2),
            {"response": "probability"},
            "InterventionalTreeShapley",
        ),
        (
            StackingClassifier([("trees", BOOSTED)], cv=2),
            {"response": "probability"},
            "InterventionalTreeShapley",
        ),
        (SVC(), {"removal": "baseline", "budget": 2**12}, "ExactShapley"),
        (SVC(), {"removal": "baseline", "budget": 2**11}, "KernelShapley"),
    ],
)
def test_the_choice_and_its_values(model, options, chosen):
    auto = AutoShapley(model, random_state=0, **options).fit(X, y)
    assert type(auto.explainer_).__name__ == chosen
    direct = getattr(skshapley, chosen)(model)
    shared = auto.get_params(deep=False).items()
    direct.set_params(**{name: value for name, value in shared if name in direct.get_params()})
    expected = direct.fit(X, y).explain(X[:2])
    for explainer in (auto, auto.explainer_, pickle.loads(pickle.dumps(auto))):
        explanation = explainer.explain(X[:2])
        assert explanation.response == expected.response
        assert_allclose(explanation.values, expected.values, atol=1e-12)
    assert auto.score(X[:2]) == pytest.approx(direct.score(X[:2]))


def test_trees_serve_a_baseline_too():
    auto = AutoShapley(BOOSTED, removal="baseline").fit(X, y)
    assert type(auto.explainer_).__name__ == "InterventionalTreeShapley"
    exact = ExactShapley(BOOSTED, removal="baseline", response="raw").fit(X, y)
    assert_allclose(auto.transform(X[:2]), exact.transform(X[:2]), atol=1e-12)


def test_bad_input_is_raised_and_not_taken_for_an_unsupported_model():
    with pytest.raises(ValueError, match="NaN"):
        AutoShapley(LogisticRegression().fit(X, y)).fit(np.where(X > 2, np.nan, X))


def test_the_reason_and_the_warning_about_the_scale():
    assert "made of trees, exactly" in AutoShapley(BOOSTED).fit(X, y).reason_
    mixing = make_pipeline(PCA(3), BOOSTED).fit(X, y)
    with pytest.warns(UserWarning, match="PCA mixes.*probability.*response=") as caught:
        auto = AutoShapley(mixing).fit(X)
    assert caught[0].filename == __file__
    assert auto.reason_.startswith("KernelShapley samples") and "PCA mixes" in auto.reason_
    with warnings.catch_warnings(action="error"):
        assert pickle.loads(pickle.dumps(auto)).reason_ == auto.reason_
        assert AutoShapley(mixing, response="raw").fit(X).explain(X[:1]).response == "raw"
        AutoShapley(mixing.predict_proba).fit(X)


def test_a_model_without_a_raw_score_keeps_its_probability():
    auto = AutoShapley(CalibratedClassifierCV(BOOSTED, cv=2)).fit(X, y)
    assert type(auto.explainer_).__name__ == "InterventionalTreeShapley"
    found = auto.explain(X[:2])
    assert found.response == "probability"
    assert_allclose(found.predictions, auto.estimator_.predict_proba(X[:2])[:, 1])


@pytest.mark.parametrize("model", [LogisticRegression(), BOOSTED, SVC()])
@pytest.mark.parametrize("response", ["raw", "predict"])
def test_interactions_with_any_choice(model, response):
    few = X[:, :4]
    model = clone(model).fit(few, y)
    found = AutoShapley(model, response=response).fit(few[:9]).explain_interactions(few[9:11])
    predict = model.decision_function if response == "raw" else model.predict
    tables = marginal_tables(predict, few[9:11], few[:9])
    assert_allclose(found.values, [interactions_of_table(table) for table in tables], atol=1e-9)
