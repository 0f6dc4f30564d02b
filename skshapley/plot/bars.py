"""The plots made of bars: importance over rows, and the waterfall of one row."""

from numbers import Integral
from typing import Any

import numpy as np

from skshapley.plot import style
from skshapley.plot.view import ERROR_LABEL, View, rank, rest_label
from skshapley.utils.typing import Array

_MOST_OUTPUTS = len(style.PALETTE)


def bar(view: View, max_features: int | None, ax: Any) -> Any:
    shown, rest = rank(np.abs(view.values).mean(axis=(0, 2)), max_features)
    labels = style.labels(view.names[j] for j in shown)
    sizes = np.abs(view.values[:, shown]).mean(axis=0)
    # Rows share their coalitions, so their errors need not average out.
    margins = view.margins[:, shown].mean(axis=0)
    if len(rest):
        labels.append(rest_label(rest))
        sizes = np.vstack([sizes, np.abs(view.values[:, rest].sum(axis=1)).mean(axis=0)])
        margins = np.vstack([margins, np.zeros(view.n_outputs)])
    scale = view.scale
    if view.n_outputs > _MOST_OUTPUTS:
        sizes, margins = sizes.mean(axis=1, keepdims=True), margins.mean(axis=1, keepdims=True)
        scale += f", mean of {view.n_outputs} outputs"

    k = sizes.shape[1]
    ax = style.axes_beside(ax, labels, n_rows=_height(len(labels), k))
    entries = {}
    for output, y in enumerate(_places(len(labels), k)):
        bars = ax.barh(y, sizes[:, output], 0.72 / k, color=style.PALETTE[output])
        if k > 1:
            entries[view.output_labels[output]] = bars
        elif len(rest):
            bars[-1].set_color(style.NEUTRAL)
    if margins.any():
        y = _places(len(labels), k).T
        entries[f"{ERROR_LABEL} of a row"] = _error_bars(ax, sizes, y, margins)
    if k == 1:
        for y, (size, margin) in enumerate(np.c_[sizes, margins]):
            _write(ax, _number(size, sizes.max()), size + margin, y)
    ax.set_xlim(0, 1.14 * (sizes + margins).max() or 1)
    ax.set_xlabel(f"Mean |Shapley value| ({scale})")
    style.label_rows(ax, labels)
    style.legend(ax, entries)
    return ax


def waterfall(view: View, row: Any, max_features: int | None, ax: Any) -> Any:
    explanation, k = view.explanation, view.n_outputs
    if not isinstance(row, Integral) or not -len(explanation) <= int(row) < len(explanation):
        raise ValueError(
            f"row must be a position among the {len(explanation)} explained rows; got {row!r}. "
            "For a label, use explanation.index.get_loc(label)."
        )
    view.require_outputs(_MOST_OUTPUTS, "waterfall")
    row = int(row)
    base, prediction = (a[row].ravel() for a in (explanation.base_values, explanation.predictions))
    labels, steps, margins = _steps(view, row, prediction - base, max_features)
    ends = base + steps[::-1].cumsum(axis=0)[::-1]  # from the bottom up to the prediction

    ax = style.axes_beside(ax, labels, n_rows=_height(len(labels) + 1, k))
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", nbins=6)
    entries, places = {}, _places(len(labels), k)
    for output, y in enumerate(places):
        step, end = steps[:, output], ends[:, output]
        signs = np.where(step > 0, style.POSITIVE, style.NEGATIVE).tolist()
        colour = style.PALETTE[output] if k > 1 else signs
        bars = ax.barh(y, step, 0.72 / k, end - step, color=colour, zorder=2)
        line = {"color": colour if k > 1 else style.NEUTRAL, "linewidth": 0.7, "zorder": 1}
        ax.vlines(end[1:], y[:-1], y[1:], **line)
        if k > 1:
            name = view.output_labels[output]
            entries[f"{name}: {base[output]:.3g} → {prediction[output]:.3g}"] = bars
    if margins.any():
        entries[ERROR_LABEL] = _error_bars(ax, ends, places.T, margins)
    style.label_rows(ax, labels)
    ax.margins(x=0.16 if k == 1 else 0.04)
    if k == 1:
        _annotate_path(ax, steps[:, 0], ends[:, 0], margins[:, 0])
    name = style.label(explanation.index[row], 24)
    ax.set_xlabel(f"{view.scale[0].upper()}{view.scale[1:]}, row {name}")
    style.legend(ax, entries, "base value → prediction" if k > 1 else None)
    return ax


