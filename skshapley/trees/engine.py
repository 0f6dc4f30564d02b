"""The engine of both tree explainers."""

from functools import partial, reduce
from typing import Any, Self, cast

import numpy as np
from joblib import effective_n_jobs

from skshapley.engines.base import Attribution, MeanGames, with_progress
from skshapley.engines.terms import TermEngine, Walker, symmetric_pairs
from skshapley.tables import Table
from skshapley.trees.batch import (
    TabledPaths,
    WalkedPaths,
    count_channels,
    fits_in_memory,
    make_plan,
    spares_compiling,
)
from skshapley.trees.forest import Background, Forest
from skshapley.trees.mean_games import TreeGames, has_small_tables
from skshapley.trees.shadow_changes import TreeSwaps, swaps_of
from skshapley.trees.single_rows import DescendedTrees, IntegratedTrees
from skshapley.trees.walker import ForestWalker
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array

_VALUES_PER_BLOCK = 1 << 22
_BLOCK_ROWS = 4096
_FEWEST_ROWS = 16  # a batch costs as much as so many rows, however few it has
_CYCLES_PER_REQUEST = 3e6  # little beside the rest of a call
_CYCLES_PER_UPDATE = 3e9  # of the progress bar
_STREAMING_BLOCK_ROWS = 16384  # over which rebuilding the tables is spread


class TreeEngine(TermEngine):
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
        self.plan = make_plan(forest, background.n_rows if background else 0, pairs=pairs)
        self.channels, self.keeps_tables = self.plan.channels, fits_in_memory(self.plan)
        self._interactions: Self | None = None
        self._batch: list[Any] | None = None
        self._single: list[Any] | None = None
        waits = spares_compiling(_FEWEST_ROWS * self.plan.descending, spend=False)
        kept = self._ways(n_jobs, in_batch=True) if self.keeps_tables and not waits else []
        self.base_value = forest.intercept + self._mean_of_trees(kept, n_jobs)
        # Beside a sample of walks, which visits each tree a thousand times.
        self.is_quick = self.cycles(1) < 2e6 * len(forest.roots) + 1

        usual = _BLOCK_ROWS if self.keeps_tables else _STREAMING_BLOCK_ROWS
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

    def mean_games(self, n_players: int) -> MeanGames | None:
        if self.background is None or not has_small_tables(self.forest):
            return None
        return TreeGames(self.forest, self.background, self.base_value, n_players)

    def shadow_changes(self, rows: Table, block_size: int) -> TreeSwaps | None:
        return swaps_of(self.forest, self.background, rows, block_size)

    def interactions(self, n_jobs: int | None) -> Self:
        """The engine for interactions, made on first use."""
        if self._interactions is None:
            parts = self.forest, self.n_players, self.background
            self._interactions = type(self)(*parts, pairs=True, n_jobs=n_jobs)
        return self._interactions

    def _mean_of_trees(self, kept: list[Any], n_jobs: int | None) -> Array:
        if self.background is None:
            return self.forest.training_mean()
        if len(kept) == 1:  # all is tabled, and the mean came as a by-product
            return kept[0].mean
        return self.background.sum_over_chunks(self.forest, partial(_weigh, self.forest), n_jobs)

    def _costs(self, n_rows: int) -> tuple[float, float]:
        """The cycles for a block of rows: each on its own, and in a batch."""
        plan = self.plan
        per_block = plan.merging + (0 if self.keeps_tables else plan.building)
        return n_rows * plan.descending, per_block + max(n_rows, _FEWEST_ROWS) * plan.per_row

    def cycles(self, n_rows: int) -> float:
        n_blocks = max(1, n_rows / _STREAMING_BLOCK_ROWS)
        return n_blocks * min(self._costs(int(n_rows / n_blocks)))

    def _ways(self, n_jobs: int | None, *, in_batch: bool) -> list[Any]:
        """What adds up the values of a block, made on first use."""
        forest, plan, background = self.forest, self.plan, self.background
        if in_batch and self._batch is None:
            walked = [WalkedPaths(forest, plan, background)] if len(plan.walked) else []
            self._batch = [TabledPaths(forest, plan, background, n_jobs), *walked]
        if not in_batch and self._single is None:
            cycles = plan.descending
            self._single = [
                DescendedTrees(forest, background, cycles)
                if background
                else IntegratedTrees(forest, cycles)
            ]
        return cast(list[Any], self._batch if in_batch else self._single)

    def _ways_for(self, n_rows: int, n_jobs: int | None = None) -> list[Any]:
        alone, together = self._costs(n_rows)
        # A single row may be the first of many requests, none of which should meet the compiler.
        is_request = n_rows == 1 and alone > _CYCLES_PER_REQUEST
        waits = together < alone and not is_request and spares_compiling(alone, spend=n_rows > 1)
        return self._ways(n_jobs, in_batch=together <= alone and not waits)

    def explain(self, rows: Table) -> Attribution:
        return self.explain_bins(self.forest.bin(rows), len(rows))

    def explain_bins(self, bins: Array, n_rows: int) -> Attribution:
        return self._attribution(self._add_up(self._ways_for(n_rows), bins, n_rows, slice(None)))

    def spread(self, rows: Table, **options: Any) -> Attribution:
        n_jobs, n_rows = options.get("n_jobs"), len(rows)
        ways = self._ways_for(min(n_rows, self.block_rows), n_jobs)
        n_shares = effective_n_jobs(n_jobs)
        if options.get("verbose"):
            n_shares *= int(np.clip(self.cycles(n_rows) // _CYCLES_PER_UPDATE, 1, 64))
        has_tables_only = self.keeps_tables and ways is self._batch and len(ways) == 1
        if n_shares == 1 or has_tables_only or n_rows > self.block_rows:
            return super().spread(rows, **options)
        # Each block of rows would rebuild the tables or merge the background, so split the trees.
        shares = [slice(share, None, n_shares) for share in range(n_shares)]
        add_up = partial(self._add_up, ways, self.forest.bin(rows), n_rows)
        sizes = np.diff(np.arange(n_shares + 1) * n_rows // n_shares).tolist()
        parts = with_progress(run_tasks(add_up, shares, n_shares, n_jobs=n_jobs), sizes, **options)
        return self._attribution(reduce(np.add, parts))

    def _add_up(self, ways: list[Any], bins: Array, n_rows: int, share: slice) -> Array:
        results = np.zeros((count_channels(self.channels) + 1, n_rows))
        for way in ways:
            way.add(bins, results, share)
        return results

    def _attribution(self, results: Array) -> Attribution:
        used, n_outputs, n_rows = self.forest.players, self.channels.n_outputs, results.shape[1]
        n_axes = 1 + self.channels.pairs
        own = results[:-1].reshape(*[len(used)] * n_axes, n_outputs, n_rows)
        totals = np.trace(own) if self.channels.pairs else own.sum(axis=0)
        values = np.zeros((n_rows, *[self.n_players] * n_axes, n_outputs))
        if self.channels.pairs:
            values[:, used[:, None], used] = symmetric_pairs(own).transpose(3, 0, 1, 2)
        else:
            values[:, used] = own.transpose(2, 0, 1)
        return Attribution(values, self.base_value + totals.T)


def _weigh(forest: Forest, bins: Array, weights: Array) -> Array:
    return weights @ forest.predict(bins, len(weights))
