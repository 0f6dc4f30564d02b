"""Whether a row's output depends on its batch. Large batches look alike, so rows go alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array

N_ALONE = 6
_MANY_ROWS = 10_000  # among which more ordinary rows would tell little that fit has not seen


def unusual_rows(rows: Table, known: Table) -> Array:
    """For each column, the first row with a gap, and the first with a level that ``known`` lacks.

    Those that ``known`` cannot have shown come first.
    """
    new: list[Any] = []
    gaps: list[Any] = []
    for j in range(0 if isinstance(rows, SparseTable) or rows.n_columns > 512 else rows.n_columns):
        column = rows.column(j)
        missing = column.isna().to_numpy()
        if missing.any():
            (gaps if known.column(j).hasnans else new).append(missing.argmax())
        if column.dtype.kind in "Ob" and np.isscalar(column.iloc[missing.argmin()]):
            unseen = ~(column.isin(known.column(j)).to_numpy(dtype=bool) | missing)
            new += [unseen.argmax()] * bool(unseen.any())
    return np.array(list(dict.fromkeys(new + gaps)), dtype=np.intp)[:N_ALONE]


def rows_to_try_alone(rows: Table, known: Table) -> Array:
    """A few positions: unusual rows, then some that are spread evenly."""
    if len(rows) <= N_ALONE:
        return np.arange(len(rows))
    even = np.linspace(0, len(rows) - 1, N_ALONE if len(rows) <= _MANY_ROWS else 2).astype(np.intp)
    chosen = dict.fromkeys([*unusual_rows(rows, known)[: N_ALONE - 1], *even])
    return np.array(list(chosen)[:N_ALONE])


def alone(function: Callable[[Table], Any], rows: Table, position: int) -> Any:
    """The function of one row, which is doubled for code that cannot take a single one."""
    try:
        return function(rows if len(rows) == 1 else rows.take(np.array([position])))
    except Exception:
        return function(rows.take(np.array([position, position])))[:1]


def batch_error(what: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"What {what} makes of a row changes with the rest of its batch, or from call to call, so "
        "the row has no prediction of its own to explain. Learn statistics and categories in a "
        "transformer's fit, and fix any seed. KernelShapley needs that too: it passes the model "
        "batches of its own."
    )
