"""The engine of model-agnostic explainers: a removal's games, and a solver for them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skshapley.engines.base import Attribution, Engine
from skshapley.games.game import Game, Solver
from skshapley.games.sampling.budget import (
    Method,
    check_budget,
    enumeration_budget,
    minimum_budget,
    solve,
)
from skshapley.games.sampling.control_variate import N_RANKS
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables import Players, Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array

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
