"""Drawing a point per explained row, and the beeswarm."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.plot.bar import panel_of_lines
from skshapley.plot.colours import CLEARING, GRID, INK, MISSING, NEUTRAL, PALETTE, REST, Colours
from skshapley.plot.panel import Panel, escape, measure, on_every_draw, points
from skshapley.plot.view import ERROR_LABEL, View, reach, swarm, thin, thinning_note
from skshapley.tables.cohorts import (
    categories,
    common_categories,
    ordered,
    quantiles,
    strongest_categories,
)
from skshapley.utils import wording
from skshapley.utils.typing import Array

MOST_POINTS = 5000
_MOST_LEVELS, _MOST_COMBINATIONS = 6, 30
_MOST_VECTOR_POINTS = 2000
_NAMES_HEIGHT = 0.7  # of the names above a line, whose own height is 1


def beeswarm(view: View, max_features: int | None, colours: Colours, ax: Any) -> Any:
    lines = view.lines(max_features)
    rows, d = thin(lines.values, MOST_POINTS), len(lines.features)
    drawn, values = view.explanation[rows], lines.values[:, rows]
    low, high = reach(np.r_[0, values[:d].ravel()], values[d:])
    columns = [drawn.feature_data(j) for j in lines.features] if len(colours.given) != 1 else []
    levels = {
        i: named_levels(view, lines.features[i], column, values[i])
        for i, column in enumerate(columns)
        if ordered(column) is None
    }
    is_named = [i in levels and levels[i][2] > 0 for i in range(len(values))]
    places = np.arange(len(values)) + _NAMES_HEIGHT * np.cumsum(is_named)
    panel = panel_of_lines(ax, lines.names, lines.suffixes, 1.15 * places[-1] + 2)
    ax, options, entries, shaded = panel.ax, dots(len(rows), 0.6, panel), {}, None
    for i, x in enumerate(values):
        if x.min() < low or x.max() > high:
            continue
        y = places[i] + 0.38 * swarm(x, high - low)
        if lines.margins[i].any():
            entries[ERROR_LABEL] = error_bars(ax, x, y, xerr=lines.margins[i, rows])
        if i >= len(columns):
            ax.scatter(x, y, c=REST if i >= d else colours.given[0], **options)
            continue
        known = columns[i].notna().to_numpy()
        if (ranked := ordered(columns[i])) is not None:
            shaded = _by_rank(ax, x[known], y[known], quantiles(ranked)[known], colours, options)
        else:
            codes, _, n_named = levels[i]
            hues = np.array([*colours.series(n_named), REST])[codes[known].clip(max=n_named)]
            first = np.argsort(codes[known] < n_named, kind="stable")  # the unnamed lie below
            ax.scatter(x[known][first], y[known][first], c=hues[first].tolist(), **options)
        if not known.all():
            entries["missing"] = _crosses(ax, x[~known], y[~known], options)
    ax.axvline(0, color=NEUTRAL, linewidth=0.8, zorder=1)
    if shaded is not None:
        _rank_bar(panel, shaded, "Feature value, by rank", ["low\nor no", "high\nor yes"])
    panel.legend(list(entries.items()))
    panel.label_lines(lines.names, lines.suffixes, places)
    if any(is_named):  # or names could seem to belong to the line above
        ax.hlines(places[:-1] + 0.46, 0, 1, GRID, transform=ax.get_yaxis_transform(), lw=0.6)
    for i in np.flatnonzero(is_named).tolist():
        _name_levels(panel, values[i], *levels[i], places[i] - 0.45 - _NAMES_HEIGHT / 2, colours)
    if (values[-1].min() < low) or (values[-1].max() > high):
        ends = [labels.number(end, high - low, "+") for end in (values[-1].min(), values[-1].max())]
        look = {"ha": "center", "va": "center", "color": INK, "size": min(panel.small, panel.line)}
        text = "off scale: {} to {}".format(*ends)
        ax.text(0.5, places[-1], text, transform=ax.get_yaxis_transform(), bbox=CLEARING, **look)
    return panel.finish(view.value_label + lines.note + thinning_note(len(rows), len(view.values)))


def named_levels(
    view: View, feature: int, column: pd.Series, values: Array
) -> tuple[Array, list[str], int]:
    """The categories that get a colour and a name. A group's many combinations get none."""
    codes, names, n = strongest_categories(column, values, _MOST_LEVELS, view.writer(feature))
    is_many = isinstance(column.iloc[0], tuple) and len(categories(column)[1]) > _MOST_COMBINATIONS
    return codes, names, 0 if is_many else n


