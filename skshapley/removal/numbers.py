"""Reading tables as numbers and writing numbers back, for removals that model the features."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skshapley.models.problem import Problem
from skshapley.tables import Table
from skshapley.tables.admitting import check_widening
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

MAX_COLUMNS = 4096

_MAX_DENSE_CELLS = 1 << 29
_OTHER_REMOVALS = "use removal='kernel_weighted', 'cohort', 'surrogate' or 'marginal'"


def numeric_columns(table: Table) -> Array:
    """Which columns hold numbers or booleans. Categories do not, whatever their labels."""
    if (
        isinstance(table, SparseTable)
        or getattr(table.native, "dtype", np.dtype("O")).kind in "fiub"
    ):
        return np.ones(table.n_columns, dtype=bool)
    return np.array([_is_numeric(table.column(j)) for j in range(table.n_columns)])


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        column = column.dropna().infer_objects()
    return column.dtype.kind in "fiub"


def check_size(table: Table, removal: str) -> None:
    """Refuse a table whose dense copy or covariance would not fit, before making either."""
    if table.n_columns > MAX_COLUMNS or len(table) * table.n_columns > _MAX_DENSE_CELLS:
        raise ValueError(
            f"{removal} removal takes at most {MAX_COLUMNS} columns and {_MAX_DENSE_CELLS} cells, "
            f"and X has {len(table)} rows and {table.n_columns} columns. Pass a smaller table, "
            "or use removal='marginal'."
        )


def finite_numbers(table: Table, removal: str) -> Array:
    """The table as float64, or an error that names the columns which ``removal`` cannot take."""
    check_size(table, removal)
    names = np.array(table.names, dtype=object)
    numeric = numeric_columns(table)
    if not numeric.all():
        raise ValueError(
            f"{removal} removal takes only numbers, but column(s) {listing(names[~numeric])} hold "
            f"text, categories or dates. Encode them as numbers, or {_OTHER_REMOVALS}."
        )
    numbers = table.to_float()
    finite = np.isfinite(numbers).all(axis=0)
    if not finite.all():
        raise ValueError(
            f"{removal} removal cannot take the NaN or infinite values in column(s) "
            f"{listing(names[~finite])}. Impute them, or {_OTHER_REMOVALS}."
        )
    return numbers


def check_takes_floats(problem: Problem, removal: str) -> None:
    """Raise if the model minds that drawn numbers make integer and boolean columns floats."""
    background = problem.background
    floats = background.with_numbers(background.take(slice(1)).to_float())
    advice = f"{removal} removal draws fractions: use removal='copula' or 'marginal'."
    check_widening(background, floats, problem.response.predict, advice)


def moments(numbers: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and covariance; a constant column has a variance of exactly 0."""
    centred = numbers - numbers[0]
    offset = weights @ centred
    centred -= offset
    centred *= np.sqrt(weights)[:, None]
    return numbers[0] + offset, centred.T @ centred


def writer(background: Table, rows: Table, *, observed: bool = False) -> Callable[[Array], Any]:
    """A function that puts float matrices in the container, and float widths, of the tables.

    With ``observed``, every number is a cell of the tables, so integers and booleans are kept too.
    """
    like = background.take(slice(1)).stack(rows.take(slice(1)))
    native = like.native
    if isinstance(like, NarwhalsTable):
        schema = nw.from_native(native).schema
        casts = [nw.col(c).cast(t) for c, t in schema.items() if observed or t.is_float()]
        return lambda numbers: (
            nw.from_native(like.with_numbers(numbers).native).with_columns(casts).to_native()
        )
    if isinstance(native, pd.DataFrame):
        dtypes = {
            label: dtype
            for label, dtype in native.dtypes.items()
            if dtype != np.float64 and (observed or dtype.kind == "f")
        }
        if dtypes:
            return lambda numbers: like.with_numbers(numbers).native.astype(dtypes)
    elif observed or native.dtype.kind == "f":
        return lambda numbers: like.with_numbers(numbers).native.astype(native.dtype, copy=False)
    return lambda numbers: like.with_numbers(numbers).native
