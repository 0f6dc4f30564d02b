"""Dependence plots: one feature's values against its data, and those of a pair."""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.plot.beeswarm import MOST_POINTS, colour_by, dots, error_bars, has_colour_bar
from skshapley.plot.view import ERROR_LABEL, View, rank, swarm, thin, thinning_note
from skshapley.tables import as_table
from skshapley.tables.cohorts import (
    categories,
    cohorts,
    common_categories,
    is_measured,
    numbers,
    quantiles,
)
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, listing
from skshapley.utils.wording import Z_95

_MARKERS = "o^s"
_MOST_CATEGORIES = 20
_HISTOGRAM_SHARE = 0.13  # of the height of the Axes
_MOST_ROWS = 5000
_MOST_CANDIDATES = 50
_ROWS_PER_BAND = 25


def scatter(
    view: View, feature: Any, color: Any, column: Any, alpha: float | None, hist: bool, ax: Any
) -> Any:
    j = view.position(feature)
    data, title = _column_of(view, j, column)
    most = len(style.PALETTE) * len(_MARKERS) if color is None else 1
    view.require_outputs(most, "scatter plot" if color is None else "coloured scatter plot")
    if alpha is not None and check_number(alpha, "alpha") > 1:
        raise ValueError(f"alpha must be above 0 and at most 1; got {alpha!r}.")
    if isinstance(color, str) and color == "auto" and color not in view.names:
        partner = strongest_partner(view, j, data)
    else:
        partner = None if color is None else view.position(color)
    shades = None if partner is None else view.explanation.feature_data(partner)
    ax = style.axes(ax)
    _effect(ax, data, title, view.values[:, j], view.margins[:, j], shades, view, alpha, hist)
    ax.set_ylabel(view.value_label)
    return ax


def pair(view: View, first: Any, second: Any, ax: Any) -> Any:
    a, b = view.position(first), view.position(second)
    if a == b:
        raise ValueError(f"A pair needs two features; got {view.names[a]!r} twice. Use scatter.")
    view.require_outputs(1, "plot of a pair")
    e, ax = view.explanation, style.axes(ax)
    if not e.has_interactions:
        return _joint_effect(ax, view, a, b)
    # The matrix holds half of the interaction on each side of its diagonal.
    values = 2 * e.values[:, a, b].reshape(-1, 1)
    errors = np.zeros_like(values) if e.std_errors is None else e.std_errors[:, a, b].reshape(-1, 1)
    data, title = _column_of(view, a, None)
    _effect(ax, data, title, values, 2 * Z_95 * errors, e.feature_data(b), view, None, True)
    ax.set_ylabel(f"Interaction with {style.label(view.names[b])}\n({view.scale})")
    return ax


def _effect(
    ax: Any,
    data: pd.Series,
    title: str,
    values: Array,
    margins: Array,
    shades: pd.Series | None,
    view: View,
    alpha: float | None,
    hist: bool,
) -> None:
    """Values ``(n_rows, n_outputs)`` against a column, coloured by another or by output."""
    every = _place(ax.xaxis, data)
    rows = thin(np.vstack([every, values.T]), MOST_POINTS)
    x, values, margins = every[rows], values[rows], margins[rows]
    if not is_measured(data):
        for own in [x == code for code in np.unique(x)]:
            x[own] += 0.36 * swarm(values[own, 0], np.ptp(values), 50)
    options, entries = dots(len(x), 1, alpha or _opacity(len(x))), {}
    if shades is not None:
        entries = colour_by(ax, x, values[:, 0], shades.iloc[rows], options)
    else:
        for k, name in enumerate(view.output_labels):
            turn, hue = divmod(k, len(style.PALETTE))
            look = options | {"c": style.PALETTE[hue], "marker": _MARKERS[turn]}
            drawn = ax.scatter(x, values[:, k], **look)
            entries |= {} if view.outputs is None else {name: drawn}
    if margins.any():
        repeated = x.repeat(view.n_outputs)
        entries[ERROR_LABEL] = error_bars(ax, repeated, values.ravel(), yerr=margins.ravel())
    ax.axhline(0, color=style.NEUTRAL, linewidth=0.8, zorder=1)
    ax.grid(axis="y", color=style.GRID)
    if hist:
        _histogram(ax, every, data)
    ax.set_xlabel(title + thinning_note(len(rows), len(data)))
    is_named = shades is not None and not has_colour_bar(shades.iloc[rows])
    style.legend(ax, entries, style.label(shades.name) if shades is not None and is_named else None)


def _joint_effect(ax: Any, view: View, a: int, b: int) -> Any:
    """The rows at their two features' data, coloured by the sum of their two values."""
    total = view.values[:, [a, b], 0].sum(axis=1)
    rows, places, titles = thin(total[None], MOST_POINTS), [], []
    rng = np.random.default_rng(0)
    for axis, feature in [(ax.xaxis, a), (ax.yaxis, b)]:
        data, title = _column_of(view, feature, None)
        spread = 0 if is_measured(data) else rng.uniform(-0.33, 0.33, len(rows))
        places.append(_place(axis, data)[rows] + spread)
        titles.append(title)
    limit = np.quantile(np.abs(total), 0.99, method="higher") or np.abs(total).max() or 1
    look = dots(len(rows), 1.2) | {"linewidths": 0.2, "edgecolors": style.NEUTRAL}
    drawn = ax.scatter(
        *places, c=total[rows], cmap=style.diverging(), vmin=-limit, vmax=limit, **look
    )
    ax.set(xlabel=titles[0] + thinning_note(len(rows), len(total)), ylabel=titles[1])
    extend = "both" if limit < np.abs(total).max() else "neither"
    style.colour_bar(ax, drawn, f"Sum of both features' values\n({view.scale})", extend)
    return ax


