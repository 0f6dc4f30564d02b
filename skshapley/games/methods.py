"""The solvers by name, for games that a user supplies as a function."""

import warnings
from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from skshapley.games.exact import check_enumerable, exact
from skshapley.games.game import Estimate, Game
from skshapley.games.graphs import (
    NeighbourhoodSolver,
    connected_patterns,
    local_patterns,
    read_graph,
)
from skshapley.games.hierarchy import FeatureLookup, TreeSolver, read_hierarchy, read_tree
from skshapley.games.orders import Precedence, read_precedence, restricted_method
from skshapley.games.owen import Hierarchy
from skshapley.games.permutation import permutation_method
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.regression.logistic import logistic_method
from skshapley.games.regression.sgd import sgd_method
from skshapley.games.regression.sized import sized_method
from skshapley.games.sampling.budget import (
    Method,
    check_tol,
    minimum_budget,
    solve,
)
from skshapley.games.semivalues import multilinear_method, semivalue_method
from skshapley.utils.validation import check_count, check_option, listing


class Plan(NamedTuple):
    """A solver for some number of players. Counts leave out the empty and full coalition."""

    run: Callable[[Game, int, int], Estimate]  # (game, coalitions, seed)
    fewest: int
    usual: int  # without a budget


def plan(method: str, n_players: int, options: dict[str, Any]) -> Plan:
    """Check a method and its options, before the game is evaluated."""
    check_option(method, "method", [*FIXED, *SAMPLERS, *ORDERED])
    if method in FIXED:
        _check_names(method, options, list(signature(FIXED[method]).parameters)[1:])
        return FIXED[method](n_players, **options)
    build = partial(ORDERED[method], n_players) if method in ORDERED else SAMPLERS[method]
    _check_names(method, options, ["tol", *signature(build).parameters])
    own = dict(options)
    tol = own.pop("tol", None)
    sampler = build(**own)
    check_tol(tol, sampler)
    fewest = minimum_budget(sampler, n_players, 1) - 1
    usual = min(max(2046, 32 * n_players, 2 * fewest), sampler.quantity.n_coalitions(n_players))
    return Plan(partial(_sample, sampler, tol), fewest, int(usual))


def _check_names(method: str, options: dict[str, Any], known: list[str]) -> None:
    unknown = [name for name in options if name not in known]
    if unknown:
        raise TypeError(
            f"method={method!r} has no option {listing(unknown)}. "
            f"It takes {listing(known) or 'none'}."
        )


def _sample(method: Method, tol: float | None, game: Game, coalitions: int, seed: int) -> Estimate:
    values, std_errors, converged = solve(game, method, budget=coalitions + 1, seed=seed, tol=tol)
    if std_errors is not None and converged is not None and not converged.all():
        warnings.warn(
            f"The budget ran out with a standard error of {std_errors.max():.3g}, above tol={tol}. "
            "Raise budget or tol.",
            RuntimeWarning,
            stacklevel=3,
        )
    return Estimate(values, std_errors)


def _fixed(solver: Callable[[Game], Estimate], coalitions: int) -> Plan:
    return Plan(lambda game, _coalitions, _seed: solver(game), coalitions, coalitions)


def _exact(n_players: int) -> Plan:
    check_enumerable(n_players, "Use method='kernel' with a budget.")
    return _fixed(exact, 2**n_players - 2)


def _local(n_players: int, graph: Any = "chain", order: int = 2, outside: str = "absent") -> Plan:
    return _on_graph(local_patterns, n_players, graph, order, outside)


def _connected(
    n_players: int,
    graph: Any = "chain",
    order: int = 2,
    outside: str = "absent",
    weights: str = "boundary",
) -> Plan:
    check_option(weights, "weights", ("boundary", "published"))
    patterns = partial(connected_patterns, published=weights == "published")
    return _on_graph(patterns, n_players, graph, order, outside)


def _on_graph(patterns: Callable[..., Any], d: int, graph: Any, order: int, outside: str) -> Plan:
    check_option(outside, "outside", ("absent", "present"))
    found = patterns(read_graph(graph, d), check_count(order, "order", minimum=0))
    solver = NeighbourhoodSolver.of(found, outside_present=outside == "present")
    return _fixed(solver, int(np.count_nonzero(np.diff(solver.listed.indptr) % d)))


def _ls_tree(n_players: int, tree: Any = None) -> Plan:
    leaves, spans = read_tree(tree, _names(n_players))
    return _fixed(TreeSolver(leaves, spans), len(spans) - 1)


def _permutation(n_players: int, antithetic: bool = True, precedence: Any = None) -> Method:
    check_option(antithetic, "antithetic", (True, False))
    if precedence is None:
        return permutation_method(antithetic)
    tiers = read_precedence(precedence, FeatureLookup.of(_names(n_players)))
    return restricted_method(Precedence(tiers), antithetic)


def _owen(n_players: int, hierarchy: Any = None) -> Method:
    return restricted_method(
        Hierarchy(*read_hierarchy(hierarchy, FeatureLookup.of(_names(n_players))))
    )


def _names(n_players: int) -> list[str]:
    return [str(player) for player in range(n_players)]


FIXED: dict[str, Callable[..., Plan]] = {
    "exact": _exact,
    "local": _local,
    "connected": _connected,
    "ls_tree": _ls_tree,
}
SAMPLERS: dict[str, Callable[..., Method]] = {
    "kernel": kernel_method,
    "least_squares": lambda: kernel_method("least_squares"),
    "unbiased": lambda: kernel_method("unbiased"),
    "adaptive": lambda: kernel_method("adaptive"),
    "fixed": lambda: kernel_method("fixed"),
    "sized": sized_method,
    "logistic": logistic_method,
    "semivalue": semivalue_method,
    "multilinear": multilinear_method,
    "sgd": sgd_method,
}
# Samplers whose options may refer to players, and which therefore take their number first.
ORDERED: dict[str, Callable[..., Method]] = {"permutation": _permutation, "owen": _owen}
