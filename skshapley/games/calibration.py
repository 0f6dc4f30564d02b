"""A control variate that costs no model rows: the known distribution of each feature."""

import numpy as np

from skshapley.games.game import Game
from skshapley.utils.typing import Array

N_RANKS = 256

_MAX_TERMS = 12
_RIDGE = 0.5


def calibrated_mean(game: Game, weights: Array, parts: Array, sample: Array) -> tuple[Array, Array]:
    """Estimate the ``weights``-mean over all parts from a ``sample`` ``(g, len(parts), d, k)``.

    A player's value in a part depends mostly on what the part puts in its place. A smooth curve in
    that rank is fitted to each player's sample, and averaged over all parts. Returns the estimate,
    and each sampled part's contribution to its error, from leave-one-out residuals.
    """
    n = len(parts)
    mean = sample.mean(axis=1)
    errors = sample - mean[:, None]
    n_terms = min(_MAX_TERMS, n // 4)
    if game.ranks is None or not n_terms:
        return mean, errors / np.sqrt(n * max(1, n - 1))
    # Cosines that shrink as 1 / frequency are the components of a random walk in the rank.
    frequencies = np.arange(1, n_terms + 1)
    basis = np.cos(np.pi * np.outer(np.linspace(0, 1, N_RANKS), frequencies)) / frequencies
    counts = [np.bincount(column, weights, N_RANKS) for column in game.ranks.T]
    expected = np.array(counts) @ basis / weights.sum()
    line_ups, which = np.unique(game.players, axis=0, return_inverse=True)
    for number, players in enumerate(line_ups):
        games = which.ravel() == number
        terms = basis[game.ranks[np.ix_(parts, players)].T]  # (d, n, n_terms)
        shift = expected[players] - terms.mean(axis=1)
        terms -= terms.mean(axis=1, keepdims=True)
        solved = terms @ np.linalg.inv(terms.transpose(0, 2, 1) @ terms + _RIDGE * np.eye(n_terms))
        leverages = 1 / n + (solved * terms).sum(axis=2)
        extra = (solved @ shift[:, :, None]).transpose(0, 2, 1)  # (d, 1, n) added to 1 / n
        centred = errors[games].transpose(0, 2, 1, 3)
        mean[games] += (extra @ centred)[:, :, 0]
        residuals = centred - terms @ (solved.transpose(0, 2, 1) @ centred)
        scale = (1 / n + extra[:, 0]) / (1 - leverages)
        errors[games] = (residuals * scale[:, :, None]).transpose(0, 2, 1, 3)
    return mean, errors
