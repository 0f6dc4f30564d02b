"""A budget on an additive scale, and what the user is told about long calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeRegressor

from skshapley import InterventionalTreeShapley, UnsupportedModelError
from skshapley.engines import base as progress

X = np.random.default_rng(0).normal(size=(600, 6))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + 20 * (X[:, 4] > 2.4)
TRAINING = X * [1, 1, 1, 1, 1, 0]  # so that no tree reads the last column
FOREST = RandomForestRegressor(20, random_state=0).fit(TRAINING, y)


def sliced(model, budget=20, seed=0, **options):
    return InterventionalTreeShapley(model, budget=budget, random_state=seed, **options).fit(X)


@pytest.mark.parametrize(
    "model",
    [
        FOREST,
        DecisionTreeRegressor(random_state=0).fit(TRAINING, y),
        RandomForestClassifier(5, random_state=0).fit(TRAINING, np.digitize(y, [-1, 1])),
        GradientBoostingClassifier(n_estimators=8).fit(TRAINING, np.digitize(y, [-1, 1])),
    ],
    ids=lambda model: type(model).__name__,
)
def test_slices_add_up_and_their_intervals_cover_the_exact_values(model):
    exact = InterventionalTreeShapley(model).fit(X).explain(X[:30])
    runs = [sliced(model, 60, seed).explain(X[:30]) for seed in range(12)]
    for found in runs:
        assert_allclose(found.base_values, exact.base_values)
        assert_allclose(found.values.sum(axis=1), exact.values.sum(axis=1), atol=1e-10)
        assert not found.values[:, -1].any() and not found.std_errors[:, -1].any()
        assert found.std_errors[:, :4].all() and found.n_evaluations.max() == 60
    covered = [np.abs(f.values - exact.values)[:, :4] <= 1.96 * f.std_errors[:, :4] for f in runs]
    assert np.mean(covered) >= 0.92


def test_own_slices_beat_one_sample_for_all_trees():
    exact = InterventionalTreeShapley(FOREST).fit(X).transform(X[:20])
    own = sliced(FOREST, 40).transform(X[:20])
    common = InterventionalTreeShapley(FOREST).fit(X[:40]).transform(X[:20])
    assert np.linalg.norm(own - exact) < np.linalg.norm(common - exact) / 3


def test_a_row_depends_on_neither_batch_nor_workers_nor_the_order_of_the_background():
    together = sliced(FOREST).transform(X[:40])
    other = sliced(FOREST, n_jobs=2).fit(X[::-1])
    assert_allclose(other.transform(X[:40]), together, atol=1e-10)
    assert_allclose(other.transform(X[7:8]), together[7:8], atol=1e-10)


def test_a_budget_that_covers_the_background_is_exact_and_a_tiny_one_is_refused():
    assert sliced(FOREST, 600).score(X[:2]) == 0
    assert sliced(FOREST, 20).score(X[:9]) < sliced(FOREST, 300).score(X[:9]) < 0
    with pytest.raises(ValueError, match="at least 8"):
        sliced(FOREST, 3)
    with pytest.raises(UnsupportedModelError, match="budget='auto'"):
        sliced(FOREST).explain_interactions(X[:1])


def test_a_long_call_warns_before_it_starts(monkeypatch, recwarn):
    explainer = InterventionalTreeShapley(FOREST).fit(X)
    explainer.explain(X)
    assert not recwarn
    monkeypatch.setattr(progress, "_CYCLES_PER_SECOND", 1e5)
    with pytest.warns(UserWarning, match=r"600 row.*about .*budget.*n_jobs"):
        explainer.explain(X)


def test_the_bar_counts_rows(capsys):
    InterventionalTreeShapley(FOREST, verbose=1).fit(X).explain(X[:77])
    assert "77/77" in capsys.readouterr().err
