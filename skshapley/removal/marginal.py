"""Absent features take their values from background rows."""

import numpy as np
from scipy import sparse

from skshapley.games.game import Game
from skshapley.models.problem import Problem
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.tables import Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array


class Marginal(BaseRemoval):
    """Average the model over the background, which supplies the absent features.

    ``v(S)`` is the weighted mean, over background rows ``b``, of the model at the row that equals
    the explained row on ``S`` and ``b`` elsewhere. It is also called interventional removal. A
    feature that the model ignores gets exactly 0. Columns of any dtype are allowed.

    Examples
    --------
    >>> from skshapley import ExactShapley
    >>> from skshapley.removal import Marginal
    >>> explainer = ExactShapley(lambda X: X[:, 0] * X[:, 1], removal=Marginal())
    >>> explainer.fit([[0, 0], [2, 2]]).transform([[4, 2]])
    array([[4., 2.]])
    """

    def references(self, problem: Problem) -> tuple[Table, Array]:
        """The rows that stand in for absent features, and their weights."""
        return problem.background, problem.weights

    def games(self, problem: Problem) -> GameFactory:
        return ReferenceGames(problem, *self.references(problem))


class ReferenceGames(GameFactory):
    """Games with one part per distinct reference row."""

    def __init__(self, problem: Problem, references: Table, weights: Array) -> None:
        self.response, self.players = problem.response, problem.players
        # Merged and sorted, so that neither row order nor repeats in place of weights matter.
        first, place = references.distinct()
        self.references = references.take(first)
        self.weights = np.bincount(place, weights)
        self.empty = self.response.predict(self.references)
        self.varies = np.asarray(self.references.differs_from_first().sum(axis=0)).ravel() > 0

    def __call__(self, rows: Table) -> Game:
        rows = self.references.conform(rows)
        mix = rows.mixer(self.references)

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            mixed = mix(games, parts, self.players.column_masks(masks))
            return self.response(mixed).reshape(len(games), len(parts), -1)

        return Game.of(
            worth,
            n_players=len(self.players),
            full=self.response.predict(rows),
            empty=self.empty,
            weights=self.weights,
            active=self._active(rows),
            width=self._width(rows),
        )

    def _active(self, rows: Table) -> Array:
        """A player whose columns equal those of every reference cannot change the model's input."""
        if self.varies.all():
            return np.ones((len(rows), len(self.players)), dtype=bool)
        differs = self.references.take(slice(1)).stack(rows).differs_from_first()[1:]
        differs = differs.toarray() if sparse.issparse(differs) else differs
        return self.players.sum_columns(differs | self.varies) > 0

    def _width(self, rows: Table) -> int:
        if not isinstance(rows, SparseTable):
            return rows.n_columns
        stored = sum(np.diff(table.native.indptr).max() for table in (rows, self.references))
        return rows.n_columns // 8 + 4 * int(stored) + 1  # a byte of mask per column, and entries
