"""The background as weighted numbers, for removals that model or compare its rows."""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import has_fit_parameter

from skshapley.models.problem import Problem
from skshapley.models.training import seeded_clone
from skshapley.tables import Table
from skshapley.tables.narwhals_frame import NarwhalsTable
from skshapley.tables.sparse import SparseTable
from skshapley.tables.validation import check_widening
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_MAX_REPEATED_ROWS = 1 << 20


def merged_background(problem: Problem) -> tuple[Table, Array]:
    """The distinct rows, sorted by content, and their weights."""
    first, place = problem.background.distinct()
    return problem.background.take(first), np.bincount(place, problem.weights)


def row_counts(weights: Array) -> Array:
    """How many rows each weight stands for.

    These are the smallest whole numbers in the ratios of the weights or, where there are none of
    moderate size, the weights scaled to a mean of 1.
    """
    ratios = weights / weights.min()
    for multiple in range(1, 65):
        counts = multiple * ratios
        if counts.sum() > max(_MAX_REPEATED_ROWS, len(weights)):
            break
        if np.abs(counts - counts.round()).max() < 1e-7:
            return counts.round()
    return weights / weights.mean()


def systematic(weights: Array, n_draws: int) -> Array:
    """Positions of ``n_draws`` rows, each as often as its weight says, to within one."""
    edges = (np.cumsum(weights) / weights.sum() * n_draws).round(7)
    return np.searchsorted(edges, np.arange(n_draws) + 0.5, side="right")


def unweighted_background(problem: Problem) -> Table:
    """The background, sorted and with rows repeated by weight, for learners that take none."""
    rows, weights = merged_background(problem)
    return rows.take(systematic(weights, round(row_counts(problem.weights).sum())))


def fit_on_background(estimator: Any, problem: Problem) -> Any:
    """Fit a seeded clone on the background in the user's container, honouring its weights."""
    twin = seeded_clone(estimator, problem.seed)
    rows, weights = merged_background(problem)
    if has_fit_parameter(twin, "sample_weight") and not np.allclose(weights / weights[0], 1):
        twin.fit(rows.native, sample_weight=(weights / weights.mean()).round(12))
    else:
        twin.fit(unweighted_background(problem).native)
    return twin


# Reading tables as numbers and writing numbers back, for removals that model the features.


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


# Tables of any dtypes as floats that can be compared.


class Cells:
    """Reads numbers as they are, times as seconds, and anything else as the number of its category.

    A missing cell is NaN, and a category that the background lacks is -1.
    """

    def __init__(self, background: Table, removal: str) -> None:
        check_size(background, removal)
        self.removal = removal
        self.numeric = numeric_columns(background)
        self.origins = {}
        self.categories: dict[int, pd.Index] = {}
        for j in np.flatnonzero(~self.numeric).tolist():
            column = background.column(j)
            if column.dtype.kind in "mM" and column.notna().any():
                self.origins[j] = column.min()
            else:
                self.categories[j] = pd.Index(_keys(column).dropna().unique(), dtype=object)
        # Whether differences in the column mean something.
        self.ordered = ~np.isin(np.arange(background.n_columns), list(self.categories))
        self.background = self.read(background)

    def read(self, rows: Table) -> Array:
        """The rows, which the background has conformed, as float64."""
        check_size(rows, self.removal)
        cells = np.empty((len(rows), rows.n_columns))
        cells[:, self.numeric] = rows.to_float(np.flatnonzero(self.numeric).tolist())
        for j, origin in self.origins.items():
            seconds = (rows.column(j) - origin).dt.total_seconds()
            cells[:, j] = seconds.to_numpy(dtype=np.float64, na_value=np.nan)
        for j, categories in self.categories.items():
            keys = _keys(rows.column(j))
            codes = categories.get_indexer(pd.Index(keys, dtype=object))
            cells[:, j] = np.where(keys.isna(), np.nan, codes)
        return cells

    def measured(self, cells: Array) -> Array:
        """Which cells are finite numbers or times."""
        return self.ordered & np.isfinite(cells)

    def location_and_scale(self, weights: Array) -> tuple[Array, Array]:
        """The weighted mean and standard deviation of each column's measured cells, or zeros."""
        cells, measured = self.background, self.measured(self.background)
        shares = weights[:, None] * measured
        shares /= np.where(measured.any(axis=0), shares.sum(axis=0), 1)
        # Measured from a cell of the column, so that a constant one has a deviation of exactly 0.
        cells = np.where(measured, cells, 0)
        first = cells[measured.argmax(axis=0), np.arange(cells.shape[1])]
        offset = (shares * (cells - first)).sum(axis=0)
        return first + offset, np.sqrt((shares * (cells - first - offset) ** 2).sum(axis=0))


def equal(a: Array, b: Array) -> Array:
    """Elementwise equality, with NaN equal to NaN."""
    return (a == b) | (np.isnan(a) & np.isnan(b))


def _keys(column: pd.Series) -> pd.Series:
    cells = column.astype(object)
    try:
        cells.unique()
    except TypeError:  # cells that cannot be hashed, such as lists
        return cells.map(lambda cell: cell if pd.api.types.is_hashable(cell) else repr(cell))
    return cells
