"""Model-agnostic explainers: a removal makes games, and a solver solves them."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from skshapley.explainers.base import BaseExplainer
from skshapley.explainers.engine import Attribution, Engine
from skshapley.games.game import Solver
from skshapley.models.problem import Problem
from skshapley.removal import resolve_removal
from skshapley.removal.base import GameFactory
from skshapley.tables import Table

_VALUES_PER_BLOCK = 1 << 18


@dataclass
class GameEngine(Engine):
    """Solves the games of each block of rows."""

    games: GameFactory
    solver: Solver
    block_rows: int
    is_exact: bool = False

    def __post_init__(self) -> None:
        self.base_value = self.games.base_value

    def explain(self, rows: Table) -> Attribution:
        game = self.games(rows)
        values, std_errors, converged = self.solver(game)
        std_errors = None if self.is_exact else std_errors
        return Attribution(values, game.full, std_errors, game.base, game.spent, converged)


def rows_per_block(problem: Problem, evaluations_per_row: int) -> int:
    """Enough rows to batch model calls well; few enough to bound memory and show progress."""
    per_row = max(evaluations_per_row, len(problem.players)) * problem.response.n_outputs
    return max(1, min(1024, _VALUES_PER_BLOCK // per_row))


class BaseGameExplainer(BaseExplainer):
    """An explainer with a ``removal``, which needs only the model's predictions."""

    removal: Any

    def _learn(self, problem: Problem) -> None:
        self.removal_ = resolve_removal(self.removal).learn(problem)

    def _build(self, problem: Problem) -> Engine:
        return self._solve_with(problem, self.removal_.games(problem))

    @abstractmethod
    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        """Choose the solver for these games; usually a :class:`GameEngine`."""
