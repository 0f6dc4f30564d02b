"""From a game of outputs to a game of losses, and draws of its values.

Draws of the values of the loss of the mean, from a few parts at a time.

A draw is an order of the players, its reverse, and ``m`` parts that all their coalitions share. The
loss of the mean of ``m`` outputs has a bias of order ``1 / m``, which the jackknife removes: wholly
for squared error, and up to order ``1 / m**2`` for another smooth loss. What is left is measured,
as the change from jackknifing each half of the parts alone, and counts in the standard errors.
"""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skshapley.engines.terms import AdditiveGame
from skshapley.games.game import Game
from skshapley.games.permutation import random_places
from skshapley.games.sampling.replicates import with_replicates
from skshapley.loss.functions import Loss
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


def through_loss_of_replicates(game: Game, loss: Loss) -> Game:
    """One part, whose outputs are the loss of the mean over all draws, then over each replicate."""
    means = as_one_part(with_replicates(game))

    def apply(outputs: Array, *ids: Array) -> Array:
        return loss(outputs.reshape(*outputs.shape[:-1], -1, game.n_outputs), *ids)

    def worth(ids: Array, parts: Array, masks: Array) -> Array:
        return apply(means.worth(ids, parts, masks), ids)

    return replace(means, worth=worth, full=apply(means.full), empty=apply(means.empty))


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


_CELLS_PER_CALL = 1 << 22
_ENOUGH_DRAWS = 8  # fewer parts per draw are better than fewer draws than this
_MILLION = 1 << 20


@dataclass(frozen=True)
class LossSampler:
    """Makes draws from ``m`` parts each."""

    loss: Loss
    m: int
    # Whether the empty coalition takes the draw's parts too, so that an ignored player gets 0.
    samples_empty: bool

    @classmethod
    def within(cls, game: Game, loss: Loss, budget: int, samples_empty: bool) -> Self:
        """The sampler that suits the loss and a budget of model rows."""
        if game.n_parts == 1:
            return cls(loss, 1, samples_empty)
        m, fewest = 8, 2
        if not loss.is_quadratic:  # the bias must fall as fast as the noise does
            m, fewest = 16 << int(np.log2(max(1, budget / _MILLION)) / 4), 4
        while m > fewest and (m > game.n_parts or budget < _ENOUGH_DRAWS * draw_cost(game, m)):
            m //= 2
        return cls(loss, m, samples_empty)

    def draw(self, game: Game, n_draws: int, rng: np.random.Generator) -> Array:
        """``(n_games, n_draws, n_players, 2)``: the values, and their excess over the halves'.

        The games share the orders and the parts.
        """
        d, places = game.n_players, random_places(n_draws, game.n_players, rng)
        places = np.concatenate([places, d - 1 - places])
        parts, population = _choose_parts(game.weights, n_draws, self.m, rng)
        parts = np.tile(parts, (2, 1))

        walks = np.zeros((game.n_games, len(places), d + 1, 2))
        walks[:, :, d, 0] = self.loss(game.full, game.ids)[:, None]
        if self.samples_empty:
            walks[:, :, 0] = self._estimates(game.empty[:, parts], game.ids, population)
        else:
            walks[:, :, 0, 0] = self.loss(game.base, game.ids)[:, None]
        walks[:, :, 1:d] = self._between(game, places, parts, population)
        gains = np.diff(walks, axis=2)[:, np.arange(len(places))[:, None], places]
        return (gains[:, :n_draws] + gains[:, n_draws:]) / 2

    def _between(self, game: Game, places: Array, parts: Array, population: float) -> Array:
        """The estimates after each player of each order but the last."""
        if isinstance(game, AdditiveGame):  # a step is one addition, where a mask takes d
            return self._estimates(game.along(places)[..., None, :], game.ids, population)
        d = game.n_players
        found = np.empty((game.n_games, len(places), d - 1, 2))
        orders, steps = np.divmod(np.arange(len(places) * (d - 1)), max(1, d - 1))
        most = max(1, _CELLS_PER_CALL // (self.m * max(d, 4 * game.n_games * game.n_outputs)))
        for start in range(0, len(orders), most):
            order, step = orders[start : start + most], steps[start : start + most]
            masks = np.repeat(places[order] <= step[:, None], self.m, axis=0)
            outputs = game.evaluate(masks, parts[order].ravel())
            outputs = outputs.reshape(game.n_games, len(order), self.m, -1)
            found[:, order, step] = self._estimates(outputs, game.ids, population)
        return found

    def _estimates(self, outputs: Array, rows: Array, population: float) -> Array:
        whole = jackknife(self.loss, outputs, rows, population)
        if self.m < 4 or self.loss.is_quadratic:
            return np.stack([whole, np.zeros_like(whole)], axis=-1)
        halves = outputs.reshape(*outputs.shape[:-2], 2, self.m // 2, -1)
        coarse = jackknife(self.loss, halves, rows, population).mean(axis=-1)
        return np.stack([whole, whole - coarse], axis=-1)


def draw_cost(game: Game, m: int) -> int:
    """The model rows that one draw takes in one game."""
    return 2 * max(1, game.n_players - 1) * m * game.cost


def jackknife(loss: Loss, outputs: Array, rows: Array, population: float) -> Array:
    """The loss of a population's mean, from samples ``(g, ..., m, k)`` without replacement."""
    m, mean = outputs.shape[-2], outputs.mean(axis=-2, keepdims=True)
    plain = loss(mean, rows)[..., 0]
    if m == 1:
        return plain
    without_one = loss((m * mean - outputs) / (m - 1), rows).mean(axis=-1)
    return plain - (1 - m / population) * (m - 1) * (without_one - plain)


def _choose_parts(
    weights: Array, n_draws: int, m: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """``m`` parts per draw, and the size of their population: infinite if they may repeat."""
    n_parts = len(weights)
    if m > n_parts or np.ptp(weights) > 1e-9 * weights[0]:
        return rng.choice(n_parts, (n_draws, m), p=weights / weights.sum()), np.inf
    if n_parts == 1:
        return np.zeros((n_draws, 1), dtype=np.intp), 1
    return np.array([rng.choice(n_parts, m, replace=False) for _ in range(n_draws)]), n_parts


def with_bias(means: Array, variances: Array) -> Array:
    """The values' standard errors, from the means and variances ``(..., 2)`` of draws."""
    squared_bias = np.maximum(means[..., 1] ** 2 - variances[..., 1], 0)
    return np.sqrt(variances[..., 0] + squared_bias)
