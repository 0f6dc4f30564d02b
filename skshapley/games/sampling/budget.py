"""What samplers do with a budget: skip idle players, enumerate if possible, stop at ``tol``."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from skshapley.games.game import Estimate, Game
from skshapley.games.quantities import SHAPLEY, Quantity
from skshapley.games.sampling.error_bars import never_zero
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
            found = _in_stages(batch, method, budget, seed, tol)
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


def _in_stages(game: Game, method: Method, budget: int, seed: int, tol: float | None) -> Estimate:
    if method.among is not None:
        values, errors = _zeros(game, method.quantity), _zeros(game, method.quantity)
        line_ups, which = np.unique(game.players, axis=0, return_inverse=True)
        for number, players in enumerate(line_ups):
            alike = np.flatnonzero(which.ravel() == number)
            found = _in_stages(game.take(alike), method.among(players), budget, seed, tol)
            values[alike], errors[alike] = found[:2]
        return Estimate(values, errors)

    d, coalitions = game.n_players, (budget - 1) // game.cost
    whole, exact = method.quantity.n_coalitions(d) * game.n_parts, method.quantity.enumerate
    if tol is None or d == 1:
        if whole <= coalitions:
            return exact(game)
        values, std_errors, _ = method.run(game, coalitions, seed)
        if std_errors is not None:
            std_errors = never_zero(std_errors, values, game.full, coalitions)
        return Estimate(values, std_errors)

    if method.narrows and game.support is not None and game.n_games > 1:  # stages differ by game
        games = (game.take(np.array([i])) for i in range(game.n_games))
        each = [np.array(_in_stages(one, method, budget, seed, tol)[:2]) for one in games]
        return Estimate(*np.concatenate(each, axis=1))

    width = max(2, _part_width(game) or d) if method.narrows else d
    first = max(method.first_stage * width, method.fewest(width, game.n_parts))
    if whole <= coalitions:  # sample only with what enumeration, the last resort, leaves over
        coalitions = int(min(coalitions - whole, whole // 2))
        sizes = list(_doubling(first, coalitions)) if coalitions >= first else []
    else:
        sizes, whole = list(_doubling(first, coalitions)), np.inf
    values, errors, late = _staged(game, method, sizes, seed, tol)
    if len(late) and whole < np.inf:
        values[late], errors[late] = exact(game.take(late)).values, 0
    return Estimate(values, errors)


def _staged(
    game: Game, method: Method, sizes: list[int], seed: int, tol: float
) -> tuple[Array, Array, Array]:
    """Values, standard errors, and the positions of the games that are still above ``tol``."""
    axes = tuple(range(1, 1 + method.quantity.n_player_axes))
    values = _zeros(game, method.quantity)
    variances, reported = np.zeros((2, *values.shape))
    running = np.arange(game.n_games)
    for stage, size in enumerate(sizes):
        found, std_errors, _ = method.run(game.take(running), size, seed + (stage << 32))
        assert std_errors is not None
        old, new = (each.mean(axes, keepdims=True) for each in (variances[running], std_errors**2))
        # One weight for all players keeps their sum. An early stage that merely looks precise
        # gets no more than its share of the rows, and a later one cannot silence it altogether.
        by_precision = np.divide(old, old + new, out=np.ones_like(old), where=old + new > 0)
        so_far = np.array(sizes[: stage + 1], dtype=np.float64)
        share = np.clip(by_precision, size / so_far.sum(), size**3 / (so_far**3).sum())
        values[running] += share * (found - values[running])
        variances[running] = (1 - share) ** 2 * variances[running] + (share * std_errors) ** 2
        now = np.sqrt(variances[running]), values[running], game.full[running]
        reported[running] = never_zero(*now, so_far.sum())
        running = running[_largest(reported[running]) > tol]
        if not len(running):
            break
    return values, reported, running


def _doubling(size: int, total: int) -> Iterator[int]:
    """Sizes that double from ``size`` and sum to ``total``; the last takes what is left."""
    while total >= 3 * size:
        yield size
        total, size = total - size, 2 * size
    yield total
