"""Ways to draw coalitions so that the mean marginal contribution is the Shapley value.

Drawing a size uniformly and then a coalition of that size is the same as drawing ``q`` uniformly
and admitting each player with probability ``q``. So semivalue and multilinear sampling differ only
in how they stratify: by size, or by ``q``.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from math import comb
from typing import NamedTuple, TypeAlias

import numpy as np

from skshapley.games.contributions.permutation import random_places
from skshapley.utils.typing import Array


class Sweep(NamedTuple):
    """Some random coalitions whose weighted contributions make one unbiased estimate."""

    weights: Array  # (m,), summing to 1
    sample: Callable[[int, np.random.Generator], Array]  # n sweeps -> masks (n, m, n_candidates)

    @property
    def n_samples(self) -> int:
        """As in ``Draws``: two coalitions tell about as much as an antithetic pair."""
        return max(1, len(self.weights) // 2)


# (n_candidates, the most coalitions wanted) -> the largest such sweep, or else the smallest one.
Scheme: TypeAlias = Callable[[int, int], Sweep]


def single(antithetic: bool, n_candidates: int, most: int) -> Sweep:
    """One coalition of a uniform size."""
    return by_probability(antithetic, n_candidates, 1)


def by_probability(antithetic: bool, n_candidates: int, most: int) -> Sweep:
    """One coalition from each of equal intervals of ``q``; complements cover the upper half."""
    n_strata = max(1, most // (1 + antithetic))

    def sample(n: int, rng: np.random.Generator) -> Array:
        q = (np.arange(n_strata) + rng.random((n, n_strata))) / (n_strata * (1 + antithetic))
        return rng.random((n, n_strata, n_candidates), dtype=np.float32) < q[..., None]

    sweep = Sweep(np.full(n_strata, 1 / n_strata), sample)
    return _with_complements(sweep) if antithetic else sweep


def by_size(antithetic: bool, n_candidates: int, most: int) -> Sweep:
    """As many coalitions of every size; a size with no more than that is enumerated."""
    sizes = np.arange(n_candidates // 2 + 1 if antithetic else n_candidates + 1)
    # With complements a size stands for its mirror image too, unless it is its own.
    shares = np.where(antithetic & (2 * sizes < n_candidates), 2, 1) / (n_candidates + 1)
    # Capped, since no sweep is that long and the true numbers overflow.
    totals = np.array([min(_comb(n_candidates, size), 1 << 40) for size in sizes.tolist()])
    room = most // (1 + antithetic)
    each = max(1, room // len(sizes))
    while each < totals.max() and np.minimum(totals, each + 1).sum() <= room:
        each += 1
    counts = np.minimum(totals, each)
    of_mask, starts = np.repeat(sizes, counts), np.cumsum(counts) - counts

    def sample(n: int, rng: np.random.Generator) -> Array:
        places = random_places(n * len(of_mask), n_candidates, rng)
        masks = places.reshape(n, len(of_mask), n_candidates) < of_mask[:, None]
        for size in sizes[totals <= each].tolist():
            masks[:, starts[size] : starts[size] + counts[size]] = _all_of_size(n_candidates, size)
        return masks

    sweep = Sweep(np.repeat(shares / counts, counts), sample)
    return _with_complements(sweep) if antithetic else sweep


def _comb(n: int, size: int) -> int:
    return comb(n, min(size, n - size, 41))


@lru_cache(maxsize=16)
def _all_of_size(n: int, size: int) -> Array:
    masks = np.zeros((comb(n, size), n), dtype=bool)
    for mask, members in zip(masks, combinations(range(n), size), strict=True):
        mask[list(members)] = True
    return masks


def _with_complements(half: Sweep) -> Sweep:
    def sample(n: int, rng: np.random.Generator) -> Array:
        masks = half.sample(n, rng)
        return np.concatenate([masks, ~masks], axis=1)

    return Sweep(np.tile(half.weights / 2, 2), sample)
