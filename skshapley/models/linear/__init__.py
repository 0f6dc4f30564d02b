"""A linear model and the steps in front of it, read as a sum of one function per player."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skshapley.models.linear.affine import affine_matrix
from skshapley.models.linear.coefficients import Coefficients, read_coefficients, rounding_of
from skshapley.models.pipeline import Preprocessing, read_preprocessing, sample_rows
from skshapley.models.pipeline.structure import branches_of, flatten, width_of
from skshapley.models.pipeline.tracing import name_of
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps

__all__ = ["Coefficients", "Term", "read_affine", "read_terms"]


class Term(NamedTuple):
    """Columns that each come from one player, and their coefficients in the raw score."""

    preprocessing: Preprocessing
    coefficients: Coefficients


def read_terms(problem: Problem) -> list[Term]:
    """Terms whose sum is the response, up to a constant.

    Affine steps that mix players are folded into the coefficients. There is more than one term
    only where such a step sits in a branch.
    """
    return list(_fold(problem, flatten(problem.response.steps), _final(problem), to_input=False))


def read_affine(problem: Problem) -> Coefficients:
    """The coefficients of the input columns, for a response that is affine on finite rows."""
    terms = _fold(problem, flatten(problem.response.steps), _final(problem), to_input=True)
    parts = [term.coefficients for term in terms]
    return Coefficients(
        np.sum([part.values for part in parts], axis=0),
        np.sum([part.bounds for part in parts], axis=0),
        max(part.rounding for part in parts),
    )


def _final(problem: Problem) -> Coefficients:
    response = problem.response
    values, bounds, rounding = read_coefficients(response.model)
    return Coefficients(response.select(values), bounds[:, response.columns], rounding)


def _fold(
    problem: Problem, steps: list[Any], coefficients: Coefficients, *, to_input: bool
) -> Iterator[Term]:
    """Move the coefficients back through the last steps until the rest keeps players apart."""
    if to_input and steps:
        refusal = UnsupportedModelError(
            "Gaussian removal has a closed form only for a model that is affine in its input "
            f"columns, and the step {name_of(steps[-1])} is not. Use KernelShapley with this "
            "removal, or removal='marginal'."
        )
    else:
        try:
            yield Term(read_preprocessing(problem, steps), coefficients)
            return
        except UnsupportedModelError as error:
            refusal = error

    *earlier, last = steps
    X = _sample_after(problem, earlier)
    branches = branches_of(last, X)
    if branches is None:
        matrix = affine_matrix(last, width_of(X), len(coefficients.values), finite=to_input)
        if matrix is None:
            raise refusal if to_input else _with_unfolded(refusal, last)
        folded = coefficients.behind(matrix, rounding=rounding_of(*vars(last).values()))
        yield from _fold(problem, earlier, folded, to_input=to_input)
        return
    start = 0
    for branch in branches:
        chain = earlier + branch.steps
        stop = start + width_of(_sample_after(problem, chain))
        if stop > start:
            share = coefficients.share(slice(start, stop), branch.weight)
            yield from _fold(problem, chain, share, to_input=to_input)
        start = stop


def _with_unfolded(refusal: UnsupportedModelError, step: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{refusal} (Affine steps are folded into a linear model, but {name_of(step)} is not known "
        "to be affine.)"
    )


def _sample_after(problem: Problem, steps: list[Any]) -> Any:
    return apply_steps(steps, sample_rows(problem.background).copy().native)
