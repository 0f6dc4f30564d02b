"""Makes the pickles in ``stored/``: ``python -m tests.package.storing``, once per state version.

Existing files are never rewritten: they stand for what users have stored.
"""

import pickle
from inspect import signature
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import skshapley
from skshapley.utils.persistence import STATE_VERSION
from tests.package.public import ESTIMATORS, model_for, small

FOLDER = Path(__file__).with_name("stored")
X = np.arange(90.0).reshape(30, 3) ** 2 % 7
y = X[:, 0] * X[:, 1] + X[:, 2]
WIDE = np.sin(np.arange(1440.0) ** 2).reshape(120, 12)
LOANS = pd.DataFrame(
    {"home": ["rent", "own", None] * 10, "job": pd.Categorical(["a", "b"] * 15), "debt": y},
    index=range(100, 130),
)
SAMPLERS = [
    f"{name}Shapley" for name in ("Kernel", "Permutation", "Semivalue", "Multilinear", "SGD")
]
_READS_THE_MODEL = ("Linear", "Interventional", "PathDependent", "Additive", "ProductKernel")
_READS_THE_MODEL += ("Deep", "DASP", "Gradient")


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


def tangled(X):
    """A model that no sampler gets right by luck."""
    return np.tanh(X[:, :4].sum(axis=1)) * np.cos(X[:, 2:].sum(axis=1))


def loans_pipeline(name):
    encode = make_column_transformer((OneHotEncoder(), ["home", "job"]), remainder="passthrough")
    model = Ridge() if name.startswith("Linear") else DecisionTreeRegressor(random_state=0)
    return make_pipeline(encode, model).fit(LOANS, y + 9 * (LOANS["home"] == "own"))


class Storer(pickle.Pickler):
    """Leaves out scikit-learn's models, whose pickles depend on its version."""

    def persistent_id(self, obj):
        if isinstance(obj, DummyRegressor):  # of a selector that kept nothing
            return "constant"
        return (
            "model" if type(obj).__module__.startswith("sklearn.") and hasattr(obj, "fit") else None
        )


class Loader(pickle.Unpickler):
    """Puts an equal model, trained now, in the place of one that was left out."""

    def __init__(self, file, name):
        super().__init__(file)
        self.name, _, self.case = name.partition("-")

    def persistent_load(self, pid):
        if pid == "constant":
            return DummyRegressor().fit(X, y)
        if self.case == "head":
            return on_a_log_scale()
        if self.case == "text":
            return loans_pipeline(self.name)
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


def sampling(name, removal):
    """A sampler whose budget is far too small to enumerate, so that its seed matters."""
    kind = getattr(skshapley, name)
    return kind(tangled, removal=removal, budget=600, random_state=0).fit(WIDE)


def with_text(name):
    return getattr(skshapley, name)(loans_pipeline(name)).fit(LOANS)


def results(estimator, rows):
    methods = [name for name in ("explain", "transform", "predict") if hasattr(estimator, name)]
    return {"estimator": estimator} | {name: getattr(estimator, name)(rows) for name in methods}


def grouped_explanation():
    def model(X):
        return np.column_stack([X["debt"] * (X["home"] == "own"), X["debt"] + (X["job"] == "a")])

    explainer = skshapley.ExactShapley(model, feature_groups={"life": ["home", "job"]})
    return {"explain": explainer.fit(LOANS).explain(LOANS[:3])}


def lengths(texts):
    return np.array([len(text) ** 2 for text in texts], dtype=float)


def brightness(images):
    return images.sum(axis=(1, 2)) ** 2


INPUTS = {"TextShapley": ["a bb ccc", "no"], "ImageShapley": np.arange(32.0).reshape(2, 4, 4)}


def ragged(name):
    own = (
        {"estimator": lengths}
        if name == "TextShapley"
        else {"estimator": brightness, "segments": 4}
    )
    explainer = getattr(skshapley, name)(**own, random_state=0).fit()
    return {"estimator": explainer, "explain": explainer.explain(INPUTS[name])}


def on_a_log_scale():
    model = TransformedTargetRegressor(
        DecisionTreeRegressor(random_state=0), func=np.log, inverse_func=np.exp
    )
    return model.fit(WIDE, np.exp(tangled(WIDE)))


def beyond_a_link():
    explainer = skshapley.InterventionalTreeShapley(
        on_a_log_scale(), response="predict", budget=64, random_state=0
    )
    return explainer.fit(WIDE)


def diagnoses():
    explainer = skshapley.ExactShapley(Products()).fit(X, y)
    return {
        "loss": explainer.explain_loss(X[:3], y[:3] + 1, loss="squared_error"),
        "difference": skshapley.explain_difference(explainer, X[:10], X[10:]),
    }


def contents():
    """The name of each file, and the function that makes what it holds."""
    for kind in ESTIMATORS:
        yield kind.__name__, lambda kind=kind: results(fitted(kind), X[:3])
    for name, removal in product(SAMPLERS, ("marginal", "baseline")):
        yield f"{name}-{removal}", lambda n=name, r=removal: results(sampling(n, r), WIDE[:3])
    for name in ("LinearShapley", "InterventionalTreeShapley", "AutoShapley", "KernelShapley"):
        yield f"{name}-text", lambda name=name: results(with_text(name), LOANS[:3])
    yield "Explanation-groups", grouped_explanation
    for name in INPUTS:
        yield f"{name}-ragged", lambda name=name: ragged(name)
    yield "InterventionalTreeShapley-head", lambda: results(beyond_a_link(), WIDE[:3])
    yield "Difference-diagnoses", diagnoses


def main():
    for name, make in contents():
        path = FOLDER / f"{name}.v{STATE_VERSION}.pkl"
        if not path.exists():
            stored = make()
            with path.open("wb") as file:
                Storer(file, protocol=4).dump(stored)


if __name__ == "__main__":
    from tests.package import storing  # so that pickles name this module, not __main__

    storing.main()
