"""Path-dependent values of few rows: one pass down each tree and one back up, per row.

With each player present with chance ``t``, a player that lets through a share ``s`` of the training
weight lets the row through with chance ``f = s + (a - s) t``, where ``a`` is 1 if the row meets its
conditions. The way down multiplies these factors. On the way up, each edge credits its player with
the leaves below it, times the change in the slope ``(a - s) / f``. Gauss-Legendre nodes in the
vector's lanes integrate that over ``t`` exactly.
"""

from typing import NamedTuple

import numpy as np

from skshapley.engines.jit import lean_kernel
from skshapley.engines.vectors import load, multiply_add, splat, store, total
from skshapley.trees.kernels.binning import goes_right
from skshapley.trees.kernels.lanes import LANES
from skshapley.trees.kernels.layout import Trees
from skshapley.utils.typing import Array

# Positions count from the tree's root, which also stands for "no edge".
SPLIT = np.dtype(
    [
        ("node", "u4"),
        ("right", "u4"),
        ("earlier", "u4"),  # the last edge above with the same player
        ("player", "u4"),
        ("left_share", "f8"),  # of that player's edges down to the child
        ("right_share", "f8"),
    ]
)
_LEAST_SHARE = 1e-60  # in place of 0, so that a factor can be divided out again


class Passes(NamedTuple):
    """Scratch space for one thread, with a row for each node of the largest tree."""

    products: Array  # (n, LANES) of the factors above; on the way up, the sum of the leaves below
    inverses: Array  # (n, LANES) 1 / f
    gaps: Array  # (n,) a - s
    met: Array  # (n,) a
    sums: Array  # (n_channels, LANES)


@lean_kernel
def list_splits(nodes: Array, splits: Array, shares: Array) -> None:
    """Fill ``splits``, in preorder. ``shares`` is scratch, one per node."""
    root, count = 0, 0
    for i in range(len(nodes)):
        node = nodes[i]
        if node.parent < 0:
            root, shares[i] = i, 1.0
        if node.right >= 0:
            edge = i if node.slot < node.n_slots else root
            while edge != root and nodes[nodes[edge].parent].slot != node.slot:
                edge = int(nodes[edge].parent)
            shares[i + 1] = max(shares[edge] * nodes[i + 1].share, _LEAST_SHARE)
            shares[node.right] = max(shares[edge] * nodes[node.right].share, _LEAST_SHARE)
            own = splits[count]
            own.node, own.right, own.earlier, own.player = (
                i - root,
                node.right - root,
                edge - root,
                node.player,
            )
            own.left_share, own.right_share = shares[i + 1], shares[node.right]
            count += 1


@lean_kernel
def integrate_rows(
    trees: Trees,
    tasks: Array,
    splits: Array,
    rule: Array,
    n_outputs: int,
    bins: Array,
    work: Passes,
    results: Array,
) -> None:
    """Add to ``results``. A task is a root, its first and last split, and a row of ``rule``.

    ``rule`` is ``(n, 2, LANES)``: nodes, and their weights. ``trees.values`` are 1 at splits.
    """
    products, inverses, gaps, met, sums = work
    one = splat(1.0, LANES)
    for row in range(results.shape[1]):
        for task in range(len(tasks)):
            root, own = tasks[task, 0], splits[tasks[task, 1] : tasks[task, 2]]
            t, values = load(rule, tasks[task, 3] * 2 * LANES, LANES), trees.values[root:]
            for k in range(values.shape[1]):
                store(products, 0, load(rule, (tasks[task, 3] * 2 + 1) * LANES, LANES))
                store(inverses, 0, one)
                gaps[0], met[0] = 0.0, 1.0
                for i in range(len(own)):
                    split = own[np.uint64(i)]
                    at, left, right = np.int64(split.node), split.node + np.uint32(1), split.right
                    above = load(products, at * LANES, LANES) * load(
                        inverses, np.int64(split.earlier) * LANES, LANES
                    )
                    to_right = met[split.earlier] * goes_right(trees, root + at, bins, row)
                    for child, share, a in (
                        (np.uint64(left), split.left_share, met[split.earlier] - to_right),
                        (np.uint64(right), split.right_share, to_right),
                    ):
                        factor = multiply_add(splat(a - share, LANES), t, splat(share, LANES))
                        store(products, np.int64(child) * LANES, above * factor)
                        store(inverses, np.int64(child) * LANES, one / factor)
                        gaps[child], met[child] = a - share, a
                first = trees.nodes[root].output + k
                for i in range(len(own) - 1, -1, -1):
                    split = own[np.uint64(i)]
                    below, gain = splat(0.0, LANES), splat(0.0, LANES)
                    for child in (np.uint64(split.node + 1), np.uint64(split.right)):
                        scale = splat(values[child, k], LANES)
                        leaves = load(products, np.int64(child) * LANES, LANES) * scale
                        slope = load(inverses, np.int64(child) * LANES, LANES) * splat(
                            gaps[child], LANES
                        )
                        below, gain = below + leaves, multiply_add(leaves, slope, gain)
                    store(products, np.int64(split.node) * LANES, below)
                    slope = load(inverses, np.int64(split.earlier) * LANES, LANES) * splat(
                        gaps[split.earlier], LANES
                    )
                    at = (np.int64(split.player) * n_outputs + first) * LANES
                    store(sums, at, load(sums, at, LANES) + (gain - below * slope))
        for channel in range(len(sums)):
            results[channel, row] += total(load(sums, channel * LANES, LANES))
            store(sums, channel * LANES, splat(0.0, LANES))
