"""What all plots share: colours, labels and axes. Nothing here changes matplotlib's settings."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from skshapley.utils.validation import require
from skshapley.utils.wording import LABEL_WIDTH, scale_of_response, shorten

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000")
NEGATIVE, POSITIVE = "#0072B2", "#D55E00"
NEUTRAL, INK, GRID = "#999999", "#333333", "#E6E6E6"
UNORDERED = "#707070"
# Even steps along viridis.
SEQUENTIAL = (
    *("#440154", "#472D7B", "#3B528B", "#2C728E"),
    *("#21918C", "#28AE80", "#5EC962", "#ADDC30"),
)


def matplotlib(submodule: str) -> Any:
    """Import part of matplotlib, or name the extra that brings it."""
    return require(f"matplotlib.{submodule}", extra="plot", needed_by="Plotting")


def axes(ax: Any = None, *, n_rows: int | None = None, size: tuple[float, float] = (7, 4.2)) -> Any:
    """The Axes given or, without one, that of a new figure tall enough for ``n_rows`` labels."""
    if ax is None:
        height = size[1] if n_rows is None else max(2.2, 1.1 + 0.3 * n_rows)
        _, ax = matplotlib("pyplot").subplots(figsize=(size[0], height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def axes_beside(ax: Any, texts: Sequence[str], n_rows: int) -> Any:
    """Like :func:`axes`, with a new figure wide enough for these labels on its left."""
    return axes(ax, n_rows=n_rows, size=(max(7, 5.4 + 0.08 * max(map(len, texts))), 0))


def diverging() -> Any:
    """A colour map from ``NEGATIVE`` through white to ``POSITIVE``."""
    colours = ["#003A5D", NEGATIVE, "#FFFFFF", POSITIVE, "#7A3300"]
    stops = list(zip((0, 0.2, 0.5, 0.8, 1), colours, strict=True))
    return matplotlib("colors").LinearSegmentedColormap.from_list("shapley", stops, N=255)


def sequential() -> Any:
    """A colour map from low to high, without the palest yellows, which vanish on white."""
    return matplotlib("colors").LinearSegmentedColormap.from_list("low to high", SEQUENTIAL)


def escape(text: Any) -> str:
    """Keep matplotlib from reading text between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def label(text: Any, width: int = LABEL_WIDTH) -> str:
    """The user's text, shortened and escaped."""
    return escape(shorten(text, width))


def labels(names: Iterable[Any], width: int = LABEL_WIDTH) -> list[str]:
    """Like :func:`label`, but names that shortening would confuse are left whole."""
    names = list(names)
    short = [label(name, width) for name in names]
    counts = Counter(short)
    return [s if counts[s] == 1 else escape(name) for s, name in zip(short, names, strict=True)]


def label_rows(ax: Any, texts: Sequence[str]) -> None:
    """Put ready labels at y = 0, 1, ..., with the first on top."""
    ax.set_yticks(np.arange(len(texts)), texts)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=GRID)


def legend(ax: Any, entries: dict[str, Any], title: str | None = None) -> None:
    """Name artists by ready labels, above the Axes so that nothing is covered."""
    if entries:
        # matplotlib drops labels that start with an underscore.
        texts = [f" {text}" if text.startswith("_") else text for text in entries]
        drawn = ax.legend(
            entries.values(),
            texts,
            title=title,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=int(np.clip(70 // (6 + max(map(len, texts))), 1, 5)),
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            borderaxespad=0.1,
            columnspacing=1.2,
            handletextpad=0.4,
        )
        for handle in drawn.legend_handles:
            if not isinstance(handle, matplotlib("patches").Patch):  # a pale dot or line is lost
                handle.set_alpha(1)


def colour_bar(ax: Any, drawn: Any, title: str, extend: str = "neither") -> Any:
    bar = ax.figure.colorbar(drawn, ax=ax, aspect=32, pad=0.02, extend=extend)
    bar.set_label(title)
    bar.outline.set_visible(False)
    bar.solids.set_alpha(1)
    return bar


def write(ax: Any, text: str, x: float, y: float, side: int = 1, **options: Any) -> Any:
    """Small text to the right or left of a point."""
    return ax.annotate(
        text,
        (x, y),
        xytext=(4 * side, 0),
        textcoords="offset points",
        ha="left" if side > 0 else "right",
        va="center",
        fontsize="small",
        **options,
    )


def sign_colours(values: Any) -> list[str]:
    return np.where(np.asarray(values) > 0, POSITIVE, NEGATIVE).tolist()


def scale_name(response: str, target: Any = None, unit: str | None = None) -> str:
    """The scale of the values, for an axis label."""
    return label(unit or scale_of_response(response, target), 60)
