"""The short paths: counts and tables, kept from ``fit`` as far as memory allows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from skshapley.engines.trees.background import Background
from skshapley.engines.trees.forest import Forest
from skshapley.engines.trees.kernels.counting import WEIGHT_UNIT, count_indices
from skshapley.engines.trees.kernels.lanes import LANES
from skshapley.engines.trees.kernels.lookup import look_up
from skshapley.engines.trees.kernels.patterns import STEP
from skshapley.engines.trees.kernels.tables import Bench, build_tables, make_bench
from skshapley.engines.trees.kernels.vectors import aligned_zeros
from skshapley.engines.trees.plan import Plan, cut, make_sums
from skshapley.utils.parallel import run_tasks, stop_if_abandoned
from skshapley.utils.typing import Array

TILE_ROWS = 256
KEPT_TABLE_BYTES = 192 << 20
KEPT_COUNT_BYTES = 768 << 20
_COUNTS_PER_SECTION = 1 << 18
_STREAMED_TABLE_ROWS = 1 << 14
_ROWS_PER_KEPT_COUNT = 8  # with fewer, counting again costs little beside building the tables
_LOOKUPS_PER_CALL = 1 << 26  # a fraction of a second, so that Ctrl-C is heard
_NO_COUNTS = np.empty(0, dtype=np.int64)


class _Run(NamedTuple):
    """Units, and from the first of them on the counts of the background and of the rows."""

    units: Array
    counts: Array
    demand: Array


class TabledPaths:
    """Adds the contributions of the plan's units.

    Tables are kept if all fit. Otherwise each block of rows rebuilds them, a cacheful at a time,
    from counts that are kept where that saves work and they fit, and else counted again.
    """

    def __init__(
        self, forest: Forest, plan: Plan, background: Background | None, n_jobs: int | None
    ) -> None:
        self.forest, self.plan, self.background = forest, plan, background
        units = plan.units
        self.n_planes = int(units["n_planes"].max(initial=0))
        self.n_entries = int(units["n_entries"].max(initial=0))
        self.sections = [units[s] for s in cut(units["first_count"], _COUNTS_PER_SECTION)]
        self.counts: dict[int, Array] = {}
        self.tables: Array | None = None
        self.mean: Array | None = None  # over the background, if it came as a by-product
        if fits_in_memory(plan):
            self._keep_tables(_table_rows(units), n_jobs)
            self.background = None
        elif background is not None:
            self._keep_counts(background.n_rows, n_jobs)

    def _keep_counts(self, n_background: int, n_jobs: int | None) -> None:
        kept = [
            s
            for s, section in enumerate(self.sections)
            if 8 * section[-1]["first_count"] <= KEPT_COUNT_BYTES
            and n_background > _ROWS_PER_KEPT_COUNT * section["n_entries"].mean()
        ]
        count = partial(self._count, n_jobs=1)
        counts = run_tasks(count, kept, len(kept), n_jobs=n_jobs, shares_memory=True)
        self.counts = dict(zip(kept, counts, strict=True))

    def _keep_tables(self, n_table_rows: int, n_jobs: int | None) -> None:
        self.tables = aligned_zeros((n_table_rows, LANES))
        self.mean = np.zeros(len(self.forest.intercept))
        share = max(1 << 16, -(-n_table_rows // effective_n_jobs(n_jobs)))
        for s, section in enumerate(self.sections):
            runs = list(_cut_section(section, self._count(s, n_jobs), _NO_COUNTS, share))
            build = partial(self._build_in_place, self.tables)
            self.mean += sum(run_tasks(build, runs, len(runs), n_jobs=n_jobs, shares_memory=True))

    def _build_in_place(self, tables: Array, run: _Run) -> Array:
        return self._build(run, make_bench(self.n_entries), tables[run.units[0]["first_row"] :])

    def _build(self, run: _Run, bench: Bench, tables: Array) -> Array:
        trees, plan, mean = self.forest.trees, self.plan, np.zeros(len(self.forest.intercept))
        units, counts, demand = run
        build_tables(trees, plan.channels, units, plan.lanes, counts, demand, bench, tables, mean)
        return mean

    def _count(self, section: int, n_jobs: int | None) -> Array:
        if self.background is None:
            return _NO_COUNTS
        if section in self.counts:
            return self.counts[section]
        count = partial(_count_chunk, self.forest, self.sections[section])
        return self.background.sum_over_chunks(self.forest, count, n_jobs)

    def add(self, bins: Array, results: Array, share: slice) -> None:
        """Add a share of the work to ``results``, of shape ``(n_channels + 1, n_rows)``."""
        n_rows = results.shape[1]
        tile_rows = min(TILE_ROWS, -(-n_rows // STEP) * STEP)
        cursor = self.forest.cursor(bins, tile_rows)
        sums = make_sums(results, self.n_planes, tile_rows)
        for units, tables in self._tables(bins, n_rows, share):
            stop_if_abandoned()
            look_up(self.forest.trees, units, self.plan.lanes, tables, cursor, sums)

    def _tables(self, bins: Array, n_rows: int, share: slice) -> Iterator[tuple[Array, Array]]:
        """Runs of units, with tables that start at the first and last until the next run."""
        if self.tables is not None:
            step = max(1, _LOOKUPS_PER_CALL // (n_rows * max(1, self.n_planes)))
            for first in range(0, len(self.plan.units), step)[share]:
                units = self.plan.units[first : first + step]
                yield units, self.tables[units["first_row"][0] :]
            return
        bench = make_bench(self.n_entries)
        tables = aligned_zeros((_STREAMED_TABLE_ROWS + self.n_entries * self.n_planes, LANES))
        for s, section in list(enumerate(self.sections))[share]:
            demand = _NO_COUNTS
            if n_rows < 2 * section["n_entries"].mean():  # most entries would go unused
                demand = _count_chunk(self.forest, section, bins, np.full(n_rows, WEIGHT_UNIT))
            for run in _cut_section(section, self._count(s, 1), demand, _STREAMED_TABLE_ROWS):
                self._build(run, bench, tables)
                yield run.units, tables


def fits_in_memory(plan: Plan) -> bool:
    return _table_rows(plan.units) * LANES * 8 <= KEPT_TABLE_BYTES


def _table_rows(units: Array) -> int:
    return int(units["n_entries"] @ units["n_planes"])


def _cut_section(units: Array, counts: Array, demand: Array, n_table_rows: int) -> Iterator[_Run]:
    """Cut a section into runs of about so many table rows."""
    starts = units["first_count"] - units["first_count"][0]
    for run in cut(units["first_row"], n_table_rows):
        yield _Run(units[run], counts[starts[run.start] :], demand[starts[run.start] :])


def _count_chunk(forest: Forest, units: Array, bins: Array, weights: Array) -> Array:
    counts = np.zeros(units["n_entries"].sum(), dtype=np.int64)
    whole = np.rint(weights / WEIGHT_UNIT).astype(np.int64)
    count_indices(forest.trees, units, forest.cursor(bins, 2 * TILE_ROWS), whole, counts)
    return counts
