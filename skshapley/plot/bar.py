"""Bars from zero: importance over rows or cohorts, and the signed values of one row."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from skshapley.plot import labels
from skshapley.plot.colours import CLEARING, INK, PALETTE, REST, Colours
from skshapley.plot.panel import Panel, measure
from skshapley.plot.view import ERROR_LABEL, Explained, View, rank, reach
from skshapley.tables.cohorts import cohorts
from skshapley.utils import wording
from skshapley.utils.typing import Array

MOST_SERIES = len(PALETTE)


class Bars(NamedTuple):
    """Labelled sizes ``(n_labels, n_series)``. Features come first, and then sums of others."""

    names: list[str]
    sizes: Array
    intervals: Array  # (2, n_features, n_series), with NaN where there is none
    suffixes: Sequence[str] = ()


def bar(view: View, max_features: int | None, by: Any, colours: Colours, ax: Any) -> Any:
    series: list[str] = []
    k, title, members = view.n_outputs, None, [slice(None)]
    is_averaged = k > (MOST_SERIES if by is None else 1)
    if by is not None:
        series, title, members = _cohorts(view, by)
    elif k > 1 and not is_averaged:
        series = view.output_labels
    scale = view.scale + (f", mean of {k} outputs" if is_averaged else "")
    if is_one_row := len(view.values) == 1 and by is None and not is_averaged:
        bars, interval, xlabel = _of_one_row(view, max_features), ERROR_LABEL, view.value_label
    else:
        bars = importances(view, max_features, members, is_averaged)
        interval = "95 % interval: choice of rows" + ", sampling" * bool(view.margins.any())
        xlabel = f"Mean {view.value_name if view.is_loss else f'|{view.value_name}|'} ({scale})"
    panel = draw_bars(bars, colours, ax, interval, series, title, is_one_row or view.is_loss)
    return panel.finish(xlabel)


def _of_one_row(view: View, max_features: int | None) -> Bars:
    values = view.values[0]
    shown, rest = rank(np.abs(values).mean(axis=1), max_features)
    (names, suffixes), others = view.row_labels(0, shown), view.rest(rest)
    sizes = np.vstack([values[shown], *(total for _, total in others)])
    intervals = around(values[shown], view.margins[0, shown])
    return Bars(names + [name for name, _ in others], sizes, intervals, suffixes)


def around(sizes: Array, margins: Array) -> Array:
    return np.array([sizes - margins, sizes + margins])


def importances(
    view: View, max_features: int | None, members: Sequence[Any], is_averaged: bool
) -> Bars:
    """The mean sizes, or the signed means of a loss, for each set of rows or else each output."""

    def summarise(array: Array) -> Array:
        """``(n_rows, n_labels, n_outputs)`` as ``(n_labels, n_series)``."""
        array = array if view.is_loss else np.abs(array)
        array = array.mean(axis=2, keepdims=True) if is_averaged else array
        return np.hstack([array[rows].mean(axis=0) for rows in members])

    if view.is_loss:
        shown, others = _helpful_and_harmful(view, max_features)
    else:
        shown, rest = rank(np.abs(view.values).mean(axis=(0, 2)), max_features)
        others = view.rest(rest)
    e = view.explanation.without_interactions()[:, shown]
    parts = [e[rows] for rows in members]
    if view.outputs is not None and not is_averaged:
        parts = [part.for_output(name) for part in parts for name in view.outputs]
    return Bars(
        [view.names[j] for j in shown] + [name for name, _ in others],
        summarise(np.hstack([view.values[:, shown], *(total[:, None] for _, total in others)])),
        np.transpose([_interval(part) for part in parts]),
    )


def _interval(e: Explained) -> Array:
    """That of ``summary`` or, for the signed mean of a loss, Student's; ``(n_features, 2)``."""
    if e.quantity != "loss":
        return e.summary().loc[e.feature_names, ["low", "high"]].to_numpy()
    if len(e) < 2:
        return np.full((len(e.feature_names), 2), np.nan)
    of_rows = stdtrit(len(e) - 1, 0.975) * e.values.std(axis=0, ddof=1) / np.sqrt(len(e))
    # Rows share their coalitions, so their errors need not average out.
    sampling = 0 if e.std_errors is None else wording.Z_95 * e.std_errors.mean(axis=0)
    return around(e.values.mean(axis=0), np.hypot(of_rows, sampling)).T


