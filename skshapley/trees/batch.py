"""Explaining a batch of rows: tables for the short paths, and walks for the long ones."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs

from skshapley.engines.jit import is_compiled
from skshapley.engines.vectors import aligned_zeros
from skshapley.trees.forest import Background, Forest, bins_of
from skshapley.trees.kernels import planning, walk
from skshapley.trees.kernels.descent import MAX_SLOTS
from skshapley.trees.kernels.lanes import LANES, Sums
from skshapley.trees.kernels.layout import WORD_BITS, Channels
from skshapley.trees.kernels.patterns import STEP, Classes, Cursor, Tile, make_classes
from skshapley.trees.kernels.tables import (
    WEIGHT_UNIT,
    Bench,
    build_tables,
    count_indices,
    look_up,
    make_bench,
)
from skshapley.utils.parallel import row_blocks, run_tasks, stop_if_abandoned
from skshapley.utils.typing import Array

# The rows to explain are unknown in fit. A large background hints at many, up to one block.
_FEWEST_ROWS, _MOST_ROWS = 1000, 16384


class Plan(NamedTuple):
    channels: Channels
    units: Array  # planning.UNIT
    walked: Array  # leaves
    # Estimated cycles: to build all tables, to walk the background, and for each row.
    building: float
    merging: float
    per_row: float
    descending: float  # per row, in place of all that


def make_plan(forest: Forest, n_background: int, *, pairs: bool) -> Plan:
    """Plan for a background of this size, 0 meaning path-dependent values."""
    channels = Channels(len(forest.players), len(forest.intercept), pairs)
    nodes = forest.trees.nodes
    n_rows = float(np.clip(n_background, _FEWEST_ROWS, _MOST_ROWS))
    estimates = np.zeros(len(nodes), dtype=planning.ESTIMATE)
    work = planning.Workload(n_rows, float(n_background))
    planning.estimate_overlaps(nodes, estimates)
    planning.choose_units(forest.trees, channels, work, estimates)

    tops = np.flatnonzero(estimates["choice"] == planning.TABLE)
    units = np.zeros(len(tops), dtype=planning.UNIT)
    n_entries = 1 << (nodes["n_slots"][tops] + estimates["n_splits"][tops]).astype(np.int64)
    n_planes = estimates["n_planes"][tops].astype(np.int64)
    units["top"], units["n_entries"], units["n_planes"] = tops, n_entries, n_planes
    sizes = {"first_count": n_entries, "first_plane": n_planes, "first_row": n_entries * n_planes}
    for name, size in sizes.items():
        units[name] = np.cumsum(size) - size

    walked = np.flatnonzero(estimates["choice"] == planning.WALK)
    # The cost model ranks plans. These factors were set by hand so that it also gives times that
    # compare with those of the descent, on the sweep of examples/benchmarks/trees.py.
    looking_up = float((2 + 3 * n_planes).sum())
    building = float(estimates["cycles"][tops].sum()) - n_rows * looking_up
    merging = len(walked) * (2000.0 + 12 * n_background)
    per_row = looking_up + 2 * float(estimates["cycles"][walked].sum()) / n_rows
    descending = np.inf if pairs else _descent_cycles(forest, estimates, n_background)
    return Plan(channels, units, walked, building, merging, per_row, descending)


def _assign_lanes(forest: Forest, plan: Plan) -> Array:
    """The channels of each plane, ``(n_planes, LANES)``."""
    channels, units, n_planes = plan.channels, plan.units, plan.units["n_planes"]
    lanes = np.full((n_planes.sum(), LANES), -1)
    scratch = np.full((4, planning.MAX_BITS + LANES * n_planes.max(initial=0)), -1)
    lane_of = np.zeros(count_channels(channels), dtype=np.int32)
    planning.assign_lanes(forest.trees, channels, units, lanes.ravel(), lane_of, scratch)
    return lanes


class _Patience:
    """How many more cycles this process gives to rows on their own, before it compiles tables."""

    cycles = 3e9


def spares_compiling(cycles: float, *, spend: bool) -> bool:
    """Whether work of so many cycles is over before the kernels of a batch would have compiled."""
    if cycles >= _Patience.cycles or is_compiled(build_tables):
        return False
    _Patience.cycles -= cycles * spend
    return True


def descent_cycles(forest: Forest, n_background: int) -> float:
    """The cost of one row that goes down the trees on its own."""
    estimates = np.zeros(len(forest.trees.nodes), dtype=planning.ESTIMATE)
    planning.estimate_overlaps(forest.trees.nodes, estimates)
    return _descent_cycles(forest, estimates, n_background)


def _descent_cycles(forest: Forest, estimates: Array, n_background: int) -> float:
    if not n_background:
        width = forest.trees.values.shape[1]
        return 25.0 * len(estimates) * width * -(-forest.n_slots // (2 * LANES)) or np.inf
    if not 0 < forest.n_slots <= MAX_SLOTS:
        return np.inf
    alive = n_background * estimates["overlap_free"]
    return float(4 * alive.sum() + 60 * np.minimum(alive, 1).sum())


def count_channels(channels: Channels) -> int:
    return channels.n_players ** (1 + channels.pairs) * channels.n_outputs


def make_sums(results: Array, n_planes: int, tile_rows: int) -> Sums:
    pending = aligned_zeros((n_planes, tile_rows, LANES))
    resident, wanted = np.full((n_planes, LANES), -1), np.empty(LANES, dtype=np.int64)
    return Sums(results, pending, resident, np.empty(LANES), wanted)


def cut(offsets: Array, size: int) -> list[slice]:
    """Cut items that start at ``offsets`` into runs that span about ``size`` each."""
    starts = np.flatnonzero(np.diff(offsets // size, prepend=-1)).tolist()
    return [slice(a, b) for a, b in pairwise([*starts, len(offsets)])]


# The short paths: counts and tables, kept from ``fit`` as far as memory allows.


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
        units, self.lanes = plan.units, _assign_lanes(forest, plan)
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
        build_tables(trees, plan.channels, units, self.lanes, counts, demand, bench, tables, mean)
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
            look_up(self.forest.trees, units, self.lanes, tables, cursor, sums)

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


# The long paths: tiles of explained rows against tiles of the background.


_TILE_ROWS = 2048
_PENDING_ROWS = 1 << 19  # over all planes
_WORK_PER_CALL = 1 << 21  # in rows and words; a fraction of a second, so that Ctrl-C is heard


class WalkedPaths:
    """Adds the contributions of the leaves that have no table."""

    def __init__(self, forest: Forest, plan: Plan, background: Background | None) -> None:
        self.forest, self.plan, self.background = forest, plan, background
        n_slots = forest.trees.nodes["n_slots"][plan.walked].astype(np.int64)
        self.n_slots = int(n_slots.max())
        self.n_words = -(-self.n_slots // WORD_BITS)
        work = -(-n_slots // WORD_BITS) * (n_slots + 1 if plan.channels.pairs else 1)
        self.work_before = np.cumsum(work) - work

    def add(self, bins: Array, results: Array, share: slice) -> None:
        """Add a share of the work to ``results``, of shape ``(n_channels + 1, n_rows)``."""
        trees, channels, n_rows = self.forest.trees, self.plan.channels, results.shape[1]
        n_planes = 2 * self.n_words * trees.values.shape[1]
        blocks = row_blocks(n_rows, int(np.clip(_PENDING_ROWS // n_planes, walk.SCAN, _TILE_ROWS)))
        tile_rows = _padded(-(-n_rows // len(blocks)))
        cursor, classes = self._room(bins, tile_rows)
        tiles = [(cursor, Tile(b.start, b.stop - b.start), classes) for b in blocks]
        table = walk.make_leaf_table(tile_rows, self.n_words)
        sums = make_sums(results, n_planes, tile_rows)
        if self.background is None:
            rule = walk.make_quadrature(self.n_words)
            for rows, leaves in self._calls(tiles, tile_rows * self.n_words, share):
                walk.walk_by_shares(trees, channels, leaves, rows, rule, table, sums)
            return
        pairing = walk.make_pairing(max(map(len, self.background.weights)), self.n_slots)
        for chunk, weights in zip(self.background.chunks, self.background.weights, strict=True):
            their_cursor, theirs = self._room(bins_of(self.forest, chunk), _padded(len(weights)))
            background = their_cursor, Tile(0, len(weights)), theirs
            cost = tile_rows + len(weights) + tile_rows * len(weights) // 128
            for rows, leaves in self._calls(tiles, cost, share):
                walk.walk_against_background(
                    trees, channels, leaves, rows, background, weights, pairing, table, sums
                )

    def _room(self, bins: Array, tile_rows: int) -> tuple[Cursor, Classes]:
        return self.forest.cursor(bins, tile_rows), make_classes(tile_rows, self.n_words)

    def _calls(self, tiles: list[tuple], cost: int, share: slice) -> Iterator[tuple[tuple, Array]]:
        runs = cut(self.work_before, max(1, _WORK_PER_CALL // cost))
        for rows, run in product(tiles, runs[share]):
            stop_if_abandoned()
            yield rows, self.plan.walked[run]


def _padded(n_rows: int) -> int:
    return -(-n_rows // walk.SCAN) * walk.SCAN
