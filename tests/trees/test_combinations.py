"""CatBoost's counters on several columns, against enumeration of the model's own output."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skshapley import AutoShapley, InterventionalTreeShapley, PathDependentTreeShapley
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import as_table
from skshapley.trees.catboost import engine as games
from skshapley.trees.catboost.engine import CombinationGames, scorer
from skshapley.trees.readers import read_trees
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables, shapley_of_table
from tests.trees import zoo
from tests.trees.walker import assert_read_exactly

LABELS = ["city", "shop", "flag"]
MEAN = "BinarizedTargetMeanValue:TargetBorderCount=3"
SETTINGS = {
    "regression": {},
    "nan_max": {"nan_mode": "Max"},
    "classes": {"loss_function": "MultiClass"},
    "two_classes": {"loss_function": "Logloss"},
    "borders": {"combinations_ctr": ["Borders:TargetBorderCount=3:Prior=0.3"]},
    "buckets": {"combinations_ctr": ["Buckets:TargetBorderCount=2"]},
    "means": {"combinations_ctr": [MEAN], "simple_ctr": [MEAN]},
    "frequencies": {"combinations_ctr": ["Counter"]},
    "deep": {"depth": 9, "iterations": 4},
}


def sales(n_rows, seed, n_shops=5):
    rng = np.random.default_rng(seed)
    city, shop, flag = (rng.integers(n, size=n_rows) for n in (4, n_shops, 2))
    price, size = rng.normal(size=(2, n_rows))
    price[rng.random(n_rows) < 0.2], size[::9] = np.nan, -np.inf
    y = np.sin(city * shop) + np.cos(3 * city) * (price > 0) + flag * (shop % 2) + (size > 0)
    columns = {"price": price, "city": np.array(zoo.WORDS, object)[city], "size": size}
    return pd.DataFrame({**columns, "shop": shop - 2, "flag": flag > 0}), y


ROWS, REFERENCES = sales(4, 1, n_shops=8)[0], sales(9, 2, n_shops=8)[0]  # with unseen shops
WEIGHTS = np.arange(1, 10) / 45


@cache
def trained(name):
    zoo.require("catboost")
    settings = {"iterations": 25, "depth": 5, "max_ctr_complexity": 4} | SETTINGS[name]
    X, y = sales(400, 0)
    cuts = {"classes": (0.3, 0.6), "two_classes": (0.5,)}.get(name)
    model = zoo._cb("CatBoostClassifier" if cuts else "CatBoostRegressor", **settings)
    return model.fit(X, zoo._classes(y, *cuts) if cuts else y, cat_features=LABELS)


def combinations_of(name):
    return read_trees(trained(name), as_table(REFERENCES)).combinations


def games_of(combinations, player_of):
    references = as_table(REFERENCES)
    return CombinationGames(combinations, player_of, max(player_of) + 1, references, WEIGHTS)


@pytest.mark.parametrize("name", SETTINGS)
def test_trees_add_up_to_the_models_output(name):
    assert assert_read_exactly(trained(name), sales(500, 3, n_shops=8)[0]).combinations


@pytest.mark.parametrize(
    "player_of", [[0, 1, 2, 3, 4], [1, 0, 1, 2, 0], [0] * 5], ids=["columns", "groups", "one"]
)
@pytest.mark.parametrize("name", ["regression", "classes", "deep"])
def test_values_and_interactions_match_enumeration(name, player_of):
    combinations, player_of = combinations_of(name), np.array(player_of)
    groups = [np.flatnonzero(player_of == player) for player in np.unique(player_of)]

    def predict(X):
        return combinations.predict(as_table(X))

    tables = list(marginal_tables(predict, ROWS, REFERENCES, WEIGHTS, groups))
    solved, rows = games_of(combinations, player_of), as_table(ROWS)
    assert_allclose(solved.mean, tables[0][0], atol=1e-13)
    assert_allclose(solved.values(rows), [*map(shapley_of_table, tables)], atol=1e-13)
    assert_allclose(solved.values(rows, True), [*map(interactions_of_table, tables)], atol=1e-13)


def test_pieces_change_nothing(monkeypatch):
    combinations, rows = combinations_of("classes"), as_table(ROWS)
    whole = games_of(combinations, np.arange(5)).values(rows)
    for name, size in {"_BLOCK_REFERENCES": 4, "_BLOCK_ROWS": 1, "_STEPS_PER_CALL": 1}.items():
        monkeypatch.setattr(games, name, size)
    assert_allclose(games_of(combinations, np.arange(5)).values(rows), whole, atol=1e-13)


def test_model_in_which_every_tree_has_a_combination():
    model = trained("regression").copy()
    for tree in range(model.tree_count_):
        one = model.copy()
        one.shrink(tree + 1, tree)
        if (trees := assert_read_exactly(one, REFERENCES)).combinations:
            assert not trees.value.any()
            return
    pytest.fail("No tree has a combination.")


@pytest.mark.parametrize("n_masks", [1, 3])
def test_scores_of_mixed_rows(n_masks):
    combinations, rows, references = combinations_of("classes"), *map(as_table, (ROWS, REFERENCES))
    rng = np.random.default_rng(0)
    mix = np.array([3, 0, 3]), rng.integers(9, size=3000), rng.random((n_masks, 3000, 5)) < 0.5
    expected = combinations.predict(as_table(rows.mixer(references)(*mix))).reshape(3, 3000, 3)
    assert_allclose(scorer(combinations, rows, references)(*mix), expected, atol=1e-13)


@pytest.mark.parametrize("name", ["regression", "classes"])
def test_explainer_matches_enumeration_of_the_model(name):
    model, groups = trained(name), {"goods": ["price", "size"]}
    explainer = InterventionalTreeShapley(model, feature_groups=groups, n_jobs=2)
    explainer = pickle.loads(pickle.dumps(explainer.fit(REFERENCES, sample_weight=WEIGHTS)))
    players = [[0, 2], [1], [3], [4]]
    tables = list(marginal_tables(zoo._cb_raw(model), ROWS, REFERENCES, WEIGHTS, players))
    assert_allclose(explainer.explain(ROWS).values, [*map(shapley_of_table, tables)], atol=1e-12)
    pairs = explainer.explain_interactions(ROWS).values
    assert_allclose(pairs, [*map(interactions_of_table, tables)], atol=1e-12)


def test_one_class_by_the_automatic_choice():
    model = trained("classes")
    explainer = AutoShapley(model, response="raw", target=1).fit(REFERENCES)
    expected = marginal_shapley(zoo._cb_raw(model), ROWS, REFERENCES)[..., 1]
    assert isinstance(explainer.explainer_, InterventionalTreeShapley)
    assert_allclose(explainer.transform(ROWS), expected, atol=1e-12)


def calibrated(model):
    X, y = sales(200, 4)
    return CalibratedClassifierCV(FrozenEstimator(model), cv=2).fit(X, zoo._classes(y, 0.5))


def after_a_step(model):
    doubling = FunctionTransformer(lambda X: X.assign(price=2 * X["price"]))
    return make_pipeline(doubling.fit(REFERENCES), model)


@pytest.mark.parametrize("wrap", [lambda model: model, calibrated, after_a_step])
def test_probabilities_match_enumeration(wrap):
    model = wrap(trained("two_classes"))
    explainer = InterventionalTreeShapley(model, response="probability").fit(REFERENCES)
    expected = marginal_shapley(model.predict_proba, ROWS, REFERENCES)[..., 1]
    assert_allclose(explainer.transform(ROWS), expected, atol=1e-9)


def test_path_dependent_values_are_refused():
    with pytest.raises(UnsupportedModelError, match=r"combinations.*max_ctr_complexity=1"):
        PathDependentTreeShapley(trained("regression")).fit(REFERENCES)
