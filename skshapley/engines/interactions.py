"""The engine of sampled pairwise interactions."""

from dataclasses import fields, replace
from functools import partial
from typing import Self

import numpy as np

from skshapley.engines.base import Attribution
from skshapley.engines.games import GameEngine, rows_per_block
from skshapley.games.game import Estimate, Game, Solver
from skshapley.games.interactions.sampled import check_players
from skshapley.models.problem import Problem
from skshapley.tables import Table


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
