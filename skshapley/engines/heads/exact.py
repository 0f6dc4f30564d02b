"""Exact values of a head: by enumeration, or in closed form for a log link."""

import copy
from functools import cache
from math import comb
from typing import Any, Self

import numpy as np
from scipy.special import roots_sh_legendre

from skshapley.engines.base import Attribution
from skshapley.engines.heads.base import ROWS_ABREAST, HeadEngine
from skshapley.engines.heads.kernels import add_products
from skshapley.games.exact import exact, exact_interactions, game_of_table
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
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
    return np.stack([forward, forward[:, ::-1]], axis=1).reshape(-1, d)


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


# Exact values of the exponential of a linear score, which is a product over the players.


_REFERENCES_PER_CALL = 256


class ProductHead(HeadEngine):
    is_exact = True

    def __init__(self, matrix: Array, *parts: Any) -> None:
        """``matrix`` leads from the exponentials to the outputs, up to a constant."""
        super().__init__(*parts)
        self.matrix = np.exp(self.members.base_value)[:, None] * matrix
        theirs = self._factors(self.references).transpose(0, 2, 1)
        blocks = row_blocks(len(self.weights), _REFERENCES_PER_CALL)
        self.blocks = [(np.ascontiguousarray(theirs[..., b]), self.weights[b]) for b in blocks]
        self.rule = roots_sh_legendre((len(self.players) + 1) // 2)

    def cycles(self, n_rows: int) -> float:
        return float(n_rows * self.matrix.shape[0] * len(self.weights) * len(self.players) ** 2)

    def _factors(self, rows: Table) -> Array:
        """``(n_scores, n_rows, n_players)``, around 1."""
        terms = self.members.spread(rows).values[:, self.players]
        return np.ascontiguousarray(np.exp(terms).transpose(2, 0, 1))

    def explain(self, rows: Table) -> Attribution:
        ours = self._factors(rows)
        values = np.zeros(ours.shape)
        for theirs, weights in self.blocks:
            stop_if_abandoned()
            for k in range(len(ours)):
                add_products(ours[k], theirs[k], weights, *self.rule, values[k])
        predictions = self.apply(self.members.scores(rows))
        return Attribution(self.widened(values.transpose(1, 2, 0) @ self.matrix), predictions)
