"""Kernel machines as a model family. The engine, and numba, are imported once one is built."""

from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression

from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.engines.families import Family, Request, Term
from skshapley.engines.terms import TermEngine
from skshapley.kernel_machines.reader import Expansion, Machine, is_machine, read_machine
from skshapley.linear.family import LINEAR
from skshapley.models.agreement import refusing_on_failure
from skshapley.models.composition import Member
from skshapley.models.members import member_response
from skshapley.models.response import Response
from skshapley.models.steps import flatten


def _read(whole: Response, members: list[Member], mapper: ColumnMapper) -> list[Term]:
    terms = []
    for member in (member._replace(steps=flatten(member.steps)) for member in members):
        with refusing_on_failure(member.model):
            machine = read_machine(member)
        linear = _linear_part(member, machine)
        terms += LINEAR.read(whole, linear, mapper)
        if machine.expansion.monomials:
            response = member_response(whole, [member, *_negated(linear)], steps=machine.steps)
            build = partial(_build, machine.expansion, response)
            terms.append(Term(response, [mapper.read(machine.steps)], build))
    return terms


def _linear_part(member: Member, machine: Machine) -> list[Member]:
    """The dot products in a sum of kernels, as a model. It has the intercept if it is alone."""
    expansion, model = machine.expansion, LinearRegression()
    if machine.slopes is None and expansion.monomials:
        return []
    shape = expansion.centres.shape[1], len(expansion.intercept)
    model.coef_ = (np.zeros(shape) if machine.slopes is None else machine.slopes).T
    model.intercept_ = expansion.intercept * (not expansion.monomials)
    if hasattr(member.model, "feature_names_in_"):
        model.feature_names_in_ = member.model.feature_names_in_
    return [Member(machine.steps, model, np.eye(shape[1]))]


def _negated(members: list[Member]) -> list[Member]:
    return [member._replace(weights=-member.weights) for member in members]


def _build(
    expansion: Expansion, response: Response, request: Request, maps: list[Preprocessing]
) -> list[TermEngine]:
    from skshapley.kernel_machines.engine import ProductEngine

    return [ProductEngine(expansion, response, maps[0], request)]


KERNEL_MACHINES = Family("a kernel machine", is_machine, _read)
