"""The calls in the table of all methods run."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import skshapley
from skshapley import games

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
CALLS = re.findall(r"\| `([^`]+)` \| [^|]+ \|$", PAGE.partition("\n## ")[0], flags=re.MULTILINE)
X = np.random.default_rng(0).integers(3, size=(40, 3)).astype(float)
Y = (X.sum(axis=1) > 3).astype(int)
RAGGED_INPUTS = {"TextShapley": ["a bb ccc"], "ImageShapley": np.eye(3)[None, :1]}


def test_every_row_of_the_table_has_a_call():
    assert len(CALLS) == PAGE.partition("\n## ")[0].count("\n| ") - 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS)
def test_call_runs(call):
    name = call.partition("(")[0]
    if name.startswith(("Fast", "ShapNet")) and not find_spec("torch"):
        pytest.skip("needs PyTorch")
    names = {
        "model": Ridge(),
        "linear": Ridge(),
        "machine": SVR(),
        "trees": DecisionTreeRegressor(),
        "boosted": GradientBoostingClassifier(n_estimators=3),
        "texts_model": lambda texts: [len(text) for text in texts],
        "images_model": lambda images: images.sum(axis=(1, 2)),
        "network": MLPRegressor(hidden_layer_sizes=(4,), max_iter=5),
        "games": games,
        "x": [1, 2, 3],
        "baseline": 0,
        "v": lambda S: S.sum(axis=1),
        "times": [1, 1, 2],
    }
    made = eval(call, names | ({} if "." in name else {name: getattr(skshapley, name)}))
    if name.startswith("games."):
        values = made.values
    elif name in ("DataShapley", "KNNShapley"):
        values = made.fit(X[:3], [0, 1, 0], X_val=X, y_val=Y).values_
    elif name == "SAGE":
        values = made.set_params(validation_fraction=0.5).fit(X, Y).importances_
    elif name in RAGGED_INPUTS:
        values = made.fit().explain(RAGGED_INPUTS[name])[0].values
    else:
        made.set_params(**{"max_epochs": 1} if hasattr(made, "max_epochs") else {})
        values = made.fit(X, Y).explain(X[:1]).values[0]
    assert_array_equal(np.isfinite(values), [True] * 3)
