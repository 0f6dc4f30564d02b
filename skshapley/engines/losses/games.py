"""From a game of outputs to a game of losses."""

import copy
from dataclasses import replace

import numpy as np

from skshapley.engines.losses.loss import Loss
from skshapley.games.game import Game
from skshapley.removal.base import GameFactory
from skshapley.removal.draws import DrawnGames
from skshapley.removal.marginal import ReferenceGames
from skshapley.utils.typing import Array


def as_one_part(game: Game) -> Game:
    """The same new batch, in which a coalition is always evaluated in all parts."""
    if game.n_parts == 1:
        return game

    def worth(ids: Array, parts: Array, masks: Array) -> Array:
        if len(masks) == 1:
            return game.take(ids).value(masks[0])
        return np.concatenate([game.take(ids[[i]]).value(own) for i, own in enumerate(masks)])

    return Game.of(
        worth,
        n_players=game.n_players,
        full=game.full,
        empty=game.base[:, None],
        active=game.active,
        cost=game.cost * game.n_parts,
    )


def through_loss(game: Game, loss: Loss) -> Game:
    """The game whose parts are the losses of those of a new batch."""

    def worth(ids: Array, parts: Array, masks: Array) -> Array:
        return loss(game.worth(ids, parts, masks), ids)[..., None]

    full, empty = loss(game.full)[..., None], loss(game.empty)[..., None]
    return replace(game, worth=worth, full=full, empty=empty)


def of_single_rows(games: GameFactory) -> GameFactory:
    """These games with one of the model's own outputs as each part, as a mean of losses needs."""
    if isinstance(games, ReferenceGames):
        return games
    if not isinstance(games, DrawnGames):
        raise ValueError(
            "average='loss' needs a removal that fills in rows, and this one estimates only their "
            "mean output. Use average='prediction', or a removal such as 'marginal' or 'gaussian'."
        )
    plain = copy.copy(games)
    plain.empty, plain.shift = games.empty - games.shift, np.zeros_like(games.shift)
    return plain
