"""Shapley values as mean marginal contributions to random coalitions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from skshapley.games.contributions.coalitions import Scheme, Sweep, by_size, single
from skshapley.games.contributions.gains import own_sweeps, shared_sweeps
from skshapley.games.game import Estimate, Game
from skshapley.games.sampling.allocation import allocate
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.error_bars import FITTED, VarianceInflation, floored
from skshapley.games.sampling.parts import Draws, averaged, combine
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option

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
