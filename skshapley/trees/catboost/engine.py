"""Exact values of CatBoost's trees with combinations, as a term of a sum."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import comb

from skshapley.column_map import Preprocessing
from skshapley.engines.base import Attribution
from skshapley.engines.terms import CalledWalker, TermEngine, Walker, symmetric_pairs
from skshapley.tables import Table
from skshapley.trees.catboost import kernels
from skshapley.trees.catboost.combinations import Combinations, KeyedTrees
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

# A tree's scratch space holds two bytes for each pair of a distinct row and a distinct reference.
_PAIRS_PER_BLOCK = 1 << 25
_BLOCK_REFERENCES = 1 << 14
_BLOCK_ROWS = 1 << 13
_STEPS_PER_CALL = 1 << 28  # a bound on coalitions times pairs; Ctrl-C is heard between calls
_SCORED_ROWS = 1 << 13


class CombinationGames:
    """Each tree as a game of the few players that it reads, solved by enumeration.

    Rows and references are tables of the model's input, whose column ``j`` belongs to player
    ``player_of[j]``. Results cover all of the model's outputs.
    """

    def __init__(
        self,
        combinations: Combinations,
        player_of: Array,
        n_players: int,
        references: Table,
        weights: Array,
    ) -> None:
        self.combinations, self.trees, self.n_players = combinations, combinations.trees, n_players
        self.players, player = np.unique(player_of[combinations.source], return_inverse=True)
        self.seating = _seat_players(self.trees, player[self.trees.terms["column"]])
        shares = np.asarray(weights, dtype=np.float64) / np.sum(weights)
        self.references = [
            (combinations.cells(references.take(block)), shares[block])
            for block in row_blocks(len(references), _BLOCK_REFERENCES)
        ]
        means = [share @ _predict(self.trees, cells) for cells, share in self.references]
        self.mean: Array = np.sum(means, axis=0)

    def values(self, rows: Table, pairs: bool = False) -> Array:
        """``(n_rows, n_players, n_outputs)``; with ``pairs``, as ``exact_interactions``."""
        n_axes, used = 1 + pairs, self.players
        values = np.zeros((len(rows), *[self.n_players] * n_axes, len(self.mean)))
        most = min(_BLOCK_ROWS, _PAIRS_PER_BLOCK // max(len(s) for _, s in self.references))
        for block in row_blocks(len(rows), most) if len(rows) else ():
            own = self._add_up(self.combinations.cells(rows.take(block)), pairs)
            if pairs:
                values[block, used[:, None], used] = symmetric_pairs(own).transpose(3, 0, 1, 2)
            else:
                values[block, used] = own[:, 0].transpose(2, 0, 1)
        return values

    def _add_up(self, cells: Array, pairs: bool) -> Array:
        n_used, n_rows, n_trees = len(self.players), cells.shape[1], len(self.seating.n_seats)
        results = np.zeros((n_used, n_used if pairs else 1, len(self.mean), n_rows))
        for references, shares in self.references:
            work = (n_rows + 16) * (len(shares) + 16) << int(self.seating.n_seats.max())
            for trees in row_blocks(n_trees, max(1, _STEPS_PER_CALL // work)):
                stop_if_abandoned()
                kernels.add_trees(
                    self.trees,
                    self.seating,
                    trees.start,
                    trees.stop,
                    cells,
                    references,
                    shares,
                    results,
                )
        return results


def scorer(
    combinations: Combinations, rows: Table, references: Table
) -> Callable[[Array, Array, Array], Array]:
    """A function that takes what a ``Mixer`` does, and gives the trees' sum ``(g, m, n_outputs)``.

    The tables, and the columns of the masks, are those of the model's input.
    """
    return partial(_score, combinations, combinations.cells(rows), combinations.cells(references))


def _score(
    combinations: Combinations,
    rows: Array,
    references: Array,
    row_ids: Array,
    reference_ids: Array,
    masks: Array,
) -> Array:
    n_rows, n_references = len(row_ids), len(reference_ids)
    masks = np.broadcast_to(masks, (n_rows, n_references, masks.shape[-1]))
    scores = np.empty((n_rows * n_references, len(combinations.trees.leaves)))
    for start in range(0, len(scores), _SCORED_ROWS):
        i, j = np.divmod(np.arange(start, min(start + _SCORED_ROWS, len(scores))), n_references)
        present = masks[i, j].T[combinations.source]
        cells = np.where(present, rows.take(row_ids[i], 1), references.take(reference_ids[j], 1))
        scores[start : start + _SCORED_ROWS] = _predict(combinations.trees, cells)
    return scores.reshape(n_rows, n_references, scores.shape[1])


def _predict(trees: KeyedTrees, cells: Array) -> Array:
    stop_if_abandoned()
    out = np.zeros((len(trees.leaves), cells.shape[1]))
    kernels.predict(trees, np.ascontiguousarray(cells), out)
    return out.T


def _seat_players(trees: KeyedTrees, player: Array) -> kernels.Seating:
    """Number the players within each tree, first those that some key reads."""
    n_trees, span = len(trees.term_starts) - 1, player.max() + 1
    tree = np.repeat(np.arange(n_trees), np.diff(trees.term_starts))
    entries, entry = np.unique(tree * span + player, return_inverse=True)
    owner, in_key = entries // span, np.bincount(entry, trees.terms["sum"]) > 0
    n_seats = np.bincount(owner)
    seat = np.empty(len(entries), dtype=np.int64)
    seat[np.lexsort((~in_key, owner))] = np.arange(len(owner)) - owner.searchsorted(owner)
    players = np.zeros((n_trees, n_seats.max()), dtype=np.int64)
    players[owner, seat] = entries % span
    k, size = np.indices((n_seats.max() + 1, n_seats.max()))
    weights = 1 / np.maximum(k * comb(k - 1, size), 1)
    return kernels.Seating(seat[entry], players, n_seats, np.bincount(owner[in_key]), weights)


# CatBoost's trees with combinations, as a term of a sum.


class CombinationEngine(TermEngine):
    pairs = False

    def __init__(
        self,
        combinations: Combinations,
        outputs: Array,
        columns: Preprocessing,
        n_players: int,
        references: Table,
        weights: Array,
    ) -> None:
        """``outputs`` is the matrix from the trees' scores to those of the whole model."""
        self.combinations, self.weights = combinations, outputs
        self.transform, self.player_of = columns.transform, columns.player_of
        self.games = CombinationGames(
            self.combinations, self.player_of, n_players, self.transform(references), weights
        )
        self.players, self.base_value = self.games.players, self.games.mean @ self.weights
        self.block_rows = max(1, min(8192, (1 << 22) // (n_players * len(self.weights))))
        self.size = np.abs(self.combinations.trees.leaves).sum(axis=1) @ np.abs(self.weights)

    def explain(self, rows: Table) -> Attribution:
        values = self.games.values(self.transform(rows), self.pairs) @ self.weights
        return Attribution(values, self.base_value + values.sum(axis=(1, 2) if self.pairs else 1))

    def scores(self, rows: Table) -> Array:
        zeros, own = np.zeros(1, dtype=np.intp), self.transform(rows)
        score = scorer(self.combinations, own, own.take(zeros))
        whole = np.ones((1, 1, own.n_columns), dtype=bool)
        return score(np.arange(len(rows)), zeros, whole)[:, 0] @ self.weights

    def rounding(self, rows: Table | None, own: Array) -> Array:
        return 1e-12 * self.size

    def interactions(self, n_jobs: int | None) -> Self:
        paired = copy.copy(self)
        paired.pairs, paired.block_rows = True, max(1, self.block_rows // self.games.n_players)
        return paired

    def walker(self, references: Table, players: Array) -> Walker:
        theirs = self.transform(references)

        def score(rows: Table) -> Any:
            own = scorer(self.combinations, self.transform(rows), theirs)
            return lambda *mixed: own(*mixed) @ self.weights

        return CalledWalker(score, self.player_of, players)
