"""Spreading a sampler's draws over the parts of a game, however many parts there are.

A sampler supplies one thing: a *draw*, an unbiased estimate of the values of a single part::

    def draw(game, parts, rng):
        # Evaluate ``coalitions(game.n_players)`` coalitions in each of ``parts`` (which may
        # repeat) with ``game.evaluate``. Randomness comes from ``rng`` alone and is common to the
        # games of the batch. All players are active, and there are at least two.
        return Draws(values)  # (n_games, len(parts), n_players, n_outputs)


    method = averaged(draw, coalitions=lambda d: 2 * d, efficient=False)
    estimate = solve(game, method, budget=budget, seed=seed, tol=tol)  # from budget.py

The rest happens here. If there are enough draws, every part gets some, in proportion to its weight.
If not, parts are sampled along ``game.predictions`` and the draws are regressed on ``game.ranks``,
whose distribution over all parts is known. The standard errors count both the noise of the draws
and the choice of parts. A sampler that is not a mean of equal draws writes its own
:class:`Method`, and may still use :func:`allocate` and :func:`combine`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from skshapley.games.game import Estimate, Game
from skshapley.games.sampling.allocation import Allocation, allocate
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.control_variate import calibrated_mean
from skshapley.games.sampling.error_bars import FITTED, Spread, VarianceInflation, variances
from skshapley.games.sampling.monte_carlo import TINY, player_shares, student_factor
from skshapley.utils.typing import Array

_MASK_CELLS = 1 << 23
_DRAW_CELLS = 1 << 22
_LEAST_LOUDNESS = 0.1  # a guard, not fitted: hints may scale the repeats' noise up to elevenfold


class Draws(NamedTuple):
    """Independent estimates, each of one part: arrays ``(n_games, n_draws, n_players, k)``."""

    values: Array
    # A rough guess of each value's variance. Its scale is corrected by the repeated draws.
    hints: Array | None = None
    n_samples: int = 1  # contributions, or antithetic pairs, of which each value is the mean
    are_joint: bool = False  # whether all players join the same few coalitions


Draw: TypeAlias = Callable[[Game, Array, np.random.Generator], Draws]
_Finish: TypeAlias = Callable[[Game, Allocation, Draws], Estimate]


def averaged(
    draw: Draw,
    *,
    coalitions: Callable[[int], int],
    efficient: bool,
    has_hints: bool = False,
    inflation: VarianceInflation = FITTED,
) -> Method:
    """The method that averages draws of ``coalitions(n_players)`` evaluations each.

    ``efficient`` says that each draw sums to its part's total; the estimate then sums to the
    total over all parts. Telling the error takes two draws, or one with hints in a one-part game.
    """
    finish = partial(combine, efficient=efficient, inflation=inflation)
    return Method(
        partial(_average, draw, coalitions, finish), partial(_fewest, coalitions, has_hints)
    )


def _fewest(coalitions: Callable[[int], int], has_hints: bool, d: int, n_parts: int) -> int:
    return coalitions(d) * (1 if has_hints and n_parts == 1 else 2)


def _average(
    draw: Draw, cost: Callable[[int], int], finish: _Finish, game: Game, coalitions: int, seed: int
) -> Estimate:
    rng, each = np.random.default_rng(seed), cost(game.n_players)
    n_draws = coalitions // each
    # A huge budget is spent in independent rounds, so that its draws are never all held at once.
    n_rounds = int(np.clip(-(-n_draws * game.n_players // _DRAW_CELLS), 1, max(1, n_draws // 64)))
    values, squares = np.zeros((2, game.n_games, game.n_players, game.n_outputs))
    for _ in range(n_rounds):
        found = _round(draw, each, finish, game, n_draws // n_rounds, rng)
        assert found.std_errors is not None
        values += found.values / n_rounds
        squares += (found.std_errors / n_rounds) ** 2
    return Estimate(values, np.sqrt(squares))


def _round(
    draw: Draw, each: int, finish: _Finish, game: Game, n_draws: int, rng: np.random.Generator
) -> Estimate:
    plan = allocate(game, n_draws, rng)
    parts, step = plan.part_of_draw, draws_per_call(each, game.n_players)
    pieces = [draw(game, parts[at : at + step], rng) for at in range(0, len(parts), step)]
    values, hints = [piece.values for piece in pieces], [piece.hints for piece in pieces]
    hinted = None if hints[0] is None else np.hstack([h for h in hints if h is not None])
    return finish(game, plan, pieces[0]._replace(values=np.hstack(values), hints=hinted))


def draws_per_call(coalitions: int, n_players: int) -> int:
    """How many draws' masks to hold at once. It ignores the batch, and so does the randomness."""
    return max(1, _MASK_CELLS // (coalitions * n_players))


def combine(
    game: Game,
    plan: Allocation,
    draws: Draws,
    *,
    efficient: bool,
    inflation: VarianceInflation = FITTED,
) -> Estimate:
    """Turn the draws of ``plan.part_of_draw`` into values and standard errors."""
    means = _per_part(draws.values, plan)
    sampled = plan.chances < 1
    values = _weighted(plan.shares[~sampled], means[:, ~sampled])
    between = np.zeros_like(values)
    if sampled.any():
        weights = game.weights.copy()
        weights[plan.parts[~sampled]] = 0
        share = plan.shares[sampled].sum()
        mean, errors = calibrated_mean(
            game, weights, plan.parts[sampled], plan.shares[sampled] / share, means[:, sampled]
        )
        values += share * mean
        errors *= share * np.sqrt(1 - plan.chances[sampled])[:, None, None]
        if efficient:
            gap_shares = _gap_shares(errors, values)
            values += gap_shares * (game.full - game.base - values.sum(axis=1))[:, None]
            errors -= gap_shares[:, None] * errors.sum(axis=2, keepdims=True)
        between = _variance_of_sum(errors, plan.strata[sampled])
    within = _noise_within_parts(plan, draws, means)
    n_samples = int(plan.counts.sum()) * draws.n_samples
    spread = Spread(values, between, *within, n_samples, draws.are_joint, _dominance(draws, plan))
    return Estimate(values, np.sqrt(variances(spread, inflation)))


def _variance_of_sum(errors: Array, strata: Array) -> Array:
    """From the differences between neighbours: an evenly spread sample does not suffer a trend."""
    n = errors.shape[1]
    if n == 1:
        return errors[:, 0] ** 2 * student_factor(1)
    squares = np.diff(errors, axis=1) ** 2 * n / (n - 1) / 2
    _, starts, counts = np.unique(strata[1:], return_index=True, return_counts=True)
    if len(starts) == 1:
        return squares.sum(axis=1) * student_factor(n - 1)
    # Satterthwaite's degrees of freedom, which are few where a rare level makes most of the noise.
    # Neighbours share their differences, so each counts half.
    sums = np.add.reduceat(squares, starts, axis=1)
    freedom = 1 / _weighted(1 / np.maximum((counts - 1) / 2, 1), player_shares(sums) ** 2)
    return sums.sum(axis=1) * student_factor(freedom)


def _dominance(draws: Draws, plan: Allocation) -> Array:
    """The sum of the draws' squared shares of the noise, beyond what light tails would give."""
    shares = np.repeat(plan.shares / plan.counts, plan.counts)
    deviations = draws.values - _weighted(shares, draws.values)[:, None]
    by_draw = player_shares(np.einsum("p,gpdk,gpdk->gpk", shares**2, deviations, deviations))
    return np.maximum((by_draw**2).sum(axis=1, keepdims=True) - 4 / len(shares), 0)


def _per_part(per_draw: Array, plan: Allocation) -> Array:
    starts = np.cumsum(plan.counts) - plan.counts
    return np.add.reduceat(per_draw, starts, axis=1) / plan.counts[:, None, None]


def _weighted(weights: Array, per_part: Array) -> Array:
    return np.einsum("p,gpdk->gdk", weights, per_part)


def _noise_within_parts(plan: Allocation, draws: Draws, means: Array) -> tuple[Array, Array, float]:
    """The fields ``seen``, ``hinted`` and ``freedom`` of :class:`Spread`."""
    factors = plan.shares**2 * plan.chances / plan.counts
    hints = _guessed_hints(draws.values, plan) if draws.hints is None else draws.hints
    hints = _per_part(hints, plan)
    hinted, repeated = _weighted(factors, hints), factors * (plan.counts > 1)
    if not repeated.any():
        return hinted, hinted, 0
    repeated *= factors.sum() / repeated.sum()  # the repeated parts stand for all
    spare = np.maximum(plan.counts - 1, 1)
    squares = _per_part((draws.values - np.repeat(means, plan.counts, axis=1)) ** 2, plan)
    seen = _weighted(repeated * plan.counts / spare, squares)
    # They may be quieter or louder than the rest, which their hints tell.
    own, all_parts = (h.sum(axis=1, keepdims=True) for h in (_weighted(repeated, hints), hinted))
    seen *= (1 + _LEAST_LOUDNESS) / (_LEAST_LOUDNESS + (own + TINY) / (all_parts + TINY))
    return seen, hinted, repeated.sum() ** 2 / (repeated**2 / spare).sum()


def _guessed_hints(values: Array, plan: Allocation) -> Array:
    """Noise is taken to be large in the players that vary, and in the draws that stand out."""
    shares = np.repeat(plan.shares / plan.counts, plan.counts)
    squares = (values - _weighted(shares, values)[:, None]) ** 2
    by_draw = squares.sum(axis=2, keepdims=True)
    by_draw /= by_draw.mean(axis=1, keepdims=True) + TINY
    return squares.mean(axis=1, keepdims=True) * by_draw


def _gap_shares(errors: Array, values: Array) -> Array:
    """Each player's share of what the sampled parts' total misses; 0 for a player without effect.

    It is the regression of the player's errors on their sum. That is noisy with few parts, and so
    is drawn towards the player's share of the variance.
    """
    totals, squares = errors.sum(axis=2, keepdims=True), (errors**2).sum(axis=1)
    claims = (errors * totals).sum(axis=1) + squares * (errors.shape[2] / errors.shape[1])
    return player_shares(claims, values**2)
