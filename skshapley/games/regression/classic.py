"""The classic KernelSHAP estimators, as linear maps from a random design's pairs to values."""

from typing import NamedTuple

import numpy as np

from skshapley.games.regression.design import Design, random_design
from skshapley.utils.typing import Array


class Regression(NamedTuple):
    """A design with its matrices, which act as those of :class:`~.kriging.Kriging`."""

    design: Design
    matrix: Array  # (d, m + 1) gives the values
    fitted: Array  # (d, m + 1) gives the additive game from which residuals are taken
    sandwich: Array  # (d, m) gives variances from squared residuals

    def estimate(self, odd: Array) -> tuple[Array, ...]:
        """Values and their variances for each row of ``odd``."""
        residuals = odd[:, :-1] - odd @ self.fitted.T @ (self.design.masks.T - 0.5)
        return odd @ self.matrix.T, residuals**2 @ self.sandwich.T


def least_squares(d: int, m: int, debiased: bool) -> Regression:
    """Weighted least squares under the constraint that values add up (Lundberg and Lee, 2017)."""
    rng, gram = np.random.default_rng([d, m]), np.zeros((d, d))
    while np.linalg.matrix_rank(gram, hermitian=True) < d:  # a few pairs may not span the players
        design = random_design(d, m, rng)
        centred = design.masks - design.masks.mean(axis=1, keepdims=True)
        weighted = centred.T * design.weights
        # Centred rows say nothing of the values' sum; the constant pins that direction to 0.
        gram = weighted @ centred + 1 / d**2
    slopes = np.linalg.solve(gram, weighted)
    leverages = (slopes.T * centred).sum(axis=1)
    fitted = design.efficient(slopes)
    matrix = design.debias(fitted) if debiased else fitted
    sandwich = matrix[:, :-1] ** 2 * (1 - design.fractions) / np.maximum(1 - leverages, 1e-6)
    return Regression(design, matrix, fitted, sandwich)


def unbiased(d: int, m: int, debiased: bool) -> Regression:
    """Least squares with the exact second moments of the coalitions (Covert and Lee, 2021).

    It has no bias to correct, whatever ``debiased`` says.
    """
    design = random_design(d, m, np.random.default_rng([d, m]))
    centred = design.masks - design.masks.mean(axis=1, keepdims=True)
    slopes = 2 * d * centred.T * design.weights
    equal_shares = design.efficient(np.zeros_like(slopes))
    sandwich = slopes**2 * (1 - design.fractions)
    return Regression(design, design.efficient(slopes), equal_shares, sandwich)
