"""The shortcuts of the shadow test, against explaining every shadow afresh."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    VotingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    AutoShapley,
    InterventionalTreeShapley,
    LinearShapley,
    PathDependentTreeShapley,
    ShapleyShadowSelector,
)
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.feature_selection import shadow_test
from skshapley.feature_selection.outcome import Calibration
from skshapley.feature_selection.shadow_test import FoldTest, make_blocks
from skshapley.model_selection.sample import Sample
from skshapley.tables import as_table
from skshapley.trees import forest as background
from skshapley.trees import shadow_changes as shadows

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 5)), columns=list("abcde"))
y = (X.a * X.b + X.c + (X.e > 0)).to_numpy() + rng.normal(size=400)
X["e"] = pd.Categorical(np.digitize(X.e, [-1, 0, 1]))
LABELS = np.digitize(y, [0, 1])


def encoded(model):
    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["e"]), remainder="passthrough"), model
    )


def assert_shortcut_is_exact(fitted, rows, target, block_size=4):
    positions, blocks = make_blocks(np.arange(len(rows)), block_size, rng)
    established = np.arange(len(fitted._problem.players)) % 2 == 0
    arguments = (
        fitted,
        Sample(as_table(rows), target),
        positions,
        blocks,
        established,
        Calibration(0.3, 0.8),
    )
    test = FoldTest(*arguments)
    assert not all(isinstance(part, shadow_test._Recomputed) for part in test.parts)
    batches = test.batches(2)
    found = [scores for batch in batches for scores in test.scores(batch)]
    with patch.object(shadow_test, "_shortcuts", return_value=[]):
        expected = list(FoldTest(*arguments).scores(np.concatenate(batches)))
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("kind", [InterventionalTreeShapley, PathDependentTreeShapley])
@pytest.mark.parametrize(
    "model, target, options",
    [
        (HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=5), y, {}),
        (encoded(GradientBoostingClassifier(n_estimators=3)), LABELS, {}),
        (encoded(GradientBoostingClassifier(n_estimators=3)), y > 0, {"target": False}),
        (
            encoded(RandomForestClassifier(2, random_state=0)),
            LABELS,
            {"feature_groups": {"g": [0, 3]}},
        ),
    ],
)
def test_trees(kind, model, target, options, monkeypatch):
    monkeypatch.setattr(background, "_CHUNK_ROWS", 128)
    monkeypatch.setattr(shadows, "_TILE_ROWS", 64)
    rows = X.assign(b=X.b.mask(X.d > 1)) if target is y else X
    fitted = kind(model, **options).fit(rows[:200], target[:200], 1 + np.arange(200) % 3)
    assert_shortcut_is_exact(fitted, rows[200:], target[200:], block_size=3)


@pytest.mark.parametrize("kind", [InterventionalTreeShapley, PathDependentTreeShapley])
def test_a_path_of_many_features(kind):
    rows, target = np.eye(20), 1.5 ** np.arange(20) / 1000
    fitted = kind(DecisionTreeRegressor(random_state=0)).fit(rows, target)
    assert fitted.estimator_.get_depth() > 16
    assert_shortcut_is_exact(fitted, 1.0 * (rng.random((60, 20)) < 0.06), y[:60])


@pytest.mark.parametrize(
    "explainer",
    [
        LinearShapley(encoded(LogisticRegression())),
        AutoShapley(encoded(GradientBoostingClassifier(n_estimators=3)), removal="baseline"),
    ],
)
def test_linear_models_and_other_references(explainer):
    assert_shortcut_is_exact(explainer.fit(X[:200], LABELS[:200]), X[200:], LABELS[200:])


def test_a_sum_of_trees_and_a_linear_model():
    model = VotingRegressor([("tree", DecisionTreeRegressor(max_depth=3)), ("line", Ridge())])
    assert_shortcut_is_exact(AutoShapley(encoded(model)).fit(X[:200], y[:200]), X[200:], y[200:])


def test_catboost_with_combinations_of_categories():
    catboost = pytest.importorskip("catboost")
    rows = X.assign(e=X.e.astype(str), d=np.digitize(X.d, [-1, 0, 1]).astype(str))
    target = y + 3 * (rows.e == rows.d).to_numpy()
    options = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoostRegressor(
        20, depth=4, cat_features=["d", "e"], max_ctr_complexity=2, **options
    )
    fitted = InterventionalTreeShapley(model).fit(rows[:300], target[:300])
    assert len(fitted._engine.inner.parts) == 2
    assert_shortcut_is_exact(fitted, rows[300:], target[300:])


@pytest.mark.parametrize("model", [RandomForestClassifier(3, max_depth=4), LogisticRegression()])
def test_a_wide_table_is_explained_once_per_fold(model, monkeypatch):
    calls, explain = [], BaseExplainer.explain
    monkeypatch.setattr(
        BaseExplainer, "explain", lambda self, X: calls.append(1) or explain(self, X)
    )
    wide = np.random.default_rng(0).normal(size=(400, 60))
    ShapleyShadowSelector(AutoShapley(model), random_state=0).fit(wide, wide[:, 0] > 0)
    assert len(calls) == 4
