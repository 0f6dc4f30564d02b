"""Which coalitions to evaluate: complementary pairs, stratified by size and spread apart."""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from skshapley.utils.typing import Array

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
