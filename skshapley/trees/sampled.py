"""Sampled values on an additive scale: each tree sees its own slice of the background.

Values are linear in the trees, so the slices' errors average out. A slice has two rows from each
stratum. Weighted with opposite signs they give a value of mean 0, whose square is its variance.
"""

import copy
from typing import Self

import numpy as np

from skshapley.engines.base import Attribution
from skshapley.engines.terms import TermEngine
from skshapley.games.sampling.monte_carlo import TINY, Strata, check_draws, finish, rare_levels
from skshapley.tables import Table
from skshapley.trees.batch import descent_cycles
from skshapley.trees.forest import Forest
from skshapley.trees.kernels import descent
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

_CONTRASTS = 24  # at least, over all trees
_MOST_ROWS = 1 << 13  # of a slice in one call


class SampledTrees(TermEngine):
    is_exact = False

    def __init__(
        self,
        forest: Forest,
        n_players: int,
        references: Table,
        weights: Array,
        budget: int,
        tol: float | None,
        seed: tuple[int, ...],
    ) -> None:
        check_draws(budget)
        self.forest, self.n_players, self.tol, self.seed = forest, n_players, tol, seed
        self.players, self.precision, self.n_strata = forest.players, forest.precision, budget // 2
        # Merged and sorted, so that neither row order nor repeats in place of weights matter.
        self.theirs, place = np.unique(forest.bin_all(references), axis=1, return_inverse=True)
        self.theirs, weights = (
            np.ascontiguousarray(self.theirs),
            np.bincount(place.ravel(), weights),
        )
        outputs = forest.predict(self.theirs, len(weights))
        self.mean = weights @ outputs
        bins = self.theirs.T.astype(np.intp)
        self.strata = Strata(outputs, weights, rare_levels(bins - bins.min(0), weights), budget)
        self.base_value = forest.intercept + self.mean
        self.cycles_per_row = 1.5 * descent_cycles(forest, budget)
        self.block_rows = int(np.clip(3e9 // self.cycles_per_row, 16, min(1024, forest.block_rows)))

    def reseeded(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.seed = seed, *self.seed  # which differs between the forests of one model
        return twin

    def cycles(self, n_rows: int) -> float:
        return n_rows * self.cycles_per_row

    def explain(self, rows: Table) -> Attribution:
        forest, n_outputs, bins = self.forest, len(self.mean), self.forest.bin(rows)
        width = forest.trees.values.shape[1]
        n_contrasts = -(-_CONTRASTS * n_outputs // max(n_outputs, len(forest.roots) * width))
        most = min(2 * self.n_strata, _MOST_ROWS)
        work = descent.make_descent(most, forest.n_levels, 1 + n_contrasts, width)
        sums = np.zeros((3, len(self.players) * n_outputs, len(rows)))
        rng = np.random.default_rng(self.seed)
        for tree in range(len(forest.roots)):
            widths, chosen = self.strata.draw(self.n_strata, rng)
            signs = np.kron(rng.choice([-1.0, 1.0], (n_contrasts, self.n_strata)), [1.0, -1.0])
            # Narrow strata hold rare rows, whose variance rests on those few strata alone. Their
            # two draws may agree by chance, so a little of their sum counts too.
            is_level = (np.arange(self.n_strata) + 0.5) / self.n_strata > self.strata.borders.min(
                initial=1
            )
            is_narrow = widths * self.n_strata < np.where(is_level, 0.6, 1 / 3)
            signs *= np.where(is_narrow[:, None], [2.4, 1.6], 1).ravel()
            weights = np.vstack([np.ones(len(chosen)), signs]) * (widths / 2).repeat(2)
            results = np.zeros((len(weights), *sums.shape[1:]))
            for block in row_blocks(len(chosen), _MOST_ROWS):
                stop_if_abandoned()
                theirs, own = (
                    self.theirs.take(chosen[block], axis=1),
                    np.ascontiguousarray(weights[:, block]),
                )
                descent.descend_from_rows(
                    forest.trees,
                    forest.roots[tree : tree + 1],
                    n_outputs,
                    bins,
                    theirs,
                    own,
                    work,
                    results,
                )
            squares = results[1:] ** 2 / n_contrasts
            sums += results[0], squares.sum(axis=0), (squares**2).sum(axis=0)
        totals = forest.predict(bins, len(rows)) - self.mean
        own = sums.reshape(3, len(self.players), n_outputs, len(rows)).transpose(0, 3, 1, 2)
        values, errors = np.zeros((2, len(rows), self.n_players, n_outputs))
        values[:, self.players], errors[:, self.players] = self._settled(own, totals)
        converged = None if self.tol is None else errors.max(axis=(1, 2)) <= self.tol
        return Attribution(
            values,
            self.base_value + totals,
            errors,
            None,
            np.full(len(rows), 2 * self.n_strata),
            converged,
        )

    def _settled(self, sums: Array, totals: Array) -> tuple[Array, Array]:
        values, variances, fourths = sums
        # Contributions have heavy tails, so three strata count as one degree of freedom.
        n_trees = len(self.forest.roots)
        freedom = np.minimum(3 * variances**2 / (fourths + TINY) - 2, self.n_strata * n_trees / 3)
        # The fewer the trees, the more easily all of their slices miss an effect.
        n_strata = self.n_strata / (1 + 32 / n_trees)
        # The freedom is low mostly because the contrasts are few.
        values, variances = finish(
            values, variances, totals, freedom=freedom, n_strata=n_strata, tails=0.15
        )
        return values, np.sqrt(variances)

    def scores(self, rows: Table) -> Array:
        return self.forest.scores(rows)

    def rounding(self, rows: Table | None, own: Array) -> Array:
        return self.forest.tolerance
