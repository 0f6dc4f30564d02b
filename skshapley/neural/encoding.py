"""Any table as the numbers that a network reads.

What is learned about the columns is a list of plain dicts, so that it can be stored as it is.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from skshapley.tables import Table
from skshapley.utils.typing import Array

Column = dict[str, Any]

_FARTHEST = 1e4  # standard deviations; keeps infinite cells finite


def describe_columns(
    table: Table,
    weights: Array,
    *,
    most_levels: int,
    n_bins: int = 0,
    categorical: Collection[int] = (),
) -> list[Column]:
    """Learn the ``levels`` of each categorical column, and the scale of each other one.

    Only the ``most_levels`` heaviest levels are kept. With ``n_bins``, a numeric column also gets
    ``knots`` at its quantiles.
    """
    columns = []
    for j in range(table.n_columns):
        column = table.column(j)
        if j in categorical or not _is_ordered(column):
            columns.append({"levels": _levels(column, weights, most_levels)})
        else:
            columns.append(_scale(_numbers(column), weights, n_bins))
    return columns


def _is_ordered(column: pd.Series) -> bool:
    inferred = pd.api.types.infer_dtype(column) if column.dtype == object else ""
    return column.dtype.kind in "fiubmM" or inferred in ("decimal", "floating", "integer")


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind in "mM":
        seconds = column.dt.as_unit("us").array.asi8 / 1e6
        return np.where(column.isna(), np.nan, seconds)
    if column.dtype.kind == "O":
        column = column.astype(object).where(column.notna(), np.nan)
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _cells(column: pd.Series) -> pd.Index:
    """Cells as objects, with one kind of missing value."""
    cells = column.astype(object).where(column.notna(), np.nan)
    if column.dtype == object:
        cells = cells.map(lambda cell: cell if pd.api.types.is_hashable(cell) else repr(cell))
    return pd.Index(cells, dtype=object)


def _levels(column: pd.Series, weights: Array, most: int) -> Array:
    codes, levels = pd.factorize(_cells(column), use_na_sentinel=False)
    heaviest = np.argsort(-np.bincount(codes, weights / weights.sum()).round(12), kind="stable")
    return np.asarray(levels, dtype=object)[heaviest[:most]]


def _scale(numbers: Array, weights: Array, n_bins: int) -> Column:
    finite = np.isfinite(numbers)
    values, places = np.unique(numbers[finite] if finite.any() else [0.0], return_inverse=True)
    shares = np.bincount(places, weights[finite]) if finite.any() else np.ones(1)
    shares = shares / shares.sum()
    centre = shares @ values
    deviation = np.sqrt(shares @ (values - centre) ** 2) if len(values) > 1 else 1.0
    wanted = np.linspace(0, 1, n_bins + 1).round(9)
    knots = np.unique(values[np.searchsorted(shares.cumsum().round(9), wanted)])
    return {
        "centre": centre,
        "scale": deviation,
        "range": values[[0, -1]],
        "whole": bool((values == values.round()).all()),
        "knots": knots if len(knots) > 2 else knots[:1],
        "has_gaps": bool(np.isnan(numbers).any()),
    }


class TableEncoder:
    """Turns tables into standardised numbers, ramps between knots, gap flags and one-hot levels.

    Those four come in that order. A level that was not kept is all zeros.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.categorical = [j for j, column in enumerate(columns) if "levels" in column]
        self.numeric = [j for j, column in enumerate(columns) if "levels" not in column]
        self.levels = [columns[j]["levels"] for j in self.categorical]
        scales = [columns[j] for j in self.numeric]
        self.centres = np.array([scale["centre"] for scale in scales])
        self.scales = np.array([scale["scale"] for scale in scales])
        self.with_gaps = np.flatnonzero([scale["has_gaps"] for scale in scales])
        knots = [(s["knots"] - s["centre"]) / s["scale"] for s in scales]
        self.ramp_of = np.repeat(np.arange(len(knots)), [len(each) - 1 for each in knots] or 0)
        self.ramp_middles = np.concatenate([[], *((each[1:] + each[:-1]) / 2 for each in knots)])
        self.ramp_slopes = 1 / np.concatenate([[], *map(np.diff, knots)]).clip(min=1e-12)
        numeric = np.array(self.numeric, dtype=np.int64)
        one_hot = np.repeat(self.categorical, [len(levels) for levels in self.levels] or 0)
        parts = numeric, numeric[self.ramp_of], numeric[self.with_gaps], one_hot
        self.column_of = np.concatenate(parts).astype(np.int64)  # of each encoded number

    def __call__(self, table: Table) -> Array:
        """Float64 ``(n_rows, len(column_of))``."""
        numbers = (self._numbers(table) - self.centres) / self.scales
        gaps = np.isnan(numbers)
        numbers = np.where(gaps, 0.0, numbers).clip(-_FARTHEST, _FARTHEST)
        ramps = numbers.take(self.ramp_of, axis=1)
        ramps -= self.ramp_middles
        ramps *= self.ramp_slopes
        parts = [numbers, ramps.clip(-0.5, 0.5, out=ramps), gaps[:, self.with_gaps]]
        for j, levels in zip(self.categorical, self.levels, strict=True):
            parts.append(_codes(table.column(j), levels)[:, None] == np.arange(len(levels)))
        return np.concatenate(parts, axis=1)

    def _numbers(self, table: Table) -> Array:
        try:
            return table.to_float(self.numeric)
        except TypeError:  # dates, which to_float takes for a mistake
            return np.column_stack([_numbers(table.column(j)) for j in self.numeric])


def _codes(column: pd.Series, levels: Array) -> Array:
    """The position of each cell among the levels, or -1."""
    return pd.Index(levels, dtype=object).get_indexer(_cells(column))
