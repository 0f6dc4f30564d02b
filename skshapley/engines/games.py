"""The engine of model-agnostic explainers: a removal's games, and a solver for them."""

from dataclasses import dataclass
from functools import partial

from skshapley.engines.base import Attribution, Engine
from skshapley.games.game import Solver
from skshapley.games.quantities import SHAPLEY
from skshapley.games.sampling.budget import (
    Method,
    check_budget,
    enumeration_budget,
    minimum_budget,
    solve,
)
from skshapley.models.problem import Problem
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
    quantity: str = SHAPLEY.name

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
    # Rows to explain are taken to be like the background; a fuller one is checked later.
    width, usual = games.part_width(problem.background), 2048 * n_parts * cost
    if width is not None:
        usual = max(usual, min(4 * d, 16_384))
    minimum = minimum_budget(method, d, n_parts, cost, width)
    if budget is not None:
        check_budget(budget, minimum, d)
        return budget
    budget = max(min(usual, 16_384), min(32 * (width or d) * cost, 65_536), 2 * minimum)
    return int(min(budget, enumeration_budget(d, n_parts, cost, method.quantity)))


def sampling_engine(
    problem: Problem, games: GameFactory, method: Method, budget: int, tol: float | None = None
) -> GameEngine:
    """The engine that solves these games with this method."""
    solver = partial(solve, method=method, budget=budget, seed=problem.seed, tol=tol)
    most = enumeration_budget(len(problem.players), len(games.weights), games.cost, method.quantity)
    games = games.for_sampling()
    per_row = max(int(min(budget, most)) // games.cost, games.cells_per_row)
    return GameEngine(
        games, solver, rows_per_block(problem, per_row), quantity=method.quantity.name
    )
