"""Shapley values by projected stochastic gradient descent on their least-squares form."""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from skshapley.games.game import Estimate, Game
from skshapley.games.permutation import random_places
from skshapley.games.sampling.allocation import spread_parts
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.parts import draws_per_call
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, check_option

_DECAY = {"inverse_sqrt": 0.5, "constant": 0.0, "inverse": 1.0}
_STEPS_AT_ONCE = 64


def sgd_method(*, step_size: float = 0.1, schedule: str = "inverse_sqrt") -> Method:
    """SGD-Shapley (Grah and Thouvenot, 2020)."""
    check_option(schedule, "schedule", _DECAY)
    check_number(step_size, "step_size")
    return Method(
        partial(_descend, step_size, _DECAY[schedule]), lambda d, n_parts: d, has_std_errors=False
    )


def size_distribution(d: int) -> tuple[Array, Array]:
    """For the sizes 1 to ``d - 1``: the chance of each, and the factor that undoes that choice."""
    sizes = np.arange(1.0, d)
    emphasis = np.sqrt(sizes) * (np.sqrt(sizes * d) + 1)
    mass = emphasis * (d - 1) / (sizes * (d - sizes))
    return mass / mass.sum(), mass.sum() / emphasis


def _descend(step_size: float, decay: float, game: Game, n_steps: int, seed: int) -> Estimate:
    d, rng = game.n_players, np.random.default_rng(seed)
    chances, factors = size_distribution(d)
    possible = np.arange(1, d)
    sizes = rng.choice(possible, n_steps, p=chances)
    parts = spread_parts(game.weights, n_steps, rng)
    # A longer step overshoots the coalition that it corrects, and wide games then diverge.
    longest = 1 / (factors * possible * (d - possible) / d).max()
    rates = np.minimum(step_size / np.arange(1, n_steps + 1) ** decay, longest) * factors[sizes - 1]
    current = np.tile((game.full - game.base).ravel() / d, (d, 1))  # (d, n_games * n_outputs)
    total, step = np.zeros_like(current), draws_per_call(1, d)
    for some in (slice(start, start + step) for start in range(0, n_steps, step)):
        masks = random_places(len(sizes[some]), d, rng) < sizes[some, None]
        gains = game.evaluate(masks, parts[some]) - game.empty[:, parts[some]]
        gains = gains.transpose(1, 0, 2).reshape(len(masks), -1)
        for at in range(0, len(masks), _STEPS_AT_ONCE):
            few = slice(at, at + _STEPS_AT_ONCE)
            _take_steps(masks[few], gains[few], rates[some][few], current, total)
    values = (total / n_steps).reshape(d, game.n_games, -1).transpose(1, 0, 2)
    return Estimate(values, None)


def _take_steps(masks: Array, gains: Array, rates: Array, current: Array, total: Array) -> None:
    """Advance ``current`` by one step per coalition, and add each iterate to ``total``.

    A step's residual depends linearly on those before it, so one triangular solve finds them all.
    """
    z = masks.astype(np.float64)
    directions = rates[:, None] * (z - z.mean(axis=1, keepdims=True))
    residuals = solve_triangular(
        z @ directions.T, z @ current - gains, lower=True, unit_diagonal=True, check_finite=False
    )
    total += len(z) * current - (directions.T * np.arange(len(z), 0, -1)) @ residuals
    current -= directions.T @ residuals