def _name_levels(
    panel: Panel, x: Array, codes: Array, names: list[str], n: int, y: float, colours: Colours
) -> None:
    """Write each level in its colour, above where its points lie."""
    ax, size = panel.ax, min(panel.small, 0.85 * _NAMES_HEIGHT * panel.line)
    middles = np.array([np.median(x[codes == code]) for code in range(n)])
    look = {"ha": "center", "va": "center", "size": size, "transform": ax.get_yaxis_transform()}
    box = {"alpha": 0.4, "pad": 0.5, "linewidth": 0}
    texts = [
        ax.text(0, y, "", bbox=box | {"color": hue}, in_layout=False, **look)
        for hue in colours.series(n)
    ]
    order = np.argsort(middles, kind="stable")
    on_every_draw(
        ax, _spread, ax, [texts[i] for i in order], [names[i] for i in order], middles[order]
    )


def _spread(ax: Any, texts: list[Any], names: list[str], middles: Array) -> None:
    """Shorten the names, and then drop the weakest, until they fit; and push them apart."""
    width, size, (low, high) = points(ax)[0], texts[0].get_size(), ax.get_xlim()
    for length in (40, 24, 16, 12, 10):
        short = labels.distinct(names, length)
        needed = np.array([measure(name, size) + 3 for name in short])
        if needed.sum() <= width:
            break
    strongest = pd.unique(np.r_[len(names) - 1, 0, np.argsort(-np.abs(middles))])
    kept = np.sort(strongest[needed[strongest].cumsum() <= width])
    needed, before = needed[kept], needed[kept].cumsum() - needed[kept]
    # Where each would start if those before it had no width: these must rise, and stay inside.
    wanted = (middles[kept] - low) / (high - low) * width - needed / 2 - before
    pushed = np.maximum.accumulate(wanted) + np.minimum.accumulate(wanted[::-1])[::-1]
    centres = (pushed / 2).clip(0, width - needed.sum()) + before + needed / 2
    for text in texts:
        text.set_text("")
    for i, centre in zip(kept, centres, strict=True):
        texts[i].set(text=escape(short[i]), x=centre / width)


def colour_by(
    panel: Panel,
    x: Array,
    y: Array,
    data: pd.Series,
    write: Callable[[Any], str],
    colours: Colours,
    options: dict,
) -> list[tuple[str, Any]]:
    """Draw the points in the colours of a feature; return the entries of the legend."""
    ax, known, ranked, entries = panel.ax, data.notna().to_numpy(), ordered(data), []
    if ranked is not None and has_colour_bar(data):
        drawn = _by_rank(ax, x[known], y[known], quantiles(ranked)[known], colours, options)
        ends = [wording.shorten(write(end), 10) for end in (ranked.min(), ranked.max())]
        _rank_bar(panel, drawn, f"{wording.shorten(data.name)}, by rank", ends)
    elif known.any():
        codes, names = common_categories(data[known], len(PALETTE) - 1, write)
        hues = colours.series(len(names))
        for code, name in enumerate(labels.distinct(names, 22)):
            own = np.flatnonzero(known)[codes == code]
            entries.append((name, ax.scatter(x[own], y[own], c=hues[code], **options)))
    if not known.all():
        entries.append(("missing", _crosses(ax, x[~known], y[~known], options)))
    return entries


def has_colour_bar(data: pd.Series) -> bool:
    """Whether a column has a range to show; two values are clearer in a legend."""
    return ordered(data) is not None and data.nunique() > 2


def dots(n_rows: int, scale: float, panel: Panel, alpha: float | None = None) -> dict[str, Any]:
    """The options of ``scatter`` that suit this many points."""
    size = scale * min(1, panel.width / 480) * float(np.clip(500 / np.sqrt(n_rows), 8, 36))
    is_many = n_rows > _MOST_VECTOR_POINTS
    return {"s": size, "linewidths": 0, "zorder": 3, "alpha": alpha, "rasterized": is_many}


def error_bars(ax: Any, x: Array, y: Array, **margins: Array) -> Any:
    """Pale bars behind the points. Of many, an even share is enough to show their size."""
    some = slice(None, None, -(-len(x) // 1000))
    sizes = {name: margin[some] for name, margin in margins.items()}
    return ax.errorbar(
        x[some], y[some], **sizes, fmt="none", ecolor="#BBBBBB", elinewidth=0.6, zorder=2
    )


def _by_rank(ax: Any, x: Array, y: Array, shades: Array, colours: Colours, options: dict) -> Any:
    return ax.scatter(x, y, c=shades, cmap=colours.sequential(), vmin=0, vmax=1, **options)


def _rank_bar(panel: Panel, drawn: Any, title: str, ends: list[str]) -> None:
    bar = panel.colour_bar(drawn, title)
    bar.set_ticks([0, 1], labels=list(map(escape, ends)))
    bar.ax.yaxis.labelpad = 4 - 0.8 * max(measure(end, panel.small) for end in ends)


def _crosses(ax: Any, x: Array, y: Array, options: dict) -> Any:
    """Thin, and beneath the dots, which they must not hide."""
    return ax.scatter(x, y, c=MISSING, marker="x", **options | {"linewidths": 0.5, "zorder": 2.5})
