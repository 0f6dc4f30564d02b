"""AutoShapley picks the method, and gives that method's numbers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skshapley
from skshapley import AutoShapley, ExactShapley

X, y = make_classification(80, 12, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=3, random_state=0)


@pytest.mark.parametrize(
    ("model", "options", "chosen"),
    [
        (LogisticRegression(), {}, "LinearShapley"),
        (LogisticRegression(), {"removal": "gaussian"}, "LinearShapley"),
        (LogisticRegression(), {"response": "probability"}, "KernelShapley"),
        (BOOSTED, {}, "InterventionalTreeShapley"),
        (BOOSTED, {"response": "probability", "budget": 900}, "KernelShapley"),
        (BOOSTED, {"removal": "gaussian", "budget": 900}, "KernelShapley"),
        (make_pipeline(PCA(3), BOOSTED), {}, "KernelShapley"),
        (CalibratedClassifierCV(BOOSTED, cv=2), {}, "KernelShapley"),
        (StackingClassifier([("trees", BOOSTED)], cv=2), {}, "KernelShapley"),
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
