"""Probabilities and other functions of scores that are read, against the model's own output."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn import calibration, clone, ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, SVR, LinearSVC

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    LinearShapley,
    PathDependentTreeShapley,
    UnsupportedModelError,
    cheapest_within,
    model_rows_scorer,
)
from skshapley.engines.heads.exact import count_orders, covering_orders
from skshapley.models.heads import Curve
from skshapley.models.meta_estimators import _TAKES_LOGITS
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 5))
SCORE = 2 * X[:, 0] + X[:, 1] * X[:, 2] - X[:, 3] + rng.normal(size=400)
BAD, GRADE, PRICE = (SCORE > 1).astype(int), np.digitize(SCORE, [-1, 1]), np.exp(SCORE / 3)
ROWS, BACKGROUND = X[:3], X[10:40]


def xgb(kind=xgboost.XGBClassifier, **options):
    return kind(**{"n_estimators": 8, "max_depth": 4, "n_jobs": 1} | options)


def lgb(kind=lightgbm.LGBMClassifier, **options):
    return kind(n_estimators=8, learning_rate=0.3, n_jobs=1, verbose=-1, **options)


def forest(kind=ensemble.RandomForestClassifier):
    return kind(4, random_state=0)  # full-grown: some trees have more than 64 leaves


def logistic():
    return linear_model.LogisticRegression()


def trees():
    return [("a", xgb()), ("b", make_pipeline(StandardScaler(), forest())), ("c", logistic())]


def regressors():
    return [("a", xgb(xgboost.XGBRegressor)), ("b", linear_model.PoissonRegressor())]


METHODS = ["sigmoid", "isotonic"] + ["temperature"] * hasattr(calibration, "_TemperatureScaling")
CASES = {
    "sigmoid": (xgb(), BAD),
    "scaled sigmoid": (lgb(sigmoid=2), BAD),
    "exponential loss": (
        ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=5),
        BAD,
    ),
    "softmax": (lgb(), GRADE),
    "one against all": (lgb(objective="multiclassova"), GRADE),
    "adaboost": (ensemble.AdaBoostClassifier(n_estimators=5), GRADE),
    "tweedie": (xgb(xgboost.XGBRegressor, objective="reg:tweedie"), PRICE),
    "logistic": (logistic(), BAD),
    "multinomial": (logistic(), GRADE),
    "huber": (linear_model.SGDClassifier("modified_huber", alpha=0.1, random_state=0), BAD),
    "gamma": (linear_model.GammaRegressor(), PRICE),
    "log target": (
        TransformedTargetRegressor(
            forest(ensemble.RandomForestRegressor), func=np.log, inverse_func=np.exp
        ),
        PRICE,
    ),
    "log1p linear": (
        TransformedTargetRegressor(linear_model.Ridge(), func=np.log1p, inverse_func=np.expm1),
        PRICE,
    ),
    "power target": (
        TransformedTargetRegressor(lgb(lightgbm.LGBMRegressor), transformer=PowerTransformer()),
        PRICE,
    ),
    "soft voting": (ensemble.VotingClassifier(trees(), voting="soft", weights=[1, 2, 3]), BAD),
    "soft voting of 3": (ensemble.VotingClassifier(trees(), voting="soft"), GRADE),
    "stack": (ensemble.StackingClassifier(trees(), cv=2), BAD),
    "stack of 3": (ensemble.StackingClassifier(trees(), forest(), cv=2), GRADE),
    "stack with inputs": (
        ensemble.StackingRegressor(regressors(), SVR(), cv=2, passthrough=True),
        PRICE,
    ),
    "bagged boosters": (ensemble.BaggingClassifier(xgb(), 3, max_features=3, random_state=0), BAD),
    "one against rest": (OneVsRestClassifier(xgb()), GRADE),
    "forests against rest": (OneVsRestClassifier(forest()), GRADE),
    "labels": (MultiOutputClassifier(lgb()), np.c_[BAD, GRADE]),
    "counts": (MultiOutputRegressor(linear_model.PoissonRegressor()), np.c_[PRICE, GRADE]),
    "nested": (FixedThresholdClassifier(CalibratedClassifierCV(RFE(xgb(), step=2), cv=2)), BAD),
    "calibrated svm": (CalibratedClassifierCV(LinearSVC(), cv=2), BAD),
}
for method in METHODS:
    for name, model, y, together in [
        ("booster", xgb(), BAD, True),
        ("forest", forest(), BAD, False),
        ("margins of 3", ensemble.HistGradientBoostingClassifier(max_iter=4), GRADE, True),
        ("shares of 3", xgb(), GRADE, False),
    ]:
        CASES[f"{method} {name}"] = (
            CalibratedClassifierCV(model, method=method, cv=2, ensemble=together),
            y,
        )


def output_of(model):
    if not hasattr(model, "predict_proba"):
        return "predict", model.predict

    def shares(rows):
        found = model.predict_proba(rows)
        found = np.hstack(found) if isinstance(found, list) else found
        return found[:, 1] if found.shape[1] == 2 else found

    return "probability", shares


@pytest.mark.parametrize("name", CASES)
def test_every_head_is_exact_for_few_players_and_sampled_within_its_errors(name):
    model = clone(CASES[name][0]).fit(X, CASES[name][1])
    response, output = output_of(model)
    expected = marginal_shapley(output, ROWS, BACKGROUND)
    auto = AutoShapley(model, response=response).fit(BACKGROUND)
    assert type(auto.explainer_) in (LinearShapley, InterventionalTreeShapley), auto.reason_
    found = auto.explain(ROWS)
    assert_allclose(found.values, expected, atol=2e-5)
    assert not found.std_errors.any()

    sampler = type(auto.explainer_)(model, response=response, budget=128, random_state=0)
    found = sampler.fit(BACKGROUND).explain(ROWS)
    assert (np.abs(found.values - expected) <= 5 * found.std_errors + 2e-5).all()
    assert_allclose(found.base_values[0], output(BACKGROUND).mean(axis=0), atol=2e-5)
    assert_allclose(found.base_values + found.values.sum(axis=1), output(ROWS), atol=2e-5)


@pytest.mark.parametrize(
    "name", ["sigmoid", "scaled sigmoid", "calibrated svm", "softmax", "stack"]
)
def test_log_odds(name):
    model = clone(CASES[name][0]).fit(X, CASES[name][1])
    expected = marginal_shapley(
        lambda rows: logit(model.predict_proba(rows)[:, 0].astype(float)), ROWS, BACKGROUND
    )
    found = AutoShapley(model, response="log_odds", target=0).fit(BACKGROUND).explain(ROWS)
    assert_allclose(found.values, expected, atol=2e-5)


@pytest.mark.parametrize(
    "model, response",
    [
        (lgb(sigmoid=2), "log_odds"),
        (
            CalibratedClassifierCV(
                ensemble.GradientBoostingClassifier(n_estimators=5), ensemble=False
            ),
            "log_odds",
        ),
        (
            ensemble.VotingClassifier([("a", forest()), ("b", forest())], voting="soft"),
            "probability",
        ),
        (linear_model.PoissonRegressor(), "predict"),
    ],
)
def test_additive_scales_and_log_links_are_exact_however_many_players(model, response):
    wide = np.c_[X, rng.normal(size=(400, 25))]
    found = AutoShapley(model, response=response).fit(wide, BAD).explain(wide[:2])
    assert not found.std_errors.any()


@pytest.mark.parametrize(
    "model, y",
    [
        (xgb(), BAD),
        (forest(), BAD),
        (logistic(), np.array(list("abc"))[GRADE]),
    ],
)
def test_predicted_labels(model, y):
    auto = AutoShapley(model.fit(X, y), response="predict").fit(BACKGROUND)
    assert "exactly" in auto.reason_
    called = ExactShapley(model, response="predict").fit(BACKGROUND)
    assert_allclose(auto.transform(X[:9]), called.transform(X[:9]), atol=1e-12)


@pytest.mark.parametrize(
    "model, y",
    [
        (FixedThresholdClassifier(lgb(), threshold=0.8, pos_label=0), BAD),
        (ensemble.BaggingClassifier(logistic(), 5, max_features=2, random_state=0), GRADE),
        (
            ensemble.StackingClassifier(
                [("a", xgb())], FixedThresholdClassifier(logistic(), threshold=0.6), cv=2
            ),
            BAD,
        ),
        (xgb(objective="binary:logitraw"), BAD),
        (SVC(kernel="linear", decision_function_shape="ovo"), GRADE),
    ],
)
def test_labels_that_are_not_the_largest_score_come_from_the_model(model, y):
    auto = AutoShapley(model.fit(X, y), response="predict").fit(BACKGROUND[:8])
    assert "its own way from scores to labels" in auto.reason_
    expected = marginal_shapley(model.predict, ROWS, BACKGROUND[:8])
    assert_allclose(auto.transform(ROWS), expected, atol=1e-12)


def test_rows_that_no_class_claims_are_shared_evenly():
    table, y = load_iris(return_X_y=True)
    table = StandardScaler().fit_transform(table)
    model = linear_model.SGDClassifier("modified_huber", alpha=0.01, random_state=0).fit(table, y)
    found = LinearShapley(model, response="probability").fit(table).explain(table[5::30])
    assert_allclose(found.values, marginal_shapley(model.predict_proba, table[5::30], table))


def test_a_head_that_is_wrong_on_mixed_rows_alone_is_refused(monkeypatch):
    table = np.repeat(X[:, :1], 2, axis=1)  # so that no real row has a score near 0
    table = table[np.abs(table[:, 0]) > 1]
    model = logistic().fit(table, table[:, 0] > 0)
    gap = np.abs(model.decision_function(table)).min() / 2
    wrong = Curve(lambda scores: np.where(np.abs(scores) < gap, 0.5, expit(scores)))
    monkeypatch.setattr("skshapley.models.meta_estimators.link_of", lambda *_: wrong)
    with pytest.raises(UnsupportedModelError, match="does not match the model's own output"):
        LinearShapley(model, response="probability").fit(table)
    found = AutoShapley(model, response="probability").fit(table).transform(table[:3])
    assert_allclose(found, marginal_shapley(output_of(model)[1], table[:3], table), atol=1e-12)


class RestatedPipeline(Pipeline):
    def predict_proba(self, X):
        return super().predict_proba(X)


@pytest.mark.parametrize(
    "model, y",
    [
        (FixedThresholdClassifier(RestatedPipeline([("m", xgb())])), BAD),
        (ensemble.StackingClassifier([("a", forest())], forest(), cv=2), (X[:, :3] > 0) * 1),
    ],
)
def test_what_cannot_be_taken_apart_is_called(model, y):
    found = AutoShapley(model.fit(X, y), response="probability").fit(BACKGROUND[:8]).explain(ROWS)
    expected = marginal_shapley(output_of(model)[1], ROWS, BACKGROUND[:8])
    assert_allclose(found.values, expected, atol=1e-6)
    AutoShapley(model).fit(BACKGROUND[:8]).explain(ROWS)


@pytest.mark.filterwarnings("ignore:Label .* is present in all")
@pytest.mark.parametrize("member", [xgb(), forest()])
def test_a_label_that_no_training_row_has(member):
    model = OneVsRestClassifier(member).fit(X, np.c_[0 * BAD, BAD, X[:, 1] > 0])
    expected = marginal_shapley(model.predict_proba, ROWS, BACKGROUND)
    assert_allclose(sampler(model).fit(BACKGROUND).explain(ROWS).values, expected, atol=1e-6)
    assert InterventionalTreeShapley(model).fit(BACKGROUND).explain(ROWS).values.shape == (3, 5, 3)


def test_the_decision_function_of_a_lightgbm_forest_is_a_sum():
    member = lgb(boosting_type="rf", subsample=0.7, subsample_freq=1)
    model = ensemble.BaggingClassifier(member, 2, random_state=0).fit(X, BAD)
    if not hasattr(model, "decision_function"):
        pytest.skip("needs LightGBM 4.7")
    found = InterventionalTreeShapley(model).fit(BACKGROUND).transform(ROWS)
    assert_allclose(found, marginal_shapley(model.decision_function, ROWS, BACKGROUND), atol=1e-9)


@pytest.fixture(scope="module")
def wide():
    """Ten columns that matter and one that the model ignores, with a rare class."""
    table = np.c_[X, np.random.default_rng(1).normal(size=(400, 5)), np.zeros(400)]
    model = xgb(n_estimators=30).fit(table, SCORE + table[:, 5] > 4)
    table[:, -1] = np.arange(400)
    rows, background = table[np.argsort(SCORE)[[0, 200, -1]]], table[:150]
    exact = marginal_shapley(
        lambda Z: model.predict_proba(Z)[:, 1],
        rows,
        background,
        groups=[[j] for j in range(9)] + [[9, 10]],
    )
    return model, rows, background, np.pad(exact, ((0, 0), (0, 1)))


def sampler(model, **options):
    return InterventionalTreeShapley(model, response="probability", **{"random_state": 0} | options)


def test_the_sampler_is_unbiased_and_its_intervals_cover(wide):
    model, rows, background, exact = wide
    runs = [
        sampler(model, budget=128, random_state=s).fit(background).explain(rows) for s in range(60)
    ]
    values, errors = (
        np.array([getattr(run, name) for run in runs]) for name in ("values", "std_errors")
    )
    assert not values[..., -1].any() and not errors[..., -1].any()
    gaps, errors = (values - exact)[..., :-1], errors[..., :-1]
    assert errors.all()
    assert (np.abs(gaps.mean(axis=0)) < 4 * gaps.std(axis=0) / np.sqrt(len(runs)) + 1e-7).all()
    assert 0.92 <= (np.abs(gaps) <= 1.96 * errors).mean() <= 0.985


def test_a_row_depends_on_neither_batch_nor_workers_nor_the_order_of_the_background(wide):
    model, _, background, _ = wide
    together = sampler(model, budget=64).fit(background).transform(background[:75])
    other = sampler(model, budget=64, n_jobs=2).fit(background[::-1])
    assert_allclose(other.transform(background[:75]), together, atol=1e-12)
    assert_allclose(other.transform(background[70:71]), together[70:71], atol=1e-12)


def test_budget_tol_score_and_the_budget_search(wide):
    model, rows, background, _ = wide
    found = sampler(model, tol=0.002, budget=16000).fit(background).explain(rows)
    assert found.std_errors.max() <= 0.002
    assert found.n_evaluations.min() < found.n_evaluations.max() < 16000
    with pytest.warns(ConvergenceWarning):
        assert (
            sampler(model, tol=1e-6, budget=50).fit(background).explain(rows).n_evaluations.max()
            <= 50
        )
    scoring = {"score": lambda fitted, X, y=None: fitted.score(X), "rows": model_rows_scorer}
    search = GridSearchCV(
        sampler(model), {"budget": [16, 512]}, cv=2, scoring=scoring, refit=cheapest_within(1)
    )
    assert search.fit(background).best_params_ == {"budget": 16}
    small, large = search.cv_results_["mean_test_score"]
    assert small < 8 * large < 0
    with pytest.raises(ValueError, match="at least 8"):
        sampler(model, budget=3).fit(background)


def test_categories_gaps_groups_weights_and_interactions():
    frame = pd.DataFrame(X[:, :4], columns=list("abcd")).mask(rng.random((400, 4)) < 0.1)
    frame["kind"] = pd.Categorical(np.array(list("pqr"))[GRADE])
    model, weights = lgb().fit(frame, BAD), np.arange(1.0, 21)
    explainer = sampler(model, feature_groups={"ab": ["a", "b"]}).fit(
        frame[:20], sample_weight=weights
    )
    tables = marginal_tables(
        output_of(model)[1], frame[20:22], frame[:20], weights, [[0, 1], [2], [3], [4]]
    )
    expected = np.array([interactions_of_table(table) for table in tables])
    assert_allclose(explainer.explain_interactions(frame[20:22]).values, expected, atol=1e-12)


@pytest.mark.parametrize("model", [xgb(), logistic()])
def test_a_probability_through_a_ratio(model):
    frame = pd.DataFrame(np.exp(X[:, :3] / 3), columns=list("abc")).assign(kind=GRADE)
    ratio = FunctionTransformer(lambda rows: rows.assign(ratio=rows["a"] / rows["b"]))
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipe = make_pipeline(ratio, encode, model).fit(frame, X[:, 0] > X[:, 1])
    explainer = AutoShapley(pipe, response="probability", mixed_columns="share").fit(frame[:20])
    assert "exactly" in explainer.reason_
    expected = marginal_shapley(output_of(pipe)[1], frame[20:23], frame[:20])
    assert_allclose(explainer.transform(frame[20:23]), expected, atol=1e-6)


def test_what_is_refused():
    calibrated = CalibratedClassifierCV(xgb(), cv=2).fit(X, BAD)
    with pytest.raises(UnsupportedModelError, match="response='probability'"):
        InterventionalTreeShapley(calibrated).fit(X)
    assert AutoShapley(calibrated).fit(X).explain(ROWS).response == "probability"
    with pytest.raises(UnsupportedModelError, match="not additive"):
        PathDependentTreeShapley(xgb(), response="probability").fit(X, BAD)
    stack = ensemble.StackingRegressor([*regressors(), ("c", KNeighborsRegressor())], cv=2)
    with pytest.raises(UnsupportedModelError, match=r"StackingRegressor.*KNeighborsRegressor"):
        InterventionalTreeShapley(stack, response="predict").fit(X, PRICE)


@given(st.integers(1, 9))
def test_the_covering_orders_pass_every_coalition(d):
    orders = covering_orders(d)
    assert len(orders) == 2 * count_orders(d)
    assert_array_equal(np.unique(np.cumsum(1 << orders, axis=1)), np.arange(1, 2**d))


@given(st.integers(0, 1000), st.sampled_from([8, 20, 100]))
def test_sampled_probabilities_add_up_and_the_classes_cancel(seed, budget):
    model = logistic().fit(X, GRADE)
    found = (
        LinearShapley(model, response="probability", budget=budget, random_state=seed)
        .fit(X)
        .explain(ROWS)
    )
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict_proba(ROWS))
    assert (np.abs(found.values.sum(axis=2)) <= 6 * found.std_errors.sum(axis=2)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("tol", [None, 0.01])
@pytest.mark.parametrize("effect", [1, 6], ids=["among the others", "extreme"])
def test_intervals_cover_when_a_few_background_rows_matter(effect, tol):
    table = np.random.default_rng(2).normal(size=(3000, 6))
    table[:, 0] = np.arange(3000) < 3
    model = logistic().fit(X[:, [0, 0, 1, 2, 3, 4]], BAD)
    model.coef_, model.intercept_ = np.array([[effect, 1, 1, 0.5, 0.5, 0.2]]), np.array([-3.0])
    exact = marginal_shapley(output_of(model)[1], table[-3:], table)[:, 0]
    covered = []
    for seed in range(15):
        options = {"response": "probability", "budget": 256, "tol": tol, "random_state": seed}
        found = LinearShapley(model, **options).fit(table).explain(table[-3:])
        covered.append(np.abs(found.values[:, 0] - exact) <= 1.96 * found.std_errors[:, 0])
    assert np.mean(covered) >= 0.9


@pytest.mark.skipif("temperature" not in METHODS, reason="needs temperature scaling")
def test_a_misread_head_is_refused_on_votes_of_exactly_0_or_1(monkeypatch):
    model = CalibratedClassifierCV(forest(), method="temperature", cv=2).fit(X, BAD)
    monkeypatch.setattr("skshapley.models.meta_estimators._TAKES_LOGITS", not _TAKES_LOGITS)
    with pytest.raises(UnsupportedModelError, match="does not match the model's own output"):
        sampler(model).fit(BACKGROUND).explain(ROWS)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "model",
    [
        xgb(n_estimators=60, learning_rate=1, min_child_weight=0, reg_lambda=0),
        lgb(min_child_weight=0, num_leaves=6).set_params(n_estimators=150, learning_rate=0.5),
    ],
    ids=["float32", "float64"],
)
def test_calibrated_probabilities_that_round_to_0_or_1(model, method):
    y = 2 * X[:, 0] + X[:, 1] + X[::-1, 2] / 3 > 0
    model = CalibratedClassifierCV(model, method=method, cv=2).fit(X, y)
    expected = marginal_shapley(output_of(model)[1], X[:9], BACKGROUND)
    assert_allclose(sampler(model).fit(BACKGROUND).transform(X[:9]), expected, atol=2e-5)


def test_probing_a_targets_transform_does_not_warn(recwarn):
    model = clone(CASES["power target"][0]).fit(X, PRICE)
    InterventionalTreeShapley(model, response="predict").fit(BACKGROUND).explain(ROWS)
    assert not [w for w in recwarn if w.category is UserWarning]
