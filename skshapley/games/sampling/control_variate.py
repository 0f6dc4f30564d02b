"""A control variate that costs no model rows: the known distribution of each feature."""

import numpy as np

from skshapley.games.game import Game
from skshapley.utils.typing import Array

N_RANKS = 256

_MAX_TERMS = 16
_RIDGE = 0.3
_CELLS = 1 << 21


def calibrated_mean(
    game: Game, weights: Array, parts: Array, shares: Array, sample: Array
) -> tuple[Array, Array]:
    """Estimate the ``weights``-mean over all parts from a ``sample`` ``(g, len(parts), d, k)``.

    ``shares`` sum to 1, and say how much of the weights each sampled part stands for.
    A player's value in a part depends mostly on what the part puts in its place. A smooth curve in
    that rank is fitted to each player's sample, and averaged over all parts. Returns the estimate,
    and each sampled part's contribution to its error, from leave-one-out residuals.
    """
    n = len(parts)
    mean = np.einsum("p,gpdk->gdk", shares, sample)
    errors = sample - mean[:, None]
    n_terms = min(_MAX_TERMS, n // 4)
    if game.ranks is None or not n_terms:
        return mean, errors * (shares / np.sqrt(np.maximum(1 - shares, 1e-3)))[:, None, None]
    # Cosines that shrink as 1 / frequency are the components of a random walk in the rank.
    frequencies = np.arange(1, n_terms + 1)
    basis = np.cos(np.pi * np.outer(np.linspace(0, 1, N_RANKS), frequencies)) / frequencies
    counts = [np.bincount(column, weights, N_RANKS) for column in game.ranks.T]
    expected = np.array(counts) @ basis / weights.sum()
    line_ups, which = np.unique(game.players, axis=0, return_inverse=True)
    step = max(1, _CELLS // (n * n_terms))
    for number, players in enumerate(line_ups):
        games = np.flatnonzero(which.ravel() == number)
        for some in (slice(start, start + step) for start in range(0, len(players), step)):
            terms = basis[game.ranks[np.ix_(parts, players[some])].T]
            change, errors[games, :, some] = _regress(
                terms, expected[players[some]], shares, errors[games, :, some]
            )
            mean[games, some] += change
    return mean, errors


def _regress(terms: Array, expected: Array, shares: Array, centred: Array) -> tuple[Array, Array]:
    """Ridge regressions of ``centred`` ``(g, n, d, k)`` on ``terms`` ``(d, n, t)``, by player."""
    n_games, n, d, _ = centred.shape
    sample_mean, shares = (shares @ terms)[:, None], shares[:, None]
    terms = terms - sample_mean
    weighted = n * shares * terms
    solved = weighted @ np.linalg.inv(
        terms.transpose(0, 2, 1) @ weighted + _RIDGE * np.eye(terms.shape[2])
    )
    leverages = shares + np.einsum("dnt,dnt->dn", solved, terms)[:, :, None]
    extra = solved @ (expected[:, None] - sample_mean).transpose(0, 2, 1)  # weights beyond shares
    by_player = centred.transpose(2, 1, 0, 3).reshape(d, n, -1)
    change = (extra.transpose(0, 2, 1) @ by_player).reshape(d, n_games, -1)
    residuals = by_player - terms @ (solved.transpose(0, 2, 1) @ by_player)
    residuals *= (shares + extra) / (1 - leverages)
    return change.transpose(1, 0, 2), residuals.reshape(d, n, n_games, -1).transpose(2, 1, 0, 3)