def _opacity(n_points: int) -> float:
    return float(np.clip(20 / np.sqrt(n_points), 0.45, 0.85))


def _histogram(ax: Any, x: Array, data: pd.Series) -> None:
    """How all the rows spread along the axis, in a band below the points."""
    is_numbers = is_measured(data)
    x = x[np.isfinite(numbers(data))] if is_numbers else x
    middles, counts = np.unique(x, return_counts=True)
    gap = np.diff(middles).min() if len(middles) > 1 else 1
    # Thin bars for a few numbers, or the outer ones would leave the Axes.
    width = gap * (0.1 if is_numbers and len(middles) < 9 else 0.8)
    if np.ptp(x) > 60 * gap:  # too many steps for a bar each
        counts, edges = np.histogram(x, 40)
        middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    limits, (low, high) = ax.get_xlim(), ax.get_ylim()
    heights = _HISTOGRAM_SHARE * counts / counts.max()
    look = {"color": "#CCCCCC", "linewidth": 0, "zorder": 0.6}
    ax.bar(middles, heights, width, transform=ax.get_xaxis_transform(), **look)
    ax.set(xlim=limits, ylim=(high - (high - low) / (1 - _HISTOGRAM_SHARE), high))


def _column_of(view: View, feature: int, column: Any) -> tuple[pd.Series, str]:
    """The data to plot a feature against, and its label."""
    table, groups = as_table(view.explanation.data), view.explanation.feature_columns
    members = {table.names[j]: j for j in ([feature] if groups is None else groups[feature])}
    name = style.label(view.names[feature], 60)
    if column is not None and str(column) not in members:
        raise ValueError(
            f"column={column!r} is not part of the feature {view.names[feature]!r}. "
            f"Use one of {listing(members)}."
        )
    if len(members) == 1:
        return view.explanation.feature_data(feature), name
    if column is None:
        together = view.explanation.feature_data(feature)
        if len(categories(together)[1]) <= _MOST_CATEGORIES:
            return together, name
        column = next(iter(members))
    return table.column(members[str(column)]), f"{style.label(column)} (one column of {name})"


def _place(axis: Any, data: pd.Series) -> Array:
    """Each row's position on an axis, which gets the ticks to match."""
    if is_measured(data):
        return _place_numbers(axis, data)
    codes, levels = common_categories(data, _MOST_CATEGORIES)
    names = style.labels(levels, 22)
    is_crowded = axis.axis_name == "x" and len(names) * max(map(len, names)) > 60
    tilt = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axis.set_ticks(np.arange(len(names)), names, **tilt)
    _set_limits(axis, -0.6, len(names) - 0.4)
    return codes.astype(np.float64)


def _place_numbers(axis: Any, data: pd.Series) -> Array:
    """Positions on a number line, with strips beside it for missing and infinite values."""
    x = numbers(data).copy()
    if data.dtype.kind == "M":
        x += style.matplotlib("dates").date2num(np.datetime64(0, "us"))
    finite = np.isfinite(x)
    low, high = x[finite].min(), x[finite].max()
    span = high - low or 1
    ticker = style.matplotlib("ticker")
    if data.dtype.kind == "M":
        dates = style.matplotlib("dates")
        axis.set_major_locator(dates.AutoDateLocator())
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    elif data.dtype.kind == "m":
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:g} d"))
    else:
        whole = not (x[finite] % 1).any()
        axis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole))
    if finite.all():
        return x
    ticks = axis.get_major_locator()
    _set_limits(axis, low - 0.02 * span, high + 0.02 * span)
    axis.set_ticks([tick for tick in ticks() if low - 0.02 * span <= tick <= high])
    kinds = {"missing": np.isnan(x), "−∞": np.isneginf(x), "+∞": np.isposinf(x)}
    strips = {name: rows for name, rows in kinds.items() if rows.any()}
    middles = high + 0.17 * span * np.arange(1, len(strips) + 1)
    shade = axis.axes.axvspan if axis.axis_name == "x" else axis.axes.axhspan
    for middle, rows in zip(middles, strips.values(), strict=True):
        x[rows] = middle + 0.025 * span * np.random.default_rng(0).uniform(-1, 1, rows.sum())
        shade(middle - 0.05 * span, middle + 0.05 * span, color=style.GRID, lw=0, zorder=0)
    axis.set_ticks(middles, list(strips), minor=True)
    _set_limits(axis, low - 0.04 * span, middles[-1] + 0.06 * span)
    return x


def _set_limits(axis: Any, low: float, high: float) -> None:
    axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})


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
