"""Exact means of sums of trees, from a table of background shares for each leaf."""

import numpy as np

from skshapley.engines.base import MeanGames
from skshapley.games.game import Game
from skshapley.tables import Table
from skshapley.trees.forest import Background, Forest, bins_of
from skshapley.trees.kernels import means as kernels
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_MOST_SHARES = 1 << 24  # 128 MiB
_COALITIONS_PER_PASS = 512  # whose sums stay in the cache
_ROWS_PER_PASS = 32


def has_small_tables(forest: Forest) -> bool:
    """Whether the paths hold few enough players: each one doubles its leaf's table."""
    nodes = forest.trees.nodes
    return bool(np.exp2(np.minimum(nodes["n_slots"][nodes["right"] < 0], 30)).sum() <= _MOST_SHARES)


class TreeGames(MeanGames):
    """A coalition costs one pass over the leaves, whatever the size of the background."""

    def __init__(
        self, forest: Forest, background: Background, base_value: Array, n_players: int
    ) -> None:
        self.forest = forest
        trees, is_leaf = self.forest.trees, self.forest.trees.nodes["right"] < 0
        steps = int(is_leaf.sum()) * trees.values.shape[1] + 1
        super().__init__(base_value, n_players, steps)
        sizes = is_leaf * (1 << trees.nodes["n_slots"].astype(np.int64))
        self.shares = kernels.Shares(np.cumsum(sizes) - sizes, np.zeros(sizes.sum()))
        for chunk, weights in zip(background.chunks, background.weights, strict=True):
            bins = np.array(bins_of(self.forest, chunk))
            kernels.count_patterns(trees, bins, weights.copy(), self.shares, self.forest.n_levels)
        kernels.sum_subsets(trees, self.shares)

    def __call__(self, rows: Table) -> Game:
        bins, active = self.forest.bin(rows), np.zeros((len(rows), self.n_players), bool)
        full = self.forest.intercept + self.forest.predict(bins, len(rows))
        active[:, self.forest.players] = True

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            if len(masks) == 1:
                return self._means(bins, games, masks[0])
            each = zip(games[:, None], masks, strict=True)
            return np.concatenate([self._means(bins, game, own) for game, own in each])

        return Game.of(worth, n_players=self.n_players, full=full, empty=self.empty, active=active)

    def _means(self, bins: Array, rows: Array, masks: Array) -> Array:
        forest, n_outputs = self.forest, len(self.forest.intercept)
        means = np.empty((len(rows), len(masks), n_outputs))
        for some in row_blocks(len(rows), _ROWS_PER_PASS):
            own = np.ascontiguousarray(bins[:, rows[some]])
            for chunk in row_blocks(len(masks), _COALITIONS_PER_PASS):
                used = np.ascontiguousarray(masks[chunk][:, forest.players].T)
                sums = np.zeros((own.shape[1], n_outputs, used.shape[1]))
                kernels.add_means(forest.trees, self.shares, own, used, forest.n_levels, sums)
                means[some, chunk] = forest.intercept + sums.transpose(0, 2, 1)
        return means
