"""The mean values of the background's own losses: exact if the budget allows, else sampled."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skshapley.engines.base import Engine
from skshapley.engines.losses.games import as_one_part
from skshapley.engines.losses.loss import Loss
from skshapley.engines.losses.means import QuadraticLoss
from skshapley.engines.losses.overall import Overall, StoppingRule, row_errors, sample_overall
from skshapley.engines.losses.rows import LossEngine, SolvedLoss, warn_of_bias
from skshapley.engines.losses.walks import Walker, draw_cost
from skshapley.games.quantities import all_coalitions
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import check_budget
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables.base import PROBE_ROWS
from skshapley.utils.parallel import row_blocks

_MOST_MODEL_ROWS = 1 << 23  # of an automatic budget
_MOST_STEPS = 1 << 33  # cells of those rows, or additions where the model is read
_VALUES_PER_BLOCK = 1 << 22
_PROBES = 12  # more than choosing an explainer makes
_FEWEST_DRAWS = 4
_ROUGH_DRAWS = 32  # the fewest for which a rough loss gets the whole background
_FEW_PARTS = 16  # all of which cost no more than a sample


def solve_overall(
    problem: Problem,
    engine: Engine,
    called_games: Callable[[], GameFactory],
    loss: Loss,
    budget: int | None,
    is_precise: StoppingRule | None,
    **options: Any,
) -> Overall:
    """``engine`` explains the problem's outputs; ``options`` are those of ``run_tasks``."""
    n, d = len(problem.background), len(problem.players)
    engine = engine.confirmed(problem.background)
    if engine.is_additive and loss.is_quadratic:
        closed = QuadraticLoss(engine, np.zeros((d, 1)), engine.block_rows)
        return _exactly(problem, closed, loss, options)
    means = engine.mean_games(d)
    games = called_games() if means is None else means
    if means is None:
        # Besides coalitions, the model sees the rows as such and as the background, and is probed.
        overhead = 2 * n + len(games.weights) + _PROBES * min(n, PROBE_ROWS)
        usual = min(_MOST_MODEL_ROWS, _MOST_STEPS // problem.background.n_columns)
        spare = usual if budget is None else budget - overhead
    else:
        overhead = 0
        spare = budget or int(np.clip(_MOST_STEPS // means.steps, 256 * d, _MOST_MODEL_ROWS))

    per_row = all_coalitions(d) * len(games.weights) * games.cost
    if n * per_row <= spare:
        whole = SolvedLoss.of(problem, games, True, kernel_method(), int(per_row) + 1)
        found = _exactly(problem, whole, loss, options)
    else:
        game = games(problem.background)
        loss.check_outputs(game.full)
        in_whole = draw_cost(game, game.n_parts)
        is_rough = game.n_parts > 1 and loss.is_rough(games.empty)
        if (is_rough or game.n_parts <= _FEW_PARTS) and spare >= _ROUGH_DRAWS * in_whole:
            game = as_one_part(game)
        elif is_rough:
            warn_of_bias(loss, overhead + _ROUGH_DRAWS * in_whole)
        walker = Walker.within(game, loss, spare, isinstance(games, ReferenceGames))
        fewest = int(min(_FEWEST_DRAWS * draw_cost(game, walker.m), n * per_row))
        check_budget(overhead + spare, overhead + fewest, d)
        options |= {"budget": spare, "is_precise": is_precise, "seed": problem.seed}
        found = sample_overall(game, problem.weights, walker, **options)
    return found if means is None else found._replace(n_evaluations=0)


def _exactly(problem: Problem, engine: LossEngine, loss: Loss, options: dict[str, Any]) -> Overall:
    rows, weights, d = problem.background, problem.weights, len(problem.players)
    (means, squares), ends, spent = np.zeros((2, d)), np.zeros(2), 0
    for block in row_blocks(len(rows), max(1, _VALUES_PER_BLOCK // d)):
        found = engine.run(rows.take(block), loss.take(block), description="SAGE", **options)
        means += weights[block] @ found.values[..., 0]
        squares += weights[block] @ found.values[..., 0] ** 2
        ends += weights[block] @ np.c_[found.base_values, found.predictions]
        spent += 0 if found.n_evaluations is None else int((found.n_evaluations - 1).sum())
    errors = row_errors(squares - means**2, weights, weights)
    return Overall(means, np.zeros(d), errors, float(ends[0]), float(ends[1]), spent)
