"""Reading a whole model for the exact engines: its members, and the columns that each sees."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.models.composition import Composition, Member
from skshapley.models.decomposing import decompose
from skshapley.models.heads import Identity
from skshapley.models.linear import Term, read_terms
from skshapley.models.linear.coefficients import is_linear
from skshapley.models.links import link_of
from skshapley.models.pipeline import ColumnMapper, MapOptions, Preprocessing
from skshapley.models.pipeline.mapping import Kept
from skshapley.models.pipeline.running import transformed
from skshapley.models.problem import Problem
from skshapley.models.raw_scores import raw_method
from skshapley.models.response import Response
from skshapley.models.scales import as_matrix, count_rows
from skshapley.models.trees import TreeEnsemble, read_trees
from skshapley.models.trees.combinations import Combinations
from skshapley.models.trees.combining import projected, weighted_sum
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps, is_stock
from skshapley.utils.typing import Array


class Trees(NamedTuple):
    """Trees that add to the scores of the whole, and the response that is their own sum."""

    preprocessing: Preprocessing
    ensemble: TreeEnsemble
    response: Response
    combinations: Combinations | None = None  # further trees, before ``weights``
    weights: Array | None = None


class Linear(NamedTuple):
    terms: list[Term]
    response: Response


@dataclass(frozen=True)
class Reading:
    """The scores of a composition, as trees and linear terms."""

    composition: Composition
    scores: Response  # the members' own raw scores, weighted and added up
    trees: list[Trees]
    linear: list[Linear]
    kept: list[Kept]
    is_stock: bool  # else some predict is the user's, and may do anything on unusual rows

    @property
    def maps(self) -> list[tuple[Any, Preprocessing]]:
        """Each model, with the map of its columns."""
        terms = [(part.response.model, t.preprocessing) for part in self.linear for t in part.terms]
        return [(part.response.model, part.preprocessing) for part in self.trees] + terms

    def remapped(self, change: Callable[[Preprocessing], Preprocessing]) -> Self:
        def changed(part: Any) -> Any:
            return part._replace(preprocessing=change(part.preprocessing))

        linear = [part._replace(terms=list(map(changed, part.terms))) for part in self.linear]
        return replace(self, trees=list(map(changed, self.trees)), linear=linear)


def take_apart(problem: Problem) -> Composition:
    return decompose(problem.response, _sample_after_steps(problem))


def has_raw_scale(problem: Problem) -> bool:
    """Whether the model has a raw score that is not its probability or prediction."""
    link = link_of(problem.response.model, _sample_after_steps(problem))
    return link != Identity()


def _sample_after_steps(problem: Problem) -> Any:
    rows = problem.background.probe_rows()
    sample = problem.background.take(rows[:: -(-len(rows) // 16)])
    return apply_steps(problem.response.steps, sample.copy().native)


def compose(problem: Problem, *, allow_heads: bool) -> Composition:
    """Take the model apart, and refuse a head unless the user has named its scale."""
    response, composition = problem.response, take_apart(problem)
    if composition.heads and not (allow_heads and response.scale != "raw"):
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


def read_model(
    problem: Problem, composition: Composition, options: MapOptions, *, kinds: tuple[str, ...]
) -> Reading:
    """Read each member as one of ``kinds``, "trees" and "linear"; at least one as the first."""
    members = composition.members
    linear = [m for m in members if "linear" in kinds and (len(kinds) == 1 or is_linear(m.model))]
    linear = [] if kinds[0] == "trees" and len(linear) == len(members) else linear
    others = [m for m in members if not any(m is each for each in linear)]
    mapper = ColumnMapper(problem, options)
    try:
        # Models first: to refuse one takes less time than to test its steps.
        ensembles = [read_trees(m.model, transformed(m.steps, mapper.sample)) for m in others]
        trees = _merged(problem.response, mapper, others, ensembles)
        responses = [member_response(problem.response, [m]) for m in linear]
        terms = [Linear(read_terms(mapper, own), own) for own in responses]
    except UnsupportedModelError as error:
        if members[0].model is problem.response.model:
            raise
        raise UnsupportedModelError(
            f"In this {type(problem.response.model).__name__}: {error}"
        ) from None
    mapper.declarations.check_all_used()
    scores = member_response(problem.response, members, composition.offset)
    models = [problem.response.model, *(member.model for member in members)]
    return Reading(
        composition, scores, trees, terms, list(mapper.kept.values()), all(map(is_stock, models))
    )


def _merged(
    response: Response, mapper: ColumnMapper, members: list[Member], ensembles: list[TreeEnsemble]
) -> list[Trees]:
    """One ensemble for members that have the same steps and equally wide leaves."""
    alike = defaultdict(list)
    for member, ensemble in zip(members, ensembles, strict=True):
        weighted = projected(ensemble, member.weights)
        apart = id(member) if ensemble.combinations else None
        alike[*map(id, member.steps), weighted.value.shape[1], apart].append((member, weighted))
    trees = []
    for pairs in alike.values():
        own, parts = map(list, zip(*pairs, strict=True))
        whole = parts[0] if len(parts) == 1 else weighted_sum(parts, np.ones(len(parts)))
        scores = member_response(response, own, steps=own[0].steps)
        trees.append(
            Trees(mapper.read(own[0].steps), whole, scores, whole.combinations, own[0].weights)
        )
    return trees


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
