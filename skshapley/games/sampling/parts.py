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
If not, parts are sampled systematically and the draws are regressed on ``game.ranks``, whose
distribution over all parts is known. The standard errors count both the noise of the draws and the
choice of parts. A sampler that is not a mean of equal draws writes its own
:class:`Method`, and may still use :func:`allocate` and :func:`combine`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from skshapley.games.game import Estimate, Game
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.control_variate import calibrated_mean
from skshapley.utils.typing import Array

_MASK_CELLS = 1 << 23
_DRAW_CELLS = 1 << 22
_TINY = 1e-300
_UNSEEN = 0.15  # the least variance after one draw, as a share of the mean over players
_PRIOR_DRAWS = 10  # how many repeated draws a sampler's hint is worth


class Draws(NamedTuple):
    """Independent estimates, each of one part: arrays ``(n_games, n_draws, n_players, k)``."""

    values: Array
    # A rough guess of each value's variance. Its scale is corrected by the repeated draws.
    hints: Array | None = None


Draw: TypeAlias = Callable[[Game, Array, np.random.Generator], Draws]


class Allocation(NamedTuple):
    """The parts that get draws; each array has one entry per such part."""

    parts: Array
    counts: Array  # draws
    shares: Array  # weight in the estimate
    chances: Array  # probability of being chosen

    @property
    def part_of_draw(self) -> Array:
        return np.repeat(self.parts, self.counts)


def averaged(
    draw: Draw, *, coalitions: Callable[[int], int], efficient: bool, has_hints: bool = False
) -> Method:
    """The method that averages draws of ``coalitions(n_players)`` evaluations each.

    ``efficient`` says that each draw sums to its part's total; the estimate then sums to the
    total over all parts. Telling the error takes two draws, or one with hints in a one-part game.
    """
    return Method(
        partial(_average, draw, coalitions, efficient), partial(_fewest, coalitions, has_hints)
    )


def _fewest(coalitions: Callable[[int], int], has_hints: bool, d: int, n_parts: int) -> int:
    return coalitions(d) * (1 if has_hints and n_parts == 1 else 2)


