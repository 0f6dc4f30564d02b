"""A forest as a walker: small trees by leaf masks, large ones by their nodes."""

from functools import partial

import numpy as np

from skshapley.engines.terms import Walks
from skshapley.engines.vectors import aligned_zeros
from skshapley.tables import Table
from skshapley.trees.forest import Forest
from skshapley.trees.kernels import orders as kernels
from skshapley.utils.typing import Array


class ForestWalker:
    def __init__(self, forest: Forest, references: Table, players: Array) -> None:
        self.forest, self.numbers = forest, np.searchsorted(players, forest.players)
        self.theirs = forest.bin_all(references)
        n_nodes = np.diff(forest.roots, append=len(forest.trees.nodes))
        is_small = n_nodes < 2 * kernels.MAX_LEAVES
        self.large = forest.roots[~is_small]
        self.small = _as_masks(
            forest, np.flatnonzero(is_small & (n_nodes > 1)), self.numbers, len(players)
        )
        self.cycles = 3 * len(np.unique(self.small.seat)) + 500 * len(self.large)  # per walk

    def __call__(self, rows: Table) -> Walks:
        bins, padded = self.forest.bin(rows), -(-len(rows) // kernels.ABREAST) * kernels.ABREAST
        return partial(self._walk, bins, self._masks(bins, padded), len(rows))

    def _masks(self, bins: Array, n_rows: int) -> Array:
        masks = aligned_zeros((len(self.small.player), n_rows), np.int64)
        masks -= 1
        kernels.make_masks(self.forest.trees, self.small, bins, masks)
        return masks

    def _walk(
        self, bins: Array, masks: Array, n_rows: int, references: Array, orders: Array, out: Array
    ) -> None:
        chosen, places = np.unique(references, return_inverse=True)
        theirs = np.ascontiguousarray(self.theirs[:, chosen])
        scratch = np.zeros((3, orders.shape[1] + 2), dtype=np.int64)
        if len(self.small.output):
            turns = np.empty_like(orders)
            np.put_along_axis(turns, orders, np.arange(orders.shape[1]), axis=1)
            own = (
                aligned_zeros((*out.shape[:3], masks.shape[1])) if masks.shape[1] > n_rows else out
            )
            kernels.walk_masks(
                self.small,
                masks,
                self._masks(theirs, len(chosen)),
                places,
                orders,
                turns,
                scratch,
                own,
            )
            if own is not out:
                out += own[..., :n_rows]
        if len(self.large):
            trees = self.forest.trees
            kernels.walk_nodes(
                trees, self.large, self.numbers, bins, theirs, places, orders, n_rows, scratch, out
            )


def _as_masks(forest: Forest, chosen: Array, numbers: Array, n_players: int) -> kernels.SmallTrees:
    nodes, values = forest.trees.nodes, forest.trees.values
    tree = np.cumsum(nodes["parent"] < 0) - 1
    is_leaf, is_chosen = nodes["right"] < 0, np.isin(tree, chosen)
    before: Array = np.cumsum(is_leaf) - is_leaf
    before -= before[forest.roots][tree]  # leaves to the left of each node, in its tree
    tree = np.searchsorted(chosen, tree)
    splits, ends = np.flatnonzero(is_chosen & ~is_leaf), np.flatnonzero(is_chosen & is_leaf)

    below = np.zeros(len(nodes), dtype=np.int64)
    below[ends] = 1 << (kernels.MAX_LEAVES - 1 - before[ends])
    for depth in range(int(nodes["depth"][splits].max(initial=0)), -1, -1):
        level = splits[nodes["depth"][splits] == depth]
        below[level] = below[level + 1] | below[nodes["right"][level]]
    closed = ~np.column_stack([below[nodes["right"][splits]], below[splits + 1]])

    keys, seat = np.unique(
        tree[splits] * n_players + numbers[nodes["player"][splits]], return_inverse=True
    )
    seat_of = np.full((len(chosen), n_players), -1, dtype=np.int32)
    seat_of.ravel()[keys] = np.arange(len(keys))
    leaves = np.zeros((len(chosen), values.shape[1], kernels.MAX_LEAVES))
    leaves[tree[ends], :, before[ends]] = values[ends]
    output = nodes["output"][forest.roots[chosen]].astype(np.int64)
    first_seat = np.searchsorted(keys, n_players * np.arange(len(chosen) + 1))
    n_leaves = np.bincount(tree[ends], minlength=len(chosen))
    return kernels.SmallTrees(
        splits, seat, closed, first_seat, keys % n_players, seat_of, leaves, n_leaves, output
    )
