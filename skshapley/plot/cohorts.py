"""Sorting rows into labelled sets by a column: its categories, or bands of its numbers."""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.utils.typing import Array


def categories(column: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's place among the distinct cells, which are in order with "missing" last."""
    try:
        codes, distinct = pd.factorize(column, sort=True)
    except TypeError:  # cells that cannot be hashed or ordered
        codes, distinct = pd.factorize(column.map(style.cell_text, na_action="ignore"), sort=True)
    levels = list(distinct)
    if (codes < 0).any():
        codes = np.where(codes < 0, len(levels), codes)
        levels.append("(missing)" if "missing" in levels else "missing")
    return codes, levels


def common_categories(column: pd.Series, most: int) -> tuple[Array, list[str]]:
    """Like :func:`categories`, as text, with the rarest merged beyond ``most`` known ones."""
    codes, levels = categories(column)
    n_known = len(levels) - int(column.isna().any())
    counts = np.bincount(codes, minlength=len(levels))[:n_known]
    kept = np.sort(np.argsort(-counts, kind="stable")[: most - (n_known > most)])
    names = [style.cell_text(levels[i]) for i in kept]
    place = np.full(len(levels), len(kept))
    place[kept] = np.arange(len(kept))
    if len(kept) < n_known:
        names.append(f"{n_known - len(kept):,} others")
    place[n_known:] = len(names)
    return place[codes], names + levels[n_known:]


def cohorts(column: pd.Series, most: int) -> tuple[Array, list[str]]:
    """At most ``most`` sets of rows: the categories or, of a measured column, its quarters."""
    if column.dtype.kind not in "fiumM" or column.nunique() < most:
        return common_categories(column, most - int(column.isna().any()))
    codes, levels = categories(column)
    known = column.notna().to_numpy()
    edges = np.unique(np.quantile(codes[known], [0.25, 0.5, 0.75, 1], method="lower"))
    names = []
    for low, high in zip(np.r_[0, edges[:-1] + 1], edges, strict=True):
        ends = [style.cell_text(levels[end]) for end in (low, high)]
        names.append(ends[0] if low == high else " to ".join(ends))
    return np.searchsorted(edges, codes), names + levels[edges[-1] + 1 :]
