"""The values of rows in which one player's cells come from another row, for all players at once."""

from collections.abc import Iterator

import numpy as np
from scipy.special import comb, roots_sh_legendre

from skshapley.tables import Table
from skshapley.trees.forest import Background, Forest, bins_of
from skshapley.trees.kernels.layout import WORD_BITS
from skshapley.trees.kernels.patterns import STEP, Classes, Cursor, Tile, make_classes
from skshapley.trees.kernels.shadows import MAX_SLOTS, Leaf, Swaps, add_changes
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

_TILE_ROWS = 2048
_LEAVES_PER_CALL = 512  # so that Ctrl-C is heard


class TreeSwaps:
    """Rows that sit in blocks of consecutive rows, around which a player's cells are passed."""

    def __init__(
        self, forest: Forest, background: Background | None, rows: Table, block_size: int
    ) -> None:
        self.forest, self.background = forest, background
        self.n_rows, self.n_outputs = len(rows), len(forest.intercept)
        self.bins = self.forest.bin(rows)
        nodes = self.forest.trees.nodes
        self.leaves = np.flatnonzero((nodes["right"] < 0) & (nodes["n_slots"] > 0))
        self.n_slots = int(nodes["n_slots"].max(initial=1))
        # Whole blocks, and whole steps so that no tile reads past the padded bins.
        whole = int(np.lcm(block_size, STEP))
        self.tile_rows = max(1, _TILE_ROWS // whole) * whole
        blocks = np.arange(self.tile_rows).reshape(-1, block_size)
        self.partners = np.array([np.roll(blocks, t, axis=1).ravel() for t in range(1, block_size)])

    def changes(self, players: Array, watched: Array) -> Array:
        """How each of ``players``, when its cells are passed on, changes two sums of values.

        They are its own value, and the total of the other players that ``watched`` marks. The
        result is ``(len(players), 2, block_size - 1, n_rows, n_outputs)``.
        """
        place = np.full(len(watched), -1)
        place[players] = np.arange(len(players))
        swaps = Swaps(self.partners, place[self.forest.players], watched[self.forest.players])
        out = np.zeros((len(players), 2, len(self.partners), self.n_outputs, self.n_rows))
        cursor, classes = self._room(self.bins, self.tile_rows)
        for bins, weights in self._background_chunks():
            their_cursor, theirs = self._room(bins, len(weights))
            background, leaf = (their_cursor, Tile(0, len(weights)), theirs), self._leaf(weights)
            for start in range(0, self.n_rows, self.tile_rows):
                rows = cursor, Tile(start, min(self.tile_rows, self.n_rows - start)), classes
                for run in row_blocks(len(self.leaves), _LEAVES_PER_CALL):
                    stop_if_abandoned()
                    leaves = self.leaves[run]
                    add_changes(
                        self.forest.trees, leaves, rows, background, weights, swaps, leaf, out
                    )
        return out.swapaxes(3, 4)

    def _background_chunks(self) -> Iterator[tuple[Array, Array]]:
        if self.background is None:
            yield self.bins, np.empty(0)
            return
        for chunk, weights in zip(self.background.chunks, self.background.weights, strict=True):
            yield bins_of(self.forest, chunk), weights

    def _room(self, bins: Array, n_rows: int) -> tuple[Cursor, Classes]:
        padded, n_words = (n_rows // STEP + 1) * STEP, -(-self.n_slots // WORD_BITS)
        return self.forest.cursor(bins, padded), make_classes(padded, n_words)

    def _leaf(self, weights: Array) -> Leaf:
        present, absent = np.ogrid[: self.n_slots + 1, : self.n_slots + 1]
        return Leaf(
            players=np.zeros(MAX_SLOTS, dtype=np.int64),
            shares=np.zeros(MAX_SLOTS),
            ours=np.zeros(self.tile_rows, dtype=np.int64),
            theirs=np.zeros(len(weights), dtype=np.int64),
            weights=np.zeros(len(weights)),
            gains=1 / (np.maximum(present, 1) * comb(present + absent, present)),
            rule=np.array(roots_sh_legendre((self.n_slots + 1) // 2)),
            flips=np.zeros((2, self.tile_rows)),
            differences=np.zeros(self.partners.shape, dtype=np.int64),
        )


def swaps_of(
    forest: Forest, background: Background | None, rows: Table, block_size: int
) -> TreeSwaps | None:
    """The swaps of conformed rows, unless the paths or the blocks are too long for the kernel."""
    if block_size * STEP >= 1 << 16:  # classes have 16 bits
        return None
    swaps = TreeSwaps(forest, background, rows, block_size)
    return swaps if swaps.n_slots <= MAX_SLOTS else None
