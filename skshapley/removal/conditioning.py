"""Conditioning a normal distribution on many sets of features at once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from skshapley.utils.typing import Array

# Eigenvalues of a correlation matrix below this are rounding error around an exact dependence.
RANK_TOLERANCE = 1e-11
CACHE_BYTES = 128 << 20

_CELLS_PER_BATCH = 1 << 21
_CACHE_ENTRIES = 1024


def distinct_masks(masks: Array) -> tuple[Array, Array]:
    """The distinct rows of a boolean matrix, and the place of each row among them."""
    packed = np.packbits(masks, axis=1)
    padded = np.zeros((len(masks), -(-packed.shape[1] // 8) * 8), dtype=np.uint8)
    padded[:, : packed.shape[1]] = packed
    keys = padded.view(np.uint64 if padded.shape[1] == 8 else f"V{padded.shape[1]}")[:, 0]
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return masks[first], place


def mask_batches(masks: Array, cells_per_mask: int) -> Iterator[tuple[Array, Any, Array]]:
    """Yield a bounded batch of distinct masks, where they occur, and which occurs at each place."""
    distinct, place = distinct_masks(masks)
    step = max(1, _CELLS_PER_BATCH // cells_per_mask)
    if len(distinct) <= step:
        yield distinct, slice(None), place
        return
    order = np.argsort(place, kind="stable")
    starts = np.arange(0, len(distinct), step)
    pieces = np.split(order, np.searchsorted(place[order], starts[1:]))
    for start, where in zip(starts, pieces, strict=True):
        yield distinct[start : start + step], where, place[where] - start


def by_size(masks: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the positions ``(u,)`` of the masks of each positive size, and members ``(u, s)``."""
    sizes = masks.sum(axis=1)
    for size in np.unique(sizes[sizes > 0]):
        which = np.flatnonzero(sizes == size)
        yield which, np.nonzero(masks[which])[1].reshape(len(which), size)


def standardise(covariance: Array) -> tuple[Array, Array]:
    """Split into scales and correlations. A constant column has scale 1 and correlations of 0."""
    scale = np.sqrt(np.diag(covariance))
    scale = np.where(scale > 0, scale, 1.0)
    return scale, covariance / scale / scale[:, None]


class Factorisations:
    """The inverses of a covariance matrix on sets of coordinates, kept for later rows.

    The matrix must have entries of the order of 1, and may be singular.
    """

    def __init__(self, covariance: Array, cache_bytes: int = CACHE_BYTES) -> None:
        self.covariance = covariance
        # A constant coordinate tells nothing, and must not make the rest count as singular.
        self.informative = np.diag(covariance) > 0
        block = np.ix_(self.informative, self.informative)
        eigenvalues, vectors = np.linalg.eigh(covariance[block])
        kept = eigenvalues > RANK_TOLERANCE
        self.is_singular = not kept.all()
        # The symmetric root is unique, so rounding in the covariance cannot turn the draws.
        self.root = np.zeros_like(covariance)
        self.root[block] = (vectors[:, kept] * np.sqrt(eigenvalues[kept])) @ vectors[:, kept].T
        self._cache_bytes = cache_bytes
        self._cache: dict[tuple[str, bytes], Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}

    def gains(self, masks: Array) -> Array:
        """Per mask, the matrix ``(d, d)`` that takes a point to its conditional mean."""
        return self._cached(self._gains, masks)

    def precisions(self, masks: Array) -> Array:
        """Per mask, the inverse on its coordinates, padded with zeros to ``(d, d)``."""
        return self._cached(self._precisions, masks)

    def log_determinants(self, masks: Array) -> Array:
        """Per mask, the logarithm of the determinant on its coordinates."""
        return self._cached(self._log_determinants, masks)

    def _cached(self, compute: Callable[[Array], Array], masks: Array) -> Array:
        key = compute.__name__, masks.tobytes()
        result = self._cache.get(key)
        if result is None:
            result = compute(masks & self.informative)
            # Solvers go through the same masks for every block of rows, in a cycle that would
            # defeat eviction, so the first ones stay.
            if len(self._cache) < _CACHE_ENTRIES:
                held = sum(len(k[1]) + v.nbytes for k, v in self._cache.copy().items())
                if held + result.nbytes <= self._cache_bytes:
                    self._cache[key] = result
        return result

    def _blocks(self, masks: Array) -> Iterator[tuple[Array, Array, Array]]:
        for which, members in by_size(masks):
            yield which, members, self.covariance[members[:, :, None], members[:, None]]

    def _gains(self, masks: Array) -> Array:
        gains = np.zeros((len(masks), *self.covariance.shape))
        for which, members, inner in self._blocks(masks):
            if self.is_singular:
                solved = _pseudo_inverse(inner) @ self.covariance[members]
            else:
                solved = np.linalg.solve(inner, self.covariance[members])
            gains[which[:, None], members] = solved
        return gains

    def _precisions(self, masks: Array) -> Array:
        precisions = np.zeros((len(masks), *self.covariance.shape))
        for which, members, inner in self._blocks(masks):
            inverse = _pseudo_inverse(inner) if self.is_singular else np.linalg.inv(inner)
            precisions[which[:, None, None], members[:, :, None], members[:, None]] = inverse
        return precisions

    def _log_determinants(self, masks: Array) -> Array:
        logarithms = np.zeros(len(masks))
        for which, members, inner in self._blocks(masks):
            ridge = self.is_singular * RANK_TOLERANCE * np.eye(members.shape[1])
            logarithms[which] = np.linalg.slogdet(inner + ridge)[1]
        return logarithms


class Conditioner(Factorisations):
    """Draws from a centred normal distribution, given any of its coordinates.

    By Matheron's rule, a joint draw ``z`` becomes ``z + (x - z)_S C_SS^+ C_S`` given ``x_S``.
    """

    def __init__(self, covariance: Array, noise: Array, cache_bytes: int = CACHE_BYTES) -> None:
        super().__init__(covariance, cache_bytes)
        self.draws = noise @ self.root

    def complete(self, points: Array, parts: Array, masks: Array) -> Array:
        """Draw ``parts[i]`` given each point ``(g, d)`` on ``masks[i]``: ``(g, m, d)``."""
        n_points, d = points.shape
        drawn = np.empty((n_points, len(parts), d))
        for distinct, where, which in mask_batches(masks, d * max(d, n_points)):
            gains = self.gains(distinct)
            means = (points @ gains).transpose(1, 0, 2).take(which, axis=1)
            means += self._residuals(gains, which, parts[where])
            if isinstance(where, slice):
                return means
            drawn[:, where] = means
        return drawn

    def _residuals(self, gains: Array, which: Array, parts: Array) -> Array:
        """What is left of each draw once its present coordinates have explained what they can."""
        d = self.draws.shape[1]
        if len(gains) * len(self.draws) <= 8 * len(parts):  # most pairs of mask and draw are asked
            every = (self.draws - self.draws @ gains).reshape(-1, d)
            return every.take(which * len(self.draws) + parts, axis=0)
        residuals = self.draws[parts]
        step = max(1, (_CELLS_PER_BATCH >> 4) // d**2)
        for start in range(0, len(parts), step):
            some = slice(start, start + step)
            residuals[some] -= (residuals[some, None] @ gains[which[some]])[:, 0]
        return residuals


def _pseudo_inverse(matrices: Array) -> Array:
    eigenvalues, vectors = np.linalg.eigh(matrices)
    inverted = 1 / np.where(eigenvalues > RANK_TOLERANCE, eigenvalues, np.inf)
    return (vectors * inverted[..., None, :]) @ vectors.swapaxes(-1, -2)
