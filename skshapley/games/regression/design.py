"""Designs of coalitions for regression, and the classic KernelSHAP estimators on them."""

import os
from collections import OrderedDict
from collections.abc import Callable
from itertools import combinations
from math import comb
from threading import RLock
from typing import Any, NamedTuple, TypeVar

import numpy as np

from skshapley.utils.typing import Array

T = TypeVar("T")

MAX_BYTES = 1 << 28

_entries: OrderedDict[tuple[Any, ...], tuple[Any, int]] = OrderedDict()
# Held while building, so that threads do not all build the same matrix. There is one per process,
# because a forked child would wait for ever on a lock that another thread held at the fork.
_locks: dict[int, RLock] = {}


def cached(build: Callable[..., T], *arguments: Any) -> T:
    """``build(*arguments)``, a nested tuple of arrays; the least recently used are dropped."""
    key = (build, *arguments)
    with _locks.setdefault(os.getpid(), RLock()):
        if key not in _entries:
            built = build(*arguments)
            _entries[key] = built, _n_bytes(built)
        _entries.move_to_end(key)
        while len(_entries) > 1 and sum(size for _, size in _entries.values()) > MAX_BYTES:
            _entries.popitem(last=False)
        return _entries[key][0]


def _n_bytes(item: Any) -> int:
    return sum(map(_n_bytes, item)) if isinstance(item, tuple) else np.asarray(item).nbytes


# Which coalitions to evaluate: complementary pairs, stratified by size and spread apart.


_CANDIDATES_PER_PAIR = 8


class Design(NamedTuple):
    """The smaller coalition of each complementary pair."""

    masks: Array  # (m, d)
    weights: Array  # (m,) Shapley kernel mass of the pair's size over the pairs drawn of that size
    fractions: Array  # (m,) share of that size's pairs that were drawn

    @property
    def signs(self) -> Array:
        """The coalitions as rows of -1 and +1, followed by the full coalition."""
        return np.vstack([2.0 * self.masks - 1, np.ones(self.masks.shape[1])])

    def debias(self, matrix: Array) -> Array:
        """Correct a map from pairs to values, ``(d, m + 1)``, to be unbiased over relabellings.

        That holds once each coalition size has its Shapley weight. The correction acts on the
        residuals of the additive fit, so what was exact stays exact.
        """
        d, sizes, matrix = self.masks.shape[1], self.masks.sum(axis=1), matrix[:, :-1]
        centred = self.masks - sizes[:, None] / d
        present, stratum, counts = np.unique(sizes, return_inverse=True, return_counts=True)
        members = stratum == np.arange(len(present))[:, None]
        unexplained = np.eye(len(sizes)) - centred @ matrix
        effects = members @ (unexplained * (centred @ centred.T)).T @ members.T / counts
        missing = np.where(2 * present == d, 1, 2) - members @ (matrix.T * centred).sum(axis=1)
        steps = np.linalg.lstsq(effects, missing, rcond=1e-8)[0] / counts
        return self.efficient(matrix + (centred.T * steps[stratum]) @ unexplained)

    def efficient(self, matrix: Array) -> Array:
        """Add the full coalition's column to a map whose columns sum to 0, so values add up."""
        means = 2 * self.masks.mean(axis=1) - 1
        return np.column_stack([matrix, 2 / len(matrix) - matrix @ means])


def random_design(d: int, n_pairs: int, rng: np.random.Generator) -> Design:
    """Distinct random pairs, about as many of each size."""
    counts = _pairs_per_size(d, n_pairs)
    pools = [_candidates(d, int(k), counts[k], rng) for k in np.flatnonzero(counts)]
    return _weighted(np.concatenate(pools))


def spread_design(d: int, n_pairs: int) -> Design:
    """Choose pairs one by one so that three-way interactions leak least into the estimate.

    The design is the same on every call; its users relabel the players at random.
    """
    rng = np.random.default_rng([d, n_pairs])
    counts = _pairs_per_size(d, n_pairs)
    sizes = np.flatnonzero(counts)
    pools = [_candidates(d, int(k), _CANDIDATES_PER_PAIR * counts[k], rng) for k in sizes]
    weights, fractions = _size_weights(d, sizes, counts[sizes])

    # Enumerated sizes come first; the others take turns, at the pace of their counts.
    turns = np.concatenate([(np.arange(counts[k]) + 0.5) / counts[k] for k in sizes])
    strata = np.repeat(np.arange(len(sizes)), counts[sizes])
    strata = strata[np.argsort(np.where(fractions[strata] == 1, 0, turns), kind="stable")]
    signs = [np.where(pool, np.float32(1), np.float32(-1)) for pool in pools]
    energies, means = [np.zeros(len(pool)) for pool in pools], 2 * sizes / d - 1
    chosen, updated = np.empty((len(strata), d), dtype=np.float32), np.zeros(len(sizes), np.intp)
    for step, stratum in enumerate(strata):
        # A size's candidates learn of the pairs chosen since its last turn in one product.
        news = slice(updated[stratum], step)
        overlaps = (signs[stratum] @ chosen[news].T).astype(np.float64) / d  # exact anywhere
        leakage = (overlaps - means[stratum] * means[strata[news]]) * overlaps * overlaps**2
        energies[stratum] += leakage @ weights[strata[news]]
        # Single precision, so that ties do not hang on the order of a library's sums.
        best = energies[stratum].astype(np.float32).argmin()
        chosen[step], energies[stratum][best], updated[stratum] = signs[stratum][best], np.inf, step
    return _weighted(chosen > 0)


