"""Folds for models that need more than X and y."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score, r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skshapley import (
    InterventionalTreeShapley,
    LinearShapley,
    ShapleyRFECV,
    ShapleySelector,
    ShapleyShadowSelector,
    attribution_stability,
    cross_val_explain,
)
from skshapley.model_selection.sample import Sample, forward_splits, validation_split
from skshapley.model_selection.training import train_on
from skshapley.tables import as_table

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "noise"])
y = (2 * X.a + X.b).to_numpy() + 0.3 * rng.normal(size=300)
ROWS, GRADES, QUERIES = np.arange(300), np.digitize(y, [-1, 0, 1]), rng.permutation(300) % 60
LIBRARIES = ["xgboost", "lightgbm", "catboost"]


def booster(library, kind="Regressor", **options):
    module = pytest.importorskip(library)
    prefix, own = {
        "xgboost": ("XGB", {"n_jobs": 1}),
        "lightgbm": ("LGBM", {"n_jobs": 1, "verbose": -1, "min_child_samples": 5}),
        "catboost": ("CatBoost", {"thread_count": 1, "verbose": 0, "allow_writing_files": False}),
    }[library]
    shared = {"n_estimators": 15, "max_depth": 2, "learning_rate": 0.5}
    return getattr(module, prefix + kind)(**shared | own | options)


def sample(**parts):
    return Sample(as_table(X), **{"y": y} | parts)


def test_validation_rows_are_whole_groups_or_the_latest():
    train, held = validation_split(sample(groups=QUERIES), stratified=False)
    assert len(held) == 60
    assert not set(QUERIES[train]) & set(QUERIES[held])
    assert_array_equal(
        validation_split(sample(in_time_order=True), stratified=False)[1], ROWS[240:]
    )
    weeks = sample(groups=ROWS // 7, in_time_order=True)
    assert_array_equal(validation_split(weeks, stratified=False).test, ROWS[238:])
    panel = sample(groups=ROWS % 7, in_time_order=True)
    assert_array_equal(validation_split(panel, stratified=False).test, ROWS[240:])


def test_validation_keeps_classes_in_proportion_and_copies_together():
    labels = np.r_[2, np.zeros(249), np.ones(50)]
    train, held = validation_split(sample(y=labels), stratified=True)
    assert_array_equal(np.bincount(labels[held].astype(int)), [249 // 5, 50 // 5])
    drawn = rng.integers(300, size=300)
    train, held = validation_split(sample().take(drawn), stratified=False)
    assert not set(drawn[train]) & set(drawn[held])


def test_forward_splits_are_those_of_time_series_split():
    for ours, theirs in zip(forward_splits(sample(), 3), TimeSeriesSplit(3).split(X), strict=True):
        assert all(map(np.array_equal, ours, theirs))


@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("weights", [None, 1.0 + ROWS % 3])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(StandardScaler().set_output(transform="pandas"), model),
        lambda model: GridSearchCV(model, {"max_depth": [2]}, cv=2),
        lambda model: GridSearchCV(
            make_pipeline(StandardScaler(), model), {"standardscaler__with_std": [True]}, cv=2
        ),
    ],
)
def test_early_stopping_never_sees_the_tested_rows(library, wrap, weights):
    explainer = InterventionalTreeShapley(wrap(booster(library, early_stopping_rounds=2)))
    options = {"cv": [(ROWS[150:], ROWS[:150])], "params": {"sample_weight": weights}}
    first, second = (
        cross_val_explain(explainer, X, outcome, **options)
        for outcome in (y, np.r_[-y[:150], y[150:]])
    )
    assert r2_score(y[:150], first.predictions) > 0.7
    assert_array_equal(first.values, second.values)


def test_in_time_order_steps_and_trees_learn_from_the_earlier_rows():
    model = booster("xgboost", early_stopping_rounds=2, n_estimators=200)
    explainer = InterventionalTreeShapley(make_pipeline(StandardScaler(), model))
    found = cross_val_explain(explainer, X, y, cv=TimeSeriesSplit(2))
    scaled = StandardScaler().fit(X[:160]).transform(X)
    model.fit(scaled[:160], y[:160], eval_set=[(scaled[160:200], y[160:200])], verbose=False)
    assert model.best_iteration < 100
    assert_allclose(found.predictions[100:], model.predict(scaled[200:]), atol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_study_takes_a_classifier_that_stops_early(library):
    options = {"cat_features": ["noise"], "one_hot_max_size": 3} if library == "catboost" else {}
    rows = X.assign(noise=np.where(X.noise > 0, "up", "down")) if options else X
    model = booster(library, "Classifier", early_stopping_rounds=2, **options)
    explainer, cv, labels = InterventionalTreeShapley(model), TimeSeriesSplit(2), (y > 0) * 1
    study = attribution_stability(explainer, rows, labels, cv="bootstrap", n_repeats=2)
    assert study.summary().index[0] == "a"
    for kind in (ShapleySelector, ShapleyShadowSelector, ShapleyRFECV):
        assert kind(explainer, cv=cv).fit(rows, labels).support_[0]


@pytest.mark.parametrize("names", [["no", "yes"], [1, 2]])
def test_lightgbm_stops_at_the_same_round_whatever_the_labels(names):
    model, codes = booster("lightgbm", "Classifier", early_stopping_round=2), (y > 0) * 1
    found, expected = (train_on(model, sample(y=own)) for own in (np.array(names)[codes], codes))
    assert found.best_iteration_ == expected.best_iteration_ > 1


def test_xgboost_takes_its_queries_from_a_column():
    explainer = InterventionalTreeShapley(booster("xgboost", "Ranker", early_stopping_rounds=3))
    found, expected = (
        cross_val_explain(explainer, rows, GRADES, cv=2, groups=QUERIES)
        for rows in (X.assign(qid=QUERIES), X)
    )
    assert_allclose(found.values[:, :3], expected.values)


def test_a_wrapper_that_passes_no_validation_set_on_is_refused():
    model = VotingRegressor([("trees", booster("xgboost", early_stopping_rounds=2))])
    with pytest.raises(ValueError, match="last step of a pipeline"):
        train_on(model, sample())


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_ranker_is_trained_on_its_queries(library):
    model, order = booster(library, "Ranker"), np.argsort(QUERIES, kind="stable")
    explainer = InterventionalTreeShapley(make_pipeline(FunctionTransformer(), model))
    found = cross_val_explain(explainer, X, GRADES, cv=2, groups=QUERIES)
    named = cross_val_explain(explainer, X, GRADES, cv=2, params={"qid": QUERIES})
    assert_array_equal(found.values, named.values)
    train, test = order[found.folds[order] == 1], found.folds == 0
    queries = np.unique(QUERIES[train], return_inverse=True)[1]
    own = {"xgboost": "qid", "lightgbm": "group", "catboost": "group_id"}[library]
    model.fit(
        X.iloc[train], GRADES[train], **{own: np.bincount(queries) if own == "group" else queries}
    )
    assert_allclose(found.predictions[test], model.predict(X[test]), atol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_selector_takes_a_ranker_that_stops_early(library):
    explainer = InterventionalTreeShapley(booster(library, "Ranker", early_stopping_rounds=3))
    for selector in (
        ShapleySelector(explainer, importance="mean_abs", max_features=2, cv=2),
        ShapleyRFECV(explainer, importance="mean_abs", min_features_to_select=2, cv=2),
        ShapleyShadowSelector(explainer, cv=2, random_state=0),
    ):
        assert selector.fit(X, GRADES, groups=QUERIES, sample_weight=1 + QUERIES % 2).support_[0]
    with pytest.raises(ValueError, match="query as groups"):
        cross_val_explain(explainer, X, GRADES)


def test_elimination_scores_a_ranker_by_its_queries():
    model, splits = booster("lightgbm", "Ranker"), [(ROWS[:200], ROWS[200:])]
    selector = ShapleyRFECV(InterventionalTreeShapley(model), importance="mean_abs", cv=splits)
    selector.fit(X, GRADES, qid=ROWS // 10)
    scores = model.fit(X[:200], GRADES[:200], group=[10] * 20).predict(X[200:])
    expected = ndcg_score(GRADES[200:].reshape(10, 10), scores.reshape(10, 10))
    assert_allclose(selector.cv_results_["mean_test_score"][-1], expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_a_search_that_splits_by_them(routing, in_pipeline):
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 100]}, cv=GroupKFold(2))
    model = make_pipeline(FunctionTransformer(), search) if in_pipeline else search
    with config_context(enable_metadata_routing=routing):
        cv = KFold(2) if routing else GroupKFold(2)
        found = cross_val_explain(LinearShapley(model), X, y, cv=cv, groups=QUERIES)
        for kind in (ShapleySelector, ShapleyShadowSelector, ShapleyRFECV):
            assert kind(LinearShapley(model), cv=2).fit(X, y, groups=QUERIES).support_[0]
    train = found.folds == 1
    expected = clone(search).fit(X[train], y[train], groups=QUERIES[train]).predict(X[~train])
    assert_allclose(found.predictions[~train], expected)


def test_elimination_in_time_order_never_trains_on_later_rows():
    class Forward(Ridge):
        def fit(self, X, y):
            assert X.index[0] == 0
            assert X.index[-1] == len(X) - 1
            return super().fit(X, y)

    selector = ShapleyRFECV(LinearShapley(Forward()), cv=TimeSeriesSplit(2), rule="one_se")
    assert list(selector.fit(X, y).get_feature_names_out()) == ["a", "b"]


def predictions(model, y, response="auto", **options):
    explainer = InterventionalTreeShapley(model, response=response, budget=8, random_state=0)
    return cross_val_explain(explainer, X, y, cv=2, **options).predictions


def search(model, grid, **options):
    return GridSearchCV(model, grid, scoring="neg_mean_squared_error", **{"cv": 2} | options)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("cv", [GroupKFold(2), ShuffleSplit(2, random_state=0)])
def test_a_search_of_one_candidate_refits_that_ranker(library, cv):
    ranker = booster(library, "Ranker", early_stopping_rounds=3)
    searched = search(ranker, {"learning_rate": [0.5]}, cv=cv, error_score="raise")
    found = predictions(searched, GRADES, groups=QUERIES)
    assert_allclose(found, predictions(ranker, GRADES, groups=QUERIES), atol=1e-6)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_grid_can_turn_early_stopping_on(library):
    stopping, params = booster(library, early_stopping_rounds=2), {"sample_weight": 1 + ROWS % 3}
    expected = predictions(stopping, y, params=params)
    for searched in (
        search(booster(library), {"early_stopping_rounds": [2]}),
        search(Pipeline([("model", Ridge())]), {"model": [clone(stopping)]}),
    ):
        assert_allclose(predictions(searched, y, params=params), expected, atol=1e-6)


def test_the_candidates_of_a_search_reach_its_workers_and_leave_no_trace():
    model = booster("catboost", early_stopping_rounds=2)
    weighted = sample(weights=1.0 + ROWS % 3)
    trained = train_on(search(model, {"learning_rate": [0.5]}, n_jobs=2), weighted)
    assert_allclose(trained.predict(X), train_on(model, weighted).predict(X))
    assert type(trained.estimator) is type(trained.best_estimator_) is type(model)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("rounds", [None, 2])
def test_a_calibration_gets_its_groups_whatever_the_labels(routing, rounds):
    model = make_pipeline(
        StandardScaler(), booster("lightgbm", "Classifier", early_stopping_rounds=rounds)
    )
    model = CalibratedClassifierCV(model, cv=GroupKFold(2), ensemble=False)
    with config_context(enable_metadata_routing=routing):
        numbers, words = (
            train_on(model, sample(y=labels, groups=QUERIES)).predict_proba(X)
            for labels in (1 * (y > 0), np.where(y > 0, "yes", "no"))
        )
    assert_allclose(numbers, words)
    assert np.mean(words.argmax(axis=1) == (y > 0)) > 0.85
