"""Shapley values from their definition, sharing no code with the package."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd


def all_coalitions(d):
    """Row i is the coalition whose members are the bits of i."""
    return (np.arange(2**d)[:, None] >> np.arange(d)) & 1 > 0


def shapley_of_table(worth):
    """Values (d, ...) of a game given as its worth for each row of ``all_coalitions``."""
    d = len(worth).bit_length() - 1
    values = np.zeros((d, *worth.shape[1:]))
    for coalition in range(2**d - 1):
        weight = 1 / (d * comb(d - 1, coalition.bit_count()))
        for j in range(d):
            if not coalition >> j & 1:
                values[j] += weight * (worth[coalition | 1 << j] - worth[coalition])
    return values


def interactions_of_table(worth):
    """Half the Shapley interaction index (d, d, ...), with rows that sum to the values."""
    d = len(worth).bit_length() - 1
    values = np.zeros((d, d, *worth.shape[1:]))
    for i, j in combinations(range(d), 2):
        a, b = 1 << i, 1 << j
        for S in range(2**d):
            if not S & (a | b):
                gain = worth[S | a | b] - worth[S | a] - worth[S | b] + worth[S]
                values[i, j] += gain / (2 * (d - 1) * comb(d - 2, S.bit_count()))
        values[j, i] = values[i, j]
    values[range(d), range(d)] = shapley_of_table(worth) - values.sum(axis=1)
    return values


def brute_force_shapley(v, d):
    """Values of a game ``v`` from boolean coalitions (m, d) to worths (m, ...)."""
    return shapley_of_table(np.asarray(v(all_coalitions(d)), dtype=float))


def marginal_tables(predict, rows, background, weights=None, groups=None):
    """Per row, the marginal game's worth of every coalition. Takes arrays or pandas frames.

    ``groups`` lists the column positions of each player.
    """
    n, m, width = len(rows), len(background), rows.shape[1]
    groups = groups or [[j] for j in range(width)]
    player = {j: p for p, members in enumerate(groups) for j in members}
    present = all_coalitions(len(groups))[:, [player[j] for j in range(width)]]
    is_frame = isinstance(rows, pd.DataFrame)
    pool = pd.concat([rows, background]) if is_frame else np.vstack([rows, background])
    for i in range(n):
        source = np.where(present[:, None], i, n + np.arange(m)[:, None]).reshape(-1, width)
        if is_frame:
            columns = [pool.iloc[source[:, j], j].reset_index(drop=True) for j in range(width)]
            mixed = pd.concat(columns, axis=1)
        else:
            mixed = pool[source, np.arange(width)]
        output = np.asarray(predict(mixed), dtype=float)
        yield np.average(output.reshape(-1, m, *output.shape[1:]), axis=1, weights=weights)


def marginal_shapley(predict, rows, background, weights=None, groups=None):
    """Values (n, d, ...) of the marginal game, from the model's own predictions."""
    tables = marginal_tables(predict, rows, background, weights, groups)
    return np.array([shapley_of_table(table) for table in tables])
