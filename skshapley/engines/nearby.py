"""Mixed columns that no term can follow, and imputers: a nearby game, and a sample of the rest.

In the nearby game every column follows one player, so any family solves it exactly. The real game
differs from it only where a mixture of two rows changes a mixed column. A sampler that is given
that difference has far less to estimate than one that is given the pipeline.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from skshapley.column_map import Preprocessing
from skshapley.column_map.batches import check_batches
from skshapley.column_map.probing import MAX_PLAYERS
from skshapley.engines.base import Attribution, Engine
from skshapley.engines.families import Reading, Request
from skshapley.engines.games import SampledInteractions, resolve_budget, sampling_engine
from skshapley.engines.mixed_columns import CALLED_ROWS, STEPS_CYCLES, TooMixedError
from skshapley.games.game import Game
from skshapley.games.interactions import interaction_method
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import Method, enumeration_budget, minimum_budget
from skshapley.models.steps import flatten
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

# From a request and a reading whose maps need no sampling, or raises ``TooMixedError``.
Assemble = Callable[[Request, Reading], Any]

_PILOT_ROWS, _MOST_IN_PILOT = 3, CALLED_ROWS
_LEAST_GAIN = 1.5  # in variance, since a pilot is noisy


class NearbyGames(ReferenceGames):
    """The real games less the nearby ones, plus additive games with the nearby ones' values."""

    def __init__(self, request: Request, columns: Preprocessing, nearby: Any) -> None:
        assert request.references is not None
        super().__init__(request.problem, *request.references)
        self.columns, self.nearby = columns, nearby
        self.ready = columns.transform(self.references)
        self.rest = replace(self.response, steps=flatten(self.response.steps)[len(columns.steps) :])

    def __call__(self, rows: Table) -> Game:
        rows = self.references.conform(rows)
        real, values = super().__call__(rows), self.nearby.spread(rows).values
        mix = self.ready.conform(self.columns.transform(rows)).mixer(self.ready)
        player_of, base = self.columns.player_of, self.base_value

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            found = real.worth(games, parts, masks)
            near = self.rest(mix(games, parts, masks.take(player_of, axis=-1)))
            return found - near.reshape(found.shape) + masks @ values[games] + base

        return replace(real, worth=worth, empty=np.broadcast_to(base, real.empty.shape))


