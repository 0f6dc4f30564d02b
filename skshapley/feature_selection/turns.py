"""One fold of the shadow test: each feature's score, and its scores when it is passed around.

A shadow is explained afresh only where it must be. In a linear model it just moves the feature's
values to other rows, and in trees it changes only the leaves whose paths use the feature.
"""

from collections.abc import Iterator
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np

from skshapley.engines.linear.engine import LinearEngine
from skshapley.engines.members import MembersEngine
from skshapley.engines.reading import ReadingEngine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.feature_selection.columns import replace_columns, take_columns
from skshapley.feature_selection.outcome import (
    Calibration,
    per_output,
    read_outcome,
    relevance_within_queries,
)
from skshapley.model_selection.sample import Sample
from skshapley.tables import Table
from skshapley.utils.typing import Array

_CHANGES_PER_BATCH = 1 << 23  # bounds memory


class _Additive:
    """A part in which each feature's value depends on its own cells, and so moves with them."""

    def __init__(self, values: Array, givers: Array) -> None:
        self.values, self.givers = values, givers

    def changes(self, features: Array, established: Array) -> Array:
        own = self.values.swapaxes(0, 1)[features]
        moved = own[:, self.givers] - own[:, None]
        return np.stack([moved, np.zeros_like(moved)], axis=1)


class _Afresh:
    """A part, or a whole explainer, that explains every shadow of the features that it reads."""

    def __init__(
        self, explain: Any, rows: Table, values: Array, givers: Array, columns: Any
    ) -> None:
        self.explain, self.rows, self.values = explain, rows, values
        self.givers, self.columns = givers, columns

    def changes(self, features: Array, established: Array) -> Array:
        out = np.zeros((len(features), 2, *self.givers.shape, self.values.shape[2]))
        for place, feature in enumerate(features):
            if feature not in self.columns:
                continue
            columns = np.array(self.columns[feature])
            cells = take_columns(self.rows, columns)
            others = established & (np.arange(len(established)) != feature)
            for turn, givers in enumerate(self.givers):
                shadow = replace_columns(self.rows, columns, cells.take(givers))
                change = self.explain(shadow) - self.values
                out[place, :, turn] = change[:, feature], change[:, others].sum(axis=1)
        return out


def _values_of_explainer(fitted: BaseExplainer, rows: Table) -> Array:
    return per_output(fitted.explain(rows.native))[0]


def _values_of_part(part: Any, background: Table, rows: Table) -> Any:
    return part.spread(background.conform(rows)).values


def _shortcuts(fitted: BaseExplainer, rows: Table, givers: Array) -> list[Any]:
    """What finds the changes in each part of a model that is read as an exact sum; else nothing."""
    engine, problem = fitted._engine, fitted._problem
    if not (isinstance(engine, ReadingEngine) and engine.is_exact):
        return []
    conformed = problem.background.conform(rows)
    members, found = engine.confirmed(conformed), []
    for part in members.parts if type(members) is MembersEngine else []:
        values_of = partial(_values_of_part, part, problem.background)
        own: Any = None
        if not isinstance(part, LinearEngine):
            from skshapley.engines.trees.shadows import swaps_of

            own = swaps_of(part, conformed, 1 + len(givers))
        elif part.conditioning is None and not any(term.shared for term in part.terms):
            own = _Additive(values_of(rows), givers)
        columns = {player: problem.players.columns[player] for player in part.players}
        found.append(own or _Afresh(values_of, rows, values_of(rows), givers, columns))
    return found


class FoldTest:
    """Compares each feature with its shadows on rows that the explainer has not seen.

    Each of ``parts`` has ``changes``, as :class:`~skshapley.engines.trees.shadows.TreeSwaps` has.
    """

    def __init__(
        self,
        fitted: BaseExplainer,
        test: Sample,
        seats: Array,
        rings: Array,
        established: Array,
        calibration: Calibration,
    ) -> None:
        rows, places = test.take(seats.ravel()), np.arange(seats.size).reshape(seats.shape)
        givers = np.array([np.roll(places, t, axis=1).ravel() for t in range(1, seats.shape[1])])
        self.established, self.n_turns = established, seats.shape[1]
        self.ring_of_row = np.repeat(rings, self.n_turns)
        self.calibration = calibration
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self.values, base_values, self.predictions = per_output(fitted.explain(rows.table.native))
        self.explained = base_values + self.values[:, established].sum(axis=1)
        if rows.queries is None:
            self.outcome = read_outcome(fitted, rows.y)
        else:
            self.outcome = relevance_within_queries(rows.y, rows.queries)
        explain, columns = partial(_values_of_explainer, fitted), fitted._problem.players.columns
        self.parts = _shortcuts(fitted, rows.table, givers) or [
            _Afresh(explain, rows.table, self.values, givers, dict(enumerate(columns)))
        ]

    def calibrate(self) -> Calibration:
        """For the next fold. One that depended on the rows under test would spoil the test."""
        return self.outcome.calibrate(self.predictions, self.weights)

    def batches(self, n_workers: int) -> list[Array]:
        """The features that got any credit, cut into tasks."""
        credited = np.flatnonzero(self.values.any(axis=(0, 2)))
        if all(isinstance(part, _Afresh) for part in self.parts):
            return list(credited[:, None])
        size = 2 * len(credited) * self.n_turns * self.explained.size
        n_batches = min(len(credited), max(n_workers, -(-size // _CHANGES_PER_BATCH)))
        return np.array_split(credited, n_batches) if n_batches else []

    def scores(self, features: Array) -> Iterator[Array]:
        """For each feature a row per ring: the feature's score, then each shadow's.

        A score is how well the feature's values line up with what established features leave of y.
        """
        changes = reduce(iadd, (part.changes(features, self.established) for part in self.parts))
        for feature, change in zip(features, changes, strict=True):
            own = self.values[:, feature]
            real = np.array([own, self.explained - own * self.established[feature]])[:, None]
            own, others = np.concatenate([real, real + change], axis=1)
            residuals = self.outcome.residuals(self.calibration(others))
            # The mean is over all turns, so that it favours none of them.
            residuals -= self.weights @ residuals.mean(axis=0) / (self.weights.sum() or 1)
            by_row = (own * residuals).sum(axis=-1) * self.weights
            yield np.column_stack([np.bincount(self.ring_of_row, turn) for turn in by_row])
