"""Makes the pickles in ``stored/``: ``python -m tests.package.storing``, once per state version.

Existing files are never rewritten: they stand for what users have stored.
"""

import pickle
from inspect import signature
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

import skshapley
from skshapley.utils.persistence import STATE_VERSION
from tests.package.public import ESTIMATORS, model_for, small

FOLDER = Path(__file__).with_name("stored")
X = np.arange(90.0).reshape(30, 3) ** 2 % 7
y = X[:, 0] * X[:, 1] + X[:, 2]
_READS_THE_MODEL = ("Linear", "Interventional", "PathDependent", "Deep", "DASP")


class Products(RegressorMixin, BaseEstimator):
    """Least squares on the columns and their product."""

    def fit(self, X, y, sample_weight=None):
        self.coef_ = np.linalg.lstsq(self._terms(X), y, rcond=None)[0]
        return self

    def predict(self, X):
        return self._terms(X) @ self.coef_

    def _terms(self, X):
        return np.column_stack([X, np.prod(X, axis=1)])


def redraw(X, mask, noise):
    return np.where(mask, X, noise)


class Storer(pickle.Pickler):
    """Leaves out scikit-learn's models, whose pickles depend on its version."""

    def persistent_id(self, obj):
        return (
            "model" if type(obj).__module__.startswith("sklearn.") and hasattr(obj, "fit") else None
        )


class Loader(pickle.Unpickler):
    """Puts an equal model, trained now, in the place of one that was left out."""

    def __init__(self, file, name):
        super().__init__(file)
        self.name = name

    def persistent_load(self, pid):
        return model_for(getattr(skshapley, self.name)).fit(X, y)


def fitted(kind):
    parameters = signature(kind).parameters
    if not hasattr(kind, "fit"):
        own = {"estimator": Products()} if "estimator" in parameters else {}
        own |= {"sampler": redraw} if "sampler" in parameters else {}
        return skshapley.ExactShapley(Products(), removal=small(kind, **own)).fit(X, y)
    options = {}
    if "explainer" in parameters:
        options["explainer"] = skshapley.ExactShapley(Products(), removal="baseline")
    if "estimator" in parameters and not kind.__name__.startswith(_READS_THE_MODEL):
        options["estimator"] = Products()
    labels = y > 8 if kind in (skshapley.KNNShapley, skshapley.ShapNetClassifier) else y
    return small(kind, **options).fit(X, labels)


def main():
    for kind in ESTIMATORS:
        path = FOLDER / f"{kind.__name__}.v{STATE_VERSION}.pkl"
        if path.exists():
            continue
        estimator = fitted(kind)
        stored = {"estimator": estimator}
        for method in ("explain", "transform", "predict"):
            if hasattr(estimator, method):
                stored[method] = getattr(estimator, method)(X[:3])
        with path.open("wb") as file:
            Storer(file, protocol=4).dump(stored)


if __name__ == "__main__":
    from tests.package import storing  # so that pickles name this module, not __main__

    storing.main()
