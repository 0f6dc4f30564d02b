"""The held-out score along a recursive elimination."""

from typing import Any

from skshapley.plot import style
from skshapley.utils.typing import Array


def plot_elimination(
    n_features: Array, scores: Array, chosen: int, score_name: str, *, ax: Any = None
) -> Any:
    """A line for each fold, a row of ``scores``, with their mean and the chosen size."""
    ax = style.axes(ax)
    mean, spread, colour = scores.mean(axis=0), scores.std(axis=0), style.PALETTE[0]
    marker = "o" if len(n_features) <= 40 else None
    entries = {
        "mean": ax.plot(n_features, mean, color=colour, marker=marker, markersize=4, zorder=3)[0],
        "± standard deviation": ax.fill_between(
            n_features, mean - spread, mean + spread, color=colour, alpha=0.15, lw=0
        ),
        "one fold": ax.plot(n_features, scores.T, color=style.NEUTRAL, lw=0.6)[0],
        f"chosen: {chosen}": ax.axvline(chosen, color=style.POSITIVE, linestyle="--"),
    }
    ax.xaxis.set_major_locator(style.matplotlib("ticker").MaxNLocator(integer=True))
    ax.grid(axis="y", color=style.GRID)
    ax.set_xlabel("Number of features")
    ax.set_ylabel(f"Held-out {style.label(score_name)}")
    style.legend(ax, entries)
    return ax
