"""From the base value to the prediction: the waterfall, force and decision plots."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skshapley.plot import style
from skshapley.plot.bar import MOST_SERIES, error_bars, height, places
from skshapley.plot.view import ERROR_LABEL, View, rank, thin, thinning_note
from skshapley.utils import wording
from skshapley.utils.typing import Array

_MOST_PATHS = 1000
# Heights within the band of one output, which runs downwards from 0 to 1.
_BAR, _FUNNEL, _HALF_BAR = 0.3, 0.52, 0.06
_LINE = 16


def closing_steps(view: View, rest: Array, rows: Array) -> tuple[list[str], Array]:
    """What the features shown leave of the way: labels, and ``(n_rows, n_labels, n_outputs)``."""
    found = [others] if (others := view.rest(rest, rows)) else []
    if (gap := view.explanation[rows]._unattributed()) is not None:
        found.append(("not attributed", gap.reshape(len(rows), -1)))
    steps = np.reshape([step for _, step in found], (len(found), len(rows), view.n_outputs))
    return [label for label, _ in found], steps.transpose(1, 0, 2)


def row_title(view: View, row: int) -> str:
    name = style.label(wording.row_text(view.explanation.index[row]), 24)
    return f"{wording.sentence(view.scale)}, row {name}"


def waterfall(view: View, row: Any, max_features: int | None, ax: Any) -> Any:
    row = view.explanation._row_position(row)
    view.require_outputs(MOST_SERIES, "waterfall")
    shown, rest = rank(np.abs(view.values[row]).mean(axis=1), max_features)
    closing, last = closing_steps(view, rest, np.array([row]))
    ax = draw_path(
        [f"{name} = {cell}" for name, cell in view.row_labels(row, shown)] + closing,
        np.vstack([view.values[row, shown], last[0]]),
        np.vstack([view.margins[row, shown], np.zeros_like(last[0])]),
        view.explanation.base_values[row],
        end_names=("base value", view.total_name),
        series=view.output_labels,
        ax=ax,
    )
    ax.set_xlabel(row_title(view, row))
    return ax


def draw_path(
    labels: Sequence[str],
    steps: Array,
    margins: Array,
    start: Any,
    *,
    end_names: tuple[str, str] = ("base value", "prediction"),
    series: Sequence[str] = (),
    ax: Any = None,
) -> Any:
    """A waterfall of steps ``(n_labels,)``, or several ``(n_labels, n_series)``, from below."""
    steps, margins = (np.reshape(array, (len(labels), -1)) for array in (steps, margins))
    start, k = np.ravel(start), steps.shape[1]
    ends = start + steps[::-1].cumsum(axis=0)[::-1]

    ax = style.axes_beside(ax, labels, n_rows=height(len(labels) + 1, k))
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=6)
    entries, middles = {}, places(len(labels), k)
    for i, y in enumerate(middles):
        step, end = steps[:, i], ends[:, i]
        colour = style.PALETTE[i] if k > 1 else style.sign_colours(step)
        bars = ax.barh(y, step, 0.72 / k, end - step, color=colour, zorder=2)
        line = {"color": colour if k > 1 else style.NEUTRAL, "linewidth": 0.7, "zorder": 1}
        ax.vlines(end[1:], y[:-1], y[1:], **line)
        if k > 1:
            entries[f"{series[i]}: {start[i]:.3g} → {end[0]:.3g}"] = bars
    if margins.any():
        entries[ERROR_LABEL] = error_bars(ax, ends, middles.T, margins)
    style.label_rows(ax, labels)
    ax.margins(x=0.16 if k == 1 else 0.04)
    if k == 1:
        _annotate_path(ax, steps[:, 0], ends[:, 0], margins[:, 0], end_names)
    style.legend(ax, entries, " → ".join(end_names) if k > 1 else None)
    return ax


def _annotate_path(
    ax: Any, steps: Array, ends: Array, margins: Array, end_names: tuple[str, str]
) -> None:
    """Write each step beside its bar, and the path's two ends."""
    largest = np.abs(steps).max()
    for y, (step, end, margin) in enumerate(zip(steps, ends, margins, strict=True)):
        style.write(ax, wording.number(step, largest, "+"), max(end + margin, end - step), y)
    last, (left, right) = len(steps) - 1, ax.get_xlim()
    for name, x, start, stop in [
        (end_names[1], ends[0], 0, -0.9),
        (end_names[0], ends[-1] - steps[-1], last, last + 0.9),
    ]:
        ax.vlines(x, start, stop, color=style.INK, linewidth=1, zorder=1)
        side = 1 if x < (left + right) / 2 else -1
        style.write(ax, f"{name} {wording.number(x, largest)}", x, stop, side, fontweight="bold")
    ax.set_xlim(left, right)
    ax.set_ylim(last + 1.4, -1.4)


