"""Exact values of the exponential of a linear score, which is a product over the players."""

from typing import Any

import numpy as np
from scipy.special import roots_sh_legendre

from skshapley.engines.base import Attribution
from skshapley.engines.heads.base import HeadEngine
from skshapley.engines.heads.kernels import add_products
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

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
