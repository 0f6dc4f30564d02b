"""Shapley values by regression on coalitions.

Every solver evaluates one design of complementary pairs in each part of the game, with the players
relabelled at random each time. That costs no more than using the same coalitions throughout, and
the parts' errors then average out.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from skshapley.games.game import Estimate, Game
from skshapley.games.permutation import permutation_method, random_places
from skshapley.games.regression.adaptive import adaptive_estimate
from skshapley.games.regression.design import (
    Design,
    Regression,
    cached,
    least_squares,
    spread_design,
    unbiased,
)
from skshapley.games.regression.kriging import Kriging, kriging
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.monte_carlo import student_factor
from skshapley.games.sampling.parts import Draws, averaged, draws_per_call
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option

SOLVERS = ("auto", "least_squares", "unbiased", "adaptive", "fixed")

MAX_PAIRS = 2048  # the matrices cost its cube; a larger budget repeats the design
# "auto" adapts where that takes few fits per game: one for each part and output. With more parts,
# their separate designs average out most of the error that a fit would remove.
_MOST_ADAPTED_PARTS = 5
_MOST_FITS = 16


class _Adaptive(NamedTuple):
    design: Design


_Fit: TypeAlias = Kriging | Regression | _Adaptive
_Prepare: TypeAlias = Callable[[int, int, bool], _Fit]  # (players, pairs, whether to debias)


def kernel_method(solver: str = "auto") -> Method:
    """The method behind each of ``SOLVERS``."""
    check_option(solver, "solver", SOLVERS)
    if solver in ("auto", "adaptive", "fixed"):
        return permutation_method()._replace(run=partial(_kriged, solver))
    return Method(partial(_classic, unbiased if solver == "unbiased" else least_squares), _fewest)


def is_adaptive(solver: str, game: Game) -> bool:
    """Whether this solver fits a prior to each part of such games."""
    few_fits = game.n_parts <= _MOST_ADAPTED_PARTS and game.n_parts * game.n_outputs <= _MOST_FITS
    return solver == "adaptive" or (solver == "auto" and few_fits)


def _kriged(solver: str, game: Game, coalitions: int, seed: int) -> Estimate:
    d, n_parts, adapts = game.n_players, game.n_parts, is_adaptive(solver, game)
    # The rows of a sparse table differ in width, and each width needs its own design.
    varying = game.whole_width > max(256, 2 * d) and solver != "adaptive"
    most_pairs = min(MAX_PAIRS, max(512, 4 * d)) if varying else MAX_PAIRS
    copies, n_pairs = design_copies(game, coalitions, most_pairs)
    # With few pairs beyond the d that the linear trend takes, orders beat the fixed matrix.
    too_few = n_pairs < d + max(3, 0 if adapts else d * min(0.5, d / 200))
    too_few |= n_pairs < 3 * d and coalitions // 2 > most_pairs * n_parts and solver != "adaptive"
    if too_few or game.support is not None:  # orders skip what a sparse part lacks; designs cannot
        return permutation_method().run(game, coalitions, seed)
    return _in_every_part(game, _adaptive if adapts else kriging, copies, n_pairs, seed)


def _adaptive(d: int, n_pairs: int, debiased: bool) -> _Adaptive:
    return _Adaptive(cached(spread_design, d, n_pairs))


def _fewest_pairs(d: int) -> int:
    """Enough to determine every value, with some residuals left to tell the error."""
    return min(d + d // 8 + 3, 2 ** (d - 1) - 1)


def _fewest(d: int, n_parts: int) -> int:
    return 2 * _fewest_pairs(d) * min(2, n_parts)


def _classic(prepare: _Prepare, game: Game, coalitions: int, seed: int) -> Estimate:
    d = game.n_players
    copies, n_pairs = design_copies(game, coalitions, max(MAX_PAIRS, 3 * d))
    if n_pairs >= _fewest_pairs(d):
        return _in_every_part(game, prepare, copies, n_pairs, seed)
    n_pairs = max(_fewest_pairs(d), min(2 * d, 2 ** (d - 1) - 1, coalitions // 32))
    draw = partial(_draw, cached(prepare, d, n_pairs, True))
    method = averaged(draw, coalitions=lambda _: 2 * n_pairs, efficient=True, has_hints=True)
    return method.run(game, coalitions, seed)


def _draw(fit: _Fit, game: Game, parts: Array, rng: np.random.Generator) -> Draws:
    values, hints = _apply(fit, game, parts, rng)
    return Draws(values, hints)


def design_copies(game: Game, coalitions: int, most_pairs: int) -> tuple[Array, int]:
    """How often each part gets the design, heavy parts more often, and the design's pairs."""
    copies = np.maximum(1, (game.weights * game.n_parts).round(6).astype(np.intp))
    copies *= max(1, -(-(coalitions // 2 // copies.sum()) // most_pairs))
    return copies, min(int(coalitions // 2 // copies.sum()), 2 ** (game.n_players - 1) - 1)


def _in_every_part(
    game: Game, prepare: _Prepare, copies: Array, n_pairs: int, seed: int
) -> Estimate:
    d, rng = game.n_players, np.random.default_rng(seed)
    parts = np.repeat(np.arange(game.n_parts), copies)
    shares = (game.weights / copies)[parts]
    # Noise averages out over the parts and bias does not, so only then is bias worth removing.
    fit = cached(prepare, d, n_pairs, len(parts) > 1)
    values, variances = np.zeros((2, 1, game.n_games, d, game.n_outputs))
    step = draws_per_call(2 * n_pairs, d)
    for some in (slice(start, start + step) for start in range(0, len(parts), step)):
        found = _apply(fit, game, parts[some], rng)
        values += np.einsum("p,gpdk->gdk", shares[some], found[0])
        variances = variances + np.einsum("p,vgpdk->vgdk", shares[some] ** 2, found[1:])
    widening = student_factor(len(parts) * max(1, n_pairs + 1 - d))
    # A player's own residuals are too few to trust in one part; over several, the larger is safer.
    variances = variances.max(axis=0) if len(parts) > 1 else variances[0]
    return Estimate(values[0], np.sqrt(widening * variances))


def _apply(fit: _Fit, game: Game, parts: Array, rng: np.random.Generator) -> Array:
    """Values, then one or more estimates of their variance, each ``(g, len(parts), d, k)``."""
    places = random_places(len(parts), game.n_players, rng)
    masks = fit.design.masks.take(places, axis=1).transpose(1, 0, 2)
    odd, even = (half.reshape(-1, half.shape[-1]) for half in evaluate_pairs(game, parts, masks))
    if isinstance(fit, _Adaptive):
        each = [adaptive_estimate(fit.design, *halves) for halves in zip(odd, even, strict=True)]
        by_place = np.stack(each, axis=1)
    else:
        by_place = np.stack(fit.estimate(odd))
    by_place = by_place.reshape(len(by_place), game.n_games, game.n_outputs, *places.shape)
    return np.moveaxis(by_place[..., np.arange(len(parts))[:, None], places], 2, -1)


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
