"""Sums of squares or cubes of linear forms: QDA, Gaussian naive Bayes and polynomial kernels."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skshapley.engines.terms import LinearForms, Walker
from skshapley.linear.engine import CELLS_PER_BLOCK
from skshapley.linear.polynomial import QuadraticForm, check_entries, in_blocks
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array


class Powers(NamedTuple):
    """``(x @ slopes + levels) ** degree @ alpha``."""

    slopes: Any  # (n_columns, n_forms); sparse only for squares
    levels: Array  # (n_forms,)
    alpha: Array  # (n_forms, n_outputs)
    degree: int
    rounding: float

    def sizes(self, cells: Array) -> Array:
        def of(some: Array) -> Array:
            forms = np.abs(some @ self.slopes + self.levels)
            sums = np.abs(some) @ abs(self.slopes) + np.abs(self.levels)
            return self.degree * (forms ** (self.degree - 1) * sums) @ np.abs(self.alpha)

        return in_blocks(of, cells, CELLS_PER_BLOCK // len(self.levels))

    def about(self, centre: Array) -> tuple[Array, list[Any]]:
        """See ``Expansion``. Cubes leave ``(u @ slopes) ** 3 @ alpha`` besides."""
        levels, p = (centre @ self.slopes + self.levels)[:, None], self.degree
        first = p * levels ** (p - 1) * self.alpha
        second = p * (p - 1) / 2 * levels ** (p - 2) * self.alpha
        parts = ((self.slopes[:, np.flatnonzero(own)], own[own != 0]) for own in second.T)
        return self.slopes @ first, [(slopes * own) @ slopes.T for slopes, own in parts]


class Cubes(NamedTuple):
    """One output's ``T(u, u, u) = alpha @ (u @ slopes) ** 3``, and what the references add."""

    slopes: Array
    weighted: Array  # slopes * alpha
    within: Array  # T(i, j, .) for the pairs of columns that have one player
    crossed: Array  # T(i, j, .) times the covariance of column j with all others
    linear: Array  # (n_players, n_columns): the values that are linear in u


class CubicForm(QuadraticForm):
    """Adds the cubes to the quadratic part.

    Against one reference, let g be each player's change in a linear form, which goes from s to t.
    Of its cube, player i earns ``g_i (s² + st + t² + sum(g²) / 2 - g_i sum(g) / 2)``. About the
    references' mean, what mixes row and reference is linear in the row, and needs the covariance.
    """

    expansion: Powers

    def _prepare(self) -> None:
        powers, d = self.expansion, len(self.centre)
        self.left, self.right = (self.by_player.T @ self.by_player).nonzero()
        check_entries(len(self.left) * d * len(self.forms), self.response)
        self.rows_abreast = max(64, self.rows_abreast * d // max(len(self.left), len(powers.alpha)))
        self.by_pair = self.by_player[:, self.left]
        self.players = np.unique(self.player_of[powers.slopes.any(axis=1)])
        self.is_additive = len(self.players) <= 1
        self.cubes = [
            self._cubes(powers.slopes[:, own != 0], own[own != 0]) for own in powers.alpha.T
        ]

    def _cubes(self, slopes: Array, alpha: Array) -> Cubes:
        left, right, covariance, weighted = self.left, self.right, self.covariance, slopes * alpha
        blocks = row_blocks(len(left), len(slopes))
        within = np.vstack([(slopes[left[b]] * slopes[right[b]]) @ weighted.T for b in blocks])
        crossed = weighted @ (slopes * (covariance @ slopes)).T
        by_left = sparse.eye_array(len(slopes), format="csc")[:, left]
        lost = crossed + (by_left @ (within * covariance[left, right, None])).T / 2
        earned = by_left @ (within * covariance[right]) - lost
        earned[np.diag_indices_from(earned)] += lost.sum(axis=1) - by_left @ crossed[left, right]
        return Cubes(slopes, weighted, within, crossed, self.by_player @ earned.T)

    def shares(self, cells: Array) -> Array:
        shares, u = super().shares(cells), self.deviations(cells)
        products = u[self.left] * u[self.right]
        for k, (slopes, weighted, within, _, linear) in enumerate(self.cubes):
            squares = slopes.T @ u
            squares *= squares
            earned = self.by_player @ (u * (weighted @ squares + within.T @ products / 2))
            shares[..., k] += (earned - self.by_pair @ (products * (within @ u)) / 2 + linear @ u).T
        return shares

    def _crossings(self, u: Array) -> Iterator[tuple[int, int, Array]]:
        """Half a pair's index is ``1.5 g_i g_j (s + t)``: its parts by column and output."""
        for i, player in enumerate(self.player_of):
            stop_if_abandoned()
            moments = u[i] * u + self.covariance[i, :, None]
            for k, (slopes, weighted, _, crossed, _) in enumerate(self.cubes):
                bends = np.linalg.multi_dot([weighted * slopes[i], slopes.T, u])
                mixed = crossed[i, :, None] * u[i] + crossed[:, i, None] * u
                yield player, k, 1.5 * (self.by_player @ (bends * moments - mixed))

    @cached_property
    def mean_crossings(self) -> Array:
        means = np.zeros((self.n_players, self.n_players, len(self.cubes)))
        for weights, cells in self.blocks():
            for player, k, own in self._crossings(self.deviations(cells)):
                means[player, :, k] += own @ weights
        return means

    def pairs(self, cells: Array) -> Array:
        pairs = super().pairs(cells) + self.mean_crossings
        for player, k, own in self._crossings(self.deviations(cells)):
            pairs[:, player, :, k] += own.T
        return pairs

    def walker(self, references: Table, players: Array) -> Walker:
        from skshapley.engines.heads.ridges import RidgeWalker  # which loads numba

        slopes, levels, alpha = self.expansion[:3]
        forms = LinearForms(self.columns, self.player_of, slopes, levels)
        return RidgeWalker(forms, "cube", alpha, references, players)
