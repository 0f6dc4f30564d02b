"""``explain_loss`` against worked values and enumeration."""

import pickle
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    VotingRegressor,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PermutationShapley,
)
from skshapley.loss.functions import read_loss
from skshapley.loss.games import jackknife
from skshapley.trees import mean_games as means
from tests.loss.oracles import chance, log_loss, loss_values, number, sample, squared
from tests.oracles import shapley_of_table

AVERAGES = ["prediction", "loss"]
AGNOSTIC = [ExactShapley, KernelShapley, PermutationShapley, AutoShapley]
CORNERS = [[0, 0], [2, 2]]
X, NUMBERS, CLASSES = sample(300)
THREE = np.digitize(NUMBERS, [-0.5, 0.5])
WEIGHTS = np.random.default_rng(1).random(20)


def with_coefficients(model, intercept):
    model.fit(CORNERS, [0, 1])
    model.coef_, model.intercept_ = np.reshape([1.0, 2.0], model.coef_.shape), intercept
    return model


@pytest.mark.parametrize("kind", AGNOSTIC)
@pytest.mark.parametrize(
    ("average", "base", "values"), [("prediction", 4, [-5.5, 2.5]), ("loss", 8, [-3.5, -3.5])]
)
def test_worked_product(kind, average, base, values):
    explainer = kind(lambda X: X[:, 0] * X[:, 1]).fit(CORNERS)
    found = explainer.explain_loss([[3, 1]], [4], average=average)
    assert_allclose(found.values, [values])
    assert_allclose([found.base_values, found.predictions], [[base], [1]])
    assert (found.quantity, found.output_names, found.std_errors.any()) == ("loss", None, False)


@pytest.mark.parametrize("kind", [LinearShapley, ExactShapley])
@pytest.mark.parametrize(("average", "values"), [("prediction", [-3, -12]), ("loss", [-6, -18])])
def test_worked_sum(kind, average, values):
    explainer = kind(with_coefficients(LinearRegression(), 0.0)).fit(CORNERS)
    assert_allclose(explainer.explain_loss([[2, 3]], [7], average=average).values, [values])


@pytest.mark.parametrize(
    ("kind", "average", "values", "unit"),
    [
        (ExactShapley, "prediction", [-0.110405, -0.576027], "log loss of the mean probability"),
        (LinearShapley, "prediction", [-0.195660, -0.490772], "log loss of the mean log-odds"),
        (ExactShapley, "loss", [-0.444299, -1.097573], "mean log loss of the probability"),
        (LinearShapley, "loss", [-0.444299, -1.097573], "mean log loss of the log-odds"),
    ],
)
def test_worked_log_loss(kind, average, values, unit):
    explainer = kind(with_coefficients(LogisticRegression(), np.array([-3.0]))).fit(CORNERS)
    found = explainer.explain_loss([[2, 3]], [1], average=average)
    assert_allclose(found.values, [values], atol=1e-6)
    assert found.unit.startswith(unit)


def mean_squared(y, p):
    return squared(y, p).mean(axis=-1)


BOOSTED = {"n_estimators": 8, "max_depth": 4, "random_state": 0}
READABLE = {
    "ridge": (Ridge(), NUMBERS, "predict", None, squared),
    "two targets": (Ridge(), np.c_[NUMBERS, X[:, 5]], "predict", None, mean_squared),
    "poisson": (PoissonRegressor(alpha=0.01), THREE, "log", np.exp, squared),
    "logistic": (LogisticRegression(), CLASSES, "decision_function", expit, log_loss),
    "multinomial": (LogisticRegression(), THREE, "decision_function", "softmax", log_loss),
    "boosted": (GradientBoostingRegressor(**BOOSTED), NUMBERS, "predict", None, squared),
    "binary": (
        GradientBoostingClassifier(**BOOSTED),
        CLASSES,
        "decision_function",
        expit,
        log_loss,
    ),
    "three": (
        GradientBoostingClassifier(**BOOSTED),
        THREE,
        "decision_function",
        "softmax",
        log_loss,
    ),
    "forest": (RandomForestClassifier(**BOOSTED), THREE, "predict_proba", None, log_loss),
}


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("name", READABLE)
def test_linear_and_tree_models_match_enumeration(name, average):
    model, y, method, link, loss = READABLE[name]
    model.fit(X, y)
    predict = getattr(model, method, lambda rows: np.log(model.predict(rows)))
    link = partial(softmax, axis=-1) if link == "softmax" else link
    values, base = loss_values(predict, loss, X[-4:], y[-4:], X[:20], average, link, WEIGHTS)
    found = AutoShapley(model).fit(X[:20], sample_weight=WEIGHTS)
    found = found.explain_loss(X[-4:], y[-4:], average=average)
    assert_allclose(found.values, values, atol=1e-9)
    assert_allclose(found.base_values, base, atol=1e-9)
    assert not found.std_errors.any()
    assert average == "loss" or not found.n_evaluations.any()


