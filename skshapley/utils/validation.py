"""Checks of arguments, with errors that name the cause and the fix."""

from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from skshapley.utils.typing import Array, Seed


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Quote the first few items for an error message."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def check_option(value: Any, name: str, options: Collection[Any]) -> None:
    """Raise unless ``value`` is one of ``options``."""
    if not (np.isscalar(value) or value is None) or value not in options:
        raise ValueError(f"{name}={value!r} is not supported. Use one of {listing(options, 20)}.")


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return ``value`` as an int, or raise unless it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def count_or_auto(value: Any, name: str, minimum: int = 1) -> int | None:
    """Like :func:`check_count`, but ``"auto"`` gives None."""
    if isinstance(value, str) and value == "auto":
        return None
    return check_count(value, f"{name}, unless it is 'auto',", minimum)


def check_number(
    value: Any, name: str, *, below: float = np.inf, allow_zero: bool = False
) -> float:
    """Return ``value`` as a float, or raise unless it is positive and less than ``below``."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value < below or (value == 0 and not allow_zero):
        kind = "a number of at least 0" if allow_zero else "a positive number"
        limit = f" and below {below:g}" if below < np.inf else ""
        raise ValueError(f"{name} must be {kind}{limit}; got {value!r}.")
    return float(value)


def aligned(values: Any, X: Any, name: str) -> Any:
    """What is given per row of ``X``, reordered if it has the same pandas labels in another order.

    Anything else is left to go by position, as in scikit-learn.
    """
    if not all(isinstance(each, pd.Series | pd.DataFrame) for each in (values, X)):
        return values
    own, wanted = values.index, X.index
    if len(own) != len(wanted) or own.equals(wanted) or own.nlevels != wanted.nlevels:
        return values
    if not (own.isin(wanted).all() and wanted.isin(own).all()):
        return values
    # An index of 0, 1, 2, ... may have been reset, and then its numbers are no labels.
    if not own.is_unique or any(pd.RangeIndex(len(own)).equals(index) for index in (own, wanted)):
        raise ValueError(
            f"{name} has the index labels of the rows in another order, so it could go by label "
            f"or by position. Pass {name}.loc[X.index] for the first, or {name}.to_numpy() for "
            "the second."
        )
    return values.iloc[own.get_indexer(wanted)]


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return one finite, non-negative float64 weight per row; ones if none are given."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Pass one weight per row."
        )
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError(
            "sample_weight holds negative, missing or infinite values. "
            "Pass finite weights of at least 0."
        )
    if not weights.any():
        raise ValueError("All sample weights are zero. Give at least one row a positive weight.")
    return weights


def draw_seed(random_state: Seed) -> int:
    """Draw the one integer from which all of a fitted estimator's randomness follows."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if not isinstance(random_state, np.random.Generator | None):
        check_count(random_state, "random_state", minimum=0)
    return int(np.random.default_rng(random_state).integers(2**31 - 1))


def require(module: str, *, extra: str, needed_by: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{needed_by} needs {module.partition('.')[0]}, which is not installed. "
            f"Install the {extra!r} extra: skshapley[{extra}]."
        ) from error


def forget_fit(estimator: Any) -> None:
    """Drop the last fit, so that one that fails midway leaves nothing half replaced."""
    derived = getattr(estimator, "_derived", ())
    for name in [name for name in vars(estimator) if name.endswith("_") or name in derived]:
        delattr(estimator, name)
