"""Marginal contributions to given coalitions, and their means over sweeps."""

import numpy as np

from skshapley.games.contributions.coalitions import Sweep
from skshapley.games.game import Game
from skshapley.games.sampling.parts import draws_per_call
from skshapley.utils.typing import Array


def own_contributions(game: Game, players: Array, parts: Array, others: Array) -> Array:
    """What ``players[j]`` adds to ``others[j]``, a mask over the rest: ``(n_games, m, k)``."""
    m, d = len(players), game.n_players
    own = np.arange(d) == players[:, None]
    without = np.zeros((m, d), dtype=bool)
    without[~own] = others.ravel()
    worth = _worth(game, np.concatenate([without | own, without]), np.tile(parts, 2))
    return worth[:, :m] - worth[:, m:]


def shared_contributions(game: Game, parts: Array, masks: Array) -> Array:
    """What every player adds to each coalition, from its ``d`` flips: ``(n_games, m, d, k)``."""
    m, d = masks.shape
    worth = np.empty((game.n_games, m * (d + 1), game.n_outputs))
    step = draws_per_call(1, d)
    for start in range(0, worth.shape[1], step):
        which, flip = np.divmod(np.arange(start, min(start + step, worth.shape[1])), d + 1)
        flipped = masks[which] ^ (flip[:, None] == np.arange(d))  # flip d changes nothing
        worth[:, start : start + step] = _worth(game, flipped, parts[which])
    worth = worth.reshape(game.n_games, m, d + 1, -1)
    changes = worth[:, :, :d] - worth[:, :, d:]
    return np.where(masks[:, :, None], -changes, changes)


def own_sweeps(
    game: Game, sweep: Sweep, players: Array, parts: Array, rng: np.random.Generator
) -> Array:
    """One estimate for ``players[j]`` in ``parts[j]``, from its own sweep: ``(n_games, n, k)``."""
    m, d = len(sweep.weights), game.n_players
    values = np.empty((game.n_games, len(players), game.n_outputs))
    step = draws_per_call(2 * m, d)
    for some in (slice(start, start + step) for start in range(0, len(players), step)):
        others = sweep.sample(len(players[some]), rng).reshape(-1, d - 1)
        gains = own_contributions(game, players[some].repeat(m), parts[some].repeat(m), others)
        values[:, some] = sweep.weights @ gains.reshape(game.n_games, -1, m, game.n_outputs)
    return values


def shared_sweeps(
    game: Game, sweep: Sweep, parts: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """One estimate for all players in each of ``parts``, and the spread of its contributions.

    Both are ``(n_games, n, d, k)``.
    """
    m, d = len(sweep.weights), game.n_players
    masks = sweep.sample(len(parts), rng).reshape(-1, d)
    gains = shared_contributions(game, parts.repeat(m), masks)
    gains = np.moveaxis(gains.reshape(len(gains), len(parts), m, d, -1), 2, -1)
    means = gains @ sweep.weights
    return means, (gains - means[..., None]) ** 2 @ sweep.weights


def _worth(game: Game, masks: Array, parts: Array) -> Array:
    """``game.evaluate``, without paying for the empty and the full coalition."""
    some, every = masks.any(axis=1), masks.all(axis=1)
    worth = np.where(np.expand_dims(every, 1), game.full[:, None], game.empty[:, parts])
    between = some & ~every
    worth[:, between] = game.evaluate(masks[between], parts[between])
    return worth
