"""The plots with a point per explained row: the beeswarm and the scatter of one feature."""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.plot.view import ERROR_LABEL, View, is_ordered, quantiles, swarm
from skshapley.tables import as_table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_UNORDERED = "#707070"
_MARKERS = "o^s"
_MOST_CATEGORIES = 20
_MOST_VECTOR_POINTS = 2000


def beeswarm(view: View, max_features: int | None, ax: Any) -> Any:
    lines = view.lines(max_features)
    ax = style.axes_beside(ax, lines.labels, n_rows=round(1.15 * len(lines.labels)) + 1)
    dots, entries, coloured = _dots(len(view.values), 0.6), {}, None
    for place, (feature, x) in enumerate(zip(lines.features, lines.values, strict=True)):
        y = place + 0.38 * swarm(x, np.ptp(lines.values))
        if lines.margins[place].any():
            entries[ERROR_LABEL] = _error_bars(ax, x, y, xerr=lines.margins[place])
        column = None if feature is None else view.explanation.feature_data(feature)
        missing = np.zeros(len(x), dtype=bool) if column is None else column.isna().to_numpy()
        known = ~missing
        if column is not None and is_ordered(column):
            coloured = _by_quantile(ax, x[known], y[known], quantiles(column)[known], dots)
        else:
            entries["category or group"] = ax.scatter(x[known], y[known], c=_UNORDERED, **dots)
        if missing.any():
            entries["missing"] = _crosses(ax, x[missing], y[missing], dots)
    ax.axvline(0, color=style.NEUTRAL, linewidth=0.8, zorder=1)
    ax.set_xlabel(f"Shapley value ({view.scale})")
    style.label_rows(ax, lines.labels)
    view.note_left_out(ax, lines)
    style.legend(ax, entries)
    if coloured is not None:
        _quantile_bar(ax, coloured, "Feature value, by rank", ["low", "high"])
    return ax


def scatter(view: View, feature: Any, color: Any, column: Any, ax: Any) -> Any:
    j = view.position(feature)
    data, title = _horizontal(view, j, column)
    shades = None if color is None else view.explanation.feature_data(view.position(color))
    most = len(style.PALETTE) * len(_MARKERS) if color is None else 1
    view.require_outputs(most, "scatter plot" if color is None else "coloured scatter plot")

    ax = style.axes(ax)
    values, margins = view.values[:, j], view.margins[:, j]
    is_measured = data.dtype.kind in "fiumM" and np.isfinite(_numbers(data)).any()
    x = _place_numbers(ax, data) if is_measured else _place_categories(ax, data, values[:, 0])
    dots, entries = _dots(len(x), 1), {}
    if shades is not None:
        entries = _colour_by(ax, x, values[:, 0], shades, dots)
    else:
        for k, name in enumerate(view.output_labels):
            turn, hue = divmod(k, len(style.PALETTE))
            drawn = ax.scatter(x, values[:, k], c=style.PALETTE[hue], marker=_MARKERS[turn], **dots)
            entries |= {} if view.outputs is None else {name: drawn}
    if margins.any():
        every = x.repeat(view.n_outputs)
        entries[ERROR_LABEL] = _error_bars(ax, every, values.ravel(), yerr=margins.ravel())
    ax.axhline(0, color=style.NEUTRAL, linewidth=0.8, zorder=1)
    ax.grid(axis="y", color=style.GRID)
    ax.set_xlabel(title)
    ax.set_ylabel(f"Shapley value ({view.scale})")
    heading = None if shades is None or is_ordered(shades) else style.label(shades.name)
    style.legend(ax, entries, heading)
    return ax


def _horizontal(view: View, feature: int, column: Any) -> tuple[pd.Series, str]:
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
        if together.map(style.cell_text).nunique() <= _MOST_CATEGORIES:
            return together, name
        column = next(iter(members))
    return table.column(members[str(column)]), f"{style.label(column)} (one column of {name})"


def _numbers(data: pd.Series) -> Array:
    """Numbers as they are; dates and durations in days, which is how matplotlib counts them."""
    if data.dtype.kind == "M":
        local = data.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
        return style.matplotlib("dates").date2num(local)
    data = data.dt.total_seconds() / 86_400 if data.dtype.kind == "m" else data
    return data.to_numpy(dtype=np.float64, na_value=np.nan)


