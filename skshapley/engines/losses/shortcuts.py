"""Finding exact means behind the engine of a linear or tree explainer."""

from skshapley.engines.base import Engine
from skshapley.engines.games import GameEngine
from skshapley.engines.linear.engine import LinearEngine
from skshapley.engines.losses.means import AdditiveGames, MeanGames


def is_additive(engine: Engine) -> bool:
    """Whether a coalition is worth the base value plus this engine's values of its members."""
    return type(engine) is LinearEngine and engine.conditioning is None


def exact_means(engine: Engine, n_players: int) -> MeanGames | None:
    """The games that this engine solves, without calls of the model; None if there are none."""
    if is_additive(engine):
        return AdditiveGames(engine, n_players)
    if isinstance(engine, GameEngine | LinearEngine):
        return None

    from skshapley.engines.losses.trees import TreeGames, has_small_tables
    from skshapley.engines.trees import TreeEngine

    if type(engine) is TreeEngine and has_small_tables(engine.forest):
        return TreeGames(engine)
    return None
