"""Bars from zero: importance over rows or cohorts, and the signed values of one row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skshapley.plot import style
from skshapley.plot.view import ERROR_LABEL, View, rank
from skshapley.tables.cohorts import cohorts
from skshapley.utils import wording
from skshapley.utils.typing import Array

MOST_SERIES = len(style.PALETTE)


def bar(view: View, max_features: int | None, by: Any, ax: Any) -> Any:
    n_rows, k = len(view.values), view.n_outputs
    is_averaged = k > (MOST_SERIES if by is None else 1)
    is_one_row = n_rows == 1 and by is None and not is_averaged
    is_signed = is_one_row or view.explanation.quantity == "loss"
    series, title, members = _series(view, by)

    def summarise(array: Array) -> Array:
        """``(n_rows, n_labels, n_outputs)`` as ``(n_labels, n_series)``."""
        array = array if is_signed else np.abs(array)
        array = array.mean(axis=2, keepdims=True) if is_averaged else array
        return np.hstack([array[rows].mean(axis=0) for rows in members])

    sizes = summarise(view.values)
    strength = np.abs(sizes if is_signed else view.values.transpose(1, 0, 2))
    shown, rest = rank(strength.reshape(len(sizes), -1).mean(axis=1), max_features)
    labels = style.labels(view.names[j] for j in shown)
    if is_one_row:
        labels = [f"{name} = {cell}" for name, cell in view.row_labels(0, shown)]
    # Rows share their coalitions, so their errors need not average out.
    sizes, margins = sizes[shown], summarise(view.margins[:, shown])
    if others := view.rest(rest):
        labels.append(others[0])
        sizes = np.vstack([sizes, summarise(others[1][:, None])])
        margins = np.vstack([margins, np.zeros(sizes.shape[1])])

    error_label = ERROR_LABEL if is_one_row else f"{ERROR_LABEL} of a row"
    ax = draw_bars(
        labels,
        sizes,
        margins,
        ax,
        series=series,
        title=title,
        error_label=error_label,
        signed=is_signed,
    )
    if others and sizes.shape[1] == 1 and not is_signed:
        ax.patches[-1].set_color(style.NEUTRAL)
    scale = view.scale + (f", mean of {k} outputs" if is_averaged else "")
    size = view.value_name if is_signed else f"|{view.value_name}|"
    ax.set_xlabel(view.value_label if is_one_row else f"Mean {size} ({scale})")
    return ax


def _series(view: View, by: Any) -> tuple[list[str], str | None, list[Any]]:
    """The names of the bars that stand side by side, their heading, and the sets of rows."""
    if by is None:
        return view.output_labels if 1 < view.n_outputs <= MOST_SERIES else [], None, [slice(None)]
    column = view.explanation._cohort_labels(by)
    codes, levels = cohorts(column, MOST_SERIES)
    members = [np.flatnonzero(codes == code) for code in range(len(levels))]
    names = [
        f"{name} ({wording.count(len(rows), 'row')})"
        for name, rows in zip(style.labels(levels, 24), members, strict=True)
    ]
    return names, None if column.name is None else style.label(column.name), members


def draw_bars(
    labels: Sequence[str],
    sizes: Array,
    margins: Array,
    ax: Any = None,
    *,
    series: Sequence[str] = (),
    title: str | None = None,
    error_label: str = ERROR_LABEL,
    signed: bool = True,
) -> Any:
    """Bars ``(n_labels,)``, or ``(n_labels, n_series)`` side by side, at ready labels."""
    sizes, margins = (np.reshape(array, (len(labels), -1)) for array in (sizes, margins))
    k = sizes.shape[1]
    entries: dict[str, Any] = {}
    ax = style.axes_beside(ax, labels, n_rows=height(len(labels), k))
    middles = places(len(labels), k)
    for i, y in enumerate(middles):
        colour = style.sign_colours(sizes[:, i]) if signed and not series else style.PALETTE[i]
        bars = ax.barh(y, sizes[:, i], 0.72 / k, color=colour)
        entries |= {series[i]: bars} if series else {}
    if margins.any():
        entries[error_label] = error_bars(ax, sizes, middles.T, margins)
    for (row, i), size in np.ndenumerate(sizes if k <= 2 else np.empty((0, 0))):
        side = -1 if size < 0 else 1
        text = wording.number(size, np.abs(sizes).max(), "+" if signed else "")
        style.write(ax, text, size + side * margins[row, i], float(middles[i, row]), side)
    low, high = min(0, (sizes - margins).min()) if signed else 0, max(0, (sizes + margins).max())
    room = 0.15 * (high - low) or 1
    ax.set_xlim(low - room * (low < 0), high + room)
    if low < 0:
        ax.axvline(0, color=style.INK, linewidth=0.8)
    style.label_rows(ax, labels)
    style.legend(ax, entries, title)
    return ax


def height(n_labels: int, n_series: int) -> int:
    """The number of label heights that leaves each bar visible."""
    per_label = 1 if n_series == 1 else max(1.4, n_series / 2.5)
    return round(n_labels * per_label) + min(n_series - 1, 2)  # and room for the legend


def places(n_labels: int, n_series: int) -> Array:
    """The middles ``(n_series, n_labels)`` of bars side by side."""
    offsets = (np.arange(n_series) - (n_series - 1) / 2) * 0.72 / n_series
    return offsets[:, None] + np.arange(n_labels)


def error_bars(ax: Any, x: Array, y: Array, margins: Array) -> Any:
    some = margins > 0
    return ax.errorbar(
        x[some], y[some], xerr=margins[some], fmt="none", ecolor=style.INK, elinewidth=1, capsize=2
    )
