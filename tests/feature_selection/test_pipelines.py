"""Studies and selectors on mixed columns, wrappers and sampled scales."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skshapley import (
    InterventionalTreeShapley,
    LinearShapley,
    ShapleyRFECV,
    ShapleySelector,
    ShapleyShadowSelector,
    attribution_stability,
    cross_val_explain,
)

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(240, 3)), columns=["a", "b", "noise"])
y = (2 * X.a + X.b + X.a * X.b + 0.5 * rng.normal(size=240) > 0).astype(int)
SELECTORS = [ShapleySelector, ShapleyShadowSelector, ShapleyRFECV]
TREES = GradientBoostingClassifier(n_estimators=8, max_depth=2, learning_rate=0.5, random_state=0)


def with_product(rows):
    return rows.assign(product=rows.a * rows.b)


def opaque(rows):
    return rows.assign(a=[float(cell) ** 3 for cell in rows.a])


def after(function, model):
    return make_pipeline(FunctionTransformer(function), model)


@pytest.mark.parametrize(
    "explainer",
    [
        InterventionalTreeShapley(after(opaque, TREES)),
        InterventionalTreeShapley(after(opaque, TREES), column_map={name: name for name in X}),
        InterventionalTreeShapley(after(with_product, TREES), mixed_columns="share"),
        LinearShapley(after(with_product, LogisticRegression()), mixed_columns="share"),
        LinearShapley(LogisticRegression(), response="probability"),
        InterventionalTreeShapley(TREES, response="probability", budget=8, random_state=0),
        InterventionalTreeShapley(CalibratedClassifierCV(TREES, cv=2), response="probability"),
    ],
)
def test_every_study_and_selector_works(explainer):
    method = "predict_proba" if explainer.response == "probability" else "decision_function"
    expected = cross_val_predict(explainer.estimator, X, y, cv=2, method=method)
    found = cross_val_explain(explainer, X, y, cv=2)
    totals = found.base_values + found.values.sum(axis=1)
    assert_allclose(totals, expected.reshape(240, -1)[:, -1], atol=1e-9)
    study = attribution_stability(explainer, X, y, cv=2, X_eval=X[:5])
    assert study.summary().index[0] == "a"
    assert (study.sampling_error > 0).any() == found.std_errors.any()
    for kind in SELECTORS:
        options = {"inner_cv": 2, "step": 2} if kind is ShapleyRFECV else {}
        assert kind(explainer, cv=2, **options).fit(X, y).support_[0]


def test_studies_report_kept_columns_and_selectors_refuse_them():
    explainer = LinearShapley(after(with_product, LogisticRegression()), mixed_columns="keep")
    found = cross_val_explain(explainer, X, y, cv=2)
    assert found.feature_names == [*X.columns, "product"]
    assert_array_equal(found.feature_data(3), X.a * X.b)
    consensus = attribution_stability(explainer, X, y, cv=2, X_eval=X[:5]).consensus()
    assert_array_equal(consensus.feature_data(3), (X.a * X.b)[:5])
    for kind in SELECTORS:
        with pytest.raises(ValueError, match=r"'product'.*mixed_columns='share'"):
            kind(explainer, cv=2).fit(X, y)
