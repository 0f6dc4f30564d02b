"""The Shapley values of ``S -> E[beta . X | x_S]`` for a Gaussian ``X``, as linear forms in ``x``.

With ``X = F z`` and ``z`` standard normal, both kernels keep one row of state for each column that
is still absent and, below those, one per output. A row is ``[residual | form]``: the part of its
row of ``F`` that the present columns leave unexplained, and its conditional mean as a form in
them. An output's row describes the absent columns' share of that output, and holds the present
columns' own coefficients apart. Adding a column is one Gram-Schmidt step on the later rows. If the
present columns already determine it, the step is Greville's update of the pseudo-inverse instead,
so singular covariances need no ridge.
"""

import numpy as np

from skshapley.engines.jit import kernel
from skshapley.utils.typing import Array


@kernel
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def _add_column(source: Array, state: Array, j: int, beta: Array, cutoff: float) -> None:
    """Write to ``state`` the rows after ``j`` once ``j`` is present. It may be ``source``.

    Only columns before ``j`` may be present already.
    """
    d = len(beta)
    rank = source.shape[1] - d
    pivot = source[j]
    variance = _dot(pivot[:rank], pivot[:rank])
    is_new = variance > cutoff
    first, last = (0, rank) if is_new else (rank, rank + j)
    norm = variance if is_new else 1.0 + _dot(pivot[first:last], pivot[first:last])
    overlap = variance if is_new else norm - 1.0
    for row in range(j + 1, len(source)):
        old, new = source[row], state[row]
        leaving = beta[j, row - d] if row >= d else 0.0  # j leaves the absent share of an output
        slope = (_dot(old[first:last], pivot[first:last]) - leaving * overlap) / norm
        step = slope + leaving
        for i in range(rank + j):
            new[i] = old[i] - step * pivot[i]
        new[rank + j] = slope
        for i in range(rank + j + 1, rank + d):
            new[i] = 0.0


@kernel
def _start(factor: Array, beta: Array, state: Array) -> None:
    d, rank = factor.shape
    state[:] = 0.0
    for j in range(d):
        for i in range(rank):
            state[j, i] = factor[j, i]
            for k in range(beta.shape[1]):
                state[d + k, i] += beta[j, k] * factor[j, i]


@kernel
def enumerate_forms(
    factor: Array, beta: Array, starts: Array, weights: Array, cutoff: float, forms: Array
) -> None:
    """Add to ``forms`` (players, outputs, d) what conditioning adds to the marginal values.

    Player ``p`` owns the columns ``starts[p]:starts[p + 1]``, and ``weights[s]`` is the Shapley
    weight of a coalition of ``s`` others, with a last entry of 0. Coalitions are walked depth
    first with players in increasing order, so most have few later rows: O(d) each on average.
    """
    (d, rank), n_players, n_outputs = factor.shape, len(starts) - 1, beta.shape[1]
    states = np.zeros((n_players + 1, d + n_outputs, rank + d))
    _start(factor, beta, states[0])
    subtree = np.zeros((n_players + 1, n_outputs, d))  # what members earn below each depth
    charged = np.zeros((n_outputs, d))  # what every player pays
    path = np.zeros(n_players + 1, dtype=np.int64)
    depth, player = 0, 0
    while depth > 0 or player < n_players:
        if player < n_players:
            source = states[depth]
            depth += 1
            for j in range(starts[player], starts[player + 1]):
                _add_column(source, states[depth], j, beta, cutoff)
                source = states[depth]
            for k in range(n_outputs):
                for i in range(d):
                    worth = source[d + k, rank + i]
                    subtree[depth, k, i] = (weights[depth - 1] + weights[depth]) * worth
                    charged[k, i] += weights[depth] * worth
            path[depth] = player
        else:
            player = path[depth]
            for k in range(n_outputs):
                for i in range(d):
                    forms[player, k, i] += subtree[depth, k, i]
                    subtree[depth - 1, k, i] += subtree[depth, k, i]
            depth -= 1
        player += 1
    for player in range(n_players):
        for k in range(n_outputs):
            for i in range(d):
                forms[player, k, i] -= charged[k, i]


@kernel
def sum_order_forms(
    factor: Array, beta: Array, starts: Array, orders: Array, cutoff: float, forms: Array
) -> None:
    """Add to ``forms`` the same quantity summed over ``orders`` of players, in O(d^3) each."""
    (d, rank), n_outputs = factor.shape, beta.shape[1]
    state = np.zeros((d + n_outputs, rank + d))
    columns = np.zeros(d, dtype=np.int64)
    for order in orders:
        j = 0
        for player in order:
            for column in range(starts[player], starts[player + 1]):
                columns[j] = column
                j += 1
        ordered = beta[columns]
        _start(factor[columns], ordered, state)
        j = 0
        for player in order:
            for k in range(n_outputs):
                for i in range(j):
                    forms[player, k, columns[i]] -= state[d + k, rank + i]
            for _ in range(starts[player], starts[player + 1]):
                _add_column(state, state, j, ordered, cutoff)
                j += 1
            for k in range(n_outputs):
                for i in range(j):
                    forms[player, k, columns[i]] += state[d + k, rank + i]
