"""Explanations with known numbers, and tables with every kind of column."""

import numpy as np
import pandas as pd

from skshapley import Explanation

ODD = pd.DataFrame(
    {
        "text": ["$a$", None, "b", "b"],
        "ordered": pd.Categorical(["low", "high", None, "low"], ["low", "high"], ordered=True),
        "count": pd.array([1, None, 3, 4], dtype="Int64"),
        "flag": pd.array([True, None, False, True], dtype="boolean"),
        "day": pd.to_datetime(["2020-01-01", None, "2021-05-01", "2020-03-01"], utc=True),
        "wait": pd.to_timedelta([1, None, 2, 9], "D"),
        "ratio": [np.inf, np.nan, -np.inf, 2],
        "nothing": np.nan,
        "mixed": ["a", None, 3, (1, 2)],
    }
).set_axis(["$w$", "x", "y", "z"])


def made_up(data, outputs=None, error=0.0, names=None):
    """Random values that grow with the feature's position."""
    n, d = data.shape
    values = np.random.default_rng(0).normal(size=(n, d, len(outputs or [0])))
    values *= 2.0 ** (8 * np.arange(d) / d)[:, None]
    values = values if outputs else values[..., 0]
    return Explanation(
        values=values,
        base_values=np.full(values.sum(axis=1).shape, 5.0),
        predictions=5 + values.sum(axis=1),
        std_errors=None if error is None else np.full(values.shape, error),
        data=data,
        feature_names=names or list(getattr(data, "columns", map(str, range(d)))),
        output_names=outputs,
        response="log_odds",
        n_evaluations=np.zeros(n, dtype=int),
    )


def numbers(n=12, names="abc"):
    return pd.DataFrame(np.random.default_rng(1).normal(size=(n, len(names))), columns=list(names))
