"""The quick way to a model's output, which checks few rows, gives what ``predict`` does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from skshapley.models.quick_output import quick_output
from skshapley.models.response import resolve_response
from skshapley.tables import as_table

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "amount": np.where(RNG.random(200) < 0.1, np.nan, RNG.normal(size=200)),
        "share": RNG.random(200).astype(np.float32),
        "id": RNG.integers(2**40, 2**41, 200),
        "flag": RNG.random(200) < 0.5,
    }
)
LABELS = RNG.integers(3, size=200)


def both_outputs(model, frame):
    table = as_table(frame)
    response = resolve_response(model.fit(frame, LABELS), table, "raw", None, additive=True)
    return quick_output(response, table), response.predict(table)


@pytest.mark.parametrize(
    "model", [XGBClassifier(n_estimators=5), RandomForestClassifier(5, random_state=0)]
)
def test_it_equals_predict(model):
    np.testing.assert_allclose(*both_outputs(model, FRAME), rtol=1e-12)


def test_categories_are_left_to_the_library():
    frame = FRAME.assign(flag=pd.Categorical(RNG.choice([7, 3, 5], 200)))
    assert both_outputs(XGBClassifier(n_estimators=5, enable_categorical=True), frame)[0] is None
