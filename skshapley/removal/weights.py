"""Weighted backgrounds, in the forms that make weights act as repeated rows."""

from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from skshapley.models.problem import Problem
from skshapley.models.training import seeded_clone
from skshapley.tables import Table
from skshapley.utils.typing import Array

_MAX_REPEATED_ROWS = 1 << 20


def merged_background(problem: Problem) -> tuple[Table, Array]:
    """The distinct rows, sorted by content, and their weights."""
    first, place = problem.background.distinct()
    return problem.background.take(first), np.bincount(place, problem.weights)


def row_counts(weights: Array) -> Array:
    """How many rows each weight stands for.

    These are the smallest whole numbers in the ratios of the weights or, where there are none of
    moderate size, the weights scaled to a mean of 1.
    """
    ratios = weights / weights.min()
    for multiple in range(1, 65):
        counts = multiple * ratios
        if counts.sum() > max(_MAX_REPEATED_ROWS, len(weights)):
            break
        if np.abs(counts - counts.round()).max() < 1e-7:
            return counts.round()
    return weights / weights.mean()


def systematic(weights: Array, n_draws: int) -> Array:
    """Positions of ``n_draws`` rows, each as often as its weight says, to within one."""
    edges = (np.cumsum(weights) / weights.sum() * n_draws).round(7)
    return np.searchsorted(edges, np.arange(n_draws) + 0.5, side="right")


def unweighted_background(problem: Problem) -> Table:
    """The background, sorted and with rows repeated by weight, for learners that take none."""
    rows, weights = merged_background(problem)
    return rows.take(systematic(weights, round(row_counts(problem.weights).sum())))


def fit_on_background(estimator: Any, problem: Problem) -> Any:
    """Fit a seeded clone on the background in the user's container, honouring its weights."""
    twin = seeded_clone(estimator, problem.seed)
    rows, weights = merged_background(problem)
    if has_fit_parameter(twin, "sample_weight") and not np.allclose(weights / weights[0], 1):
        twin.fit(rows.native, sample_weight=(weights / weights.mean()).round(12))
    else:
        twin.fit(unweighted_background(problem).native)
    return twin
