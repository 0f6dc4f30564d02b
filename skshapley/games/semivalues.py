"""Shapley values as mean marginal contributions to random coalitions.

Drawing a size uniformly and then a coalition of that size is the same as drawing ``q`` uniformly
and admitting each player with probability ``q``. So semivalue and multilinear sampling differ only
in how they stratify: by size, or by ``q``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import combinations
from math import comb
from typing import NamedTuple, TypeAlias

import numpy as np

from skshapley.games.game import Estimate, Game
from skshapley.games.permutation import random_places
from skshapley.games.sampling.allocation import allocate, spread_parts
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.error_bars import FITTED, VarianceInflation, floored
from skshapley.games.sampling.parts import Draws, averaged, combine, draws_per_call
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option


class Sweep(NamedTuple):
    """Some random coalitions whose weighted contributions make one unbiased estimate."""

    weights: Array  # (m,), summing to 1
    sample: Callable[[int, np.random.Generator], Array]  # n sweeps -> masks (n, m, n_candidates)

    @property
    def n_samples(self) -> int:
        """As in ``Draws``: two coalitions tell about as much as an antithetic pair."""
        return max(1, len(self.weights) // 2)


# (n_candidates, the most coalitions wanted) -> the largest such sweep, or else the smallest one.
Scheme: TypeAlias = Callable[[int, int], Sweep]


def single(antithetic: bool, n_candidates: int, most: int) -> Sweep:
    """One coalition of a uniform size."""
    return by_probability(antithetic, n_candidates, 1)


def by_probability(antithetic: bool, n_candidates: int, most: int) -> Sweep:
    """One coalition from each of equal intervals of ``q``; complements cover the upper half."""
    n_strata = max(1, most // (1 + antithetic))

    def sample(n: int, rng: np.random.Generator) -> Array:
        q = (np.arange(n_strata) + rng.random((n, n_strata))) / (n_strata * (1 + antithetic))
        return rng.random((n, n_strata, n_candidates), dtype=np.float32) < q[..., None]

    sweep = Sweep(np.full(n_strata, 1 / n_strata), sample)
    return _with_complements(sweep) if antithetic else sweep


def by_size(antithetic: bool, n_candidates: int, most: int) -> Sweep:
    """As many coalitions of every size; a size with no more than that is enumerated."""
    sizes = np.arange(n_candidates // 2 + 1 if antithetic else n_candidates + 1)
    # With complements a size stands for its mirror image too, unless it is its own.
    shares = np.where(antithetic & (2 * sizes < n_candidates), 2, 1) / (n_candidates + 1)
    # Capped, since no sweep is that long and the true numbers overflow.
    totals = np.array([min(_comb(n_candidates, size), 1 << 40) for size in sizes.tolist()])
    room = most // (1 + antithetic)
    each = max(1, room // len(sizes))
    while each < totals.max() and np.minimum(totals, each + 1).sum() <= room:
        each += 1
    counts = np.minimum(totals, each)
    of_mask, starts = np.repeat(sizes, counts), np.cumsum(counts) - counts

    def sample(n: int, rng: np.random.Generator) -> Array:
        places = random_places(n * len(of_mask), n_candidates, rng)
        masks = places.reshape(n, len(of_mask), n_candidates) < of_mask[:, None]
        for size in sizes[totals <= each].tolist():
            masks[:, starts[size] : starts[size] + counts[size]] = _all_of_size(n_candidates, size)
        return masks

    sweep = Sweep(np.repeat(shares / counts, counts), sample)
    return _with_complements(sweep) if antithetic else sweep


def _comb(n: int, size: int) -> int:
    return comb(n, min(size, n - size, 41))


@lru_cache(maxsize=16)
def _all_of_size(n: int, size: int) -> Array:
    masks = np.zeros((comb(n, size), n), dtype=bool)
    for mask, members in zip(masks, combinations(range(n), size), strict=True):
        mask[list(members)] = True
    return masks


def _with_complements(half: Sweep) -> Sweep:
    def sample(n: int, rng: np.random.Generator) -> Array:
        masks = half.sample(n, rng)
        return np.concatenate([masks, ~masks], axis=1)

    return Sweep(np.tile(half.weights / 2, 2), sample)


# Marginal contributions to given coalitions, and their means over sweeps.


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


_REPEATS = 16  # sweeps stay short enough for this many, which the standard errors come from
_FEW_DRAWS = 3
_PILOT_SHARE = 0.25
_FLOOR_SHARE = 0.25  # of an even split: a pilot can miss a player's rare, large contributions
# A high floor under the pilot's errors would hide how much the players differ.
_PILOT = FITTED._replace(unseen=0.03, by_size=0, fading=0.5)


def semivalue_method(
    *,
    antithetic: bool = True,
    joint: bool = False,
    stratified: bool = False,
    adaptive: bool = False,
) -> Method:
    """ApproSemivalue, which on a marginal game is IME, and its variants."""
    check_option(antithetic, "antithetic", (True, False))
    check_option(stratified, "stratified", (True, False))
    scheme = partial(by_size if stratified else single, bool(antithetic))
    return sweep_method(scheme, joint=joint, adaptive=adaptive)


def sweep_method(scheme: Scheme, *, joint: bool, adaptive: bool) -> Method:
    """The method that averages independent sweeps of a scheme."""
    check_option(joint, "joint", (True, False))
    check_option(adaptive, "adaptive", (True, False))
    if joint and adaptive:
        raise ValueError(
            "adaptive=True gives each feature its own number of coalitions, and joint=True shares "
            "them among all. Set one of them to False."
        )
    sampler = _Sampler(scheme, bool(joint))
    if adaptive:
        return Method(sampler.in_two_stages, lambda d, n_parts: 2 * sampler.fewest(d, n_parts))
    return Method(sampler.evenly, sampler.fewest)


@dataclass(frozen=True)
class _Sampler:
    scheme: Scheme
    joint: bool

    def cost_per_mask(self, d: int) -> int:
        """Evaluations that give every player one marginal contribution."""
        return d + 1 if self.joint else 2 * d

    def sweep(self, d: int, n_parts: int, coalitions: int) -> Sweep:
        most = coalitions // (self.cost_per_mask(d) * max(_REPEATS, 2 * n_parts))
        return self.scheme(d if self.joint else d - 1, most)

    def fewest(self, d: int, n_parts: int) -> int:
        return 2 * self.cost_per_mask(d) * len(self.sweep(d, n_parts, 0).weights)

    def evenly(
        self, game: Game, coalitions: int, seed: int, inflation: VarianceInflation = FITTED
    ) -> Estimate:
        sweep = self.sweep(game.n_players, game.n_parts, coalitions)
        cost = self.cost_per_mask(game.n_players) * len(sweep.weights)
        draw = partial(self.draw, sweep)
        method = averaged(draw, coalitions=lambda _: cost, efficient=False, inflation=inflation)
        return method.run(game, coalitions, seed)

    def draw(self, sweep: Sweep, game: Game, parts: Array, rng: np.random.Generator) -> Draws:
        if self.joint:
            values, spread = shared_sweeps(game, sweep, parts, rng)
            # So few draws may agree by chance, and the spread within them is then the better guide.
            is_scant = len(parts) <= _FEW_DRAWS and len(sweep.weights) > 1
            hints = spread / sweep.n_samples if is_scant else None
            return Draws(values, hints, n_samples=sweep.n_samples, are_joint=True)
        d = game.n_players
        values = own_sweeps(game, sweep, np.tile(np.arange(d), len(parts)), parts.repeat(d), rng)
        return Draws(values.reshape(game.n_games, len(parts), d, -1), n_samples=sweep.n_samples)

    def in_two_stages(self, game: Game, coalitions: int, seed: int) -> Estimate:
        """A pilot, then samples in proportion to each player's deviation.

        The stages' weights are fixed before the pilot is seen; pooling by count would be biased.
        """
        d = game.n_players
        first = max(int(_PILOT_SHARE * coalitions), self.fewest(d, game.n_parts))
        values, std_errors, _ = self.evenly(game, first, seed, _PILOT)
        assert std_errors is not None
        sweep = self.sweep(d, game.n_parts, first)
        n_sweeps, share = (coalitions - first) // (2 * len(sweep.weights)), first / coalitions
        for g in range(game.n_games):
            counts = neyman_counts(np.linalg.norm(std_errors[g], axis=1), n_sweeps)
            rng = np.random.default_rng([seed, 1])
            found, errors = _unevenly(game.take(np.array([g])), sweep, counts, rng)
            values[g] += (1 - share) * (found - values[g])
            std_errors[g] = np.hypot(share * std_errors[g], (1 - share) * errors)
        n_samples = coalitions // (4 * d)
        return Estimate(values, np.sqrt(floored(std_errors**2, values, n_samples)))


def neyman_counts(deviations: Array, total: int) -> Array:
    """Split ``total`` samples: a floor for everyone, and the rest in proportion to deviation."""
    d = len(deviations)
    floor = max(2, int(_FLOOR_SHARE * total / d))
    # Coarsely rounded, so that the last bits of a prediction do not change the split.
    claims = np.round(64 * deviations / deviations.max()) if deviations.any() else np.ones(d)
    ends = np.cumsum(claims.astype(np.int64))
    return floor + np.diff(ends * (total - floor * d) // ends[-1], prepend=0)


def _unevenly(
    game: Game, sweep: Sweep, counts: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Values and standard errors ``(d, k)`` of one game, from ``counts[i]`` sweeps for player i."""
    plans = [allocate(game, count, rng) for count in counts]
    parts = [plan.part_of_draw for plan in plans]
    lengths = [len(own) for own in parts]
    players = np.arange(game.n_players).repeat(lengths)
    draws = np.split(
        own_sweeps(game, sweep, players, np.concatenate(parts), rng),
        np.cumsum(lengths[:-1]),
        axis=1,
    )
    values, std_errors = np.empty((2, game.n_players, game.n_outputs))
    for i, (plan, own) in enumerate(zip(plans, draws, strict=True)):
        ranks = None if game.ranks is None else game.ranks[:, game.players[0, i], None]
        alone = replace(game, players=np.zeros((1, 1), dtype=np.intp), ranks=ranks)
        own_draws = Draws(own[:, :, None], n_samples=sweep.n_samples)
        values[i], std_errors[i], _ = combine(alone, plan, own_draws, efficient=False)
    return values, std_errors


