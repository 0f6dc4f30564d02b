"""Training a network whose output is the Shapley values of its input (Jethani et al., 2022).

Shapley values minimise a weighted squared error over coalitions, subject to adding up. The network
minimises the same error over rows as well, so it needs no Shapley values as labels.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skshapley.games.game import Game
from skshapley.games.sampling.allocation import spread_parts
from skshapley.neural.training import Batch, Trained, Trainer, forward, initial_weights
from skshapley.tables import Players, Table, as_table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_MODEL_ROWS_PER_CALL = 4096
_FEWEST_CALLS = 16  # rows of one call share their background rows, so an epoch makes several
_MAX_EPOCH_CELLS = 1 << 29
_MAX_COLUMNS = 8192
_CELLS_PER_BLOCK = 1 << 18
_ENOUGH_ROWS, _MOST_MIXTURES_PER_ROW = 6000, 24
_ROWS_PER_PASS = 256  # hidden layers stay in the processor's cache


def check_epoch_size(n_rows: int, n_columns: int, n_masks: int) -> None:
    """Refuse a training run whose weights or coalitions would not fit in memory."""
    if n_columns > _MAX_COLUMNS:
        raise ValueError(
            f"X has {n_columns} columns, and the explaining network takes at most {_MAX_COLUMNS}. "
            "Select features first, or use KernelShapley."
        )
    n_rows *= 1 + _n_mixtures(n_rows)
    if n_rows * n_columns * (n_masks // 2) > _MAX_EPOCH_CELLS:
        raise ValueError(
            f"An epoch of {n_rows} rows, {n_columns} columns and n_masks={n_masks} holds more "
            f"than {_MAX_EPOCH_CELLS} mask cells. Lower n_masks, or fit on fewer rows."
        )


class _Pairs(NamedTuple):
    """Complementary coalitions, each pair played in one part of a row's game."""

    rows: Array  # (n,)
    masks: Array  # (n, n_pairs, d)
    parts: Array  # (n, n_pairs)
    contrasts: Array  # (n, n_pairs, k) half of v(S) - v(not S)


