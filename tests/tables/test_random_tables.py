"""However a row travels, it has the same values, or an error names the column in the way.

Tables and pipelines are drawn from a seed. ``SKSHAPLEY_TABLE_SEEDS=500`` tries more of them.
"""

import io
import json
import os
import re
from itertools import product
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from skshapley import (
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PermutationShapley,
)

pl = pytest.importorskip("polars")
pytest.importorskip("pyarrow")

N_SEEDS = int(os.environ.get("SKSHAPLEY_TABLE_SEEDS", "5"))
KINDS = [LinearShapley, InterventionalTreeShapley, ExactShapley, KernelShapley, PermutationShapley]
N_ROWS, N_BACKGROUND, N_EXPLAINED = 30, 6, 3


def scaled():
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())


def one_hot():
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False)


def ordinal():
    return OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )


def imputed():
    return make_pipeline(SimpleImputer(strategy="constant", fill_value="none"), one_hot())


def as_text():
    return make_pipeline(FunctionTransformer(lambda part: part.astype(str)), one_hot())


def as_floats():
    return make_pipeline(FunctionTransformer(lambda part: part.astype(float)), scaled())


def time_part(name):
    def read(part):
        return getattr(pd.to_datetime(part.iloc[:, 0]).dt, name).to_frame()

    return lambda: make_pipeline(FunctionTransformer(read), scaled())


TIMES = pd.date_range("2024-03-30", periods=4, freq="17h")
LABELS = [one_hot, ordinal, as_text]
# The cells to draw from, their dtype, the steps that may read them, and a cell that training lacks.
COLUMNS = {
    "float": ([0.1, 1.0, 2.0, np.nan], float, [scaled, one_hot, as_text], 7.5),
    "float32": ([0.1, 1.0, 2.0], "float32", [scaled], np.nan),
    "int": ([1, 2, 30], int, [scaled, *LABELS], np.nan),
    "int8": ([1, 2, 30], "int8", [scaled, *LABELS], 300),
    "large": ([2**60, 2**60 + 1, 5], int, LABELS, np.nan),
    "nullable": ([1, 2, None], "Int64", [as_floats, as_text], 9),
    "bool": ([True, False], bool, [as_floats, one_hot, as_text], None),
    "maybe": ([True, False, None], object, [as_floats, *LABELS], None),
    "text": (["a", "b", "é", np.nan], object, [imputed, *LABELS], "new"),
    "none": (["a", "b", None], object, LABELS, "new"),
    "both": (["a", None, np.nan], object, [one_hot], "new"),
    "str": (["a", "b", "c"], "str", [imputed, *LABELS], np.nan),
    "codes": (["1", "02", "2", "x"], object, LABELS, "7"),
    "category": (["a", "b", "c", None], "category", LABELS, "new"),
    "levels": ([1, 2, 3], "category", LABELS, 4),
    "time": (TIMES, None, [time_part("hour"), time_part("day")], pd.NaT),
    "zoned": (TIMES.tz_localize("Europe/Oslo"), None, [time_part("hour")], pd.NaT),
    "date": (TIMES.date, object, [time_part("day"), one_hot, as_text], None),
}


def through(write, read):
    def travel(X):
        file = io.BytesIO()
        write(X, file, index=False)
        return read(io.BytesIO(file.getvalue()))

    return travel


ROUTES = {
    "pandas": lambda X: X,
    "dicts": lambda X: X.to_dict("records"),
    "json": lambda X: json.loads(X.to_json(orient="records", date_format="iso")),
    "csv": through(pd.DataFrame.to_csv, pd.read_csv),
    "parquet": through(pd.DataFrame.to_parquet, pd.read_parquet),
    "nullable": lambda X: X.convert_dtypes(),
    "polars": pl.from_pandas,
    "polars csv": through(
        pd.DataFrame.to_csv, lambda file: pl.read_csv(file, try_parse_dates=True)
    ),
    "arrow parquet": through(
        pd.DataFrame.to_parquet, lambda file: pd.read_parquet(file, dtype_backend="pyarrow")
    ),
}


def draw(rng):
    """A table, its fitted preprocessing, and a row with one cell that the table lacks."""
    names = rng.choice(list(COLUMNS), 3, replace=False).tolist()
    columns, steps = {}, []
    for name in names:
        cells, dtype, readers, _ = COLUMNS[name]
        drawn = [*range(len(cells)), *rng.integers(len(cells), size=N_ROWS - len(cells))]
        columns[name] = pd.Series([cells[i] for i in drawn], dtype=dtype)
        steps.append((readers[rng.integers(len(readers))](), [name]))
    X = pd.DataFrame(columns)
    return (
        X,
        make_column_transformer(*steps),
        X[-1:].to_dict("records")[0] | {names[0]: COLUMNS[names[0]][3]},
    )


def enumerated(predict, background, rows):
    """Shapley values from their definition, with every column in its own dtype."""
    pool, d = pd.concat([background, rows], ignore_index=True), background.shape[1]
    masks = np.array(list(product([0, 1], repeat=d)))
    row, mask, other = np.indices((len(rows), len(masks), len(background))).reshape(3, -1)
    sources = np.where(masks[mask], len(background) + row[:, None], other[:, None])
    mixed = pd.concat(
        [pool[name].take(sources[:, j]).reset_index(drop=True) for j, name in enumerate(pool)],
        axis=1,
    )
    worth = predict(mixed).reshape(len(rows), len(masks), -1).mean(axis=2)
    weights = [[(2 * m - 1) / (d * comb(d - 1, sum(ms) - m)) for m in ms] for ms in masks]
    return worth @ np.array(weights)


def values_or_refusal(explainer, rows, names):
    try:
        return explainer.explain(rows).values
    except ValueError as error:
        assert re.match(f"Column '({'|'.join(names)})'", str(error)), error
        return None


@pytest.mark.parametrize("seed", range(N_SEEDS))
def test_a_row_has_the_same_values_however_it_travels(seed):
    rng = np.random.default_rng(seed)
    X, preprocess, odd_row = draw(rng)
    kind = KINDS[seed % len(KINDS)]
    last = Ridge() if kind is LinearShapley else ExtraTreesRegressor(2, random_state=0)
    model = make_pipeline(preprocess, last).fit(X, rng.normal(size=N_ROWS))
    background, rows = X[:N_BACKGROUND], X[-N_EXPLAINED:]
    explainer, expected = kind(model).fit(background), enumerated(model.predict, background, rows)
    assert_allclose(explainer.transform(rows[::-1])[::-1], expected, atol=1e-6)

    with_odd_row = pd.concat([rows, pd.DataFrame([odd_row]).astype(X.dtypes[1:])])
    for route, travel in ROUTES.items():
        if "both" in X and route == "parquet":  # which turns NaN into None, a label of its own
            continue
        for batch in (rows[:1], rows, with_odd_row):
            found = values_or_refusal(explainer, travel(batch), X.columns)
            if found is not None:
                assert_allclose(
                    found[:N_EXPLAINED], expected[: len(batch)], atol=1e-6, err_msg=route
                )
            else:
                assert batch is with_odd_row or route != "pandas", route
