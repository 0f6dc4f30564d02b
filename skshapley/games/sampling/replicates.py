"""The error of a game whose parts are themselves a sample, from the spread between replicates.

A conditional removal averages the model over fixed draws, so even enumeration only estimates its
values. The draws come in blocks, each a sample in its own right (``Game.replicates``). Every
block's game becomes a further output, which any solver then solves at no cost in model rows.
"""

from dataclasses import replace

import numpy as np

from skshapley.games.game import Estimate, Game, Solver
from skshapley.games.sampling.error_bars import never_zero
from skshapley.utils.typing import Array

_POOLED = 0.25  # the least variance, over the players' mean


def with_replicates(game: Game) -> Game:
    """The game whose outputs are these, and then these in each replicate alone."""
    assert game.replicates is not None
    is_member = game.replicates[:, None] == np.unique(game.replicates)
    factors = np.column_stack([np.ones(game.n_parts), is_member / (game.weights @ is_member)])
    full = np.zeros((len(game.ledger), 1, 1, game.n_outputs))
    full[game.ids, 0, 0] = game.full

    def extended(ids: Array, parts: Array | slice, values: Array) -> Array:
        # Around the full coalition, whose value all parts must share.
        values = values[:, :, None]
        spread = values + (factors[parts, :, None] - 1) * (values - full[ids])
        return spread.reshape(*spread.shape[:2], -1)

    return replace(
        game,
        worth=lambda ids, parts, masks: extended(ids, parts, game.worth(ids, parts, masks)),
        full=np.tile(game.full, factors.shape[1]),
        empty=extended(game.ids, slice(None), game.empty),
        replicates=None,
    )


def split_replicates(game: Game, found: Estimate) -> tuple[Array, Array, Array]:
    """The values, their own variances, and those between the replicates, in ``game``'s outputs."""
    assert game.replicates is not None
    n, shape = len(np.unique(game.replicates)), found.values.shape[:-1]
    errors = np.zeros_like(found.values) if found.std_errors is None else found.std_errors
    values, errors = (a.reshape(*shape, -1, 1 + n, game.n_outputs) for a in (found.values, errors))
    # Four blocks call for no widening: a whole Sobol sequence errs less than their spread says.
    between = values[..., 1:, :].var(axis=-2, ddof=1).reshape(*shape, -1) / n
    values, errors = (a[..., 0, :].reshape(*shape, -1) for a in (values, errors))
    pooled = _POOLED * between.mean(axis=tuple(range(1, len(shape))), keepdims=True)
    least = never_zero(np.sqrt(np.maximum(between, pooled)), values, game.full, game.n_parts**2)
    return values, errors**2, np.where((values != 0) | (between > 0), least**2, 0)


def counting_draws(solver: Solver, game: Game) -> Estimate:
    """The answer of a solver that samples nothing, with the error of the game's own draws."""
    if game.replicates is None:
        return solver(game)
    values, _, between = split_replicates(game, solver(with_replicates(game)))
    return Estimate(values, np.sqrt(between))
