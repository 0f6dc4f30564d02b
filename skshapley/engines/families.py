"""Model families, and the reading of a whole model as a sum of their terms.

A family, such as the linear models or the tree ensembles, says which bare models it accepts and
turns them into engines. Pipelines, wrappers, heads, losses and selectors then work with it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from skshapley.column_map import ColumnMapper, MapOptions, Preprocessing
from skshapley.column_map.mapping import Kept
from skshapley.engines.mixed_columns import TooMixedError
from skshapley.engines.terms import TermEngine
from skshapley.models.composition import Composition, Member
from skshapley.models.libraries import rule_of
from skshapley.models.members import member_response
from skshapley.models.problem import Problem
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import is_stock
from skshapley.tables import Table
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class Request:
    """What the values are computed against, and how exactly."""

    problem: Problem
    references: tuple[Table, Array] | None  # None for path-dependent values
    budget: int | None = None
    tol: float | None = None
    n_jobs: int | None = None
    has_head: bool = False  # so that the values serve only as the control of its walks
    stays_exact: bool = False  # mixed columns are then shared at any cost
    # For one term:
    n_players: int = 0  # with the mixed columns that are kept
    place: int = 0  # among the terms, each of which draws its own random numbers


class Term(NamedTuple):
    """Members of one family, read: one term of the model's scores."""

    response: Response  # the members' own version of it
    maps: list[Preprocessing]  # the columns that it reads, and their players
    # From these maps, or amended ones.
    build: Callable[[Request, list[Preprocessing]], list[TermEngine]]
    # Whether ``build`` takes maps with mixed columns. If not, or if it raises ``TooMixedError``,
    # it gets those of a nearby game, and ``engines/nearby.py`` does the rest.
    shares: bool = False


class Family(NamedTuple):
    """Models that one kind of engine explains."""

    description: str  # completes "the model is ..."
    accepts: Callable[[Member], bool]
    # From the whole model's response. Raises ``UnsupportedModelError`` for what it cannot read.
    read: Callable[[Response, list[Member], ColumnMapper], list[Term]]


@dataclass(frozen=True)
class Reading:
    """The scores of a composition, as a sum of terms."""

    composition: Composition
    scores: Response  # the members' own raw scores, weighted and added up
    terms: list[Term]
    kept: list[Kept]
    is_stock: (
        bool  # else some predict or folded step is the user's, and may do anything on unusual rows
    )

    @property
    def maps(self) -> list[tuple[Any, Preprocessing]]:
        """Each model, with the map of its columns."""
        return [(term.response.model, own) for term in self.terms for own in term.maps]

    def remapped(self, change: Callable[[Preprocessing], Preprocessing]) -> Self:
        terms = [term._replace(maps=list(map(change, term.maps))) for term in self.terms]
        return replace(self, terms=terms)

    def engines(self, request: Request) -> list[TermEngine]:
        """The engines whose values add up to those of the scores."""
        if any(own.shared for term in self.terms if not term.shares for own in term.maps):
            raise TooMixedError
        n_players = len(request.problem.players) + len(self.kept)
        return [
            engine
            for place, term in enumerate(self.terms)
            for engine in term.build(replace(request, n_players=n_players, place=place), term.maps)
        ]


def family_of(member: Member, families: Sequence[Family]) -> Family | None:
    return next((family for family in families if family.accepts(member)), None)


def read_model(
    problem: Problem, composition: Composition, options: MapOptions, families: Sequence[Family]
) -> Reading:
    """Read each member as one of ``families``, and at least one as the first, which refuses."""
    members, main = composition.members, families[0]
    found = [family_of(member, families) or main for member in members]
    found = found if main in found else [main] * len(members)
    mapper, terms = ColumnMapper(problem, options), []
    try:
        for family in families:
            own = [member for member, its in zip(members, found, strict=True) if its is family]
            terms += family.read(problem.response, own, mapper) if own else []
    except UnsupportedModelError as error:
        if members[0].model is problem.response.model:
            raise
        raise type(error)(f"In this {type(problem.response.model).__name__}: {error}") from None
    mapper.declarations.check_all_used()
    scores = member_response(problem.response, members, composition.offset)
    models = [problem.response.model, *(member.model for member in members)]
    kept = list(mapper.kept.values())
    is_known = all(is_stock(model) or rule_of(model) for model in models)
    return Reading(composition, scores, terms, kept, is_known and not mapper.folds_by_trial)