def _place_numbers(ax: Any, data: pd.Series) -> Array:
    """Positions on a number line, with strips beside it for missing and infinite values."""
    x = _numbers(data).copy()
    finite = np.isfinite(x)
    low, high = x[finite].min(), x[finite].max()
    span = high - low or 1
    ticker = style.matplotlib("ticker")
    if data.dtype.kind == "M":
        dates = style.matplotlib("dates")
        ax.xaxis.set_major_locator(dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    elif data.dtype.kind == "m":
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g} d"))
    else:
        whole = not (x[finite] % 1).any()
        ax.xaxis.set_major_locator(ticker.MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole))
    if finite.all():
        return x
    ticks = ax.xaxis.get_major_locator()
    ax.set_xlim(low - 0.02 * span, high + 0.02 * span)
    ax.set_xticks([tick for tick in ticks() if low - 0.02 * span <= tick <= high + 0.02 * span])
    kinds = {"missing": np.isnan(x), "−∞": np.isneginf(x), "+∞": np.isposinf(x)}
    strips = {name: rows for name, rows in kinds.items() if rows.any()}
    middles = high + 0.14 * span * np.arange(1, len(strips) + 1)
    for middle, rows in zip(middles, strips.values(), strict=True):
        x[rows] = middle + 0.025 * span * np.random.default_rng(0).uniform(-1, 1, rows.sum())
        ax.axvspan(middle - 0.05 * span, middle + 0.05 * span, color=style.GRID, lw=0, zorder=0)
    ax.set_xticks(middles, list(strips), minor=True)
    ax.set_xlim(low - 0.04 * span, middles[-1] + 0.06 * span)
    return x


def _categories(data: pd.Series, most: int) -> tuple[Array, list[str]]:
    """Each row's category, in the column's order with missing last, and the rare ones merged."""
    try:
        codes, levels = pd.factorize(data, sort=True)
    except TypeError:  # cells that cannot be hashed or ordered
        codes, levels = pd.factorize(data.map(style.cell_text), sort=True)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    kept = np.sort(np.argsort(-counts, kind="stable")[: most - (len(levels) > most)])
    names = style.labels((style.cell_text(levels[i]) for i in kept), 22)
    place = np.full(len(levels) + 1, len(kept))
    place[kept] = np.arange(len(kept))
    if len(kept) < len(levels):
        names.append(f"{len(levels) - len(kept)} others")
    if (codes < 0).any():
        place[-1] = len(names)
        names.append("missing")
    return place[codes], names


def _place_categories(ax: Any, data: pd.Series, values: Array) -> Array:
    codes, names = _categories(data, _MOST_CATEGORIES)
    x = codes.astype(np.float64)
    for code in range(len(names)):
        x[codes == code] += 0.36 * swarm(values[codes == code], np.ptp(values), 50)
    crowded = len(names) * max(map(len, names)) > 60
    tilt = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(np.arange(len(names)), names, **tilt)
    ax.set_xlim(-0.6, len(names) - 0.4)
    return x


def _colour_by(ax: Any, x: Array, y: Array, data: pd.Series, dots: dict) -> dict[str, Any]:
    """Draw the points in the colours of another feature; return the entries of the legend."""
    known, entries = data.notna().to_numpy(), {}
    if is_ordered(data) and known.any():
        drawn = _by_quantile(ax, x[known], y[known], quantiles(data)[known], dots)
        ends = [style.label(style.cell_text(end), 12) for end in (data.min(), data.max())]
        _quantile_bar(ax, drawn, f"{style.label(data.name)}, by rank", ends)
    elif known.any():
        codes, names = _categories(data[known], len(style.PALETTE) - 1)
        for code, name in enumerate(names):
            own = np.flatnonzero(known)[codes == code]
            entries[name] = ax.scatter(x[own], y[own], c=style.PALETTE[code], **dots)
    if not known.all():
        entries["missing"] = _crosses(ax, x[~known], y[~known], dots)
    return entries


def _dots(n_rows: int, scale: float) -> dict[str, Any]:
    size = scale * float(np.clip(500 / np.sqrt(n_rows), 8, 36))
    return {"s": size, "linewidths": 0, "zorder": 3, "rasterized": n_rows > _MOST_VECTOR_POINTS}


def _by_quantile(ax: Any, x: Array, y: Array, shades: Array, dots: dict) -> Any:
    # Without the palest yellows, which vanish on white.
    colours = style.matplotlib("pyplot").get_cmap(style.SEQUENTIAL)(np.linspace(0, 0.92, 256))
    cmap = style.matplotlib("colors").ListedColormap(colours)
    return ax.scatter(x, y, c=shades, cmap=cmap, vmin=0, vmax=1, **dots)


def _quantile_bar(ax: Any, drawn: Any, title: str, ends: list[str]) -> None:
    bar = ax.figure.colorbar(drawn, ax=ax, aspect=35, pad=0.02)
    bar.set_ticks([0, 1], labels=ends)
    bar.set_label(title, labelpad=-8)
    bar.outline.set_visible(False)


def _crosses(ax: Any, x: Array, y: Array, dots: dict) -> Any:
    return ax.scatter(x, y, c=style.POSITIVE, marker="x", **dots | {"linewidths": 0.8})


def _error_bars(ax: Any, x: Array, y: Array, **margins: Array) -> Any:
    many = len(x) > _MOST_VECTOR_POINTS
    return ax.errorbar(
        x, y, **margins, fmt="none", ecolor="#BBBBBB", elinewidth=0.6, zorder=2, rasterized=many
    )
