"""Linear models as a model family."""

from functools import partial

from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.engines.families import Family, Request, Term
from skshapley.engines.terms import TermEngine
from skshapley.linear.engine import CentredTerm, LinearEngine
from skshapley.linear.reader import Coefficients, is_linear, read_terms
from skshapley.linear.reader import Term as LinearTerm
from skshapley.models.composition import Member
from skshapley.models.members import member_response
from skshapley.models.response import Response


def _read(whole: Response, members: list[Member], mapper: ColumnMapper) -> list[Term]:
    terms = []
    for member in members:
        response = member_response(whole, [member])
        maps, coefficients = zip(*read_terms(mapper, response), strict=True)
        terms.append(Term(response, list(maps), partial(_build, response, coefficients)))
    return terms


def _build(
    response: Response,
    coefficients: list[Coefficients],
    request: Request,
    maps: list[Preprocessing],
) -> list[TermEngine]:
    assert request.references is not None
    common = response, request.problem.players, request.n_players, *request.references
    terms = [CentredTerm(term, *common) for term in map(LinearTerm, maps, coefficients)]
    return [LinearEngine(response, request.problem, terms)]


LINEAR = Family("linear", lambda member: is_linear(member.model), _read)
