import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import (
    log_loss,
    make_scorer,
    mean_poisson_deviance,
    mean_squared_error,
    r2_score,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from skshapley import ExactShapley, InterventionalTreeShapley, LinearShapley, ShapleySelector
from skshapley.feature_selection import importance, outcome

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4))
y = X @ [3, 2, 0, 0] + rng.normal(size=150)
EXPLAINER = LinearShapley(Ridge())


def multinomial_loss(observed, raw):
    return log_loss(observed.argmax(axis=1), softmax(raw, axis=1))


@pytest.mark.parametrize(
    "model, target, loss",
    [
        (Ridge(50), y, mean_squared_error),
        (Ridge(50), np.c_[y, -2 * y], mean_squared_error),
        (
            PoissonRegressor(),
            np.exp(y / 4),
            lambda y, raw: mean_poisson_deviance(y, np.exp(raw)) / 2,
        ),
        (
            LogisticRegression(),
            np.where(y > 0, "yes", "no"),
            lambda y, raw: log_loss(y, expit(raw)),
        ),
        (LinearSVC(), y > 0, lambda y, raw: log_loss(y, expit(raw))),
        (LogisticRegression(), np.digitize(y, [-2, 2]), multinomial_loss),
    ],
)
def test_loss_is_the_rise_in_recalibrated_loss_with_a_column_at_its_mean(
    model, target, loss, monkeypatch
):
    monkeypatch.setattr(outcome, "_SMOOTHING", 0)
    selector = ShapleySelector(LinearShapley(model), cv=KFold(3)).fit(X, target)
    terms = np.concatenate(
        [
            (X[test] - X[train].mean(0))[..., None]
            * np.atleast_2d(model.fit(X[train], target[train]).coef_).T
            for train, test in KFold(3).split(X)
        ]
    )
    terms, observed = terms - terms.mean(axis=0), target.reshape(150, -1)
    if hasattr(model, "classes_"):
        observed = (observed == model.classes_)[:, -terms.shape[2] :]

    def recalibrated(point, scores):
        return loss(observed, point[1:] + point[0] * scores)

    full = terms.sum(axis=1)
    best = minimize(recalibrated, np.zeros(1 + terms.shape[2]), args=full)
    rises = [recalibrated(best.x, full - terms[:, j]) - best.fun for j in range(4)]
    assert_allclose(selector.feature_importances_, rises, rtol=1e-3, atol=1e-6)


def test_values_that_are_too_many_to_keep_are_computed_again(monkeypatch):
    expected = ShapleySelector(EXPLAINER).fit(X, y).feature_importances_
    monkeypatch.setattr(importance, "_VALUES_KEPT", 0)
    monkeypatch.setattr(importance, "_VALUES_PER_BLOCK", 30)
    assert_allclose(ShapleySelector(EXPLAINER).fit(X, y).feature_importances_, expected)


@pytest.mark.parametrize(
    "model", [Ridge(), RandomForestRegressor(20, max_depth=6, max_features=0.3, random_state=0)]
)
def test_near_copies_neither_all_fall_out_nor_take_every_place(model):
    draw = np.random.default_rng(0)
    causes = draw.normal(size=(400, 3))
    target = causes @ [2, 1.3, 1.3] + draw.normal(size=400)
    copies = causes[:, :1] + 0.02 * draw.normal(size=(400, 8))
    rows = np.c_[copies, causes[:, 1:], draw.normal(size=(400, 3))]
    selector = ShapleySelector(model, max_features=3, cv=3).fit(rows, target)
    assert selector.feature_importances_.argmax() < 8
    assert_array_equal(selector.get_support(indices=True)[1:], [8, 9])


def test_of_two_equal_columns_one_gets_the_importance_of_both():
    single = ShapleySelector(LinearRegression()).fit(X, y).feature_importances_
    double = ShapleySelector(LinearRegression()).fit(np.c_[X, X[:, 0]], y).feature_importances_
    assert_allclose(np.sort(double[[0, 4]]), [0, single[0]], atol=1e-6)


