"""Every shortcut takes any removal that only chooses reference rows, and no other."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from skshapley import AutoShapley, ExactShapley, LinearShapley, UnsupportedModelError
from skshapley.removal import Marginal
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


@pytest.mark.parametrize("kind, model", [(LinearShapley, LINE), (AutoShapley, TREE)])
def test_a_removal_of_the_users_own_that_chooses_rows(kind, model):
    expected = marginal_shapley(model.predict, X, X[[model.predict(X).argmin()]])
    assert_allclose(
        kind(model, removal=LowestPrediction()).fit(X).transform(X), expected, atol=1e-9
    )


def test_a_subclass_with_games_of_its_own_gets_no_shortcut():
    assert type(AutoShapley(TREE, removal=OwnGames()).fit(X).explainer_) is ExactShapley
    with pytest.raises(UnsupportedModelError, match="OwnGames"):
        LinearShapley(LINE, removal=OwnGames()).fit(X)


@pytest.mark.parametrize("as_version_1", [False, True])
def test_importances_against_a_baseline_average_over_the_background(as_version_1):
    explainer = AutoShapley(TREE, removal="baseline").fit(X)
    if as_version_1:
        tree = explainer.explainer_
        tree._background, tree._weights = vars(tree).pop("_references")
    explainer = pickle.loads(pickle.dumps(explainer))
    expected = np.abs(marginal_shapley(TREE.predict, X, X.mean(axis=0)[None])).mean(axis=0)
    assert_allclose(explainer.feature_importances_, expected, atol=1e-9)
    assert_allclose(explainer.explainer_.feature_importances_, expected, atol=1e-9)
