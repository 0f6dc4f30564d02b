"""Batch effects: whether a row's output depends on the other rows of its batch."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.modules import is_module
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import PREDICTING, is_stock, library_of
from skshapley.tables import Table
from skshapley.tables.dense import DenseTable
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array

# Matrix products round differently from batch to batch.
_SLACK = 1e-6
_TYPICAL_ROWS = 128


def read_cells(table: Table, columns: Array) -> Any:
    """Some columns as floats, dense or CSR. A label is the same number in every batch."""
    if isinstance(table, SparseTable):
        return sparse.csr_array(table.native[:, columns], dtype=np.float64)
    if isinstance(table, DenseTable) and table.native.dtype.kind in "fiub":
        return table.to_float(columns)
    dtypes = getattr(table, "dtypes", [None])
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
        return table.to_float(columns)
    cells = np.empty((len(columns), len(table))).T
    for place, j in enumerate(columns.tolist()):
        cells[:, place] = _numbers(table.column(j))
    return cells


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        codes, labels = pd.factorize(column)
    except TypeError:  # cells that cannot be hashed, such as lists
        codes, labels = pd.factorize(column.map(repr))
    numbers = [
        x if isinstance(x, Real | np.bool_) else crc32(ascii(str(x)).encode()) for x in labels
    ]
    return np.array([*numbers, np.nan], dtype=np.float64)[codes]


def dense(cells: Any) -> Array:
    return cells.toarray() if sparse.issparse(cells) else cells


def take_rows(cells: Any, rows: Array) -> Any:
    return cells[rows] if sparse.issparse(cells) else cells.take(rows, axis=0)


def slack_of(cells: Any) -> Array:
    """Per column, by how much two cells may differ: an amount, and a share of their size."""
    if sparse.issparse(cells):
        sizes = np.nan_to_num(np.ravel(abs(cells).mean(axis=0)), posinf=0)
        return _SLACK * np.column_stack([sizes, np.ones(len(sizes))])
    some = cells[:: -(-len(cells) // _TYPICAL_ROWS)]
    some = np.where(np.isfinite(some), some, 0)
    ordered, zeros = np.sort(np.abs(some), axis=0), (some == 0).sum(axis=0)
    # The median of what is not 0, so that a huge code for "unknown" hides nothing.
    middle = np.minimum((zeros + len(some) - 1) // 2, len(some) - 1)
    sizes = ordered[middle, np.arange(some.shape[1])]
    # Nor may a large offset, as of times, unless the column has no digits to spare.
    with np.errstate(all="ignore"):
        spreads = np.median(np.abs(np.abs(some) - sizes), axis=0)
        is_narrow = (some.astype(np.float32) == some).all(axis=0) & (some % 1 != 0).any(axis=0)
        shares = np.where(is_narrow | (sizes == 0), 1, np.clip(1e3 * spreads / sizes, 1e-6, 1))
    return _SLACK * np.column_stack([shares * sizes, shares])


def with_cancellation(slack: Array, cells: Any) -> Array:
    """The slack of columns that may be small differences of the large ones, and round as those."""
    largest = (slack[:, 0] / slack[:, 1]).max()
    some = dense(cells[:_TYPICAL_ROWS])
    with np.errstate(all="ignore"):
        is_narrow = ((some.astype(np.float32) == some) | np.isnan(some)).all()
    floor = min(1e-6 * largest, 0.1) if is_narrow else min(1e-12 * largest, 1e-5)
    return slack + np.array([floor, 0])


def rare_columns(cells: Any) -> Array:
    """Whether all but a twentieth of each column's cells are equal."""
    cells = np.nan_to_num(dense(cells[:: -(-cells.shape[0] // _TYPICAL_ROWS)]), nan=np.inf)
    return (cells != np.sort(cells, axis=0)[len(cells) // 2]).mean(axis=0) <= 0.05


def differences(found: Any, expected: Any, slack: Array) -> tuple[Array, Array]:
    """The rows and columns of the cells that differ."""
    if sparse.issparse(found) and sparse.issparse(expected):
        rows, columns = (found != expected).nonzero()
        ours, theirs = (
            np.ravel(m[rows, columns]) if len(rows) else np.zeros(0) for m in (found, expected)
        )
    else:
        found, expected = dense(found), dense(expected)
        rows, columns = np.divmod(np.flatnonzero(found != expected), found.shape[1])
        ours, theirs = found[rows, columns], expected[rows, columns]
    with np.errstate(invalid="ignore"):
        amounts, shares = slack[columns].T
        close = np.abs(ours - theirs) <= amounts + shares * np.minimum(abs(ours), abs(theirs))
    differs = ~(close | (np.isnan(ours) & np.isnan(theirs)))
    return rows[differs], columns[differs]


# Whether a row's output depends on its batch. Large batches look alike, so rows go alone.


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


# Whether a model that is only called gives a row the same output in any batch.


_EXTREME_ROWS = 32


def check_batches(problem: Problem, rows: Table | None) -> None:
    """Try some of the background alone and in a batch; or of ``rows``, those that are unlike it."""
    response, background = problem.response, problem.background
    if all(map(_is_trusted, [*response.steps, response.model])):
        return
    known = background.take(background.probe_rows())
    others = known.take(slice(None, None, -(-len(known) // 16)))
    if rows is None:
        rows, even = background, np.linspace(0, len(background) - 1, N_ALONE).astype(np.intp)
        chosen = np.r_[farthest_first(*extremes(rows, others))[:_EXTREME_ROWS], even]
    else:
        # Every row is outside the range of a few, and a bare model may charge for each call.
        n_extreme = N_ALONE if response.steps or len(known) > _EXTREME_ROWS else 0
        chosen = farthest_first(*extremes(rows, known), 0)[:n_extreme]
    chosen = np.union1d(chosen, unusual_rows(rows, known))
    if not len(chosen):
        return
    batch = others.stack(others.conform(rows.take(chosen)))
    together = response.predict(batch)
    single = np.vstack([alone(response.predict, batch, i) for i in range(len(others), len(batch))])
    # Matrix products round differently from batch to batch, a module's in half precision.
    share = 2e-2 if is_module(response.model) else 1e-5
    slack = share * np.abs(together).max() + 1e-3 * np.ptp(together, axis=0)
    if (np.abs(single - together[len(others) :]) <= slack).all():
        return
    is_function = not response.steps and not hasattr(response.model, "fit")
    if not is_function or (np.abs(response.predict(batch) - together) <= slack).all():
        raise batch_error("the model")
    warnings.warn(
        "The model's output changes from call to call. The values include that noise, which exact "
        "methods do not report as error. Fix its seed, or average over it.",
        UserWarning,
        stacklevel=5,
    )


def _is_trusted(part: Any) -> bool:
    """Whether only scikit-learn's and the boosting libraries' own code runs."""
    if getattr(part, "_has_checked_parts", False):  # a difference of models, which may be rounding
        return True
    if not hasattr(part, "get_params") or library_of(part) in ("xgboost", "lightgbm", "catboost"):
        return library_of(part) in ("xgboost", "lightgbm", "catboost") and is_stock(part)
    inside = [part, getattr(part, "estimator", None), *part.get_params(deep=True).values()]
    return all(
        is_stock(each, ("transform", *PREDICTING))
        and not (isinstance(each, FunctionTransformer) and each.func)
        for each in inside
    )
