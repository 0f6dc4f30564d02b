"""One row on one line: arrows that push from both sides, and meet at the prediction."""

import re
import textwrap
from typing import Any, NamedTuple

import numpy as np

from skshapley.plot import style
from skshapley.plot.bars import MOST_SERIES
from skshapley.plot.paths import closing_steps, row_title
from skshapley.plot.view import View, rank
from skshapley.utils.typing import Array

# Heights within the band of one output, which runs downwards from 0 to 1.
_BAR, _FUNNEL, _HALF_BAR = 0.3, 0.52, 0.06
_LINE = 16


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
            text = f"{name} {style.number(x, largest)}"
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
        error = f" ± {style.number(margin, largest)}" if margin else ""
        labels.append(f"{style.number(step, largest, '+')}{error}\n{name}")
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
