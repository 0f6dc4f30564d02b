"""The values of each row's loss."""

import sys
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skshapley.engines.base import Attribution, Engine, MeanGames, in_blocks
from skshapley.engines.games import rows_per_block, warn_if_long
from skshapley.engines.terms import AdditiveGames
from skshapley.games.exact import SHAPLEY, all_coalitions
from skshapley.games.game import Estimate, Game
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import Method, check_budget, enumeration_budget, solve
from skshapley.games.sampling.error_bars import never_zero
from skshapley.games.sampling.monte_carlo import player_shares, stage_sizes, student_factor
from skshapley.games.sampling.replicates import split_replicates
from skshapley.loss.functions import Loss
from skshapley.loss.games import (
    LossSampler,
    as_one_part,
    draw_cost,
    through_loss,
    through_loss_of_replicates,
    with_bias,
)
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

UNLIMITED = sys.maxsize

# With this many coalitions per player in the whole background, a design on them beats the walks.
_WHOLE_FROM = 5
_FIRST_DRAWS = 24  # with a tolerance: enough to trust their spread


class LossEngine(ABC):
    """Explains the losses of labelled rows. Its results have one output, and base values."""

    block_rows: int

    @abstractmethod
    def explain(self, rows: Table, loss: Loss) -> Attribution:
        """Explain a block of rows, which the background has conformed."""

    def run(self, rows: Table, loss: Loss, **options: Any) -> Attribution:
        """Explain any number of rows; ``options`` are those of ``Engine.run``."""

        def take(block: slice) -> tuple[Table, Loss]:
            return rows.take(block), loss.take(block)

        return in_blocks(self._explain_task, take, len(rows), self.block_rows, **options)

    def _explain_task(self, task: tuple[Table, Loss]) -> Attribution:
        return self.explain(*task)


