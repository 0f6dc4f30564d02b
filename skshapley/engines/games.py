"""The engines of model-agnostic explainers: a removal's games, and a solver for them."""

import time
import warnings
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs

from skshapley.engines.base import Attribution, Engine
from skshapley.games.exact import MAX_PLAYERS, SHAPLEY, Quantity
from skshapley.games.game import Estimate, Game, Solver
from skshapley.games.interactions import check_players
from skshapley.games.sampling.budget import (
    Method,
    check_budget,
    enumeration_budget,
    minimum_budget,
    solve,
)
from skshapley.games.sampling.replicates import counting_draws
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.tables import Table

_VALUES_PER_BLOCK = 1 << 18

# A job of this many model rows is worth timing a few of them first.
_LARGE_JOB = 30_000_000
_TRIAL_ROWS = 2048
_LONG_SECONDS = 1800
_HUGE_JOB = 2_000_000_000  # long, whatever the clock says


@dataclass
class GameEngine(Engine):
    """Solves the games of each block of rows."""

    games: GameFactory
    solver: Solver
    block_rows: int
    is_exact: bool = False
    quantity: str = SHAPLEY.name
    # What a sampler may spend on a row, and what it enumerates where that is enough.
    budget: float = np.inf
    enumerates: Quantity = SHAPLEY
    is_exhaustive: bool = False  # it plays all coalitions, and is exact unless the parts are drawn

    def __post_init__(self) -> None:
        self.base_value = self.games.base_value
        self.is_exhaustive = self.is_exact or self.is_exhaustive
        self.is_exact &= self.games.replicates is None

    def explain(self, rows: Table) -> Attribution:
        game = self.games(rows)
        values, std_errors, converged = (
            self.solver(game) if self.budget < np.inf else counting_draws(self.solver, game)
        )
        std_errors = None if self.is_exact else std_errors
        return Attribution(values, game.full, std_errors, game.base, game.spent, converged)

    def reseeded(self, seed: int) -> Engine:
        if self.budget == np.inf:
            return self
        return replace(self, solver=partial(self.solver, seed=seed))  # type: ignore[call-arg]

    def run(self, rows: Table, *, n_jobs: int | None = None, **options: Any) -> Attribution:
        if self.is_exhaustive or self.budget < np.inf:
            warn_if_long(self.games, rows, n_jobs, self.budget, self.enumerates)
        return super().run(rows, n_jobs=n_jobs, **options)


def warn_if_long(
    games: GameFactory,
    rows: Table,
    n_jobs: int | None,
    budget: float = np.inf,
    quantity: Quantity = SHAPLEY,
) -> None:
    """Warn before a job of hours. Each row takes its enumeration, or the budget if that is less."""

    def enumeration(n_players: int) -> float:
        return enumeration_budget(n_players, len(games.weights), games.cost, quantity)

    most = enumeration(min(rows.n_columns, MAX_PLAYERS)) if budget == np.inf else budget
    if len(rows) * most < _LARGE_JOB:
        return
    probes = rows.probe_rows()
    game = games(rows.take(probes[:: -(-len(probes) // 32)]))
    whole = np.array([enumeration(int(d)) for d in game.active.sum(axis=1)])
    total = len(rows) * np.minimum(whole, budget).mean()
    if total < _LARGE_JOB:
        return
    seconds = total * _seconds_per_row(game) / min(effective_n_jobs(n_jobs), len(rows))
    if seconds < _LONG_SECONDS and total < _HUGE_JOB:
        return
    if budget == np.inf:
        way_out = "Use KernelShapley, which samples within a budget and gives error bars"
    elif (whole <= budget).any():
        way_out = "Lower the budget, which covers all coalitions, to sample as KernelShapley does"
    else:
        way_out = "Lower the budget"
    warnings.warn(
        f"Explaining {len(rows):,} row(s) takes up to {total:.1e} model rows, about "
        f"{_in_words(seconds)} at this model's speed. {way_out}; or explain fewer rows, merge "
        "columns with feature_groups, or raise n_jobs.",
        RuntimeWarning,
        stacklevel=6,
    )


def _seconds_per_row(game: Game) -> float:
    """Time the model on some random coalitions. They decide only whether to warn."""
    one = game.take(game.active.sum(axis=1).argmax(keepdims=True))
    ((_, _, one),) = one.without_inactive()
    rng, n = np.random.default_rng(0), max(1, min(_TRIAL_ROWS // game.cost, game.rows_per_call))
    masks, parts = rng.integers(2, size=(n, one.n_players), dtype=bool), np.arange(n) % game.n_parts
    start = time.perf_counter()
    one.evaluate(masks, parts)
    return (time.perf_counter() - start) / (n * game.cost)


def _in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(2, seconds / 60):.0f} minutes"


def rows_per_block(problem: Problem, evaluations_per_row: int) -> int:
    """Enough rows to batch model calls well; few enough to bound memory and show progress."""
    per_row = max(evaluations_per_row, len(problem.players)) * problem.response.n_outputs
    return max(1, min(1024, _VALUES_PER_BLOCK // per_row))


def count_players(problem: Problem, games: GameFactory) -> int:
    """The players that a budget is spent on."""
    return max(1, len(problem.players) - games.n_dropped)


def resolve_budget(
    problem: Problem, games: GameFactory, method: Method, budget: int | None = None
) -> int:
    """Check a budget, or choose one: 2,048 rows per part up to 16,384, and more for wide tables."""
    d, n_parts, cost = count_players(problem, games), len(games.weights), games.cost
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
    most = enumeration_budget(
        count_players(problem, games), len(games.weights), games.cost, method.quantity
    )
    games = games.for_sampling()
    per_row = max(int(min(budget, most)) // games.cost, games.cells_per_row)
    block_rows, quantity = rows_per_block(problem, per_row), method.quantity
    return GameEngine(games, solver, block_rows, False, quantity.name, min(budget, most), quantity)


# The engine of sampled pairwise interactions.


class SampledInteractions(GameEngine):
    """Takes apart the two layers that an ``interaction_method`` estimates."""

    @classmethod
    def of(cls, problem: Problem, layered: GameEngine) -> Self:
        """The same engine, with blocks that also leave room for the matrices of a wide table."""
        block_rows = min(layered.block_rows, rows_per_block(problem, len(problem.players) ** 2))
        same = cls(*(getattr(layered, field.name) for field in fields(layered)))
        return replace(same, solver=partial(_checked, layered.solver), block_rows=block_rows)

    def explain(self, rows: Table) -> Attribution:
        found = super().explain(rows)
        assert found.std_errors is not None
        std_errors, of_sums = np.split(found.std_errors, 2, axis=3)
        return found._replace(
            values=np.split(found.values, 2, axis=3)[0].copy(),
            std_errors=std_errors.copy(),
            shapley_std_errors=np.einsum("niik->nik", of_sums).copy(),
        )


def _checked(solver: Solver, game: Game) -> Estimate:
    check_players(int(game.active.sum(axis=1).max()))
    return solver(game)
