"""The mean marginal contribution over the orders that a rule allows, enumerated or sampled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from skshapley.games.contributions.permutation import contributions, paired
from skshapley.games.exact import MAX_PLAYERS
from skshapley.games.game import Estimate, Game
from skshapley.games.quantities import Quantity, all_coalitions
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.parts import Draws, averaged, draws_per_call
from skshapley.utils.typing import Array

# Bits that no coalition's number reaches; the higher one is set in all of them.
NEVER, ALWAYS = 29, 30


class Orders(ABC):
    """A set of equally likely orders of some players."""

    quantity: ClassVar[str]

    @abstractmethod
    def among(self, players: Array) -> Self:
        """The same orders with only these players in them, numbered from 0."""

    @abstractmethod
    def n_coalitions(self) -> int:
        """How many coalitions begin an order, apart from the empty and the full one."""

    @abstractmethod
    def enumerate(self, game: Game) -> Array:
        """The exact values, from each of those coalitions once."""

    @abstractmethod
    def sample(self, n_orders: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each player's place in random orders, and in their opposites: ``(n_orders, d)`` each."""


class Numbered(NamedTuple):
    """The coalitions with these numbers, of which a player is a member if its bit is set."""

    bits: Array  # (d,)
    numbers: range


def worths(game: Game, families: Sequence[Numbered]) -> Array:
    """The value of every coalition of the families, end to end: ``(n_games, m, n_outputs)``."""
    found = [game.value(masks) for masks in _batches(families, draws_per_call(1, game.n_players))]
    return np.concatenate([np.empty((game.n_games, 0, game.n_outputs)), *found], axis=1)


def _batches(families: Sequence[Numbered], size: int) -> Iterator[Array]:
    """Masks in batches of about that size, so that small families share a call of the model."""
    waiting, n_waiting = [], 0
    for bits, numbers in families:
        for start in numbers[::size]:
            chosen = np.arange(start, min(start + size, numbers.stop), dtype=np.int32) | 1 << ALWAYS
            waiting.append((chosen[:, None] >> bits) & 1 > 0)
            n_waiting += len(chosen)
            if n_waiting >= size:
                yield np.concatenate(waiting)
                waiting, n_waiting = [], 0
    if waiting:
        yield np.concatenate(waiting)


def restricted_method(orders: Orders, antithetic: bool = True) -> Method:
    """Enumerate where the budget allows, and otherwise walk random orders."""
    method = _for_all_players(orders, antithetic)
    return method._replace(among=lambda left: _for_all_players(orders.among(left), antithetic))


def _for_all_players(orders: Orders, antithetic: bool) -> Method:
    count = orders.n_coalitions()
    cost = count if count <= all_coalitions(MAX_PLAYERS) else np.inf
    # Before it is known which players are idle, this is an upper bound.
    quantity = Quantity(
        orders.quantity, 1, partial(_exactly, orders), lambda d: min(cost, all_coalitions(d))
    )
    draw, n_orders = partial(_draw, orders, antithetic), 2 if antithetic else 1
    method = averaged(draw, coalitions=lambda d: n_orders * (d - 1), efficient=True)
    return method._replace(quantity=quantity)


def _exactly(orders: Orders, game: Game) -> Estimate:
    values = orders.enumerate(game)
    return Estimate(values, np.zeros_like(values))


def _draw(
    orders: Orders, antithetic: bool, game: Game, parts: Array, rng: np.random.Generator
) -> Draws:
    narrow = np.min_scalar_type(game.n_players)
    places, opposite = (each.astype(narrow) for each in orders.sample(len(parts), rng))
    if antithetic:
        return paired(game, parts, places, opposite)
    return Draws(contributions(game, parts, places))
