"""Two models with few enough features to enumerate, for interactions.py and hierarchies.py."""

import numpy as np
from convergence_problems import boosted, load, table_of
from xgboost import XGBClassifier


def problems():
    table = table_of("modeldata", "credit_data").dropna()
    y = table.pop("Status") == "bad"
    for column in table.select_dtypes(exclude="number"):
        table[column] = table[column].factorize(sort=True)[0]
    return [boosted("XGBoost, credit_data", XGBClassifier, table, y), load("mlp")]


def rows_and_background(problem, n_rows, n_background):
    """One baseline is the mean row."""
    X = np.random.default_rng(0).permutation(problem.X)
    return X[:n_rows], X[-n_background:] if n_background > 1 else X.mean(axis=0, keepdims=True)
