"""Neither the target nor other people's data gets out under default settings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PathDependentTreeShapley,
)

RNG = np.random.default_rng(0)
NAMES = [f"person{i:03d}@mail.test" for i in range(200)]
PEOPLE = pd.DataFrame(
    {"income": RNG.gamma(4, 500, 200), "home": RNG.choice(["rent", "own"], 200), "mail": NAMES}
)


def held(stored, cells):
    """How many of these texts or numbers a pickle of this object holds."""
    stored = pickle.dumps(stored)
    return sum((c.encode() if isinstance(c, str) else c.tobytes()) in stored for c in cells)


def encoded(model):
    columns = make_column_transformer((OneHotEncoder(), ["home"]), ("passthrough", ["income"]))
    return make_pipeline(columns, model).fit(PEOPLE, PEOPLE.income + 900 * (PEOPLE.home == "own"))


def test_attributions_as_features_beat_a_constant():
    xgboost = pytest.importorskip("xgboost")
    X = np.random.default_rng(0).normal(size=(2400, 6))
    y = (np.random.default_rng(1).random(2400) < expit(X[:, 0] + X[:, 1])).astype(int)
    encoder = InterventionalTreeShapley(xgboost.XGBClassifier(n_jobs=1), random_state=0)
    stack = make_pipeline(encoder, LogisticRegression()).fit(X[:400], y[:400])
    assert log_loss(y[400:], stack.predict_proba(X[400:])) < 0.62  # a constant has 0.69


@pytest.mark.parametrize("kind", [AutoShapley, ExactShapley, PathDependentTreeShapley])
def test_fit_transform_gives_away_no_label(kind):
    X, y = RNG.normal(size=(90, 2)), np.arange(90) % 3
    explainer = kind(RandomForestClassifier(8, random_state=0))

    def share_named(values):
        return np.mean(values.reshape(90, 2, 3).sum(axis=1).argmax(axis=1) == y)

    assert share_named(explainer.fit_transform(X, y)) < 0.55
    assert share_named(explainer.transform(X)) > 0.9  # the model of all rows has memorised them


def test_out_of_fold_values_keep_the_rows_order_index_and_weights():
    X = pd.DataFrame(RNG.normal(size=(400, 2)), RNG.permutation(400), ["a", "b"])
    y, weights = np.where(X.index < 300, 3 * X.a, -3 * X.a), 1.0 * (X.index < 300)
    explainer = LinearShapley(Ridge(1e-9)).set_output(transform="pandas")
    values = explainer.fit_transform(X, y, sample_weight=weights)
    assert values.index.equals(X.index)
    assert_allclose(values, explainer.transform(X), atol=0.3)
    assert np.corrcoef(values.a, X.a)[0, 1] > 0.99


def test_a_trained_model_feeds_a_later_step_only_if_it_is_frozen():
    X, y = PEOPLE[["income"]], PEOPLE.income
    model = Ridge().fit(X, y)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        make_pipeline(LinearShapley(model), Ridge()).fit(X, y)
    frozen = LinearShapley(FrozenEstimator(model)).fit_transform(X, y)
    assert_allclose(frozen, LinearShapley(model).fit_transform(X))


@pytest.mark.parametrize("kind", [AutoShapley, KernelShapley, PathDependentTreeShapley])
def test_a_stored_explainer_holds_no_index(kind):
    X = PEOPLE[["income"]].set_axis(pd.MultiIndex.from_arrays([NAMES, PEOPLE.home]))
    assert not held(kind(DecisionTreeRegressor(max_depth=2).fit(X, X.income)).fit(X[:50]), NAMES)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_stored_explainer_holds_nothing_of_the_rows_left_out(library):
    module, X = pytest.importorskip(library), PEOPLE.astype({"mail": "category"})
    if library != "pandas":
        X = pytest.importorskip("pyarrow").table(X)
        X = module.from_arrow(X) if library == "polars" else X
    explainer = ExactShapley(income_of).fit(X[:5])
    assert not held(explainer, [*NAMES[5:], *PEOPLE.income.to_numpy()[5:]])
    found = pickle.loads(pickle.dumps(explainer)).explain(X[100:102]).values[:, 0]
    assert_allclose(found, PEOPLE.income[100:102] - PEOPLE.income[:5].mean())


def income_of(X):
    return np.asarray(X["income"], dtype=float)


def test_unused_categories_stay_where_the_model_reads_their_codes():
    X = pd.DataFrame({"k": pd.Categorical(list("abcd"))})
    explainer = ExactShapley(lambda X: X.k.cat.codes).fit(X[2:3])
    assert_allclose(explainer.transform(X)[:, 0], [-2, -1, 0, 1])


def test_a_stored_path_dependent_explainer_holds_no_row():
    model = encoded(HistGradientBoostingRegressor(max_iter=5))
    explainer = PathDependentTreeShapley(model).fit(PEOPLE)
    assert not held(explainer, [*NAMES, *PEOPLE.income.to_numpy()])
    loaded = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(explainer))))
    assert_allclose(loaded.transform(PEOPLE), explainer.transform(PEOPLE))
    assert_allclose(loaded.feature_importances_, explainer.feature_importances_)