class CalledEngine(Engine):
    """Calls the pipeline, on the difference from a nearby game if that lowers the error.

    ``share`` is the part of the usual budget that these references are worth.
    """

    relies_on_maps = False

    def __init__(
        self, request: Request, reading: Reading, assemble: Assemble, share: float = 1.0
    ) -> None:
        assert request.references is not None
        self.problem, self.tol, method = request.problem, request.tol, kernel_method()
        games = ReferenceGames(self.problem, *request.references)
        budget, d = _model_rows(request, games, method), len(self.problem.players) - games.n_dropped
        self.is_exact = request.tol is None and enumeration_budget(d, len(games.weights)) <= budget
        engine = partial(sampling_engine, self.problem, method=method, tol=request.tol)
        if not self.is_exact:
            least = min(budget, 2 * minimum_budget(method, d, len(games.weights)))
            nearby = _nearby_games(request, reading, assemble)
            is_mixed = bool(reading.maps[0][1].shared)  # else only a few cells differ
            if nearby and (not is_mixed or _pays(nearby, games, budget, least, request)):
                games, budget = nearby, max(least, budget // 2)  # each calls the model twice
            if request.tol is None:
                # A sample that visits every reference is far more accurate than one just short.
                visiting = 2 * d * len(games.weights) + 1
                fewest = max(visiting if visiting <= budget // 2 else 0, budget // 4, least)
                budget = max(fewest, int(share * budget))
        self.inner: Any = engine(games, budget=budget)
        self.base_value, self.block_rows = self.inner.base_value, self.inner.block_rows

    def explain(self, rows: Table) -> Attribution:
        return self.inner.explain(rows)._replace(base_values=None)

    def cycles(self, n_rows: int) -> float:
        return n_rows * min(self.inner.budget, CALLED_ROWS if self.tol else np.inf) * STEPS_CYCLES

    def verify(self, rows: Table, result: Attribution) -> None:
        check_batches(self.problem, rows)
        self.check(rows.take(rows.probe_rows()))

    def check(self, rows: Table) -> None:
        if isinstance(self.inner.games, NearbyGames):
            self.inner.games.nearby.check(rows)

    def reseeded(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.inner = self.inner.reseeded(seed)
        return self if self.is_exact else twin

    def interactions(self, n_jobs: int | None) -> Engine:
        raise TooMixedError


def _model_rows(request: Request, games: ReferenceGames, method: Method) -> int:
    """The budget counts references, each with one order of the players walked both ways."""
    usual, d = resolve_budget(request.problem, games, method), len(request.problem.players)
    if request.budget is None:
        return usual if request.tol is None else 64 * usual
    return max(2 * (d - 1) * request.budget, minimum_budget(method, d, len(games.weights)))


def _nearby_games(request: Request, reading: Reading, assemble: Assemble) -> NearbyGames | None:
    """They need one table of columns from which all members predict, and exact values."""
    assert request.references is not None
    (_, columns), references = reading.maps[0], request.references[0]
    steps = [id(step) for step in flatten(request.problem.response.steps)]
    chains = {tuple(map(id, own.steps)) for _, own in reading.maps}
    if chains != {tuple(steps[: len(columns.steps)])} or sparse.issparse(references.native):
        return None
    if reading.composition.heads or len(request.problem.players) > MAX_PLAYERS:
        return None
    columns = columns.nearby(references)
    nearby = assemble(replace(request, budget=None, tol=None), reading.remapped(lambda _: columns))
    is_quick = nearby.cycles(64) < 64 * CALLED_ROWS * STEPS_CYCLES
    return NearbyGames(request, columns, nearby) if nearby.is_exact and is_quick else None


def _pays(
    nearby: NearbyGames, real: ReferenceGames, budget: int, least: int, request: Request
) -> bool:
    """Try both on a few rows. Behind ``PCA``, say, no game of single columns is near."""
    places = np.linspace(0, len(real.weights) - 1, 2 * _PILOT_ROWS + 1)[1::2].astype(np.intp)
    rows, problem = real.references.take(places), replace(request.problem, seed=0)

    def variance(games: ReferenceGames, share: float) -> float:
        own = max(least, int(share * min(budget, _MOST_IN_PILOT)))
        errors = sampling_engine(problem, games, kernel_method(), own).explain(rows).std_errors
        return 0.0 if errors is None else float(np.sum(errors**2))

    return _LEAST_GAIN * variance(nearby, 1 / 2) < variance(real, 1)


def interactions_of(engine: Engine, request: Request, n_jobs: int | None) -> Engine:
    """The engine's own, or else those of calling the pipeline."""
    try:
        return engine.interactions(n_jobs)
    except TooMixedError:
        assert request.references is not None
    problem, method = request.problem, interaction_method()
    games = ReferenceGames(problem, *request.references)
    budget = _model_rows(request, games, method)
    return SampledInteractions.of(
        problem, sampling_engine(problem, games, method, budget, request.tol)
    )


class ImputedEngine(Engine):
    """Divides the pairs of a row and a reference. Between complete ones an imputer does nothing."""

    def __init__(self, request: Request, reading: Reading, assemble: Assemble) -> None:
        assert request.references is not None
        self.request, self.reading, self.assemble = request, reading, assemble
        self.imputations = list({id(i): i for _, m in reading.maps for i in m.imputations}.values())
        references, weights = request.references
        self.parts: list[tuple[float, Any]] = []  # for complete rows, by share of the references
        is_incomplete = self.finds_gaps(references)
        for has_gaps in np.unique(is_incomplete):
            chosen = np.flatnonzero(is_incomplete == has_gaps)
            share = weights[chosen].sum() / weights.sum()
            own = references.take(chosen), weights[chosen] / weights[chosen].sum()
            tol = request.tol and request.tol / np.sqrt(share)  # so that they add up to it
            part = replace(request, references=own, tol=tol)
            if has_gaps:
                engine = CalledEngine(part, reading, assemble, share)
            else:
                plain = reading.remapped(lambda columns: replace(columns, imputations=()))
                if not reading.composition.heads and not any(m.shared for _, m in reading.maps):
                    part = replace(part, budget=None, tol=None)  # the budget is for the gaps
                engine = solved(part, plain, assemble)
            self.parts.append((share, engine))
        self.has_gaps = bool(is_incomplete.any())
        self.base_value = np.sum([share * engine.base_value for share, engine in self.parts], 0)
        self.block_rows = min(engine.block_rows for _, engine in self.parts)
        # Without gaps in the references, a request may never need ``for_gaps``.
        self.is_exact = self.has_gaps and self.for_gaps.is_exact
        self.is_exact &= all(engine.is_exact for _, engine in self.parts)

    def finds_gaps(self, rows: Table) -> Array:
        blocks = map(rows.take, row_blocks(len(rows), 1 << 16)) if len(rows) >> 16 else [rows]
        return np.hstack([np.any([i.finds_gaps(b) for i in self.imputations], 0) for b in blocks])

    @cached_property
    def for_gaps(self) -> Engine:
        return CalledEngine(self.request, self.reading, self.assemble)

    def confirmed(self, rows: Table) -> Engine:
        is_plain = len(self.parts) == 1 and not self.finds_gaps(rows).any()
        return self.parts[0][1] if is_plain else self

    def check(self, rows: Table) -> None:
        self.parts[0][1].check(rows)

    def reseeded(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.parts = [(share, engine.reseeded(seed)) for share, engine in self.parts]
        twin.for_gaps = self.for_gaps.reseeded(seed)
        return twin

    def interactions(self, n_jobs: int | None) -> Engine:
        if self.has_gaps:
            raise TooMixedError
        twin = copy.copy(self)
        twin.parts = [(1.0, interactions_of(self.parts[0][1], self.request, n_jobs))]
        twin.for_gaps = interactions_of(self.for_gaps, self.request, n_jobs)
        return twin

    def explain(self, rows: Table) -> Attribution:
        return self.run(rows)

    def run(self, rows: Table, **options: Any) -> Attribution:
        is_incomplete, whole = self.finds_gaps(rows), None
        for has_gaps in np.unique(is_incomplete):
            chosen = np.flatnonzero(is_incomplete == has_gaps)
            own = rows if len(chosen) == len(rows) else rows.take(chosen)
            for share, engine in [(1.0, self.for_gaps)] if has_gaps else self.parts:
                found = engine.run(own, **options)
                whole = whole or _nothing(found, len(rows), self.request.tol)
                _add(whole, chosen, share, found)
        assert whole is not None
        return whole


def _nothing(like: Attribution, n_rows: int, tol: float | None) -> Attribution:
    values, errors = (np.zeros((n_rows, *like.values.shape[1:])) for _ in range(2))
    predictions, spent = np.zeros((n_rows, values.shape[-1])), np.zeros(n_rows, dtype=np.int64)
    converged = None if tol is None else np.ones(n_rows, dtype=bool)
    sums = np.zeros(values[:, 0].shape) if values.ndim == 4 else None
    return Attribution(values, predictions, errors, None, spent, converged, sums)


def _add(whole: Any, rows: Array, share: float, part: Attribution) -> None:
    whole.values[rows] += share * part.values
    whole.predictions[rows] += share * part.predictions
    for name in ("std_errors", "shapley_std_errors"):
        if (errors := getattr(part, name)) is not None:
            getattr(whole, name)[rows] = np.hypot(getattr(whole, name)[rows], share * errors)
    if part.n_evaluations is not None:
        whole.n_evaluations[rows] += part.n_evaluations
    if part.converged is not None:
        whole.converged[rows] &= part.converged


def solved(request: Request, reading: Reading, assemble: Assemble) -> Any:
    """The engine for any maps: the terms' own where they can follow them, else one of these."""
    maps = [columns for _, columns in reading.maps]
    try:
        if request.references is None or not any(own.imputations for own in maps):
            return assemble(request, reading)
        # A ratio before an imputer may have a gap in a mixture of two complete rows.
        if not any(own.shared and each.follows_doubt for own in maps for each in own.imputations):
            return ImputedEngine(request, reading, assemble)
    except TooMixedError:
        pass
    return CalledEngine(request, reading, assemble)
