"""Shapley values by regression on coalitions."""

import numpy as np

from skshapley.games.budget import Method, solve
from skshapley.games.game import Estimate, Game
from skshapley.games.kriging import Kriging, kriging
from skshapley.games.parts import draws_per_call, student_factor
from skshapley.games.permutation import permutation_method, random_places
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option

SOLVERS = ("auto", "least_squares", "unbiased", "adaptive")

_MAX_PAIRS = 2048  # the matrices cost its cube; a larger budget repeats the design
_MIN_PAIRS_PER_PLAYER = 1.5  # with fewer, antithetic orders are more accurate


def kernel(
    game: Game, *, budget: int, seed: int, tol: float | None = None, solver: str = "auto"
) -> Estimate:
    """Fit a model of the game to sampled coalitions, and return the model's Shapley values."""
    return solve(game, kernel_method(solver), budget=budget, seed=seed, tol=tol)


def kernel_method(solver: str = "auto") -> Method:
    """The method behind each of ``SOLVERS``."""
    check_option(solver, "solver", SOLVERS)
    return Method(_designed, permutation_method().fewest)


def _designed(game: Game, coalitions: int, seed: int) -> Estimate:
    """Evaluate one design in every part, with the players relabelled at random each time."""
    d, rng = game.n_players, np.random.default_rng(seed)
    copies = np.maximum(1, (game.weights * game.n_parts).round(6).astype(np.intp))
    copies *= max(1, -(-(coalitions // 2 // copies.sum()) // _MAX_PAIRS))
    n_pairs = min(int(coalitions // 2 // copies.sum()), 2 ** (d - 1) - 1)
    if n_pairs < max(_MIN_PAIRS_PER_PLAYER * d, d + 3):
        return permutation_method().run(game, coalitions, seed)

    parts = np.repeat(np.arange(game.n_parts), copies)
    shares = (game.weights / copies)[parts]
    fit = kriging(d, n_pairs, debiased=len(parts) > 1)
    sums = np.zeros((3, game.n_games, d, game.n_outputs))
    step = draws_per_call(2 * n_pairs, d)
    for start in range(0, len(parts), step):
        some = slice(start, start + step)
        sums += _apply(fit, game, parts[some], shares[some], rng)
    values, overall, by_player = sums
    variances = np.maximum(overall, by_player) if len(parts) > 1 else overall
    return Estimate(values, np.sqrt(variances * student_factor(len(parts) * (n_pairs + 1 - d))))


def _apply(
    fit: Kriging, game: Game, parts: Array, shares: Array, rng: np.random.Generator
) -> Array:
    """Weighted sums over the parts of the values, and of two estimates of their variance."""
    places = random_places(len(parts), game.n_players, rng)
    masks = fit.design.masks.take(places, axis=1).transpose(1, 0, 2)
    odd, _ = evaluate_pairs(game, parts, masks)
    flat = odd.reshape(-1, odd.shape[-1])
    squares = (flat @ fit.residuals.T) ** 2
    by_place = np.stack(
        [
            flat @ fit.matrix.T,
            squares.mean(axis=1, keepdims=True) * fit.variances,
            squares @ fit.influence.T * fit.variances,
        ]
    ).reshape(3, *odd.shape[:3], -1)
    by_player = np.take_along_axis(by_place, places[None, None, None], axis=4)
    return np.einsum("sp,sgkpd->sgdk", np.stack([shares, shares**2, shares**2]), by_player)


def evaluate_pairs(game: Game, parts: Array, masks: Array) -> tuple[Array, Array]:
    """Evaluate ``masks`` ``(len(parts), m, d)`` and their complements, each in its part.

    Returns half the difference and half the sum of each pair, as ``(n_games, n_outputs,
    len(parts), m + 1)``; the last pair is the full and the empty coalition.
    """
    n_parts, m, d = masks.shape
    both = np.empty((n_parts, 2, m, d), dtype=bool)
    both[:, 0] = masks
    np.logical_not(both[:, 0], out=both[:, 1])
    worth = np.empty((game.n_games, n_parts, 2, m + 1, game.n_outputs))
    found = game.evaluate(both.reshape(-1, d), np.repeat(parts, 2 * m))
    worth[:, :, :, :m] = found.reshape(game.n_games, n_parts, 2, m, -1)
    worth[:, :, 0, m], worth[:, :, 1, m] = game.full[:, None], game.empty[:, parts]
    inside, outside = worth.transpose(2, 0, 4, 1, 3)
    return (inside - outside) / 2, (inside + outside) / 2
