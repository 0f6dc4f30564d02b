"""Values that average over only some of the orders of the players."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import betaln

from skshapley.games.exact import MAX_PLAYERS, Quantity, all_coalitions, differences, subset_sizes
from skshapley.games.game import Estimate, Game
from skshapley.games.hierarchy import FeatureLookup
from skshapley.games.permutation import contributions, paired, random_places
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


# Asymmetric Shapley values: the orders in which every tier of players precedes the next.


UNLISTED = -1


def read_precedence(precedence: Any, lookup: FeatureLookup) -> Array:
    """The tier of each player, from a list of tiers."""
    if isinstance(precedence, str | bytes | Mapping | Set) or not isinstance(precedence, Iterable):
        raise ValueError(
            "precedence must be a list of tiers, earliest first, each a list of features; got "
            f"{precedence!r}. Other partial orders are not supported."
        )
    tiers = np.full(len(lookup.names), UNLISTED)
    for number, tier in enumerate(precedence):
        members = lookup.members(tier)
        if members == []:
            raise ValueError("precedence has an empty tier. Remove it, or put a feature in it.")
        for member in members or [tier]:
            player = lookup.find(member, "precedence", "entry")
            if tiers[player] != UNLISTED:
                raise ValueError(
                    f"precedence has the feature {member!r} more than once. Put it in one tier: "
                    "each tier precedes the next, and other partial orders are not supported."
                )
            tiers[player] = number
    if tiers.max() < 1:
        raise ValueError(
            "precedence has fewer than two tiers, and so restricts nothing: features that it does "
            "not list may stand anywhere. To put some first, list the others as a second tier."
        )
    return tiers


class Precedence(Orders):
    """``tiers`` holds each player's tier, or ``UNLISTED`` for one that may stand anywhere.

    ``sizes`` also counts the members that were left out of the game, since they shift the others.
    """

    quantity = "asymmetric Shapley"

    def __init__(self, tiers: Array, sizes: Array | None = None) -> None:
        self.tiers = tiers
        self.sizes = np.bincount(tiers[tiers != UNLISTED], minlength=1) if sizes is None else sizes
        self.n_unlisted, *self.n_members = np.bincount(
            tiers - UNLISTED, minlength=len(self.sizes) + 1
        ).tolist()

    def among(self, players: Array) -> Self:
        return type(self)(self.tiers[players], self.sizes)

    def n_coalitions(self) -> int:
        return ((1 + sum(2**n - 1 for n in self.n_members)) << self.n_unlisted) - 2

    def enumerate(self, game: Game) -> Array:
        # One table per tier, its members in the high bits and the unlisted players in the low
        # ones. Each table ends with the coalitions that the next begins with.
        between = worths(game, self._families())
        chain = np.concatenate([game.base[:, None], between, game.full[:, None]], axis=1)
        values, start = np.zeros((game.n_games, game.n_players, game.n_outputs)), 0
        unlisted = np.flatnonzero(self.tiers == UNLISTED)
        for tier, n_members in enumerate(self.n_members):
            table = chain[:, start : start + (1 << n_members + self.n_unlisted)]
            start += table.shape[1] - (1 << self.n_unlisted)
            players = np.r_[unlisted, np.flatnonzero(self.tiers == tier)]
            for bit, player in enumerate(players.tolist()):
                if bit in (0, self.n_unlisted):
                    weights = self._weights(tier, of_member=bit == self.n_unlisted)
                values[:, player] += weights @ differences(table, bit)
        return values

    def _families(self) -> list[Numbered]:
        families, unlisted = [], self.tiers == UNLISTED
        last = max(self.tiers.max(), 0)  # whose table ends with the full coalition
        for tier in np.union1d(self.tiers[~unlisted], [0]):
            bits = np.where(self.tiers < tier, ALWAYS, NEVER).astype(np.uint8)
            bits[unlisted] = np.arange(self.n_unlisted)
            bits[self.tiers == tier] = self.n_unlisted + np.arange(self.n_members[tier])
            stop = (1 << self.n_members[tier] + self.n_unlisted) - int(tier == last)
            families.append(Numbered(bits, range(1 << self.n_unlisted if tier else 1, stop)))
        return families

    def _weights(self, tier: int, of_member: bool) -> Array:
        """The chance that a player comes right after each coalition of a tier's table without it.

        A random order's first places are those of a uniform one, with the listed players' refilled.
        """
        size, n_members, n_listed = self.sizes[tier], self.n_members[tier], self.sizes.sum()
        is_last = tier == len(self.sizes) - 1
        # By how many of the tier have come, then by how many unlisted players or members in play.
        come = np.arange(size + (is_last and not of_member))[:, None]
        n_free, n_bound = self.n_unlisted - (not of_member), n_members - of_member
        free, bound = np.arange(n_free + 1), np.arange(n_bound + 1)
        listed, d = self.sizes[:tier].sum() + come, n_listed + self.n_unlisted
        start = np.exp(_log_comb(n_listed, listed) - _log_comb(d, listed + free))
        next_up = ((n_listed - listed) / (size - come) if of_member else 1) / (d - listed - free)
        members = np.exp(_log_comb(size - n_members, come - bound) - _log_comb(size, come))
        by_size = members.T @ (start * next_up)
        return by_size[np.ix_(subset_sizes(n_bound), subset_sizes(n_free))].ravel()

    def sample(self, n_orders: int, rng: np.random.Generator) -> tuple[Array, Array]:
        left_out = np.repeat(np.arange(len(self.sizes)), self.sizes - self.n_members)
        tiers, d = np.r_[self.tiers, left_out], len(self.tiers)
        places = random_places(n_orders, len(tiers), rng).astype(np.intp)
        places, listed = np.concatenate([places, len(tiers) - 1 - places]), tiers != UNLISTED
        # The places that listed players hold are refilled tier by tier, in their order within one.
        held = places[:, listed]
        turns = np.argsort(tiers[listed] * len(tiers) + held, axis=1)
        np.put_along_axis(held, turns, np.sort(held, axis=1), axis=1)
        places[:, listed] = held
        if len(left_out):
            places = places[:, :d].argsort(axis=1).argsort(axis=1)
        return places[:n_orders], places[n_orders:]


def _log_comb(n: Any, k: Any) -> Array:
    """The logarithm of ``C(n, k)``, which is minus infinity unless ``0 <= k <= n``."""
    inside = np.clip(k, 0, n)
    return np.where(inside == k, -np.log1p(n) - betaln(n - inside + 1, inside + 1), -np.inf)
