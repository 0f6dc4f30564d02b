"""A problem's model as a composition of members, and the members' own scores."""

import copy
from functools import partial
from typing import Any

import numpy as np

from skshapley.models.composition import Composition, Member
from skshapley.models.dual import counts_votes
from skshapley.models.meta_estimators import decompose
from skshapley.models.modules import open_hidden_layer
from skshapley.models.problem import Problem
from skshapley.models.raw_scores import raw_method
from skshapley.models.response import Response
from skshapley.models.scales import as_matrix, count_rows
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps, innermost
from skshapley.utils.typing import Array


def take_apart(problem: Problem) -> Composition:
    return open_hidden_layer(decompose(problem.response, _sample_after_steps(problem)))


def _sample_after_steps(problem: Problem) -> Any:
    rows = problem.background.probe_rows()
    sample = problem.background.take(rows[:: -(-len(rows) // 16)])
    return apply_steps(problem.response.steps, sample.copy().native)


def compose(problem: Problem, *, allow_heads: bool, is_named: bool = False) -> Composition:
    """Take the model apart, and refuse a head unless its scale is named or is an SVM's own."""
    response, composition = problem.response, take_apart(problem)
    is_named = is_named or response.scale != "raw" or counts_votes(innermost(response.model))
    if composition.heads and not (allow_heads and is_named):
        model = response.model
        scale = "probability" if hasattr(model, "predict_proba") else "predict"
        other = f"response={scale!r}" if response.scale == "raw" else "response='raw'"
        if not allow_heads and response.scale == "raw":
            other = "InterventionalTreeShapley or LinearShapley with marginal removal and " + other
        asked = "its only scale" if response.scale == "raw" else f"response={response.scale!r}"
        raise UnsupportedModelError(
            f"{type(model).__name__} is not additive on {asked}, so these values would not be "
            f"exact. Use {other}, or KernelShapley."
        )
    return composition


def member_response(
    whole: Response,
    members: list[Member],
    offset: Array | float = 0.0,
    steps: list[Any] | None = None,
) -> Response:
    """The weighted sum of some members' own raw scores, after the ``steps`` that they share."""
    if steps is None:
        steps = members[0].steps if len(members) == 1 else whole.steps
    parts = [(m.steps[len(steps) :], raw_method(m.model), m.weights) for m in members]
    model = members[0].model if len(members) == 1 else whole.model
    outputs = np.arange(members[0].weights.shape[1])
    method = partial(_weighted_scores, parts, offset)
    weights = members[0].weights if len(members) == 1 else None
    return Response("raw", steps, model, method, outputs, 1.0, None, None, weights=weights)


def _weighted_scores(parts: list[Any], offset: Array | float, X: Any) -> Array:
    total: Any = offset
    for steps, method, weights in parts:
        own = apply_steps(steps, copy.deepcopy(X)) if steps else X
        total = total + as_matrix(method(own), count_rows(X)) @ weights
    return total
