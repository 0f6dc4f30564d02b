"""Shapley values as an integral over ``q``, the chance that each other player is present."""

from functools import partial

import numpy as np

from skshapley.games.contributions.coalitions import by_probability, single
from skshapley.games.contributions.gains import own_contributions, shared_contributions
from skshapley.games.contributions.semivalue import sweep_method
from skshapley.games.game import Estimate, Game
from skshapley.games.sampling.allocation import spread_parts
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.parts import draws_per_call
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option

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
