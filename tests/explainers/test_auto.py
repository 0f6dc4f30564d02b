"""AutoShapley picks the method, and gives that method's numbers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import skshapley
from skshapley import AutoShapley, ExactShapley, KernelShapley, PermutationShapley
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

X, y = make_classification(80, 12, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=3, random_state=0)
CALLED = SVC(kernel="sigmoid", gamma=0.01)


@pytest.mark.parametrize(
    ("model", "options", "chosen"),
    [
        (LogisticRegression(), {}, "LinearShapley"),
        (LogisticRegression(), {"removal": "gaussian"}, "LinearShapley"),
        (LogisticRegression(), {"response": "probability"}, "LinearShapley"),
        (BOOSTED, {}, "InterventionalTreeShapley"),
        (BOOSTED, {"response": "probability"}, "InterventionalTreeShapley"),
        (BOOSTED, {"removal": "gaussian", "budget": 900}, "KernelShapley"),
        (
            CalibratedClassifierCV(BOOSTED, cv=2),
            {"response": "probability"},
            "InterventionalTreeShapley",
        ),
        (
            StackingClassifier([("trees", BOOSTED)], cv=2),
            {"response": "probability"},
            "InterventionalTreeShapley",
        ),
        (CALLED, {"removal": "baseline", "budget": 2**12}, "ExactShapley"),
        (CALLED, {"removal": "baseline", "budget": 2**11}, "KernelShapley"),
    ],
)
def test_the_choice_and_its_values(model, options, chosen):
    auto = AutoShapley(model, random_state=0, **options).fit(X, y)
    assert type(auto.explainer_).__name__ == chosen
    direct = getattr(skshapley, chosen)(model)
    shared = (auto.get_params(deep=False) | {"response": auto.explainer_.response}).items()
    direct.set_params(**{name: value for name, value in shared if name in direct.get_params()})
    expected = direct.fit(X, y).explain(X[:2])
    for explainer in (auto, auto.explainer_, pickle.loads(pickle.dumps(auto))):
        explanation = explainer.explain(X[:2])
        assert explanation.response == expected.response
        assert_allclose(explanation.values, expected.values, atol=1e-12)
    assert auto.score(X[:2]) == pytest.approx(direct.score(X[:2]))


def test_trees_serve_a_baseline_too():
    auto = AutoShapley(BOOSTED, removal="baseline").fit(X, y)
    assert type(auto.explainer_).__name__ == "InterventionalTreeShapley"
    exact = ExactShapley(BOOSTED, removal="baseline", response="raw").fit(X, y)
    assert_allclose(auto.transform(X[:2]), exact.transform(X[:2]), atol=1e-12)


def test_bad_input_is_raised_and_not_taken_for_an_unsupported_model():
    with pytest.raises(ValueError, match="NaN"):
        AutoShapley(LogisticRegression().fit(X, y)).fit(np.where(X > 2, np.nan, X))


def test_the_reason_says_what_to_do():
    assert "log-odds of class 1 exactly" in AutoShapley(BOOSTED).fit(X, y).reason_
    sampled = AutoShapley(BOOSTED, response="probability", budget=2200).fit(X, y)
    assert "100 background rows" in sampled.reason_ and "response='raw'" in sampled.reason_
    called = AutoShapley(CALLED).fit(X, y)
    assert called.reason_.startswith("KernelShapley samples") and "tol" in called.reason_
    assert pickle.loads(pickle.dumps(called)).reason_ == called.reason_


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (BOOSTED, "raw"),
        (CALLED, "raw"),
        (RandomForestClassifier(3, random_state=0), "raw"),
        (StackingClassifier([("trees", BOOSTED)], cv=2), "raw"),
        (KNeighborsClassifier(), "probability"),
    ],
)
def test_the_scale_goes_by_the_final_model_alone(model, scale):
    few, units = X[:, :4], set()
    for steps, removal in [([], "marginal"), ([PCA(3)], "marginal"), ([], "gaussian")]:
        pipeline = make_pipeline(*steps, clone(model)).fit(few, y)
        found = AutoShapley(pipeline, removal=removal).fit(few[:20]).explain(few[:2])
        has_score = hasattr(pipeline, "decision_function")
        own = pipeline.decision_function(few) if has_score else pipeline.predict_proba(few)[:, 1]
        assert found.response == scale
        assert_allclose(found.predictions, own[:2], atol=1e-9)
        units.add(found.unit)
    assert len(units) == 1


@pytest.mark.parametrize("model", [BOOSTED, CALLED])
def test_tol_stops_a_sampler(model):
    def explained(tol):
        options = {"response": "predict" if model is CALLED else "probability", "tol": tol}
        return AutoShapley(model, random_state=0, **options).fit(X, y).explain(X[:2])

    loose, tight = explained(0.2), explained(0.01)
    assert tight.std_errors.max() <= 0.01
    assert loose.n_evaluations.sum() <= tight.n_evaluations.sum()


@pytest.mark.parametrize("kind", [AutoShapley, ExactShapley, KernelShapley, PermutationShapley])
def test_columns_that_a_pipeline_drops_are_no_players(kind):
    wide = np.random.default_rng(0).normal(size=(20, 400))
    model = make_pipeline(StandardScaler(), SelectKBest(k=4), PCA(2), clone(CALLED))
    kept = model.fit(wide, wide[:, :3].sum(axis=1) > 0)[1].get_support()
    found = kind(model).fit(wide).explain(wide[:2])
    narrow = model[:2].transform(wide)
    expected = marginal_shapley(model[2:].decision_function, narrow[:2], narrow)
    assert_allclose(found.values[:, kept], expected, atol=1e-12)
    assert not found.values[:, ~kept].any() and not found.std_errors.any()
    assert (found.n_evaluations <= 2**4 * 20).all()


def test_dropped_columns_are_found_beside_a_step_that_mixes():
    table = pd.DataFrame(X).add_prefix("c").assign(name=[f"n{i}" for i in range(len(X))])
    columns = make_column_transformer((PCA(1), ["c0", "c1"]), ("passthrough", ["c2", "c3"]))
    model = make_pipeline(FunctionTransformer(lambda X: X.drop(columns="name")), columns, CALLED)
    model = clone(model).fit(table, y)
    found = KernelShapley(model, budget=16 * 30).fit(table[:30]).explain(table[30:32])
    expected = marginal_shapley(
        lambda A: model.decision_function(table.iloc[[0] * len(A)].assign(**first_four(A))),
        X[30:32, :4],
        X[:30, :4],
    )
    assert_allclose(found.values, np.pad(expected, ((0, 0), (0, 9))), atol=1e-12)


def first_four(A):
    return {f"c{j}": A[:, j] for j in range(4)}


def test_a_model_without_a_raw_score_keeps_its_probability():
    auto = AutoShapley(CalibratedClassifierCV(BOOSTED, cv=2)).fit(X, y)
    assert type(auto.explainer_).__name__ == "InterventionalTreeShapley"
    found = auto.explain(X[:2])
    assert found.response == "probability"
    assert_allclose(found.predictions, auto.estimator_.predict_proba(X[:2])[:, 1])


@pytest.mark.parametrize("model", [LogisticRegression(), BOOSTED, SVC()])
@pytest.mark.parametrize("response", ["raw", "predict"])
def test_interactions_with_any_choice(model, response):
    few = X[:, :4]
    model = clone(model).fit(few, y)
    found = AutoShapley(model, response=response).fit(few[:9]).explain_interactions(few[9:11])
    predict = model.decision_function if response == "raw" else model.predict
    tables = marginal_tables(predict, few[9:11], few[:9])
    assert_allclose(found.values, [interactions_of_table(table) for table in tables], atol=1e-9)