@dataclass
class SolvedLoss(LossEngine):
    """Hands the game of losses to an ordinary method, which enumerates it if the budget allows."""

    games: GameFactory
    of_mean: bool
    method: Method
    budget: int
    seed: int
    tol: float | None
    block_rows: int
    calls_model: bool = True

    @classmethod
    def of(
        cls,
        problem: Problem,
        games: GameFactory,
        of_mean: bool,
        method: Method,
        budget: int,
        tol: float | None = None,
        calls_model: bool = True,
    ) -> Self:
        n_parts = len(games.weights)
        most = enumeration_budget(len(problem.players), n_parts, games.cost, method.quantity)
        per_row = max(int(min(budget, most)) // games.cost, n_parts)
        games = games if of_mean else games.for_sampling()
        block_rows = rows_per_block(problem, per_row)
        return cls(games, of_mean, method, budget, problem.seed, tol, block_rows, calls_model)

    def run(self, rows: Table, loss: Loss, **options: Any) -> Attribution:
        if self.calls_model:
            budget = np.inf if self.budget == UNLIMITED else self.budget
            warn_if_long(self.games, rows, options.get("n_jobs"), budget, self.method.quantity)
        return super().run(rows, loss, **options)

    def explain(self, rows: Table, loss: Loss) -> Attribution:
        outputs = self.games(rows)
        loss.check_outputs(np.r_[outputs.full, outputs.base])
        by_replicate = self.of_mean and outputs.replicates is not None
        if by_replicate:
            game = through_loss_of_replicates(outputs, loss)
        else:
            game = through_loss(as_one_part(outputs) if self.of_mean else outputs, loss)
        found = solve(game, self.method, budget=self.budget, seed=self.seed, tol=self.tol)
        values, errors, converged = found
        if by_replicate:
            values, *variances = split_replicates(through_loss(outputs, loss), found)
            errors = None if errors is None else np.sqrt(sum(variances))
        spent = game.spent if self.calls_model else None
        return Attribution(values, game.full[:, :1], errors, game.base[:, :1], spent, converged)


@dataclass
class WalkedLoss(LossEngine):
    """Averages the draws of :mod:`skshapley.loss.games`."""

    games: GameFactory
    budget: int
    seed: int
    tol: float | None
    block_rows: int
    calls_model: bool = True

    def explain(self, rows: Table, loss: Loss) -> Attribution:
        game = self.games(rows)
        loss.check_outputs(np.r_[game.full, game.base])
        values, errors = np.zeros((2, game.n_games, game.n_players, 1))
        for games, players, batch in game.without_inactive():
            if batch.n_players:
                found = self._solve(batch, loss)
                values[games[:, None], players, 0] = found.values
                errors[games[:, None], players, 0] = found.std_errors
        full, base = loss(game.full)[:, None], loss(game.base)[:, None]
        converged = None if self.tol is None else errors.max(axis=(1, 2)) <= self.tol
        spent = game.spent if self.calls_model else None
        return Attribution(values, full, errors, base, spent, converged)

    def _solve(self, game: Game, loss: Loss) -> Estimate:
        """Draw in stages of doubling size, in the games that are still above ``tol``."""
        sampler = LossSampler.within(
            game, loss, self.budget - 1, isinstance(self.games, ReferenceGames)
        )
        cost, rng = draw_cost(game, sampler.m), np.random.default_rng(self.seed)
        check_budget(self.budget, 1 + 2 * cost, game.n_players)
        most = (self.budget - 1) // cost
        totals = loss(game.full, game.ids) - loss(game.base, game.ids)
        values, errors = np.zeros((2, game.n_games, game.n_players))
        running, draws = np.arange(game.n_games), np.empty((game.n_games, 0, game.n_players, 2))
        for n_draws in stage_sizes(most if self.tol is None else _FIRST_DRAWS, most):
            draws = np.concatenate([draws, sampler.draw(game.take(running), n_draws, rng)], axis=1)
            values[running], errors[running] = _average(draws, totals[running])
            late = errors[running].max(axis=1) > (self.tol or 0)
            running, draws = running[late], draws[late]
            if not len(running):
                break
        if game.n_players > 1:
            full = loss(game.full, game.ids)[:, None]
            errors = never_zero(errors[..., None], values[..., None], full, most * cost)[..., 0]
        return Estimate(values, errors)


def _average(draws: Array, totals: Array) -> tuple[Array, Array]:
    """Values and standard errors ``(g, d)`` from draws ``(g, n, d, 2)``, once each adds up."""
    n_draws, gaps = draws.shape[1], -draws.sum(axis=2)
    gaps[..., 0] += totals[:, None]
    draws = draws + player_shares(draws[..., 0].var(axis=1))[:, None, :, None] * gaps[:, :, None]
    means, variances = draws.mean(axis=1), draws.var(axis=1, ddof=1) / n_draws
    # Contributions to a loss have heavy tails, so a draw counts half.
    return means[..., 0], with_bias(means, variances * student_factor(max(1, (n_draws - 1) / 2)))


def loss_of_mean(
    problem: Problem, games: GameFactory, loss: Loss, method: Method, budget: int, tol: float | None
) -> LossEngine:
    """The better way to spend a budget: few coalitions in every part, or many in a few."""
    d, n_parts = len(problem.players), len(games.weights)
    coalitions, whole = (budget - 1) // (n_parts * games.cost), all_coalitions(d)
    is_rough, fewest = loss.is_rough(games.empty), int(min(4 * d, whole))
    enough = fewest if is_rough else min(_WHOLE_FROM * d, whole)
    # The walks draw orders uniformly, which gives Shapley values and no others.
    if n_parts <= 2 or coalitions >= enough or method.quantity.name != SHAPLEY.name:
        return SolvedLoss.of(problem, games, True, method, budget, tol)
    if is_rough:
        warn_of_bias(loss, 1 + fewest * n_parts * games.cost)
    return WalkedLoss(games, budget, problem.seed, tol, rows_per_block(problem, budget // 16))


def warn_of_bias(loss: Loss, budget: int) -> None:
    """Say that a rough loss is about to be sampled, and what budget would avoid that."""
    warnings.warn(
        f"The {loss.name} jumps, or most of the model's probabilities are exactly 0 or 1, so "
        "sampling the background biases the values, perhaps by more than their standard errors. "
        f"Set budget to at least {budget}, which uses the whole background, or use "
        "loss='squared_error'.",
        UserWarning,
        stacklevel=5,
    )


# Losses of a model that is read: in closed form, or on the exact means of its coalitions.


# What a row gets unless a budget is given. Games are enumerated within these.
_MOST_STEPS = 1 << 25
_MOST_COALITIONS = 1 << 14
_WIDE = 128  # players, from which an additive game is walked


@dataclass
class QuadraticLoss(LossEngine):
    """The squared error of a model without interactions, in closed form.

    With ordinary values ``a``, the game ``(y - v(S))**2`` has only pairwise interactions, which
    gives ``-a * (2 * y - v(none) - f(x))``. The mean of the losses adds the variance of the absent
    terms, of which each player removes its covariance with the output.
    """

    engine: Engine
    covariances: Array  # (n_players, n_outputs); zeros for the loss of the mean
    block_rows: int

    def explain(self, rows: Table, loss: Loss) -> Attribution:
        found, base = self.engine.run(rows), self.engine.base_value
        factors = base + found.predictions - 2 * loss.labels
        values = (found.values * factors[:, None] - self.covariances).mean(axis=2, keepdims=True)
        base_values = loss(np.tile(base, (len(rows), 1))) + self.covariances.sum(axis=0).mean()
        ends = loss(found.predictions)[:, None], base_values[:, None]
        return Attribution(values + 0.0, ends[0], np.zeros_like(values), ends[1])


def term_covariances(engine: Engine, references: Table, weights: Array) -> Array:
    """The covariance of each player's term with the output, over the reference rows."""
    total = np.zeros(1)
    for block in row_blocks(len(references), engine.block_rows):
        values = engine.explain(references.take(block)).values
        total = total + np.einsum("b,bdk,bk->dk", weights[block], values, values.sum(axis=1))
    return total


def loss_on_means(problem: Problem, means: MeanGames, budget: int | None) -> LossEngine:
    """The engine that spends at most ``budget`` exact coalitions on each row."""
    d = means.n_players
    if isinstance(means, AdditiveGames) and d >= _WIDE:
        budget = budget or max(_MOST_COALITIONS, 64 * d)
        block_rows = rows_per_block(problem, budget)
        return WalkedLoss(means, budget, problem.seed, None, block_rows, calls_model=False)
    if budget is None:
        budget = max(min(_MOST_STEPS // means.steps, _MOST_COALITIONS), 256, 8 * d)
        budget = budget if d < budget.bit_length() else min(budget, max(2048, 32 * d))
    return SolvedLoss.of(problem, means, True, kernel_method("fixed"), budget, calls_model=False)
