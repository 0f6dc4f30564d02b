"""Sums along walks, and the closed form of an exponential head on a linear score."""

from typing import Any

import numpy as np

from skshapley.engines.jit import helper, kernel, lean_kernel
from skshapley.engines.vectors import (
    item,
    load,
    multiply_add,
    splat,
    store,
    total,
    where_greater,
)
from skshapley.utils.typing import Array

# Per player, output and row: sums over strata, with y a draw's value and z its control.
Y, Z, YY, YZ, ZZ, FOURTH = range(6)
ACTIVATIONS = ("relu", "cube", "tanh")
UNITS = 16  # in a vector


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


@helper
def _tanh(x: Any) -> Any:
    """Padé's fraction at an eighth of ``x``, doubled three times: right to rounding."""
    high, low, first = splat(20.0, UNITS), splat(-20.0, UNITS), splat(135135.0, UNITS)
    x = where_greater(x, high, high, where_greater(x, low, x, low)) * splat(0.125, UNITS)
    square = x * x
    p = multiply_add(square + splat(378.0, UNITS), square, splat(17325.0, UNITS))
    q = multiply_add(square, splat(28.0, UNITS), splat(3150.0, UNITS))
    q = multiply_add(multiply_add(q, square, splat(62370.0, UNITS)), square, first)
    p = multiply_add(p, square, first) * x
    for _ in range(3):
        p, q = (p + p) * q, multiply_add(p, p, q * q)
    return p / q


@helper
def _activated(forms: Any, kind: int) -> Any:
    if kind == 0:
        zero = splat(0.0, UNITS)
        return where_greater(forms, zero, forms, zero)
    return forms * forms * forms if kind == 1 else _tanh(forms)


@helper
def _weighted_sums(state: Array, weights: Array, k: int, kind: int) -> tuple[float, float]:
    """Score ``k`` of the forms ``state[0]``, and of their mirror image ``state[1] - state[0]``."""
    n_units = state.shape[1]
    ahead = behind = splat(0.0, UNITS)
    for h in range(0, n_units, UNITS):
        forms, weight = load(state, h, UNITS), load(weights, k * n_units + h, UNITS)
        mirrored = load(state, n_units + h, UNITS) - forms
        ahead = multiply_add(weight, _activated(forms, kind), ahead)
        behind = multiply_add(weight, _activated(mirrored, kind), behind)
    return total(ahead), total(behind)


@lean_kernel
def walk_ridges(
    ours: Array,
    theirs: Array,
    ends: Array,
    orders: Array,
    starts: Array,
    slopes: Array,
    weights: Array,
    kind: int,
    tangents: Array,
    state: Array,
    sums: Array,
    out: Array,
    controls: Array,
) -> None:
    """See ``RidgeWalker``. Walks ``2 w`` and ``2 w + 1`` take ``orders[w]`` and its reverse.

    Player p has the columns from ``starts[p]``. ``ends`` holds the forms of ``ours``, then of
    ``theirs``. ``tangents`` is ``(n_rows, n_columns, k)``; ``state`` and ``sums`` are scratch.
    """
    (n_rows, n_columns, n_controls), n_units = tangents.shape, state.shape[1]
    for w in range(len(orders)):
        for r in range(n_rows):
            for h in range(0, n_units, UNITS):
                first = load(ends, (n_rows + w) * n_units + h, UNITS)
                store(state, h, first)
                store(state, n_units + h, first + load(ends, r * n_units + h, UNITS))
            for k in range(len(sums)):
                sums[k, 0], sums[k, 1] = _weighted_sums(state, weights, k, kind)
            for step in range(orders.shape[1]):
                player, has_moved = item(orders, w * orders.shape[1] + step), False
                for j in range(item(starts, player), item(starts, player + 1)):
                    gap = item(ours, r * n_columns + j) - item(theirs, w * n_columns + j)
                    if gap != 0:
                        has_moved, by = True, splat(gap, UNITS)
                        for h in range(0, n_units, UNITS):
                            slope = load(slopes, j * n_units + h, UNITS)
                            store(state, h, multiply_add(by, slope, load(state, h, UNITS)))
                        for k in range(n_controls):
                            controls[2 * w, player, k, r] += gap * tangents[r, j, k]
                for k in range(len(sums) * has_moved):
                    ahead, behind = _weighted_sums(state, weights, k, kind)
                    out[2 * w, player, k, r] += ahead - sums[k, 0]
                    out[2 * w + 1, player, k, r] += sums[k, 1] - behind
                    sums[k, 0], sums[k, 1] = ahead, behind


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