def _average(
    draw: Draw, cost: Callable[[int], int], efficient: bool, game: Game, coalitions: int, seed: int
) -> Estimate:
    rng, each = np.random.default_rng(seed), cost(game.n_players)
    n_draws = coalitions // each
    # A huge budget is spent in independent rounds, so that its draws are never all held at once.
    n_rounds = int(np.clip(-(-n_draws * game.n_players // _DRAW_CELLS), 1, max(1, n_draws // 64)))
    values, variances = np.zeros((2, game.n_games, game.n_players, game.n_outputs))
    for _ in range(n_rounds):
        found = _round(draw, each, efficient, game, n_draws // n_rounds, rng)
        assert found.std_errors is not None
        values += found.values / n_rounds
        variances += (found.std_errors / n_rounds) ** 2
    return Estimate(values, np.sqrt(variances))


def _round(
    draw: Draw, each: int, efficient: bool, game: Game, n_draws: int, rng: np.random.Generator
) -> Estimate:
    plan = allocate(game.weights, n_draws, rng)
    parts, step = plan.part_of_draw, draws_per_call(each, game.n_players)
    pieces = [draw(game, parts[at : at + step], rng) for at in range(0, len(parts), step)]
    fields = (None if a[0] is None else np.concatenate(a, 1) for a in zip(*pieces, strict=True))
    return combine(game, plan, Draws._make(fields), efficient=efficient)


def draws_per_call(coalitions: int, n_players: int) -> int:
    """How many draws' masks to hold at once. It ignores the batch, and so does the randomness."""
    return max(1, _MASK_CELLS // (coalitions * n_players))


def allocate(weights: Array, n_draws: int, rng: np.random.Generator) -> Allocation:
    """Share draws among parts by weight, sampling the parts if there are too few draws for all."""
    # Rounded, so that weights and repeated rows, which differ in the last bit, choose alike.
    rounded = weights.astype(np.float32).astype(np.float64)
    n_parts = len(weights)
    fewest = int(np.clip(n_parts // 24, 2, 12))  # repeats
    if n_draws >= n_parts + fewest or n_parts == 1:
        parts, shares, chances = np.arange(n_parts), weights, np.ones(n_parts)
    else:
        # The spread between parts says nothing of the noise within one. That noise matters as far
        # as the sample exhausts the parts, and only repeated draws show it.
        # Each repeat displaces a part, which costs most where few parts were left out anyway.
        exhausted = _chances(rounded, n_draws) @ rounded
        wanted = int(np.ceil(n_draws * exhausted**2 / 6 - 0.01))
        repeats = max(n_draws - n_parts + 1, min(wanted, max(fewest, (n_parts - n_draws) // 2)))
        parts, chances = _sample(rounded, max(2, n_draws - repeats), rng)
        shares, sampled = weights[parts], chances < 1
        shares[sampled] = (1 - shares[~sampled].sum()) / max(1, sampled.sum())
    spare = n_draws - len(parts)
    owed = np.maximum(n_draws * rounded[parts] / rounded[parts].sum() - 1, 0) + 1e-9
    return Allocation(parts, 1 + _systematic(owed, spare, rng), shares, chances)


def spread_parts(weights: Array, n: int, rng: np.random.Generator) -> Array:
    """``n`` parts in random order, each as often as its weight says, to within one."""
    # Rounded, so that weights and repeated rows, which differ in the last bit, choose alike.
    ends = np.cumsum(weights.astype(np.float32), dtype=np.float64)
    points = (np.arange(n) + rng.random()) * ends[-1] / n
    return rng.permutation(np.searchsorted(ends[:-1], points))


def _sample(weights: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Choose distinct parts with chances in proportion to their weights."""
    chances = _chances(weights, size)
    chosen = chances == 1
    chosen[~chosen] = _systematic(chances[~chosen], size - int(chosen.sum()), rng) > 0
    return np.flatnonzero(chosen), chances[chosen]


def _chances(weights: Array, size: int) -> Array:
    """Probabilities in proportion to the weights, capped at 1, that sum to ``size``."""
    if size >= len(weights):
        return np.ones(len(weights))
    ordered = np.sort(weights)[::-1]
    scales = (size - np.arange(size)) / np.cumsum(ordered[::-1])[::-1][:size]
    return np.minimum(1, weights * scales[np.argmax(scales * ordered[:size] <= 1)])


def _systematic(lengths: Array, n_points: int, rng: np.random.Generator) -> Array:
    """Count evenly spaced points on segments laid end to end in a random order."""
    counts = np.zeros(len(lengths), dtype=np.intp)
    if n_points:
        order = rng.permutation(len(lengths))
        ends = np.cumsum(lengths[order])
        points = (np.arange(n_points) + rng.random()) * ends[-1] / n_points
        counts[order] = np.bincount(np.searchsorted(ends[:-1], points), minlength=len(lengths))
    return counts


def combine(game: Game, plan: Allocation, draws: Draws, *, efficient: bool) -> Estimate:
    """Turn the draws of ``plan.part_of_draw`` into values and standard errors."""
    means = _per_part(draws.values, plan)
    sampled = plan.chances < 1
    values = _weighted(plan.shares[~sampled], means[:, ~sampled])
    variances = _variance_within_parts(plan, draws, means)
    if sampled.any():
        weights = game.weights.copy()
        weights[plan.parts[~sampled]] = 0
        share = plan.shares[sampled].sum()
        mean, errors = calibrated_mean(game, weights, plan.parts[sampled], means[:, sampled])
        values += share * mean
        errors *= share * np.sqrt(1 - plan.chances[sampled])[:, None, None]
        if efficient:
            gap_shares = _gap_shares(errors, values)
            values += gap_shares * (game.full - game.base - values.sum(axis=1))[:, None]
            errors -= gap_shares[:, None] * errors.sum(axis=2, keepdims=True)
        variances += _variance_of_sum(errors)
    # A player that rarely matters may do nothing in every draw, and still not be worth exactly 0.
    # With sampled parts it has two ways to hide: in the coalitions, and in the parts left out.
    unseen = _UNSEEN * (1 + sampled.any()) / np.sqrt(plan.counts.sum())
    variances += unseen * variances.mean(axis=1, keepdims=True)
    return Estimate(values, np.sqrt(variances))


def student_factor(degrees_of_freedom: float | Array) -> Array:
    """Widens a variance so that 1.96 standard errors make Student's 95 % interval."""
    return (stdtrit(degrees_of_freedom, 0.975) / 1.96) ** 2


def _per_part(per_draw: Array, plan: Allocation) -> Array:
    starts = np.cumsum(plan.counts) - plan.counts
    return np.add.reduceat(per_draw, starts, axis=1) / plan.counts[:, None, None]


def _weighted(weights: Array, per_part: Array) -> Array:
    return np.einsum("p,gpdk->gdk", weights, per_part)


def _variance_within_parts(plan: Allocation, draws: Draws, means: Array) -> Array:
    """The variance that the draws' own noise causes, apart from what the sample's spread shows."""
    factors = plan.shares**2 * plan.chances / plan.counts
    repeated = factors * (plan.counts > 1)
    if draws.hints is None:
        hints = np.broadcast_to(draws.values.var(axis=1, keepdims=True), means.shape)
    else:
        hints = _per_part(draws.hints, plan)
    hinted = _tempered(_weighted(factors, hints), int(plan.counts.sum()))
    if not repeated.any():
        return hinted
    repeated *= factors.sum() / repeated.sum()  # the repeated parts stand for all
    spare = np.maximum(plan.counts - 1, 1)
    freedom = repeated.sum() ** 2 / (repeated**2 / spare).sum()
    squares = _per_part((draws.values - np.repeat(means, plan.counts, axis=1)) ** 2, plan)
    seen = _weighted(repeated * plan.counts / spare, squares)
    # They may be quieter or louder than the rest, which their hints tell.
    total = hinted.sum(axis=1, keepdims=True) + _TINY
    seen *= 1.1 / (0.1 + (_weighted(repeated, hints).sum(axis=1, keepdims=True) + _TINY) / total)
    pooled = np.where(total > _TINY, seen.sum(axis=1, keepdims=True) * (hinted / total), seen)
    blend = (freedom * seen + _PRIOR_DRAWS * pooled) / (freedom + _PRIOR_DRAWS)
    # Contributions have heavy tails, so a repeat counts half; pooling the players adds a few.
    return blend * student_factor(freedom / 2 + 6)


def _tempered(variances: Array, n_draws: int) -> Array:
    """The same total, shared more evenly: few draws exaggerate how much the players differ."""
    shares = variances ** max(0.5, n_draws / (n_draws + 3))
    return variances.sum(axis=1, keepdims=True) * shares / (shares.sum(1, keepdims=True) + _TINY)


def _variance_of_sum(errors: Array) -> Array:
    """The sum of squares, widened the more it rests on a few large errors (Satterthwaite)."""
    n, squares = errors.shape[1], errors**2
    total = squares.sum(axis=1)
    concentration = ((squares / np.where(total > 0, total, 1)[:, None]) ** 2).sum(axis=1)
    freedom = 2 / np.clip(concentration - 1 / n, 1e-9, 0.5)
    return total * student_factor(np.minimum(freedom, max(1, n - 1)))


def _gap_shares(errors: Array, values: Array) -> Array:
    """Each player's share of what the sampled parts' total misses; 0 for a player without effect.

    It is the regression of the player's errors on their sum. That is noisy with few parts, and so
    is drawn towards the player's share of the variance.
    """
    totals, variances = errors.sum(axis=2, keepdims=True), (errors**2).sum(axis=1)
    claims = (errors * totals).sum(axis=1) + variances * (errors.shape[2] / errors.shape[1])
    for fallback in (values**2, np.ones_like(values)):  # the sampled parts all agree
        claims = np.where(claims.sum(axis=1, keepdims=True) > 0, claims, fallback)
    return claims / claims.sum(axis=1, keepdims=True)
