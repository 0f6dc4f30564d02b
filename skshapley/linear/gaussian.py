"""What conditioning on a Gaussian adds to the marginal values of a linear model.

It is linear in the row, so its matrix is found once: from all coalitions if there are few, and
otherwise from sampled orders of the players.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.special import comb
from scipy.stats import qmc

from skshapley.games.sampling.monte_carlo import student_factor
from skshapley.removal.conditioning import RANK_TOLERANCE, standardise
from skshapley.tables import Players
from skshapley.utils.typing import Array

MAX_EXACT_PLAYERS = 20
MAX_COLUMNS = 2000
MIN_ORDERS = 4  # two orders with their reverses are the fewest that have a spread

_MAX_EXACT_WORK = 2e10
_MAX_BYTES = 2 << 30
_REPLICATES = 16
# No column's residual variance is below the smallest eigenvalue, so full rank never meets this.
_DETERMINED = RANK_TOLERANCE / 4
_LAPACK_FROM = 48  # columns


@dataclass(frozen=True)
class Conditioning:
    """Maps a row's deviations from the mean to its conditional less its marginal values."""

    forms: Array  # (n_replicates, n_players, n_outputs, n_columns); one replicate if exact

    @property
    def is_exact(self) -> bool:
        return len(self.forms) == 1

    def __call__(self, deviations: Array) -> tuple[Array, Array | None]:
        """The change in the values, and its standard errors from the spread of the replicates."""
        changes = deviations @ self.forms.reshape(-1, self.forms.shape[-1]).T
        changes = changes.reshape(-1, *self.forms.shape[:-1])
        if self.is_exact:
            return changes[:, 0], None
        n = len(self.forms)
        variances = changes.var(axis=1, ddof=1) * student_factor(n - 1) / n
        return changes.mean(axis=1), np.sqrt(variances)


def check_size(players: Players, n_outputs: int) -> None:
    """Refuse a table whose matrices would take too long or too much memory."""
    n_columns = len(players.of_column)
    size = 8 * _REPLICATES * len(players) * n_outputs * n_columns
    if n_columns > MAX_COLUMNS or size > _MAX_BYTES:
        raise ValueError(
            f"Gaussian removal of {n_columns} columns with {n_outputs} output(s) takes "
            f"{size / 2**30:.1f} GiB, and the limits are {MAX_COLUMNS} columns and "
            f"{_MAX_BYTES >> 30} GiB. Use removal='marginal', fewer columns, or one target."
        )


def default_orders(covariance: Array, players: Players, n_outputs: int) -> int:
    """0 where enumeration is affordable; else a power of two that keeps the fit to seconds."""
    columns, _, starts = _arrange(covariance, players)
    if _is_enumerable(starts, n_outputs):
        return 0
    return int(2 ** np.clip(np.floor(np.log2(4e9 / len(columns) ** 3)), 6, 14))


def condition(
    slopes: Array, covariance: Array, players: Players, n_orders: int, seed: int
) -> Conditioning:
    """Solve the game for coefficients ``(n_columns, n_outputs)``, sampling only if it must."""
    from skshapley.linear.kernels import enumerate_forms

    columns, members, starts = _arrange(covariance, players)
    n_outputs = slopes.shape[1]
    # In units of each column's spread, so that the columns' scales cannot affect any cut-off.
    spreads, correlation = standardise(covariance[np.ix_(columns, columns)])
    beta = np.ascontiguousarray(slopes[columns] * spreads[:, None])
    exact = _is_enumerable(starts, n_outputs)
    found = np.zeros((1 if exact else min(_REPLICATES, n_orders // 2), len(members), *beta.T.shape))
    if not exact:
        _sample(correlation, beta, starts, n_orders // 2, np.random.default_rng(seed), found)
    elif len(members) > 1:
        weights = np.r_[1 / (len(members) * comb(len(members) - 1, np.arange(len(members)))), 0]
        enumerate_forms(_factor(correlation), beta, starts, weights, _DETERMINED, found[0])

    forms = np.zeros((len(found), len(players), n_outputs, len(slopes)))
    for replicate, part in zip(forms, found, strict=True):
        replicate[np.ix_(members, np.arange(n_outputs), columns)] = part / spreads
    return Conditioning(forms)


def _arrange(covariance: Array, players: Players) -> tuple[Array, Array, Array]:
    """The columns that vary, player by player; those players; and where each one's columns start.

    A constant column tells nothing about the others, so it keeps its marginal value. Wide players
    come first, where the enumeration visits them least.
    """
    varying = np.flatnonzero(np.diag(covariance) > 0)
    owners = players.of_column[varying]
    widths = np.bincount(owners, minlength=len(players))
    members = np.argsort(-widths, kind="stable")[: np.count_nonzero(widths)]
    columns = varying[np.lexsort((owners, -widths[owners]))]
    return columns, members, np.r_[0, widths[members].cumsum()].astype(np.int64)


def _is_enumerable(starts: Array, n_outputs: int) -> bool:
    n_players, n_columns = len(starts) - 1, starts[-1]
    if n_players > MAX_EXACT_PLAYERS:
        return False
    later_rows = n_columns - starts[:-1] + n_outputs
    work = 2.0 ** np.arange(n_players) @ (np.diff(starts) * later_rows) * n_columns
    return bool(n_players <= 6 or work <= _MAX_EXACT_WORK)


def _factor(correlation: Array) -> Array:
    """``F`` with as few columns as give ``F @ F.T == correlation``."""
    variances, directions = np.linalg.eigh(correlation)
    kept = variances > RANK_TOLERANCE
    return np.ascontiguousarray(directions[:, kept] * np.sqrt(variances[kept]))


def _sample(
    correlation: Array,
    beta: Array,
    starts: Array,
    n_pairs: int,
    rng: np.random.Generator,
    found: Array,
) -> None:
    """Fill each replicate from its own scrambled Sobol orders and their reverses."""
    from skshapley.linear.kernels import sum_order_forms

    factor = _factor(correlation)
    use_lapack = len(beta) >= _LAPACK_FROM and factor.shape[1] == len(beta)
    for i, forms in enumerate(found):
        n_points = (n_pairs + i) // len(found)
        sobol = qmc.Sobol(len(starts) - 1, seed=int(rng.integers(2**32)))
        points = sobol.random_base2((n_points - 1).bit_length())[:n_points]
        orders = points.argsort(axis=1).astype(np.int64)
        orders = np.vstack([orders, orders[:, ::-1]])
        if use_lapack:
            _sum_by_cholesky(correlation, beta, starts, orders, forms)
        else:
            sum_order_forms(factor, beta, starts, orders, _DETERMINED, forms)
        forms /= len(orders)


def _sum_by_cholesky(
    correlation: Array, beta: Array, starts: Array, orders: Array, forms: Array
) -> None:
    """``sum_order_forms`` for full rank: in an order, column j earns ``(L' beta)_j inv(L)_j``."""
    members = [np.arange(start, stop) for start, stop in pairwise(starts)]
    by_column = np.zeros((len(beta), *beta.T.shape))
    for order in orders:
        columns = np.concatenate([members[player] for player in order])
        back = np.argsort(columns)
        lower = cholesky(correlation[columns][:, columns], lower=True, check_finite=False)
        gains = lower.T @ beta[columns]
        inverse = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
        by_column += gains[back, :, None] * inverse[back][:, None, back]
    diagonal = np.arange(len(beta))
    by_column[diagonal, :, diagonal] -= len(orders) * beta  # the marginal values
    forms += np.add.reduceat(by_column, starts[:-1])
