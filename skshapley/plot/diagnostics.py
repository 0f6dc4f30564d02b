"""The plots of workflows: differences between groups, SAGE values and stability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.plot.bar import draw_bars
from skshapley.plot.view import rank
from skshapley.plot.waterfall import draw_path
from skshapley.utils.typing import Array
from skshapley.utils.wording import other_features


def plot_difference(
    values: pd.Series,
    std_errors: pd.Series,
    means: tuple[float, float],
    names: tuple[str, str],
    unit: str,
    max_features: int | None,
    ax: Any,
) -> Any:
    """A waterfall from the first mean to the second."""
    labels, steps, margins = _bars(values.index, values.to_numpy(), std_errors, max_features)
    gap = means[1] - means[0] - steps.sum()
    if (
        abs(gap) > 1e-3 * np.abs(steps).max() + 1e-6 * np.abs(means).max()
    ):  # not every method adds up
        labels, steps, margins = [*labels, "not attributed"], np.r_[steps, gap], np.r_[margins, 0]
    first, second = (f"mean of {style.label(name, 24)}:" for name in names)
    ax = draw_path(labels, steps, margins, means[0], end_names=(first, second), ax=ax)
    ax.set_xlabel(style.escape(f"Mean {unit}"))
    return ax


def plot_sage(
    names: Sequence[str], values: Array, errors: Array, unit: str, max_features: int | None, ax: Any
) -> Any:
    """A signed bar for each feature."""
    ax = draw_bars(*_bars(names, values, errors, max_features), ax)
    ax.set_xlabel(style.escape(f"Fall in the {unit}"))
    return ax


def _bars(
    names: Any, values: Array, errors: Any, max_features: int | None
) -> tuple[list[str], Array, Array]:
    """Labels, sizes and margins of the largest values, and of the sum of the others."""
    shown, rest = rank(np.abs(values), max_features)
    labels = style.labels(names[j] for j in shown)
    sizes, margins = values[shown], 1.96 * np.asarray(errors)[shown]
    if not len(rest):
        return labels, sizes, margins
    return [*labels, other_features(len(rest))], np.r_[sizes, values[rest].sum()], np.r_[margins, 0]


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
