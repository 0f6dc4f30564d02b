"""Owen values, and a hierarchy of features from their rank correlations."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from skshapley.games.exact import size_weights
from skshapley.games.game import Game
from skshapley.games.hierarchy import distinct_spans, parents_of
from skshapley.games.orders import Numbered, Orders, worths
from skshapley.tables import Players, Table
from skshapley.utils.typing import Array


class _Fork(NamedTuple):
    """A node with children. They play in each *context*: a choice among its ancestors' siblings."""

    node: int
    children: list[int]
    n_context_bits: int

    @property
    def numbers(self) -> range:
        """Its own coalitions, children in the high bits. Its parent has those of none and all."""
        n_contexts = 1 << self.n_context_bits
        return range(n_contexts, (n_contexts << len(self.children)) - n_contexts)


class Hierarchy(Orders):
    """A tree as :func:`~skshapley.games.hierarchy.read_hierarchy` returns it."""

    quantity = "Owen"

    def __init__(self, leaves: Array, spans: Array) -> None:
        self.leaves, self.spans, self.parents = leaves, spans, parents_of(spans)

    def among(self, players: Array) -> Self:
        if len(players) == len(self.leaves):
            return self
        kept = np.isin(self.leaves, players)
        spans = np.r_[0, np.cumsum(kept)][self.spans]
        return type(self)(np.searchsorted(players, self.leaves[kept]), distinct_spans(spans))

    @cached_property
    def _forks(self) -> list[_Fork]:
        children: dict[int, list[int]] = {}
        for node, parent in enumerate(self.parents[1:].tolist(), start=1):
            children.setdefault(parent, []).append(node)
        n_bits, forks = {0: 0}, []
        for node, own in children.items():  # parents first
            forks.append(_Fork(node, own, n_bits[node]))
            n_bits |= dict.fromkeys(own, n_bits[node] + len(own) - 1)
        return forks

    def n_coalitions(self) -> int:
        return sum(fork.numbers.stop - fork.numbers.start for fork in self._forks)

    def enumerate(self, game: Game) -> Array:
        found, start = worths(game, self._families()), 0
        n_games, _, n_outputs = found.shape
        # By node: the value of each context without the node and with it, and the weights.
        contexts = {0: (game.base[:, None], game.full[:, None], np.ones(1))}
        values = np.repeat((game.full - game.base)[:, None], game.n_players, axis=1)
        for fork in self._forks:
            absent, present, weights = contexts.pop(fork.node)
            between, start = found[:, start : start + len(fork.numbers)], start + len(fork.numbers)
            table = np.concatenate([absent, between, present], axis=1)
            inherited = np.outer(size_weights(len(fork.children)), weights).ravel()
            for number, child in enumerate(fork.children):
                halves = table.reshape(n_games, -1, 2, len(weights) << number, n_outputs)
                absent, present = (halves[:, :, h].reshape(n_games, -1, n_outputs) for h in (0, 1))
                first, stop = self.spans[child]
                if stop - first == 1:
                    values[:, self.leaves[first]] = inherited @ (present - absent)
                else:
                    contexts[child] = absent, present, inherited
        return values

    def _families(self) -> list[Numbered]:
        place, families = np.argsort(self.leaves), []
        by_leaf = {0: np.zeros(len(self.leaves), dtype=np.uint8)}
        for fork in self._forks:
            if fork.node:  # the node gives up its bit, and those of later siblings move down
                bits = by_leaf[int(self.parents[fork.node])]
                bits = bits - (bits > bits[self.spans[fork.node, 0]])
            else:
                bits = by_leaf[0]
            for bit, child in enumerate(fork.children, start=fork.n_context_bits):
                bits[slice(*self.spans[child])] = bit
            by_leaf[fork.node] = bits
            families.append(Numbered(bits[place], fork.numbers))
        return families

    def sample(self, n_orders: int, rng: np.random.Generator) -> tuple[Array, Array]:
        (starts, stops), parents, d = self.spans[1:].T, self.parents[1:], len(self.leaves)
        # Sorted by parent, and at random among siblings.
        shuffled = np.argsort(parents + rng.random((n_orders, len(parents))) / 2, axis=1)
        sizes, in_order = (stops - starts)[shuffled], np.sort(parents)
        before = np.cumsum(sizes, axis=1) - sizes
        offsets = np.empty_like(before)  # of each node within its parent
        within = before - before[:, np.searchsorted(in_order, in_order)]
        np.put_along_axis(offsets, shuffled, within, axis=1)
        # A leaf's place is the sum of its ancestors' offsets: each is added along its span.
        nodes = np.tile(np.arange(len(parents)), 2)
        edges = sparse.csr_array((np.repeat([1, -1], len(parents)), (nodes, np.r_[starts, stops])))
        places = np.cumsum(offsets @ edges, axis=1)[:, np.argsort(self.leaves)]
        return places, d - 1 - places


# A hierarchy of features from their rank correlations.


MAX_COLUMNS = 4096


def by_correlation(table: Table, weights: Array, players: Players) -> Any:
    """Nested pairs of players' names, by average linkage on ``1 - |Spearman's rho|``.

    Constant and non-numeric columns are left out. A group is as close as its columns on average.
    """
    if table.n_columns > MAX_COLUMNS:
        raise ValueError(
            f"hierarchy='correlation' compares all pairs of columns, and takes at most "
            f"{MAX_COLUMNS}; X has {table.n_columns}. Pass a hierarchy of your own."
        )
    ranks = {j: _ranks(table.column(j), weights) for j in range(table.n_columns)}
    usable = {j: column for j, column in ranks.items() if column is not None}
    clustered, owners = np.unique(players.of_column[list(usable)], return_inverse=True)
    if len(clustered) < 2:
        return []
    closeness = pd.DataFrame(np.abs(_correlations(np.column_stack(list(usable.values())), weights)))
    closeness = closeness.groupby(owners).mean().T.groupby(owners).mean()
    # Rounded, so that ties do not hang on the order of the rows.
    distances = squareform(1 - closeness.to_numpy(), checks=False).round(9).clip(0)
    nodes: list[Any] = [players.names[player] for player in clustered]
    for left, right in linkage(distances, "average")[:, :2].astype(np.intp):
        nodes.append([nodes[left], nodes[right]])
    return nodes[-1]


def _ranks(column: pd.Series, weights: Array) -> Array | None:
    """Each cell's weighted quantile less a half, or NaN; None if the column has no such order."""
    known = column.notna().to_numpy()
    cells = column[known].infer_objects()
    if cells.dtype.kind not in "fiub":
        return None
    codes, distinct = pd.factorize(cells, sort=True)
    if len(distinct) < 2:
        return None
    shares, ranks = np.bincount(codes, weights[known]), np.full(len(column), np.nan)
    ranks[known] = (shares.cumsum() - shares / 2)[codes] / shares.sum() - 0.5
    return ranks


def _correlations(ranks: Array, weights: Array) -> Array:
    """Of each pair of columns, over the rows that have both; 0 where that tells nothing."""
    known, root = ~np.isnan(ranks), np.sqrt(weights)[:, None]
    scaled = np.nan_to_num(ranks) * root
    covariances = scaled.T @ scaled
    if known.all():
        variances = np.diag(covariances)[:, None]
    else:
        present = known * root
        sums, totals = scaled.T @ present, np.maximum(present.T @ present, 1e-300)
        covariances -= sums * sums.T / totals
        variances = (scaled**2).T @ known - sums**2 / totals
    spreads = np.sqrt(np.where(variances > 1e-14, variances, np.inf))
    return covariances / (spreads * spreads.T)
