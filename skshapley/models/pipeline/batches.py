"""Whether a row's output depends on its batch. Large batches look alike, so rows go alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array

N_ALONE = 6


class BatchEffectError(UnsupportedModelError):
    """The model has no prediction for a row alone, so no other explainer may be tried instead."""


def _searched_columns(rows: Table) -> range:
    return range(0 if isinstance(rows, SparseTable) or rows.n_columns > 512 else rows.n_columns)


def unusual_rows(rows: Table, known: Table) -> Array:
    """For each column, the first row with a gap, and the first with a level that ``known`` lacks.

    Those that ``known`` cannot have shown come first.
    """
    new: list[Any] = []
    gaps: list[Any] = []
    for j in _searched_columns(rows):
        column = rows.column(j)
        missing = column.isna().to_numpy()
        if missing.any():
            (gaps if known.column(j).hasnans else new).append(missing.argmax())
        if column.dtype.kind in "Ob" and np.isscalar(column.iloc[missing.argmin()]):
            unseen = ~(column.isin(known.column(j)).to_numpy(dtype=bool) | missing)
            new += [unseen.argmax()] * bool(unseen.any())
    return np.array(list(dict.fromkeys(new + gaps)), dtype=np.intp)[:N_ALONE]


def extremes(rows: Table, known: Table) -> tuple[Array, Array]:
    """The rows with each column's least and greatest number, ``(2, n_columns)``.

    Also how far those lie outside the range of ``known``, as a share of it.
    """
    positions, excess = (
        np.zeros((2, rows.n_columns), np.intp),
        np.full((2, rows.n_columns), -np.inf),
    )
    numeric = [j for j in _searched_columns(rows) if rows.column(j).dtype.kind in "fiu"]
    for side, sign in enumerate((-1, 1) if numeric else ()):
        ours, theirs = sign * rows.to_float(numeric), sign * known.to_float(numeric)
        positions[side, numeric] = np.nan_to_num(ours, nan=-np.inf).argmax(axis=0)
        top, bottom = np.fmax.reduce(theirs), np.fmin.reduce(theirs)
        with np.errstate(all="ignore"):
            shares = (np.fmax.reduce(ours) - top) / (top - bottom)
        excess[side, numeric] = np.nan_to_num(shares, nan=-np.inf)
    return positions, excess


def farthest_first(positions: Array, excess: Array, least: float = -np.inf) -> Array:
    """The distinct rows of ``extremes`` whose excess is above ``least``."""
    order = np.argsort(-excess, axis=None, kind="stable")[: (excess > least).sum()]
    return np.array(list(dict.fromkeys(positions.ravel()[order])), dtype=np.intp)


def alone(function: Callable[[Table], Any], rows: Table, position: int) -> Any:
    """The function of one row, which is doubled for code that cannot take a single one."""
    try:
        return function(rows if len(rows) == 1 else rows.take(np.array([position])))
    except Exception:
        return function(rows.take(np.array([position, position])))[:1]


def batch_error(what: str) -> BatchEffectError:
    return BatchEffectError(
        f"What {what} makes of a row changes with the rest of its batch, or from call to call, so "
        "the row has no prediction of its own to explain. Learn statistics and categories in a "
        "transformer's fit, and fix any seed. KernelShapley needs that too: it passes the model "
        "batches of its own."
    )
