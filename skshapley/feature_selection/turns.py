"""One fold of the shadow test: each feature's score, and its scores when it is passed around."""

from collections.abc import Iterator

import numpy as np

from skshapley.engines.linear.engine import LinearEngine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.tree import BaseTreeExplainer
from skshapley.feature_selection.columns import replace_columns, take_columns
from skshapley.feature_selection.outcome import per_output, read_outcome, relevance_within_queries
from skshapley.model_selection.sample import Sample
from skshapley.utils.typing import Array

_CHANGES_PER_BATCH = 1 << 23  # bounds memory


class FoldTest:
    """Compares each feature with its shadows on rows that the explainer has not seen.

    A shadow is explained afresh only if it must be. In a sum of terms it just moves the feature's
    values to other rows, and in trees it changes only the leaves whose paths use the feature.
    """

    def __init__(
        self, fitted: BaseExplainer, test: Sample, seats: Array, rings: Array, established: Array
    ) -> None:
        self.fitted, self.established = fitted, established
        self.rows = test.take(seats.ravel())
        places, n_turns = np.arange(seats.size).reshape(seats.shape), seats.shape[1]
        self.givers = np.array([np.roll(places, turn, axis=1).ravel() for turn in range(n_turns)])
        self.ring_of_row = np.repeat(rings, n_turns)
        real = fitted.explain(self.rows.table.native)
        self.values, self.base_values, _ = per_output(real)
        self.explained = self.base_values + self.values[:, established].sum(axis=1)
        if self.rows.queries is None:
            self.outcome = read_outcome(fitted, real, self.rows.y)
        else:
            self.outcome = relevance_within_queries(self.rows.y, self.rows.queries)

        engine, self.swaps = fitted._engine, None
        self.is_additive = type(engine) is LinearEngine and engine.conditioning is None
        if isinstance(getattr(fitted, "explainer_", fitted), BaseTreeExplainer):
            from skshapley.engines.trees.shadows import swaps_of

            self.swaps = swaps_of(
                engine, fitted._problem.background.conform(self.rows.table), n_turns
            )

    def batches(self, n_workers: int) -> list[Array]:
        """The features that got any credit, cut into tasks."""
        credited = np.flatnonzero(self.values.any(axis=(0, 2)))
        if self.swaps is None:
            return list(credited[:, None])
        size = 2 * len(credited) * self.givers.size * self.values.shape[2]
        n_batches = min(len(credited), max(n_workers, -(-size // _CHANGES_PER_BATCH)))
        return np.array_split(credited, n_batches) if n_batches else []

    def scores(self, features: Array) -> Iterator[Array]:
        """For each feature a row per ring: the feature's score, then each shadow's.

        A score is how well the feature's values line up with what established features leave of y.
        """
        weights = 1 if self.rows.weights is None else self.rows.weights
        for own, others in self._turns(features):
            by_row = (own * self.outcome.residuals(others)).sum(axis=-1) * weights
            yield np.column_stack([np.bincount(self.ring_of_row, turn) for turn in by_row])

    def _turns(self, features: Array) -> Iterator[tuple[Array, Array]]:
        """Per turn, a feature's values, and the base value plus those of established others."""
        changes = None if self.swaps is None else self.swaps.changes(features, self.established)
        for place, feature in enumerate(features):
            own = self.values[:, feature]
            others = self.explained - own * self.established[feature]
            if self.is_additive:
                yield own[self.givers], others
                continue
            if changes is None:
                shadows = self._explain_shadows(feature)
            else:
                shadows = changes[place] + np.array([own, others])[:, None]
            yield (
                np.concatenate([own[None], shadows[0]]),
                np.concatenate([others[None], shadows[1]]),
            )

    def _explain_shadows(self, feature: int) -> Array:
        table, columns = self.rows.table, np.array(self.fitted._problem.players.columns[feature])
        cells, turns = take_columns(table, columns), []
        others = self.established & (np.arange(len(self.established)) != feature)
        for givers in self.givers[1:]:
            shadow = replace_columns(table, columns, cells.take(givers))
            values, base_values, _ = per_output(self.fitted.explain(shadow.native))
            turns.append([values[:, feature], base_values + values[:, others].sum(axis=1)])
        return np.swapaxes(turns, 0, 1)
