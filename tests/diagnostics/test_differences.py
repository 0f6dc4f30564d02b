"""Differences between groups of rows and between models."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ttest_ind
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PathDependentTreeShapley,
    PermutationShapley,
    compare_models,
    explain_difference,
)
from skshapley.removal import Baseline
from tests.loss.oracles import number, sample
from tests.oracles import marginal_shapley

X, NUMBERS, CLASSES = sample(200)
A, B = X[:15], X[15:40] + np.array([1, 0, 0.5, 0, 0, 2])
SMALL = {"n_estimators": 8, "random_state": 0}
TREES = GradientBoostingRegressor(**SMALL).fit(X, NUMBERS)
BOOSTED = GradientBoostingClassifier(**SMALL).fit(X, CLASSES)


def product(X):
    return X[:, 0] * X[:, 1]


@pytest.mark.parametrize("kind", [ExactShapley, KernelShapley, PermutationShapley, AutoShapley])
def test_worked_groups(kind):
    explainer = kind(product).fit([[0, 0]])
    found = explain_difference(explainer, [[1, 0], [1, 2]], [[1, 3], [3, 5]])
    assert_allclose([found.mean_a, found.mean_b, *found.values], [1, 9, 3, 5])
    widening = found.std_errors / [3.041381, 3.354102]  # over the textbook's
    assert widening.between(4.303 / 1.96, 12.706 / 1.96).all()  # Student's, for 2 and 1 degrees
    assert (found.background, explainer.base_value_) == ("X_a", 0)
    single = explain_difference(explainer, [[1, 2]], [[1, 3]])
    assert_allclose([single.values, single.std_errors], [[0, 1], [0, 0]])


def test_groups_that_are_alike_and_symmetric_get_welchs_interval():
    a = np.array([[-3.0], [-1], [0], [1], [3]])
    found = explain_difference(ExactShapley(lambda X: X[:, 0]), a, a + 2)
    low, high = ttest_ind(a + 2, a, equal_var=False).confidence_interval()
    assert_allclose(1.96 * found.std_errors, (high - low) / 2)


def test_another_removal_uses_the_explainer_as_fitted():
    explainer = ExactShapley(product, removal=Baseline(0))
    groups = [[1, 0], [1, 2]], [[1, 3], [3, 5]]
    with pytest.raises(NotFittedError):
        explain_difference(explainer, *groups)
    found = explain_difference(explainer.fit([[7, 7]]), *groups)
    assert_allclose(found.values, [4, 4])
    assert found.background == "fitted"


@pytest.mark.parametrize(
    "explainer", [PathDependentTreeShapley(TREES), AutoShapley(TREES, removal="baseline")]
)
def test_so_do_trees_with_another_game(explainer):
    found = explain_difference(explainer.fit(X), A, B)
    means = [explainer.transform(rows).mean(axis=0) for rows in (A, B)]
    assert_allclose(found.values, means[1] - means[0])
    assert found.background == "fitted"


def test_trees_match_all_pairs_of_rows_and_are_antisymmetric():
    explainer = InterventionalTreeShapley(TREES).fit(X[100:])
    found = explain_difference(explainer, A, B)
    assert_allclose(found.values, marginal_shapley(TREES.predict, B, A).mean(axis=0), atol=1e-9)
    assert_allclose(explain_difference(explainer, B, A).values, -found.values, atol=1e-12)
    assert_allclose(explain_difference(explainer, A, A[::-1]).values, 0, atol=1e-12)
    assert_allclose(found.summary().share.sum(), 1)
    assert pickle.loads(pickle.dumps(found)).summary().equals(found.summary())


def test_a_model_that_the_explainer_trained_is_not_trained_again():
    explainer = LinearShapley(Ridge()).fit(X, NUMBERS).set_params(response="probability")
    found = explain_difference(explainer, A, B)
    assert_allclose(found.values, explainer.estimator_.coef_ * (B.mean(axis=0) - A.mean(axis=0)))


@pytest.mark.parametrize("final", [Ridge(), GradientBoostingRegressor(**SMALL)])
def test_groups_that_differ_in_a_category_behind_a_pipeline(final):
    frame = pd.DataFrame({"u": X[:, 0], "v": X[:, 4], "side": np.where(X[:, 2] > 0, "n", "s")})
    encoder = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    model = make_pipeline(encoder, final).fit(frame, NUMBERS)
    north, south = frame[frame.side == "n"][:6], frame[frame.side == "s"][:5]
    explainer = AutoShapley(model).fit(frame)
    for a, b in [(north, south), (north[:1], south[:1])]:
        found = explain_difference(explainer, a, b.iloc[:, ::-1].assign(extra=1))
        assert_allclose(found.values, marginal_shapley(model.predict, b, a).mean(axis=0), atol=1e-7)
    assert found.values.index.tolist() == ["u", "v", "side"]


def test_intervals_cover_the_difference_between_populations():
    rng, shift, explainer = np.random.default_rng(0), np.array([1, 0.5]), ExactShapley(product)
    hits = []
    for _ in range(100):
        found = explain_difference(
            explainer, rng.normal(size=(30, 2)), rng.normal(shift, 1, (60, 2))
        )
        hits.append(abs(found.values - shift.prod() / 2) <= 1.96 * found.std_errors)
    assert 0.9 <= np.mean(hits) <= 0.99


@pytest.mark.parametrize("kind", ["normal", "lognormal", "flag"])
@pytest.mark.parametrize("n_b", [3, 10])
def test_intervals_cover_small_and_skewed_groups(kind, n_b):
    rng, d = np.random.default_rng(1), 300
    draw = getattr(rng, kind, lambda size: 1.0 * (rng.random(size) < 0.1))
    explainer = LinearShapley(Ridge().fit(np.eye(d + 1, d), np.arange(d + 1) < d))
    found = explain_difference(explainer, draw(size=(200, d)), draw(size=(n_b, d)))
    assert np.mean(abs(found.values) <= 1.96 * found.std_errors) >= 0.92
    assert np.median(found.std_errors) < 3 * np.std(found.values)


def test_a_samplers_noise_averages_out_over_rows():
    same = np.repeat(B[:1], 40, axis=0)
    exact = marginal_shapley(number, same[:1], A[:1])[0]
    explainer = PermutationShapley(number, budget=21, random_state=0).fit(A[:1])
    found = explain_difference(explainer, np.repeat(A[:1], 40, axis=0), same)
    assert (abs(found.values - exact) <= 3 * found.std_errors + 1e-12).all()
    assert found.std_errors.max() < explain_difference(explainer, A[:1], same[:1]).std_errors.max()
    assert_allclose(found.values.sum(), found.mean_b - found.mean_a)


def test_a_change_in_the_rate_of_a_boosted_classifier():
    explainer = InterventionalTreeShapley(
        BOOSTED, response="probability", budget=32, random_state=0
    )
    found = explain_difference(explainer, A, B)
    exact = explain_difference(ExactShapley(BOOSTED), A, B)
    assert_allclose([found.mean_a, found.mean_b], [exact.mean_a, exact.mean_b])
    assert (abs(found.values - exact.values) <= exact.std_errors / 3 + 1e-9).all()
    assert_allclose(found.std_errors, exact.std_errors, rtol=0.2, atol=1e-9)


def test_several_outputs():
    labels = np.array(["low", "mid", "top"])[np.digitize(NUMBERS, [-0.5, 0.5])]
    model = LogisticRegression().fit(X, labels)
    found = explain_difference(LinearShapley(model), A, B)
    assert_allclose(found.values, (model.coef_ * (B.mean(axis=0) - A.mean(axis=0))).T)
    one = explain_difference(LinearShapley(model, target="mid"), A, B)
    assert_allclose(found.summary().loc["mid"], one.summary())
    with pytest.raises(ValueError, match="for_output"):
        found.plot()


def test_the_waterfall_runs_from_one_mean_to_the_other():
    pytest.importorskip("matplotlib")
    found = explain_difference(InterventionalTreeShapley(TREES), A, B)
    ax = found.plot(names=("March", "April"), max_features=2)
    assert_allclose(ax.patches[-1].get_x(), found.mean_a)
    assert_allclose(ax.patches[0].get_x() + ax.patches[0].get_width(), found.mean_b)
    assert any("mean of April" in text.get_text() for text in ax.texts)


def test_a_difference_needs_an_explainer_and_rows():
    with pytest.raises(TypeError, match="not an explainer"):
        explain_difference(TREES, A, B)
    with pytest.raises(ValueError, match="X_b has no rows"):
        explain_difference(AutoShapley(TREES), A, B[:0])


def test_worked_models():
    background = [[0, 0], [2, 2]]
    old = ExactShapley(lambda X: X[:, 0] + 2 * X[:, 1]).fit(background)
    found = compare_models(old, KernelShapley(product).fit(background), [[3, 1]])
    assert_allclose(
        [*found.values[0], *found.base_values, *found.predictions], [-0.5, -0.5, -1, -2]
    )


def test_exact_explainers_of_different_kinds_are_subtracted():
    ridge = Ridge().fit(X, NUMBERS)
    repeated = InterventionalTreeShapley(TREES).fit(np.r_[A[::-1], A])
    found = compare_models(LinearShapley(ridge).fit(A), repeated, B[:3])
    expected = marginal_shapley(lambda X: TREES.predict(X) - ridge.predict(X), B[:3], A)
    assert_allclose(found.values, expected, atol=1e-9)
    assert not found.std_errors.any()


def test_one_sampler_keeps_its_errors_and_a_scale_may_have_two_names():
    forest = RandomForestClassifier(**SMALL).fit(X, CLASSES)
    sampler = KernelShapley(BOOSTED, budget=500, random_state=0).fit(X)
    found = compare_models(InterventionalTreeShapley(forest).fit(X), sampler, B[:3])
    assert_array_equal(found.std_errors, sampler.explain(B[:3]).std_errors)
    change = BOOSTED.predict_proba(B[:3]) - forest.predict_proba(B[:3])
    assert_allclose(found.predictions, change[:, 1])


def test_two_samplers_sample_the_difference():
    def close(X):
        return number(X) + X[:, 1] * X[:, 2] * X[:, 5] / 50

    old = PermutationShapley(number, budget=600, random_state=0).fit(X)
    new = KernelShapley(close, budget=600, random_state=1).fit(X)
    found = compare_models(old, new, B)
    misses = found.values - marginal_shapley(lambda X: close(X) - number(X), B, X)
    assert np.mean(abs(misses) <= 1.96 * found.std_errors + 1e-12) > 0.85
    assert found.std_errors.max() < new.explain(B).std_errors.max() / 10
    itself = compare_models(old, old, B)
    assert not itself.values.any()
    assert not itself.std_errors.any()


@pytest.mark.parametrize(
    ("other", "data", "message"),
    [
        (KernelShapley(BOOSTED), {}, "different scales: log-odds.* against probability"),
        (AutoShapley(RandomForestClassifier(**SMALL).fit(X, CLASSES)), {}, "different scales"),
        (AutoShapley(BOOSTED, target=0), {}, "different outputs"),
        (AutoShapley(BOOSTED, feature_groups={"pair": [0, 1]}), {}, "different features.*pair"),
        (AutoShapley(BOOSTED, removal="baseline"), {}, "different removals"),
        (AutoShapley(BOOSTED), {"X": B}, "different backgrounds"),
        (AutoShapley(BOOSTED), {"sample_weight": np.arange(1, 16)}, "different weights"),
        (PathDependentTreeShapley(BOOSTED), {}, "path-dependent"),
        (
            PermutationShapley(BOOSTED, response="raw", precedence=[[0], [1]]),
            {},
            "different quantities",
        ),
    ],
)
def test_a_mismatch_is_named(other, data, message):
    with pytest.raises(ValueError, match=message):
        compare_models(InterventionalTreeShapley(BOOSTED).fit(A), other.fit(**{"X": A} | data), B)


@pytest.mark.parametrize(
    "kind", [AutoShapley, partial(PermutationShapley, response="raw", budget=99)]
)
def test_a_shift_of_all_scores_before_a_softmax_is_no_difference(kind):
    rows, labels = load_iris(return_X_y=True)
    a, b = (LinearDiscriminantAnalysis(solver=s).fit(rows, labels) for s in ("svd", "lsqr"))
    assert np.abs(a.decision_function(rows) - b.decision_function(rows)).min() > 1
    change = compare_models(kind(a).fit(rows), kind(b).fit(rows), rows[::30])
    assert_allclose(change.values, 0, atol=1e-6)
    b = LogisticRegression(max_iter=300).fit(rows, labels)
    change = compare_models(kind(a).fit(rows), kind(b).fit(rows), rows[60:63])
    log_ratios = b.predict_log_proba(rows[60:63]) - a.predict_log_proba(rows[60:63])
    assert_allclose(np.diff(change.predictions), np.diff(log_ratios))
    with pytest.raises(ValueError, match="up to a shift"):
        compare_models(kind(a, target=1).fit(rows), kind(b, target=1).fit(rows), rows[:1])


@pytest.mark.parametrize("kind", [InterventionalTreeShapley, PathDependentTreeShapley])
def test_weights_act_as_repeated_rows(kind):
    explainer, a, b = kind(TREES).fit(X), np.arange(15) % 3, 1 + np.arange(25) % 4
    found = explain_difference(explainer, A, B, sample_weight_a=a, sample_weight_b=b / 7)
    repeated = explain_difference(explainer, A.repeat(a, axis=0), B.repeat(b, axis=0))
    assert_allclose(found.values, repeated.values, atol=1e-9)
    assert_allclose([found.mean_a, found.mean_b], [repeated.mean_a, repeated.mean_b])
    assert found.std_errors.sum() > repeated.std_errors.sum()  # a weight is no further evidence


def test_weighted_intervals_cover():
    explainer, covered = LinearShapley(Ridge().fit(np.eye(30), np.arange(30))), []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        (a, b), weights = rng.normal(size=(2, 60, 30)), rng.lognormal(size=(2, 60))
        found = explain_difference(
            explainer, a, b, sample_weight_a=weights[0], sample_weight_b=weights[1]
        )
        covered.append(found.values.abs() <= 1.96 * found.std_errors)
    assert 0.92 < np.mean(covered) < 0.995
