"""Kriging on the log-odds, for a game of few players whose worths are probabilities.

A confident classifier's probability is a steep step, while its log-odds are smooth. So the
log-odds of the evaluated coalitions are interpolated over all coalitions by a Gaussian process,
and the values of the resulting probabilities are enumerated, at no further model rows. Draws from
the posterior give the standard errors. The covariance of two coalitions depends only on where they
differ, which makes a product with it two Walsh-Hadamard transforms.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import beta, expit, logit

from skshapley.games.game import Estimate, Game
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.regression.kriging import THETA_SUM, inverse
from skshapley.games.sampling.budget import Method
from skshapley.games.sampling.monte_carlo import student_factor
from skshapley.utils.typing import Array

MAX_PLAYERS = 16  # the tables have a cell for every coalition

_MAX_COALITIONS = 4200  # the matrices cost its cube
_TREND_VARIANCE = 10  # of the constant and the additive part, beside that of the process
_CLIP = 1e-7  # about where single precision rounds a probability to 1
_N_DRAWS = 24
_LEAST_GAIN = 1.5  # in left-out error, over the same process on the probabilities


def logistic_method() -> Method:
    """The default kernel method, refined for each output that is smoother as log-odds."""
    method = kernel_method()
    return method._replace(run=partial(_run, method))


def _run(method: Method, game: Game, coalitions: int, seed: int) -> Estimate:
    d = game.n_players
    if d > MAX_PLAYERS or coalitions > _MAX_COALITIONS or game.n_parts * game.n_games > 1:
        return method.run(game, coalitions, seed)
    table = np.full((1 << d, game.n_outputs), np.nan)
    table[0], table[-1] = game.base[0], game.full[0]

    def recorded(games: Array, parts: Array, masks: Array) -> Array:
        worth = game.worth(games, parts, masks)
        table[masks[0] @ (1 << np.arange(d))] = worth[0]
        return worth

    values, std_errors, _ = method.run(replace(game, worth=recorded), coalitions, seed)
    assert std_errors is not None
    seen = np.flatnonzero(~np.isnan(table[:, 0]))
    bounded = ((table[seen] >= 0) & (table[seen] <= 1)).all(axis=0)
    # Clipping would spoil an estimate that is already better than that.
    candidates = np.flatnonzero(bounded & (std_errors[0].max(axis=0) > 10 * _CLIP))
    if len(candidates):
        process = _Process.of(d, seen, np.random.default_rng(seed))
        for k in candidates:
            if (refined := process.estimate(table[seen, k])) is not None:
                values[0, :, k], std_errors[0, :, k] = refined
    return Estimate(values, std_errors)


def _transform(rows: Array) -> Array:
    """The Walsh-Hadamard transform of each row of ``2**d`` numbers, four players at a time."""
    n_rows, remaining = len(rows), rows.shape[1]
    while remaining > 1:
        side = min(16, remaining)
        rows = linalg.hadamard(side, float) @ rows.reshape(n_rows, -1, side).transpose(0, 2, 1)
        remaining //= side
    return rows.reshape(n_rows, -1)


class _Process(NamedTuple):
    """What the outputs share. Bit ``j`` of a coalition's number stands for player ``j``."""

    seen: Array  # (n,) the evaluated coalitions
    precision: Array  # (n, n)
    spectrum: Array  # (2**d,) the variance of each product of players' signs
    weights: Array  # (2**d, d) from a table of worths to Shapley values
    noise: Array  # (_N_DRAWS, 2**d) draws of the posterior around its mean, at unit scale

    @classmethod
    def of(cls, d: int, seen: Array, rng: np.random.Generator) -> "_Process":
        members = (np.arange(1 << d)[:, None] >> np.arange(d)) & 1 > 0
        sizes, theta = members.sum(axis=1), THETA_SUM / d
        spectrum = np.cosh(theta) ** d * np.tanh(theta) ** sizes
        spectrum += _TREND_VARIANCE * theta**sizes * (sizes <= 1)
        covariance = _transform(spectrum[None])[0][seen[:, None] ^ seen]
        precision = inverse(covariance + 1e-8 * np.eye(len(seen)))
        of_size = np.r_[0, beta(np.arange(1, d + 1), np.arange(d, 0, -1)), 0]
        weights = np.where(members, of_size[sizes, None], -of_size[sizes + 1, None])
        prior = _transform(rng.standard_normal((_N_DRAWS, 1 << d)) * np.sqrt(spectrum))
        process = cls(seen, precision, spectrum, weights, prior)
        return process._replace(noise=prior - process.interpolate(prior[:, seen]))

    def interpolate(self, observed: Array) -> Array:
        duals = np.zeros((len(observed), len(self.spectrum)))
        duals[:, self.seen] = observed @ self.precision
        return _transform(_transform(duals) * self.spectrum)

    def estimate(self, probabilities: Array) -> tuple[Array, Array] | None:
        """Values and standard errors, or None if the log-odds are no easier to predict."""
        log_odds = logit(np.clip(probabilities, _CLIP, 1 - _CLIP))
        diagonal = np.diag(self.precision)
        left_out = self.precision @ log_odds / diagonal
        missed = probabilities - expit(log_odds - left_out)
        plainly_missed = self.precision @ probabilities / diagonal
        if _LEAST_GAIN * missed @ missed >= plainly_missed @ plainly_missed:
            return None
        # The scale of the process where it matters, which is away from 0 and 1.
        slopes = expit(log_odds) * expit(-log_odds) + np.abs(missed)
        scale = np.sqrt(np.average(left_out**2 * diagonal, weights=slopes))
        mean = self.interpolate(log_odds[None])
        tables = expit(np.concatenate([mean, mean + scale * self.noise]))
        tables[:, self.seen] = probabilities
        values = tables @ self.weights
        spread = np.sqrt(np.mean((values[1:] - values[0]) ** 2, axis=0))
        return values[0], spread * np.sqrt(student_factor(_N_DRAWS))
