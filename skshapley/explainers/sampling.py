"""What the sampling explainers share: ``budget``, ``tol`` and the wiring of a method.

A subclass stores its parameters (``tol`` is optional) and returns its
:class:`~skshapley.games.budget.Method` from ``_method``. :mod:`skshapley.games.parts` makes such a
method from an estimator for a single background row.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from skshapley.explainers.engine import Engine
from skshapley.explainers.game import BaseGameExplainer, GameEngine, rows_per_block
from skshapley.games.budget import Method, check_budget, enumeration_budget, minimum_budget, solve
from skshapley.games.calibration import N_RANKS
from skshapley.games.game import Estimate, Game
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count


class BaseSamplingExplainer(BaseGameExplainer):
    """An explainer that spends a ``budget`` of model rows on each explained row."""

    budget: Any
    budget_: int

    @abstractmethod
    def _method(self) -> Method:
        """Check the subclass's own parameters, and return the method that they describe."""

    def _learn(self, problem: Problem) -> None:
        self._method()
        if not (isinstance(self.budget, str) and self.budget == "auto"):
            check_count(self.budget, "budget, unless it is 'auto',", minimum=0)
        tol = getattr(self, "tol", None)
        if tol is not None and (isinstance(tol, bool) or not (isinstance(tol, Real) and tol > 0)):
            raise ValueError(f"tol must be a positive number or None; got {tol!r}.")
        super()._learn(problem)

    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        method, d = self._method(), len(problem.players)
        if "budget_" not in vars(self):  # in fit; an unpickled explainer keeps the budget it had
            automatic = isinstance(self.budget, str)
            self.budget_ = automatic_budget(method, d, games) if automatic else int(self.budget)
        check_budget(self.budget_, minimum_budget(method, d, len(games.weights), games.cost), d)
        return sampling_engine(problem, games, method, self.budget_, getattr(self, "tol", None))


def automatic_budget(method: Method, n_players: int, games: GameFactory) -> int:
    """2,048 model rows per part up to 16,384, more for wide tables, and no more than is exact."""
    shape = n_players, len(games.weights), games.cost
    budget = max(
        min(2048 * len(games.weights) * games.cost, 16_384),
        min(32 * n_players * games.cost, 65_536),
        2 * minimum_budget(method, *shape),
    )
    return int(min(budget, enumeration_budget(*shape)))


def sampling_engine(
    problem: Problem, games: GameFactory, method: Method, budget: int, tol: float | None = None
) -> GameEngine:
    """The engine that solves these games with this method."""
    solver = partial(_solve, method, _ranks(games), budget=budget, seed=problem.seed, tol=tol)
    most = enumeration_budget(len(problem.players), len(games.weights), games.cost)
    return GameEngine(games, solver, rows_per_block(problem, int(min(budget, most)) // games.cost))


def _solve(method: Method, ranks: Array | None, game: Game, **settings: Any) -> Estimate:
    return solve(replace(game, ranks=ranks), method, **settings)


def _ranks(games: GameFactory) -> Array | None:
    """Each reference row's weighted quantile in each player's first column."""
    if not isinstance(games, ReferenceGames) or isinstance(games.references, SparseTable):
        return None
    codes = games.references.codes() + 1  # missing values come first
    ranks = np.empty((len(codes), len(games.players)), dtype=np.uint8, order="F")
    for player, columns in enumerate(games.players.columns):
        shares = np.bincount(codes[:, columns[0]], games.weights)
        middles = (shares.cumsum() - shares / 2).round(9)
        ranks[:, player] = np.rint(middles * (N_RANKS - 1))[codes[:, columns[0]]]
    return ranks
