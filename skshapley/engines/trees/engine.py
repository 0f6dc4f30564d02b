"""The engine of both tree explainers."""

from functools import partial, reduce
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs

from skshapley.engines.base import Attribution
from skshapley.engines.members import Part, Walker
from skshapley.engines.trees.background import Background
from skshapley.engines.trees.forest import Forest
from skshapley.engines.trees.orders import ForestWalker
from skshapley.engines.trees.plan import count_channels, make_plan
from skshapley.engines.trees.tabled import TabledPaths
from skshapley.engines.trees.walked import WalkedPaths
from skshapley.tables import Table
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array

_VALUES_PER_BLOCK = 1 << 22
_BLOCK_ROWS = 4096
_STREAMING_BLOCK_ROWS = 16384  # over which rebuilding the tables is spread


class TreeEngine(Part):
    """Interventional values against a background, or path-dependent ones without."""

    def __init__(
        self,
        forest: Forest,
        n_players: int,
        background: Background | None,
        *,
        pairs: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.forest, self.players, self.precision = forest, forest.players, forest.precision
        self.n_players, self.background = n_players, background
        plan = make_plan(forest, background.n_rows if background else 0, pairs=pairs)
        self.channels = plan.channels
        self.tabled = TabledPaths(forest, plan, background, n_jobs)
        self.walked = WalkedPaths(forest, plan, background) if len(plan.walked) else None
        self.base_value = forest.intercept + self._mean_of_trees(n_jobs)
        self._with_pairs: Self | None = None

        usual = _BLOCK_ROWS if self.tabled.tables is not None else _STREAMING_BLOCK_ROWS
        per_row = n_players ** (1 + pairs) * len(forest.intercept)
        self.block_rows = max(1, min(usual, forest.block_rows, _VALUES_PER_BLOCK // per_row))

    @classmethod
    def of(
        cls,
        forest: Forest,
        n_players: int,
        references: tuple[Table, Array] | None,
        n_jobs: int | None,
    ) -> Self:
        background = Background(forest, *references, n_jobs) if references else None
        return cls(forest, n_players, background, n_jobs=n_jobs)

    def scores(self, rows: Table) -> Array:
        return self.forest.scores(rows)

    def rounding(self, rows: Table | None, own: Array) -> Array:
        return self.forest.tolerance

    def walker(self, references: Table, players: Array) -> Walker:
        return ForestWalker(self.forest, references, players)

    def with_pairs(self, n_jobs: int | None) -> Self:
        """The engine for interactions, made on first use."""
        if self._with_pairs is None:
            parts = self.forest, self.n_players, self.background
            self._with_pairs = type(self)(*parts, pairs=True, n_jobs=n_jobs)
        return self._with_pairs

    def _mean_of_trees(self, n_jobs: int | None) -> Array:
        if self.background is None:
            return self.forest.training_mean()
        if self.walked is None and self.tabled.mean is not None:
            return self.tabled.mean
        return self.background.sum_over_chunks(self.forest, partial(_weigh, self.forest), n_jobs)

    def explain(self, rows: Table) -> Attribution:
        return self._attribution(self._add_up(self.forest.bin(rows), len(rows), slice(None)))

    def spread(self, rows: Table, **options: Any) -> Attribution:
        n_workers = effective_n_jobs(options.get("n_jobs"))
        work_per_block = self.tabled.tables is None or self.walked is not None
        if n_workers == 1 or not work_per_block or len(rows) > self.block_rows:
            return super().spread(rows, **options)
        # Each block of rows would rebuild the tables or merge the background, so split the trees.
        shares = [slice(worker, None, n_workers) for worker in range(n_workers)]
        add_up = partial(self._add_up, self.forest.bin(rows), len(rows))
        return self._attribution(reduce(np.add, run_tasks(add_up, shares, n_workers, **options)))

    def _add_up(self, bins: Array, n_rows: int, share: slice) -> Array:
        results = np.zeros((count_channels(self.channels) + 1, n_rows))
        self.tabled.add(bins, results, share)
        if self.walked:
            self.walked.add(bins, results, share)
        return results

    def _attribution(self, results: Array) -> Attribution:
        used, n_outputs, n_rows = self.forest.players, self.channels.n_outputs, results.shape[1]
        n_axes = 1 + self.channels.pairs
        own = results[:-1].reshape(*[len(used)] * n_axes, n_outputs, n_rows)
        totals = np.trace(own) if self.channels.pairs else own.sum(axis=0)
        values = np.zeros((n_rows, *[self.n_players] * n_axes, n_outputs))
        if self.channels.pairs:
            values[:, used[:, None], used] = _symmetric(own).transpose(3, 0, 1, 2)
        else:
            values[:, used] = own.transpose(2, 0, 1)
        return Attribution(values, self.base_value + totals.T)


def _weigh(forest: Forest, bins: Array, weights: Array) -> Array:
    return weights @ forest.predict(bins, len(weights))


def _symmetric(channels: Array) -> Array:
    """Add each pair's two channels, and reduce the diagonal from values to main effects."""
    diagonal = np.diag_indices(len(channels))
    pairs = channels + channels.swapaxes(0, 1)
    pairs[diagonal] = 0
    pairs[diagonal] = channels[diagonal] - pairs.sum(axis=1)
    return pairs
