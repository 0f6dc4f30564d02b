"""The way for few rows: each goes down the trees on its own, and nothing is tabled."""

from collections.abc import Iterator

import numpy as np
from scipy.special import roots_sh_legendre

from skshapley.engines.vectors import aligned_zeros
from skshapley.trees.forest import Background, Forest, bins_of
from skshapley.trees.kernels import descent, quadrature
from skshapley.trees.kernels.lanes import LANES
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

_CYCLES_PER_CALL = 3e8  # a fraction of a second, so that Ctrl-C is heard
_NODES_PER_CALL = 1 << 14  # of trees that stay in the cache while several rows pass


def _pieces(
    items: Array, forest: Forest, cycles: float, n_rows: int, share: slice
) -> Iterator[Array]:
    """A share of the items, which take ``cycles`` per row in all, in pieces of one call."""
    n_calls = max(
        cycles * n_rows / _CYCLES_PER_CALL, (n_rows > 1) * len(forest.trees.nodes) / _NODES_PER_CALL
    )
    own = np.ascontiguousarray(items[share])
    for block in (
        row_blocks(len(own), max(1, int(len(items) / max(1, n_calls)))) if len(own) else ()
    ):
        stop_if_abandoned()
        yield own[block]


class DescendedTrees:
    """Interventional values."""

    def __init__(self, forest: Forest, background: Background, cycles: float) -> None:
        self.forest, self.background, self.cycles = forest, background, cycles

    def add(self, bins: Array, results: Array, share: slice) -> None:
        forest, background = self.forest, self.background
        most, width = max(map(len, background.weights)), forest.trees.values.shape[1]
        work = descent.make_descent(most, forest.n_levels, 1, width)
        for chunk, weights in zip(background.chunks, background.weights, strict=True):
            theirs = bins_of(forest, chunk)
            for roots in _pieces(
                forest.roots, forest, self.cycles / len(background.chunks), results.shape[1], share
            ):
                descent.descend_from_rows(
                    forest.trees,
                    roots,
                    len(forest.intercept),
                    bins,
                    theirs,
                    weights[None],
                    work,
                    results[None],
                )


class IntegratedTrees:
    """Path-dependent values."""

    def __init__(self, forest: Forest, cycles: float) -> None:
        self.forest, self.cycles, nodes = forest, cycles, forest.trees.nodes
        is_split = nodes["right"] >= 0
        self.splits = np.zeros(is_split.sum(), dtype=quadrature.SPLIT)
        quadrature.list_splits(nodes, self.splits, np.empty(len(nodes)))
        self.scales = forest.trees._replace(values=forest.trees.values + is_split[:, None])
        sizes = np.diff(forest.roots, append=len(nodes))
        ends = np.cumsum(sizes // 2)
        # A path of k players takes a rule of k / 2 nodes, in rounds of one vector each.
        n_rounds = -(-np.maximum.reduceat(nodes["n_slots"], forest.roots) // (2 * LANES))
        rules = [
            np.reshape(roots_sh_legendre(n * LANES), (2, n, LANES))
            for n in range(1, n_rounds.max() + 1)
        ]
        self.rule = np.ascontiguousarray(np.concatenate(rules, axis=1).transpose(1, 0, 2))
        turns = [n * (n - 1) // 2 + turn for n in n_rounds.tolist() for turn in range(n)]
        by_tree = np.column_stack([forest.roots, ends - sizes // 2, ends])
        self.tasks = np.column_stack([by_tree.repeat(n_rounds, axis=0), turns]).astype(np.int64)
        self.most_nodes = int(sizes.max())

    def add(self, bins: Array, results: Array, share: slice) -> None:
        products, inverses = aligned_zeros((2, self.most_nodes, LANES))
        gaps, met = np.empty((2, self.most_nodes))
        work = quadrature.Passes(
            products, inverses, gaps, met, aligned_zeros((len(results), LANES))
        )
        for tasks in _pieces(self.tasks, self.forest, self.cycles, results.shape[1], share):
            quadrature.integrate_rows(
                self.scales,
                tasks,
                self.splits,
                self.rule,
                len(self.forest.intercept),
                bins,
                work,
                results,
            )