def test_a_relabelled_category_is_a_copy():
    level = np.digitize(X[:, 0], [-0.5, 0.5])
    frame = pd.DataFrame({"one": np.array(list("bac"))[level], "two": np.array(list("xyz"))[level]})
    selector = ShapleySelector(make_pipeline(OneHotEncoder(), Ridge())).fit(frame, y)
    assert selector.get_support().sum() == 1


def test_the_halves_of_an_interaction_are_no_copies():
    rows = np.sign(X)
    selector = ShapleySelector(DecisionTreeRegressor(random_state=0), threshold=0.1)
    assert_array_equal(selector.fit(rows, rows[:, 0] * rows[:, 1]).support_, [1, 1, 0, 0])


def test_folds_of_one_row_are_enough():
    selector = ShapleySelector(EXPLAINER, max_features=2, cv=LeaveOneOut()).fit(X[:20], y[:20])
    assert (selector.feature_importances_[:2] > 2).all()


def test_loss_sees_through_noise_that_the_model_leans_on():
    draw = np.random.default_rng(1)
    rows = np.c_[draw.integers(2, size=600), draw.normal(size=(600, 3))]
    target = 0.6 * rows[:, 0] + draw.normal(size=600)
    explainer = InterventionalTreeShapley(DecisionTreeRegressor(max_depth=3, random_state=0))
    selector = ShapleySelector(explainer, cv=3).fit(rows, target)
    assert_array_equal(selector.get_support(), [True, False, False, False])
    assert (
        selector.set_params(importance="mean_abs").fit(rows, target).feature_importances_ > 0
    ).all()


