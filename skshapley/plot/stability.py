"""How importances, and the top features of single rows, vary between splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skshapley.plot import style
from skshapley.utils.typing import Array


def plot_stability(
    importances: Array,
    names: Sequence[str],
    rank_ranges: Array,
    sampling_errors: Array,
    *,
    scale: tuple[str, Any, str | None],  # response, target and unit
    title: str = "",
    max_features: int = 20,
    ax: Any = None,
) -> Any:
    """A bar for each feature's mean importance, and a dot for each row of ``importances``."""
    means = importances.mean(axis=0)
    shown = np.argsort(-means, kind="stable")[:max_features]
    ax = style.axes(ax, n_rows=len(shown) + 2)
    rows = np.arange(len(shown))
    offsets = np.linspace(-0.25, 0.25, len(importances))[:, None]
    entries = {
        "mean": ax.barh(rows, means[shown], height=0.7, color=style.PALETTE[4], alpha=0.45),
        "one split": ax.scatter(
            importances[:, shown], rows + offsets, s=11, color=style.PALETTE[0], lw=0, zorder=3
        ),
    }
    if (sampling_errors[shown] > 0).any():
        entries["sampling error of one value"] = ax.errorbar(
            means[shown], rows, xerr=sampling_errors[shown], fmt="none", color=style.INK, zorder=4
        )
    style.label_rows(ax, style.labels(names[j] for j in shown))
    ranks = ax.secondary_yaxis("right")
    ranks.set_yticks(rows, [f"{a}" if a == b else f"{a}–{b}" for a, b in rank_ranges[shown]])
    ranks.tick_params(length=0, labelsize="small")
    ranks.spines["right"].set_visible(False)
    ranks.set_ylabel("Range of ranks")
    hidden = f"; top {len(shown)} of {len(names)} features" if len(shown) < len(names) else ""
    ax.set_xlabel(f"Mean |Shapley value| ({style.scale_name(*scale)}){hidden}")
    ax.set_xlim(left=0)
    ax.set_title(title, loc="left", fontsize="medium", pad=22)
    style.legend(ax, entries)
    return ax


def plot_row_agreement(identical: Array, top_k: int, *, title: str = "", ax: Any = None) -> Any:
    """A histogram of how often two splits give a row the same top features."""
    ax = style.axes(ax, size=(7, 3.2))
    weights = np.full(len(identical), 1 / len(identical))
    # Centred on tenths, which are the possible shares with five splits.
    edges = np.linspace(-0.05, 1.05, 12)
    ax.hist(identical, edges, weights=weights, color=style.PALETTE[0], rwidth=0.85)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(style.matplotlib("ticker").PercentFormatter(1, decimals=0))
    ax.grid(axis="y", color=style.GRID)
    ax.set_xlabel(f"Pairs of splits that give a row the same top {top_k} features")
    ax.set_ylabel("Share of rows")
    ax.set_title(title, loc="left", fontsize="medium")
    return ax
