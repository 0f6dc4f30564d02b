"""Max pooling for DeepLIFT: each window is a small game whose Shapley values are exact."""

import numpy as np

from skshapley.engines.jit import kernel
from skshapley.utils.typing import Array


@kernel
def max_slopes(x: Array, b: Array, windows: Array, slopes: Array) -> None:
    """Write each input's Shapley value in its window's maximum, divided by its change.

    ``x`` and ``b`` are ``(planes, inputs)``; ``windows`` is ``(outputs, size)`` with -1 for
    padding; ``slopes`` is ``(planes, outputs, size)`` and starts at zero.

    The maximum is the integral of the games "some input exceeds t". Up to the floor, the largest
    ``min(x, b)``, every coalition wins. Above it, with ``p`` inputs that exceed t when present and
    ``m`` when absent, the first share ``1 / C(p + m, p)`` and the second lose as much.
    """
    size = windows.shape[1]
    tops, places = np.empty(size + 1), np.empty(size, dtype=np.int64)
    changes, gains, losses = np.empty(size), np.empty(size), np.empty(size)
    for plane in range(x.shape[0]):
        for out in range(windows.shape[0]):
            floor = -np.inf
            for place in range(size):
                j = windows[out, place]
                if j >= 0:
                    floor = max(floor, min(x[plane, j], b[plane, j]))
            count = 0
            for place in range(size):  # insertion sort of the inputs above the floor, downward
                j = windows[out, place]
                if j < 0 or max(x[plane, j], b[plane, j]) <= floor:
                    continue
                top, rank = max(x[plane, j], b[plane, j]), count
                while rank and tops[rank - 1] < top:
                    tops[rank], places[rank] = tops[rank - 1], places[rank - 1]
                    rank -= 1
                tops[rank], places[rank] = top, place
                count += 1
            tops[count], p, m, share = floor, 0, 0, 1.0
            for rank in range(count):
                j = windows[out, places[rank]]
                changes[rank] = np.float64(x[plane, j]) - b[plane, j]
                rises = changes[rank] > 0
                p, m = p + rises, m + (not rises)
                share *= (p if rises else m) / (p + m)
                worth = share * (tops[rank] - tops[rank + 1])
                gains[rank], losses[rank] = worth / max(p, 1), worth / max(m, 1)
            gain = loss = 0.0
            for rank in range(count - 1, -1, -1):
                gain, loss = gain + gains[rank], loss + losses[rank]
                value = gain if changes[rank] > 0 else -loss
                slopes[plane, out, places[rank]] = value / changes[rank]


@kernel
def spread_back(multipliers: Array, slopes: Array, windows: Array, totals: Array) -> None:
    """Add the outputs' ``multipliers`` times ``slopes`` to the inputs' ``totals``."""
    for plane in range(slopes.shape[0]):
        for out in range(windows.shape[0]):
            for place in range(windows.shape[1]):
                j = windows[out, place]
                if j >= 0:
                    totals[plane, j] += multipliers[plane, out] * slopes[plane, out, place]
