"""Deep Approximate Shapley Propagation (Ancona, Öztireli and Gross, 2019).

A Shapley value is the mean, over coalition sizes, of a player's expected contribution. Each
expectation comes from one pass of means and variances, with units taken as independent Gaussians.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from skshapley.networks.layers import Activation, Dense, MaxPool, Network, product
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_CELLS_PER_TILE = 1 << 15
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(32)


@dataclass(frozen=True)
class MomentPropagation:
    """The weighted mean of DASP over reference rows. The first layer must be affine."""

    network: Network
    references: Array  # (m, n_inputs)
    weights: Array  # (m,)
    members: sparse.csr_array  # (n_inputs, n_players), one 1 per input
    n_sizes: int

    def __call__(self, rows: Array) -> Array:
        """Values ``(n, n_players, n_outputs)``."""
        d, width = self.members.shape[1], self.network.width
        runs = np.array_split(np.arange(d), min(d, self.n_sizes))
        sizes, shares = np.array([(run.mean(), len(run) / d) for run in runs]).T
        per_tile = max(1, _CELLS_PER_TILE // (len(sizes) * width))
        values = np.zeros((len(rows), d, self.network(rows[:1]).shape[1]))
        for tile in row_blocks(len(rows) * len(self.references), max(1, per_tile // d)):
            row, reference = np.divmod(np.arange(tile.start, tile.stop), len(self.references))
            start = self.network.layers[0](self.references[reference])[:, None]
            terms = self._terms(rows[row] - self.references[reference])
            mean, variance = _among_others(terms)
            for players in row_blocks(d, per_tile):
                each = (part[:, players] for part in (terms, mean, variance))
                gains = np.tensordot(shares, self._gains(sizes, start, *each), 1)
                np.add.at(values[:, players], row, self.weights[reference, None, None] * gains)
        return values

    def _terms(self, change: Array) -> Array:
        """What each player adds to each unit of the first layer: ``(n_pairs, d, units)``."""
        first, (n_inputs, d) = self.network.layers[0], self.members.shape
        assert isinstance(first, Dense)
        places = np.arange(len(change))[:, None] * d + self.members.indices
        inputs = np.tile(np.arange(n_inputs), len(change))
        shape = (len(change) * d, n_inputs)
        terms = sparse.csr_array((change.ravel(), (places.ravel(), inputs)), shape) @ first.weights
        return (terms.toarray() if sparse.issparse(terms) else terms).reshape(len(change), d, -1)

    def _gains(self, sizes: Array, start: Array, own: Array, mean: Array, variance: Array) -> Array:
        """Expected contributions ``(n_sizes, n_pairs, players, n_outputs)``."""
        d, k = self.members.shape[1], sizes[:, None, None, None]
        without = start + k * mean
        variance = variance * (k * (d - 1 - k) / max(d - 2, 1))  # drawn without replacement
        return self._mean(without + own, variance) - self._mean(without, variance)

    def _mean(self, mean: Array, variance: Array) -> Array:
        for layer in self.network.layers[1:]:
            if isinstance(layer, Dense):
                mean, variance = layer(mean), product(variance, layer.squares)
            elif isinstance(layer, MaxPool):
                mean, variance = _pooled(layer, mean, variance)
            elif isinstance(layer, Activation) and layer.is_relu:
                mean, variance = _rectified(mean, variance)
            else:
                assert isinstance(layer, Activation)
                mean, variance = _by_quadrature(layer, mean, variance)
        return mean


def _among_others(terms: Array) -> tuple[Array, Array]:
    """For each player, the mean and population variance of the other players' terms."""
    n_others = max(1, terms.shape[1] - 1)
    mean = (terms.sum(axis=1, keepdims=True) - terms) / n_others
    squares = terms**2
    variance = (squares.sum(axis=1, keepdims=True) - squares) / n_others - mean**2
    return mean, variance.clip(min=0)


def _positive_part(mean: Array, variance: Array) -> tuple[Array, Array]:
    """``P(y > 0)`` and ``E[max(y, 0)]`` of a Gaussian, which may be a point."""
    deviation = np.sqrt(variance)
    # Past 9 deviations the tail is below rounding, and far past them arithmetic slows down.
    score = (mean / np.maximum(deviation, 1e-150)).clip(-9, 9)
    chance, bump = ndtr(score), deviation * np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi)
    return chance, mean * chance + bump


def _rectified(mean: Array, variance: Array) -> tuple[Array, Array]:
    chance, rectified = _positive_part(mean, variance)
    return rectified, (variance * chance + rectified * (mean - rectified)).clip(min=0)


def _by_quadrature(g: Activation, mean: Array, variance: Array) -> tuple[Array, Array]:
    deviation, centre = np.sqrt(variance), g(mean)
    first, second = np.zeros_like(mean), np.zeros_like(mean)
    for node, weight in zip(_NODES, _NODE_WEIGHTS / _NODE_WEIGHTS.sum(), strict=True):
        rise = g(mean + node * deviation) - centre
        first += weight * rise
        second += weight * rise**2
    return centre + first, (second - first**2).clip(min=0)


def _pooled(layer: MaxPool, means: Array, variances: Array) -> tuple[Array, Array]:
    """The moments of each window's maximum, taking in one input at a time (Clark, 1961)."""
    windows = np.take_along_axis(layer.windows, np.argsort(layer.windows < 0, 1, "stable"), 1)
    mean, variance = means[..., windows[:, 0]], variances[..., windows[:, 0]]
    for inputs in windows.T[1:]:
        other, other_variance = means[..., inputs], variances[..., inputs]
        lead = mean - other
        chance, excess = _positive_part(lead, variance + other_variance)
        joint = variance * chance + other_variance * (1 - chance) + excess * (lead - excess)
        mean = np.where(inputs < 0, mean, other + excess)
        variance = np.where(inputs < 0, variance, joint.clip(min=0))
    return mean, variance
