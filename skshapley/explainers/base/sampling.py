"""Model-agnostic explainers: a removal makes games, and a solver enumerates or samples them.

A sampler stores its parameters (``tol`` is optional) and returns its
:class:`~skshapley.games.sampling.budget.Method` from ``_method``.
:mod:`skshapley.games.sampling.parts` makes such a method from an estimator for a single background
row.
"""

from abc import abstractmethod
from typing import Any

from skshapley.engines.base import Engine
from skshapley.engines.games import resolve_budget, sampling_engine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.games.sampling.budget import (
    Method,
    check_tol,
)
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.utils.validation import count_or_auto


class BaseGameExplainer(BaseExplainer):
    """An explainer with a ``removal``, which needs only the model's predictions."""

    removal: Any

    def _learn(self, problem: Problem) -> None:
        self.removal_ = self._fresh_removal().learn(problem)

    def _build(self, problem: Problem) -> Engine:
        return self._solve_with(problem, self.removal_.games(problem))

    @abstractmethod
    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        """Choose the solver for these games; usually a :class:`GameEngine`."""


class BaseSamplingExplainer(BaseGameExplainer):
    """An explainer that spends a ``budget`` of model rows on each explained row."""

    budget: Any
    budget_: int

    @abstractmethod
    def _method(self) -> Method:
        """Check the subclass's own parameters, and return the method that they describe."""

    def _learn(self, problem: Problem) -> None:
        check_tol(getattr(self, "tol", None), self._method())
        count_or_auto(self.budget, "budget", minimum=0)
        super()._learn(problem)

    def _fit_engine(self, problem: Problem) -> Engine:
        games = self.removal_.games(problem)
        given = None if isinstance(self.budget, str) else int(self.budget)
        self.budget_ = resolve_budget(problem, games, self._method(), given)
        return self._solve_with(problem, games)

    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        tol = getattr(self, "tol", None)
        return sampling_engine(problem, games, self._method(), self.budget_, tol)
