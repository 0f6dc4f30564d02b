"""From the base value to the prediction: the waterfall, force and decision plots, and curves."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.plot.bar import (
    MOST_SERIES,
    around,
    height,
    off_the_scale,
    panel_of_lines,
    places,
    whiskers,
)
from skshapley.plot.colours import CLEARING, GRID, INK, NEUTRAL, Colours
from skshapley.plot.panel import Panel, escape, measure, n_characters, on_every_draw, points
from skshapley.plot.view import ERROR_LABEL, View, rank, reach, thin, thinning_note
from skshapley.utils import wording
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_MOST_PATHS = 1000
_WIDEST_REST = 4  # times the features' path, beyond which the sum of the others leaves the axis
# Heights within a force plot's band of one output, which runs downwards from 0 to 1.
_BAR, _FUNNEL, _HALF_BAR = 0.29, 0.46, 0.05


class Steps(NamedTuple):
    """A path ``(n_labels, n_series)``: steps of features, and then those that close the gap."""

    names: list[str]
    suffixes: Sequence[str]
    values: Array
    margins: Array  # (n_features, n_series)


def _closing(view: View, rest: Array, rows: Array) -> tuple[list[str], Array]:
    """What the features shown leave of the way: labels, and ``(n_rows, n_labels, n_outputs)``."""
    found = view.rest(rest, rows)
    if (gap := view.explanation[rows]._unattributed()) is not None:
        found.append(("not attributed", gap.reshape(len(rows), -1)))
    steps = np.reshape([step for _, step in found], (len(found), len(rows), view.n_outputs))
    return [label for label, _ in found], steps.transpose(1, 0, 2)


def _steps(view: View, row: int, max_features: int | None, outputs: Any = slice(None)) -> Steps:
    values, margins = view.values[row][:, outputs], view.margins[row][:, outputs]
    shown, rest = rank(np.abs(values).mean(axis=1), max_features)
    names, suffixes = view.row_labels(row, shown)
    closing, last = _closing(view, rest, np.array([row]))
    values = np.vstack([values[shown], last[0][:, outputs]])
    return Steps(names + closing, suffixes + [""] * len(closing), values, margins[shown])


def _row_title(view: View, row: int) -> str:
    return f"{wording.sentence(view.scale)}, row {labels.row(view.explanation.index[row])}"


def waterfall(view: View, row: Any, max_features: int | None, colours: Colours, ax: Any) -> Any:
    row = view.explanation._row_position(row)
    view.require_outputs(MOST_SERIES, "waterfall")
    steps, base = _steps(view, row, max_features), view.explanation.base_values[row]
    ends = "base value", view.total_name
    return draw_path(steps, base, ends, colours, ax, view.output_labels).finish(
        _row_title(view, row)
    )


def draw_path(
    steps: Steps,
    start: Any,
    end_names: tuple[str, str],
    colours: Colours,
    ax: Any,
    series: Sequence[str] = (),
) -> Panel:
    """A waterfall for each series, from below."""
    values, start, (n, k), d = steps.values, np.ravel(start), steps.values.shape, len(steps.margins)
    ends, largest = start + values[::-1].cumsum(axis=0)[::-1], np.abs(values[:d]).max()
    panel = panel_of_lines(ax, steps.names, steps.suffixes, height(n + 1, k))
    ax, entries, middles = panel.ax, [], places(n, k)
    for i, hue in enumerate(colours.series(k)):
        y, step, end = middles[i], values[:, i], ends[:, i]
        hues = hue if k > 1 else colours.signs(step)
        bars = ax.barh(y, step, 0.72 / k, end - step, color=hues, zorder=2)
        ax.vlines(end[1:], y[:-1], y[1:], color=hue if k > 1 else NEUTRAL, lw=0.7, zorder=1)
        if k > 1:
            way = " → ".join(labels.number(x, largest) for x in (start[i], end[0]))
            entries.append((f"{series[i]}: {way}", bars))
    intervals = around(ends[:d], steps.margins)
    entries += whiskers(ax, intervals, middles.T[:d], ERROR_LABEL)
    panel.legend(entries, " → ".join(end_names) if k > 1 else None)
    panel.label_lines(steps.names, steps.suffixes, spare=0.1 if k > 1 else 0.9)
    begins = ends - values
    low, high = reach([*intervals, begins[:d]], begins[d:], np.inf if k > 1 else _WIDEST_REST)
    if k > 1:
        panel.make_room(low, high, 4, 4)
        return panel

    texts = [labels.number(step, largest, "+") for step in values[:, 0]]
    panel.make_room(low, high, 6, 6 + max(measure(text, panel.small) for text in texts[:d]))
    tips = np.maximum(np.r_[intervals[1], ends[d:]], begins)[:, 0]
    for y, (text, tip, begin) in enumerate(zip(texts, tips, begins[:, 0], strict=True)):
        if low <= min(begin, tip) and tip <= high:
            panel.write(text, tip, y)
        else:
            off_the_scale(panel, text, y, tip > high)
    for name, x, y, stop in [(end_names[1], ends[0, 0], 0, -1), (end_names[0], start[0], n - 1, n)]:
        ax.vlines(x, y, stop, color=INK, linewidth=1, zorder=1)
        panel.mark(f"{name} {labels.number(x, largest)}", x, stop, fontweight="bold")
    return panel


def force(view: View, row: Any, max_features: int | None, colours: Colours, ax: Any) -> Any:
    e = view.explanation
    row = e._row_position(row)
    view.require_outputs(MOST_SERIES, "force plot")
    base, prediction = e.base_values[row].ravel(), e.predictions[row].ravel()
    paths = [_steps(view, row, max_features, [k]) for k in range(view.n_outputs)]
    bands = [_arrows(steps, end) for steps, end in zip(paths, prediction, strict=True)]
    width = max(8, 1.35 * max(len(band.steps) for band in bands))
    panel = Panel(ax, (width, 0.6 + 1.9 * len(bands)))
    ax, is_named = panel.ax, view.outputs is not None
    names = map(escape, view.output_labels * is_named)
    ax.set_yticks(np.arange(len(bands) * is_named) + 0.5, names, rotation=90, va="center")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_ylim(len(bands), 0)
    panel.left, panel.line = 2 * panel.font, 0.11 * panel.inner[1] / len(bands)
    features = np.concatenate([band.features for band in bands])
    others = np.concatenate([base, *(band.edges for band in bands)])
    panel.make_room(*reach(features, others, _WIDEST_REST), 4, 4)
    for k, band in enumerate(bands):
        _draw_arrows(panel, band, k, colours)
        largest = np.abs(paths[k].values[: len(paths[k].margins)]).max()
        for name, x, y, weight in [
            (view.total_name, prediction[k], 0.06, "bold"),
            ("base value", base[k], 0.17, "normal"),
        ]:
            ax.vlines(x, k + y, k + _BAR + _HALF_BAR, color=INK, linewidth=1, zorder=3)
            side = 1 if x >= prediction[k] else -1  # away from the other's line, if there is room
            panel.mark(
                f"{name} {labels.number(x, largest)}",
                x,
                k + y,
                side,
                fontweight=weight,
                bbox=CLEARING,
                zorder=4,
            )
    return panel.finish(_row_title(view, row))


class _Arrows(NamedTuple):
    """From left to right: those that raise, growing, and then those that lower, shrinking."""

    labels: list[tuple[str, str, str]]  # the amount, name and suffix
    steps: Array
    edges: Array  # (n_arrows + 1,)
    features: Array  # the two ends of the features' arrows, without those that close the gap


def _arrows(path: Steps, end: float) -> _Arrows:
    steps, d = path.values[:, 0], len(path.margins)
    largest = np.abs(steps[:d]).max()
    amounts = [labels.number(step, largest, "+") for step in steps]
    for i in np.flatnonzero(path.margins):
        amounts[i] += f" ± {labels.number(path.margins[i, 0], largest)}"
    texts = list(zip(amounts, labels.distinct(path.names, 40), path.suffixes, strict=True))
    # What is not a feature goes to the outer end of its side.
    raising, lowering = np.flatnonzero(steps > 0)[::-1], np.flatnonzero(steps < 0)
    order = np.r_[raising, lowering]
    edges = end - steps[raising].sum() + np.r_[0, np.abs(steps[order]).cumsum()]
    features = end - np.array([steps[:d].clip(min=0).sum(), steps[:d].clip(max=0).sum()])
    return _Arrows([texts[i] for i in order], steps[order], edges, features)


def _draw_arrows(panel: Panel, arrows: _Arrows, top: int, colours: Colours) -> None:
    """Each arrow leads by a funnel to a label in a slot of its own."""
    ax, limits = panel.ax, panel.ax.get_xlim()
    slots, edges = (
        np.linspace(limits[0], limits[1], len(arrows.steps) + 1),
        arrows.edges.clip(*limits),
    )
    tip, middle = 0.008 * (limits[1] - limits[0]), top + _BAR
    upper, lower, floor = middle - _HALF_BAR, middle + _HALF_BAR, top + _FUNNEL
    n_raising = int((arrows.steps > 0).sum())
    # The edge where both sides meet is straight, as are the outer ones.
    tips = tip * np.sign(n_raising - np.arange(len(edges)))
    tips[[0, -1]] = 0
    tips = np.clip(tips, *np.sort([0 * edges, edges[n_raising] - edges], axis=0))
    parts = []
    for i, colour in enumerate(colours.signs(arrows.steps)):
        left, right = edges[i], edges[i + 1]
        x = [left, right, right + tips[i + 1], right, left, left + tips[i]]
        y = [upper, upper, middle, lower, lower, middle]
        ax.fill(x, y, facecolor=colour, edgecolor="white", linewidth=1, zorder=2)
        funnel = [left, right, slots[i + 1], slots[i]], [lower, lower, floor, floor]
        ax.fill(*funnel, facecolor=(colour, 0.16), edgecolor="white", linewidth=1.5, zorder=1)
        look = {"color": INK, "in_layout": False}
        text = ax.text(0, floor, "", ha="center", va="top", linespacing=1, **look)
        parts.append(
            (text, ax.plot([], [], scalex=False, **look | {"color": colour, "linewidth": 0.6})[0])
        )
    if parts:
        on_every_draw(ax, _set_force_labels, ax, parts, arrows.labels, limits, floor, panel.small)


def _set_force_labels(
    ax: Any,
    parts: list,
    texts: list[tuple[str, str, str]],
    limits: Any,
    floor: float,
    largest: float,
) -> None:
    """The largest type in which the labels fit: side by side, else in two tiers, else upright."""
    (width, tall), n = points(ax), len(parts)
    width *= np.ptp(limits) / np.ptp(ax.get_xlim())  # of all slots
    tall /= np.ptp(ax.get_ylim())  # of one band
    slot, room = width / n, (0.97 - _FUNNEL) * tall
    sizes = [size for size in largest * 0.9 ** np.arange(6) if size >= 4.8]
    for is_whole, size, n_tiers in product((True, False), sizes, (1, 2)):
        spans = np.full(n, n_tiers * slot - 4)
        spans[[0, -1]] -= (n_tiers - 1) * slot / 2
        n_lines = int(room / n_tiers / (1.2 * size))
        blocks = [_block(*pair, size, n_lines, is_whole) for pair in zip(texts, spans, strict=True)]
        if all(blocks):
            break
    else:
        size, n_tiers = min(largest, slot / 1.3), 0
        amounts = [f"{amount}  " for amount, _, _ in texts]
        spare = room - max(measure(amount, size) for amount in amounts)
        names = [name + suffix for _, name, suffix in texts]
        names = labels.distinct(names, n_characters(names, size, spare))
        blocks = list(map(str.__add__, amounts, names))
    drop = 1.2 * size * (1.3 + max(block.count("\n") for block in blocks[::2])) / tall
    for i, ((text, leader), block) in enumerate(zip(parts, blocks, strict=True)):
        middle, half = (i + 0.5) / n, bool(n_tiers) * measure(block, size) / 2 / width
        y = floor + 0.02 + drop * (n_tiers == 2 and i % 2)
        x = limits[0] + np.ptp(limits) * np.array([middle, np.clip(middle, half, 1 - half)])
        text.set(text=escape(block), position=(x[1], y), size=size, rotation=90 * (not n_tiers))
        leader.set_data([x[0]] * 2, [floor, y - 0.02])


def _block(
    label: tuple[str, str, str], width: float, size: float, n_lines: int, is_whole: bool
) -> str:
    """A label within this width and these lines, whole or else cut and broken; empty if none is."""
    amount, name, suffix = label
    head = [amount] if measure(amount, size) <= width else amount.replace(" ± ", "\n± ").split("\n")
    n = n_characters([name + suffix], size, width)
    for length in (80,) if is_whole else (80, 40, 28, 20, 14):
        short, tail = wording.shorten(name, length), wording.shorten(suffix.lstrip(": "), length)
        if is_whole and max(len(word.strip()) for word in labels.words(short) + tail.split()) > n:
            break
        lines = labels.wrap(short, n) + (labels.wrap(tail, n) if tail else [])
        is_short = len(short + tail) < n and not suffix.startswith(":")
        block = "\n".join(head + ([f"{short} {tail}"] if is_short else lines))
        if block.count("\n") < n_lines and measure(block, size) <= width + 2:
            return block.rstrip()
    return ""


def decision(view: View, max_features: int | None, colours: Colours, ax: Any) -> Any:
    view.require_outputs(MOST_SERIES, "decision plot")
    e, k = view.explanation, view.n_outputs
    shown, rest = rank(np.abs(view.values).mean(axis=(0, 2)), max_features)
    rows = thin(e.predictions.reshape(len(e), k).T, _MOST_PATHS // k)
    closing, last = _closing(view, rest, rows)
    names, suffixes = view.row_labels(0, shown)
    names, suffixes = names + closing, suffixes * (len(e) == 1)
    base = e.base_values[rows].reshape(len(rows), 1, k)
    steps = np.concatenate([view.values[rows][:, shown], last, base], axis=1)
    x = steps[:, ::-1].cumsum(axis=1)  # (n_rows, n_labels + 1, n_outputs), from the bottom
    y = np.arange(len(names), -1, -1) - 0.5

    panel = panel_of_lines(ax, names, suffixes, len(names) + 2)
    ax = panel.ax
    entries = _draw_lines(ax, view, rows, x, y, colours)
    if (base == base.flat[0]).all():
        name = f"base value {labels.number(base.flat[0], np.abs(steps[:, :-1]).max())}"
        entries.append((name, ax.axvline(base.flat[0], color=INK, lw=0.8, ls="--", zorder=3)))
    ax.hlines(y, 0, 1, GRID, transform=ax.get_yaxis_transform(), linewidth=0.8, zorder=0)
    panel.legend(entries)
    panel.label_lines(names, suffixes, spare=0)
    ax.grid(False)
    return panel.finish(
        f"{wording.sentence(view.scale)}, from the base value up to the {view.total_name}"
        + thinning_note(len(rows), len(e))
    )


def _draw_lines(
    ax: Any, view: View, rows: Array, x: Array, y: Array, colours: Colours
) -> list[tuple[str, Any]]:
    """Colour by output, by row if there are few, and otherwise by where each line ends."""
    look = {
        "alpha": float(np.clip(6 / np.sqrt(x[:, 0].size), 0.3, 1)),
        "linewidth": 1.8 if len(rows) <= MOST_SERIES else 0.9,
    }
    if view.n_outputs > 1:
        return [
            (view.output_labels[i], ax.plot(x[:, :, i].T, y, color=hue, **look)[0])
            for i, hue in enumerate(colours.series(view.n_outputs))
        ]
    x = x[:, :, 0]
    if len(rows) <= MOST_SERIES:
        names = labels.distinct(map(wording.row_text, view.explanation.index[rows]), 18)
        ends = [labels.number(end, np.abs(np.diff(x)).max()) for end in x[:, -1]]
        return [
            (f"row {names[i]}: {ends[i]}", ax.plot(x[i], y, color=hue, **look)[0])
            for i, hue in enumerate(colours.series(len(rows)))
        ]
    shades = (x[:, -1] - x[:, -1].min()) / (np.ptp(x[:, -1]) or 1)
    for path, colour in zip(x, colours.sequential()(shades), strict=True):
        ax.plot(path, y, color=colour, **look)
    return []


def curve(view: View, row: Any, max_features: int | None, colours: Colours, ax: Any) -> Any:
    e, x = view.explanation, pd.Index(view.outputs or [])
    row = e._row_position(row)
    if len(x) < 2 or x.dtype.kind not in "fiu":
        found = "a single output" if len(x) < 2 else f"the outputs {listing(x)}"
        raise ValueError(
            "A curve needs outputs that are numbers, such as survival times or quantile levels, "
            f"and this explanation has {found}. Use waterfall."
        )
    order = x.argsort()
    steps, x = _steps(view, row, max_features, order), x.to_numpy(dtype=float)[order]
    d, panel = len(steps.margins), Panel(ax, (7, 4.8))
    ax, entries, hues = panel.ax, [], colours.series(len(steps.margins))
    names = labels.distinct(steps.names, 28)
    for i, values in enumerate(steps.values):
        dashes = ("-", "-.", ":")[i // MOST_SERIES % 3] if i < d else ("--", ":")[i - d]
        look = {"marker": "o" * (len(x) <= 12), "markersize": 3, "linestyle": dashes}
        line = ax.plot(x, values, color=hues[i] if i < d else NEUTRAL, **look)[0]
        entries.append((names[i] + wording.shorten(f".{steps.suffixes[i]}", 28)[1:], line))
    for i in np.flatnonzero(steps.margins.any(axis=1)).tolist():
        ends = around(steps.values[i], steps.margins[i])
        band = ax.fill_between(x, *ends, color=hues[i], alpha=0.18, linewidth=0)
        entries[len(names) :] = [(ERROR_LABEL, band)]
    ax.axhline(0, color=NEUTRAL, linewidth=0.8, zorder=1)
    ax.grid(axis="y", color=GRID)
    panel.legend(entries, f"Row {labels.row(e.index[row])}")
    is_level = ((x > 0) & (x < 1)).all()
    xlabel = "Time" if e.response == "survival" else "Quantile level" if is_level else "Output"
    return panel.finish(xlabel, view.value_label)
