"""Which mixtures of two rows to try, within a budget."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice
from math import comb
from typing import NamedTuple, Self

import numpy as np

from skshapley.utils.typing import Array


class Hybrids(NamedTuple):
    """Rows that take the players in ``masks`` from row ``first``, and the rest from ``second``."""

    first: Array  # (h,)
    second: Array  # (h,)
    masks: Array  # (h, n_players)

    @classmethod
    def crossed(cls, first: Array, second: Array, masks: Array) -> Self:
        """Every mask for each pair of rows."""
        n = len(masks)
        return cls(first.repeat(n), second.repeat(n), np.tile(masks, (len(first), 1)))

    @classmethod
    def joined(cls, *parts: "Hybrids") -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Array | slice) -> Self:
        return type(self)(*(field[chosen] for field in self))


def plan_hybrids(
    rows: Array, others: Array, d: int, budget: int, rng: np.random.Generator
) -> Hybrids:
    """The most thorough of three levels that fits. The last tries every row, whatever it costs."""
    n_pairs = len(rows) * len(others)
    pairs = rows.repeat(len(others)), np.tile(others, len(rows))
    if d < 20 and n_pairs * (2**d - 2) <= budget:
        return Hybrids.crossed(*pairs, np.arange(1, 2**d - 1)[:, None] >> np.arange(d) & 1 > 0)
    n_random = budget // 4
    if n_pairs * 2 * d <= budget - n_random:
        swaps = np.eye(d, dtype=bool)
        planned = Hybrids.crossed(*pairs, np.vstack([swaps, ~swaps]))
    else:
        masks = separating_masks(d)
        n_partners = int(np.clip((budget - n_random) // (len(rows) * len(masks)), 1, len(others)))
        partners = np.resize(rng.permutation(others), len(rows) * n_partners)
        planned = Hybrids.crossed(rows.repeat(n_partners), partners, masks)
    return Hybrids.joined(planned, random_hybrids(rows, others, d, n_random, rng))


def random_hybrids(rows: Array, others: Array, d: int, n: int, rng: np.random.Generator) -> Hybrids:
    """Coalitions with the Shapley weights: each player is present with one uniform chance."""
    masks = rng.random((n, d), dtype=np.float32) < rng.random((n, 1), dtype=np.float32)
    return Hybrids(rng.choice(rows, n), rng.choice(others, n), masks)


@cache
def separating_masks(d: int) -> Array:
    """The fewest masks in which each player is once present while any other one is absent.

    Each player gets its own half of the masks, and no half contains another (Sperner, 1928).
    """
    n_masks = next(n for n in range(2, 64) if comb(n, n // 2) >= d)
    masks = np.zeros((n_masks, d), dtype=bool)
    halves = np.array(list(islice(combinations(range(n_masks), n_masks // 2), d)))
    masks[halves.T, np.arange(d)] = True
    return masks[masks.any(axis=1)]


def walks_to(hybrids: Hybrids, leading: Array) -> Iterator[tuple[Hybrids, Array, Array]]:
    """For each hybrid, rows around it, and the pairs of them that differ in one player alone.

    The rows lead from both of its parents to it, and one step away from it. ``leading`` marks for
    each the players that move first. Yields the rows, pairs ``(p, 2)`` and each pair's player.
    """
    d = hybrids.masks.shape[1]
    for first, second, mask, early in zip(*hybrids, leading, strict=True):
        order = np.lexsort((~early, ~mask))  # its own players, then the others: second to first
        path = np.argsort(order) < np.arange(d + 1)[:, None]
        masks = np.vstack([path, mask ^ np.eye(d, dtype=bool)])
        steps, around = np.arange(d), np.full(d, mask.sum())
        pairs = np.column_stack([np.r_[steps, around], np.r_[steps + 1, steps + d + 1]])
        yield Hybrids.crossed(first[None], second[None], masks), pairs, np.r_[order, steps]