def decision(view: View, max_features: int | None, ax: Any) -> Any:
    view.require_outputs(MOST_SERIES, "decision plot")
    e, k = view.explanation, view.n_outputs
    shown, rest = rank(np.abs(view.values).mean(axis=(0, 2)), max_features)
    rows = thin(e.predictions.reshape(len(e), k).T, _MOST_PATHS // k)
    closing, last = closing_steps(view, rest, rows)
    labels = style.labels(view.names[j] for j in shown)
    if len(e) == 1:
        labels = [f"{name} = {cell}" for name, cell in view.row_labels(0, shown)]
    labels += closing
    base = e.base_values[rows].reshape(len(rows), 1, k)
    steps = np.concatenate([view.values[rows][:, shown], last, base], axis=1)
    x = steps[:, ::-1].cumsum(axis=1)  # (n_rows, n_labels + 1, n_outputs), from the bottom
    y = np.arange(len(labels), -1, -1) - 0.5

    ax = style.axes_beside(ax, labels, n_rows=len(labels) + 2)
    entries = _draw_lines(ax, view, rows, x, y)
    if (base == base.flat[0]).all():
        dashes = {"color": style.INK, "linewidth": 0.8, "linestyle": "--", "zorder": 3}
        name = f"base value {wording.number(base.flat[0], np.abs(steps[:, :-1]).max())}"
        entries[name] = ax.axvline(base.flat[0], **dashes)
    ax.hlines(y, 0, 1, style.GRID, transform=ax.get_yaxis_transform(), linewidth=0.8, zorder=0)
    style.label_rows(ax, labels)
    ax.grid(False)
    ax.set_ylim(y[0], y[-1])
    ax.set_xlabel(
        f"{wording.sentence(view.scale)}, from the base value up to the {view.total_name}"
        + thinning_note(len(rows), len(e))
    )
    style.legend(ax, entries)
    return ax


def _draw_lines(ax: Any, view: View, rows: Array, x: Array, y: Array) -> dict[str, Any]:
    """Colour by output, by row if there are few, and otherwise by where each line ends."""
    look = {
        "alpha": float(np.clip(6 / np.sqrt(x[:, 0].size), 0.3, 1)),
        "linewidth": 1.8 if len(rows) <= MOST_SERIES else 0.9,
    }
    if view.n_outputs > 1:
        return {
            name: ax.plot(x[:, :, i].T, y, color=style.PALETTE[i], **look)[0]
            for i, name in enumerate(view.output_labels)
        }
    x, entries = x[:, :, 0], {}
    if len(rows) <= MOST_SERIES:
        for i, name in enumerate(
            style.labels(map(wording.row_text, view.explanation.index[rows]), 18)
        ):
            end = wording.number(x[i, -1], np.abs(np.diff(x)).max())
            entries[f"row {name}: {end}"] = ax.plot(x[i], y, color=style.PALETTE[i], **look)[0]
        return entries
    shades = (x[:, -1] - x[:, -1].min()) / (np.ptp(x[:, -1]) or 1)
    for path, colour in zip(x, style.sequential()(shades), strict=True):
        ax.plot(path, y, color=colour, **look)
    return entries


class _Arrows(NamedTuple):
    """From left to right: those that raise, growing, and then those that lower, shrinking."""

    labels: list[str]
    steps: Array
    edges: Array  # (n_arrows + 1,)


def force(view: View, row: Any, max_features: int | None, ax: Any) -> Any:
    e = view.explanation
    row = e._row_position(row)
    view.require_outputs(MOST_SERIES, "force plot")
    base, prediction = e.base_values[row].ravel(), e.predictions[row].ravel()
    bands = [_arrows(view, row, k, max_features, end) for k, end in enumerate(prediction)]
    reach = np.concatenate([base, *(band.edges for band in bands)])
    room = 0.02 * np.ptp(reach) or 1
    limits = reach.min() - room, reach.max() + room

    width = max(8, 1.35 * max(len(band.steps) for band in bands))
    ax = style.axes(ax, size=(width, 0.6 + 2.2 * len(bands)))
    for k, band in enumerate(bands):
        _draw_arrows(ax, band, k, limits)
        largest = np.abs(band.steps).max(initial=0)
        for name, x, y, weight in [
            (view.total_name, prediction[k], 0.05, "bold"),
            ("base value", base[k], 0.16, "normal"),
        ]:
            ax.vlines(x, k + y, k + _BAR + _HALF_BAR, color=style.INK, linewidth=1, zorder=3)
            # The lower label turns away from the other's line, if there is room.
            share = (x - limits[0]) / (limits[1] - limits[0])
            side = 1 if share < 0.15 or (share < 0.85 and x >= prediction[k]) else -1
            text = f"{name} {wording.number(x, largest)}"
            style.write(ax, text, x, k + y, side, fontweight=weight)
    ax.set(xlim=limits, ylim=(len(bands), 0), xlabel=row_title(view, row))
    is_named = view.outputs is not None
    ax.set_yticks(np.arange(len(bands) * is_named) + _BAR, view.output_labels * is_named)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _arrows(view: View, row: int, output: int, max_features: int | None, end: float) -> _Arrows:
    shown, rest = rank(np.abs(view.values[row, :, output]), max_features)
    closing, last = closing_steps(view, rest, np.array([row]))
    steps = np.r_[view.values[row, shown, output], last[0, :, output]]
    margins = np.r_[view.margins[row, shown, output], np.zeros(len(closing))]
    names = [f"{_wrap(name)}\n{_wrap(f'= {cell}')}" for name, cell in view.row_labels(row, shown)]
    largest, labels = np.abs(steps).max(), []
    for name, step, margin in zip([*names, *map(_wrap, closing)], steps, margins, strict=True):
        error = f" ± {wording.number(margin, largest)}" if margin else ""
        labels.append(f"{wording.number(step, largest, '+')}{error}\n{name}")
    # What is not a feature goes to the outer end of its side.
    raising, lowering = np.flatnonzero(steps > 0)[::-1], np.flatnonzero(steps < 0)
    order = np.r_[raising, lowering]
    edges = end - steps[raising].sum() + np.r_[0, np.abs(steps[order]).cumsum()]
    return _Arrows([labels[i] for i in order], steps[order], edges)


def _wrap(text: str) -> str:
    """Break a ready label between its words, also those of snake_case and CamelCase."""
    lines = [""]
    for word in re.split(r"(?<=[ _./-])|(?<=[a-z])(?=[A-Z])", text.replace(r"\$", "$")):
        if lines[-1].strip("= ") and len(lines[-1] + word.rstrip()) > _LINE:
            lines.append("")
        lines[-1] += word
    return style.escape("\n".join(textwrap.fill(line, _LINE + 2) for line in lines))


def _draw_arrows(ax: Any, arrows: _Arrows, top: int, limits: tuple[float, float]) -> None:
    """Each arrow leads by a funnel to a label of its own width, so that none overlap."""
    slots, edges = np.linspace(*limits, len(arrows.steps) + 1), arrows.edges
    tip, middle = 0.008 * (limits[1] - limits[0]), top + _BAR
    upper, lower, floor = middle - _HALF_BAR, middle + _HALF_BAR, top + _FUNNEL
    n_raising = int((arrows.steps > 0).sum())
    # The edge where both sides meet is straight, as are the outer ones.
    points = tip * np.sign(n_raising - np.arange(len(edges)))
    points[[0, -1]] = 0
    points = np.clip(points, *np.sort([0 * edges, edges[n_raising] - edges], axis=0))
    for i, colour in enumerate(style.sign_colours(arrows.steps)):
        left, right = edges[i], edges[i + 1]
        x = [left, right, right + points[i + 1], right, left, left + points[i]]
        y = [upper, upper, middle, lower, lower, middle]
        ax.fill(x, y, facecolor=colour, edgecolor="white", linewidth=1, zorder=2)
        funnel = [left, right, slots[i + 1], slots[i]], [lower, lower, floor, floor]
        ax.fill(*funnel, facecolor=(colour, 0.16), edgecolor="white", linewidth=1.5, zorder=1)
        place = slots[i : i + 2].mean(), floor + 0.03
        ax.text(*place, arrows.labels[i], ha="center", va="top", size="small", color=style.INK)
