from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from skshapley import DataShapley, KNNShapley
from skshapley.games.permutation import truncated_gains
from tests.oracles import brute_force_shapley
from tests.valuation.flipped import flipped_labels, neighbour_game


class Centroids(ClassifierMixin, BaseEstimator):
    """A classifier without input checks, so that thousands of fits are quick."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        self.centres_ = np.array([X[y == 0].mean(axis=0), X[y == 1].mean(axis=0)])
        return self

    def predict(self, X):
        return ((X[:, None] - self.centres_) ** 2).sum(axis=2).argmin(axis=1)


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


def by_enumeration(model, X, y, X_val, y_val, groups):
    def worth(members):
        rows = members[groups]
        if len(set(y[rows])) < 2:
            return np.bincount(y_val).max() / len(y_val)
        return accuracy(model.fit(X[rows], y[rows]), X_val, y_val)

    return brute_force_shapley(lambda S: [worth(members) for members in S], groups.max() + 1)


def test_few_rows_are_exact_and_subsets_of_one_class_count_as_empty():
    X, y, validation, _ = flipped_labels(5)
    valuer = DataShapley(LogisticRegression()).fit(X, y, **validation)
    expected = by_enumeration(LogisticRegression(), X, y, **validation, groups=np.arange(5))
    assert_allclose(valuer.values_, expected, atol=1e-12)
    assert valuer.converged_
    assert_array_equal(valuer.std_errors_, 0)


def test_groups_play_as_one_and_share_equally():
    X, y, validation, _ = flipped_labels(9)
    groups = np.array([0, 1, 1, 2, 0, 3, 3, 3, 2])
    valuer = DataShapley(Centroids()).fit(X, y, **validation, groups=np.array(list("zyxw"))[groups])
    expected = by_enumeration(Centroids(), X, y, **validation, groups=groups)
    assert_allclose(valuer.group_values_.loc[list("zyxw"), "value"], expected)
    assert_allclose(valuer.values_, (expected / [2, 2, 2, 3])[groups])


def test_all_orders_without_truncation_give_the_nearest_neighbour_closed_form():
    X, y, validation, _ = flipped_labels(5, 3)
    v = neighbour_game(X, y, **validation, k=2)
    full = v(np.ones((1, 5), dtype=bool))[0]
    gains = [
        truncated_gains(lambda members: v([members])[0], np.array(order), 0, full, 0)
        for order in permutations(range(5))
    ]
    expected = KNNShapley(2).fit(X, y, **validation).values_
    assert_allclose(np.mean(gains, axis=0), expected, atol=1e-12)


def test_truncation_waits_for_six_close_scores_and_credits_the_right_players():
    scores = [0, 0.5, 0.999, np.nan, *[0.999] * 5, 0.998, 0.2, 0.2, 1]
    gains = truncated_gains(lambda members: scores[members.sum()], np.arange(12)[::-1], 0, 1, 0.01)
    assert_allclose(gains[::-1], [0.5, 0.499, -0.999, 0.999, 0, 0, 0, 0, -0.001, 0, 0, 0])


def test_standard_errors_cover_the_exact_values():
    X, y, validation, _ = flipped_labels(10)
    expected, covered = by_enumeration(Centroids(), X, y, **validation, groups=np.arange(10)), []
    for seed in range(15):
        valuer = DataShapley(
            Centroids(), scoring=accuracy, max_iter=90, truncation=0, random_state=seed
        )
        valuer.fit(X, y, **validation)
        assert_allclose(valuer.values_.sum(), valuer.full_score_ - valuer.empty_score_)
        covered.append(np.abs(valuer.values_ - expected) <= 1.96 * valuer.std_errors_)
    assert 0.88 <= np.mean(covered) <= 0.99


def test_flipped_labels_rank_last():
    X, y, validation, flipped = flipped_labels(80)
    valuer = DataShapley(Centroids(), scoring=accuracy, random_state=0).fit(X, y, **validation)
    assert roc_auc_score(flipped, -valuer.values_) > 0.9


def test_tol_stops_at_the_same_order_for_any_n_jobs(capsys):
    X, y, validation, _ = flipped_labels(18)
    one, two = (
        DataShapley(
            ExtraTreeClassifier(),
            scoring=accuracy,
            tol=0.04,
            max_iter=300,
            n_jobs=n,
            verbose=n - 1,
            random_state=0,
        ).fit(X, y, **validation)
        for n in (1, 2)
    )
    assert one.converged_
    assert 30 <= one.n_iter_ == two.n_iter_ < 300
    assert_array_equal(one.values_, two.values_)
    assert "DataShapley" in capsys.readouterr().err
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        DataShapley(Centroids(), max_iter=3, tol=1e-6).fit(X, y, **validation)


def test_regression_with_a_negative_score_and_min_rows():
    X, _, validation, _ = flipped_labels(5)
    X_val = validation["X_val"]
    y, y_val = X[:, 0], X_val[:, 0]

    def worth(rows):
        guess = Ridge().fit(X[rows], y[rows]).predict(X_val) if rows.sum() >= 3 else y_val.mean()
        return -np.mean((guess - y_val) ** 2)

    valuer = DataShapley(Ridge(), scoring="neg_mean_squared_error", min_rows=3)
    expected = brute_force_shapley(lambda S: [worth(rows) for rows in S], 5)
    assert_allclose(valuer.fit(X, y, X_val=X_val, y_val=y_val).values_, expected)


def test_frames_with_text_reach_the_pipeline(credit):
    X, y = credit
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["Job", "Records"]))
    tree, groups = DecisionTreeClassifier(random_state=0), np.arange(300) % 3
    valuer = DataShapley(make_pipeline(encode, tree))
    valuer.fit(X[:300], y[:300], X_val=X[300:600], y_val=y[300:600], groups=groups)
    assert not hasattr(tree, "tree_")
    model = make_pipeline(encode, tree)
    expected = by_enumeration(model, X[:300], y[:300], X[300:600], y[300:600], groups)
    assert_allclose(valuer.group_values_["value"], expected)


def test_large_subsets_that_fail_are_reported_and_a_failure_on_all_rows_raises():
    X, y, validation, _ = flipped_labels(20)
    with pytest.warns(FitFailedWarning, match="up to 14 rows.*n_neighbors"):
        DataShapley(KNeighborsClassifier(15), max_iter=2).fit(X, y, **validation)
    with pytest.raises(ValueError, match="n_neighbors"):
        DataShapley(KNeighborsClassifier(25)).fit(X, y, **validation)


def test_without_a_validation_set_it_warns_and_scores_the_training_rows():
    X, y, _, _ = flipped_labels(6)
    with pytest.warns(UserWarning, match="No validation set"):
        found = DataShapley(Centroids()).fit(X, y).values_
    assert_array_equal(found, DataShapley(Centroids()).fit(X, y, X_val=X, y_val=y).values_)


@pytest.mark.parametrize(
    "valuer, arguments, message",
    [
        (DataShapley(FrozenEstimator(Centroids())), {}, "cannot be retrained"),
        (DataShapley(np.sum), {}, "cannot be retrained"),
        (DataShapley(StandardScaler()), {}, "neither"),
        (DataShapley(Centroids(), scoring=["accuracy", "f1"]), {}, "Pass one"),
        (DataShapley(Centroids(), truncation=-1), {}, "truncation"),
        (DataShapley(Centroids(), min_rows=99), {}, "min_rows"),
        (DataShapley(Centroids()), {"groups": [1, 2]}, "one label for each"),
        (DataShapley(DecisionTreeClassifier()), {"y": [1] * 6}, "one class"),
    ],
)
def test_bad_input_is_refused(valuer, arguments, message):
    X, y, validation, _ = flipped_labels(6)
    with pytest.raises((ValueError, TypeError), match=message):
        valuer.fit(**{"X": X, "y": y} | validation | arguments)
