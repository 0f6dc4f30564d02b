"""Model-agnostic explainers: a removal makes games, and a solver solves them."""

from abc import abstractmethod
from typing import Any

from skshapley.engines.base import Engine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.models.problem import Problem
from skshapley.removal import resolve_removal
from skshapley.removal.base import GameFactory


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
