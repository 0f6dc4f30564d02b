"""The arrays of an explanation, and what their axes mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

CONTRIBUTIONS = ("values", "omitted_values", "omitted_interactions")
LEVELS = ("base_values", "predictions")
ERRORS = ("std_errors", "shapley_std_errors")
PER_OUTPUT = (*CONTRIBUTIONS, *LEVELS, *ERRORS)
PER_ROW = (*PER_OUTPUT, "n_evaluations", "folds")


def arrays(explanation: Explanation, names: Sequence[str]) -> dict[str, Any]:
    """Those of the named arrays that the explanation has."""
    found = {name: getattr(explanation, name) for name in names}
    return {name: array for name, array in found.items() if array is not None}


def by_output(explanation: Explanation, array: Array) -> Array:
    """One of the explanation's arrays, with an output axis even if there is one output."""
    return array[..., None] if explanation.output_names is None else array


def columns_of(explanation: Explanation) -> list[list[int]]:
    """The positions in ``data`` of each feature's columns."""
    return explanation.feature_columns or [[j] for j in range(len(explanation.feature_names))]


def output_position(names: Sequence[Any] | None, output: Any) -> int:
    """Where the output with this label stands along the output axis."""
    if not names or np.ndim(output) > isinstance(output, tuple) or output not in names:
        choices = f"use one of {listing(names)}" if names else "it has a single output"
        raise ValueError(f"This result has no output {output!r}: {choices}.")
    return names.index(output)
