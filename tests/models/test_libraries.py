"""Models of other libraries, against enumeration of each library's own output."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import importorskip
from sklearn.ensemble import GradientBoostingRegressor, IsolationForest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    LinearShapley,
    cross_val_explain,
)
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(150, 3)), columns=list("abc"))
MIXED = X.assign(kind=pd.Categorical(rng.choice(list("pqr"), len(X))))
SCORE = X["a"] - X["b"] / 2 + X["b"] * X["c"] / 3 + (MIXED["kind"] == "q") / 2
OUTCOMES = pd.DataFrame(
    {
        "amount": np.exp(SCORE / 2 + rng.normal(size=len(X)) / 4),
        "count": rng.poisson(np.exp(SCORE / 2) * rng.gamma(2, 0.5, len(X))),
        "bad": (SCORE + rng.logistic(size=len(X)) > 0) * 1,
        "grade": np.digitize(SCORE + rng.logistic(size=len(X)), [-1, 1]),
        "time": rng.exponential(np.exp(-SCORE)) + 0.01,
        "event": rng.random(len(X)) < 0.8,
    }
)
DATA, TIMES = MIXED.join(OUTCOMES), [1.5, 0.2, 0.7]


def check(model, output, table=X, unit=None, atol=1e-9, **options):
    """The model is read, and its values are those of ``output``."""
    auto = AutoShapley(model, **options).fit(table[:12])
    assert type(auto.explainer_) in (LinearShapley, InterventionalTreeShapley), auto.reason_
    found = auto.explain(table[20:22])
    expected = marginal_shapley(lambda rows: np.asarray(output(rows)), table[20:22], table[:12])
    assert_allclose(found.values, expected, atol=atol)
    assert_allclose(found.predictions, output(table[20:22]), atol=atol)
    assert not found.std_errors.any()
    assert unit in (None, found.unit)
    return auto


@pytest.mark.parametrize(
    "name, outcome, family, unit",
    [
        ("glm", "count", "Poisson", "log of the prediction"),
        ("glm", "bad", "Binomial", "log-odds"),
        ("glm", "amount", "Gaussian", "prediction"),
        ("logit", "bad", None, "log-odds"),
        ("probit", "bad", None, "score"),
        ("mnlogit", "grade", None, "score"),
        ("negativebinomial", "count", None, "log of the prediction"),
    ],
)
def test_statsmodels_formulas(name, outcome, family, unit):
    api = importorskip("statsmodels.api")
    options = {"family": getattr(api.families, family)()} if family else {}
    formula = f"{outcome} ~ a + np.exp(b / 2) + I(a ** 2) + C(kind) + c"
    model = getattr(api.formula, name)(formula, DATA, **options).fit(disp=0)
    check(model, partial(model.predict, which="linear"), MIXED, unit)
    check(model, model.predict, MIXED, response="predict")


@pytest.mark.parametrize("formula", ["a * b + bs(c, df=4)", "a * kind + center(b):c:a"])
def test_statsmodels_interactions(formula):
    model = importorskip("statsmodels.api").formula.ols(f"amount ~ {formula}", DATA).fit()
    check(model, model.predict, MIXED, "prediction", mixed_columns="share")


def test_a_formulas_products_have_a_closed_form():
    model = importorskip("statsmodels.api").formula.ols("amount ~ a * kind * np.exp(b)", DATA).fit()
    explainer = AutoShapley(model, mixed_columns="raise").fit(MIXED[:12])
    assert type(explainer.explainer_) is LinearShapley
    tables = marginal_tables(lambda rows: model.predict(rows).to_numpy(), MIXED[20:22], MIXED[:12])
    expected = [interactions_of_table(table) for table in tables]
    assert_allclose(explainer.explain_interactions(MIXED[20:22]).values, expected, atol=1e-9)


def test_statsmodels_on_arrays_with_factors_losses_and_pickles():
    api = importorskip("statsmodels.api")
    table, y = api.add_constant(X.to_numpy()), OUTCOMES["bad"].to_numpy()
    model = api.Logit(y, table).fit(disp=0)
    auto = pickle.loads(pickle.dumps(check(model, lambda rows: rows @ model.params, table)))
    risk = model.predict(table[:4])
    assert_allclose(auto.explain(table[:4]).to_factors().prod(axis=1), risk / (1 - risk))
    losses = auto.explain_loss(table[:4], y[:4]).predictions
    assert_allclose(losses, -np.log(np.where(y[:4], risk, 1 - risk)))
    check(model, model.predict, table, "probability", response="probability")


def halved(x):
    return x / 2


def test_a_formula_with_a_function_of_ones_own_and_unused_columns():
    model = importorskip("statsmodels.api").formula.ols("amount ~ halved(a) + b", DATA).fit()
    check(model, model.predict, MIXED.assign(c=np.nan), "prediction")
    with pytest.raises(ValueError, match="gap"):
        AutoShapley(model).fit(MIXED).explain(MIXED[:1].assign(a=np.nan))
    with pytest.raises(TypeError, match=r"result of its fit\(\)"):
        AutoShapley(model.model).fit(MIXED)


def test_columns_that_a_library_would_take_by_position_are_checked():
    api, glum = importorskip("statsmodels.api"), importorskip("glum")
    with pytest.raises(ValueError, match="const"):
        AutoShapley(api.OLS(SCORE, api.add_constant(X)).fit()).fit(X)
    for model in (api.OLS(SCORE, X).fit(), glum.GeneralizedLinearRegressor().fit(X, SCORE)):
        with pytest.raises(ValueError, match="order"):
            AutoShapley(model).fit(X[["b", "a", "c"]])
    on_array = glum.GeneralizedLinearRegressor().fit(X.to_numpy(), SCORE)
    check(on_array, on_array.predict)


def test_a_model_of_an_unknown_kind_is_called_and_has_no_raw_score():
    api = importorskip("statsmodels.api")
    model = api.ZeroInflatedPoisson(OUTCOMES["count"], X).fit(disp=0)
    found = AutoShapley(model).fit(X[:12]).transform(X[20:22])
    assert_allclose(found, marginal_shapley(model.predict, X[20:22], X[:12]), atol=1e-9)
    with pytest.raises(ValueError, match="response='predict'"):
        AutoShapley(model, response="raw").fit(X)


@pytest.mark.parametrize(
    "table, options",
    [(X, {}), (MIXED, {"drop_first": True}), (MIXED, {"formula": "a * kind + bs(b, df=4) + c"})],
)
def test_glum(table, options):
    model = importorskip("glum").GeneralizedLinearRegressor(family="gamma", alpha=0.01, **options)
    model.fit(table, OUTCOMES["amount"])
    check(model, model.linear_predictor, table, "log of the prediction")
    check(model, model.predict, table, "prediction", response="predict")


def survival_model(name, **options):
    modules = (
        importorskip(f"sksurv.{part}") for part in ("linear_model", "ensemble", "tree", "svm")
    )
    kind = next(getattr(module, name) for module in modules if hasattr(module, name))
    y = importorskip("sksurv.util").Surv.from_dataframe("event", "time", OUTCOMES)
    return make_pipeline(StandardScaler(), kind(**options)).fit(X, y)


FOREST, BOOSTED = {"n_estimators": 4, "random_state": 0}, {"n_estimators": 6, "random_state": 0}
WITH_CURVES = [
    ("CoxPHSurvivalAnalysis", {}, "log hazard ratio"),
    ("CoxnetSurvivalAnalysis", {"fit_baseline_model": True, "n_alphas": 5}, "log hazard ratio"),
    ("GradientBoostingSurvivalAnalysis", {**BOOSTED, "dropout_rate": 0.3}, "log hazard ratio"),
    ("ComponentwiseGradientBoostingSurvivalAnalysis", BOOSTED, "log hazard ratio"),
    ("RandomSurvivalForest", FOREST, "risk score"),
    ("ExtraSurvivalTrees", FOREST, "risk score"),
    ("SurvivalTree", {}, "risk score"),
]


@pytest.mark.parametrize(
    "name, options, unit",
    [
        *WITH_CURVES,
        ("RandomSurvivalForest", {**FOREST, "low_memory": True}, "risk score"),
        ("FastSurvivalSVM", {}, "risk score"),
        ("GradientBoostingSurvivalAnalysis", {**BOOSTED, "loss": "squared"}, "log survival time"),
        ("IPCRidge", {}, "log survival time"),
    ],
)
def test_scikit_survival(name, options, unit):
    model = survival_model(name, **options)
    is_time = unit == "log survival time"
    check(model, (lambda rows: np.log(model.predict(rows))) if is_time else model.predict, X, unit)
    check(model, model.predict, X, "survival time" if is_time else unit, response="predict")


@pytest.mark.parametrize("name, options, _", WITH_CURVES)
def test_survival_at_chosen_times(name, options, _):
    model = survival_model(name, **options)

    def survival(rows):
        return np.array([curve(TIMES) for curve in model.predict_survival_function(rows)])

    auto = check(model, survival, X, "survival probability", response="survival", target=TIMES)
    assert auto.explain(X[:1]).output_names == TIMES
    one = ExactShapley(model, response="survival", target=0.7).fit(X[:12]).explain(X[:1])
    assert_allclose(one.values, auto.explain(X[:1]).values[..., 2], atol=1e-9)
    assert one.unit == "survival probability at time 0.7"


def test_a_forests_survival_is_exact_however_many_features():
    y = importorskip("sksurv.util").Surv.from_dataframe("event", "time", OUTCOMES)
    wide = np.c_[X, np.random.default_rng(1).normal(size=(len(X), 30))]
    forest = importorskip("sksurv.ensemble").RandomSurvivalForest(**FOREST)
    found = AutoShapley(forest, response="survival", target=TIMES).fit(wide, y).explain(wide[:2])
    assert not found.std_errors.any()
    assert_allclose(found.base_values + found.values.sum(axis=1), found.predictions)
    explainer = AutoShapley(forest, response="survival", target=TIMES)
    assert cross_val_explain(explainer, X, y, cv=2).output_names == TIMES


@pytest.mark.parametrize("target", [None, [], "soon", [1, 1], -1, 1e6, [np.nan]])
def test_times_are_checked(target):
    model = survival_model("CoxPHSurvivalAnalysis")
    with pytest.raises(ValueError, match=r"target=.*time|time.*target="):
        AutoShapley(model, response="survival", target=target).fit(X)
    with pytest.raises(ValueError, match="predict_survival_function"):
        AutoShapley(Ridge(), response="survival", target=1).fit(X, SCORE)


@pytest.mark.parametrize(
    "table, options",
    [(X, {}), (MIXED, {"formula": "a * b + kind + c"}), (MIXED, {"strata": "kind"})],
)
def test_lifelines_cox(table, options):
    model = importorskip("lifelines").CoxPHFitter()
    model.fit(table.join(OUTCOMES[["time", "event"]]), "time", "event", **options)
    check(model, model.predict_log_partial_hazard, table, "log hazard ratio")
    check(model, model.predict_partial_hazard, table, response="predict_partial_hazard")

    def survival(rows):
        rows = rows.reset_index(drop=True)
        curves = model.predict_survival_function(rows, times=TIMES)
        return curves.sort_index(axis=1).loc[TIMES].to_numpy().T

    found = AutoShapley(model, response="survival", target=TIMES).fit(table[:12])
    expected = marginal_shapley(survival, table[20:22], table[:12])
    assert_allclose(found.explain(table[20:22]).values, expected, atol=1e-9)
    assert (type(found.explainer_) is LinearShapley) == ("strata" not in options)


def test_hazards_and_survival_times_have_units_of_their_own():
    aft = importorskip("lifelines").WeibullAFTFitter()
    aft.fit(X.join(OUTCOMES[["time", "event"]]), "time", "event")
    check(aft, lambda rows: np.log(aft.predict_median(rows)), X, "log survival time")
    xgboost, catboost, time = importorskip("xgboost"), importorskip("catboost"), OUTCOMES["time"]
    data = xgboost.DMatrix(X, time, label_lower_bound=time, label_upper_bound=time)
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    for objective, loss, y, unit in [
        ("survival:cox", "Cox", time, "log hazard ratio"),
        ("survival:aft", "SurvivalAft", np.c_[time, time], "log survival time"),
    ]:
        booster = xgboost.train({"objective": objective, "nthread": 1}, data, 3)
        for model in (
            booster,
            catboost.CatBoostRegressor(3, loss_function=loss, **quiet).fit(X, y),
        ):
            found = AutoShapley(model).fit(X).explain(X)
            assert (found.unit, found.link) == (unit, "log")
            assert (found.values[:, 0] @ X["a"] > 0) == ("hazard" in unit)


@pytest.mark.parametrize(
    "name, outcome, unit",
    [
        ("Normal", "amount", "prediction"),
        ("Poisson", "count", "log of the prediction"),
        ("Gamma", "amount", "log of the prediction"),
        ("Bernoulli", "bad", "log-odds of class 1"),
        ("Categorical", "grade", "score"),
    ],
)
def test_ngboost(name, outcome, unit):
    ngboost, distributions = importorskip("ngboost"), importorskip("ngboost.distns")
    is_classifier = outcome in ("bad", "grade")
    kind = ngboost.NGBClassifier if is_classifier else ngboost.NGBRegressor
    shape = distributions.k_categorical(3) if outcome == "grade" else getattr(distributions, name)
    model = kind(shape, n_estimators=6, learning_rate=0.2, col_sample=0.7, verbose=False)
    model.fit(X, OUTCOMES[outcome])
    assert InterventionalTreeShapley(model).fit(X).explain(X[:1]).unit == unit
    if is_classifier:
        classes = slice(None) if outcome == "grade" else 1
        check(model, lambda rows: model.predict_proba(rows)[:, classes], response="probability")
    else:
        check(model, model.predict, response="predict")


def test_pyods_forest():
    model = importorskip("pyod.models.iforest").IForest(5, random_state=0).fit(X.to_numpy())
    inner = InterventionalTreeShapley(model.detector_).fit(X.to_numpy())
    check(model, lambda rows: inner.explain(rows).predictions, X.to_numpy(), "path length")


@pytest.mark.parametrize(
    "name",
    ["SplitConformalRegressor", "CrossConformalRegressor", "JackknifeAfterBootstrapRegressor"],
)
@pytest.mark.parametrize("inner", [GradientBoostingRegressor(n_estimators=4), PoissonRegressor()])
def test_mapies_point_prediction(name, inner):
    kind, y = getattr(importorskip("mapie.regression"), name), OUTCOMES["amount"]
    if name.startswith("Split"):
        model = kind(inner, prefit=False).fit(X[:90], y[:90]).conformalize(X[90:], y[90:])
    else:
        model = kind(inner, **({"cv": 4} if "Cross" in name else {"resampling": 5}), random_state=0)
        model.fit_conformalize(X, y)
    check(model, model.predict, X, "prediction")


@pytest.mark.parametrize(
    "model, y, name, outputs, unit",
    [
        (LogisticRegression(), "bad", "decision_function", None, "decision function of class 1"),
        (LogisticRegression(), "grade", "predict_log_proba", [0, 1, 2], "log proba"),
        (IsolationForest(n_estimators=4), "bad", "decision_function", None, "decision function"),
        (IsolationForest(n_estimators=4), "bad", "score_samples", None, "score samples"),
    ],
)
def test_any_method_by_its_name(model, y, name, outputs, unit):
    model = make_pipeline(StandardScaler(), model).fit(X, OUTCOMES[y])
    expected = marginal_shapley(getattr(model, name), X[20:22], X[:12])
    for kind in (AutoShapley, ExactShapley):
        found = kind(model, response=name).fit(X[:12]).explain(X[20:22])
        assert_allclose(found.values, expected, atol=1e-9)
        assert (found.response, found.output_names, found.unit) == (name, outputs, unit)


@pytest.mark.parametrize("name", ["probabilty", "fit", "coef_", "_decision_function", None])
def test_a_response_that_is_no_method(name):
    with pytest.raises(ValueError, match=r"'probability'.*name of a method"):
        AutoShapley(Ridge(), response=name).fit(X, SCORE)
