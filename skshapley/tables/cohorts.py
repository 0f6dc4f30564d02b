"""A column as a reader sees it: its categories, its cohorts of rows, and its order if any."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from skshapley.utils import wording
from skshapley.utils.typing import Array

_YES_NO = [{"no", "yes"}, {"n", "y"}, {"false", "true"}, {"f", "t"}, {"0", "1"}]


def categories(column: pd.Series) -> tuple[Array, list[Any]]:
    """Each row's place among the distinct cells, which are in order with "missing" last."""
    try:
        codes, distinct = pd.factorize(column, sort=True)
    except TypeError:  # cells that cannot be hashed or ordered
        codes, distinct = pd.factorize(column.map(wording.cell_text, na_action="ignore"), sort=True)
    levels = list(distinct)
    if (codes < 0).any():
        codes = np.where(codes < 0, len(levels), codes)
        levels.append("(missing)" if "missing" in levels else "missing")
    return codes, levels


def common_categories(
    column: pd.Series, most: int, text: Callable[[Any], str] = wording.cell_text
) -> tuple[Array, list[str]]:
    """Like :func:`categories`, as text, with the rarest merged beyond ``most`` known ones."""
    codes, levels = categories(column)
    n_known = len(levels) - int(column.isna().any())
    counts = np.bincount(codes, minlength=len(levels))[:n_known]
    kept = np.sort(np.argsort(-counts, kind="stable")[: most - (n_known > most)])
    return _merged(codes, levels, kept, n_known, text)


def strongest_categories(
    column: pd.Series, values: Array, most: int, text: Callable[[Any], str]
) -> tuple[Array, list[str], int]:
    """Like :func:`common_categories`, by the size of the mean value; and how many are kept.

    They are in the column's own order if it has one, and otherwise in that of their means.
    """
    codes, levels = categories(column)
    n_known = len(levels) - int(column.isna().any())
    counts = np.bincount(codes)[:n_known]
    means = np.bincount(codes, values)[:n_known] / counts
    kept = np.argsort(-np.abs(means), kind="stable")
    if n_known > max(most, len(column) / 2):  # names or free text, where one row is no category
        kept = kept[counts[kept] > 1]
    if len(kept):  # the strongest of each direction stay, however weak one is
        kept = pd.unique(np.r_[kept[[means[kept].argmax(), means[kept].argmin()]], kept])
    kept = kept[: most - (n_known > most)]
    kept = kept[np.argsort(means[kept] if ordered(column) is None else kept, kind="stable")]
    return *_merged(codes, levels, kept, n_known, text), len(kept)


def _merged(
    codes: Array, levels: list[Any], kept: Array, n_known: int, text: Callable[[Any], str]
) -> tuple[Array, list[str]]:
    """The kept categories, then the others as one, and then the missing."""
    names = [text(levels[i]) for i in kept]
    place = np.full(len(levels), len(kept))
    place[kept] = np.arange(len(kept))
    if len(kept) < n_known:
        names.append(f"{n_known - len(kept):,} {'others' if len(kept) else 'different values'}")
    place[n_known:] = len(names)
    return place[codes], names + levels[n_known:]


def cohorts(
    column: pd.Series, most: int, text: Callable[[Any], str] = wording.cell_text
) -> tuple[Array, list[str]]:
    """At most ``most`` sets of rows: the categories or, of a measured column, its quarters."""
    if column.dtype.kind not in "fiumM" or column.nunique() < most:
        return common_categories(column, most - int(column.isna().any()), text)
    codes, levels = categories(column)
    known = column.notna().to_numpy()
    edges = np.unique(np.quantile(codes[known], [0.25, 0.5, 0.75, 1], method="lower"))
    names = []
    for low, high in zip(np.r_[0, edges[:-1] + 1], edges, strict=True):
        ends = [text(levels[end]) for end in (low, high)]
        names.append(ends[0] if low == high else " to ".join(ends))
    return np.searchsorted(edges, codes), names + levels[edges[-1] + 1 :]


def is_measured(column: pd.Series) -> bool:
    """Whether the column belongs on a number line."""
    return column.dtype.kind in "fiumM" and bool(np.isfinite(numbers(column)).any())


def numbers(column: pd.Series) -> Array:
    """Numbers as they are; durations in days, and dates in days since 1970."""
    if column.dtype.kind == "M":
        moments = column.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds() / 86_400
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def ordered(column: pd.Series) -> pd.Series | None:
    """The column in a dtype that sorts from low to high, or None if it has no such ends."""
    if column.dtype.kind in "fiubmM" or getattr(column.dtype, "ordered", False):
        return column
    if pd.api.types.infer_dtype(column) in (
        "integer",
        "floating",
        "mixed-integer-float",
        "decimal",
    ):
        return pd.to_numeric(column)
    codes, levels = categories(column)
    known = levels[: len(levels) - int(column.isna().any())]
    spelt = [str(level).strip().lower() for level in known]
    if len(known) != 2 or set(spelt) not in _YES_NO:
        return None
    answers = pd.Categorical.from_codes(np.where(codes < 2, codes, -1), known, ordered=True)
    no_first = [known[i] for i in np.argsort(spelt)]
    return pd.Series(answers.reorder_categories(no_first), column.index, name=column.name)


def quantiles(column: pd.Series) -> Array:
    """Each cell's place in an ordered column, from 0 to 1; NaN where it is missing."""
    codes = pd.Series(pd.factorize(column, sort=True)[0])
    ranks = codes.where(codes >= 0).rank()
    spread = ranks.max() - ranks.min()
    return ((ranks - ranks.min()) / spread if spread > 0 else ranks * 0 + 0.5).to_numpy()
