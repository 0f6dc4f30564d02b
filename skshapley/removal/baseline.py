"""Absent features take their values from one row."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.models.problem import Problem
from skshapley.removal.marginal import Marginal
from skshapley.tables import Table, as_table, check_columns
from skshapley.tables.cells import objects, sorted_codes
from skshapley.tables.sparse import SparseTable
from skshapley.tables.validation import check_widening
from skshapley.utils.typing import Array


class Baseline(Marginal):
    """Replace absent features by the values of one reference row.

    Parameters
    ----------
    reference : {"mean", "median"}, scalar, row or dict, default="mean"
        ``"mean"`` and ``"median"`` are weighted statistics of the background that skip missing
        values; a column that is not numeric (text, categories, booleans, dates) takes its most
        frequent value. Any other scalar fills every column, such as ``0`` or a padding token for
        text. A row is an array, a Series, a one-row table or a dict by column.

    Attributes
    ----------
    reference_ : table of shape (1, n_features)
        The row, in the container of the background.

    Examples
    --------
    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Baseline
    >>> explainer = ExactShapley(lambda X: X[:, 0] * X[:, 1], removal=Baseline(0))
    >>> explainer.fit([[1, 1], [2, 2]]).transform([[4, 2]])
    array([[4., 4.]])
    """

    def __init__(self, reference: Any = "mean") -> None:
        self.reference = reference

    def learn(self, problem: Problem) -> Self:
        row = reference_row(self.reference, problem.background, problem.weights)
        advice = "Give Baseline a row whose values fit the columns, or use removal='marginal'."
        check_widening(problem.background, row, problem.response.predict, advice)
        self.reference_ = row.native
        return self

    def references(self, problem: Problem) -> tuple[Table, Array]:
        return as_table(self.reference_), np.ones(1)


def reference_row(reference: Any, background: Table, weights: Array) -> Table:
    """The row that a ``reference`` of :class:`Baseline` stands for."""
    is_statistic = isinstance(reference, str) and reference in ("mean", "median")
    if is_statistic:
        return background.conform(_typical_row(background, weights, reference)).copy()
    return background.conform(_given_row(reference, background)).copy()


def _typical_row(background: Table, weights: Array, statistic: str) -> Table:
    if isinstance(background, SparseTable) and statistic == "mean":
        cells = background.native.astype(np.float64)
        gaps = cells.copy()
        gaps.data, cells.data = np.isnan(cells.data).astype(float), np.nan_to_num(cells.data)
        return as_table(((weights @ cells) / (1 - weights @ gaps))[None])
    columns = map(background.column, range(background.n_columns))
    return _one_row([_typical(column, weights, statistic) for column in columns])


def _one_row(cells: Iterable[Any]) -> Table:
    return as_table(pd.DataFrame(objects(cells).to_numpy()[None]).infer_objects())


def _typical(column: pd.Series, weights: Array, statistic: str) -> Any:
    present = column.notna().to_numpy()
    if not present.any():
        return np.nan
    codes = sorted_codes(column[present])
    values = column[present].array[np.unique(codes, return_index=True)[1]]
    shares = np.bincount(codes, weights[present]) / weights[present].sum()
    # Rounded, so that ties break the same way for weights as for repeated rows.
    if column.dtype.kind not in "fiu" or len(values) == 1:
        return values[shares.round(12).argmax()]
    numbers = values.to_numpy(dtype=np.float64)
    if statistic == "mean":
        return shares @ numbers
    below = shares.cumsum().round(12)
    return (
        numbers[np.searchsorted(below, 0.5)] + numbers[np.searchsorted(below, 0.5, "right")]
    ) / 2


def _given_row(reference: Any, background: Table) -> Table:
    labels = background.labels
    if isinstance(reference, str) and len(reference) and _is_numeric(background):
        raise ValueError(
            f"reference={reference!r} is not a statistic, and the columns are numeric. "
            "Use 'mean', 'median', a number or a row."
        )
    if isinstance(reference, pd.Series) and labels is not None:
        reference = reference.to_dict()
    if isinstance(reference, Mapping):
        keys = labels or list(range(background.n_columns))
        if set(reference) != set(keys):
            check_columns(list(reference), keys)
        reference = [reference[key] for key in keys]
    if not sparse.issparse(reference) and len(getattr(reference, "shape", ())) < 2:
        cells = np.array(reference, dtype=object)
        cells = np.full(background.n_columns, cells) if cells.ndim == 0 else cells
        reference = pd.DataFrame(np.atleast_2d(cells)).infer_objects()
        labels = None
    row = as_table(reference)
    if (len(row), row.n_columns) != (1, background.n_columns):
        raise ValueError(
            f"reference has shape {(len(row), row.n_columns)}, but one row of "
            f"{background.n_columns} values is needed. For several rows, use removal='marginal'."
        )
    if labels is not None and row.labels is not None:
        check_columns(row.labels, labels)
    return row


def _is_numeric(table: Table) -> bool:
    first = table.take(slice(1))
    return all(first.column(j).dtype.kind in "fiub" for j in range(table.n_columns))
