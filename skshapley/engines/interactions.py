"""The engine of sampled pairwise interactions."""

from dataclasses import replace
from functools import partial

import numpy as np

from skshapley.engines.base import Attribution, Engine
from skshapley.engines.games import GameEngine
from skshapley.games.game import Estimate, Game, Solver
from skshapley.games.interactions.sampled import check_players
from skshapley.tables import Table


class SampledInteractions(Engine):
    """Runs the engine of an ``interaction_method``, and takes its two layers apart."""

    def __init__(self, layered: GameEngine) -> None:
        self.layered = replace(layered, solver=partial(_checked, layered.solver))
        self.base_value, self.block_rows = layered.base_value, layered.block_rows

    def explain(self, rows: Table) -> Attribution:
        found = self.layered.explain(rows)
        assert found.std_errors is not None
        std_errors, of_sums = np.split(found.std_errors, 2, axis=3)
        return found._replace(
            values=np.split(found.values, 2, axis=3)[0].copy(),
            std_errors=std_errors.copy(),
            shapley_std_errors=of_sums.sum(axis=2),
        )


def _checked(solver: Solver, game: Game) -> Estimate:
    check_players(int(game.active.sum(axis=1).max()))
    return solver(game)
