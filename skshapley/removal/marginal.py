"""Absent features take their values from background rows."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skshapley.column_map.dropped import narrowing, read_columns
from skshapley.games.game import Game
from skshapley.games.sampling.control_variate import N_RANKS
from skshapley.games.sampling.monte_carlo import rare_levels
from skshapley.models.problem import Problem
from skshapley.models.steps import transformed
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.tables import Players, Table
from skshapley.tables.base import Mixer
from skshapley.tables.sparse import SparseTable, blend_entries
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

    @property
    def has_references(self) -> bool:
        return type(self).games is Marginal.games

    def references(self, problem: Problem) -> tuple[Table, Array]:
        return problem.background, problem.weights

    def games(self, problem: Problem) -> GameFactory:
        return ReferenceGames(problem, *self.references(problem))


class ReferenceGames(GameFactory):
    """Games with one part per distinct reference row."""

    ranks: Array | None = None  # as in ``Game``, once ``for_sampling`` has set them
    rare_levels: Array | None = None
    support: Any = None

    def __init__(self, problem: Problem, references: Table, weights: Array) -> None:
        self.response, self.players = problem.response, problem.players
        # Merged and sorted, so that neither row order nor repeats in place of weights matter.
        first, place = references.distinct()
        self.references = references.take(first)
        self.weights = np.bincount(place, weights)
        self.empty = self.response.predict(self.references)
        self.varies = np.asarray(self.references.differs_from_first().sum(axis=0)).ravel() > 0
        steps, sample = self.response.steps, self.references.take(slice(2))
        self.is_read = self.players.sum_columns(read_columns(steps, sample)) > 0
        self.n_dropped = int((~self.is_read).sum())
        is_dense = not isinstance(sample, SparseTable)
        self.narrowing = narrowing(steps, sample) if self.n_dropped and is_dense else None
        if self.narrowing:
            self.narrow_references = transformed(self.narrowing.steps, self.references)

    def __call__(self, rows: Table) -> Game:
        rows = self.references.conform(rows)
        mix, response, width = self._mixer(rows), self.response, self._width(rows)
        if self.narrowing:
            response = replace(response, steps=self.narrowing.later)
            width = max(len(self.narrowing.sources), width // 8)  # masks take a byte per player

        def worth(games: Array, parts: Array, masks: Any) -> Array:
            return response(mix(games, parts, masks)).reshape(len(games), len(parts), -1)

        game = Game.of(
            worth,
            n_players=len(self.players),
            full=self.response.predict(rows),
            empty=self.empty,
            weights=self.weights,
            active=self._active(rows) & self.is_read,
            width=width,
        )
        support = None if self.support is None else (_support(self.players, rows), self.support)
        takes_sparse = isinstance(rows, SparseTable)
        game = replace(game, ranks=self.ranks, rare_levels=self.rare_levels)
        return replace(game, support=support, takes_sparse=takes_sparse)

    def ends(self, rows: Table) -> tuple[Array, None]:
        return self.response.predict(rows), None

    def for_sampling(self) -> GameFactory:
        if len(self.weights) == 1:
            return self
        described = copy.copy(self)
        if not isinstance(self.references, SparseTable):
            codes = self.references.codes()
            described.ranks = _ranks(self, codes + 1)  # missing values come first
            described.rare_levels = rare_levels(codes, self.weights)
        elif _is_sparse(support := _support(self.players, self.references)):
            described.support, described.cells_per_row = support, len(self.weights)
        return described

    def part_width(self, rows: Table) -> int | None:
        if not isinstance(self.references, SparseTable):
            return None
        stored = [_support(self.players, table) for table in (rows, self.references)]
        if len(self.weights) > 1 and not _is_sparse(stored[1]):
            return None
        return min(len(self.players), sum(int(np.diff(each.indptr).max()) for each in stored))

    def _mixer(self, rows: Table) -> Mixer:
        """Mixes by masks over players. Sparse rows look up only the entries that they store."""
        if self.narrowing:
            mix = transformed(self.narrowing.steps, rows).mixer(self.narrow_references)
            players = self.players.of_column[self.narrowing.sources]
            return lambda games, parts, masks: mix(games, parts, masks.take(players, axis=-1))
        if not isinstance(rows, SparseTable):
            mix = rows.mixer(self.references)
            return lambda games, parts, masks: mix(games, parts, self.players.column_masks(masks))

        def mix_entries(games: Array, parts: Array, masks: Any) -> Any:
            present = rows.native[np.repeat(games, len(parts))]
            absent = self.references.native[np.tile(parts, len(games))]
            return blend_entries(
                present, absent, lambda i, j: _holds(masks, i, self.players.of_column[j])
            )

        return mix_entries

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
        # The entries, and some room for a model that makes its input dense.
        return min(rows.n_columns // 8, 1024) + 4 * int(stored) + 1


def _holds(masks: Any, coalitions: Array, players: Array) -> Array:
    """Whether each of these coalitions, counted game by game, has its player."""
    if not sparse.issparse(masks):
        return masks[
            coalitions // masks.shape[1] % len(masks), coalitions % masks.shape[1], players
        ]
    # Sorted, since each coalition lists its players in order. SciPy's own lookup scans whole rows.
    width, wanted = masks.shape[1], coalitions.astype(np.int64) * masks.shape[1] + players
    cells = np.repeat(np.arange(masks.shape[0]) * width, np.diff(masks.indptr)) + masks.indices
    return np.r_[cells, -1][np.searchsorted(cells, wanted)] == wanted


def _support(players: Players, table: Table) -> Any:
    """A sparse 0/1 matrix: whether each row stores any of each player's columns."""
    cells = table.native
    ones = sparse.csr_array((np.ones(cells.nnz), cells.indices, cells.indptr), cells.shape)
    return (sparse.csr_array(players.sum_columns(ones), copy=True) > 0).astype(np.int32)


def _is_sparse(support: Any) -> bool:
    """Whether two rows together lack most of the players that the others hold."""
    return 4 * support.nnz < support.shape[0] * len(np.unique(support.indices))


def _ranks(games: ReferenceGames, codes: Array) -> Array:
    """Each reference row's weighted quantile in each player's first column."""
    ranks = np.empty((len(codes), len(games.players)), dtype=np.uint8, order="F")
    for player, columns in enumerate(games.players.columns):
        shares = np.bincount(codes[:, columns[0]], games.weights)
        middles = (shares.cumsum() - shares / 2).round(9)
        ranks[:, player] = np.rint(middles * (N_RANKS - 1))[codes[:, columns[0]]]
    return ranks
