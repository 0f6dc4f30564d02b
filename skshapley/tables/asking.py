"""Asking a model whether it tells two forms of the same rows apart."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from skshapley.tables.base import Table
from skshapley.utils.typing import Array

Predict: TypeAlias = Callable[[Table], Array]


def outputs(predict: Predict, table: Table) -> Array | None:
    """The predictions, or None if the model refuses the table."""
    try:
        return predict(table)
    except Exception:  # the model's own, of any type
        return None


def agree(a: Array | None, b: Array | None) -> bool:
    """Whether both are predictions, and equal up to the rounding of float32."""
    if a is None or b is None:
        return False
    return bool((np.abs(a - b) <= 2e-6 * np.abs(a).max() + 1e-5 * np.ptp(a)).all())


def tells_apart(predict: Predict, ours: Table, theirs: Table) -> bool:
    """Whether the model takes both tables, and answers differently, not by chance."""
    expected, found = outputs(predict, ours), outputs(predict, theirs)
    if expected is None or found is None or agree(expected, found):
        return False
    return agree(expected, outputs(predict, ours))