def messy_table():
    frame = pd.DataFrame(X[:, :4], columns=list("abcd"), index=np.arange(300)[::-1])
    frame["a"] = frame.a.where(X[:, 5] < 1)
    frame["kind"] = pd.Categorical(np.array(list("pqr"))[np.digitize(X[:, 4], [-0.5, 0.5])])
    return frame


@pytest.mark.parametrize("average", AVERAGES)
def test_trees_with_categories_gaps_and_groups_agree_with_calling_the_model(average):
    frame, options = messy_table(), {"feature_groups": {"bc": ["b", "c"]}}
    model = HistGradientBoostingRegressor(max_iter=8).fit(frame, NUMBERS)
    read, called = (
        kind(model, **options)
        .fit(frame[:30])
        .explain_loss(frame[-5:], NUMBERS[-5:], average=average)
        for kind in (InterventionalTreeShapley, ExactShapley)
    )
    assert_allclose(read.values, called.values, atol=1e-9)
    assert read.index.equals(frame.index[-5:])
    assert read.feature_names == ["a", "bc", "d", "kind"]


@pytest.mark.parametrize("step", [OneHotEncoder(), PolynomialFeatures()], ids=["encoded", "mixed"])
def test_a_pipeline_with_a_baseline_agrees_with_calling_the_model(step):
    frame, columns = messy_table().fillna({"a": 0}), ["kind"]
    if isinstance(step, PolynomialFeatures):
        frame, columns = frame.drop(columns="kind"), ["a", "b"]
    first = make_column_transformer((step, columns), remainder="passthrough")
    for final in (Ridge(), GradientBoostingRegressor(**BOOSTED)):
        model = make_pipeline(first, final).fit(frame, NUMBERS)
        auto, exact = (
            kind(model, removal="baseline").fit(frame).explain_loss(frame[:3], NUMBERS[:3]).values
            for kind in (AutoShapley, ExactShapley)
        )
        assert_allclose(auto, exact, atol=1e-6)


@pytest.mark.parametrize("final", [Ridge(), GradientBoostingRegressor(**BOOSTED)])
def test_mixed_columns_are_shared_or_kept(final):
    rows, y = X[:40, :2], NUMBERS[:40]
    model = make_pipeline(PolynomialFeatures(include_bias=False), final).fit(rows, y)
    shared = AutoShapley(model, mixed_columns="share").fit(rows).explain_loss(rows[:3], y[:3])
    assert_allclose(
        shared.values, loss_values(model.predict, squared, rows[:3], y[:3], rows)[0], atol=1e-7
    )

    kept = AutoShapley(model, mixed_columns="keep").fit(rows).explain_loss(rows[:3], y[:3])
    own = np.c_[rows, rows.prod(axis=1)]

    def predict(Z):
        return model[-1].predict(np.c_[Z[:, :2], Z[:, 0] ** 2, Z[:, 2], Z[:, 1] ** 2])

    assert_allclose(kept.values, loss_values(predict, squared, own[:3], y[:3], own)[0], atol=1e-7)


def test_a_vote_of_trees_and_a_linear_model_is_read():
    members = [("trees", GradientBoostingRegressor(**BOOSTED)), ("linear", Ridge())]
    model = VotingRegressor(members, weights=[1, 3]).fit(X, NUMBERS)
    found = AutoShapley(model).fit(X[:20]).explain_loss(X[:3], NUMBERS[:3])
    expected = loss_values(model.predict, squared, X[:3], NUMBERS[:3], X[:20])[0]
    assert_allclose(found.values, expected, atol=1e-9)
    assert not found.n_evaluations.any()