# Shapley values as an integral over ``q``, the chance that each other player is present.


GRIDS = ("grid", "trapezoid")


def multilinear_method(
    *,
    sampling: str = "stratified",
    antithetic: bool = True,
    joint: bool | str = "auto",
    adaptive: bool = False,
) -> Method:
    """Owen sampling (Okhrati and Lipani, 2020). A grid has no standard errors."""
    check_option(sampling, "sampling", ("stratified", "random", *GRIDS))
    check_option(antithetic, "antithetic", (True, False))
    check_option(joint, "joint", ("auto", True, False))
    shared = not adaptive if joint == "auto" else bool(joint)
    if sampling not in GRIDS:
        scheme = partial(by_probability if sampling == "stratified" else single, bool(antithetic))
        return sweep_method(scheme, joint=shared, adaptive=adaptive)
    if adaptive:
        raise ValueError(
            f"adaptive=True needs standard errors, and sampling={sampling!r} has none. "
            "Use sampling='stratified'."
        )
    run = partial(_on_grid, sampling == "trapezoid", bool(antithetic), shared)
    return Method(run, lambda d, n_parts: 6 * (d + 1 if shared else 2 * d), has_std_errors=False)


def grid_nodes(n_nodes: int, trapezoid: bool) -> tuple[Array, Array]:
    """Evenly spaced values of ``q`` from 0 to 1, and their weights."""
    weights = np.ones(n_nodes)
    weights[[0, -1]] = 0.5 if trapezoid else 1
    return np.linspace(0, 1, n_nodes), weights / weights.sum()