@dataclass
class Amortization:
    """The task of learning the values of some weighted rows' games from their encoded cells.

    ``mirrored`` says that part ``i`` is the game against row ``i``, as in marginal removal; more
    rows may follow those.
    Swapping a row and its reference then negates the values, which has two uses. A reference's
    own values predict what it adds to any row's, so they are taken off as a control variate. And
    the values' mean over the references is known to be zero.
    """

    game: Game
    inputs: Array
    player_of: Array  # of each input; -1 for those of no player
    weights: Array
    mirrored: bool

    def train(
        self, trainer: Trainer, hidden: list[int], n_masks: int, rng: np.random.Generator
    ) -> Trained:
        game, d = self.game, self.game.n_players
        start = self._initial_network(hidden, rng)
        if d == 1:  # a lone player gets everything
            return Trained(start, np.empty(0))
        training, held_out = trainer.split(np.zeros(game.n_games), rng)
        fixed = _draw_pairs(game, held_out, 2 * n_masks, rng)
        # The network works in units of a typical value, whatever the model's scale.
        unit = np.sqrt(np.mean(fixed.contrasts**2, axis=(0, 1)) * 4 / d)
        unit = np.where(unit > 0, unit, 1e-12 * (1 + np.abs(game.base).max()))
        gains = (game.full - game.base) / unit

        def batch(pairs: _Pairs, network: list[Array]) -> Batch:
            contrasts = pairs.contrasts / unit
            if self.mirrored:
                values = self._of_references(network, gains)
                values -= np.tensordot(game.weights, values, 1)
                for block in row_blocks(
                    len(pairs.rows), max(1, _CELLS_PER_BLOCK // values[0].size // n_masks)
                ):
                    signs, own = pairs.masks[block] - 0.5, values[pairs.parts[block]]
                    contrasts[block] += np.einsum("npd,npdk->npk", signs, own)
            rows = pairs.rows
            return self.weights[rows], self.inputs[rows], gains[rows], pairs.masks, contrasts

        def draw_epoch(network: list[Array]) -> Batch:
            return batch(_draw_pairs(game, training, n_masks // 2, rng), network)

        network, losses = trainer.train(start, _loss, draw_epoch, partial(batch, fixed), rng)
        if self.mirrored:
            mean = np.tensordot(game.weights, self._of_references(network, gains), 1)
            network[-2][0, : mean.size] -= mean.ravel()
        last_layer = [array * np.tile(unit, 2 * d) for array in network[-3:]]
        return Trained([*network[:-3], *last_layer], losses)

    def _initial_network(self, hidden: list[int], rng: np.random.Generator) -> list[Array]:
        d, k = self.game.n_players, self.game.n_outputs
        owns = self.player_of[:, None] == np.arange(d)
        summaries = owns * rng.choice([-1.0, 1.0], owns.shape) / np.sqrt(owns.sum(axis=0).clip(1))
        return [summaries, *initial_weights([len(owns), *hidden, 2 * d * k], rng)]

    def _of_references(self, network: list[Array], gains: Array) -> Array:
        return explain_rows(network, self.inputs[: self.game.n_parts], gains[: self.game.n_parts])


def _n_mixtures(n_rows: int) -> int:
    return max(0, min(_MOST_MIXTURES_PER_ROW, n_rows - 1, _ENOUGH_ROWS // n_rows - 1))


def with_mixtures(
    rows: Table, weights: Array, players: Players, rng: np.random.Generator
) -> tuple[Table, Array]:
    """Follow a few weighted rows with crosses of two of them, which a network cannot memorise."""
    n_copies = _n_mixtures(len(rows))
    if not n_copies:
        return rows, weights
    mix, blocks = rows.mixer(rows), row_blocks(len(rows), max(8, len(rows) // 32))
    partners = spread_parts(weights, len(blocks) * n_copies, rng).reshape(len(blocks), -1)
    order, result = rng.permutation(len(rows)), rows
    for block, chosen in zip(blocks, partners, strict=True):
        masks = rng.random((len(order[block]), n_copies, len(players))) < 2 / 3
        result = result.stack(as_table(mix(order[block], chosen, players.column_masks(masks))))
    return result, np.concatenate([weights, np.repeat(weights[order], n_copies)])


def explain_rows(network: list[Array], inputs: Array, gains: Array) -> Array:
    """The network's values ``(n, d, k)``, which add up to ``gains``."""
    passes = row_blocks(len(inputs), _ROWS_PER_PASS)
    return np.concatenate([_values(network, inputs[block], gains[block]) for block in passes])


def _values(network: list[Any], inputs: Any, gains: Any) -> Any:
    """An offset, plus a multiplier times a summary of the player's own cells, made to add up.

    A value tends to be proportional to its feature, by a factor that varies slowly with the row.
    Such a product is hard for ReLU layers to learn, and the factor alone is easy.
    """
    summaries = inputs @ network[0]
    outputs = forward(network[1:], inputs).reshape(len(inputs), 2, summaries.shape[1], -1)
    estimates = outputs[:, 0] + outputs[:, 1] * summaries[:, :, None]
    return estimates + ((gains - estimates.sum(1)) / estimates.shape[1])[:, None]


def _loss(weights: list[Any], inputs: Any, gains: Any, masks: Any, contrasts: Any) -> Any:
    """The squared error of complementary pairs, less the part that no weight can change.

    For values that add up, the residuals of S and of its complement have a fixed sum, so only
    their difference matters.
    """
    return ((masks - 0.5) @ _values(weights, inputs, gains) - contrasts).square().mean((1, 2))


def _draw_pairs(game: Game, rows: Array, n_pairs: int, rng: np.random.Generator) -> _Pairs:
    """Play coalitions drawn from the Shapley kernel, in random parts: right on average."""
    d, rows = game.n_players, rng.permutation(rows)
    sizes = np.arange(1, d)
    chances = 1 / (sizes * (d - sizes))
    masks = np.empty((len(rows), n_pairs, d), dtype=bool)
    parts = np.empty((len(rows), n_pairs), dtype=np.intp)
    contrasts = np.empty((len(rows), n_pairs, game.n_outputs))
    per_call = min(_MODEL_ROWS_PER_CALL // (2 * n_pairs), len(rows) // _FEWEST_CALLS)
    calls = row_blocks(len(rows), max(per_call, 8))
    spread = spread_parts(game.weights, len(calls) * n_pairs, rng).reshape(len(calls), -1)
    for block, chosen in zip(calls, spread, strict=True):
        size = rng.choice(sizes, (len(rows[block]), n_pairs, 1), p=chances / chances.sum())
        masks[block], parts[block] = rng.permuted(np.arange(d) < size, axis=2), chosen
        both = np.concatenate([masks[block], ~masks[block]], axis=1)
        worth = game.take(rows[block]).evaluate(both, np.tile(chosen, 2))
        contrasts[block] = (worth[:, :n_pairs] - worth[:, n_pairs:]) / 2
    return _Pairs(rows, masks, parts, contrasts)
