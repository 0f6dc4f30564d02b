"""An ensemble and its background, laid out for the kernels."""

from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from skshapley.column_map import Preprocessing
from skshapley.engines.vectors import aligned_zeros
from skshapley.tables import Table
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.kernels import binning, layout
from skshapley.trees.kernels.patterns import SPARE_LEVELS, STEP, Cursor
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array

_CELLS_PER_BLOCK = 1 << 22


class Forest:
    """The trees, the players that they use, and the way from the user's rows to bins."""

    def __init__(
        self, ensemble: TreeEnsemble, preprocessing: Preprocessing, player_of: Array | None = None
    ) -> None:
        self.preprocessing, self.encode = preprocessing, ensemble.encode
        self.intercept, self.precision = ensemble.intercept, ensemble.precision
        player_of = preprocessing.player_of if player_of is None else player_of
        nodes, origin = _in_preorder(ensemble)
        self.roots = np.flatnonzero(nodes["parent"] < 0)
        nodes["output"] = np.repeat(ensemble.first_output, np.diff(self.roots, append=len(nodes)))

        splits = np.flatnonzero(nodes["right"] >= 0)
        self._share_cover(nodes, splits, ensemble.cover[origin])
        self._bin_thresholds(nodes, splits, ensemble, origin[splits])
        players = player_of[ensemble.source[ensemble.column[origin[splits]]]]
        is_used = np.bincount(players) > 0
        self.players = np.flatnonzero(is_used)
        nodes["player"][splits] = (np.cumsum(is_used) - 1)[players]
        self.n_levels = int(nodes["depth"].max(initial=0)) + 1
        layout.assign_slots(nodes, *np.zeros((2, self.n_levels), dtype=np.int64))

        self.n_slots = int(nodes["n_slots"].max(initial=0))

        values = np.ascontiguousarray(ensemble.value[origin])
        values[splits] = 0
        self.trees = layout.Trees(nodes, values, np.array(ensemble.goes_left, dtype=bool))
        self.tolerance = self._rounding_bound(ensemble.precision)
        widest = max(len(ensemble.source), len(self.columns), 1)
        self.block_rows = max(STEP, _CELLS_PER_BLOCK // widest)

    @staticmethod
    def _share_cover(nodes: Array, splits: Array, cover: Array) -> None:
        left, right = splits + 1, nodes["right"][splits]
        both = cover[left] + cover[right]
        nodes["share"] = 1.0
        for side in (left, right):
            even = np.full(len(splits), 0.5)  # where no training row came
            nodes["share"][side] = np.divide(cover[side], both, out=even, where=both > 0)

    def _bin_thresholds(
        self, nodes: Array, splits: Array, ensemble: TreeEnsemble, origin: Array
    ) -> None:
        """Restate every split on bins, and note how ``bin_rows`` is to make them."""
        sets, shifts = ensemble.category_set[origin], ensemble.missing_left[origin]
        thresholds = ensemble.threshold[origin]
        # One group of splits for each encoded column and kind of split.
        keys = 2 * ensemble.column[origin] + (sets >= 0)
        order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []
        binned, ranks = np.zeros((2, len(splits)), dtype=np.int64)
        columns: list[tuple[int, int, int]] = []
        distinct, start = [np.empty(0)], 0
        for group in groups:
            column, is_category = divmod(int(keys[group[0]]), 2)
            if is_category:
                binned[group] = len(columns)
                columns += [(column, binning.LOW_CODE, 0), (column, binning.HIGH_CODE, 0)]
                continue
            cuts, rank = np.unique(thresholds[group], return_inverse=True)
            window, ranks[group] = np.divmod(rank, binning.MAX_THRESHOLDS)
            binned[group], stop = len(columns) + window, start + len(cuts)
            for first in range(start, stop, binning.MAX_THRESHOLDS):
                columns.append((column, first, min(first + binning.MAX_THRESHOLDS, stop)))
            distinct.append(cuts)
            start = stop
        nodes["column"][splits], nodes["category_set"][splits] = binned, sets
        nodes["shift"][splits], nodes["limit"][splits] = shifts, ranks + shifts
        self.columns = np.array(columns, dtype=np.int64).reshape(-1, 3)
        self.thresholds = np.concatenate(distinct)

    def _rounding_bound(self, precision: float) -> Array:
        """How far rounding in the library, or here, can move each output."""
        leaves = np.zeros(len(self.intercept))
        if len(self.roots):
            peaks = np.maximum.reduceat(np.abs(self.trees.values), self.roots)
            outputs = self.trees.nodes["output"][self.roots, None] + np.arange(peaks.shape[1])
            leaves += np.bincount(outputs.ravel(), peaks.ravel(), minlength=len(leaves))
        size = np.abs(self.intercept) + leaves
        n_terms = len(self.roots) / len(size) * self.trees.values.shape[1]
        # Each addition may round the same way. Beside a huge intercept that can swallow the leaves,
        # and the model is then no longer their sum.
        worst = precision * (4 + n_terms / 2) * size
        harmless = np.maximum(2 * precision * size, 3e-3 * leaves)
        # The floor is for libraries that reach their raw score through a link and back.
        return np.maximum(np.minimum(worst, harmless), 1e-10 * size) + 1e-14

    def bin(self, rows: Table) -> Array:
        """The user's rows as int16 ``(n_binned_columns, rows padded to whole steps)``."""
        return self.bin_inputs(self.preprocessing.transform(rows))

    def bin_inputs(self, rows: Table) -> Array:
        """The same for rows that have passed the steps."""
        encoded = self.encode(rows)
        # An odd number of cache lines per column spreads the columns over the cache's sets.
        bins = aligned_zeros((len(self.columns), (-(-len(rows) // STEP) | 1) * STEP), np.int16)
        by_column = np.zeros((encoded.shape[1], bins.shape[1]))
        by_column[:, : len(rows)] = encoded.T
        binning.bin_rows(by_column, self.columns, self.thresholds, bins)
        return bins

    def bin_all(self, rows: Table) -> Array:
        """The bins of any number of rows, without padding."""
        blocks = row_blocks(len(rows), self.block_rows)
        return np.hstack([self.bin(rows.take(b))[:, : b.stop - b.start] for b in blocks])

    def cursor(self, bins: Array, tile_rows: int) -> Cursor:
        patterns = aligned_zeros((self.n_levels + SPARE_LEVELS, tile_rows), np.uint16)
        return Cursor(bins, patterns, np.empty(self.n_levels, dtype=np.int64))

    def predict(self, bins: Array, n_rows: int) -> Array:
        """The sum of the trees, without the intercept."""
        out = np.zeros((n_rows, len(self.intercept)))
        step = max(1, (1 << 20) // n_rows)
        for first in range(0, len(self.roots), step):
            binning.predict(self.trees, self.roots[first : first + step], bins, out)
        return out

    def scores(self, rows: Table) -> Array:
        """The model's output, as read."""
        blocks = row_blocks(len(rows), self.block_rows)
        parts = [rows] if len(blocks) == 1 else map(rows.take, blocks)
        return self.intercept + np.concatenate([self.predict(self.bin(p), len(p)) for p in parts])

    def training_mean(self) -> Array:
        """The mean of the trees over their training weight."""
        nodes, values = self.trees.nodes, self.trees.values
        reach = np.empty(len(nodes))
        layout.weigh_nodes(nodes, reach)
        outputs = nodes["output"][:, None] + np.arange(values.shape[1])
        return np.bincount(outputs.ravel(), (reach[:, None] * values).ravel(), len(self.intercept))


def _in_preorder(ensemble: TreeEnsemble) -> tuple[Array, Array]:
    n_nodes = len(ensemble.left)
    nodes, origin = np.zeros(n_nodes, dtype=layout.NODE), np.empty(n_nodes, dtype=np.int64)
    links = (
        np.require(a, np.int64, ["C", "W"]) for a in (ensemble.roots, ensemble.left, ensemble.right)
    )
    count = layout.order_nodes(*links, nodes, origin, np.empty((n_nodes + 1, 2), dtype=np.int64))
    return nodes[:count], origin[:count]


# The background as the tree kernels need it: binned, in chunks.


_CHUNK_ROWS = 8192
_KEPT_BYTES = 256 << 20


class Background:
    """Weighted rows in chunks. Their bins are kept, unless there are too many to hold."""

    def __init__(self, forest: Forest, rows: Table, weights: Array, n_jobs: int | None) -> None:
        self.n_rows = len(rows)
        n_workers = effective_n_jobs(n_jobs) if len(rows) > _CHUNK_ROWS else 1
        blocks = row_blocks(len(rows), min(_CHUNK_ROWS, forest.block_rows), n_workers)
        self.weights = [weights[block] for block in blocks]
        self.chunks: list[Any] = [rows.take(block) for block in blocks]
        if 2 * len(forest.columns) * len(rows) <= _KEPT_BYTES:
            self.chunks = list(run_tasks(forest.bin, self.chunks, len(blocks), n_jobs=n_jobs))

    def sum_over_chunks(self, forest: Forest, function: Any, n_jobs: int | None) -> Array:
        """Add up ``function(bins, weights)``, in a fixed order."""
        tasks = zip(self.chunks, self.weights, strict=True)
        parts = run_tasks(partial(_apply, forest, function), tasks, len(self.chunks), n_jobs=n_jobs)
        total = next(parts)
        for part in parts:
            total = np.add(total, part, out=total if total.flags.writeable else None)
        return total


def bins_of(forest: Forest, chunk: Table | Array) -> Array:
    return forest.bin(chunk) if isinstance(chunk, Table) else chunk


def _apply(forest: Forest, function: Any, task: tuple[Any, Array]) -> Array:
    return function(bins_of(forest, task[0]), task[1])
