"""The score of methods that cannot tell their own error."""

import numpy as np

from skshapley.engines.games import resolve_budget, sampling_engine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.games.regression.kernel import kernel_method
from skshapley.removal.base import BaseRemoval
from skshapley.tables import Table
from skshapley.utils.typing import Array


class ScoredAgainstSampling(BaseExplainer):
    """Measures an approximation against ``KernelShapley`` on the game of its ``removal_``."""

    removal_: BaseRemoval

    def _measure_error(self, rows: Table, values: Array) -> float:
        problem, method = self._problem, kernel_method()
        games = self.removal_.games(problem)
        budget = resolve_budget(problem, games, method)
        reference = self._attribute(rows, sampling_engine(problem, games, method, budget))
        assert reference.std_errors is not None
        gaps = values - reference.values
        # The reference's own noise adds to the distance, so its variance is taken off.
        return max(0.0, float(np.mean(gaps**2 - reference.std_errors**2)))
