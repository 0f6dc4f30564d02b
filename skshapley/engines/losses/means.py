"""Games whose coalitions have their exact mean over the background, at no cost in model rows."""

from dataclasses import dataclass, replace

import numpy as np

from skshapley.engines.base import Attribution, Engine
from skshapley.engines.losses.games import AdditiveGame
from skshapley.engines.losses.loss import Loss
from skshapley.engines.losses.rows import LossEngine
from skshapley.engines.members import MembersEngine
from skshapley.games.game import Game
from skshapley.removal.base import GameFactory
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array


class MeanGames(GameFactory):
    """Games of one part that read the model instead of calling it."""

    def __init__(self, base_value: Array, n_players: int, steps: int) -> None:
        self.weights, self.empty, self.n_players = np.ones(1), base_value[None], n_players
        self.steps = steps  # about how many additions one coalition takes


class AdditiveGames(MeanGames):
    """For a model without interactions, a coalition adds its members' values to the base value."""

    def __init__(self, engine: Engine, n_players: int) -> None:
        super().__init__(engine.base_value, n_players, n_players * len(engine.base_value))
        self.engine = engine

    def __call__(self, rows: Table) -> Game:
        found = self.engine.run(rows)

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            return self.empty + masks.astype(np.float64) @ found.values[games]

        game = AdditiveGame.of(
            worth,
            n_players=self.n_players,
            full=found.predictions,
            empty=self.empty,
            active=np.count_nonzero(found.values, axis=2) > 0,
        )
        return replace(game, terms=found.values)


class SummedGames(MeanGames):
    """The games of a sum of members, checked against the model's own output."""

    def __init__(self, engine: MembersEngine, members: list[MeanGames]) -> None:
        steps = sum(member.steps for member in members)
        super().__init__(engine.base_value, members[0].n_players, steps)
        self.engine, self.members = engine, members

    def __call__(self, rows: Table) -> Game:
        games, offset = [member(rows) for member in self.members], self.engine.offset
        full = offset + sum(game.full for game in games)
        self.engine.verify(rows, Attribution(np.empty(0), full))

        def worth(ids: Array, parts: Array, masks: Array) -> Array:
            return offset + sum(game.worth(ids, parts, masks) for game in games)

        active = np.logical_or.reduce([game.active for game in games])
        return Game.of(worth, n_players=self.n_players, full=full, empty=self.empty, active=active)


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
