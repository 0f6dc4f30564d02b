"""The long paths: tiles of explained rows against tiles of the background."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from skshapley.engines.trees.background import Background, bins_of
from skshapley.engines.trees.forest import Forest
from skshapley.engines.trees.kernels import walk
from skshapley.engines.trees.kernels.layout import WORD_BITS
from skshapley.engines.trees.kernels.merging import Classes, make_classes
from skshapley.engines.trees.kernels.patterns import Cursor, Tile
from skshapley.engines.trees.plan import Plan, cut, make_sums
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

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
