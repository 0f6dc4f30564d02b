"""What samplers do with a budget: skip idle players, enumerate if possible, stop at ``tol``."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skshapley.games.exact import SHAPLEY, Quantity
from skshapley.games.game import Estimate, Game
from skshapley.games.sampling.error_bars import never_zero
from skshapley.games.sampling.monte_carlo import in_stages, stage_sizes
from skshapley.games.sampling.replicates import counting_draws, split_replicates, with_replicates
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number


class Method(NamedTuple):
    """A way to estimate games of two or more players, all of them active."""

    # (game, coalitions, seed): may evaluate that many pairs of a coalition and a part per game.
    run: Callable[[Game, int, int], Estimate]
    # (n_players, n_parts) -> the fewest coalitions that ``run`` accepts; it grows with the players.
    fewest: Callable[[int, int], int]
    # Whether only the players that matter in a part cost anything there; see ``Game.support``.
    narrows: bool = False
    quantity: Quantity = SHAPLEY
    # False where the spread of the samples would miss a bias. ``run`` then returns None for them.
    has_std_errors: bool = True
    # Coalitions per player before ``tol`` may stop it: enough to trust its errors.
    first_stage: int = 48
    # For a method that depends on who the players are: the one for those with these numbers.
    among: "Callable[[Array], Method] | None" = None


def enumeration_budget(
    n_players: int, n_parts: int, cost: int = 1, quantity: Quantity = SHAPLEY
) -> float:
    """The model rows that exact values take; infinite beyond the limit of enumeration."""
    return 1 + quantity.n_coalitions(n_players) * n_parts * cost


def minimum_budget(
    method: Method, n_players: int, n_parts: int, cost: int = 1, part_width: int | None = None
) -> int:
    """The fewest model rows with which :func:`solve` handles such a game.

    ``part_width`` is the most players that matter in any one part, if that is not all of them.
    """
    if n_players < 2:
        return 1
    narrow = part_width is not None and (method.narrows or n_parts == 1)
    width = max(2, part_width or 0) if narrow else n_players
    sampled = 1 + method.fewest(width, n_parts) * cost
    return int(min(sampled, enumeration_budget(n_players, n_parts, cost, method.quantity)))


def check_budget(budget: int, minimum: int, n_players: int) -> None:
    """Raise unless the budget reaches the minimum."""
    if budget < minimum:
        raise ValueError(
            f"budget={budget} is too small for {n_players} features: the smallest estimate takes "
            f"{minimum} model rows. Set budget to at least {minimum}, or group the features."
        )


def check_tol(tol: Any, method: Method) -> None:
    """Raise unless ``tol`` is None, or a tolerance that this method can stop at."""
    if tol is not None:
        check_number(tol, "tol, unless it is None,")
        if not method.has_std_errors:
            raise ValueError(
                "tol needs standard errors, and this method has none with these settings. Leave "
                "tol unset, or sample at random."
            )


def solve(
    game: Game, method: Method, *, budget: int, seed: int, tol: float | None = None
) -> Estimate:
    """Estimate the values with at most ``budget`` model rows per game, ``game.full`` included.

    Inactive players get exactly 0, and a game that the budget can enumerate is exact. With
    ``tol``, independent stages of doubling size run until no standard error is above it.
    """
    widest = int(game.active.sum(axis=1).max())
    minimum = minimum_budget(method, widest, game.n_parts, game.cost, _part_width(game))
    check_budget(budget, minimum, widest)
    n_axes = method.quantity.n_player_axes
    values, std_errors = _zeros(game, method.quantity), _zeros(game, method.quantity)
    for games, players, batch in game.without_inactive():
        if batch.n_players:
            found = _solve_active(batch, method, budget, seed, tol)
            places: tuple[Array, ...] = games[:, None], players
            if n_axes == 2:
                places = games[:, None, None], players[:, :, None], players[:, None]
            values[places], std_errors[places] = found.values, found.std_errors
    converged = None if tol is None else _largest(std_errors) <= tol
    return Estimate(values, std_errors if method.has_std_errors else None, converged)


def _zeros(game: Game, quantity: Quantity) -> Array:
    players = [game.n_players] * quantity.n_player_axes
    return np.zeros((game.n_games, *players, quantity.n_layers * game.n_outputs))


def _largest(per_game: Array) -> Array:
    return per_game.reshape(len(per_game), -1).max(axis=1)


def _part_width(game: Game) -> int | None:
    return None if game.support is None else int(game.part_widths().max())


def _solve_active(
    game: Game, method: Method, budget: int, seed: int, tol: float | None
) -> Estimate:
    if method.among is not None:
        values, errors = _zeros(game, method.quantity), _zeros(game, method.quantity)
        line_ups, which = np.unique(game.players, axis=0, return_inverse=True)
        for number, players in enumerate(line_ups):
            alike = np.flatnonzero(which.ravel() == number)
            found = _solve_active(game.take(alike), method.among(players), budget, seed, tol)
            values[alike], errors[alike] = found[:2]
        return Estimate(values, errors)

    d, coalitions = game.n_players, (budget - 1) // game.cost
    whole = method.quantity.n_coalitions(d) * game.n_parts
    exact = partial(counting_draws, method.quantity.enumerate)
    if tol is None or d == 1:
        if whole <= coalitions:
            return exact(game)
        if not method.has_std_errors:
            return method.run(game, coalitions, seed)
        values, *variances = _sample(game, method, coalitions, seed)
        return Estimate(values, never_zero(np.sqrt(sum(variances)), values, game.full, coalitions))

    if method.narrows and game.support is not None and game.n_games > 1:  # stages differ by game
        games = (game.take(np.array([i])) for i in range(game.n_games))
        each = [np.array(_solve_active(one, method, budget, seed, tol)[:2]) for one in games]
        return Estimate(*np.concatenate(each, axis=1))

    width = max(2, _part_width(game) or d) if method.narrows else d
    first = max(method.first_stage * width, method.fewest(width, game.n_parts))
    can_enumerate = whole <= coalitions
    if can_enumerate:  # sample only with what enumeration, the last resort, leaves over
        coalitions = int(min(coalitions - whole, whole // 2))
        if coalitions < first:
            return exact(game)
    sizes, lasting = stage_sizes(first, coalitions), _zeros(game, method.quantity)

    def estimate(stage: int, games: Array) -> tuple[Array, Array]:
        values, variances, lasting[games] = _sample(
            game.take(games), method, sizes[stage], seed + (stage << 32)
        )
        return values, variances

    def floor(std_errors: Array, values: Array, games: Array, spent: int) -> Array:
        return never_zero(np.sqrt(std_errors**2 + lasting[games]), values, game.full[games], spent)

    # A regression's error falls faster than that of a mean.
    values, errors, *_ = in_stages(estimate, sizes, game.n_games, tol, power=3, floor=floor)
    if can_enumerate and len(late := np.flatnonzero(_largest(errors) > tol)):
        values[late], errors[late] = exact(game.take(late))[:2]
    return Estimate(values, errors)


def _sample(game: Game, method: Method, coalitions: int, seed: int) -> tuple[Array, Array, Array]:
    """Values, their variances, and further variances that no other seed would lower."""
    # Until every draw is visited, the choice among them errs far more than they do together.
    if game.replicates is None or coalitions < 1.2 * game.n_parts * method.fewest(
        game.n_players, 1
    ):
        values, std_errors, _ = method.run(game, coalitions, seed)
        assert std_errors is not None
        return values, std_errors**2, np.zeros_like(values)
    values, own, between = split_replicates(
        game, method.run(with_replicates(game), coalitions, seed)
    )
    return values, own, np.maximum(between - own, 0)  # the spread includes the sampler's noise
