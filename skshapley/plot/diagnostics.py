"""The pictures of a difference between groups, and of importances by loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.plot.bars import draw_bars
from skshapley.plot.paths import draw_path
from skshapley.plot.view import rank
from skshapley.plot.words import other_features
from skshapley.utils.typing import Array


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
