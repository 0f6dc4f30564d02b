"""Offsets in explanations, losses, SAGE and folds, against each library's own predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skshapley import SAGE, AutoShapley, ExactShapley, ShapleySelector, cross_val_explain
from skshapley.models.offsets import OFFSET_NAMES, had_offset
from tests.model_selection.test_fitting import LIBRARIES, booster
from tests.oracles import marginal_shapley

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(240, 3)), columns=["a", "b", "c"])
OFFSET = np.log(rng.uniform(0.05, 1, len(X)))
COUNTS = rng.poisson(np.exp(1 + OFFSET + X.a / 2 - X.b / 3))
POISSON = {"xgboost": "count:poisson", "lightgbm": "poisson", "catboost": "Poisson"}


def poisson(library, **options):
    return booster(library, objective=POISSON[library], learning_rate=0.2, **options)


def trained(library, model=None, y=COUNTS, offset=OFFSET):
    model = poisson(library) if model is None else model
    return model.fit(X, y, **{OFFSET_NAMES[library]: offset})


def own_scores(library, model, rows, offset):
    if library == "xgboost":
        return model.predict(rows, output_margin=True, base_margin=offset)
    if library == "lightgbm":
        return model.predict(rows, raw_score=True) + offset
    pool = pytest.importorskip("catboost").Pool(rows, baseline=offset)
    return model.predict(pool, prediction_type="RawFormulaVal")


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_offset_moves_the_base_value_and_scales_the_mean(library):
    model, rows, offset = trained(library), X[:4], OFFSET[:4]
    explainer, scores = AutoShapley(model).fit(X[:9]), own_scores(library, model, rows, offset)
    e = explainer.explain(rows, offset=offset)
    assert_allclose(e.values, explainer.explain(rows).values)
    assert_allclose(e.to_factors().prod(axis=1), np.exp(scores), rtol=1e-5)
    assert_allclose(e.predictions, scores, atol=1e-5)
    assert_allclose(explainer.explain(rows, offset=0).predictions, scores - offset, atol=1e-5)
    assert len(explainer.explain(rows[:0], offset=offset[:0])) == 0

    def mean(cells):
        frame = pd.DataFrame(cells, columns=X.columns)
        return np.exp(own_scores(library, model, frame, np.full(len(frame), offset[0])))

    e = AutoShapley(model, response="predict").fit(X[:9]).explain(rows, offset=offset)
    assert_allclose(e.values[:1], marginal_shapley(mean, X.values[:1], X.values[:9]), atol=1e-5)
    assert_allclose(e.base_values + e.values.sum(axis=1), np.exp(scores), rtol=1e-5)


@pytest.mark.parametrize(("n_classes", "target"), [(2, None), (2, 0), (3, None), (3, [2, 0])])
def test_offsets_of_classes(n_classes, target):
    offset = OFFSET if n_classes == 2 else np.c_[OFFSET, 0 * OFFSET, -OFFSET]
    model = trained("xgboost", booster("xgboost", "Classifier"), COUNTS % n_classes, offset)
    scores = own_scores("xgboost", model, X, offset)
    expected = scores if target is None else -scores if target == 0 else scores[:, target]
    for response in ("raw", "log_odds")[: 4 - n_classes]:
        explainer = AutoShapley(model, response=response, target=target).fit(X[:5])
        assert_allclose(explainer.explain(X, offset=offset).predictions, expected, atol=1e-5)


@pytest.mark.parametrize("response", ["raw", "predict"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_losses_and_sage_compare_y_with_the_prediction_at_its_offset(library, response):
    model, given = trained(library), {"offset": OFFSET[:30]}
    errors = (np.exp(own_scores(library, model, X, OFFSET)) - COUNTS)[:30] ** 2
    explainer = AutoShapley(model, response=response).fit(X[:30])
    e = explainer.explain_loss(X[:30], COUNTS[:30], **given)
    assert_allclose(e.base_values + e.values.sum(axis=1), errors, rtol=1e-3, atol=1e-5)
    assert_allclose((e.y_pred - e.y_true) ** 2, errors, rtol=1e-3, atol=1e-5)
    sage = SAGE(model, response=response).fit(X[:30], COUNTS[:30], **given)
    assert_allclose(sage.importances_, -e.values.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("average", ["prediction", "loss"])
def test_an_offset_of_a_linear_model_is_taken_from_y(average):
    explainer = AutoShapley(LinearRegression().fit(X, COUNTS - OFFSET)).fit(X)
    found = explainer.explain_loss(X, COUNTS, offset=OFFSET, average=average)
    assert_allclose(
        found.values, explainer.explain_loss(X, COUNTS - OFFSET, average=average).values
    )


def test_sage_of_a_classifier_with_an_offset():
    labels = COUNTS > 0
    model = LogisticRegression().fit(X, labels)
    shares = expit(model.decision_function(X) + OFFSET)
    loss = -np.log(np.where(labels, shares, 1 - shares)).mean()
    assert_allclose(SAGE(model).fit(X, labels, offset=OFFSET).loss_, loss)


def test_a_loss_needs_the_offset_that_training_is_known_to_have_had():
    for model in (
        trained("lightgbm"),
        trained("lightgbm", booster("lightgbm", "Classifier"), COUNTS > 0),
    ):
        y = COUNTS > 0
        with pytest.raises(ValueError, match="trained with an offset"):
            AutoShapley(model).fit(X).explain_loss(X, y)
        with pytest.raises(ValueError, match="trained with an offset"):
            SAGE(model).fit(X, y)
        assert not had_offset(clone(model).fit(X, y))
    for options in ({}, {"class_weight": "balanced"}, {"subsample": 0.5, "subsample_freq": 1}):
        even = booster("lightgbm", "Classifier", **options).fit(X, X.a > X.a.median())
        assert not had_offset(even)
    assert not had_offset(poisson("lightgbm", boost_from_average=False).fit(X, COUNTS))


@pytest.mark.parametrize("library", LIBRARIES)
def test_folds_train_with_the_offset(library):
    model, name, cv = poisson(library), OFFSET_NAMES[library], KFold(2)
    expected = np.log(cross_val_predict(model, X, COUNTS, cv=cv, params={name: OFFSET}))
    e = cross_val_explain(AutoShapley(model), X, COUNTS, cv=cv, params={name: OFFSET})
    assert_allclose(e.predictions, expected, atol=1e-5)
    e = cross_val_explain(AutoShapley(model), X, COUNTS, cv=cv, params={"offset": OFFSET})
    first = model.fit(X[120:], COUNTS[120:], **{name: OFFSET[120:]})
    assert_allclose(
        e.predictions[:120], own_scores(library, first, X[:120], OFFSET[:120]), atol=1e-5
    )


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_offset_reaches_a_model_that_stops_early_inside_a_search(library):
    model = make_pipeline(StandardScaler(), booster(library, early_stopping_rounds=3))
    model = GridSearchCV(model, {"standardscaler__with_mean": [True]}, cv=2, scoring="r2")
    y, offset = X.a.to_numpy() - X.a.mean(), 50 * OFFSET
    e = cross_val_explain(AutoShapley(model), X, y + offset, cv=2, params={"offset": offset})
    assert np.mean((e.predictions - offset - y) ** 2) < 0.2
    assert SAGE(model, random_state=0).fit(X, y + offset, offset=offset).loss_ < 0.2


def test_statsmodels_with_an_exposure():
    api = pytest.importorskip("statsmodels.formula.api")
    family, exposure = pytest.importorskip("statsmodels.api").families.Poisson(), np.exp(OFFSET)
    model = api.glm("y ~ a + b + c", X.assign(y=COUNTS), family=family, exposure=exposure).fit()
    explainer, means = AutoShapley(model).fit(X), model.predict(X, exposure=exposure)
    assert_allclose(explainer.explain(X, offset=OFFSET).to_factors().prod(axis=1), means)
    assert_allclose(
        explainer.explain_loss(X, COUNTS, offset=OFFSET).predictions, (means - COUNTS) ** 2
    )
    with pytest.raises(ValueError, match="trained with an offset"):
        explainer.explain_loss(X, COUNTS)


def test_glum_with_an_offset():
    model = pytest.importorskip("glum").GeneralizedLinearRegressor(family="poisson")
    explainer = AutoShapley(model, response="predict")
    e = cross_val_explain(explainer, X, COUNTS, cv=2, params={"offset": OFFSET})
    model.fit(X[120:], COUNTS[120:], offset=OFFSET[120:])
    assert_allclose(e.predictions[:120], model.predict(X[:120], offset=OFFSET[:120]))


@pytest.mark.parametrize(
    ("explainer", "offset", "message"),
    [
        (AutoShapley(PoissonRegressor()), OFFSET[:5], "one number per row"),
        (AutoShapley(PoissonRegressor()), np.c_[OFFSET, OFFSET], "2 columns"),
        (AutoShapley(PoissonRegressor()), -np.inf, "exposure of 0"),
        (AutoShapley(LogisticRegression(), response="probability"), 1, "response='raw'"),
        (AutoShapley(RandomForestClassifier(2)), 1, "no score behind"),
        (ExactShapley(lambda X: np.exp(X.a)), 1, "response='raw'"),
    ],
)
def test_an_offset_without_a_clear_meaning_is_refused(explainer, offset, message):
    with pytest.raises(ValueError, match=message):
        explainer.fit(X, COUNTS > 0).explain(X, offset=offset)


def test_what_cannot_train_with_an_offset_says_so():
    with pytest.raises(ValueError, match="divide y"):
        cross_val_explain(AutoShapley(PoissonRegressor()), X, COUNTS, params={"offset": OFFSET})
    with pytest.raises(TypeError, match="takes no offset"):
        ShapleySelector(poisson("lightgbm")).fit(X, COUNTS, init_score=OFFSET)
