"""DeepLIFT through a list of layers (Shrikumar, Greenside and Kundaje, 2017).

Rows and references go forward once each. Every pair of them then goes backward as a gradient would,
with each derivative replaced by the slope between the two runs.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.special import exprel, logsumexp

from skshapley.networks.layers import Activation, Dense, Network, SoftmaxLayer, product
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

SMALLEST_CHANGE = 1e-7  # below it, a slope is a derivative
_CELLS_PER_TILE = 1 << 16  # a tile of pairs stays in the processor's cache


@dataclass(frozen=True)
class DeepLift:
    """The weighted mean of DeepLIFT over reference rows, by player."""

    network: Network
    references: Array  # (m, n_inputs)
    weights: Array  # (m,)
    members: sparse.csr_array  # (n_inputs, n_players), one 1 per input
    reveal_cancel: bool

    def __call__(self, rows: Array) -> Array:
        """Values ``(n, n_players, n_outputs)``."""
        ours = self.network.trace(rows)
        n_outputs = ours[-1].shape[1]
        values = np.zeros((n_outputs, len(rows), self.members.shape[1]))
        n_pairs = max(128, _CELLS_PER_TILE // (self.network.width * n_outputs))
        for chosen in row_blocks(len(self.references), n_pairs):
            theirs = self.network.trace(self.references[chosen])
            for tile in row_blocks(len(rows), max(1, n_pairs // len(theirs[0]))):
                x = [a[tile, None] for a in ours]
                values[:, tile] += self._backward(x, theirs, self.weights[chosen])
        return np.moveaxis(values, 0, 2)

    def _backward(self, x: list[Array], b: list[Array], weights: Array) -> Array:
        """Values ``(k, n, n_players)`` from traces ``(n, 1, units)`` and ``(m, units)``."""
        layers, change = self.network.layers, x[0] - b[0]
        # (k, n, m, units), with the axes of pairs broadcast until a layer tells pairs apart.
        multipliers = np.eye(x[-1].shape[-1])[:, None, None]
        at = len(layers) - 1
        while at >= 0:
            layer, before = layers[at], layers[at - 1] if at else None
            if isinstance(layer, Dense):
                multipliers = product(multipliers, layer.weights.T)
            elif isinstance(layer, SoftmaxLayer):
                multipliers = _through_softmax(layer, multipliers, x[at], b[at])
            elif self.reveal_cancel and isinstance(before, Dense):
                assert isinstance(layer, Activation)
                if at == 1 and np.bincount(self.members.indices).max() > 1:
                    return self._reveal_players(before, layer, multipliers, change, b[1], weights)
                multipliers = _reveal(before, layer, multipliers, x[at - 1] - b[at - 1], b[at])
                at -= 1
            else:
                assert isinstance(layer, Activation)
                multipliers = multipliers * _slope(layer, b[at], x[at], b[at + 1], x[at + 1])
            at -= 1
        return product(weights @ (multipliers * change), self.members)

    def _reveal_players(
        self, first: Dense, g: Activation, multipliers: Array, change: Array, y: Array, w: Array
    ) -> Array:
        """RevealCancel where a player has several inputs, whose changes arrive as one term."""
        by_player = self.members.tocsc()
        columns = np.split(by_player.indices, by_player.indptr[1:-1])
        parts = [(js, first.weights[js]) for js in columns]
        spread = reduce(np.add, (np.abs(product(change[..., js], each)) for js, each in parts))
        up, down = _signed_slopes(g, y, product(change, first.weights), spread)
        terms = (product(change[..., js], weights) for js, weights in parts)
        shares = [(multipliers * (t * np.where(t > 0, up, down))).sum(axis=-1) @ w for t in terms]
        return np.stack(shares, axis=-1)


def _slope(g: Activation, start: Array, end: Array, at_start: Array, at_end: Array) -> Array:
    """The slope of ``g`` between two points, or its derivative where they are too close."""
    if g.is_relu:  # the share of the way that is above zero, which needs no special case
        above = at_start + at_end
        above /= (np.abs(start) + np.finfo(np.float64).tiny) + np.abs(end)
        return above
    run, rise = end - start, at_end - at_start
    close = np.abs(run) < SMALLEST_CHANGE
    if not close.any():
        return np.divide(rise, run, out=run)
    step = 10 * SMALLEST_CHANGE
    derivative = (g(start + step) - g(start - step)) / (2 * step)
    return np.where(close, derivative, rise / np.where(close, 1.0, run))


def _signed_slopes(g: Activation, y: Array, total: Array, spread: Array) -> tuple[Array, Array]:
    """The multipliers of the positive and of the negative terms: each one's two-player share."""
    high, low, both = y + (total + spread) / 2, y + (total - spread) / 2, y + total
    at_y, at_high, at_low, at_both = g(y), g(high), g(low), g(both)
    up = _slope(g, y, high, at_y, at_high) + _slope(g, low, both, at_low, at_both)
    down = _slope(g, y, low, at_y, at_low) + _slope(g, high, both, at_high, at_both)
    return up / 2, down / 2


def _reveal(affine: Dense, g: Activation, multipliers: Array, change: Array, y: Array) -> Array:
    """Carry multipliers through an activation and the affine layer before it, by RevealCancel."""
    total, spread = product(change, affine.weights), product(np.abs(change), affine.magnitudes)
    up, down = _signed_slopes(g, y, total, spread)
    # An edge gets the mean of the two, plus half their difference times the sign of its term.
    common = product(multipliers * ((up + down) / 2), affine.weights.T)
    signed = product(multipliers * ((up - down) / 2), affine.magnitudes.T)
    return common + np.sign(change) * signed


def _through_softmax(layer: SoftmaxLayer, multipliers: Array, x: Array, b: Array) -> Array:
    """Rescale along ``p_c = 1 / sum_j exp(y_j - y_c)``, in logarithms so that nothing overflows."""
    counted = 1 - np.eye(x.shape[-1]) if layer.scale == "log_odds" else 1.0
    gaps = [y[..., None, :] - y[..., None] for y in (x, b)]
    sums = [logsumexp(gap, axis=-1, b=counted, keepdims=True) for gap in gaps]
    divisor = sums[0] + sums[1] if layer.scale == "probability" else _log_exp_slope(*sums)
    own = np.eye(x.shape[-1], dtype=bool)
    slopes = -np.exp(np.where(own, -np.inf, _log_exp_slope(*gaps) - divisor))
    slopes -= own * slopes.sum(axis=-1, keepdims=True)
    return (multipliers[..., None, :] @ slopes)[..., 0, :]


def _log_exp_slope(a: Array, b: Array) -> Array:
    """The logarithm of the slope of ``exp`` between ``a`` and ``b``."""
    return np.maximum(a, b) + np.log(exprel(-np.abs(a - b)))
