"""Which loss a selector measures, and which models it refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    StackingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    SGDClassifier,
)
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import (
    AutoShapley,
    ExactShapley,
    LinearShapley,
    PathDependentTreeShapley,
    ShapleyRFECV,
    ShapleySelector,
    ShapleyShadowSelector,
)
from skshapley.models.estimands import estimand_of

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
y = X @ [2, 1, 0] + rng.normal(size=120)
LABELS, TIMES = (y > 0).astype(int), np.exp(-y)


def xgb(kind="Regressor", **options):
    kind = getattr(pytest.importorskip("xgboost"), f"XGB{kind}")
    return kind(n_estimators=5, max_depth=2, n_jobs=1, **options)


def lgbm(kind="Regressor", **options):
    kind = getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")
    return kind(n_estimators=5, num_leaves=4, n_jobs=1, verbose=-1, **options)


def cat(**options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostRegressor(3, depth=2, **quiet, **options)


def by_hand(y, scores):
    return expit(scores) - y, np.full(len(y), 0.25)


@pytest.mark.parametrize("target", [None, 0])
@pytest.mark.parametrize(
    "make",
    [
        lambda: GradientBoostingClassifier(loss="exponential", n_estimators=5),
        lambda: lgbm("Classifier", sigmoid=2),
        lambda: SGDClassifier("modified_huber", alpha=0.1, random_state=0),
        lambda: xgb("Classifier", objective="binary:logitraw"),
    ],
)
def test_any_score_of_a_class_is_recalibrated_as_by_platt(make, target, monkeypatch):
    monkeypatch.setattr("skshapley.feature_selection.outcome._SMOOTHING", 0)
    model = FrozenEstimator(make().fit(X, LABELS))
    found = AutoShapley(model).fit(X).explain(X)
    scores = found.predictions[:, None]
    platt = LogisticRegression(C=1e12, tol=1e-10).fit(scores, LABELS)
    full, *without = (
        log_loss(LABELS, platt.predict_proba(scores - value[:, None]))
        for value in [np.zeros(120), *(found.values - found.values.mean(axis=0)).T]
    )
    selector = ShapleySelector(AutoShapley(model, target=target), max_features=1).fit(X, LABELS)
    assert_allclose(selector.feature_importances_, np.array(without) - full, atol=1e-4)
    assert_array_equal(selector.get_support(indices=True), [0])


def test_quantiles_are_judged_by_the_pinball_loss():
    model = QuantileRegressor(quantile=0.9, alpha=0).fit(X, y)
    own, values = model.predict(X), model.coef_ * (X - X.mean(axis=0))
    rises = [mean_pinball_loss(y, own - value, alpha=0.9) for value in values.T]
    selector = ShapleySelector(LinearShapley(FrozenEstimator(model))).fit(X, y)
    expected = rises - np.array(mean_pinball_loss(y, own, alpha=0.9))
    assert_allclose(selector.feature_importances_, expected, atol=1e-4)


@pytest.mark.parametrize(
    "model, target",
    [
        (Ridge(), 1e6 + y * 1e-3),
        (PoissonRegressor(), np.exp(y / 4)),
        (LogisticRegression(), LABELS),
        (LogisticRegression(), np.digitize(y, [-1, 1])),
    ],
)
def test_shifted_and_stretched_scores_change_no_importance(model, target):
    model = clone(model).fit(X, target)
    expected = ShapleySelector(LinearShapley(FrozenEstimator(model))).fit(X, target)
    model.coef_ = 5 * model.coef_
    model.intercept_ = model.intercept_ + rng.normal(size=np.shape(model.intercept_))
    found = ShapleySelector(LinearShapley(FrozenEstimator(model))).fit(X, target)
    largest = expected.feature_importances_.max()
    assert_allclose(found.feature_importances_, expected.feature_importances_, atol=1e-3 * largest)


def rare_classes(n_classes):
    """Only the first two columns drive the classes, of which all but the first are rare."""
    draw = np.random.default_rng(0)
    rows = draw.normal(size=(2000, 6))
    scores = np.c_[np.zeros(2000), rows[:, :2] @ [[1, -1], [0.9, 0.9]] - 3.5][:, :n_classes]
    return rows, (scores + draw.gumbel(size=scores.shape)).argmax(axis=1)


def with_smote():
    pipeline = pytest.importorskip("imblearn.pipeline")
    smote = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0)
    return pipeline.make_pipeline(smote, LogisticRegression())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "make",
    [
        lambda: LinearShapley(LogisticRegression(class_weight="balanced")),
        lambda: LinearShapley(with_smote()),
        lambda: PathDependentTreeShapley(
            lgbm("Classifier", class_weight="balanced", learning_rate=0.5)
        ),
        lambda: AutoShapley(
            RandomForestClassifier(10, max_depth=3, class_weight="balanced", random_state=0)
        ),
    ],
)
def test_class_weights_and_resampling_do_not_favour_noise(make, n_classes):
    rows, labels = rare_classes(n_classes)
    ranked = ShapleySelector(make(), cv=3).fit(rows, labels).feature_importances_
    assert ranked[:2].min() > 3 * max(0, ranked[2:].max())
    tested = ShapleyShadowSelector(make(), cv=3, random_state=0).fit(rows, labels)
    assert_array_equal(tested.get_support(indices=True), [0, 1])


def test_elimination_keeps_the_signal_under_class_weights():
    explainer = LinearShapley(LogisticRegression(class_weight="balanced"))
    selector = ShapleyRFECV(explainer, step=4, min_features_to_select=2, cv=2, scoring="roc_auc")
    assert selector.fit(*rare_classes(2)).cv_results_["mean_test_score"][0] > 0.75


@pytest.mark.parametrize(
    "make, levels",
    [
        (lambda: xgb(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), (0.1, 0.9)),
        (lambda: lgbm(objective="quantile", alpha=0.2), (0.2,)),
        (lambda: cat(loss_function="MultiQuantile:alpha=0.3,0.7"), (0.3, 0.7)),
        (
            lambda: BaggingRegressor(GradientBoostingRegressor(loss="quantile", n_estimators=3), 2),
            (0.9,),
        ),
    ],
)
def test_quantiles_are_known_in_every_library(make, levels):
    model = make().fit(X, y)
    assert estimand_of(model).levels == levels
    selector = ShapleySelector(AutoShapley(FrozenEstimator(model)), max_features=1).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), [0])


@pytest.mark.parametrize(
    "make, outcome",
    [
        (lambda: xgb(objective="survival:cox"), TIMES),
        (lambda: make_pipeline(StandardScaler(), xgb(objective="survival:cox")), TIMES),
        (lambda: BaggingRegressor(xgb(objective="survival:cox"), 2), TIMES),
        (lambda: TransformedTargetRegressor(xgb(objective="survival:cox")), TIMES),
        (lambda: MultiOutputRegressor(xgb(objective="survival:cox")), np.c_[TIMES, TIMES]),
        (lambda: xgb(objective="rank:pairwise"), LABELS),
        (lambda: xgb(objective=by_hand), LABELS),
        (lambda: lgbm("Classifier", objective=by_hand), LABELS),
        (lambda: cat(loss_function="Cox"), TIMES),
        (lambda: IsolationForest(n_estimators=3), y),
    ],
)
def test_outputs_that_do_not_predict_y_have_no_loss(make, outcome):
    explainer = AutoShapley(make())
    for kind in (ShapleySelector, ShapleyShadowSelector):
        with pytest.raises(ValueError, match="mean_abs"):
            kind(explainer, cv=2).fit(X, outcome)
    selector = ShapleySelector(explainer, importance="mean_abs", cv=2).fit(X, outcome)
    assert selector.feature_importances_.any()


def test_elimination_refuses_them_too():
    with pytest.raises(ValueError, match=r"survival:cox.*mean_abs"):
        ShapleyRFECV(AutoShapley(xgb(objective="survival:cox")), cv=2).fit(X, TIMES)


def test_only_the_last_model_of_a_stack_counts():
    stack = StackingRegressor([("risk", xgb(objective="survival:cox"))], Ridge(), cv=2)
    assert estimand_of(stack.fit(X, TIMES)).kind == "mean"


def test_a_functions_margins_rank_features_too():
    model = LogisticRegression().fit(X, LABELS)
    explainer = ExactShapley(lambda rows: model.decision_function(rows), removal="baseline")
    first, second, noise = ShapleySelector(explainer).fit(X, LABELS).feature_importances_
    assert first > second > 5 * abs(noise)


def test_a_classifiers_method_is_matched_with_its_classes():
    model = LogisticRegression().fit(X, LABELS + 1)
    found, expected = (
        ShapleySelector(ExactShapley(given, removal="baseline")).fit(X, LABELS + 1)
        for given in (model.predict_proba, FrozenEstimator(model))
    )
    assert_allclose(found.feature_importances_, expected.feature_importances_)


def test_a_fold_without_the_explained_class_is_left_out():
    labels = np.r_[LABELS[:100], np.where(X[100:, 2] > 0, 2, 0)]
    selector = ShapleySelector(ExactShapley(LogisticRegression(), target=2, removal="baseline"))
    with pytest.warns(RuntimeWarning, match="no training rows of class 2"):
        selector.set_params(cv=KFold(3)).fit(X, labels)
    expected = clone(selector).set_params(cv=list(KFold(3).split(X))[:2]).fit(X, labels)
    assert_allclose(selector.feature_importances_, expected.feature_importances_)