def _on_grid(
    trapezoid: bool, antithetic: bool, joint: bool, game: Game, coalitions: int, seed: int
) -> Estimate:
    """Two coalitions per node: independent, or one and the complement from the mirrored node."""
    d, rng = game.n_players, np.random.default_rng(seed)
    cost = 2 * (d + 1 if joint else 2 * d)
    nodes, weights = grid_nodes(coalitions // cost, trapezoid)
    parts = spread_parts(game.weights, len(nodes), rng)
    values = np.zeros((game.n_games, d, game.n_outputs))
    step = draws_per_call(4 * cost, d)
    for some in (slice(start, start + step) for start in range(0, len(nodes), step)):
        q = nodes[some, None, None]
        shape = (2, len(q), 1, d) if joint else (2, len(q), d, d - 1)
        masks = rng.random(shape, dtype=np.float32) < q
        if antithetic:
            masks[1] = ~masks[0]
        own, masks = np.tile(parts[some], 2), masks.reshape(-1, shape[-1])
        if joint:
            gains = shared_contributions(game, own, masks)
        else:
            gains = own_contributions(game, np.tile(np.arange(d), len(own)), own.repeat(d), masks)
        gains = gains.reshape(game.n_games, 2, len(q), d, -1).mean(axis=1)
        values += np.einsum("n,gndk->gdk", weights[some], gains)
    return Estimate(values, None)
