"""Sums of look-up tables of binned columns: explainable boosting, and categorical naive Bayes."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from skshapley.engines.terms import Walker, Walks
from skshapley.linear.polynomial import MomentForm, coalition_weights
from skshapley.linear.reader import rounding_of
from skshapley.tables import Table
from skshapley.utils.typing import Array


class Tables(NamedTuple):
    columns: list[tuple[int, ...]]  # of each table, one per axis
    scores: list[Array]  # with a last axis of outputs
    # From the model's input to each row's flat position in each table, (n_rows, n_tables).
    locate: Callable[[Table], Array]


class TableForm(MomentForm):
    """A coalition is worth a table's mean over the joint counts of the other players' bins.

    So a player's value is again a table, and a row takes one look-up in it.
    """

    def __init__(self, tables: Tables, *common: Any) -> None:
        super().__init__(*common)
        self.tables, self.rounding = tables, rounding_of(*tables.scores)
        self.width = max(self.width, len(tables.scores))
        self.owners = [self.player_of[list(columns)] for columns in tables.columns]
        self.players = np.unique(np.concatenate([np.arange(0), *self.owners]))
        self.is_additive = all(len(set(owners)) == 1 for owners in self.owners)
        self.counts = [np.zeros(scores.shape[:-1]) for scores in tables.scores]
        for weights, cells in self.blocks():
            for counts, places in zip(self.counts, cells.T, strict=True):
                counts += np.bincount(places, weights, counts.size).reshape(counts.shape)
        self.to_values = self._look_ups(1)

    def columns(self, rows: Table) -> Array:
        return np.asfortranarray(self.tables.locate(self.maps[0].transform(rows)), dtype=np.intp)

    def _look_ups(self, order: int) -> list[tuple[int, tuple[int, ...], Array]]:
        """For each table and each of its players, or pairs of them, the flat table of values."""
        found = []
        for t, (owners, scores) in enumerate(zip(self.owners, self.tables.scores, strict=True)):
            players, ranks = np.unique(owners, return_inverse=True)
            worths = np.empty((1 << len(players), *scores.shape))
            for coalition, worth in enumerate(worths):
                present, absent = (
                    tuple(np.flatnonzero(coalition >> ranks & 1 == bit)) for bit in (1, 0)
                )
                shares = self.counts[t].sum(axis=present, keepdims=True)[..., None]
                worth[:] = (shares * scores).sum(axis=absent, keepdims=True) if absent else scores
            flat = worths.reshape(len(worths), -1, scores.shape[-1])
            for chosen, weights in coalition_weights(len(players), order):
                found.append((t, tuple(players[list(chosen)]), np.tensordot(weights, flat, 1)))
        return found

    def _summed(self, look_ups: list[Any], cells: Array, order: int) -> Array:
        sums = np.zeros((*[self.n_players] * order, len(cells), self.response.n_outputs))
        for t, players, table in look_ups:
            sums[players] += table.take(cells[:, t], axis=0)
        return np.ascontiguousarray(np.moveaxis(sums, order, 0))

    def values(self, cells: Array) -> Array:
        return self._summed(self.to_values, cells, 1)

    @cached_property
    def to_pairs(self) -> list[Any]:
        return self._look_ups(2)

    def pairs(self, cells: Array) -> Array:
        return self._summed(self.to_pairs, cells, 2)

    @cached_property
    def size(self) -> Array:
        return np.array(sum(np.abs(scores).max() for scores in self.tables.scores))

    def sizes(self, cells: Array) -> Array:
        return np.full((len(cells), self.response.n_outputs), self.size)

    def _offsets(self, rows: Table) -> list[Array]:
        """Per table, each player's part of each row's flat position, ``(n_players, n_rows)``."""
        offsets = []
        for owners, counts, places in zip(
            self.owners, self.counts, self.columns(rows).T, strict=True
        ):
            strides = np.array(counts.strides) // counts.itemsize
            by_player = (np.unique(owners)[:, None] == owners) * strides
            offsets.append(by_player @ np.array(np.unravel_index(places, counts.shape)))
        return offsets

    def walker(self, references: Table, players: Array) -> Walker | None:
        if self.is_additive:
            return super().walker(references, players)
        movers = [players.searchsorted(np.unique(owners)) for owners in self.owners]
        return partial(self._walks, self._offsets(references), movers)

    def _walks(self, theirs: list[Array], movers: list[Array], rows: Table) -> Walks:
        flat = [scores.reshape(-1, scores.shape[-1]) for scores in self.tables.scores]
        terms = list(zip(flat, movers, self._offsets(rows), theirs, strict=True))

        def walk(references: Array, orders: Array, out: Array) -> None:
            turns, walks = np.argsort(orders, axis=1), np.arange(len(orders))
            for scores, own, ours, others in terms:
                place = others[:, references].sum(axis=0)[:, None]
                before = scores.take(place, axis=0)
                for ranks in np.argsort(turns[:, own], axis=1).T:
                    place = ours[ranks] + (place - others[ranks, references][:, None])
                    after = scores.take(place, axis=0)
                    out[walks, own[ranks]] += (after - before).transpose(0, 2, 1)
                    before = after

        return walk
