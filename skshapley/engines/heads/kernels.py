"""Sums along walks, and the closed form of an exponential head on a linear score."""

import numpy as np

from skshapley.engines.jit import kernel
from skshapley.utils.typing import Array

# Per player, output and row: sums over strata, with y a draw's value and z its control.
Y, Z, YY, YZ, ZZ, FOURTH = range(6)


@kernel
def accumulate_walks(starts: Array, orders: Array, changes: Array, scores: Array) -> None:
    """Write the scores after each step, ``(n_scores, n_walks, n_players + 1, n_rows)``."""
    n_walks, d, n_scores, n_rows = changes.shape
    for k in range(n_scores):
        for w in range(n_walks):
            scores[k, w, 0] = starts[w, k]
            for step in range(d):
                before, after = scores[k, w, step], scores[k, w, step + 1]
                change = changes[w, orders[w, step], k]
                for r in range(n_rows):
                    after[r] = before[r] + change[r]


@kernel
def add_moments(
    turns: Array, changes: Array, outputs: Array, slopes: Array, widths: Array, moments: Array
) -> None:
    """Add strata of four walks: two draws, each an order and its reverse.

    ``outputs`` is ``(n_outputs, n_walks, n_players + 1, n_rows)``, and ``slopes`` ``(n_outputs,
    n_scores, n_rows)`` turn changes of the scores into the control.
    """
    _, d, n_scores, n_rows = changes.shape
    y, z = np.empty((2, n_rows)), np.empty((2, n_rows))
    for stratum in range(len(widths)):
        weight = widths[stratum] / 4
        for player in range(d):
            for o in range(len(outputs)):
                for draw in range(2):
                    w, own, control = 4 * stratum + 2 * draw, y[draw], z[draw]
                    a, b = outputs[o, w, turns[w, player]], outputs[o, w, turns[w, player] + 1]
                    c, e = (
                        outputs[o, w + 1, turns[w + 1, player]],
                        outputs[o, w + 1, turns[w + 1, player] + 1],
                    )
                    for r in range(n_rows):
                        own[r], control[r] = weight * ((b[r] - a[r]) + (e[r] - c[r])), 0.0
                    for k in range(n_scores):
                        a, b, c = changes[w, player, k], changes[w + 1, player, k], slopes[o, k]
                        for r in range(n_rows):
                            control[r] += weight * c[r] * (a[r] + b[r])
                _add_stratum(y[0], y[1], z[0], z[1], moments[player, o])


@kernel
def _add_stratum(y0: Array, y1: Array, z0: Array, z1: Array, sums: Array) -> None:
    for r in range(len(y0)):
        dy, dz = y0[r] - y1[r], z0[r] - z1[r]
        sums[Y, r] += y0[r] + y1[r]
        sums[Z, r] += z0[r] + z1[r]
        sums[YY, r] += dy * dy
        sums[YZ, r] += dy * dz
        sums[ZZ, r] += dz * dz
        sums[FOURTH, r] += (dy * dy) * (dy * dy)


@kernel
def add_products(
    ours: Array, theirs: Array, weights: Array, nodes: Array, rule: Array, out: Array
) -> None:
    """Add the values of a product of one factor per player, ``ours`` ``(n_rows, d)`` if present.

    ``theirs`` is ``(d, n_references)``. Player i gains ``ours[i] - theirs[i]`` times the integral
    over q of the product of the others' ``q ours + (1 - q) theirs``, a polynomial of degree d - 1.
    """
    d, m = theirs.shape
    before, after = np.empty((d, m)), np.empty(m)
    for row in range(len(ours)):
        gains = np.zeros((d, m))
        for node in range(len(nodes)):
            q = nodes[node]
            before[0] = 1.0
            for i in range(1, d):
                present = q * ours[row, i - 1]
                for r in range(m):
                    before[i, r] = before[i - 1, r] * (present + (1 - q) * theirs[i - 1, r])
            after[:] = rule[node]
            for i in range(d - 1, -1, -1):
                present = q * ours[row, i]
                for r in range(m):
                    gains[i, r] += before[i, r] * after[r]
                    after[r] *= present + (1 - q) * theirs[i, r]
        for i in range(d):
            for r in range(m):
                out[row, i] += weights[r] * gains[i, r] * (ours[row, i] - theirs[i, r])
