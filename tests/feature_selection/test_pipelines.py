"""Studies and selectors on mixed columns, wrappers and sampled scales."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skshapley import (
    AutoShapley,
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


def test_studies_report_kept_columns_and_selectors_credit_their_inputs():
    explainer = LinearShapley(after(with_product, LogisticRegression()), mixed_columns="keep")
    found = cross_val_explain(explainer, X, y, cv=2)
    assert found.feature_names == [*X.columns, "product"]
    assert_array_equal(found.feature_data(3), X.a * X.b)
    consensus = attribution_stability(explainer, X, y, cv=2, X_eval=X[:5]).consensus()
    assert_array_equal(consensus.feature_data(3), (X.a * X.b)[:5])
    model = after(with_product, Ridge())
    target = X.a * X.b + rng.normal(size=240) / 10  # which only the kept column explains
    explainer = LinearShapley(model, mixed_columns="keep")
    for selector in (
        ShapleySelector(explainer, threshold=0.05),
        ShapleyShadowSelector(explainer, random_state=0),
        ShapleyRFECV(explainer, cv=2, rule="one_se"),
    ):
        assert list(selector.fit(X, target).get_feature_names_out()) == ["a", "b"]
        assert selector.score(X, target) > 0.95


@pytest.mark.parametrize("kind", SELECTORS)
def test_a_plain_model_that_lists_its_columns_is_written_once(kind):
    def listing(columns):
        return make_pipeline(
            make_column_transformer((StandardScaler(), columns)), LogisticRegression()
        )

    options = {"min_features_to_select": 2} if kind is ShapleyRFECV else {}
    options |= {
        ShapleySelector: {"max_features": 2},
        ShapleyShadowSelector: {"random_state": 0},
    }.get(kind, {})
    selector = kind(listing(["noise", "b", "a"]), cv=3, **options).fit(X, y)
    wrapped = kind(AutoShapley(listing(["noise", "b", "a"])), cv=3, **options).fit(X, y)
    assert_array_equal(selector.support_, wrapped.support_)
    by_hand = listing(list(selector.get_feature_names_out())).fit(X, y)
    selector = pickle.loads(pickle.dumps(selector))
    assert_allclose(selector.predict_proba(X), by_hand.predict_proba(X), atol=1e-6)
    assert selector.score(X, y) == by_hand.score(X, y)
    grid = {"explainer__logisticregression__C": [1.0]}
    assert GridSearchCV(selector, grid, cv=2, scoring="roc_auc").fit(X, y).best_score_ > 0.9


def test_weights_are_routed_to_a_plain_model():
    weights = np.arange(240) % 3
    expected = ShapleySelector(Ridge()).fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        selector = ShapleySelector(Ridge().set_fit_request(sample_weight=True))
        found = make_pipeline(selector).fit(X, y, sample_weight=weights)
    assert_allclose(found.predict(X), expected.predict(X))


def test_without_any_feature_the_prediction_is_a_constant():
    selector = ShapleySelector(LogisticRegression(), threshold=9).fit(X, y)
    assert_allclose(selector.predict_proba(X)[:, 1], y.mean())


def test_a_plain_trained_model_is_cloned_so_that_memorised_noise_is_not_kept():
    rows = np.random.default_rng(0).normal(size=(300, 6))
    labels = rows[:, 0] + np.random.default_rng(1).normal(size=300)
    forest = RandomForestRegressor(20, random_state=0).fit(rows, labels)
    selector = ShapleySelector(forest).fit(rows, labels)
    assert selector.get_support(indices=True).tolist() == [0]
    assert (selector.estimator_.n_features_in_, forest.n_features_in_) == (1, 6)


def test_a_trained_model_is_not_retrained_to_predict():
    selector = ShapleySelector(FrozenEstimator(Ridge().fit(X, y))).fit(X, y)
    with pytest.raises(ValueError, match="untrained model"):
        selector.predict(X)


def test_constants_are_nobodys_record():
    selector = ShapleySelector(after(opaque, Ridge()), max_features=1).fit(X, y)
    assert selector.elimination_ == "constant"
    assert (selector._filler.iloc[0] == X).sum(axis=1).max() == 1
