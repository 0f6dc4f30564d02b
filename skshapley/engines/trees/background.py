"""The background as the tree kernels need it: binned, in chunks."""

from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from skshapley.engines.trees.forest import Forest
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array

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
