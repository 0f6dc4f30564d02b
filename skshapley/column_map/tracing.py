"""Following each player's columns through a chain of fitted steps."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from skshapley.column_map.batches import BatchEffectError
from skshapley.column_map.stock_steps import CONSTANT, source_columns
from skshapley.column_map.symbolic import MIXED, UNKNOWN, UNPROVED, ReadsOtherRows, trace_code
from skshapley.models.steps import branches_of, flatten, is_stock, run_step, width_of
from skshapley.utils.typing import Array


class Trace(NamedTuple):
    output: Any
    origins: Array  # per output column
    doubts: list[Any]  # the plain steps of which nothing could be proved


def trace_steps(steps: list[Any], X: Any, origins: Array) -> Trace:
    """Transform the rows ``X``, whose columns come from the players ``origins``.

    The rows only tell widths and labels: what depends on what is read from the steps, so it also
    holds for rows unlike these.
    """
    doubts: list[Any] = []
    for step in flatten(steps):
        output = run_step(step, X)
        origins = _trace_step(step, X, origins, output, doubts)
        if len(origins) != width_of(output):  # its fitted attributes mean something else now
            origins, doubts = np.full(width_of(output), UNKNOWN), [*doubts, step]
        X = output
    return Trace(X, origins, doubts)


def _trace_step(step: Any, X: Any, origins: Array, output: Any, doubts: list[Any]) -> Array:
    branches = branches_of(step, X)
    if branches is not None:
        parts = [trace_steps(branch.steps, X, origins) for branch in branches]
        doubts += [doubt for part in parts for doubt in part.doubts]
        return np.concatenate([origins[:0], *(part.origins for part in parts)])
    sources = source_columns(step, len(origins), width_of(output))
    if sources is not None:
        return np.where(sources == CONSTANT, CONSTANT, origins[sources])

    is_custom = isinstance(step, FunctionTransformer) or not is_stock(step)
    try:
        traced = trace_code(step, X, origins, output) if is_custom else None
    except ReadsOtherRows as error:
        raise BatchEffectError(
            f"{name_of(step)} uses {error} across rows, so a row's prediction depends on the rest "
            "of its batch. Learn such statistics in a transformer's fit. KernelShapley needs that "
            "too: it passes the model batches of its own."
        ) from None
    if traced is not None:
        if not np.isin(traced[traced >= MIXED], origins).all():  # it mixes, if only at times
            doubts.append(step)
        return traced
    involved = origins[origins != CONSTANT]
    origin = involved.max(initial=CONSTANT)
    is_mixed = origin >= MIXED and (is_custom or len(involved) > 1)
    if is_mixed or len(np.unique(involved | UNPROVED)) > 1:
        origin = UNKNOWN
    elif not is_custom:
        return np.full(width_of(output), origin)
    doubts.append(step)
    return np.full(width_of(output), UNKNOWN if origin == CONSTANT else origin | UNPROVED)


def steps_before(wanted: Any, steps: list[Any], X: Any) -> list[Any] | None:
    """The plain steps that lead from ``X`` to one that is somewhere inside these."""
    steps = flatten(steps)
    for n, step in enumerate(steps):
        if step is wanted:
            return steps[:n]
        for branch in branches_of(step, X) or []:
            if (inner := steps_before(wanted, branch.steps, X)) is not None:
                return steps[:n] + inner
        X = run_step(step, X)
    return None


def name_of(step: Any) -> str:
    """A step's class, with its function if it only wraps one."""
    if isinstance(step, FunctionTransformer) and step.func is not None:
        return f"FunctionTransformer({getattr(step.func, '__name__', type(step.func).__name__)})"
    return type(getattr(step.transform, "__self__", step)).__name__