def test_a_tree_explainer_of_probabilities_averages_probabilities_within_its_budget():
    model = GradientBoostingClassifier(**BOOSTED).fit(X, CLASSES)
    expected = loss_values(model.predict_proba, log_loss, X[:3], CLASSES[:3], X[:20])[0]
    explainer = AutoShapley(model, response="probability")
    assert_allclose(
        explainer.fit(X[:20]).explain_loss(X[:3], CLASSES[:3]).values, expected, atol=1e-9
    )
    explainer.set_params(budget=900).fit(X[:20])
    assert explainer.explain_loss(X[:3], CLASSES[:3]).n_evaluations.max() <= 900


def test_trees_too_deep_for_tables_are_called(monkeypatch):
    explainer = InterventionalTreeShapley(GradientBoostingRegressor(**BOOSTED)).fit(X, NUMBERS)
    read = explainer.explain_loss(X[:2], NUMBERS[:2])
    monkeypatch.setattr(means, "_MOST_SHARES", 0)
    called = explainer.explain_loss(X[:2], NUMBERS[:2])
    assert called.n_evaluations.all()
    assert_allclose(called.values, read.values, atol=1e-9)


def test_wide_linear_models_are_exact_for_squared_error_and_sampled_with_a_link():
    wide, numbers, classes = sample(200, d=15)
    ridge = LinearShapley(Ridge()).fit(wide, numbers).explain_loss(wide[:9], numbers[:9])
    assert not ridge.std_errors.any()
    logistic = LinearShapley(LogisticRegression(), random_state=0).fit(wide, classes)
    exact = logistic.explain_loss(wide[:9], classes[:9], budget=2**15)
    sampled = logistic.explain_loss(wide[:9], classes[:9], budget=200)
    assert not exact.std_errors.any()
    assert np.mean(abs(sampled.values - exact.values) <= 1.96 * sampled.std_errors) > 0.85


def test_a_very_wide_linear_model_is_walked():
    wide, _, classes = sample(200, d=130)
    model = LogisticRegression().fit(wide, classes)
    model.coef_[:, 8:] = 0
    narrow = partial(np.pad, pad_width=((0, 0), (0, 122)))
    exact = loss_values(
        lambda X: model.decision_function(narrow(X)),
        log_loss,
        wide[:9, :8],
        classes[:9],
        wide[:, :8],
        link=expit,
    )[0]
    found = LinearShapley(model, random_state=0).fit(wide).explain_loss(wide[:9], classes[:9])
    assert np.mean(abs(found.values[:, :8] - exact) <= 1.96 * found.std_errors[:, :8]) > 0.85
    assert found.std_errors.max() < abs(exact).max() / 100
    assert not found.values[:, 8:].any()


def test_a_linear_model_with_gaussian_removal_follows_the_conditional_mean():
    rows = X[:, :2] @ [[1, 0.8], [0, 0.6]]
    explainer = LinearShapley(with_coefficients(LinearRegression(), 0.0), removal="gaussian")
    found = explainer.fit(rows).explain_loss([[2, 3]], [7])
    mean, covariance = explainer.removal_.mean_, explainer.removal_.covariance_
    alone = mean @ [1, 2] + ([2, 3] - mean) * (covariance @ [1, 2]) / np.diag(covariance)
    table = squared(7, np.r_[mean @ [1, 2], alone, 8])
    assert_allclose(found.values, [shapley_of_table(table)])


