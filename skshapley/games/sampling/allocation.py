"""Which parts of a game get draws, and how many.

A part's values add up to the explained row's prediction minus its own, which ``fit`` already knows.
So parts are sampled evenly along their predictions, and one far from all others, as in a model of
rare events, gets a larger chance and a smaller weight. The most extreme are always visited.
So are a few of the parts with each rare level of a feature, which a prediction need not show.
"""

from typing import NamedTuple

import numpy as np

from skshapley.games.game import Game
from skshapley.games.sampling.monte_carlo import from_median, raise_rare_levels, rounded
from skshapley.utils.typing import Array


class Allocation(NamedTuple):
    """The parts that get draws, along their predictions; each array has one entry per such part."""

    parts: Array
    counts: Array  # draws
    shares: Array  # weight in the estimate
    chances: Array  # probability of being chosen
    strata: Array  # sorted: 0, or the number of a rare level

    @property
    def part_of_draw(self) -> Array:
        return np.repeat(self.parts, self.counts)


def allocate(game: Game, n_draws: int, rng: np.random.Generator) -> Allocation:
    """Share draws among the game's parts, sampling the parts if there are too few draws for all."""
    weights, n_parts = game.weights, game.n_parts
    strata = np.zeros(n_parts, dtype=np.intp)
    if n_parts == 1:
        return Allocation(strata, np.array([n_draws]), weights, np.ones(1), strata)
    claims, order = rounded(weights), rng.permutation(n_parts)
    emphasis = np.ones(n_parts)
    if game.predictions is not None:
        scores, emphasis = _scores_and_emphasis(claims / claims.sum(), game.predictions)
        order = order[np.argsort(scores[order], kind="stable")]
    if game.rare_levels is not None and n_draws < n_parts:
        factors, strata = raise_rare_levels(claims * emphasis, game.rare_levels, n_draws)
        emphasis, order = emphasis * factors, order[np.argsort(strata[order], kind="stable")]
    claims, emphasis = (claims * emphasis)[order] / (claims @ emphasis), emphasis[order]

    size = max(2, n_draws - _n_repeats(claims, emphasis > 1, n_draws))
    chances = _chances(claims, size)
    chosen = chances == 1
    chosen[~chosen] = _systematic(chances[~chosen], size - int(chosen.sum()), rng) > 0
    parts, chances, claims = order[chosen], chances[chosen], claims[chosen]
    shares, sampled = weights[parts], chances < 1
    if sampled.any():
        stands_for = 1 / emphasis[chosen][sampled]
        shares[sampled] = (1 - shares[~sampled].sum()) * stands_for / stands_for.sum()

    owed = np.maximum(n_draws * claims / claims.sum() - 1, 0) + 1e-9
    shuffled, counts = rng.permutation(len(parts)), np.ones(len(parts), dtype=np.intp)
    counts[shuffled] += _systematic(owed[shuffled], n_draws - len(parts), rng)
    return Allocation(parts, counts, shares, chances, strata[parts])


def spread_parts(weights: Array, n: int, rng: np.random.Generator) -> Array:
    """``n`` parts in random order, each as often as its weight says, to within one."""
    ends = np.cumsum(rounded(weights))
    points = (np.arange(n) + rng.random()) * ends[-1] / n
    return rng.permutation(np.searchsorted(ends[:-1], points))


def _scores_and_emphasis(weights: Array, predictions: Array) -> tuple[Array, Array]:
    """What to sort the parts by, and how many times its weight's share of the draws each gets.

    The emphasis is 1 within two mean deviations of the mean prediction, so an ordinary model is
    sampled almost evenly. It grows with the distance, for a long tail, and beyond two standard
    deviations with its square, for outliers. A third of the draws at least go by weight alone.
    """
    gaps = predictions - weights @ predictions
    spreads = np.sqrt(weights @ gaps**2)
    varies = spreads > 1e-12 * np.abs(predictions).max(axis=0)
    if not varies.any():
        return np.zeros(len(weights)), np.ones(len(weights))
    # On a coarse grid, so that the last bits of a prediction change nothing.
    scores = np.round(gaps[:, varies] / spreads[varies] * 1024) / 1024
    sizes = np.abs(scores)
    excess = np.maximum(sizes / (2 * weights @ sizes + 1e-9), sizes**2 / 4).max(axis=1) - 1
    excess = np.maximum(excess, 0)
    widest = (spreads[varies] >= 0.999 * spreads[varies].max()).argmax()  # two classes tie
    # The probabilities of a very rare event all lie on one point of that grid, and still differ.
    signs, _, roots = from_median(predictions[:, varies], weights)
    roots = np.round(64 * roots) / 64
    emphasis = 1 + excess / max(1, weights @ excess) + 1.5 * np.maximum(roots - 1.5, 0)
    return scores[:, widest] + 1e-7 * np.sign(signs[:, widest]) * roots, rounded(emphasis)


def _n_repeats(claims: Array, is_extreme: Array, n_draws: int) -> int:
    """How many draws go to a part that already has one.

    The spread between parts says nothing of the noise within one. That noise matters as far as the
    sample exhausts the parts, and only repeated draws show it. Each repeat displaces a part, which
    costs most where few parts were left out anyway. The numbers here are rules of thumb; the
    constants of ``VarianceInflation`` were fitted with them in place.
    """
    n_parts = len(claims)
    fewest = int(np.clip(n_parts // 24, 2, 12))
    if n_draws >= n_parts + fewest:
        return n_draws - n_parts
    exhausted = _chances(claims, n_draws) @ claims
    wanted = int(np.ceil(n_draws * exhausted**2 / 6 - 0.01))
    usual = min(wanted, max(fewest, (n_parts - n_draws) // 2))
    for_extremes = int(np.maximum(n_draws * claims[is_extreme] - 1, 0).sum() / 2)
    return max(n_draws - n_parts + 1, usual, for_extremes)


def _chances(weights: Array, size: int) -> Array:
    """Probabilities in proportion to the weights, capped at 1, that sum to ``size``."""
    if size >= len(weights):
        return np.ones(len(weights))
    ordered = np.sort(weights)[::-1]
    scales = (size - np.arange(size)) / np.cumsum(ordered[::-1])[::-1][:size]
    return np.minimum(1, weights * scales[np.argmax(scales * ordered[:size] <= 1)])


def _systematic(lengths: Array, n_points: int, rng: np.random.Generator) -> Array:
    """Count evenly spaced points on segments laid end to end."""
    if not n_points:
        return np.zeros(len(lengths), dtype=np.intp)
    ends = np.cumsum(lengths)
    points = (np.arange(n_points) + rng.random()) * ends[-1] / n_points
    return np.bincount(np.searchsorted(ends[:-1], points), minlength=len(lengths))
