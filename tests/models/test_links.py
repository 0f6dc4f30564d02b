"""Links, units, and which of a model's methods is explained."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import ensemble, linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC

from skshapley import AutoShapley, ExactShapley, InterventionalTreeShapley, LinearShapley
from skshapley.utils.persistence import VERSION_KEY
from tests.oracles import marginal_shapley

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

X = np.random.default_rng(0).normal(size=(60, 3))
SCORE = 2 * X[:, 0] + X[:, 1]
BAD, GRADE = np.where(SCORE > 0, "risky", "fine"), np.digitize(SCORE, [-1, 1])
LIGHT = {"n_estimators": 5, "min_child_samples": 3, "n_jobs": 1, "verbose": -1}


def totals(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)


@pytest.mark.parametrize(
    "model, y, name, unit",
    [
        (linear_model.LogisticRegression(), BAD, "logit", "log-odds of risky"),
        (linear_model.LogisticRegression(), GRADE, "softmax", "score"),
        (linear_model.SGDClassifier("modified_huber", alpha=1), BAD, None, "score of risky"),
        (linear_model.SGDClassifier("log_loss", alpha=1), GRADE, None, "score"),
        (linear_model.PoissonRegressor(), GRADE, "log", "log of the prediction"),
        (linear_model.Ridge(), SCORE, "identity", "prediction"),
        (ensemble.GradientBoostingClassifier(loss="exponential"), BAD, None, "score of risky"),
        (ensemble.AdaBoostClassifier(n_estimators=5), GRADE, None, "score"),
        (ensemble.RandomForestClassifier(3), SCORE > 0, "identity", "probability of class True"),
        (lightgbm.LGBMClassifier(sigmoid=2, **LIGHT), BAD, None, "score of risky"),
        (lightgbm.LGBMRegressor(reg_sqrt=True, **LIGHT), SCORE, None, "score"),
        (xgboost.XGBRegressor(objective="reg:tweedie"), GRADE, "log", "log of the prediction"),
        (
            FixedThresholdClassifier(xgboost.XGBClassifier()),
            GRADE // 2,
            "logit",
            "log-odds of class 1",
        ),
        (OneVsRestClassifier(xgboost.XGBClassifier(n_estimators=3)), GRADE, None, "score"),
    ],
)
def test_the_link_leads_from_the_raw_score_to_the_models_own_output(model, y, name, unit):
    explainer = ExactShapley(model, response="raw").fit(X, y)
    found, model = explainer.explain(X[:5]), explainer.estimator_
    own = getattr(model, "predict_proba", model.predict)(X[:5]).reshape(5, -1)
    linked = explainer._problem.response.link(found.predictions.reshape(5, -1))
    assert_allclose(linked, own[:, -linked.shape[1] :], atol=1e-6)
    assert (found.link, found.unit) == (name, unit)


def test_margins_without_probabilities_have_no_link():
    assert LinearShapley(LinearSVC()).fit(X, BAD)._problem.response.link is None


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(objective="binary:logitraw", n_estimators=1, learning_rate=0.01),
        lightgbm.LGBMClassifier(
            objective=lambda y, s: (expit(s) - y, np.full(len(y), 0.25)), **LIGHT
        ),
    ],
)
def test_margins_are_never_called_probabilities(model):
    assert ExactShapley(model).fit(X, SCORE > -1).explain(X[:1]).response == "raw"
    for kind in (ExactShapley, InterventionalTreeShapley, AutoShapley):
        with pytest.raises(ValueError, match=r"margins.*response='raw'"):
            kind(model, response="probability").fit(X, SCORE > -1)


def losses(explainer, y):
    return explainer.fit(X[:9]).explain_loss(X[:5], y[:5]).predictions


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_booster_that_predicts_class_numbers_has_probabilities(n_classes):
    settings = {"objective": "multi:softmax", "num_class": n_classes, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, GRADE % n_classes), 3)
    expected = marginal_shapley(
        lambda rows: softmax(booster.inplace_predict(rows, predict_type="margin"), 1), X[:2], X[:9]
    )
    for explainer in (AutoShapley(booster, response="probability"), ExactShapley(booster)):
        assert_allclose(explainer.fit(X[:9]).explain(X[:2]).values, expected, atol=1e-6)
    labels = AutoShapley(booster, response="predict").fit(X[:9]).explain(X[:2])
    assert_allclose(totals(labels), booster.inplace_predict(X[:2]), atol=1e-6)


@pytest.mark.parametrize("kind", [AutoShapley, ExactShapley])
def test_catboosts_general_class_and_sums_have_their_links(kind):
    catboost = pytest.importorskip("catboost")
    quiet = {"iterations": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    counts = catboost.CatBoost({"loss_function": "Poisson", **quiet}).fit(X, GRADE)
    for model in (counts, catboost.sum_models([counts, counts], [0.5, 0.5])):
        assert_allclose(losses(kind(model), GRADE), (np.exp(model.predict(X)) - GRADE)[:5] ** 2)
    single = catboost.CatBoostClassifier(**quiet).fit(X, BAD)
    two_scores = catboost.CatBoostClassifier(loss_function="MultiClass", **quiet).fit(X, BAD)
    summed = catboost.sum_models([single, single], [0.5, 0.5])
    for model in (summed, catboost.to_classifier(summed), two_scores):
        risk = model.predict(X, prediction_type="Probability")[:, 1]
        expected = -np.log(np.where(BAD == "risky", risk, 1 - risk))
        assert_allclose(losses(kind(model), BAD), expected[:5], rtol=1e-5)
        found = kind(model, response="probability").fit(X[:9]).explain(X[:5])
        assert_allclose(totals(found), risk[:5])


def test_a_classifier_with_a_regressors_objective_has_the_log_loss():
    model = lightgbm.LGBMClassifier(objective="cross_entropy", **LIGHT).fit(X, GRADE // 2)
    expected = -np.log(model.predict_proba(X)[np.arange(60), GRADE // 2])
    assert_allclose(losses(ExactShapley(model), GRADE // 2), expected[:5])


@pytest.mark.parametrize("name", ["NeuralNetRegressor", "NeuralNet"])
def test_a_regressor_that_inherits_predict_proba(name):
    torch, skorch = pytest.importorskip("torch"), pytest.importorskip("skorch")
    options = {"criterion": torch.nn.MSELoss, "max_epochs": 2, "verbose": 0}
    model = getattr(skorch, name)(torch.nn.Linear(3, 1).double(), **options).fit(X, SCORE[:, None])
    found = AutoShapley(model).fit(X[:9]).explain(X[:2])
    assert_allclose(found.values, marginal_shapley(model.predict, X[:2], X[:9])[..., 0], atol=1e-9)
    assert found.unit == "prediction"


def logged(regressor):
    return TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)


@pytest.mark.parametrize("kind", [AutoShapley, ExactShapley, LinearShapley])
def test_the_raw_score_of_a_transformed_target_is_the_inner_models(kind):
    y, inner = np.exp(SCORE / 2), make_pipeline(StandardScaler(), linear_model.Ridge())
    model = make_pipeline(StandardScaler(), logged(inner)).fit(X, y)
    found = kind(model, response="raw").fit(X[:9]).explain(X[:5])
    assert_allclose(found.to_factors().prod(axis=1), model.predict(X[:5]))
    assert_allclose(totals(AutoShapley(model).fit(X[:9]).explain(X[:5])), model.predict(X[:5]))

    curved = TransformedTargetRegressor(inner, transformer=PowerTransformer()).fit(X, y)
    explainer = kind(curved, response="raw")
    assert_allclose(losses(explainer, y), (curved.predict(X) - y)[:5] ** 2)
    assert_allclose(totals(explainer.explain(X[:5])), curved.regressor_.predict(X[:5]))

    scaled = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, y)
    found = kind(scaled, response="raw").fit(X[:9]).explain(X[:5])
    assert_allclose(totals(found), scaled.predict(X[:5]))


@pytest.mark.parametrize(
    "model, y",
    [
        (CalibratedClassifierCV(LinearSVC(), cv=2), BAD),
        (ensemble.VotingClassifier([("a", linear_model.LogisticRegression())], voting="soft"), BAD),
        (ensemble.BaggingRegressor(linear_model.PoissonRegressor(), 2), GRADE),
        (ensemble.VotingRegressor([("a", xgboost.XGBRegressor(objective="count:poisson"))]), GRADE),
        (MultiOutputRegressor(logged(linear_model.Ridge())), np.exp(X)),
    ],
)
def test_a_mean_is_never_called_the_raw_score(model, y):
    for kind in (AutoShapley, ExactShapley):
        with pytest.raises(ValueError, match="no single score before its link"):
            kind(model, response="raw").fit(X, y)


@pytest.mark.parametrize("name", ["LGBMRegressor", "XGBClassifier", "RandomForestRegressor"])
def test_flamls_defaults_take_the_frame_that_they_were_trained_on(name):
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=pd.Categorical(BAD))
    model = getattr(pytest.importorskip("flaml.default"), name)(n_estimators=4, n_jobs=1)
    model.fit(frame, (SCORE > 0) * 1)
    is_classifier = hasattr(model, "predict_proba")
    predict = (lambda rows: model.predict_proba(rows)[:, 1]) if is_classifier else model.predict
    explainer = InterventionalTreeShapley(model, response="probability" if is_classifier else "raw")
    found = explainer.fit(frame[:9]).explain(frame[10:12])
    assert_allclose(found.values, marginal_shapley(predict, frame[10:12], frame[:9]), atol=1e-6)


def as_stored_in_version_2(explainer, model, response):
    """The explainer as that version would have stored it, for this model and response."""
    state = explainer.__getstate__() | {VERSION_KEY: 2, "estimator_": model}
    state["_fit_params"] = state["_fit_params"] | {"response": response}
    del state["_numbered"]
    loaded = object.__new__(type(explainer))
    loaded.__setstate__(state)
    return loaded


def test_stored_explainers_keep_the_numbers_that_they_explained():
    target = logged(linear_model.Ridge()).fit(X, np.exp(SCORE))
    calibrated = CalibratedClassifierCV(LinearSVC(), cv=2).fit(X, BAD)
    threshold = FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.8)
    threshold.fit(X, GRADE // 2)
    for kind, model, response, output in [
        (ExactShapley, target, "raw", target.predict),
        (ExactShapley, calibrated, "raw", lambda rows: calibrated.predict_proba(rows)[:, 1]),
        (LinearShapley, threshold, "predict", threshold.predict),
    ]:
        fitted = kind(linear_model.Ridge()).fit(X[:9], SCORE[:9])
        found = as_stored_in_version_2(fitted, model, response).transform(X[:3])
        assert_allclose(found, marginal_shapley(output, X[:3], X[:9]), atol=1e-9)


class Hesitant(linear_model.LogisticRegression):
    def predict_proba(self, X):
        return np.where(X[:, :1] == X[:, 1:], super().predict_proba(X), 0.5)


def test_a_link_must_hold_on_mixed_rows():
    twins = X[:, [0, 0]]
    assert ExactShapley(Hesitant(), response="raw").fit(twins, BAD).explain(twins[:1]).link is None


class LogTargetPipeline(Pipeline):
    def predict(self, X):
        return np.exp(super().predict(X))


class LogTargetBooster(xgboost.XGBRegressor):
    def predict(self, X):
        return np.exp(super().predict(X))


@pytest.mark.parametrize(
    "model, exact",
    [
        (LogTargetPipeline([("a", StandardScaler()), ("b", linear_model.Ridge())]), LinearShapley),
        (make_pipeline(LogTargetPipeline([("b", linear_model.Ridge())])), LinearShapley),
        (LogTargetBooster(n_estimators=3), InterventionalTreeShapley),
    ],
)
def test_a_subclass_is_explained_through_its_own_predict(model, exact):
    model.fit(X, SCORE / 4)
    expected = marginal_shapley(model.predict, X[:2], X[:9])
    for kind in (ExactShapley, AutoShapley):
        assert_allclose(kind(model).fit(X[:9]).transform(X[:2]), expected, atol=1e-6)
    with pytest.raises(ValueError, match="LogTarget"):
        exact(model).fit(X)


@pytest.mark.parametrize(
    "wrap", [lambda m: RFE(m, n_features_to_select=2), ensemble.BaggingClassifier]
)
def test_scores_of_pairs_keep_their_names_in_a_wrapper(wrap):
    model = wrap(SVC(kernel="linear", decision_function_shape="ovo")).fit(X, GRADE)
    found = ExactShapley(model, response="raw").fit(X[:3]).explain(X[:1])
    assert found.output_names == ["0_vs_1", "0_vs_2", "1_vs_2"]


@pytest.mark.parametrize("model", [KMeans(3, random_state=0), GaussianMixture(3, random_state=0)])
def test_cluster_numbers_are_names(model):
    model.fit(X)
    expected = marginal_shapley(
        lambda rows: model.predict(rows)[:, None] == [0, 1, 2], X[:2], X[:9]
    )
    explainer = ExactShapley(model, response="predict")
    assert_allclose(explainer.fit(X[:9]).explain(X[:2]).values, expected, atol=1e-12)
    one = explainer.set_params(target=1).fit(X[:9]).explain(X[:2])
    assert_allclose(one.values, expected[..., 1], atol=1e-12)
    assert one.unit.endswith("cluster 1")


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_model_that_squeezes_a_single_row(n_outputs):
    found = ExactShapley(lambda rows: rows[:, :n_outputs].squeeze()).fit(X[:1]).explain(X[1:2])
    assert_allclose(totals(found).ravel(), X[1, :n_outputs])


def test_lightgbm_takes_the_frame_that_it_was_trained_on_and_no_other_order():
    frame = pd.DataFrame(X, columns=["loan amount", "age", "debt"])
    named = lightgbm.LGBMRegressor(**LIGHT).fit(frame, SCORE, feature_name=["Loan", "Age", "debt"])
    voting = ensemble.VotingRegressor([("a", copy.copy(named))]).fit(frame, SCORE)
    for model in (named, voting):
        found = InterventionalTreeShapley(model).fit(frame).explain(frame)
        assert_allclose(totals(found), model.predict(frame))
        with pytest.raises(ValueError, match="feature names"):
            InterventionalTreeShapley(model).fit(frame.iloc[:, ::-1])
