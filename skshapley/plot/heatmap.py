"""The plots made of coloured cells: all rows' values, and the strength of interactions."""

from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.plot.bar import panel_of_lines
from skshapley.plot.colours import GRID, INK, Colours, matplotlib
from skshapley.plot.panel import Panel, escape, measure
from skshapley.plot.view import View, rank, thinning_note
from skshapley.utils import wording
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option

_MOST_ROWS = 2000
_MOST_LABELLED_ROWS = 25


def heatmap(view: View, max_features: int | None, order: str, colours: Colours, ax: Any) -> Any:
    check_option(order, "order", ("prediction", "data"))
    lines, rows, title = view.lines(max_features), np.arange(len(view.values)), "Rows"
    if order == "prediction":
        predictions = view.explanation.predictions.reshape(len(rows), -1)
        rows = np.lexsort((predictions.max(axis=1), predictions.argmax(axis=1)))
        title += f", by rising {view.total_name}" if view.n_outputs == 1 else ", by largest output"
    title += lines.note + thinning_note(_MOST_ROWS, len(rows))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).round().astype(int)]

    panel = panel_of_lines(ax, lines.names, lines.suffixes, len(lines.names) + 1)
    # A few extreme cells, or the sum of many features, would otherwise wash out all the others.
    sizes = np.abs(lines.values)
    limit = np.quantile(sizes[: len(lines.features)], 0.995, method="higher") or sizes.max() or 1
    look = {"vmin": -limit, "vmax": limit, "aspect": "auto", "interpolation": "nearest"}
    image = panel.ax.imshow(lines.values[:, rows], cmap=colours.diverging(), **look)
    panel.ax.hlines(np.arange(1, len(lines.names)) - 0.5, -0.5, len(rows) - 0.5, "white", lw=1)
    extend = "both" if limit < sizes.max() else "neither"
    panel.colour_bar(image, view.value_label.replace(" (", "\n(", 1), extend)
    panel.below += 2 * panel.font
    panel.label_lines(lines.names, lines.suffixes, spare=0)
    panel.ax.grid(False)
    _label_rows(panel, view, rows, order == "prediction")
    return panel.finish(title)


def _label_rows(panel: Panel, view: View, rows: Array, is_sorted: bool) -> None:
    """Name every row if there is room. Otherwise mark some: by label, or by what sorts them."""
    e = view.explanation
    if len(rows) <= min(_MOST_LABELLED_ROWS, panel.inner[0] / 6):
        panel.label_columns([labels.row(label, 20) for label in e.index[rows]])
        return
    predictions, index = e.predictions.reshape(len(e), -1), e.index
    if isinstance(index, pd.DatetimeIndex) and index.max() - index.min() > pd.Timedelta(days=9):
        index = index.date

    def text(row: int) -> str:
        label = labels.row(index[row], 19)
        if not is_sorted:
            return label
        level = labels.number(predictions[row, 0], np.ptp(predictions))
        level = view.output_labels[predictions[row].argmax()] if view.n_outputs > 1 else level
        return f"{level}\n{label}" if labels.is_dated(e.index) else level

    for n in range(min(8, len(rows)), 0, -1):
        places = ((np.arange(n) + 0.5) * len(rows) / n).astype(int)
        texts = [text(row) for row in rows[places]]
        if n * (max(measure(each, panel.small) for each in texts) + 5) <= panel.inner[0]:
            break
    panel.ax.set_xticks(places, list(map(escape, texts)), size=panel.small)


def interactions(view: View, max_features: int | None, colours: Colours, ax: Any) -> Any:
    if not view.explanation.has_interactions:
        raise ValueError(
            "This explanation has no interactions. Get them from the explainer's "
            "explain_interactions(X)."
        )
    d = len(view.names)
    sizes = sum(np.abs(row.reshape(d, d, -1)).mean(axis=2) for row in view.explanation.values)
    sizes = np.asarray(sizes) / len(view.values)
    pairs = np.where(np.eye(d, dtype=bool), 0, sizes)
    shown, rest = rank(pairs.sum(axis=1), max_features)
    block, names = np.ix_(shown, shown), labels.distinct((view.names[j] for j in shown), 26)

    side = max(3.6, 1.9 + 0.45 * len(shown))
    panel = Panel(ax, (side + 2, side))
    # Main effects would take up the whole scale, so the diagonal is left out of it.
    cells, top = np.ma.array(pairs[block], mask=np.eye(len(shown), dtype=bool)), pairs.max() or 1
    cmap = (colours.cmap or matplotlib("pyplot").get_cmap("Blues")).with_extremes(bad=GRID)
    image = panel.ax.imshow(cells, cmap, vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    outputs = f", mean of {view.n_outputs} outputs" if view.n_outputs > 1 else ""
    panel.below += 0.2 * panel.height  # for upright names
    panel.colour_bar(image, f"Mean |interaction value|\n({view.scale}{outputs})")
    panel.label_lines(names, spare=0)
    panel.label_columns(names)
    texts = [_short(size, top) for size in sizes[block].flat]
    fitting = 0.9 * panel.inner[0] / len(shown) / max(measure(text, 10) / 10 for text in texts)
    font = min(0.85 * panel.small, fitting, panel.line)
    for (i, j), text in zip(np.ndindex(cells.shape), texts, strict=True) if font >= 5 else ():
        is_dark = i != j and np.dot(cmap(cells[i, j] / top)[:3], (0.3, 0.6, 0.1)) < 0.55
        panel.ax.text(
            j, i, text, c="white" if is_dark else INK, ha="center", va="center", size=font
        )
    panel.ax.tick_params(length=0)
    panel.ax.spines[:].set_visible(False)
    panel.ax.grid(False)
    notes = ["main effects on the diagonal"] * bool(font >= 5)
    notes += [f"top {len(shown)} of {d} features"] * (len(rest) > 0)
    return panel.finish(wording.sentence("; ".join(notes)))


def _short(size: float, top: float) -> str:
    """At most six characters, to fit a cell."""
    if size < top * 1e-3:
        return "0"
    if not 1e-3 <= top < 1e4:
        return f"{size:.0e}".replace("e-0", "e-").replace("e+0", "e")
    return f"{size:.{max(0, 1 - int(np.floor(np.log10(top))))}f}"
