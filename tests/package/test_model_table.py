"""The manual's table of scikit-learn's predictors says what ``AutoShapley`` does with each."""

import re
from fnmatch import fnmatch
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import all_estimators, get_tags

from skshapley import AutoShapley, ExactShapley

PAGE = (Path(__file__).parents[2] / "docs" / "supported-models.md").read_text(encoding="utf-8")
TABLE = PAGE.partition("## scikit-learn's predictors")[2].partition("\n## ")[0]
ROWS = [
    (explainer or "LinearShapley", re.findall(r"`([\w.*]+)`", names))  # wrappers get linear models
    for explainer, names in re.findall(r"^\| (?:`(\w+)`)?.*?\| (.*) \|$", TABLE, flags=re.MULTILINE)
]
X = np.random.default_rng(0).integers(1, 4, size=(60, 3)) + np.linspace(0, 0.9, 60)[:, None]
Y = X[:, 0] * X[:, 1] + X[:, 2]
# The first two are whatever they hold, and the last takes one column.
KINDS = {
    name: kind
    for name, kind in all_estimators()
    if any(hasattr(kind, method) for method in ("predict", "predict_proba"))
    and name not in ("Pipeline", "FrozenEstimator", "IsotonicRegression")
}
_SETTINGS = {
    **dict.fromkeys(("n_estimators", "cv", "n_clusters"), 2),
    "param_grid": {"tol": [1e-4]},
    "param_distributions": {"tol": [1e-4]},
    "radius": 9.0,
    "novelty": True,
    "random_state": 0,
}


def trained(kind):
    """With its default kernel, loss and members; around a linear model if it needs one."""
    parameters = signature(kind).parameters
    settings = {name: value for name, value in _SETTINGS.items() if name in parameters}
    inner = Ridge() if "Regress" in kind.__name__ else LogisticRegression()
    for name in {"estimator", "estimators", "base_estimator"} & set(parameters):
        if parameters[name].default is parameters[name].empty or (
            name == "estimator" and kind.__name__.endswith(("Chain", "TrainingClassifier"))
        ):
            settings[name] = [("only", inner)] if name == "estimators" else inner
    model = kind(**settings)
    y = (np.median(Y) < Y).astype(int) if is_classifier(model) or "RFE" in kind.__name__ else Y
    is_wide = not get_tags(model).target_tags.single_output or kind.__name__.startswith(
        ("CCA", "PLSC")
    )
    return model.fit(X, np.c_[y, y[::-1]] if is_wide else y)


def listed(kind):
    """The explainer in the first row that names the class, or its module."""
    module = kind.__module__.split(".")[1]
    for explainer, names in ROWS:
        if any(fnmatch(kind.__name__, name) or name == f"sklearn.{module}" for name in names):
            return explainer
    return "ExactShapley"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", KINDS)
def test_each_predictor_is_explained_as_listed(name):
    explainer = AutoShapley(trained(KINDS[name])).fit(X[:8])
    assert type(explainer.explainer_).__name__ == listed(KINDS[name])
    found = explainer.explain(X[8:10])
    truth = ExactShapley(explainer.estimator_, response=found.response).fit(X[:8]).explain(X[8:10])
    assert_allclose(found.values, truth.values, atol=1e-6)
