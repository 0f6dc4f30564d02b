"""A model's scores as a sum of terms, and the check of that sum against the model."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import is_
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from skshapley.engines.base import Attribution, Engine, MeanGames
from skshapley.games.game import Game
from skshapley.models.agreement import check_agreement
from skshapley.models.quick_output import quick_output
from skshapley.models.response import Response
from skshapley.models.steps import transformed
from skshapley.tables import Table
from skshapley.tables.base import PROBE_ROWS
from skshapley.utils.typing import Array


class Walker(Protocol):
    """Scores the rows on the way from reference rows to explained rows, one player at a time."""

    def __call__(self, rows: Table) -> "Walks": ...


class Walks(Protocol):
    def __call__(self, references: Array, orders: Array, out: Array) -> None:
        """Walk ``i`` starts at row ``references[i]``, and moves the players ``orders[i]`` in turn.

        Adds the change in the scores when each one moves to ``out``, of shape ``(n_walks,
        n_players, n_scores, n_rows)``. Players are numbered among those that move.
        """


class LinearForms(NamedTuple):
    """``columns(rows) @ slopes + levels``, and the player behind each column."""

    columns: Callable[[Table], Array]
    player_of: Array
    slopes: Array
    levels: Array


class TermEngine(Engine):
    """The engine of one term of a sum."""

    is_exact = True
    players: Array  # those that it reads
    is_quick = True  # whether its exact values cost little beside a sample of walks
    most_draws = 0  # that a head takes unasked, beyond its usual, to walk from every reference
    precision = 0.0  # of the arithmetic in which the model adds it up

    @abstractmethod
    def scores(self, rows: Table) -> Array:
        """The term, ``(n_rows, n_outputs)``, without explaining it."""

    @abstractmethod
    def rounding(self, rows: Table | None, own: Array) -> Array:
        """How far the model's ``own`` output may be from ours; without rows, a lower bound."""

    def mean_games(self, n_players: int) -> MeanGames | None:
        return AdditiveGames(self, n_players) if self.is_additive else None

    def shadow_changes(self, rows: Table, block_size: int) -> Any:
        """What finds the values of rows that swap a player's cells, if that has a shortcut."""
        return None

    def linear_forms(self) -> LinearForms | None:
        """The scores, if they are linear in a few dense columns for each player."""
        return None

    def walker(self, references: Table, players: Array) -> Walker:
        """For walks that move these ``players``, which include its own, if it is exact."""
        raise NotImplementedError


class SumEngine(Engine):
    """Adds up the values of the parts. ``response`` is the model's own version of their sum."""

    def __init__(
        self, response: Response, parts: list[TermEngine], offset: Array, *, is_whole: bool
    ):
        self.response, self.parts, self.offset = response, parts, offset
        self.engines: list[Engine] = list(parts)
        self.base_value = offset + sum(part.base_value for part in parts)
        self.block_rows = min(part.block_rows for part in parts)
        self.is_exact = all(part.is_exact for part in parts)
        self.n_draws = max(part.n_draws for part in parts)
        self.is_additive = all(part.is_additive for part in parts)
        # A wrapper weights and adds its members' outputs in their precision.
        self.slack = 0.0 if is_whole else max(1e-12, 8 * max(part.precision for part in parts))

    def reseeded(self, seed: int) -> Self:
        engines = [engine.reseeded(seed) for engine in self.engines]
        if all(map(is_, engines, self.engines)):
            return self
        twin = copy.copy(self)
        twin.engines = engines
        return twin

    def exact_terms(self) -> list[TermEngine]:
        return self.parts if self.is_exact else []

    def interactions(self, n_jobs: int | None) -> Self:
        paired = copy.copy(self)
        paired.engines = [part.interactions(n_jobs) for part in self.parts]
        return paired

    def mean_games(self, n_players: int) -> MeanGames | None:
        if self.is_additive:
            return AdditiveGames(self, n_players)
        terms = [games for part in self.parts if (games := part.mean_games(n_players))]
        return SummedGames(self, terms) if len(terms) == len(self.parts) else None

    def scores(self, rows: Table) -> Array:
        return self.offset + sum(part.scores(rows) for part in self.parts)

    def cycles(self, n_rows: int) -> float:
        return sum(engine.cycles(n_rows) for engine in self.engines)

    def explain(self, rows: Table) -> Attribution:
        return self._add(engine.explain(rows) for engine in self.engines)

    def spread(self, rows: Table, **options: Any) -> Attribution:
        return self._add(engine.spread(rows, **options) for engine in self.engines)

    def _add(self, results: Iterator[Attribution]) -> Attribution:
        total = next(results)
        for result in results:
            np.add(total.values, result.values, out=total.values)
            errors = [r.std_errors for r in (total, result) if r.std_errors is not None]
            flags = [r.converged for r in (total, result) if r.converged is not None]
            spent = result.n_evaluations if total.n_evaluations is None else total.n_evaluations
            total = total._replace(
                predictions=total.predictions + result.predictions,
                std_errors=reduce(np.hypot, errors) if errors else None,
                n_evaluations=spent,
                converged=np.logical_and.reduce(flags) if flags else None,
            )
        return total._replace(predictions=total.predictions + self.offset)

    def verify(self, rows: Table, result: Attribution) -> None:
        chosen = rows.probe_rows()
        probe, ours = (
            rows if len(chosen) == len(rows) else rows.take(chosen),
            result.predictions[chosen],
        )
        own = quick_output(self.response, probe)
        if own is None or not (np.abs(ours - own) <= self._tolerance(None, own)).all():
            self.check(probe, ours)

    def _tolerance(self, rows: Table | None, own: Array) -> Array:
        slack = self.slack * (np.abs(own) + np.abs(self.offset))
        return slack + sum(part.rounding(rows, own) for part in self.parts)

    def check(self, rows: Table, ours: Array | None = None) -> None:
        """Raise unless the parts add up to the model's own output on these rows."""
        ours = self.scores(rows) if ours is None else ours
        own = own_output(self.response, rows)
        # The full tolerance of a linear term costs another transform.
        for known in (None, rows):
            tolerance = self._tolerance(known, own)
            if (np.abs(ours - own) <= tolerance).all():
                return
        precision = max(part.precision for part in self.parts)
        check_agreement(self.response, ours, own, tolerance, precision)


