"""What the sampling explainers share: ``budget``, ``tol`` and the wiring of a method.

A subclass stores its parameters (``tol`` is optional) and returns its
:class:`~skshapley.games.sampling.budget.Method` from ``_method``.
:mod:`skshapley.games.sampling.parts` makes such a method from an estimator for a single background
row.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skshapley.explainers.engine import Engine
from skshapley.explainers.game import BaseGameExplainer, GameEngine, rows_per_block
from skshapley.games.game import Game
from skshapley.games.sampling.budget import (
    Method,
    check_budget,
    enumeration_budget,
    minimum_budget,
    solve,
)
from skshapley.games.sampling.calibration import N_RANKS
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables import Players, Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, count_or_auto


class BaseSamplingExplainer(BaseGameExplainer):
    """An explainer that spends a ``budget`` of model rows on each explained row."""

    budget: Any
    budget_: int

    @abstractmethod
    def _method(self) -> Method:
        """Check the subclass's own parameters, and return the method that they describe."""

    def _learn(self, problem: Problem) -> None:
        self._method()
        count_or_auto(self.budget, "budget", minimum=0)
        if (tol := getattr(self, "tol", None)) is not None:
            check_number(tol, "tol, unless it is None,")
        super()._learn(problem)

    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        method = self._method()
        if "budget_" not in vars(self):  # in fit; an unpickled explainer keeps the budget it had
            given = None if isinstance(self.budget, str) else int(self.budget)
            self.budget_ = resolve_budget(problem, games, method, given)
        return sampling_engine(problem, games, method, self.budget_, getattr(self, "tol", None))


def resolve_budget(
    problem: Problem, games: GameFactory, method: Method, budget: int | None = None
) -> int:
    """Check a budget, or choose one: 2,048 rows per part up to 16,384, and more for wide tables."""
    d, n_parts, cost = len(problem.players), len(games.weights), games.cost
    width, usual = None, 2048 * n_parts * cost
    if isinstance(games, ReferenceGames) and isinstance(games.references, SparseTable):
        # Rows to explain are taken to be like the background; a fuller one is checked later.
        stored = [_support(problem.players, t) for t in (problem.background, games.references)]
        fullest, fullest_part = (int(np.diff(each.indptr).max()) for each in stored)
        if n_parts == 1 or _is_sparse(stored[1]):
            width, usual = min(d, fullest + fullest_part), max(usual, min(4 * d, 16_384))
    minimum = minimum_budget(method, d, n_parts, cost, width)
    if budget is not None:
        check_budget(budget, minimum, d)
        return budget
    budget = max(min(usual, 16_384), min(32 * (width or d) * cost, 65_536), 2 * minimum)
    return int(min(budget, enumeration_budget(d, n_parts, cost)))


def sampling_engine(
    problem: Problem, games: GameFactory, method: Method, budget: int, tol: float | None = None
) -> GameEngine:
    """The engine that solves these games with this method."""
    solver = partial(solve, method=method, budget=budget, seed=problem.seed, tol=tol)
    most = enumeration_budget(len(problem.players), len(games.weights), games.cost)
    per_row = int(min(budget, most)) // games.cost
    if isinstance(games, ReferenceGames) and len(games.weights) > 1:
        games = _DescribedGames(games)
        per_row = max(per_row, len(games.weights) if games.support is not None else 0)
    return GameEngine(games, solver, rows_per_block(problem, per_row))


class _DescribedGames(GameFactory):
    """Games that also tell a sampler what their reference rows are like."""

    def __init__(self, games: ReferenceGames) -> None:
        self.games, self.weights, self.empty = games, games.weights, games.empty
        self.cost = games.cost
        self.ranks = self.support = None
        if not isinstance(games.references, SparseTable):
            self.ranks = _ranks(games)
        elif _is_sparse(support := _support(games.players, games.references)):
            self.support = support

    def __call__(self, rows: Table) -> Game:
        if self.support is None:
            return replace(self.games(rows), ranks=self.ranks)
        own = _support(self.games.players, self.games.references.conform(rows))
        return replace(self.games(rows), support=(own, self.support))


def _support(players: Players, table: Table) -> Any:
    """A sparse 0/1 matrix: whether each row stores any of each player's columns."""
    cells = table.native
    ones = sparse.csr_array((np.ones(cells.nnz), cells.indices, cells.indptr), cells.shape)
    return (sparse.csr_array(players.sum_columns(ones), copy=True) > 0).astype(np.int32)


def _is_sparse(support: Any) -> bool:
    """Whether two rows together lack most of the players that the others hold."""
    return 4 * support.nnz < support.shape[0] * len(np.unique(support.indices))


def _ranks(games: ReferenceGames) -> Array:
    """Each reference row's weighted quantile in each player's first column."""
    codes = games.references.codes() + 1  # missing values come first
    ranks = np.empty((len(codes), len(games.players)), dtype=np.uint8, order="F")
    for player, columns in enumerate(games.players.columns):
        shares = np.bincount(codes[:, columns[0]], games.weights)
        middles = (shares.cumsum() - shares / 2).round(9)
        ranks[:, player] = np.rint(middles * (N_RANKS - 1))[codes[:, columns[0]]]
    return ranks
