"""The engine of the explainers that read the model, and what it confirms on each call."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skshapley.engines.base import Attribution, Engine
from skshapley.engines.linear.engine import CentredTerm, LinearEngine
from skshapley.engines.members import MembersEngine, Part
from skshapley.models.pipeline.hybrids import random_hybrids
from skshapley.models.pipeline.mapping import Tested
from skshapley.models.problem import Problem
from skshapley.models.reading import Reading, Trees
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table, as_table
from skshapley.tables.base import PROBE_ROWS
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_REBUILT_KEPT = 4


@dataclass(frozen=True)
class Request:
    """What the values are computed against, and how exactly."""

    problem: Problem
    references: tuple[Table, Array] | None  # None for path-dependent values
    budget: int | None = None
    tol: float | None = None
    n_jobs: int | None = None


class ReadingEngine(Engine):
    """Confirms on the rows what could not be proved, then runs ``inner`` on them."""

    pairs = False

    def __init__(self, request: Request, reading: Reading) -> None:
        self.request, self.kept, self.maps = request, reading.kept, reading.maps
        self.tested = list({own.tested: None for _, own in self.maps if own.tested})
        self.reading = reading if self.tested else None  # to rebuild from; it may be large
        self.is_stock = reading.is_stock
        self.inner = _assemble(request, reading)
        self.base_value, self.block_rows = self.inner.base_value, self.inner.block_rows
        self.is_exact = self.inner.is_exact
        self._rebuilt: dict[Any, Any] = {}
        background = request.problem.background
        probe = background.take(background.probe_rows())
        self.inner.check(probe)
        if self.tested or not self.is_stock:
            self._check_hybrids(self.inner, probe)

    def with_pairs(self) -> Self:
        """The engine for interactions."""
        if not self.is_exact or not hasattr(self.inner, "with_pairs"):
            raise UnsupportedModelError(
                "This explainer has interactions only where it enumerates or is additive. Use "
                "response='raw' with budget='auto', or KernelShapley, which samples them."
            )
        paired = copy.copy(self)
        paired.pairs = True
        return paired

    def explain(self, rows: Table) -> Attribution:
        return self.run(rows)

    def run(self, rows: Table, **options: Any) -> Attribution:
        inner = self.confirmed(rows)
        if not self.is_stock:
            self._check_hybrids(inner, rows)
        if self.pairs:
            inner = inner.with_pairs(options.get("n_jobs"))
        return inner.run(rows, **options)

    def confirmed(self, rows: Table) -> Any:
        """``inner``, or a copy in which the columns that these rows first changed have players."""
        found: dict[Any, Tested] = {
            tested: tested.confirmed(rows, self._others) for tested in self.tested
        }
        if all(new is old for old, new in found.items()):
            return self.inner
        key = tuple(tested.probe.reads for tested in found.values())
        if (inner := self._rebuilt.get(key)) is None:
            assert self.reading is not None
            reading = self.reading.remapped(lambda own: replace(own, tested=found.get(own.tested)))
            inner = _assemble(self.request, reading)
            self._rebuilt = dict([*self._rebuilt.items(), (key, inner)][-_REBUILT_KEPT:])
        return inner

    @property
    def _others(self) -> Table:
        references = self.request.references
        return self.request.problem.background if references is None else references[0]

    def _check_hybrids(self, inner: Any, rows: Table) -> None:
        """Code of the user's own may treat unusual rows otherwise than what was read from it."""
        players = self.request.problem.players
        others = self._others.take(self._others.probe_rows())
        if len(rows) > PROBE_ROWS:
            inner.check(rows)
        if self.kept:  # a kept column does not follow the players
            return
        pool, rng = others.stack(rows.take(rows.probe_rows())), np.random.default_rng(0)
        first, second = np.arange(len(others), len(pool)), np.arange(len(others))
        first, second, masks = random_hybrids(first, second, len(players), PROBE_ROWS, rng)
        inner.check(as_table(pool.pairwise_mixer()(first, second, players.column_masks(masks))))


def _assemble(request: Request, reading: Reading) -> Any:
    """An engine that can also ``check`` rows against the model."""
    problem, composition = request.problem, reading.composition
    n_players = len(problem.players) + len(reading.kept)
    parts = [
        part for trees in reading.trees for part in _tree_parts(request, reading, trees, n_players)
    ]
    for linear in reading.linear:
        assert request.references is not None
        terms = [
            CentredTerm(t, linear.response, problem.players, n_players, *request.references)
            for t in linear.terms
        ]
        parts.append(LinearEngine(linear.response, problem, terms))
    is_whole = (
        composition.members[0].model is problem.response.model and problem.response.scale == "raw"
    )
    if not composition.heads:
        return MembersEngine(problem.response, parts, composition.offset, is_whole=is_whole)

    from skshapley.engines.heads import head_engine

    assert request.references is not None
    members = MembersEngine(reading.scores, parts, composition.offset, is_whole=False)
    return head_engine(problem, reading, members, request.references, request.budget, request.tol)


def _tree_parts(request: Request, reading: Reading, trees: Trees, n_players: int) -> list[Part]:
    from skshapley.engines.combinations.part import CombinationPart
    from skshapley.engines.trees.forest import Forest
    from skshapley.engines.trees.parts import forest_part
    from skshapley.engines.trees.shared import SharedTrees

    ensemble, preprocessing, references = trees.ensemble, trees.preprocessing, request.references
    used = ensemble.source
    if trees.combinations is not None:
        used = np.r_[used, trees.combinations.columns]
    if references is None:
        _check_path_dependent(trees, used)
    elif np.isin(used, list(preprocessing.shared)).any():
        if trees.combinations is not None:
            raise UnsupportedModelError(
                "mixed_columns='share' cannot follow CatBoost's combinations of categories. Use "
                "mixed_columns='keep', or train with max_ctr_complexity=1."
            )
        return [SharedTrees(trees, request.problem.players, *references, request.n_jobs)]
    # Under a head the budget is the sampler's, which needs the exact values of the scores.
    budget = None if reading.composition.heads else request.budget
    seed = request.problem.seed, next(i for i, own in enumerate(reading.trees) if own is trees)
    options: Any = {"budget": budget, "tol": request.tol, "seed": seed, "n_jobs": request.n_jobs}
    parts = [forest_part(Forest(ensemble, preprocessing), n_players, references, **options)]
    if trees.combinations is not None and references is not None:
        parts.append(CombinationPart(trees, n_players, *references))
    return parts


def _check_path_dependent(trees: Trees, used: Array) -> None:
    name, preprocessing = type(trees.response.model).__name__, trees.preprocessing
    tested: Tested | None = preprocessing.tested
    places = [place for j, place in preprocessing.tested_columns().items() if j in used]
    unknown = [tested.names[p] for p in places if not tested.probe.reads[p]] if tested else []
    if np.isnan(trees.ensemble.cover).any():
        cause = "did not store the training weight of its nodes, which path-dependent values need"
    elif trees.combinations is not None:
        cause = "splits on combinations of columns, which training with max_ctr_complexity=1 avoids"
    elif np.isin(used, list(preprocessing.shared)).any():
        cause = "splits on mixed columns, which only mixed_columns='keep' can follow here"
    elif unknown:
        cause = (
            f"splits on {listing(unknown)}, which never changed in the rows given to fit, and so "
            "belong to no known feature. Fit on more rows, or declare them in column_map"
        )
    else:
        return
    raise UnsupportedModelError(f"This {name} {cause}. Or use InterventionalTreeShapley.")