@dataclass(frozen=True)
class AdditiveGame(Game):
    """Games of one part, in which a coalition adds its members' terms to the empty one's value."""

    terms: Any = None  # (by id, players of the whole game, n_outputs)

    def along(self, places: Array) -> Array:
        """The value after each player but the last, in orders given by the players' places."""
        terms = self.terms[self.ids[:, None], self.players]
        return self.empty[:, None] + terms[:, np.argsort(places, axis=1)[:, :-1]].cumsum(axis=2)


class AdditiveGames(MeanGames):
    """For a model without interactions, a coalition adds its members' values to the base value."""

    def __init__(self, engine: Engine, n_players: int) -> None:
        super().__init__(engine.base_value, n_players, n_players * len(engine.base_value))
        self.engine = engine

    def __call__(self, rows: Table) -> Game:
        found = self.engine.run(rows)

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            return self.empty + masks.astype(np.float64) @ found.values[games]

        game = AdditiveGame.of(
            worth,
            n_players=self.n_players,
            full=found.predictions,
            empty=self.empty,
            active=np.count_nonzero(found.values, axis=2) > 0,
        )
        return replace(game, terms=found.values)


class SummedGames(MeanGames):
    """The games of a sum of members, checked against the model's own output."""

    def __init__(self, engine: SumEngine, members: list[MeanGames]) -> None:
        steps = sum(member.steps for member in members)
        super().__init__(engine.base_value, members[0].n_players, steps)
        self.engine, self.members = engine, members

    def __call__(self, rows: Table) -> Game:
        games, offset = [member(rows) for member in self.members], self.engine.offset
        full = offset + sum(game.full for game in games)
        self.engine.verify(rows, Attribution(np.empty(0), full))

        def worth(ids: Array, parts: Array, masks: Array) -> Array:
            return offset + sum(game.worth(ids, parts, masks) for game in games)

        active = np.logical_or.reduce([game.active for game in games])
        return Game.of(worth, n_players=self.n_players, full=full, empty=self.empty, active=active)


def own_output(response: Response, rows: Table) -> Array:
    """``response.predict``, for few rows without running the steps again."""
    if not response.steps or len(rows) > PROBE_ROWS:
        return response.predict(rows)
    try:
        ready = transformed(response.steps, rows).copy().native
    except (TypeError, ValueError):  # the steps make no table, or predict says what is wrong
        return response.predict(rows)
    return response.after_steps(ready, len(rows))


class CalledWalker:
    """Walks by scoring every mixed row, for terms in which the players' effects are entangled."""

    def __init__(self, score: Callable[[Table], Any], of_column: Array, players: Array) -> None:
        """``score(rows)`` gives a function that takes what a ``Mixer`` does."""
        self.score = score
        # A column that no player moves takes the last place, and so never joins.
        self.place = np.where(np.isin(of_column, players), np.searchsorted(players, of_column), -1)

    def __call__(self, rows: Table) -> Walks:
        return partial(self._walk, self.score(rows), np.arange(len(rows)))

    def _walk(self, score: Any, ids: Array, references: Array, orders: Array, out: Array) -> None:
        n_walks, d = orders.shape
        turns = np.argsort(orders, axis=1)
        padded = np.pad(turns, ((0, 0), (0, 1)), constant_values=d)[:, None, self.place]
        masks = (padded < np.arange(d + 1)[:, None]).reshape(1, n_walks * (d + 1), -1)
        scores = score(ids, references.repeat(d + 1), masks).reshape(len(ids), n_walks, d + 1, -1)
        out += np.diff(scores, axis=2)[:, np.arange(n_walks)[:, None], turns].transpose(1, 2, 3, 0)


def called_walker(
    response: Response, references: Table, of_column: Array, players: Array
) -> Walker:
    """A walker that passes mixed rows through a member itself."""

    def score(rows: Table) -> Any:
        mix = rows.mixer(references)
        return lambda *mixed: response(mix(*mixed))

    return CalledWalker(score, of_column, players)


# From what kernels add up for pairs of players to the layout of interactions.


def symmetric_pairs(sums: Array) -> Array:
    """Add each pair's two places, and reduce the diagonal from values to main effects.

    The first two axes run over the players.
    """
    diagonal = np.diag_indices(len(sums))
    pairs = sums + sums.swapaxes(0, 1)
    pairs[diagonal] = 0
    pairs[diagonal] = sums[diagonal] - pairs.sum(axis=1)
    return pairs
