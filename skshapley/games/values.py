"""Shapley values of a user's own cooperative game."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skshapley.games.game import Game
from skshapley.games.methods import SAMPLERS, Plan, plan
from skshapley.utils.persistence import Versioned, public
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import check_count, check_option, draw_seed


@dataclass(kw_only=True, eq=False)
class GameValues(Versioned):
    """The value of each player of a cooperative game.

    Attributes
    ----------
    values : ndarray of shape (n_players,) or (n_players, n_outputs)
        One float64 value per player, and per output of a vector-valued game.
    std_errors : ndarray like ``values``, or None
        Zeros for exact methods, and None where the method cannot tell its error.
    n_evaluations : int
        Coalitions evaluated, the empty and the full one included; 0 for a closed form.

    Examples
    --------
    >>> from skshapley.games import max_shapley_values
    >>> result = max_shapley_values([6, 12, 42], 0)
    >>> result.values, result.std_errors
    (array([ 2.,  5., 35.]), array([0., 0., 0.]))
    """

    values: Array
    std_errors: Array | None
    n_evaluations: int = 0


# A user's function as a game.


class CheckedFunction:
    """Calls ``v`` on a copy of the coalitions, checks what it returns, and counts."""

    def __init__(self, v: Callable[[Array], Any]) -> None:
        if not callable(v):
            raise TypeError(
                f"v is a {type(v).__name__}. Pass a function from a boolean array of shape "
                "(n_coalitions, n_players) to the worth of each coalition."
            )
        self.v = v
        self.n_evaluations = 0
        self.output_shape: tuple[int, ...] | None = None

    def __call__(self, masks: Array) -> Array:
        given = np.asarray(self.v(np.array(masks, order="C")))
        try:
            if given.dtype.kind not in "fiubO":
                raise TypeError
            worth = given.astype(np.float64)
        except (TypeError, ValueError):
            raise TypeError(f"v returned dtype {given.dtype}. Return real numbers.") from None
        if worth.ndim not in (1, 2) or len(worth) != len(masks) or not worth.size:
            raise ValueError(
                f"v returned shape {worth.shape} for {len(masks)} coalitions. It gets one "
                "coalition per row; return shape (n_coalitions,) or (n_coalitions, n_outputs)."
            )
        if self.output_shape not in (None, worth.shape[1:]):
            raise ValueError(
                f"v returned shape {self.output_shape} per coalition, and then {worth.shape[1:]}. "
                "Return the same number of outputs every time."
            )
        if not np.isfinite(worth).all():
            members = np.flatnonzero(masks[np.nonzero(~np.isfinite(worth))[0][0]])
            raise ValueError(
                f"v returned NaN or infinity for the coalition {members}. "
                "Return a finite worth for every coalition, the empty one included."
            )
        self.output_shape = worth.shape[1:]
        self.n_evaluations += len(masks)
        return worth


def user_game(
    v: Callable[[Array], Array], n_players: int, ends: Array | None = None, width: int | None = None
) -> Game:
    """A batch of one game.

    ``ends`` is the worth of no player and of all, if already known; ``width`` is as in ``Game.of``.
    """
    if ends is None:
        ends = v(np.repeat([[False], [True]], n_players, axis=1))
    ends = ends.reshape(2, -1)

    def worth(games: Array, parts: Array, masks: Array) -> Array:
        return v(masks[0]).reshape(1, len(parts), -1)

    return Game.of(worth, n_players=n_players, full=ends[1:], empty=ends[:1], width=width)


@public
def shapley_values(
    v: Callable[[Array], Any],
    n_players: int,
    method: str = "exact",
    budget: int | None = None,
    random_state: Seed = None,
    **options: Any,
) -> GameValues:
    """Divide ``v(all) - v(none)`` among the players of a cooperative game.

    Parameters
    ----------
    v : callable
        Maps a boolean array of shape (n_coalitions, n_players) to finite worths of shape
        (n_coalitions,) or (n_coalitions, n_outputs). It is called on large batches.
    n_players : int
        The number of players; at most 24 for ``"exact"``.
    method : str, default="exact"
        ``"exact"`` enumerates. ``"kernel"`` is the most accurate sampler for its cost, and
        ``"least_squares"``, ``"unbiased"``, ``"fixed"`` and ``"adaptive"`` are the other solvers of
        :class:`~skshapley.KernelShapley`. ``"permutation"``, ``"semivalue"``, ``"multilinear"``,
        ``"sgd"``, ``"owen"``, ``"local"``, ``"connected"`` and ``"ls_tree"`` are the methods of the
        explainers with those names. ``"sized"`` is the regression of
        :class:`~skshapley.TextShapley` for long texts, whose slopes depend on a coalition's size.
        ``"logistic"`` refines ``"kernel"`` for probabilities of up to 16 players, by interpolating
        their log-odds.
    budget : int, optional
        The most coalitions to evaluate, the empty and the full one included. One that is too small
        raises. By default samplers take 2,048, or 32 per player if that is more. A sampler whose
        budget covers all coalitions gives exact values.
    random_state : int, RandomState or Generator, optional
        Seeds the sampling.
    **options
        The parameters that the method has as an explainer, such as ``tol``, ``antithetic``,
        ``precedence``, ``hierarchy``, ``graph`` or ``tree``.

    Returns
    -------
    GameValues

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley.games import shapley_values
    >>> fares = np.array([6, 12, 42])
    >>> shapley_values(lambda riders: (riders * fares).max(axis=1), 3).values
    array([ 2.,  5., 35.])
    """
    d, checked = check_count(n_players, "n_players"), CheckedFunction(v)
    chosen, seed = plan(method, d, options), draw_seed(random_state)
    (coalitions,) = _split_budget(budget, [chosen], method)
    values, std_errors, _ = chosen.run(user_game(checked, d), coalitions, seed)
    return _result(checked, values[0], None if std_errors is None else std_errors[0])


@public
def temporal_shapley_values(
    v: Callable[[Array], Any],
    times: Any,
    method: str = "exact",
    budget: int | None = None,
    random_state: Seed = None,
    **options: Any,
) -> GameValues:
    """Shapley values over the orders in which earlier players precede later ones.

    Credit goes to whoever achieved something first. The players of one period share, by their
    Shapley values, what they add to all earlier players. Exact values cost ``2**size`` coalitions
    per period, so there can be any number of players if no period has more than 24.

    Parameters
    ----------
    v : callable
        The game, as in :func:`shapley_values`.
    times : array-like of shape (n_players,)
        When each player arrived: numbers, dates or anything else that can be sorted.
    method : str, default="exact"
        ``"exact"``, or a sampler of :func:`shapley_values`, for each period.
    budget : int, optional
        The most coalitions to evaluate over all periods.
    random_state : int, RandomState or Generator, optional
        Seeds the sampling.
    **options
        The sampler's options.

    Returns
    -------
    GameValues

    References
    ----------
    Kotthoff et al. (2018), "Quantifying algorithmic improvements over time".

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley.games import temporal_shapley_values
    >>> fares = np.array([6, 12, 42])
    >>> temporal_shapley_values(lambda riders: (riders * fares).max(axis=1), [1, 2, 3]).values
    array([ 6.,  6., 30.])
    """
    check_option(method, "method", ["exact", "permutation", *SAMPLERS])
    if "precedence" in options:
        raise TypeError("times sets the order here. For precedence, use shapley_values.")
    period_of, checked, seed = _periods(times), CheckedFunction(v), draw_seed(random_state)
    plans = [plan(method, int(size), options) for size in np.bincount(period_of)]
    budgets = _split_budget(budget, plans, method)
    before = checked(np.zeros((1, len(period_of)), dtype=bool))
    values, std_errors = np.zeros((2, len(period_of), before.size))
    for period, (chosen, coalitions) in enumerate(zip(plans, budgets, strict=True)):
        players = np.flatnonzero(period_of == period)
        after = checked(period_of[None] <= period)
        joining = _joining(checked, period_of < period, players)
        game = user_game(joining, len(players), np.concatenate([before, after]), len(period_of))
        found, errors, _ = chosen.run(game, coalitions, seed + period)
        values[players], std_errors[players] = found[0], np.nan if errors is None else errors[0]
        before = after
    return _result(checked, values, None if np.isnan(std_errors).any() else std_errors)


def _periods(times: Any) -> Array:
    if np.ndim(times) != 1 or not len(times):
        raise ValueError(f"times has shape {np.shape(times)}. Pass one time per player.")
    column = pd.Series(times)
    if column.isna().any():
        raise ValueError("times has missing values. Pass a time for every player.")
    try:
        column.sort_values()
    except TypeError as error:
        raise TypeError(f"times cannot be put in order ({error}). Use one kind of time.") from None
    return pd.factorize(column, sort=True)[0]


def _joining(v: CheckedFunction, earlier: Array, players: Array) -> Callable[[Array], Array]:
    def worth(masks: Array) -> Array:
        wide = np.tile(earlier, (len(masks), 1))
        wide[:, players] = masks
        return v(wide)

    return worth


def _split_budget(budget: int | None, plans: list[Plan], method: str) -> list[int]:
    """Coalitions for each of consecutive games, whose ends are paid for first."""
    if budget is None:
        return [each.usual for each in plans]
    minimum = len(plans) + 1 + sum(each.fewest for each in plans)
    if check_count(budget, "budget", minimum=0) < minimum:
        raise ValueError(
            f"budget={budget} is too small: method={method!r} takes at least {minimum} coalitions "
            f"of this game, the empty and the full one included. Set budget to at least {minimum}."
        )
    spare, claims = int(budget) - minimum, max(1, sum(each.usual for each in plans))
    return [each.fewest + spare * each.usual // claims for each in plans]


def _result(v: CheckedFunction, values: Array, std_errors: Array | None) -> GameValues:
    shape = (len(values), *(v.output_shape or ()))
    return GameValues(
        values=values.reshape(shape),
        std_errors=None if std_errors is None else std_errors.reshape(shape),
        n_evaluations=v.n_evaluations,
    )
