"""Preprocessing in front of a model, and the player behind each of its output columns.

``structure`` takes composite steps apart, ``known`` (scikit-learn's steps) and ``symbolic`` (the
user's code) say which inputs each output of a plain step reads, ``tracing`` chains those answers,
and ``confirming`` tests the result.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skshapley.models.pipeline.confirming import confirm_on_mixed_rows
from skshapley.models.pipeline.tracing import trace_steps
from skshapley.models.problem import Problem
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Table, as_table
from skshapley.utils.typing import Array

__all__ = ["Preprocessing", "read_preprocessing", "sample_rows"]

_SAMPLE_ROWS = 64


@dataclass(frozen=True)
class Preprocessing:
    """Transformers whose every output column depends on one player alone."""

    steps: list[Any]
    player_of: Array  # (n_transformed_columns,); a constant column may name any player

    def transform(self, rows: Table) -> Table:
        """The final estimator's input. Without steps this is ``rows`` itself, not a copy."""
        return as_table(apply_steps(self.steps, rows.copy().native)) if self.steps else rows


def read_preprocessing(problem: Problem, steps: list[Any] | None = None) -> Preprocessing:
    """Trace each transformed column to its player, or refuse steps that mix players.

    ``steps`` default to all those in front of the model.
    """
    steps = problem.response.steps if steps is None else steps
    if not steps:
        return Preprocessing([], problem.players.of_column)
    sample = sample_rows(problem.background)
    output, origins = trace_steps(steps, sample.native, problem.players.of_column, problem.players)
    preprocessing = Preprocessing(steps, np.maximum(origins, 0))
    confirm_on_mixed_rows(steps, preprocessing.player_of, sample, as_table(output), problem.players)
    return preprocessing


def sample_rows(background: Table) -> Table:
    """A few rows, spread evenly, on which steps show the width and labels of their output."""
    n_rows = min(len(background), _SAMPLE_ROWS)
    return background.take(np.linspace(0, len(background) - 1, n_rows).astype(np.intp))
