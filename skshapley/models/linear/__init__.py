"""A linear model and the steps in front of it, read as a sum of one function per player."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skshapley.models.linear.affine import affine_matrix, projects
from skshapley.models.linear.coefficients import Coefficients, read_coefficients, rounding_of
from skshapley.models.pipeline import ColumnMapper, Preprocessing
from skshapley.models.pipeline.structure import branches_of, flatten, width_of
from skshapley.models.pipeline.tracing import name_of
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps

__all__ = ["Coefficients", "Term", "read_affine", "read_terms"]


class Term(NamedTuple):
    """Columns that each come from one player, and their coefficients in the raw score."""

    preprocessing: Preprocessing
    coefficients: Coefficients


def read_terms(mapper: ColumnMapper, response: Response) -> list[Term]:
    """Terms whose sum is a member's response, up to a constant.

    Affine steps that mix players are folded into the coefficients. There is more than one term
    only where such a step sits in a branch.
    """
    return list(_fold(mapper, flatten(response.steps), _final(response), to_input=False))


def read_affine(mapper: ColumnMapper, responses: list[Response]) -> Coefficients:
    """The coefficients of the input columns, for members that are affine on finite rows."""
    folded = (_fold(mapper, flatten(own.steps), _final(own), to_input=True) for own in responses)
    parts = [term.coefficients for terms in folded for term in terms]
    return Coefficients(
        np.sum([part.values for part in parts], axis=0),
        np.sum([part.bounds for part in parts], axis=0),
        max(part.rounding for part in parts),
    )


def _final(response: Response) -> Coefficients:
    values, bounds, rounding = read_coefficients(response.model)
    assert response.weights is not None
    return Coefficients(values @ response.weights, bounds @ np.abs(response.weights), rounding)


def _fold(
    mapper: ColumnMapper, steps: list[Any], coefficients: Coefficients, *, to_input: bool
) -> Iterator[Term]:
    """Move the coefficients back through the last steps until the rest keeps players apart."""
    if not steps or not (to_input or any(map(projects, mapper.doubts(steps)))):
        yield Term(mapper.read(steps), coefficients)
        return

    *earlier, last = steps
    X = _sample_after(mapper, earlier)
    branches = branches_of(last, X)
    if branches is None:
        matrix = affine_matrix(last, width_of(X), len(coefficients.values), finite=to_input)
        if matrix is None and to_input:
            raise UnsupportedModelError(
                "Gaussian removal has a closed form only for a model that is affine in its input "
                f"columns, and the step {name_of(last)} is not. Use KernelShapley with this "
                "removal, or removal='marginal'."
            )
        if matrix is None:
            yield Term(_unfolded(mapper, steps), coefficients)
            return
        folded = coefficients.behind(matrix, rounding=rounding_of(*vars(last).values()))
        yield from _fold(mapper, earlier, folded, to_input=to_input)
        return
    start = 0
    for branch in branches:
        chain = earlier + branch.steps
        stop = start + width_of(_sample_after(mapper, chain))
        if stop > start:
            share = coefficients.share(slice(start, stop), branch.weight)
            yield from _fold(mapper, chain, share, to_input=to_input)
        start = stop


def _unfolded(mapper: ColumnMapper, steps: list[Any]) -> Preprocessing:
    try:
        return mapper.read(steps)
    except UnsupportedModelError as error:
        raise type(error)(
            f"{error}\n(Affine steps are folded into a linear model, but {name_of(steps[-1])} is "
            "not known to be affine.)"
        ) from None


def _sample_after(mapper: ColumnMapper, steps: list[Any]) -> Any:
    return apply_steps(steps, mapper.sample.copy().native)
