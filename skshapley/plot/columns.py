"""A column of the user's data as positions and shades. Nothing here needs matplotlib."""

import numpy as np
import pandas as pd

from skshapley.plot.cohorts import categories
from skshapley.utils.typing import Array

_YES_NO = [{"no", "yes"}, {"n", "y"}, {"false", "true"}, {"f", "t"}, {"0", "1"}]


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


def swarm(values: Array, span: float, n_bins: int = 80) -> Array:
    """Offsets within ±1 that stack points of like value, so that width shows density."""
    bins = np.floor(values / (span or 1) * n_bins + 0.5)
    # Shuffled within a bin, or data sorted by a feature would draw stripes.
    shuffled = np.random.default_rng(0).permutation(len(values))
    places = np.empty(len(values))
    places[shuffled] = pd.Series(0, range(len(values))).groupby(bins[shuffled]).cumcount()
    offsets = np.ceil(places / 2) * np.where(places % 2, 1, -1)
    return offsets / np.abs(offsets).max(initial=4)
