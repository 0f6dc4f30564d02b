"""Finding the feature that another interacts with most, to colour its scatter plot."""

import numpy as np
import pandas as pd

from skshapley.plot.cohorts import cohorts, common_categories
from skshapley.plot.columns import is_measured, numbers, quantiles
from skshapley.plot.view import View, rank, thin
from skshapley.utils.typing import Array

_MOST_ROWS = 5000
_MOST_CANDIDATES = 50
_ROWS_PER_BAND = 25


def strongest_partner(view: View, feature: int, data: pd.Series) -> int | None:
    """The feature that best accounts for the spread among rows with like ``data``, if any does."""
    e = view.explanation
    if e.has_interactions:
        sizes = np.abs(e.values[:, feature]).mean(axis=0).ravel()
        floor, sizes[feature] = 1e-9 * sizes.max(), 0
        return int(sizes.argmax()) if sizes.max() > floor else None
    rows = thin(view.values[:, feature].T, _MOST_ROWS)
    values, sample = view.values[rows, feature, 0], e[rows]
    bands, spread = _detrend(values, data.iloc[rows])
    if np.abs(spread).max() <= 1e-6 * np.abs(values).max():
        return None
    candidates = rank(np.abs(view.values[rows]).mean(axis=(0, 2)), _MOST_CANDIDATES)[0]
    scores = {
        int(j): _share_explained(spread, bands, cohorts(sample.feature_data(j), 6)[0])
        for j in candidates
        if j != feature
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best is not None and scores[best] > 0 else None


def _detrend(values: Array, data: pd.Series) -> tuple[Array, Array]:
    """Bands of like data, and what a straight line within each leaves of the values."""
    if not is_measured(data):
        bands = common_categories(data, 30)[0]
        return bands, _centre(values, bands)
    n_bands = int(np.clip(len(values) // _ROWS_PER_BAND, 2, 30))
    bands = np.nan_to_num(quantiles(data) * (n_bands - 1e-9), nan=n_bands).astype(int)
    x = _centre(np.nan_to_num(numbers(data), posinf=0, neginf=0), bands)
    spread = _centre(values, bands)
    squares = np.bincount(bands, x * x)
    slopes = np.bincount(bands, x * spread) / np.where(squares > 0, squares, 1)
    return bands, spread - slopes[bands] * x


def _centre(values: Array, groups: Array) -> Array:
    return values - (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]


def _share_explained(spread: Array, bands: Array, groups: Array) -> float:
    """The adjusted R² of the groups within bands, so that having many groups is no advantage."""
    cells = bands * (groups.max() + 1) + groups
    before, after = (len(spread) - len(np.unique(codes)) for codes in (bands, cells))
    if not after:
        return 0.0
    return float(1 - (np.sum(_centre(spread, cells) ** 2) / after) / (np.sum(spread**2) / before))
