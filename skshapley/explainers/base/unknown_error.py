"""Samplers whose error their own samples cannot show."""

from dataclasses import replace
from functools import partial
from typing import cast

from skshapley.engines.base import Engine
from skshapley.engines.games import GameEngine
from skshapley.games.game import Estimate, Game, Solver


def without_std_errors(engine: Engine) -> GameEngine:
    """The same engine, reporting no standard errors even for rows that it enumerates."""
    engine = cast(GameEngine, engine)
    return replace(engine, solver=partial(_values_only, engine.solver))


def _values_only(solver: Solver, game: Game) -> Estimate:
    return Estimate(solver(game).values, None)
