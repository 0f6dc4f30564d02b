"""Which mixtures of two rows to try, within a budget."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice
from math import comb
from typing import NamedTuple, Self

import numpy as np

from skshapley.tables import Players, Table, as_table
from skshapley.utils.typing import Array

_MOST_LEVELS, _QUANTILES, _MODES = 256, 12, 4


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


def mosaic(table: Table, sources: Array, players: Players) -> Table:
    """Rows of which the ``i``-th takes player ``p`` from row ``sources[p, i]`` of the table."""
    n_bits, n_rows = max(1, (len(players) - 1).bit_length()), sources.shape[1]
    table = table.take(np.resize(sources, n_rows << n_bits))
    for bit in range(n_bits):  # each round merges neighbouring sets of players
        first, second = np.arange(len(table)).reshape(-1, 2, n_rows).swapaxes(0, 1).reshape(2, -1)
        masks = np.tile(players.of_column >> bit & 1 == 0, (len(first), 1))
        table = as_table(table.pairwise_mixer()(first, second, masks))
    return table


def levels_of(table: Table, players: Players) -> tuple[Table, Array]:
    """Few rows that hold each player's distinct values, and in how many of the first rows.

    A player with too many of them, or with none twice, shows its quantiles and commonest values.
    """
    if len(table) <= _QUANTILES + _MODES:
        return table, np.full(len(players), len(table))
    codes, chosen = table.codes(), []
    for columns in players.columns:
        axis = 0 if len(columns) > 1 else None  # which is much quicker
        _, first, counts = np.unique(
            codes[:, columns], axis=axis, return_index=True, return_counts=True
        )
        is_continuous = counts.max() == 1 and table.column(columns[0]).dtype.kind in "fMm"
        if is_continuous or len(first) > _MOST_LEVELS:
            even = np.linspace(0, len(first) - 1, _QUANTILES).astype(np.intp)
            first = first[np.union1d(np.r_[even, 1], np.argsort(-counts)[:_MODES])]  # gaps are 0
        chosen.append(first)
    sizes = np.array(list(map(len, chosen)))
    return mosaic(table, np.array([np.resize(c, sizes.max()) for c in chosen]), players), sizes


def plan_levels(ours: Array, theirs: Array, suspects: list[int]) -> Hybrids:
    """Each level of a suspect with each level of any other player, for two ``levels_of``.

    ``ours`` and ``theirs`` count the levels. Our rows follow theirs in the pool.
    """
    d, second = len(ours), np.arange(theirs.max())
    first, masks = len(second) + np.arange(ours.max()), separating_masks(d)

    def crossed(first: Array, second: Array, masks: Array) -> Hybrids:
        return Hybrids.crossed(first.repeat(len(second)), np.tile(second, len(first)), masks)

    n_singly = ours[suspects].sum() * len(second) + theirs[suspects].sum() * len(first)
    if len(first) * len(second) * len(masks) <= n_singly:
        return crossed(first, second, masks)
    swaps = np.eye(d, dtype=bool)[:, None]
    return Hybrids.joined(
        *(crossed(first[: ours[p]], second, swaps[p]) for p in suspects),
        *(crossed(first, second[: theirs[p]], ~swaps[p]) for p in suspects),
    )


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
