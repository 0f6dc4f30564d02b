"""Everything public, found by discovery, and a small instance of every estimator."""

import pickletools
from importlib.util import find_spec
from inspect import isclass, signature

import pytest
from sklearn.base import BaseEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

import skshapley
import skshapley.games
import skshapley.removal
from skshapley.explainers.base.explainer import BaseExplainer

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (skshapley, skshapley.games, skshapley.removal)
    for name in module.__all__
}
RAGGED = [skshapley.TextShapley, skshapley.ImageShapley]  # they take no table
ESTIMATORS = [
    o for o in PUBLIC.values() if isclass(o) and issubclass(o, BaseEstimator) and o not in RAGGED
]
EXPLAINERS = [kind for kind in ESTIMATORS if issubclass(kind, BaseExplainer)]

_NEED_TORCH = {"FastShapley", "ShapNetRegressor", "ShapNetClassifier", "ConditionalAutoencoder"}
_SMALL = {"max_epochs": 1, "hidden_layer_sizes": (4,), "n_masks": 2, "max_iter": 2, "cv": 2}


def skip_without_torch(name):
    if name in _NEED_TORCH and find_spec("torch") is None:
        pytest.skip("needs the torch extra")


def model_for(kind):
    """An untrained, seeded model that this estimator can take."""
    if kind is skshapley.AdditiveShapley:
        return KernelRidge(kernel="poly")
    if kind is skshapley.ProductKernelShapley:
        return KernelRidge(kernel="rbf")
    if kind.__name__.endswith("TreeShapley"):
        return DecisionTreeRegressor(max_depth=4, random_state=0)
    if kind.__name__ in ("DeepShapley", "DASPShapley", "GradientShapley"):
        return MLPRegressor(hidden_layer_sizes=(3,), solver="lbfgs", max_iter=3, random_state=0)
    return LogisticRegression() if kind.__name__ == "DataShapley" else Ridge()


def small(kind, **options):
    """An instance with settings that make it quick."""
    names = signature(kind).parameters
    quick = _SMALL | {"random_state": 0, "removal": "marginal", "estimator": model_for(kind)}
    if kind is skshapley.ShapleyRFECV:
        quick |= {"importance": "mean_abs", "step": 0.5}
    quick["explainer"] = skshapley.LinearShapley(Ridge())
    return kind(**{name: value for name, value in quick.items() if name in names} | options)


def names_in(stored):
    """The package's own paths that a pickle holds."""
    texts = {value for _, value, _ in pickletools.genops(stored) if isinstance(value, str)}
    return {text.replace(":", ".") for text in texts if text.startswith("skshapley")}
