"""The engine of the explainers that read the model, and what it confirms on each call."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

from skshapley.column_map.mapping import Tested
from skshapley.engines.base import Attribution, Engine
from skshapley.engines.families import Reading, Request
from skshapley.engines.mixed_columns import TooMixedError
from skshapley.engines.nearby import interactions_of, solved
from skshapley.engines.terms import SumEngine
from skshapley.models.agreement import mixed_rows
from skshapley.models.heads import Curve
from skshapley.tables import Table
from skshapley.tables.base import PROBE_ROWS

_REBUILT_KEPT = 4


class CompositeEngine(Engine):
    """Confirms on the rows what could not be proved, then runs ``inner`` on them."""

    pairs = False

    def __init__(self, request: Request, reading: Reading) -> None:
        self.request, self.kept, self.maps = request, reading.kept, reading.maps
        self.tested = list({own.tested: None for _, own in self.maps if own.tested})
        self.reading = reading if self.tested else None  # to rebuild from; it may be large
        # Code of the user's own, or a curve, may differ from its reading on unusual rows alone.
        has_curve = any(isinstance(head, Curve) for head in reading.composition.heads)
        self.is_doubtful = has_curve or not reading.is_stock
        self.inner = solved(request, reading, _assemble)
        self.base_value, self.block_rows = self.inner.base_value, self.inner.block_rows
        # For rows like the references: an imputer may have to be sampled for others.
        self.is_exact, self.n_draws = (
            self.inner.confirmed(self._others).is_exact,
            self.inner.n_draws,
        )
        self._rebuilt: dict[Any, Any] = {}
        background = request.problem.background
        probe = background.take(background.probe_rows())
        self.inner.check(probe)
        self._check_hybrids(self.inner, probe)

    def interactions(self, n_jobs: int | None) -> Self:
        with suppress(TooMixedError):
            self.inner.interactions(n_jobs)  # so that a refusal comes before any work
        paired = copy.copy(self)
        paired.pairs = True
        return paired

    def reseeded(self, seed: int) -> Self:
        if (inner := self.inner.reseeded(seed)) is self.inner:
            return self
        twin = copy.copy(self)
        twin.request = replace(self.request, problem=replace(self.request.problem, seed=seed))
        twin.inner, twin._rebuilt = inner, {}
        return twin

    def explain(self, rows: Table) -> Attribution:
        return self.run(rows)

    def run(self, rows: Table, **options: Any) -> Attribution:
        inner = self.confirmed(rows)
        if self.pairs:
            inner = interactions_of(inner, self.request, options.get("n_jobs"))
        return inner.run(rows, **options)

    def confirmed(self, rows: Table) -> Engine:
        inner = self._amended(rows)
        if self.is_doubtful:
            self._check_hybrids(inner, rows)
        return inner.confirmed(rows)

    def _amended(self, rows: Table) -> Any:
        """``inner``, or a copy in which the columns that these rows first changed have players."""
        if not self.inner.relies_on_maps:
            return self.inner
        found: dict[Any, Tested] = {
            tested: tested.confirmed(rows, self._others) for tested in self.tested
        }
        if all(new is old for old, new in found.items()):
            return self.inner
        key = tuple(tested.probe.reads for tested in found.values())
        if (inner := self._rebuilt.get(key)) is None:
            assert self.reading is not None
            reading = self.reading.remapped(lambda own: replace(own, tested=found.get(own.tested)))
            # Exact values stay so where they can, as a row's must not depend on its batch.
            inner = solved(replace(self.request, stays_exact=self.is_exact), reading, _assemble)
            self._rebuilt = dict([*self._rebuilt.items(), (key, inner)][-_REBUILT_KEPT:])
        return inner

    @property
    def _others(self) -> Table:
        references = self.request.references
        return self.request.problem.background if references is None else references[0]

    def _check_hybrids(self, inner: Any, rows: Table) -> None:
        """Compare the reading with the model on mixtures of these rows and the references."""
        players = self.request.problem.players
        others = self._others.take(self._others.probe_rows())
        if len(rows) > PROBE_ROWS:
            inner.check(rows)
        if self.kept:  # a kept column does not follow the players
            return
        inner.check(mixed_rows(rows.take(rows.probe_rows()), others, players, PROBE_ROWS))


def _assemble(request: Request, reading: Reading) -> Any:
    """An engine that can also ``check`` rows against the model."""
    problem, composition = request.problem, reading.composition
    # Under a head the budget is the sampler's, which needs the exact values of the scores.
    parts = reading.engines(
        replace(request, budget=None, has_head=True) if composition.heads else request
    )
    is_whole = (
        composition.members[0].model is problem.response.model and problem.response.scale == "raw"
    )
    if not composition.heads:
        return SumEngine(problem.response, parts, composition.offset, is_whole=is_whole)

    from skshapley.engines.heads import head_engine

    assert request.references is not None
    members = SumEngine(reading.scores, parts, composition.offset, is_whole=False)
    return head_engine(problem, reading, members, request.references, request.budget, request.tol)
