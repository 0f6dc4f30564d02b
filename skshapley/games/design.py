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


def spread_design(d: int, n_pairs: int) -> Design:
    """Choose pairs one by one so that three-way interactions leak least into the estimate.

    The design is the same on every call; its users relabel the players at random.
    """
    rng = np.random.default_rng([d, n_pairs])
    counts = _pairs_per_size(d, n_pairs)
    sizes = np.flatnonzero(counts)
    available = [_n_pairs(d, k) for k in sizes]
    pools = [_candidates(d, k, _CANDIDATES_PER_PAIR * counts[k], rng) for k in sizes]
    ends = np.cumsum([len(pool) for pool in pools])
    starts = np.r_[0, ends[:-1]]
    weights = np.where(2 * sizes == d, 0.5, 1) / (sizes * (d - sizes) * counts[sizes])
    fractions = np.array([int(counts[k]) / n for k, n in zip(sizes, available, strict=True)])

    # Enumerated sizes come first; the others take turns, at the pace of their counts.
    turns = np.concatenate([(np.arange(counts[k]) + 0.5) / counts[k] for k in sizes])
    strata = np.repeat(np.arange(len(sizes)), counts[sizes])
    strata = strata[np.argsort(np.where(fractions[strata] == 1, 0, turns), kind="stable")]
    masks = np.concatenate(pools)
    signs = np.where(masks, np.float32(1), np.float32(-1))
    means = 2 * masks.sum(axis=1) / d - 1
    energies, chosen = np.zeros(len(masks)), []
    for stratum in strata:
        best = starts[stratum] + energies[starts[stratum] : ends[stratum]].argmin()
        overlaps = (signs @ signs[best]).astype(np.float64) / d  # whole numbers, so exact anywhere
        energies += (overlaps - means * means[best]) * (weights[stratum] * overlaps) * overlaps**2
        energies[best] = np.inf
        chosen.append(best)
    return Design(masks[chosen], weights[strata], fractions[strata])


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
    if _n_pairs(d, size) <= 2 * wanted:
        members = np.array(list(combinations(range(d), size)))[: _n_pairs(d, size)]
        masks = np.zeros((len(members), d), dtype=bool)
        np.put_along_axis(masks, members, True, axis=1)
    else:
        masks = rng.permuted(np.tile(np.arange(d) < size, (2 * wanted, 1)), axis=1)
        masks = masks ^ ~masks[:, :1] if 2 * size == d else masks
        masks = np.array(list({mask.tobytes(): mask for mask in masks}.values()))
    return rng.permutation(masks)[:wanted]
