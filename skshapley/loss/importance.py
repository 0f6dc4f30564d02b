"""SAGE values (Covert, Lundberg and Lee, 2020): the mean over rows of their losses' values.

Rows take turns at the draws of :mod:`skshapley.loss.games`, in teams that share a draw.
A team mixes rows that the model over- and underestimates. An unusual sample of the background then
raises the loss of some and lowers that of others, so that much of its noise cancels.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skshapley.engines.base import Engine
from skshapley.games.exact import all_coalitions
from skshapley.games.game import Game
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import check_budget
from skshapley.games.sampling.error_bars import never_zero
from skshapley.games.sampling.monte_carlo import player_shares, stage_sizes, student_factor
from skshapley.loss.functions import Loss
from skshapley.loss.games import LossSampler, as_one_part, draw_cost, with_bias
from skshapley.loss.rows import LossEngine, QuadraticLoss, SolvedLoss, warn_of_bias
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables.base import PROBE_ROWS
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array

StoppingRule: TypeAlias = Callable[[Array, Array], bool]  # of the values and standard errors

_TEAM_ROWS = 8
_ENOUGH_DRAWS = 64  # teams shrink until there are this many draws, and a first stage has as many
_REPEAT_EVERY = 8  # one team in so many draws twice at once, which shows the noise within teams
_GROWTH = 1.25  # from stage to stage


class Overall(NamedTuple):
    """Mean values, and their errors from sampling and from the choice of rows."""

    values: Array
    std_errors: Array
    row_errors: Array
    base_loss: float
    loss: float
    n_evaluations: int


def row_errors(spreads: Array, shares: Array, weights: Array, noise: Any = 0) -> Array:
    """The standard error of a mean over all rows, which have these ``weights``.

    ``spreads`` is the mean squared deviation of some rows' values, weighted by their ``shares``.
    """
    if len(shares) < 2:
        return np.full(len(spreads), np.nan)
    variances = spreads / (1 - shares @ shares)
    # Noise that seems to be nearly all of the spread has probably been overestimated.
    return np.sqrt(np.maximum(variances - noise, variances / 4) * (weights @ weights))


@dataclass
class _Team:
    rows: Array
    weight: float
    draws: list[Array] = field(default_factory=list)  # each (n_players, 2), of the team's mean
    sums: Any = 0  # (n_rows, n_players) of each row's own draws
    squares: Any = 0

    def add(self, draws: Array, weights: Array) -> None:
        self.draws += list(np.tensordot(weights[self.rows] / self.weight, draws, 1))
        self.sums = self.sums + draws[..., 0].sum(axis=1)
        self.squares = self.squares + (draws[..., 0] ** 2).sum(axis=1)


def sample_overall(
    game: Game,
    weights: Array,
    sampler: LossSampler,
    *,
    budget: int,
    is_precise: StoppingRule | None,
    seed: int,
    **options: Any,
) -> Overall:
    """Spend at most ``budget`` model rows; less, once ``is_precise(values, std_errors)``.

    ``options`` are those of ``run_tasks``.
    """
    cost, loss, rng = draw_cost(game, sampler.m), sampler.loss, np.random.default_rng(seed)
    size = int(np.clip(min(budget // cost // _ENOUGH_DRAWS, game.n_games // 2), 1, _TEAM_ROWS))
    teams = [_Team(rows, weights[rows].sum()) for rows in _form_teams(game, sampler, size, rng)]
    most = budget // (cost * max(len(team.rows) for team in teams))
    ends = float(weights @ loss(game.base)), float(weights @ loss(game.full))

    def draw(task: tuple[int, int, int]) -> Array:
        team, count, stage = task
        own = np.random.default_rng([seed, team, stage])
        return sampler.draw(game.take(teams[team].rows), count, own)

    counts, sizes = np.zeros(len(teams), dtype=np.intp), [most]
    if is_precise is not None and most > _ENOUGH_DRAWS:
        later = stage_sizes(_ENOUGH_DRAWS // 4, most - _ENOUGH_DRAWS, growth=_GROWTH)
        sizes = [_ENOUGH_DRAWS, *later]
    for made in np.cumsum(sizes).tolist():
        owed = _turns(len(teams), made) - counts
        tasks = [(int(team), int(owed[team]), made) for team in np.flatnonzero(owed)]
        for task, draws in zip(tasks, run_tasks(draw, tasks, len(tasks), **options), strict=True):
            teams[task[0]].add(draws, weights)
        counts += owed
        seen = [team for team in teams if team.draws]
        values, errors = _combine(seen, len(teams), ends[1] - ends[0])
        if is_precise is not None and is_precise(values, errors):
            break
    spent = cost * sum(len(team.draws) * len(team.rows) for team in seen)
    errors = never_zero(errors[None, :, None], values[None, :, None], np.c_[ends[1]], spent)
    return Overall(values, errors.ravel(), _row_errors(seen, weights), *ends, spent)


def _form_teams(
    game: Game, sampler: LossSampler, size: int, rng: np.random.Generator
) -> list[Array]:
    """Teams in random order, each with one row from every band of the rows' residuals."""
    scores = game.full - game.base
    direction = np.linalg.eigh(scores.T @ scores)[1][:, -1]  # in which the outputs vary most
    nudge = 1e-3 * (scores @ direction).std() * direction
    middle = (game.full + game.base) / 2
    slopes = sampler.loss(middle + nudge) - sampler.loss(middle)
    order, n_teams = np.argsort(slopes, kind="stable"), -(-game.n_games // size)
    bands = [rng.permutation(order[at : at + n_teams]) for at in range(0, len(order), n_teams)]
    dealt = np.concatenate(bands)
    return [dealt[team::n_teams] for team in rng.permutation(n_teams)]


def _turns(n_teams: int, n_draws: int) -> Array:
    """How many of the first ``n_draws`` draws fall to each team."""
    teams = np.arange(n_teams)
    repeats = teams % _REPEAT_EVERY == 0
    if n_draws < 2 * n_teams:
        turns = np.r_[np.repeat(teams, 1 + repeats), teams[~repeats]]
        return np.bincount(turns[:n_draws], minlength=n_teams)
    return n_draws // n_teams + (teams < n_draws % n_teams)


def _combine(seen: list[_Team], n_teams: int, total: float) -> tuple[Array, Array]:
    """Values that add up to the total, and their standard errors."""
    counts = np.array([len(team.draws) for team in seen])
    shares = np.array([team.weight for team in seen])
    shares, fraction = shares / shares.sum(), len(seen) / n_teams
    means = np.array([np.mean(team.draws, axis=0) for team in seen])
    mean = np.tensordot(shares, means, 1)

    # The estimate's error is a sum of independent terms, which these deviations stand for.
    factors = fraction * shares**2 / counts
    repeated = np.flatnonzero(counts > 1)
    factors *= factors.sum() / factors[repeated].sum() / np.maximum(counts - 1, 1)
    terms = [np.sqrt(factors[t]) * (np.array(seen[t].draws) - means[t]) for t in repeated]
    if fraction < 1:
        between = shares * np.sqrt((1 - fraction) * len(seen) / (len(seen) - 1))
        terms.append(between[:, None, None] * (means - mean))
    deviations = np.concatenate(terms)

    gaps = player_shares((deviations[..., 0] ** 2).sum(axis=0)[None]).T
    mean += gaps * ([total, 0] - mean.sum(axis=0))
    squares = (deviations - gaps * deviations.sum(axis=1, keepdims=True)) ** 2
    variances = squares.sum(axis=0)
    # Satterthwaite's degrees of freedom, which are few where a few large terms dominate.
    weights = np.divide(squares, variances, out=np.zeros_like(squares), where=variances > 0)
    freedom = np.minimum(3 / np.maximum((weights**2).sum(axis=0), 1e-9), len(squares) / 2)
    return mean[:, 0], with_bias(mean, variances * student_factor(freedom))


def _row_errors(seen: list[_Team], weights: Array) -> Array:
    rows = np.concatenate([team.rows for team in seen])
    counts = np.concatenate([np.full(len(team.rows), len(team.draws)) for team in seen])[:, None]
    means = np.concatenate([team.sums for team in seen]) / counts
    spreads = np.concatenate([team.squares for team in seen]) - counts * means**2
    within = spreads.sum(axis=0) / (counts - 1).sum()
    shares = weights[rows] / weights[rows].sum()
    between = shares @ (means - shares @ means) ** 2
    return row_errors(between, shares, weights, within * np.mean(1 / counts))


# The mean values of the background's own losses: exact if the budget allows, else sampled.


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
        sampler = LossSampler.within(game, loss, spare, isinstance(games, ReferenceGames))
        fewest = int(min(_FEWEST_DRAWS * draw_cost(game, sampler.m), n * per_row))
        check_budget(overhead + spare, overhead + fewest, d)
        options |= {"budget": spare, "is_precise": is_precise, "seed": problem.seed}
        found = sample_overall(game, problem.weights, sampler, **options)
    return found if means is None else found._replace(n_evaluations=0)


def _exactly(problem: Problem, engine: LossEngine, loss: Loss, options: dict[str, Any]) -> Overall:
    rows, weights, d = problem.background, problem.weights, len(problem.players)
    (means, squares, sampled), ends, spent = np.zeros((3, d)), np.zeros(2), 0
    for block in row_blocks(len(rows), max(1, _VALUES_PER_BLOCK // d)):
        found = engine.run(rows.take(block), loss.take(block), description="SAGE", **options)
        means += weights[block] @ found.values[..., 0]
        squares += weights[block] @ found.values[..., 0] ** 2
        if found.std_errors is not None:  # Rows share a removal's draws, so this is a bound.
            sampled += weights[block] @ found.std_errors[..., 0]
        ends += weights[block] @ np.c_[found.base_values, found.predictions]
        spent += 0 if found.n_evaluations is None else int((found.n_evaluations - 1).sum())
    errors = row_errors(squares - means**2, weights, weights)
    return Overall(means, sampled, errors, float(ends[0]), float(ends[1]), spent)