def _weighted(masks: Array) -> Design:
    sizes, strata, counts = np.unique(masks.sum(axis=1), return_inverse=True, return_counts=True)
    weights, fractions = _size_weights(masks.shape[1], sizes, counts)
    return Design(masks, weights[strata], fractions[strata])


def _size_weights(d: int, sizes: Array, counts: Array) -> tuple[Array, Array]:
    fractions = [int(count) / _n_pairs(d, k) for k, count in zip(sizes, counts, strict=True)]
    return np.where(2 * sizes == d, 0.5, 1) / (sizes * (d - sizes) * counts), np.array(fractions)


def _n_pairs(d: int, size: int) -> int:
    return comb(d, int(size)) // (2 if 2 * size == d else 1)


def _pairs_per_size(d: int, n_pairs: int) -> Array:
    """Equal counts for sizes ``1..d // 2``, by size; what a small stratum cannot take moves on."""
    counts = np.zeros(d // 2 + 1, dtype=np.intp)
    for size in range(1, d // 2 + 1):
        open_sizes = max(1, (d - 1) / 2 - (size - 1))
        counts[size] = min(_n_pairs(d, size), int(np.ceil((n_pairs - counts.sum()) / open_sizes)))
    for size in range(d // 2, 0, -1):  # the middle size holds only half as many pairs
        counts[size] = min(_n_pairs(d, size), int(counts[size] + n_pairs - counts.sum()))
    return counts


def _candidates(d: int, size: int, wanted: int, rng: np.random.Generator) -> Array:
    """Distinct pairs of one size: all of them, or ``wanted`` at random."""
    if _n_pairs(d, size) <= 4 * int(wanted):
        members = np.array(list(combinations(range(d), size)))[: _n_pairs(d, size)]
        masks = np.zeros((len(members), d), dtype=bool)
        np.put_along_axis(masks, members, True, axis=1)
    else:
        masks = rng.permuted(np.tile(np.arange(d) < size, (2 * wanted + 8, 1)), axis=1)
        masks = masks ^ ~masks[:, :1] if 2 * size == d else masks
        masks = np.array(list({mask.tobytes(): mask for mask in masks}.values()))
    return rng.permutation(masks)[:wanted]


# The classic KernelSHAP estimators, as linear maps from a random design's pairs to values.


class Regression(NamedTuple):
    """A design with its matrices, which act as those of :class:`~.kriging.Kriging`."""

    design: Design
    matrix: Array  # (d, m + 1) gives the values
    fitted: Array  # (d, m + 1) gives the additive game from which residuals are taken
    sandwich: Array  # (d, m) gives variances from squared residuals

    def estimate(self, odd: Array) -> tuple[Array, ...]:
        """Values and their variances for each row of ``odd``."""
        residuals = odd[:, :-1] - odd @ self.fitted.T @ (self.design.masks.T - 0.5)
        return odd @ self.matrix.T, residuals**2 @ self.sandwich.T


def least_squares(d: int, m: int, debiased: bool) -> Regression:
    """Weighted least squares under the constraint that values add up (Lundberg and Lee, 2017)."""
    rng, gram = np.random.default_rng([d, m]), np.zeros((d, d))
    while np.linalg.matrix_rank(gram, hermitian=True) < d:  # a few pairs may not span the players
        design = random_design(d, m, rng)
        centred = design.masks - design.masks.mean(axis=1, keepdims=True)
        weighted = centred.T * design.weights
        # Centred rows say nothing of the values' sum; the constant pins that direction to 0.
        gram = weighted @ centred + 1 / d**2
    slopes = np.linalg.solve(gram, weighted)
    leverages = (slopes.T * centred).sum(axis=1)
    fitted = design.efficient(slopes)
    matrix = design.debias(fitted) if debiased else fitted
    sandwich = matrix[:, :-1] ** 2 * (1 - design.fractions) / np.maximum(1 - leverages, 1e-6)
    return Regression(design, matrix, fitted, sandwich)


def unbiased(d: int, m: int, debiased: bool) -> Regression:
    """Least squares with the exact second moments of the coalitions (Covert and Lee, 2021).

    It has no bias to correct, whatever ``debiased`` says.
    """
    design = random_design(d, m, np.random.default_rng([d, m]))
    centred = design.masks - design.masks.mean(axis=1, keepdims=True)
    slopes = 2 * d * centred.T * design.weights
    equal_shares = design.efficient(np.zeros_like(slopes))
    sandwich = slopes**2 * (1 - design.fractions)
    return Regression(design, design.efficient(slopes), equal_shares, sandwich)