@pytest.mark.parametrize(
    "options, kept",
    [
        ({"max_features": 3}, 3),
        ({"max_features": lambda rows: rows.shape[1] // 4}, 1),
        ({"threshold": "median"}, 2),
        ({"threshold": "2 * mean"}, 1),
        ({"threshold": 1.0, "max_features": 3}, 2),
        ({"importance": "mean_abs"}, 2),
    ],
)
def test_thresholds_and_limits(options, kept):
    selector = ShapleySelector(EXPLAINER, **options).fit(X, y)
    assert selector.get_support().sum() == kept
    assert selector.get_support()[0]


def mixed_frame():
    columns = {
        "text": np.where(X[:, 0] > 0, "up", None),
        "noise": X[:, 2],
        "grade": pd.Categorical(np.where(X[:, 1] > 0, "b", "a"), ["b", "a"]),
        "count": pd.array((X[:, 0] * 3).astype(int), dtype="Int32"),
    }
    return pd.DataFrame(columns, index=np.arange(150)[::-1])


def test_frames_keep_their_dtypes_and_index():
    frame = mixed_frame()
    encode = make_column_transformer(
        (OneHotEncoder(), make_column_selector("text|grade")), remainder="passthrough"
    )
    explainer = LinearShapley(make_pipeline(encode, Ridge()), feature_groups={"g": [0, 3]})
    selector = ShapleySelector(explainer, max_features=2).fit(frame, y)
    selector = pickle.loads(pickle.dumps(selector))
    expected = frame.drop(columns="noise")
    pd.testing.assert_frame_equal(selector.transform(frame), expected)
    pd.testing.assert_frame_equal(
        selector.set_output(transform="pandas").transform(frame), expected
    )
    assert list(selector.get_feature_names_out()) == list(expected)
    with pytest.raises(ValueError, match="same order"):
        selector.transform(frame.iloc[:, ::-1])


def test_polars_and_sparse_input_stay_what_they_are():
    selector = ShapleySelector(EXPLAINER, max_features=2)
    assert_array_equal(selector.fit_transform(sparse.csr_array(X), y).toarray(), X[:, :2])
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(X).cast({"column_1": polars.Float32})
    assert selector.fit_transform(frame, y).equals(frame[:, :2])


def test_a_trained_model_needs_no_folds_and_warns_about_its_loss():
    model = Ridge().fit(X, y)
    selector = ShapleySelector(LinearShapley(model), importance="mean_abs").fit(X)
    assert_allclose(selector.feature_importances_, np.abs(model.coef_ * (X - X.mean(0))).mean(0))
    with pytest.warns(UserWarning, match="not held out"):
        ShapleySelector(LinearShapley(model)).fit(X, y)
    function = ShapleySelector(ExactShapley(model.predict, removal="baseline")).fit(X, y)
    frozen = ShapleySelector(LinearShapley(FrozenEstimator(model))).fit(X, y)
    assert_allclose(function.feature_importances_, frozen.feature_importances_)


def test_weights_and_groups_are_routed_through_a_search():
    groups, weights = np.arange(150) % 6, (np.arange(150) < 90).astype(float)
    spoiled = np.where(weights > 0, y, 50 * X[:, 3])
    plain = ShapleySelector(EXPLAINER, max_features=2, cv=GroupKFold(2))
    plain.fit(X, spoiled, groups=groups, sample_weight=weights)
    assert_array_equal(plain.get_support(indices=True), [0, 1])
    with config_context(enable_metadata_routing=True):
        explainer = LinearShapley(Ridge()).set_fit_request(sample_weight=True)
        final = Ridge().set_fit_request(sample_weight=True)
        scoring = make_scorer(r2_score).set_score_request(sample_weight=True)
        pipeline = make_pipeline(ShapleySelector(explainer, cv=GroupKFold(2)), final)
        grid = {"shapleyselector__max_features": [1, 2]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), scoring=scoring)
        search.fit(X, spoiled, groups=groups, sample_weight=weights)
    assert search.best_params_ == {"shapleyselector__max_features": 2}
    assert_allclose(search.best_estimator_[0].feature_importances_, plain.feature_importances_)


@pytest.mark.parametrize(
    "options, target, message",
    [
        ({"threshold": "most"}, y, "'median'"),
        ({"importance": "gain"}, y, "'mean_abs'"),
        ({"max_features": 0.5}, y, "max_features"),
        ({}, None, "requires y"),
        (
            {"explainer": LinearShapley(LogisticRegression(), target=0)},
            np.digitize(y, [-2, 2]),
            "target=None",
        ),
    ],
)
def test_bad_input_names_the_cause(options, target, message):
    with pytest.raises(ValueError, match=message):
        ShapleySelector(**{"explainer": EXPLAINER} | options).fit(X, target)


def test_scikit_learns_own_selectors_accept_an_explainer():
    scaled = X * [1000, 1000, 0.001, 0.001]  # which would mislead coefficients
    for selector in (SelectFromModel(EXPLAINER), RFE(EXPLAINER, n_features_to_select=2)):
        assert_array_equal(selector.fit(scaled, y).get_support(indices=True), [0, 1])


@pytest.mark.parametrize(
    "options", [{"threshold": 0.05}, {"max_features": 2}, {"threshold": "median"}]
)
def test_selection_frequency_counts_what_each_fold_would_choose(options):
    explainer = LinearShapley(FrozenEstimator(Ridge().fit(X, y)))
    selector = ShapleySelector(explainer, **options).fit(X, y)
    assert_array_equal(selector.selection_frequency_, selector.support_)
    explainer = LinearShapley(Ridge(), feature_groups={"strong": [0, 1]})
    options = options | {"importance": "mean_abs"}  # whose folds share no calibration
    selector = ShapleySelector(explainer, cv=KFold(5), **options).fit(X, y)
    alone = [ShapleySelector(explainer, cv=[s], **options).fit(X, y) for s in KFold(5).split(X)]
    assert_allclose(selector.selection_frequency_, np.mean([s.support_ for s in alone], axis=0))
    assert 0 < selector.selection_frequency_[2:].max() < 1
