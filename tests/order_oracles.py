"""Owen and asymmetric values from their definitions, sharing no code with the package."""

from itertools import pairwise, permutations

import numpy as np


def mean_over_orders(v, orders):
    """Each player's mean marginal contribution; ``v`` takes boolean coalitions (m, d)."""
    places = np.argsort(orders, axis=1)
    n, d = places.shape
    starts = places[:, None] < np.arange(d + 1)[:, None]
    worth = np.asarray(v(starts.reshape(-1, d)), dtype=float)
    gains = np.diff(worth.reshape(n, d + 1, *worth.shape[1:]), axis=1)
    return gains[np.arange(n)[:, None], places].mean(axis=0)


def orders_of_hierarchy(hierarchy, d):
    """The orders in which the leaves of every branch below the root are adjacent."""
    branches = []

    def leaves(node):
        if isinstance(node, int):
            return [node]
        children = node.values() if isinstance(node, dict) else node
        branches.append([leaf for child in children for leaf in leaves(child)])
        return branches[-1]

    leaves(hierarchy)
    return [
        order
        for order in permutations(range(d))
        if all(np.ptp([order.index(j) for j in each]) == len(each) - 1 for each in branches[:-1])
    ]


def orders_of_tiers(tiers, d):
    """The orders in which every tier precedes the next."""
    steps = list(pairwise(np.atleast_1d(tier) for tier in tiers))
    return [
        order
        for order in permutations(range(d))
        if all(max(map(order.index, a)) < min(map(order.index, b)) for a, b in steps)
    ]
