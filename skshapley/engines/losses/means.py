"""Losses of a model that is read: in closed form, or on the exact means of its coalitions."""

from dataclasses import dataclass

import numpy as np

from skshapley.engines.base import Attribution, Engine, MeanGames
from skshapley.engines.games import rows_per_block
from skshapley.engines.losses.loss import Loss
from skshapley.engines.losses.rows import LossEngine, SolvedLoss, WalkedLoss
from skshapley.engines.members import AdditiveGames
from skshapley.games.regression.kernel import kernel_method
from skshapley.models.problem import Problem
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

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
