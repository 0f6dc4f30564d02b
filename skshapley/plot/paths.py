"""Paths from the base value to the prediction: one row's waterfall, and many rows' lines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skshapley.plot import style, words
from skshapley.plot.bars import MOST_SERIES, error_bars, height, places
from skshapley.plot.view import ERROR_LABEL, View, rank, thin, thinning_note, unattributed
from skshapley.utils.typing import Array

_MOST_PATHS = 1000


def closing_steps(view: View, rest: Array, rows: Array) -> tuple[list[str], Array]:
    """What the features shown leave of the way: labels, and ``(n_rows, n_labels, n_outputs)``."""
    found = [others] if (others := view.rest(rest, rows)) else []
    if (gap := unattributed(view.explanation[rows])) is not None:
        found.append(("not attributed", gap.reshape(len(rows), -1)))
    steps = np.reshape([step for _, step in found], (len(found), len(rows), view.n_outputs))
    return [label for label, _ in found], steps.transpose(1, 0, 2)


def row_title(view: View, row: int) -> str:
    name = style.label(style.row_text(view.explanation.index[row]), 24)
    return f"{words.sentence(view.scale)}, row {name}"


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
        style.write(ax, style.number(step, largest, "+"), max(end + margin, end - step), y)
    last, (left, right) = len(steps) - 1, ax.get_xlim()
    for name, x, start, stop in [
        (end_names[1], ends[0], 0, -0.9),
        (end_names[0], ends[-1] - steps[-1], last, last + 0.9),
    ]:
        ax.vlines(x, start, stop, color=style.INK, linewidth=1, zorder=1)
        side = 1 if x < (left + right) / 2 else -1
        style.write(ax, f"{name} {style.number(x, largest)}", x, stop, side, fontweight="bold")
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
        name = f"base value {style.number(base.flat[0], np.abs(steps[:, :-1]).max())}"
        entries[name] = ax.axvline(base.flat[0], **dashes)
    ax.hlines(y, 0, 1, style.GRID, transform=ax.get_yaxis_transform(), linewidth=0.8, zorder=0)
    style.label_rows(ax, labels)
    ax.grid(False)
    ax.set_ylim(y[0], y[-1])
    ax.set_xlabel(
        f"{words.sentence(view.scale)}, from the base value up to the {view.total_name}"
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
            style.labels(map(style.row_text, view.explanation.index[rows]), 18)
        ):
            end = style.number(x[i, -1], np.abs(np.diff(x)).max())
            entries[f"row {name}: {end}"] = ax.plot(x[i], y, color=style.PALETTE[i], **look)[0]
        return entries
    shades = (x[:, -1] - x[:, -1].min()) / (np.ptp(x[:, -1]) or 1)
    for path, colour in zip(x, style.sequential()(shades), strict=True):
        ax.plot(path, y, color=colour, **look)
    return entries
