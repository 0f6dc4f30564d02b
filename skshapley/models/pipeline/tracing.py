"""Following each player's columns through a chain of fitted steps."""

from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.pipeline.known import CONSTANT, source_columns
from skshapley.models.pipeline.structure import branches_of, flatten, is_stock, run_step, width_of
from skshapley.models.pipeline.symbolic import trace_code
from skshapley.models.pipeline.tracked import ReadsOtherRows
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Players
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


def trace_steps(steps: list[Any], X: Any, origins: Array, players: Players) -> tuple[Any, Array]:
    """Transform the rows ``X``, whose columns come from the players ``origins``.

    Returns the output and its origins. The rows only tell widths and labels: what depends on what
    is read from the steps, so it also holds for rows unlike these.
    """
    for step in flatten(steps):
        output = run_step(step, X)
        origins = _trace_step(step, X, origins, output, players)
        if len(origins) != width_of(output):
            raise UnsupportedModelError(
                f"{name_of(step)} returns {width_of(output)} columns where its fitted attributes "
                f"imply {len(origins)}, so they cannot be traced to the input. Use KernelShapley, "
                "which needs only predictions."
            )
        X = output
    return X, origins


def _trace_step(step: Any, X: Any, origins: Array, output: Any, players: Players) -> Array:
    branches = branches_of(step, X)
    if branches is not None:
        parts = [trace_steps(branch.steps, X, origins, players)[1] for branch in branches]
        return np.concatenate([origins[:0], *parts])
    sources = source_columns(step, len(origins), width_of(output))
    if sources is not None:
        return np.where(sources == CONSTANT, CONSTANT, origins[sources])

    is_custom = isinstance(step, FunctionTransformer) or not is_stock(step)
    try:
        traced = trace_code(step, X, origins, output) if is_custom else None
    except ReadsOtherRows as error:
        raise UnsupportedModelError(
            f"{name_of(step)} uses {error} across rows, so a row's prediction depends on the rest "
            "of its batch. Learn such statistics in a transformer's fit. KernelShapley needs that "
            "too: it passes the model batches of its own."
        ) from None
    if traced is not None:
        return traced
    involved = np.unique(origins[origins != CONSTANT])
    if len(involved) > 1:
        raise _mixing_error(step, [players.names[player] for player in involved], is_custom)
    return np.full(width_of(output), involved.max(initial=CONSTANT))


def _mixing_error(step: Any, features: list[str], is_custom: bool) -> UnsupportedModelError:
    verb = "may mix" if is_custom else "mixes"
    split = ", or give each column its own copy of the step in a ColumnTransformer" * is_custom
    return UnsupportedModelError(
        f"The step {name_of(step)} {verb} the columns {listing(features)}, and this explainer is "
        "exact only if each column that the model sees comes from one feature. Use KernelShapley, "
        f"or make those columns one player with feature_groups{split}."
    )


def name_of(step: Any) -> str:
    """A step's class, with its function if it only wraps one."""
    if isinstance(step, FunctionTransformer) and step.func is not None:
        return f"FunctionTransformer({getattr(step.func, '__name__', type(step.func).__name__)})"
    return type(step).__name__
