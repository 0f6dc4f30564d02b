"""Every shortcut takes any removal that only chooses reference rows, and no other."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    LinearShapley,
    UnsupportedModelError,
)
from skshapley.removal import Marginal
from skshapley.utils import persistence
from tests.oracles import marginal_shapley

X = np.random.default_rng(0).normal(size=(12, 3))
y = 3 * X[:, 0] + X[:, 1] * X[:, 2]
TREE, LINE = DecisionTreeRegressor(max_depth=3, random_state=0).fit(X, y), Ridge().fit(X, y)


class LowestPrediction(Marginal):
    def references(self, problem):
        lowest = problem.response.predict(problem.background)[:, 0].argmin()
        return problem.background.take(np.array([lowest])), np.ones(1)


class OwnGames(Marginal):
    def games(self, problem):
        return LowestPrediction().games(problem)


@pytest.mark.parametrize(
    "kind, model", [(LinearShapley, LINE), (AutoShapley, TREE), (InterventionalTreeShapley, TREE)]
)
def test_a_removal_of_the_users_own_that_chooses_rows(kind, model):
    expected = marginal_shapley(model.predict, X, X[[model.predict(X).argmin()]])
    assert_allclose(
        kind(model, removal=LowestPrediction()).fit(X).transform(X), expected, atol=1e-9
    )


def test_a_subclass_with_games_of_its_own_gets_no_shortcut():
    assert type(AutoShapley(TREE, removal=OwnGames()).fit(X).explainer_) is ExactShapley
    with pytest.raises(UnsupportedModelError, match="OwnGames"):
        LinearShapley(LINE, removal=OwnGames()).fit(X)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_importances_against_a_baseline_average_over_the_background(version, monkeypatch):
    explainer = AutoShapley(TREE, removal="baseline").fit(X)
    if version < 3:  # the tree explainer had no removal, and was handed the reference rows
        tree = explainer.explainer_
        references = vars(tree).pop("removal_").reference_, np.ones(1)
        del tree.removal, tree._fit_params["removal"]
        old = {"_references": references}
        if version == 1:
            old = dict(zip(["_background", "_weights"], references, strict=True))
        vars(tree).update(old)
    with monkeypatch.context() as earlier:
        earlier.setattr(persistence, "STATE_VERSION", version)
        stored = pickle.dumps(explainer)
    explainer = pickle.loads(stored)
    expected = np.abs(marginal_shapley(TREE.predict, X, X.mean(axis=0)[None])).mean(axis=0)
    assert_allclose(explainer.feature_importances_, expected, atol=1e-9)
    assert_allclose(explainer.explainer_.feature_importances_, expected, atol=1e-9)
