import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skshapley import ExactShapley

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 2))
y = X[:, 0] ** 3 + rng.normal(size=40)
WEIGHTS = np.arange(1.0, 41)


def trained_by_explainer(model, weights=WEIGHTS):
    return ExactShapley(model).fit(X, y, sample_weight=weights).estimator_


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(FunctionTransformer(), model),
        TransformedTargetRegressor,
    ],
)
@pytest.mark.parametrize("wanted", [False, True])
def test_a_request_for_weights_is_followed(wrap, wanted):
    with config_context(enable_metadata_routing=True):
        trained = trained_by_explainer(wrap(Ridge().set_fit_request(sample_weight=wanted)))
    expected = Ridge().fit(X, y, sample_weight=WEIGHTS if wanted else None)
    assert_allclose(trained.predict(X), expected.predict(X))


class TakesKeywords(Ridge):
    def fit(self, X, y, **params):
        return super().fit(X, y, **params)


@pytest.mark.parametrize(
    "model",
    [
        TakesKeywords(),
        TransformedTargetRegressor(Ridge()),
        TransformedTargetRegressor(make_pipeline(FunctionTransformer(), Ridge())),
    ],
)
def test_weights_pass_through_keywords(model):
    expected = Ridge().fit(X, y, sample_weight=WEIGHTS).predict(X)
    assert_allclose(trained_by_explainer(model).predict(X), expected)


def test_weights_that_nothing_takes_are_refused():
    with pytest.raises(ValueError, match=r"KNeighborsRegressor\.fit takes none"):
        trained_by_explainer(TransformedTargetRegressor(KNeighborsRegressor()))


class Network:
    """Like a Keras model: it has fit, but no get_params and no attribute ending in "_"."""

    def fit(self, X, y):
        raise AssertionError("A trained network must not be trained again.")

    def predict(self, X):
        return X @ [[1.0], [-2.0]]


def test_a_model_that_cannot_be_cloned_is_used_as_it_is():
    explainer = clone(ExactShapley(Network()))
    assert_allclose(explainer.fit(X).transform(X), (X - X.mean(axis=0)) * [1, -2])
    with pytest.warns(UserWarning, match="ignores y"):
        explainer.fit(X, y)


class Doubles(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


@pytest.mark.parametrize("step", [StandardScaler(), make_union(StandardScaler())])
def test_a_pipeline_is_untrained_while_a_step_is(step):
    pipeline = make_pipeline(step, Ridge().fit(X, y))
    with pytest.raises(NotFittedError, match=f"step '{pipeline.steps[0][0]}'"):
        ExactShapley(pipeline).fit(X)
    expected = clone(pipeline).fit(X, y).predict(X)
    assert_allclose(trained_by_explainer(pipeline, None).predict(X), expected)


@pytest.mark.parametrize("step", [Doubles(), make_union(Doubles()), "passthrough"])
def test_a_step_with_nothing_to_learn_leaves_a_pipeline_trained(step):
    pipeline = make_pipeline(step, Ridge()).fit(X, y)
    assert_allclose(ExactShapley(pipeline).fit(X).explain(X).predictions, pipeline.predict(X))


def test_a_nested_lightgbm_booster_keeps_its_best_iteration():
    lightgbm = pytest.importorskip("lightgbm")
    inner = lightgbm.LGBMClassifier(n_estimators=9, min_child_samples=2, verbose=-1).fit(X, y > 0)
    inner.booster_.best_iteration = 2
    model = CalibratedClassifierCV(FrozenEstimator(inner), cv=2).fit(X, y > 0)
    found = ExactShapley(model).fit(X[:5]).explain(X).predictions
    assert_allclose(found, model.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: make_pipeline(FunctionTransformer(), model),
        lambda model: GridSearchCV(model, {"depth": [2]}, cv=2),
    ],
)
def test_catboost_with_lists_among_its_parameters_is_cloned(wrap):
    catboost = pytest.importorskip("catboost")
    frame = pd.DataFrame({"size": X[:, 0], "side": np.where(X[:, 1] > 0, "left", "right")})
    options = {"iterations": 3, "depth": 2, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(cat_features=["side"], thread_count=1, **options)
    explainer = pickle.loads(pickle.dumps(clone(ExactShapley(wrap(model))).fit(frame, y)))
    assert not model.is_fitted()
    assert "__sklearn_clone__" not in vars(model)
    assert_allclose(explainer.explain(frame).predictions, model.fit(frame, y).predict(frame))
