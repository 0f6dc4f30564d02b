"""Finding exact means behind the engine of a linear or tree explainer."""

from skshapley.engines.base import Engine
from skshapley.engines.games import rows_per_block
from skshapley.engines.linear.engine import LinearEngine
from skshapley.engines.losses.means import AdditiveGames, MeanGames, SummedGames
from skshapley.engines.losses.rows import LossEngine, SolvedLoss, WalkedLoss
from skshapley.engines.members import MembersEngine
from skshapley.engines.reading import ReadingEngine
from skshapley.games.regression.kernel import kernel_method
from skshapley.models.problem import Problem
from skshapley.tables import Table

# What a row gets unless a budget is given. Games are enumerated within these.
_MOST_STEPS = 1 << 25
_MOST_COALITIONS = 1 << 14
_WIDE = 128  # players, from which an additive game is walked


def confirmed(engine: Engine, rows: Table) -> Engine:
    """The engine behind a reading of the model, once these rows have confirmed that reading."""
    if not isinstance(engine, ReadingEngine):
        return engine
    if not engine.is_stock:  # then explaining them also tests the model on mixed rows
        engine.run(rows)
    return engine.confirmed(rows)


def is_additive(engine: Engine) -> bool:
    """Whether a coalition is worth the base value plus this engine's values of its members."""
    if isinstance(engine, MembersEngine):
        return all(map(is_additive, engine.parts))
    return isinstance(engine, LinearEngine) and engine.is_quick and engine.conditioning is None


def exact_means(engine: Engine, n_players: int) -> MeanGames | None:
    """The games that this engine solves, without calls of the model; None if there are none."""
    if is_additive(engine):
        return AdditiveGames(engine, n_players)
    if not isinstance(engine, MembersEngine):
        return None

    from skshapley.engines.losses.trees import TreeGames, has_small_tables
    from skshapley.engines.trees.engine import TreeEngine

    members: list[MeanGames] = []
    for part in engine.parts:
        if is_additive(part):
            members.append(AdditiveGames(part, n_players))
        elif type(part) is TreeEngine and part.is_exact and has_small_tables(part.forest):
            members.append(TreeGames(part))
        else:
            return None
    return SummedGames(engine, members)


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
