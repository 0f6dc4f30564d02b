import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder

from skshapley import KNNShapley
from tests.oracles import brute_force_shapley
from tests.valuation.flipped import flipped_labels, neighbour_game


def test_worked_value():
    valuer = KNNShapley(2).fit([[1], [2], [3], [4]], [1, 0, 1, 1], X_val=[[0]], y_val=[1])
    assert_allclose(valuer.values_, [0.25, -0.25, 0.25, 0.25])


@given(st.integers(1, 7), st.integers(1, 9), st.integers(0, 999))
def test_matches_enumeration_with_ties_and_fewer_rows_than_neighbours(n, k, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(3, size=(n + 3, 2)), rng.integers(3, size=n + 3)
    y[-1] = y[0]
    expected = brute_force_shapley(neighbour_game(X[:n], y[:n], X[n:], y[n:], k), n)
    for form in (np.asarray, sparse.csr_matrix, pd.DataFrame, lambda rows: rows + 1.7e9):
        valuer = KNNShapley(k).fit(form(X[:n]), y[:n], X_val=form(X[n:]), y_val=y[n:])
        assert_allclose(valuer.values_, expected, atol=1e-12)


def test_flipped_labels_rank_last_and_values_sum_to_the_models_confidence():
    X, y, validation, flipped = flipped_labels(6000)
    valuer = KNNShapley(metric="manhattan").fit(X, y, **validation)
    assert roc_auc_score(flipped, -valuer.values_) > 0.9
    chances = KNeighborsClassifier(metric="manhattan").fit(X, y).predict_proba(validation["X_val"])
    assert_allclose(valuer.full_score_, chances[np.arange(200), validation["y_val"]].mean())
    twin = KNNShapley(metric="manhattan", n_jobs=2).fit(X, y, **validation)
    assert_array_equal(twin.values_, valuer.values_)


def test_without_a_validation_set_each_row_is_left_out_in_turn():
    X, y = np.array([[0], [0], [1], [3], [3], [7]]), np.array([0, 1, 0, 1, 1, 0])
    expected = np.zeros(6)
    for rest in ~np.eye(6, dtype=bool):
        expected[rest] += brute_force_shapley(
            neighbour_game(X[rest], y[rest], X[~rest], y[~rest], 2), 5
        )
    with pytest.warns(UserWarning, match="No validation set"):
        assert_allclose(KNNShapley(2).fit(X, y).values_, expected / 6, atol=1e-12)


def test_text_columns_need_a_transformer():
    X, y = pd.DataFrame({"town": list("aabbc"), "job": list("xyxyx")}), list("uvuvu")
    with pytest.raises(ValueError, match="'town'"):
        KNNShapley().fit(X, y, X_val=X, y_val=y)
    found = KNNShapley(2, transformer=OneHotEncoder()).fit(X, y, X_val=X[:2], y_val=y[:2])
    Z = pd.get_dummies(X)
    assert_allclose(found.values_, KNNShapley(2).fit(Z, y, X_val=Z[:2], y_val=y[:2]).values_)


def test_memory_does_not_hold_all_distances():
    X, y, validation, _ = flipped_labels(20_000, 1000)
    tracemalloc.start()
    KNNShapley().fit(X, y, **validation)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 * 8 / 2


FRAME = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": [1.0, 0.0, 1.0]})


@pytest.mark.parametrize(
    "change, message",
    [
        ({"y_val": None}, "Pass both"),
        ({"y": [0, 1]}, "one target per row"),
        ({"y": [0.5, 1.2, 2.1]}, "continuous"),
        ({"y_val": [0, None, 1]}, "y_val contains NaN"),
        ({"y_val": ["0", "1", "0"]}, "none in common"),
        ({"X_val": FRAME[["b", "a"]]}, "same order"),
        ({"X_val": np.ones((3, 3))}, "3 columns"),
        ({"X_val": FRAME.assign(b=np.nan)}, "'b' of X_val"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        KNNShapley().fit(
            **{"X": FRAME, "y": [0, 1, 0], "X_val": FRAME, "y_val": [0, 1, 0]} | change
        )