def _helpful_and_harmful(view: View, most: int | None) -> tuple[Array, list[tuple[str, Array]]]:
    """The features that lower a loss most, then those that raise it, which no sum may hide."""
    means = view.values.mean(axis=(0, 2))
    strength, worst = np.abs(means), np.argsort(-means)[: len(rank(means, most)[0]) // 3]
    strength[worst[means[worst] > 0]] = np.inf
    shown, rest = rank(strength, most)
    kinds = {"helpful": rest[means[rest] < 0], "harmful": rest[means[rest] > 0]}
    others = [
        (wording.count(len(part), f"other {kind} feature"), view.values[:, part].sum(axis=1))
        for kind, part in kinds.items()
        if len(part)
    ]
    return shown[np.argsort(means[shown], kind="stable")], others + view.rest(rest[:0])


def _cohorts(view: View, by: Any) -> tuple[list[str], str | None, list[Any]]:
    """The names of the bars that stand side by side, their heading, and the sets of rows."""
    column = view.explanation._cohort_labels(by)
    codes, levels = cohorts(column, MOST_SERIES, partial(labels.cell, column=column.name))
    members = [np.flatnonzero(codes == code) for code in range(len(levels))]
    names = [
        f"{name} ({wording.count(len(rows), 'row')})"
        for name, rows in zip(labels.distinct(levels, 24), members, strict=True)
    ]
    return names, None if column.name is None else wording.shorten(column.name), members


def draw_bars(
    bars: Bars,
    colours: Colours,
    ax: Any,
    interval: str,
    series: Sequence[str] = (),
    title: str | None = None,
    signed: bool = True,
) -> Panel:
    """A line for each label, with the series side by side in it."""
    sizes, (n, k), d = bars.sizes, bars.sizes.shape, bars.intervals.shape[1]
    panel = panel_of_lines(ax, bars.names, bars.suffixes, height(n, k))
    entries, middles = [], places(n, k)
    for i, hue in enumerate(colours.series(k)):
        hues = colours.signs(sizes[:, i]) if signed and not series else [hue] * n
        hues[d:] = hues[d:] if series else [REST] * (n - d)
        drawn = panel.ax.barh(middles[i], sizes[:, i], 0.72 / k, color=hues)
        entries += [(series[i], drawn)] if series else []
    entries += whiskers(panel.ax, bars.intervals, middles.T[:d], interval)
    panel.legend(entries, title)
    panel.label_lines(bars.names, bars.suffixes)

    ends = np.array([sizes, sizes])
    ends[:, :d] = np.fmin(bars.intervals[0], sizes[:d]), np.fmax(bars.intervals[1], sizes[:d])
    low, high = reach(np.r_[0, ends[:, :d].ravel()], ends[:, d:])
    size, largest = min(panel.small, panel.line * (0.9 if k == 1 else 0.64 / k)), np.abs(sizes[:d])
    write = partial(labels.number, largest=largest.max(), sign="+" * signed)
    is_written = k <= 2 and size >= 5
    room = 6 + is_written * max(measure(write(each), size) for each in sizes.flat)
    panel.make_room(low, high, room * (low < 0), room)
    for (line, i), value in np.ndenumerate(sizes):
        side = -1 if value < 0 else 1
        if is_written and low <= value <= high:
            end = ends[int(side > 0), line, i]
            panel.write(write(value), end, float(middles[i, line]), side, fontsize=size)
    for line in np.flatnonzero(((sizes < low) | (sizes > high)).any(axis=1)).tolist():
        beyond = sizes[line][(sizes[line] < low) | (sizes[line] > high)]
        extent = " to ".join(dict.fromkeys(map(write, (beyond.min(), beyond.max()))))
        off_the_scale(panel, extent, line, beyond.sum() > 0)
    if low < 0:
        panel.ax.axvline(0, color=INK, linewidth=0.8)
    return panel


def off_the_scale(panel: Panel, text: str, y: float, is_right: bool) -> None:
    """Write the size of a bar where it leaves the Axes."""
    text, edge = f"{text} →" if is_right else f"← {text}", panel.ax.get_xlim()[int(is_right)]
    panel.write(text, edge, y, -1 if is_right else 1, bbox=CLEARING, annotation_clip=False)


def panel_of_lines(ax: Any, names: Sequence[str], suffixes: Sequence[str], n_lines: float) -> Panel:
    return Panel.beside(ax, [*names, *map(str.__add__, names, suffixes)], n_lines)


def height(n_labels: int, n_series: int) -> int:
    """The number of label heights that leaves each bar visible."""
    per_label = 1 if n_series == 1 else max(1.4, n_series / 2.5)
    return round(n_labels * per_label) + min(n_series, 3)  # and room for the legend


def places(n_labels: int, n_series: int) -> Array:
    """The middles ``(n_series, n_labels)`` of bars side by side."""
    offsets = (np.arange(n_series) - (n_series - 1) / 2) * 0.72 / n_series
    return offsets[:, None] + np.arange(n_labels)


def whiskers(ax: Any, intervals: Array, y: Array, name: str) -> list[tuple[str, Any]]:
    """Draw the intervals that have a width, and return their entry in the legend."""
    low, high = intervals
    if not (some := high > low).any():
        return []
    look = {"fmt": "none", "ecolor": INK, "elinewidth": 0.9, "capsize": 2 * (y.shape[1] == 1)}
    middles, halves = (high + low)[some] / 2, (high - low)[some] / 2
    return [(name, ax.errorbar(middles, y[some], xerr=halves, **look))]
