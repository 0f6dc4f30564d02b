"""The plots of workflows: differences between groups, SAGE values, stability and elimination."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot.bar import Bars, around, draw_bars, whiskers
from skshapley.plot.colours import GRID, NEUTRAL, POSITIVE, Colours, matplotlib
from skshapley.plot.panel import Panel
from skshapley.plot.view import rank
from skshapley.plot.waterfall import Steps, draw_path
from skshapley.utils import wording
from skshapley.utils.typing import Array


def plot_difference(
    values: pd.Series,
    std_errors: pd.Series,
    means: tuple[float, float],
    names: tuple[str, str],
    unit: str,
    max_features: int | None,
    color: Any,
    ax: Any,
) -> Any:
    """A waterfall from the first mean to the second."""
    texts, steps, margins = _largest(values.index, values.to_numpy(), std_errors, max_features)
    gap = means[1] - means[0] - steps.sum()
    rounding = 1e-3 * np.abs(steps).max() + 1e-6 * np.abs(means).max()
    if abs(gap) > rounding:  # not every method adds up
        texts, steps = [*texts, "not attributed"], np.vstack([steps, gap])
    first, second = (f"mean of {wording.shorten(name, 24)}:" for name in names)
    panel = draw_path(
        Steps(texts, (), steps, margins), means[0], (first, second), Colours(color), ax
    )
    return panel.finish(f"Mean {unit}")


def plot_sage(
    names: Sequence[str],
    values: Array,
    errors: Array,
    unit: str,
    max_features: int | None,
    color: Any,
    ax: Any,
) -> Any:
    """A signed bar for each feature."""
    texts, sizes, margins = _largest(names, values, errors, max_features)
    bars = Bars(texts, sizes, around(sizes[: len(margins)], margins))
    return draw_bars(bars, Colours(color), ax, "95 % interval: choice of rows, sampling").finish(
        f"Fall in the {unit}"
    )


def _first(color: Any) -> str:
    return Colours(color).series(1)[0]


def _largest(
    names: Any, values: Array, errors: Any, max_features: int | None
) -> tuple[list[str], Array, Array]:
    """Labels, sizes and margins of the largest values, and of the sum of the others."""
    shown, rest = rank(np.abs(values), max_features)
    texts, sizes = [str(names[j]) for j in shown], values[shown]
    if len(rest):
        texts, sizes = [*texts, wording.other_features(len(rest))], np.r_[sizes, values[rest].sum()]
    return texts, sizes[:, None], wording.Z_95 * np.asarray(errors)[shown, None]


def plot_stability(
    importances: pd.DataFrame, summary: pd.DataFrame, scale: str, title: str, color: Any, ax: Any
) -> Any:
    """A bar for each line of ``summary``, and a dot for each row of ``importances``."""
    texts, rows = list(map(str, summary.index)), np.arange(len(summary))
    panel = Panel.beside(ax, texts, len(rows) + 2)
    ax, offsets = panel.ax, np.linspace(-0.25, 0.25, len(importances))[:, None]
    dots = {"s": 1.1 * panel.font, "color": _first(color), "lw": 0, "zorder": 3}
    intervals = summary[["low", "high"]].to_numpy().T[..., None]
    entries = [
        ("mean", ax.barh(rows, summary["importance"], height=0.7, color=_first(color), alpha=0.25)),
        ("one split", ax.scatter(importances[summary.index].to_numpy(), rows + offsets, **dots)),
        *whiskers(ax, intervals, rows[:, None], "95 % interval: training data, rows, sampling"),
    ]
    panel.right += 4 * panel.font
    panel.legend(entries)
    panel.below += 1.5 * panel.font  # for the title, which takes as much above
    panel.label_lines(texts)
    ranks, ranges = ax.secondary_yaxis("right"), summary[["rank_min", "rank_max"]].to_numpy()
    ranks.set_yticks(rows, [f"{a}" if a == b else f"{a}–{b}" for a, b in ranges])
    ranks.tick_params(length=0, labelsize=min(panel.small, panel.line / 1.1))
    ranks.spines["right"].set_visible(False)
    ranks.set_ylabel("Range of ranks", size=panel.font)
    ax.set_xlim(left=0)
    d = importances.shape[1]
    hidden = f"; top {len(rows)} of {d} features" if len(rows) < d else ""
    return panel.finish(f"Mean |Shapley value| ({wording.shorten(scale, 60)}){hidden}", title=title)


def plot_row_agreement(
    identical: Array, top_k: int, *, title: str = "", color: Any = None, ax: Any = None
) -> Any:
    """A histogram of how often two splits give a row the same top features."""
    panel = Panel(ax, (7, 3.2))
    ax, weights = panel.ax, np.full(len(identical), 1 / len(identical))
    # Centred on tenths, which are the possible shares with five splits.
    edges = np.linspace(-0.05, 1.05, 12)
    ax.hist(identical, edges, weights=weights, color=_first(color), rwidth=0.85)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(matplotlib("ticker").PercentFormatter(1, decimals=0))
    ax.grid(axis="y", color=GRID)
    xlabel = f"Pairs of splits that give a row the same top {top_k} features"
    return panel.finish(xlabel, "Share of rows", title)


def plot_elimination(
    n_features: Array,
    scores: Array,
    chosen: int,
    score_name: str,
    *,
    color: Any = None,
    ax: Any = None,
) -> Any:
    """A line for each fold, a row of ``scores``, with their mean and the chosen size."""
    panel = Panel(ax)
    ax, mean, spread = panel.ax, scores.mean(axis=0), scores.std(axis=0)
    look = {"marker": "o" if len(n_features) <= 40 else None, "markersize": 4, "zorder": 3}
    band = {"color": _first(color), "alpha": 0.15, "lw": 0}
    entries = {
        "mean": ax.plot(n_features, mean, color=_first(color), **look)[0],
        "± standard deviation": ax.fill_between(n_features, *around(mean, spread), **band),
        "one fold": ax.plot(n_features, scores.T, color=NEUTRAL, lw=0.6)[0],
        f"chosen: {chosen}": ax.axvline(chosen, color=POSITIVE, linestyle="--"),
    }
    ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(integer=True))
    ax.grid(axis="y", color=GRID)
    panel.legend(list(entries.items()))
    return panel.finish("Number of features", f"Held-out {wording.shorten(score_name)}")
