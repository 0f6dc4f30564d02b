import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import RFECV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skshapley import InterventionalTreeShapley, LinearShapley, ShapleyRFECV

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4))
y = X @ [0, 3, 0, 2] + rng.normal(size=120)
FRAME = pd.DataFrame(
    {
        "colour": rng.choice(list("pqrstuvw"), 120),
        "size": np.where(np.arange(120) % 40 == 0, np.nan, X[:, 1]),
        "noise": np.where(np.arange(120) < 3, np.nan, X[:, 2]),
        "side": np.where(X[:, 3] > 0, "left", "right"),
    }
)


def one_hot():
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def encoded(text, numbers):
    encode = make_column_transformer((one_hot(), text), (SimpleImputer(), numbers))
    return make_pipeline(encode, Ridge())


def test_inner_folds_take_a_restricted_pipeline():
    explainer = LinearShapley(encoded(["colour", "side"], [1, 2]))
    selector = ShapleyRFECV(explainer, step=2, cv=2, inner_cv=2).fit(FRAME, y)
    assert list(selector.get_feature_names_out()) == ["size", "side"]


def test_equals_rfecv_where_importances_agree():
    rows = np.sign(X)  # mean absolute values are then nearly the absolute coefficients
    target = rows @ [1, 8, 0, 3] + np.random.default_rng(1).normal(size=120)
    ours = ShapleyRFECV(LinearShapley(Ridge()), cv=3, importance="mean_abs").fit(rows, target)
    theirs = RFECV(Ridge(), cv=3).fit(rows, target)
    for key, column in ours.cv_results_.items():
        assert_allclose(column, theirs.cv_results_[key])
    assert_array_equal(ours.ranking_, theirs.ranking_)
    assert_allclose(ours.predict(rows), theirs.predict(rows))


@pytest.mark.parametrize(
    "model, elimination",
    [
        (encoded(["colour", "side"], ["noise", "size"]), "drop"),
        (encoded([0, -1], slice(1, 3)), "drop"),
        (encoded([True, False, False, True], slice("size", "noise")), "drop"),
        (encoded(make_column_selector("colour|side"), pd.Index(["size", "noise"])), "drop"),
        (
            make_pipeline(
                make_column_transformer(
                    (one_hot(), ["colour"]),
                    (make_column_transformer((SimpleImputer(), [1, 0])), ["noise", "size"]),
                    remainder=one_hot(),
                ),
                Ridge(),
            ),
            "drop",
        ),
        (encoded(lambda rows: ["colour", "side"], ["size", "noise"]), "constant"),
    ],
)
def test_a_column_transformer_may_name_dropped_columns(model, elimination):
    before = repr(model)
    options = {"step": 2, "min_features_to_select": 2, "cv": 2, "importance": "mean_abs"}
    selector = ShapleyRFECV(LinearShapley(model), **options).fit(FRAME, y)
    selector = pickle.loads(pickle.dumps(selector)) if elimination == "drop" else selector
    assert selector.elimination_ == elimination
    assert list(selector.transform(FRAME)) == ["size", "side"]
    by_hand = encoded(["side"], ["size"])
    expected = cross_val_score(by_hand, FRAME, y, cv=2).mean()
    assert_allclose(selector.cv_results_["mean_test_score"][0], expected)
    assert_allclose(selector.predict(FRAME), by_hand.fit(FRAME, y).predict(FRAME))
    assert repr(model) == before