def _steps(
    view: View, row: int, total: Array, max_features: int | None
) -> tuple[list[str], Array, Array]:
    """Labels, and steps and margins ``(n_labels, n_outputs)`` that add up to the total."""
    values = view.values[row]
    shown, rest = rank(np.abs(values).mean(axis=1), max_features)
    one = view.explanation[row]
    cells = (style.label(style.cell_text(one.feature_data(j).iloc[0]), 18) for j in shown)
    names = style.labels((view.names[j] for j in shown), 28)
    labels = [f"{name} = {cell}" for name, cell in zip(names, cells, strict=True)]
    steps = list(values[shown])
    if len(rest):
        labels.append(rest_label(rest))
        steps.append(values[rest].sum(axis=0))
    # Some methods do not share out the whole prediction.
    gap = total - values.sum(axis=0)
    if np.abs(gap).max() > 1e-3 * np.abs(values).max() + 1e-6 * np.abs(one.predictions).max():
        labels.append("not attributed")
        steps.append(gap)
    margins = np.zeros((len(steps), view.n_outputs))
    margins[: len(shown)] = view.margins[row, shown]
    return labels, np.array(steps), margins


def _annotate_path(ax: Any, steps: Array, ends: Array, margins: Array) -> None:
    """Write each step beside its bar, and the base value and prediction at the path's ends."""
    largest = np.abs(steps).max()
    for y, (step, end, margin) in enumerate(zip(steps, ends, margins, strict=True)):
        _write(ax, _number(step, largest, "+"), max(end + margin, end - step), y)
    last, (left, right) = len(steps) - 1, ax.get_xlim()
    for name, x, start, stop in [
        ("prediction", ends[0], 0, -0.9),
        ("base value", ends[-1] - steps[-1], last, last + 0.9),
    ]:
        ax.vlines(x, start, stop, color=style.INK, linewidth=1, zorder=1)
        side = 1 if x < (left + right) / 2 else -1
        _write(ax, f"{name} {_number(x, largest)}", x, stop, side).set_fontweight("bold")
    ax.set_xlim(left, right)
    ax.set_ylim(last + 1.4, -1.4)


def _height(n_labels: int, n_outputs: int) -> int:
    """The number of label heights that leaves each output's bar visible."""
    return round(n_labels * max(1, n_outputs / 2.5)) + (n_outputs > 1)


def _places(n_labels: int, n_outputs: int) -> Array:
    """The middles ``(n_outputs, n_labels)`` of bars side by side."""
    offsets = (np.arange(n_outputs) - (n_outputs - 1) / 2) * 0.72 / n_outputs
    return offsets[:, None] + np.arange(n_labels)


def _error_bars(ax: Any, x: Array, y: Array, margins: Array) -> Any:
    some = margins > 0
    return ax.errorbar(
        x[some], y[some], xerr=margins[some], fmt="none", ecolor=style.INK, elinewidth=1, capsize=2
    )


def _write(ax: Any, text: str, x: float, y: float, side: int = 1) -> Any:
    return ax.annotate(
        text,
        (x, y),
        xytext=(4 * side, 0),
        textcoords="offset points",
        ha="left" if side > 0 else "right",
        va="center",
        fontsize="small",
    )


def _number(value: float, largest: float, sign: str = "") -> str:
    """With the decimals that give the largest number of the plot three digits."""
    decimals = max(0, 2 - int(np.floor(np.log10(largest or 1))))
    return f"{value:{sign}{f'.{decimals}f' if decimals < 7 else '.3g'}}".replace("-", "−")
