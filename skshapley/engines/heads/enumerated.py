"""Exact values of a head, for few players: walks that pass every coalition."""

import copy
from functools import cache
from math import comb
from typing import Any, Self

import numpy as np

from skshapley.engines.base import Attribution
from skshapley.engines.heads.base import ROWS_ABREAST, HeadEngine
from skshapley.games.exact import exact, exact_interactions
from skshapley.games.tabled import game_of_table
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array


def count_orders(d: int) -> int:
    """How many orders, each with its reverse, pass all coalitions of ``d`` players."""
    return comb(d - 1, (d - 1) // 2) if d else 0


@cache
def covering_orders(d: int) -> Array:
    """Orders that begin with player 0 pass all coalitions with it, and their reverses the rest.

    They follow the symmetric chains of the others (de Bruijn, Tengbergen and Kruyswijk, 1951).
    """
    chains: list[tuple[list[int], list[int]]] = [([0], [])]  # its least coalition, then who joins
    for player in range(1, d):
        longer = [(least, [*joining, player]) for least, joining in chains]
        chains = longer + [([*least, player], joining[:-1]) for least, joining in chains if joining]
    forward = np.array([list(dict.fromkeys([*a, *b, *range(d)])) for a, b in chains])
    return np.vstack([forward, forward[:, ::-1]])


class EnumeratedHead(HeadEngine):
    is_exact = True
    pairs = False

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.visit(np.arange(len(self.weights)))

    def cycles(self, n_rows: int) -> float:
        n_walks = 2 * count_orders(len(self.players)) * len(self.weights)
        return float(n_rows * n_walks * self.cycles_per_walk)

    def interactions(self, n_jobs: int | None) -> Self:
        paired = copy.copy(self)
        paired.pairs = True
        return paired

    def explain(self, rows: Table) -> Attribution:
        d, n_axes = len(self.players), 1 + self.pairs
        values = np.zeros((len(rows), *[d] * n_axes, len(self.base_value)))
        for block in row_blocks(len(rows), ROWS_ABREAST) if d else ():
            game = game_of_table(self._table(rows.take(block)))
            values[block] = (exact_interactions if self.pairs else exact)(game).values
        return Attribution(self.widened(values, n_axes), self.apply(self.members.scores(rows)))

    def _table(self, rows: Table) -> Array:
        """The mean output of every coalition, ``(n_rows, 2**d, n_outputs)``."""
        orders, walks = covering_orders(len(self.players)), [w(rows) for w in self.walkers]
        means = np.zeros((len(self.base_value), len(orders), orders.shape[1] + 1, len(rows)))
        most = self.walks_per_pass(len(rows))
        for some in row_blocks(len(orders), most):
            n = some.stop - some.start
            for block in row_blocks(len(self.weights), max(1, most // n)):
                chosen = np.arange(block.start, block.stop)
                _, outputs = self.walk(
                    walks, len(rows), chosen.repeat(n), np.tile(orders[some], (len(chosen), 1))
                )
                summed = self.weights[block] @ outputs.reshape(len(outputs), len(chosen), -1)
                means[:, some] += summed.reshape(means[:, some].shape)
        table = np.empty((1 << orders.shape[1], len(rows), len(self.base_value)))
        table[np.pad(np.cumsum(1 << orders, axis=1), ((0, 0), (1, 0)))] = means.transpose(
            1, 2, 3, 0
        )
        return table.transpose(1, 0, 2)
