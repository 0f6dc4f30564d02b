"""Drawing a point per explained row, and the beeswarm."""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.plot.view import ERROR_LABEL, View, swarm, thin, thinning_note
from skshapley.tables.cohorts import categories, common_categories, ordered, quantiles
from skshapley.utils import wording
from skshapley.utils.typing import Array

MOST_POINTS = 5000
_MOST_VECTOR_POINTS = 2000
_TWO_KINDS = (style.PALETTE[4], style.PALETTE[1])


def beeswarm(view: View, max_features: int | None, ax: Any) -> Any:
    lines = view.lines(max_features)
    rows = thin(lines.values, MOST_POINTS)
    drawn, span = view.explanation[rows], np.ptp(lines.values)
    ax = style.axes_beside(ax, lines.labels, n_rows=round(1.15 * len(lines.labels)) + 1)
    options, entries, coloured = dots(len(rows), 0.6), {}, None
    for place, (feature, x) in enumerate(zip(lines.features, lines.values[:, rows], strict=True)):
        y = place + 0.38 * swarm(x, span)
        if lines.margins[place].any():
            entries[ERROR_LABEL] = error_bars(ax, x, y, xerr=lines.margins[place, rows])
        column = pd.Series([""] * len(x)) if feature is None else drawn.feature_data(feature)
        known, ranked = column.notna().to_numpy(), ordered(column)
        if ranked is not None:
            coloured = _by_quantile(ax, x[known], y[known], quantiles(ranked)[known], options)
        elif len(categories(column[known])[1]) == 2:
            _two_kinds(ax, x[known], y[known], column[known], place, options)
        else:
            grey = ax.scatter(x[known], y[known], c=style.UNORDERED, **options)
            entries["no high or low"] = grey
        if not known.all():
            entries["missing"] = _crosses(ax, x[~known], y[~known], options)
    ax.axvline(0, color=style.NEUTRAL, linewidth=0.8, zorder=1)
    ax.set_xlabel(view.value_label + thinning_note(len(rows), len(view.values)))
    style.label_rows(ax, lines.labels)
    view.note_left_out(ax, lines)
    style.legend(ax, entries)
    if coloured is not None:
        _quantile_bar(ax, coloured, "Feature value, by rank", ["low\nor no", "high\nor yes"])
    return ax


def _two_kinds(ax: Any, x: Array, y: Array, column: pd.Series, place: int, options: dict) -> None:
    """Two colours for two categories, each named at the end of the line that it tends to."""
    codes, levels = categories(column)
    ax.scatter(x, y, c=np.array(_TWO_KINDS)[codes].tolist(), **options)
    lower = int(x[codes == 1].mean() < x[codes == 0].mean())
    for code, end, side in [(lower, x.min(), -1), (1 - lower, x.max(), 1)]:
        name = style.label(wording.cell_text(levels[code]), 12)
        box = {"color": _TWO_KINDS[code], "alpha": 0.45, "pad": 1, "linewidth": 0}
        style.write(ax, name, end, place, 2 * side, bbox=box)
    ax.margins(x=0.14)


def colour_by(ax: Any, x: Array, y: Array, data: pd.Series, options: dict) -> dict[str, Any]:
    """Draw the points in the colours of a feature; return the entries of the legend."""
    known, ranked, entries = data.notna().to_numpy(), ordered(data), {}
    if ranked is not None and has_colour_bar(data):
        drawn = _by_quantile(ax, x[known], y[known], quantiles(ranked)[known], options)
        ends = [style.label(wording.cell_text(end), 12) for end in (ranked.min(), ranked.max())]
        _quantile_bar(ax, drawn, f"{style.label(data.name)}, by rank", ends)
    elif known.any():
        codes, names = common_categories(data[known], len(style.PALETTE) - 1)
        for code, name in enumerate(style.labels(names, 22)):
            own = np.flatnonzero(known)[codes == code]
            entries[name] = ax.scatter(x[own], y[own], c=style.PALETTE[code], **options)
    if not known.all():
        entries["missing"] = _crosses(ax, x[~known], y[~known], options)
    return entries


def has_colour_bar(data: pd.Series) -> bool:
    """Whether a column has a range to show; two values are clearer in a legend."""
    return ordered(data) is not None and data.nunique() > 2


def dots(n_rows: int, scale: float, alpha: float | None = None) -> dict[str, Any]:
    """The options of ``scatter`` that suit this many points."""
    size = scale * float(np.clip(500 / np.sqrt(n_rows), 8, 36))
    is_many = n_rows > _MOST_VECTOR_POINTS
    return {"s": size, "linewidths": 0, "zorder": 3, "alpha": alpha, "rasterized": is_many}


def error_bars(ax: Any, x: Array, y: Array, **margins: Array) -> Any:
    """Pale bars behind the points. Of many, an even share is enough to show their size."""
    some = slice(None, None, -(-len(x) // 1000))
    sizes = {name: margin[some] for name, margin in margins.items()}
    return ax.errorbar(
        x[some], y[some], **sizes, fmt="none", ecolor="#BBBBBB", elinewidth=0.6, zorder=2
    )


def _by_quantile(ax: Any, x: Array, y: Array, shades: Array, options: dict) -> Any:
    return ax.scatter(x, y, c=shades, cmap=style.sequential(), vmin=0, vmax=1, **options)


def _quantile_bar(ax: Any, drawn: Any, title: str, ends: list[str]) -> None:
    bar = style.colour_bar(ax, drawn, title)
    bar.set_ticks([0, 1], labels=ends)
    bar.set_label(title, labelpad=-14)


def _crosses(ax: Any, x: Array, y: Array, options: dict) -> Any:
    return ax.scatter(x, y, c=style.POSITIVE, marker="x", **options | {"linewidths": 0.8})