def test_the_jackknife_of_squared_error_is_unbiased():
    outputs = np.random.default_rng(0).normal(size=(7, 1))
    loss = read_loss(ExactShapley(number).fit(X)._problem, [0.3], "auto", 1)
    samples = outputs[np.array(list(combinations(range(7), 3)))][None]
    assert_allclose(jackknife(loss, samples, [0], 7).mean(), (0.3 - outputs.mean()) ** 2)


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "y", "name", "loss"),
    [(number, NUMBERS, "auto", squared), (chance, CLASSES, "log_loss", log_loss)],
    ids=["squared", "log"],
)
def test_sampling_solves_the_game_that_was_asked_for(model, y, name, loss, is_weighted, average):
    weights = np.random.default_rng(2).random(300) if is_weighted else None
    exact = loss_values(model, loss, X[:5], y[:5], X, average, weights=weights)[0]
    runs = [
        KernelShapley(model, budget=4000, random_state=seed)
        .fit(X, sample_weight=weights)
        .explain_loss(X[:5], y[:5], loss=name, average=average)
        for seed in range(24)
    ]
    misses, errors = np.array([(run.values - exact, run.std_errors) for run in runs]).swapaxes(0, 1)
    assert 0.9 < np.mean(abs(misses[..., :5]) <= 1.96 * errors[..., :5]) < 0.995
    assert (abs(misses.mean(axis=0)) <= 4 * misses.std(axis=0) / np.sqrt(24) + 1e-12).all()
    assert_allclose(runs[0].values[:, 5], 0, atol=1e-12)
    assert_allclose(runs[0].base_values + runs[0].values.sum(axis=1), runs[0].predictions)
    assert runs[0].n_evaluations.max() <= 4000


def test_a_rows_values_depend_on_neither_the_batch_nor_threads_nor_pickling():
    explainer = PermutationShapley(number, budget=6000, tol=0.2, random_state=0).fit(X)
    with pytest.warns(ConvergenceWarning, match="ran out of budget"):
        whole = explainer.explain_loss(X[:12], NUMBERS[:12])
    early = np.flatnonzero(whole.std_errors.max(axis=1) <= 0.2)[::-1]
    assert whole.n_evaluations[early].min() < whole.n_evaluations.max()
    stored = pickle.loads(pickle.dumps(explainer)).set_params(n_jobs=2)
    assert_allclose(
        stored.explain_loss(X[early], NUMBERS[early]).values, whole.values[early], atol=1e-12
    )


def test_precedence_is_kept():
    explainer = PermutationShapley(lambda X: X[:, 0] * X[:, 1], precedence=[[0], [1]]).fit(CORNERS)
    assert_allclose(explainer.explain_loss([[3, 1]], [4]).values, [[1 - 4, 1 - 1]])
    wide, y, _ = sample(400, d=12)
    explainer = PermutationShapley(
        number, precedence=[[0], list(range(1, 12))], random_state=0
    ).fit(wide)
    found = explainer.explain_loss(wide[:1], y[:1])
    alone = number(np.c_[np.full(400, wide[0, 0]), wide[:, 1:]]).mean()
    assert_allclose(found.values[0, 0], squared(y[0], alone) - found.base_values[0])


@pytest.mark.parametrize("removal", ["gaussian", "kernel_weighted", "cohort"])
def test_conditional_removals_give_the_loss_of_their_own_game(removal):
    rows = X[:60, :2].round()
    explainer = ExactShapley(lambda X: X[:, 0] * X[:, 1] + X[:, 0], removal=removal).fit(rows)
    plain, found = explainer.explain(rows[:3]), explainer.explain_loss(rows[:3], NUMBERS[:3])
    assert_allclose(found.base_values, squared(NUMBERS[:3], plain.base_values))
    assert_allclose(found.base_values + found.values.sum(axis=1), found.predictions)
    if removal != "gaussian":
        with pytest.raises(ValueError, match="needs a removal that fills in rows"):
            explainer.explain_loss(rows[:3], NUMBERS[:3], average="loss")


def test_labels_are_matched_through_classes():
    words = pd.Series(np.array(["yes", "no"])[CLASSES], index=np.arange(300)[::-1])
    frame, model = pd.DataFrame(X).add_prefix("c"), LogisticRegression()
    expected = LinearShapley(model).fit(X, CLASSES).explain_loss(X[:5], CLASSES[:5]).values
    for target in (None, "no"):
        explainer = LinearShapley(model, target=target).fit(frame, words.to_numpy())
        assert_allclose(
            explainer.explain_loss(frame[:5], words.to_numpy()[:5]).values, expected, atol=1e-6
        )
    one = explainer.explain_loss(frame.iloc[0].to_dict(), words.iloc[0])
    assert_allclose(one.values, expected[:1], atol=1e-6)
    assert explainer.explain_loss(frame[:0], words.to_numpy()[:0]).values.shape == (0, 6)


