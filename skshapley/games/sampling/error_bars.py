"""From the spread of a sampler's draws to variances whose intervals cover.

The textbook variance of a mean covers too little here. There may be only two or three draws, and
contributions have heavy tails: a feature of a tree does nothing in most coalitions, and much in a
few. So each player's variance borrows from the others'.
"""

from typing import NamedTuple

import numpy as np

from skshapley.games.sampling.monte_carlo import TINY
from skshapley.utils.typing import Array


class Spread(NamedTuple):
    """What the draws show. Arrays are ``(n_games, n_players, k)``, and numbers broadcast."""

    values: Array
    between: Array  # the variance from the choice of parts
    seen: Array  # the variance from the noise within parts, by the repeated draws
    hinted: Array  # a rough guess of that, from all draws
    freedom: float | Array  # of ``seen``; 0 without repeats
    n_samples: int | Array  # of each player's contribution, an antithetic pair counting as one
    are_joint: bool | Array = False  # as in ``Draws``
    dominance: float | Array = 0.0  # how far single draws make the noise of all players; 0 to 1


class VarianceInflation(NamedTuple):
    """The constants that widen the error bars.

    The form of each term is a choice, not a derivation. The numbers are round values near the
    minimum of the loss in ``examples/benchmarks/error_bar_constants.py``, which is flat there:
    coverage on the models of ``convergence.py``, with other rows and seeds than that reports. Run
    both again after a change to how draws are made or combined.
    """

    pooling: float = 25  # how many repeats the hints are worth, on how the players differ
    trust: float = 2  # and on the total noise, where they say that it is larger
    lumpiness: float = 1  # the widening after one repeat, if one player has all the noise
    joint: float = 1  # and further, if the players' errors move together
    unseen: float = 0.65  # the least variance after one sample, over the players' mean variance
    by_size: float = 0.5  # more of it, shared among the players by the size of their values
    fading: float = 0.25  # the power of the number of samples by which these two fall
    dominated: float = 2  # the widening, if one draw makes all the noise
    elsewhere: float = 5  # and the least variance then, over the mean: others have such draws too


FITTED = VarianceInflation()


def variances(spread: Spread, inflation: VarianceInflation = FITTED) -> Array:
    """The variance to report for each value."""
    found = spread.between + _within_parts(spread, inflation)
    found = floored(found, spread.values, spread.n_samples, inflation)
    least = inflation.elsewhere * spread.dominance * found.mean(axis=1, keepdims=True)
    return np.maximum(found * (1 + inflation.dominated * spread.dominance), least)


def floored(
    found: Array, values: Array, n_samples: int | Array, inflation: VarianceInflation = FITTED
) -> Array:
    """Raise variances that are far below the other players'.

    A player may do nothing, or the same, in every draw, and something else in a rare coalition or
    in a part that was left out.
    """
    least = inflation.unseen * found.mean(axis=1, keepdims=True)
    least = least + inflation.by_size * _total(found) * _shares(np.abs(values))
    return np.maximum(found, least / n_samples**inflation.fading)


def never_zero(std_errors: Array, values: Array, full: Array, n_evaluations: float) -> Array:
    """Standard errors that cannot be taken for those of exact values; shapes are as in ``Game``.

    A sample without spread proves nothing: the next coalition may meet a rule that no other did. If
    that changed the output by a typical value, it would move the estimate by that value over the
    number of evaluations. Where no player did anything, the output's size stands in, or else 1,
    over twice the number of orders that the evaluations would make.
    """
    axes = tuple(range(1, values.ndim - 1))
    typical = np.sqrt(np.mean(values**2, axis=axes, keepdims=True))
    output = np.expand_dims(np.tile(np.abs(full), values.shape[-1] // full.shape[-1]), axes)
    unknown = np.where(output > 0, output, 1) * values.shape[1] / 2
    typical = np.where(typical > 1e-14 * output, typical, unknown)
    least = typical / n_evaluations
    # A sample with more spread than rounding has errors of its own, which may well be smaller.
    has_spread = std_errors.max(axis=axes, keepdims=True) > 1e-3 * least
    return np.maximum(std_errors, np.where(has_spread, least / 10, least))


def _within_parts(spread: Spread, inflation: VarianceInflation) -> Array:
    seen, hinted, freedom = spread.seen, spread.hinted, spread.freedom
    pooled = np.where(_total(hinted) > 0, _total(seen) * _shares(hinted), seen)
    blend = (freedom * seen + inflation.pooling * pooled) / (freedom + inflation.pooling)
    # Few repeats may all have been quiet by chance.
    lean = inflation.trust / (freedom + inflation.trust + 1)
    blend *= np.maximum(1, (_total(hinted) + TINY) ** lean / (_total(seen) + TINY) ** lean)
    # The total is the less certain, the fewer players it comes from.
    repeats = np.maximum(freedom, 1)
    blend *= 1 + inflation.lumpiness * _total(_shares(seen) ** 2) / repeats
    blend *= 1 + inflation.joint * spread.are_joint / repeats**2
    return np.where(freedom > 0, blend, hinted)


def _total(per_player: Array) -> Array:
    return per_player.sum(axis=1, keepdims=True)


def _shares(per_player: Array) -> Array:
    return per_player / (_total(per_player) + TINY)
