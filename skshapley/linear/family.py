"""Linear models as a model family."""

from functools import partial

from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.engines.families import Family, Request, Term
from skshapley.engines.terms import TermEngine
from skshapley.linear.engine import CentredTerm, LinearEngine
from skshapley.linear.mixed_columns import check_worth_sharing
from skshapley.linear.polynomial import Monomials, polynomial_form
from skshapley.linear.reader import Term as LinearTerm
from skshapley.linear.reader import is_linear, read_terms
from skshapley.models.composition import Member
from skshapley.models.members import member_response
from skshapley.models.response import Response


def _read(whole: Response, members: list[Member], mapper: ColumnMapper) -> list[Term]:
    responses = [member_response(whole, [member]) for member in members]
    return [linear_term(response, read_terms(mapper, response)) for response in responses]


def linear_term(response: Response, terms: list[LinearTerm]) -> Term:
    maps = [term.preprocessing for term in terms]
    return Term(response, maps, partial(_build, response, terms), shares=True)


def _build(
    response: Response, terms: list[LinearTerm], request: Request, maps: list[Preprocessing]
) -> list[TermEngine]:
    assert request.references is not None
    for term, columns in zip(terms, maps, strict=True):
        check_worth_sharing(columns, request, is_linear=term.factors is None)
    common = response, request.problem.players, request.n_players, *request.references
    forms = [
        CentredTerm(LinearTerm(columns, term.coefficients), *common)
        if term.factors is None
        else polynomial_form(Monomials(term.factors, term.coefficients), columns, response, request)
        for term, columns in zip(terms, maps, strict=True)
    ]
    return [LinearEngine(response, request.problem, forms)]


LINEAR = Family("linear", lambda member: is_linear(member.model), _read)