@pytest.mark.parametrize("kind", ["array", "sparse", "polars"])
@pytest.mark.parametrize("columns", [[3, 1, 0], lambda rows: [3, 1, 0]])
def test_positions_and_groups_follow_the_columns(kind, columns):
    wrap = {"array": np.asarray, "sparse": sparse.csr_array}.get(kind)
    rows = (wrap or pytest.importorskip("polars").DataFrame)(X)
    unchanged = StandardScaler(with_mean=False, with_std=False)
    model = make_pipeline(make_column_transformer((unchanged, columns)), Ridge(tol=1e-10))
    explainer = LinearShapley(model, feature_groups={"both": [1, 3]})
    selector = ShapleyRFECV(explainer, cv=2, importance="mean_abs").fit(rows, y + X[:, 0])
    assert_array_equal(selector.cv_results_["n_features"], [1, 2, 3])
    assert_array_equal(selector.ranking_, [1, 1, 2, 1])
    expected = Ridge().fit(X[:, [0, 1, 3]], y + X[:, 0]).predict(X[:, [0, 1, 3]])
    assert_allclose(selector.predict(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(max_iter=8, monotonic_cst=[0, 1, 0, 1]),
        make_pipeline(FunctionTransformer(np.copy), HistGradientBoostingRegressor(max_iter=8)),
    ],
)
def test_models_bound_to_their_columns_get_constants(model):
    explainer = InterventionalTreeShapley(model)
    selector = ShapleyRFECV(explainer, step=2, cv=2, importance="mean_abs")
    selector.fit(X, y)
    assert selector.elimination_ == "constant"
    assert selector.support_[1]
    assert_array_equal(selector.predict(X * selector.support_), selector.predict(X))


def test_test_rows_do_not_steer_the_elimination():
    draw = np.random.default_rng(0)
    rows, labels = draw.normal(size=(80, 300)), np.arange(80) % 2
    explainer = LinearShapley(make_pipeline(StandardScaler(), LogisticRegression()))
    selector = ShapleyRFECV(explainer, step=0.7, cv=2, inner_cv=2, n_jobs=2).fit(rows, labels)
    assert_array_equal(selector.cv_results_["n_features"], [1, 3, 9, 27, 90, 300])
    assert selector.cv_results_["mean_test_score"].max() < 0.67  # three standard errors
    assert selector.predict_proba(rows).shape == (80, 2)


def test_weights_and_groups_reach_fit_split_and_score():
    params = {"groups": np.arange(120) % 8, "sample_weight": np.arange(120) % 3}
    with config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight=True)
        scoring = make_scorer(r2_score).set_score_request(sample_weight=True)
        explainer = LinearShapley(model).set_fit_request(sample_weight=True)
        selector = ShapleyRFECV(explainer, step=3, cv=GroupKFold(2), scoring=scoring)
        selector.fit(X, y, **params)
        expected = cross_validate(model, X, y, cv=GroupKFold(2), scoring=scoring, params=params)
    assert_allclose(selector.cv_results_["mean_test_score"][-1], expected["test_score"].mean())


@pytest.mark.parametrize(
    "options, message",
    [
        ({"explainer": LinearShapley(Ridge().fit(X, y))}, "already trained"),
        ({"explainer": LinearShapley(GridSearchCV(Ridge(), {}, refit=False))}, "refit=True"),
        ({"step": 1.5}, "step"),
        ({"rule": "1se"}, "one_se"),
        ({"scoring": ["r2", "max_error"]}, "just one"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        ShapleyRFECV(**{"explainer": LinearShapley(Ridge())} | options).fit(X, y)


def test_plot_shows_the_scores_and_the_choice():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    selector = ShapleyRFECV(LinearShapley(Ridge()), cv=2, scoring="r2").fit(X, y)
    ax = selector.plot(ax=figure.subplots())
    assert_allclose(ax.lines[0].get_ydata(), selector.cv_results_["mean_test_score"])
    assert ax.lines[-1].get_xdata()[0] == selector.n_features_
    assert "r2" in ax.get_ylabel()
    figure.draw_without_rendering()


def test_one_se_keeps_the_fewest_features_within_a_standard_error():
    target = y + 0.3 * X[:, 0]
    best, lean = (
        ShapleyRFECV(LinearShapley(Ridge()), cv=4, importance="mean_abs", rule=rule).fit(X, target)
        for rule in ("best", "one_se")
    )
    scores = np.array([best.cv_results_[f"split{i}_test_score"] for i in range(4)])
    at_best = scores[:, best.n_features_ - 1]
    enough = scores.mean(axis=0) >= at_best.mean() - at_best.std(ddof=1) / 2
    assert lean.n_features_ == 1 + np.flatnonzero(enough)[0] < best.n_features_
    assert_array_equal(lean.get_support(indices=True), [1, 3])