def test_a_function_gets_the_labels_as_given_and_linked_outputs():
    def brier(y, p):
        return ((y == "b") - p) ** 2

    words = np.array(["a", "b"])[CLASSES]
    explainer = LinearShapley(LogisticRegression()).fit(X, words)
    own, named = (
        explainer.explain_loss(X[:4], words[:4], loss=f) for f in (brier, "squared_error")
    )
    assert_allclose(own.values, named.values)
    assert own.unit.startswith("brier of the mean log-odds")


def test_a_model_of_quantiles_gets_the_pinball_loss():
    model = GradientBoostingRegressor(loss="quantile", alpha=0.9, **BOOSTED).fit(X, NUMBERS)
    found, misses = AutoShapley(model).fit(X).explain_loss(X, NUMBERS), NUMBERS - model.predict(X)
    assert_allclose(found.predictions, np.maximum(0.9 * misses, -0.1 * misses), atol=1e-9)


@pytest.mark.parametrize("loss", ["auto", lambda y, p: y != (p > 0.5)], ids=["zeros", "jumps"])
def test_a_rough_loss_gets_the_whole_background_or_a_warning(loss):
    model = DecisionTreeClassifier(random_state=0).fit(X, CLASSES)
    explainer = KernelShapley(model, budget=4000, random_state=0).fit(X)
    with pytest.warns(UserWarning, match="budget to at least 7201"):
        explainer.explain_loss(X[:2], CLASSES[:2], loss=loss)
    spent = explainer.explain_loss(X[:2], CLASSES[:2], loss=loss, budget=7201).n_evaluations
    assert_array_equal(spent % 300, 1)


@pytest.mark.parametrize(
    ("explainer", "trained_on", "y", "options", "message"),
    [
        (LinearShapley(Ridge()), NUMBERS, NUMBERS[:4], {}, "one label per row"),
        (LinearShapley(Ridge()), NUMBERS, [0, np.nan, 1], {}, "NaN"),
        (LinearShapley(Ridge()), NUMBERS, np.ones((3, 2)), {}, "2 columns|do not each predict"),
        (LinearShapley(Ridge()), NUMBERS, [0, 1, 1], {"loss": "hinge"}, "not supported"),
        (LinearShapley(Ridge()), NUMBERS, [0, 1, 1], {"average": "mean"}, "not supported"),
        (LinearShapley(Ridge()), NUMBERS, [0, 1, 1], {"loss": "log_loss"}, "needs probabilities"),
        (LinearShapley(Ridge()), NUMBERS, [0, 1, 1], {"loss": np.vdot}, "one number per row"),
        (LinearShapley(Ridge()), NUMBERS, [0, 1, np.inf], {"loss": squared}, "NaN or infinite"),
        (LinearShapley(LogisticRegression()), CLASSES, [0, 1, 2], {}, "classes are 0, 1"),
        (LinearShapley(LogisticRegression(), target=1), THREE, [0, 1, 2], {}, "target=None"),
        (KernelShapley(LogisticRegression(), target=1), THREE, [0, 1, 2], {}, "target=None"),
        (KernelShapley(LogisticRegression(), response="predict"), CLASSES, [0, 1, 1], {}, "probab"),
        (KernelShapley(Ridge()), NUMBERS, [0, 1, 1], {"budget": 30}, "at least 41"),
        (LinearShapley(LinearSVC()), CLASSES, [0, 1, 1], {}, "No known link"),
        (KernelShapley(IsolationForest(n_estimators=2)), CLASSES, [0, 1, 1], {}, "anomaly score"),
    ],
)
def test_refusals(explainer, trained_on, y, options, message):
    with pytest.raises(NotFittedError):
        explainer.explain_loss(X[:3], y)
    with pytest.raises(ValueError, match=message):
        explainer.fit(X, trained_on).explain_loss(X[:3], y, **options)
