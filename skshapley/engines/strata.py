"""Drawing references in strata along their sorted outputs, two from each.

The difference between the two draws of a stratum tells the variance.
"""

import numpy as np

from skshapley.utils.typing import Array

MIN_DRAWS = 8
TINY = 1e-300


class Strata:
    def __init__(self, outputs: Array, weights: Array) -> None:
        gaps = outputs - weights @ outputs
        # Rounded, so that weights and repeated rows, which differ in the last bit, draw alike.
        distances = np.abs(gaps).sum(axis=1).astype(np.float32)
        self.ranked = np.lexsort(
            (distances * np.sign(gaps[:, 0]) ** (gaps.shape[1] == 1), gaps.argmax(axis=1))
        )
        weights, distances = (
            weights[self.ranked].astype(np.float32).astype(np.float64),
            distances[self.ranked],
        )
        # Half of the strata go by the distance from the mean, so that rare, extreme rows are seen.
        sizes = weights * (1 + distances / (weights @ distances + TINY))
        self.ends, self.size_ends = (np.r_[0, np.cumsum(a)] / a.sum() for a in (weights, sizes))

    def draw(self, n_strata: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The weights of the strata, which sum to 1, and their references in pairs."""
        cuts = np.interp(np.linspace(0, 1, n_strata + 1), self.size_ends, self.ends)
        points = cuts[:-1, None] + np.diff(cuts)[:, None] * rng.random((n_strata, 2))
        return np.diff(cuts), self.ranked[np.searchsorted(self.ends[1:-1], points.ravel())]


def check_draws(budget: int) -> None:
    if budget < MIN_DRAWS:
        raise ValueError(
            f"budget={budget} is too small: standard errors take {MIN_DRAWS} background rows. "
            f"Set budget to at least {MIN_DRAWS}, or to 'auto'."
        )
