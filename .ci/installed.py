"""The main job, run on an installed copy that has only its required dependencies."""

from importlib.resources import files

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skshapley

assert "site-packages" in skshapley.__file__
assert files("skshapley").joinpath("py.typed").is_file()

X, y = load_diabetes(return_X_y=True, as_frame=True)
model = make_pipeline(StandardScaler(), GradientBoostingRegressor(n_estimators=10)).fit(X, y)
for kind in (skshapley.InterventionalTreeShapley, skshapley.KernelShapley):
    explanation = kind(model).fit(X).explain(X[:3])
    assert np.allclose(explanation.values.sum(1) + explanation.base_values, model.predict(X[:3]))
