"""Choosing between the engines of a head, by the shape of the problem."""

import numpy as np

from skshapley.engines.families import Reading
from skshapley.engines.heads.base import HeadEngine
from skshapley.engines.heads.exact import EnumeratedHead, ProductHead, count_orders
from skshapley.engines.heads.sampled import SampledHead
from skshapley.engines.terms import SumEngine
from skshapley.games.sampling.monte_carlo import check_draws, rounded
from skshapley.models.heads import Activation, Affine, Exp
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.utils.typing import Array

USUAL_DRAWS = 1024
MAX_PLAYERS = 2000

_MANY_PLAYERS = 40  # beyond which a walk is long, and "auto" takes half as many
_MOST_ENUMERATED = 16384  # draws that "auto" spends to be exact
_MOST_THROUGH_UNITS = 8192  # draws for a hidden layer, whose walks are cheap beside its calls
_MOST_PRODUCTS = 1 << 28  # multiplications per row


def head_engine(
    problem: Problem,
    reading: Reading,
    members: SumEngine,
    references: tuple[Table, Array],
    budget: int | None,
    tol: float | None,
) -> HeadEngine:
    """The exact engine where one is cheap, else the sampler. A ``budget`` of None is "auto"."""
    composition, d = (
        reading.composition,
        len(np.unique(np.concatenate([p.players for p in members.parts]))),
    )
    if d > MAX_PLAYERS:
        raise UnsupportedModelError(
            f"The model reads {d:,} features, and the limit for response="
            f"{problem.response.scale!r} is {MAX_PLAYERS:,}. Use response='raw', feature_groups "
            "or KernelShapley."
        )
    # Merged and sorted, so that neither row order nor repeats in place of weights matter.
    first, place = references[0].distinct()
    n_players = len(problem.players) + len(reading.kept)
    weights = np.bincount(place, references[1])
    parts = (
        problem.response,
        composition.head,
        members,
        references[0].take(first),
        weights,
        n_players,
    )

    link, *rest = composition.heads
    is_product = link == Exp() and len(rest) <= 1 and all(isinstance(h, Affine) for h in rest)
    if members.is_additive and is_product and 0 < len(first) * d * d <= _MOST_PRODUCTS:
        return ProductHead(rest[0].matrix if rest else np.eye(len(composition.offset)), *parts)  # type: ignore[attr-defined]
    if count_orders(d) * len(first) <= (budget or _MOST_ENUMERATED) and d <= 20:
        return EnumeratedHead(*parts)
    usual = USUAL_DRAWS // (1 + (d > _MANY_PLAYERS)) if tol is None else 64 * USUAL_DRAWS
    census = 4 * int(np.maximum(1, np.rint(rounded(weights) * len(first))).sum())
    most = max(part.most_draws for part in members.parts)
    if isinstance(link, Activation) and members.is_additive:
        most = _MOST_THROUGH_UNITS
    usual = max(usual, min(census, most))
    check_draws(budget or usual)
    return SampledHead(budget or usual, tol, problem.seed, *parts)
