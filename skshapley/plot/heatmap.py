"""The plots made of coloured cells: all rows' values, and the strength of interactions."""

from typing import Any

import numpy as np

from skshapley.plot import style
from skshapley.plot.view import View, rank, thinning_note
from skshapley.utils import wording
from skshapley.utils.validation import check_option

_MOST_ROWS = 2000
_MOST_LABELLED_ROWS = 25
_MOST_WRITTEN_FEATURES = 12


def heatmap(view: View, max_features: int | None, order: str, ax: Any) -> Any:
    check_option(order, "order", ("prediction", "data"))
    lines, rows, title = view.lines(max_features), np.arange(len(view.values)), "Rows"
    if order == "prediction":
        predictions = view.explanation.predictions.reshape(len(rows), -1)
        rows = np.lexsort((predictions.max(axis=1), predictions.argmax(axis=1)))
        title += f", by rising {view.total_name}" if view.n_outputs == 1 else ", by largest output"
    title += thinning_note(_MOST_ROWS, len(rows))
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).round().astype(int)]

    ax = style.axes_beside(ax, lines.labels, n_rows=len(lines.labels) + 1)
    # A few extreme cells would otherwise wash out all the others.
    sizes = np.abs(lines.values)
    limit = np.quantile(sizes, 0.995, method="higher") or sizes.max() or 1
    image = ax.imshow(
        lines.values[:, rows],
        cmap=style.diverging(),
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        interpolation="nearest",
    )
    style.label_rows(ax, lines.labels)
    view.note_left_out(ax, lines)
    ax.set_ylim(len(lines.labels) - 0.5, -0.5)
    ax.grid(False)
    ax.hlines(np.arange(1, len(lines.labels)) - 0.5, -0.5, len(rows) - 0.5, "white", linewidth=1)
    if len(rows) <= _MOST_LABELLED_ROWS:
        names = style.labels(map(wording.row_text, view.explanation.index[rows]), 14)
        ax.set_xticks(np.arange(len(rows)), names, rotation=90 * (max(map(len, names)) > 2))
    ax.set_xlabel(title)
    extend = "both" if limit < sizes.max() else "neither"
    style.colour_bar(ax, image, view.value_label.replace(" (", "\n(", 1), extend)
    return ax


def interactions(view: View, max_features: int | None, ax: Any) -> Any:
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
    block, labels = np.ix_(shown, shown), style.labels((view.names[j] for j in shown), 26)

    side = max(3.6, 1.9 + 0.45 * len(shown))
    ax = style.axes(ax, size=(side + 1.5, side))
    # Main effects would take up the whole scale, so the diagonal is left out of it.
    cells, top = np.ma.array(pairs[block], mask=np.eye(len(shown), dtype=bool)), pairs.max() or 1
    cmap = style.matplotlib("pyplot").get_cmap("Blues").with_extremes(bad=style.GRID)
    image = ax.imshow(cells, cmap=cmap, vmin=0, vmax=top, aspect="auto", interpolation="nearest")
    if len(shown) <= _MOST_WRITTEN_FEATURES:
        for (i, j), size in np.ndenumerate(sizes[block]):
            colour = "white" if i != j and size > 0.55 * top else style.INK
            ax.text(j, i, _short(size, top), c=colour, ha="center", va="center", size="x-small")
    ax.set_yticks(range(len(shown)), labels)
    ax.set_xticks(range(len(shown)), labels, rotation=40, ha="right", rotation_mode="anchor")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    left_out = f"; top {len(shown)} of {d} features" if len(rest) else ""
    ax.set_xlabel(f"Main effects on the diagonal{left_out}")
    outputs = f", mean of {view.n_outputs} outputs" if view.n_outputs > 1 else ""
    style.colour_bar(ax, image, f"Mean |interaction value|\n({view.scale}{outputs})")
    return ax


def _short(size: float, top: float) -> str:
    """At most six characters, to fit a cell."""
    if size < top * 1e-3:
        return "0"
    if not 1e-3 <= top < 1e4:
        return f"{size:.0e}".replace("e-0", "e-").replace("e+0", "e")
    return f"{size:.{max(0, 1 - int(np.floor(np.log10(top))))}f}"
