"""SAGE against closed forms and enumeration."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from skshapley import SAGE
from skshapley.removal import Gaussian
from tests.loss.oracles import chance, log_loss, loss_values, number, sample, squared

X, NUMBERS, CLASSES = sample(120)
PROBLEMS = {"auto": (number, NUMBERS, squared), "log_loss": (chance, CLASSES, log_loss)}


@cache
def exact_values(name):
    model, y, loss = PROBLEMS[name]
    return -loss_values(model, loss, X, y, X)[0]


def test_worked_values():
    def model(X):
        return 2 * X[:, 0] + X[:, 1] + 2 * X[:, 0] * X[:, 1]

    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    sage = SAGE(model).fit(corners, model(corners))
    assert_allclose(sage.importances_, [2.375, 1.125])
    assert_allclose([sage.base_loss_, sage.loss_], [model(corners).var(), 0])


def test_least_squares_gets_coefficient_times_covariance_at_any_budget():
    sage = SAGE(FrozenEstimator(LinearRegression().fit(X, NUMBERS)), budget=1).fit(X, NUMBERS)
    covariances = (X - X.mean(axis=0)).T @ NUMBERS / len(X)
    assert_allclose(sage.importances_, sage.estimator_.coef_ * covariances)
    assert (sage.n_evaluations_, sage.std_errors_.any()) == (0, False)


@pytest.mark.parametrize("name", PROBLEMS)
def test_enumeration_and_the_error_from_the_choice_of_rows(name):
    sage, values = SAGE(PROBLEMS[name][0], loss=name).fit(X, PROBLEMS[name][1]), exact_values(name)
    assert_allclose(sage.importances_, values.mean(axis=0), atol=1e-12)
    assert_allclose(sage.row_errors_, values.std(axis=0, ddof=1) / np.sqrt(120), atol=1e-9)
    assert not sage.std_errors_.any()


@pytest.mark.parametrize("budget", [8000, 24_000, 80_000], ids=["some rows", "once", "repeats"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_sampling_covers_the_exact_values_within_its_budget(name, budget):
    (model, y, _), values, calls = PROBLEMS[name], exact_values(name), []

    def counted(rows):
        calls.append(len(rows))
        return model(rows)

    runs = [SAGE(counted, loss=name, budget=budget, random_state=s).fit(X, y) for s in range(16)]
    assert 0.7 * budget < sum(calls) / 16 <= budget
    misses = np.array([run.importances_ for run in runs]) - values.mean(axis=0)
    errors = np.array([run.std_errors_ for run in runs])
    assert np.mean(abs(misses[:, :5]) <= 1.96 * errors[:, :5]) >= 0.88
    assert np.mean(errors**2) < 3 * np.mean(misses**2)
    assert_allclose(misses.sum(axis=1), 0, atol=1e-12)
    assert_allclose(misses[:, 5], 0, atol=1e-12)
    row_errors = np.mean([run.row_errors_[:5] for run in runs], axis=0)
    expected = values.std(axis=0, ddof=1)[:5] / np.sqrt(120)
    assert_allclose(row_errors, expected, atol=0.2 * expected.max())


def test_trees_are_read_and_a_classifier_averages_probabilities():
    options = {"n_estimators": 6, "random_state": 0}
    regressor = GradientBoostingRegressor(**options).fit(*sample(200, seed=1)[:2])
    exact = -loss_values(regressor.predict, squared, X[:30], NUMBERS[:30], X[:30])[0].mean(axis=0)
    read = SAGE(regressor).fit(X[:30], NUMBERS[:30])
    assert_allclose(read.importances_, exact, atol=1e-9)
    sampled = SAGE(regressor, budget=1000, random_state=0).fit(X[:30], NUMBERS[:30])
    assert (abs(sampled.importances_ - exact) <= 4 * sampled.std_errors_ + 1e-12).all()
    assert read.n_evaluations_ == sampled.n_evaluations_ == 0

    classifier = GradientBoostingClassifier(**options).fit(X, CLASSES)
    values = loss_values(classifier.predict_proba, log_loss, X[:30], CLASSES[:30], X[:30])[0]
    assert_allclose(
        SAGE(classifier).fit(X[:30], CLASSES[:30]).importances_, -values.mean(axis=0), atol=1e-12
    )


def test_weights_count_as_repeated_rows():
    counts = np.arange(30) % 3
    weighted = SAGE(number).fit(X[:30], NUMBERS[:30], counts)
    repeated = SAGE(number).fit(X[:30].repeat(counts, axis=0), NUMBERS[:30].repeat(counts))
    assert_allclose(weighted.importances_, repeated.importances_, atol=1e-12)
    sampled = SAGE(number, budget=20_000, random_state=0).fit(X[:30], NUMBERS[:30], counts)
    assert (
        abs(sampled.importances_ - repeated.importances_) < 4 * sampled.std_errors_ + 1e-9
    ).all()


def test_tol_stops_early_or_warns_and_threads_change_nothing():
    options = {"budget": 400_000, "tol": 0.03, "random_state": 0}
    one, two = (SAGE(number, n_jobs=n, **options).fit(X, NUMBERS) for n in (1, 2))
    assert one.std_errors_.max() <= 0.03
    assert one.n_evaluations_ < 300_000
    assert_allclose(one.importances_, two.importances_)
    with pytest.warns(ConvergenceWarning, match="above tol"):
        SAGE(number, budget=5000, tol=1e-4).fit(X, NUMBERS)


def test_selectors_drop_a_harmful_feature_and_keep_groups_whole():
    def misled(X):
        return X[:, 0] + X[:, 1] + 3 * X[:, 2]

    y = X[:, 0] + X[:, 1]
    selector = SelectFromModel(SAGE(misled, feature_groups={"pair": [0, 5]}), threshold=0.1)
    assert_array_equal(selector.fit(X, y).get_support(indices=True), [0, 1, 5])
    summary = selector.estimator_.summary()
    assert summary.index[-1] == "x2"
    assert summary.importance["x2"] < -5

    frame = pd.DataFrame(X).add_prefix("c")
    sage = SAGE(LogisticRegression(), response="raw", validation_fraction=0.4, random_state=0)
    kept = RFE(sage, n_features_to_select=2).fit(frame, np.where(y > 0, "up", "down"))
    assert kept.get_feature_names_out().tolist() == ["c0", "c1"]


def test_held_out_rows_unmask_memorised_noise():
    model, noise = GradientBoostingRegressor(n_estimators=30, random_state=0), X[::-1, 5]
    assert SAGE(clone(model).fit(X[:, :4], noise)).fit(X[:, :4], noise).importances_.min() > 0
    default = SAGE(model, random_state=0).fit(X[:, :4], noise)
    assert (default.importances_ < 2 * np.hypot(default.row_errors_, default.std_errors_)).all()
    honest = SAGE(model, validation_fraction=0.5, random_state=0).fit(X[:, :4], noise)
    assert honest.importances_.sum() < 0


def test_the_plot_shows_signed_importances():
    pytest.importorskip("matplotlib")
    sage = SAGE(lambda X: X[:, 0] + 3 * X[:, 2] + X[:, 3] / 9).fit(X[:20], X[:20, 0])
    ax = sage.plot(max_features=2)
    widths, values = [bar.get_width() for bar in ax.patches], sage.importances_
    assert_allclose(widths, [values[2], values[0], values[3]])
    assert "squared error" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 50}, "too small"),
        ({"tol": -1}, "tol"),
        ({"loss": "mae"}, "not supported"),
        ({"estimator": Ridge(), "validation_fraction": 1}, "below 1"),
        ({"validation_fraction": 0.3}, "already trained"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        SAGE(**{"estimator": number} | options).fit(X, NUMBERS)


def test_enumeration_over_a_removals_draws_is_not_called_exact():
    def model(X):
        return np.tanh(X[:, 0] * X[:, 1]) + X[:, 2] ** 2

    rows = X[:20, :3]
    first, second = (
        SAGE(model, removal=Gaussian(), random_state=seed).fit(rows, model(rows)) for seed in (0, 1)
    )
    gap = np.abs(first.feature_importances_ - second.feature_importances_)
    assert np.all(gap > 0)
    assert np.all(gap < 3 * first.std_errors_)
