"""The columns that a pipeline provably drops, and the narrower table that is left of the rest."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from skshapley.column_map.stock_steps import CONSTANT
from skshapley.column_map.symbolic import MIXED, UNPROVED
from skshapley.column_map.tracing import trace_steps
from skshapley.models.steps import branches_of, flatten, run_step, width_of
from skshapley.tables import Table
from skshapley.utils.typing import Array


class Narrowing(NamedTuple):
    """First steps that work column by column, and so may run before rows are mixed."""

    steps: list[Any]
    later: list[Any]
    sources: Array  # the input column behind each of their outputs


def read_columns(steps: list[Any], sample: Table) -> Array:
    """Whether each column may reach the model. What cannot be proved to be dropped does."""
    with suppress(Exception):  # the steps' own; calling the model says what is wrong
        return _reaching(flatten(steps), sample.copy().native, None)
    return np.ones(sample.n_columns, dtype=bool)


def _reaching(steps: list[Any], X: Any, wanted: Array | None) -> Array:
    """The columns of ``X`` behind the ``wanted`` outputs of these steps; None wants all."""
    width = width_of(X)
    if not steps:
        return np.ones(width, dtype=bool) if wanted is None else wanted
    wanted, found = _reaching(steps[1:], run_step(steps[0], X), wanted), np.zeros(width, dtype=bool)
    if (branches := branches_of(steps[0], X)) is not None:
        for branch in branches:
            n_outputs = len(trace_steps(branch.steps, X, np.arange(width)).origins)
            found |= _reaching(branch.steps, X, wanted[:n_outputs])
            wanted = wanted[n_outputs:]
        return found
    origins = trace_steps(steps[:1], X, np.arange(width)).origins[wanted]
    if (origins >= MIXED).any():
        return ~found
    found[origins[origins != CONSTANT] % UNPROVED] = True
    return found


def narrowing(steps: list[Any], sample: Table) -> Narrowing | None:
    """The most first steps that are proved, and leave a matrix of under half as many columns."""
    steps, best = flatten(steps), None
    X, origins = sample.copy().native, np.arange(sample.n_columns)
    for n, step in enumerate(steps, 1):
        X, origins, doubts = trace_steps([step], X, origins)
        if doubts:
            break
        is_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f"
        if is_matrix and 0 < 2 * X.shape[1] < sample.n_columns:
            best = Narrowing(steps[:n], steps[n:], np.maximum(origins, 0))
    return best
