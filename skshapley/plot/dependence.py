"""Dependence plots: one feature's values against its data, and those of a pair."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.plot.beeswarm import MOST_POINTS, colour_by, dots, error_bars, has_colour_bar
from skshapley.plot.colours import GRID, NEUTRAL, PALETTE, Colours, matplotlib
from skshapley.plot.panel import Panel, measure
from skshapley.plot.view import ERROR_LABEL, View, rank, swarm, thin, thinning_note
from skshapley.tables.cohorts import (
    categories,
    cohorts,
    common_categories,
    is_measured,
    numbers,
    quantiles,
    strongest_categories,
)
from skshapley.utils import wording
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, listing

_MARKERS = "o^s"
_MOST_CATEGORIES = 20
_HISTOGRAM_SHARE = 0.13  # of the height of the Axes
# The search for the feature that another interacts with.
_MOST_ROWS, _MOST_CANDIDATES, _ROWS_PER_BAND = 5000, 50, 25


class _Column(NamedTuple):
    """What a feature is plotted against."""

    data: pd.Series
    title: str
    write: Callable[[Any], str]


def scatter(
    view: View,
    feature: Any,
    color: Any,
    cmap: Any,
    column: Any,
    alpha: float | None,
    hist: bool,
    ax: Any,
) -> Any:
    j = view.position(feature)
    against, is_text = _column_of(view, j, column), isinstance(color, str)
    is_feature = isinstance(color, int | np.integer) or (
        is_text and (color in view.names or not matplotlib("colors").is_color_like(color))
    )
    colours = Colours(None if is_feature else color, cmap)
    most = 1 if is_feature else len(PALETTE) * len(_MARKERS)
    view.require_outputs(most, "coloured " * is_feature + "scatter plot")
    if alpha is not None and check_number(alpha, "alpha") > 1:
        raise ValueError(f"alpha must be above 0 and at most 1; got {alpha!r}.")
    if is_text and color == "auto" and color not in view.names:
        partner = _strongest_partner(view, j, against.data)
    else:
        partner = view.position(color) if is_feature else None
    panel = Panel(ax)
    values, margins = view.values[:, j], view.margins[:, j]
    xlabel = _effect(panel, view, against, values, margins, partner, colours, alpha, hist)
    return panel.finish(xlabel, view.value_label)


def pair(view: View, first: Any, second: Any, colours: Colours, ax: Any) -> Any:
    a, b = view.position(first), view.position(second)
    if a == b:
        raise ValueError(f"A pair needs two features; got {view.names[a]!r} twice. Use scatter.")
    view.require_outputs(1, "plot of a pair")
    e, panel = view.explanation, Panel(ax)
    if not e.has_interactions:
        return _joint_effect(panel, view, a, b, colours)
    # The matrix holds half of the interaction on each side of its diagonal.
    values = 2 * e.values[:, a, b].reshape(-1, 1)
    errors = np.zeros_like(values) if e.std_errors is None else e.std_errors[:, a, b].reshape(-1, 1)
    margins = 2 * wording.Z_95 * errors
    xlabel = _effect(panel, view, _column_of(view, a), values, margins, b, colours, None, True)
    return panel.finish(
        xlabel, f"Interaction with {wording.shorten(view.names[b])}\n({view.scale})"
    )


def _effect(
    panel: Panel,
    view: View,
    against: _Column,
    values: Array,
    margins: Array,
    partner: int | None,
    colours: Colours,
    alpha: float | None,
    hist: bool,
) -> str:
    """Values ``(n_rows, n_outputs)``, coloured by another feature or by output. Gives x's title."""
    ax, data = panel.ax, against.data
    every, names = _place(ax.xaxis, against, values[:, 0])
    rows = thin(np.vstack([every, values.T]), MOST_POINTS)
    x, values, margins = every[rows], values[rows], margins[rows]
    for own in [x == code for code in np.unique(x)] if names else ():
        x[own] += 0.36 * swarm(values[own, 0], np.ptp(values), 50)
    options, entries, title = dots(len(x), 1, panel, alpha or _opacity(len(x))), [], None
    if partner is not None:
        shades = view.explanation.feature_data(partner).iloc[rows]
        entries = colour_by(panel, x, values[:, 0], shades, view.writer(partner), colours, options)
        title = None if has_colour_bar(shades) else wording.shorten(shades.name)
    else:
        for k, hue in enumerate(colours.series(view.n_outputs)):
            drawn = ax.scatter(
                x, values[:, k], c=hue, marker=_MARKERS[k // len(PALETTE)], **options
            )
            entries += [] if view.outputs is None else [(view.output_labels[k], drawn)]
    if margins.any():
        bars = error_bars(ax, x.repeat(view.n_outputs), values.ravel(), yerr=margins.ravel())
        entries.append((ERROR_LABEL, bars))
    ax.axhline(0, color=NEUTRAL, linewidth=0.8, zorder=1)
    ax.grid(axis="y", color=GRID)
    if hist:
        _histogram(ax, every, data)
    panel.legend(entries, title)
    _label_x(panel, names)
    return against.title + thinning_note(len(rows), len(data))


def _joint_effect(panel: Panel, view: View, a: int, b: int, colours: Colours) -> Any:
    """The rows at their two features' data, coloured by the sum of their two values."""
    ax, total = panel.ax, view.values[:, [a, b], 0].sum(axis=1)
    rows, rng = thin(total[None], MOST_POINTS), np.random.default_rng(0)
    across, up = _column_of(view, a), _column_of(view, b)
    x, columns = _place(ax.xaxis, across, view.values[:, a, 0])
    y, lines = _place(ax.yaxis, up, view.values[:, b, 0])
    jitter = rng.uniform(-0.33, 0.33, (2, len(rows))) * [[bool(columns)], [bool(lines)]]
    limit = np.quantile(np.abs(total), 0.99, method="higher") or np.abs(total).max() or 1
    look = dots(len(rows), 1.2, panel) | {"linewidths": 0.2, "edgecolors": NEUTRAL}
    look |= {"cmap": colours.diverging(), "vmin": -limit, "vmax": limit}
    drawn = ax.scatter(x[rows] + jitter[0], y[rows] + jitter[1], c=total[rows], **look)
    extend = "both" if limit < np.abs(total).max() else "neither"
    panel.below += 0.2 * panel.height * bool(columns)  # for upright names
    panel.colour_bar(drawn, f"Sum of both features' values\n({view.scale})", extend)
    if lines:
        panel.label_lines(labels.distinct(lines, 22))
        panel.left += 1.5 * panel.font
    panel.below -= 0.2 * panel.height * bool(columns)
    _label_x(panel, columns)
    return panel.finish(across.title + thinning_note(len(rows), len(total)), up.title)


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


def _column_of(view: View, feature: int, column: Any = None) -> _Column:
    members, name = view.members(feature), wording.shorten(view.names[feature], 60)
    if column is not None and str(column) not in members:
        raise ValueError(
            f"column={column!r} is not part of the feature {view.names[feature]!r}. "
            f"Use one of {listing(members)}."
        )
    if column is None or len(members) == 1:
        data = view.explanation.feature_data(feature)
        if len(members) == 1 or len(categories(data)[1]) <= _MOST_CATEGORIES:
            return _Column(data, name, view.writer(feature))
        column = next(iter(members))
    title = f"{wording.shorten(column)} (one column of {name})"
    data = view.table.column(members[str(column)])
    return _Column(data, title, partial(labels.cell, column=column))


def _place(axis: Any, column: _Column, values: Array) -> tuple[Array, list[str]]:
    """Each row's position on an axis, and the names of the positions if they are categories."""
    if is_measured(column.data):
        return _place_numbers(axis, column.data), []
    codes, names, _ = strongest_categories(column.data, values, _MOST_CATEGORIES, column.write)
    _set_limits(axis, -0.6, len(names) - 0.4)
    return codes.astype(np.float64), names


def _label_x(panel: Panel, names: list[str]) -> None:
    """Name the categories, or thin out ticks that were fixed beside a strip of missing values."""
    axis = panel.ax.xaxis
    if names:
        panel.label_columns(labels.distinct(names, 40))
    elif len(strips := axis.get_minorticklocs()) and len(ticks := axis.get_majorticklocs()) > 1:
        needed = measure("missing", panel.font) / panel.inner[0] * np.ptp(panel.ax.get_xlim())
        every = int(np.ceil(1.2 * needed / (ticks[1] - ticks[0])))
        ticks = ticks[np.abs(ticks).argmin() % every :: every]
        axis.set_ticks(ticks[ticks < strips[0] - needed])


def _place_numbers(axis: Any, data: pd.Series) -> Array:
    """Positions on a number line, with strips beside it for missing and infinite values."""
    x = numbers(data).copy()
    if data.dtype.kind == "M":
        x += matplotlib("dates").date2num(np.datetime64(0, "us"))
    finite = np.isfinite(x)
    low, high = x[finite].min(), x[finite].max()
    span = high - low or 1
    ticker = matplotlib("ticker")
    if data.dtype.kind == "M":
        dates = matplotlib("dates")
        axis.set_major_locator(dates.AutoDateLocator(minticks=2, maxticks=6))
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
        shade(middle - 0.05 * span, middle + 0.05 * span, color=GRID, lw=0, zorder=0)
    axis.set_ticks(middles, list(strips), minor=True)
    _set_limits(axis, low - 0.04 * span, middles[-1] + 0.06 * span)
    return x


def _set_limits(axis: Any, low: float, high: float) -> None:
    axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})


def _strongest_partner(view: View, feature: int, data: pd.Series) -> int | None:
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
