"""Preprocessing in front of a model, and the player behind each of its output columns."""

from dataclasses import dataclass
from typing import Any

from skshapley.models.problem import Problem
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Table, as_table
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class Preprocessing:
    """Transformers whose every output column depends on one player alone."""

    steps: list[Any]
    player_of: Array  # (n_transformed_columns,); a constant column may name any player

    def transform(self, rows: Table) -> Table:
        """The final estimator's input. Without steps this is ``rows`` itself, not a copy."""
        return as_table(apply_steps(self.steps, rows.copy().native)) if self.steps else rows


def read_preprocessing(problem: Problem) -> Preprocessing:
    """Trace each transformed column to its player, or refuse steps that mix players."""
    if problem.response.steps:
        raise NotImplementedError
    return Preprocessing([], problem.players.of_column)
