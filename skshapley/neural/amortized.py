"""Training a network whose output is the Shapley values of its input (Jethani et al., 2022).

Shapley values minimise a weighted squared error over coalitions, subject to adding up. The network
minimises the same error over rows as well, so it needs no Shapley values as labels.
"""

from typing import Any

import numpy as np

from skshapley.games.game import Game
from skshapley.neural.dense import forward, initial_weights
from skshapley.neural.training import Batch, Trained, Trainer
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_MODEL_ROWS_PER_CALL = 4096
_FEWEST_CALLS = 16  # rows of one call share their background rows, so an epoch makes several
_MAX_EPOCH_CELLS = 1 << 29


def normalise(estimates: Any, gains: Any) -> Any:
    """Shift estimates ``(n, d, k)`` equally, so that they sum to ``gains`` ``(n, k)``."""
    return estimates + ((gains - estimates.sum(1)) / estimates.shape[1])[:, None]


def check_epoch_size(n_rows: int, n_players: int, n_masks: int) -> None:
    """Refuse a training run whose coalitions would not fit in memory."""
    if n_rows * n_players * (n_masks // 2) > _MAX_EPOCH_CELLS:
        raise ValueError(
            f"An epoch of {n_rows} rows, {n_players} features and n_masks={n_masks} holds more "
            f"than {_MAX_EPOCH_CELLS} mask cells. Lower n_masks, fit on fewer rows, or merge "
            "columns with feature_groups."
        )


def train_explainer(
    trainer: Trainer,
    game: Game,
    inputs: Array,
    weights: Array,
    hidden: list[int],
    n_masks: int,
    rng: np.random.Generator,
) -> Trained:
    """Train on the games of some weighted rows, whose encoded cells are ``inputs``."""
    d, k = game.n_players, game.n_outputs
    start = initial_weights([inputs.shape[1], *hidden, d * k], rng)
    if d == 1:  # a lone player gets everything
        return Trained(start, np.empty(0))
    training, held_out = trainer.split(np.zeros(game.n_games), rng)
    signs, contrasts = _draw_pairs(game, held_out, 2 * n_masks, rng)
    # The network works in units of a typical value, whatever the model's scale.
    unit = np.sqrt(np.mean(contrasts**2, axis=(0, 1)) * 4 / d)
    unit = np.where(unit > 0, unit, 1e-12 * (1 + np.abs(game.base).max()))
    gains = (game.full - game.base) / unit

    def batch(rows: Array, signs: Array, contrasts: Array) -> Batch:
        return weights[rows], inputs[rows], gains[rows], signs, contrasts / unit

    def draw_epoch() -> Batch:
        return batch(training, *_draw_pairs(game, training, n_masks // 2, rng))

    trained = trainer.train(start, _loss, draw_epoch, batch(held_out, signs, contrasts), rng)
    scaled = [array * np.tile(unit, d) for array in trained.weights[-3:]]
    return Trained([*trained.weights[:-3], *scaled], trained.losses)


def _loss(weights: list[Any], inputs: Any, gains: Any, masks: Any, contrasts: Any) -> Any:
    """The squared error of complementary pairs, less the part that no weight can change.

    For values that add up, the residuals of S and of its complement have a fixed sum, so only
    their difference matters.
    """
    values = normalise(forward(weights, inputs).reshape(len(inputs), masks.shape[2], -1), gains)
    return ((masks - 0.5) @ values - contrasts).square().mean((1, 2))


def _draw_pairs(
    game: Game, rows: Array, n_pairs: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Coalitions ``(n, n_pairs, d)`` of the Shapley kernel, and half of ``v(S) - v(not S)``.

    Each pair is played in one part of the game, which is right on average.
    """
    d = game.n_players
    sizes = np.arange(1, d)
    chances = 1 / (sizes * (d - sizes))
    masks = np.empty((len(rows), n_pairs, d), dtype=bool)
    contrasts = np.empty((len(rows), n_pairs, game.n_outputs))
    per_call = min(_MODEL_ROWS_PER_CALL // (2 * n_pairs), len(rows) // _FEWEST_CALLS)
    calls, order = row_blocks(len(rows), max(per_call, 8)), rng.permutation(len(rows))
    all_parts = _spread_parts(game.weights, len(calls) * n_pairs, rng).reshape(len(calls), -1)
    for block, parts in zip(calls, all_parts, strict=True):
        chosen = order[block]
        size = rng.choice(sizes, (len(chosen), n_pairs, 1), p=chances / chances.sum())
        masks[chosen] = drawn = rng.permuted(np.arange(d) < size, axis=2)
        both = np.concatenate([drawn, ~drawn], axis=1)
        worth = game.take(rows[chosen]).evaluate(both, np.tile(parts, 2))
        contrasts[chosen] = (worth[:, :n_pairs] - worth[:, n_pairs:]) / 2
    return masks, contrasts


def _spread_parts(weights: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """Draw parts systematically, so that each comes up about as often as its weight says."""
    points = (np.arange(n_draws) + rng.random()) / n_draws
    return rng.permutation(np.searchsorted(weights.cumsum(), points).clip(max=len(weights) - 1))
