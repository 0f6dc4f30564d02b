"""Links, units, and which of a model's methods is explained."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn.cluster import KMeans
from sklearn.feature_selection import RFE
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from skshapley import AutoShapley, ExactShapley, InterventionalTreeShapley, LinearShapley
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
