"""Imputers that read other columns, which mix nothing in a row without gaps.

The map is made with a ``SimpleImputer`` in the place of each. It then holds for every mixture of
two complete rows, and only pairs with an incomplete one need more work.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer

from skshapley.models.steps import is_stock, run_step, transformed
from skshapley.tables import Table, as_table
from skshapley.utils.typing import Array


class Imputation(NamedTuple):
    """Where such an imputer looks for gaps."""

    steps: list[Any]  # that lead to it
    columns: Array  # of their output, without those that it drops
    marker: float
    follows_doubt: bool  # whether those steps might make a gap from two complete rows

    def finds_gaps(self, rows: Table) -> Array:
        cells = transformed(self.steps, rows).to_float(self.columns)
        return (np.isnan(cells) | (cells == self.marker)).any(axis=1)


def reads_other_columns(step: Any) -> bool:
    """By name, since ``IterativeImputer`` cannot be imported without being enabled."""
    is_imputer = type(step).__name__ in ("KNNImputer", "IterativeImputer") and is_stock(step)
    return is_imputer and not getattr(step, "sample_posterior", False)


def stand_in(imputer: Any, sample: Table) -> tuple[SimpleImputer, Array]:
    """An imputer of constants that makes the same columns of its input, and which it fills."""
    has_names = hasattr(imputer, "feature_names_in_")
    names = imputer.feature_names_in_ if has_names else [f"x{j}" for j in range(sample.n_columns)]
    filled = np.flatnonzero(pd.Index(names).isin(imputer.get_feature_names_out()))
    output = run_step(imputer, sample.native)
    cells = np.full((2, sample.n_columns), marker_of(imputer))
    cells[:, filled] = as_table(output).to_float()[0, : len(filled)]
    if imputer.add_indicator:
        cells[1, imputer.indicator_.features_] = marker_of(imputer)
    simple = SimpleImputer(missing_values=marker_of(imputer), add_indicator=imputer.add_indicator)
    if hasattr(output, "columns"):
        simple.set_output(transform=type(output).__module__.partition(".")[0])
    return simple.fit(pd.DataFrame(cells, columns=names) if has_names else cells), filled


def marker_of(imputer: Any) -> float:
    return np.nan if pd.isna(imputer.missing_values) else float(imputer.missing_values)
