"""CatBoost's trees with combinations, as a term of a sum."""

import copy
from typing import Any, Self

import numpy as np

from skshapley.engines.base import Attribution
from skshapley.engines.combinations.games import CombinationGames, scorer
from skshapley.engines.members import CalledWalker, Part, Walker
from skshapley.models.pipeline import Preprocessing
from skshapley.models.trees.combinations import Combinations
from skshapley.tables import Table
from skshapley.utils.typing import Array


class CombinationPart(Part):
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
