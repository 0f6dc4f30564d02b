"""What the valuers share: reading the training and validation rows."""

import warnings
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skshapley.tables import Table, as_table, check_columns
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, forget_fit, listing


class Labelled(NamedTuple):
    """Rows and their targets."""

    table: Table
    y: Array


class BaseValuer(Versioned, BaseEstimator):
    """Values each training row by what it adds to a score on validation rows."""

    # What happens without a validation set, to complete a warning.
    _fallback: ClassVar[str]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "values_" in vars(self)

    def _read(self, X: Any, y: Any, X_val: Any, y_val: Any) -> tuple[Labelled, Labelled]:
        """The training and the validation rows; one object twice if there are no others."""
        forget_fit(self)
        table = as_table(X)
        validate_data(self, table.native, y, skip_check_array=True)
        train = _labelled(table, aligned(y, X, "y"), "y")
        if (X_val is None) != (y_val is None):
            raise ValueError("Only one of X_val and y_val was given. Pass both.")
        if X_val is None:
            warnings.warn(
                f"No validation set was given, so {type(self).__name__} {self._fallback} "
                "Pass held-out rows with trusted targets as X_val and y_val.",
                UserWarning,
                stacklevel=3,
            )
            return train, train
        held_out = as_table(X_val)
        if table.labels is not None and held_out.labels is not None:
            check_columns(held_out.labels, table.labels, source="the training rows")
        elif held_out.n_columns != table.n_columns:
            raise ValueError(
                f"X_val has {held_out.n_columns} columns, but X has {table.n_columns}. "
                "Pass the same columns."
            )
        return train, _labelled(table.conform(held_out), aligned(y_val, X_val, "y_val"), "y_val")


def check_shared_classes(y: Array, y_val: Array) -> None:
    """Raise if no validation label could ever be predicted, as when one side is text."""
    known, wanted = pd.unique(y.ravel()), pd.unique(y_val.ravel())
    if not set(known) & set(wanted):
        raise ValueError(
            f"y has the labels {listing(known)} and y_val has {listing(wanted)}, with none in "
            "common. Encode both in the same way."
        )


def _labelled(table: Table, y: Any, name: str) -> Labelled:
    targets = np.asarray(y)
    if targets.shape[:1] != (len(table),):
        raise ValueError(
            f"{name} has shape {targets.shape}, but there are {len(table)} rows. "
            "Pass one target per row."
        )
    if pd.isna(targets).any():
        raise ValueError(f"Input {name} contains NaN. Drop the rows that have no target.")
    return Labelled(table, targets)
