"""The score of methods that cannot tell their own error."""

import numpy as np
from sklearn.frozen import FrozenEstimator

from skshapley.explainers.base import BaseExplainer
from skshapley.tables import Table


class ScoredAgainstSampling(BaseExplainer):
    """Measures an approximation against ``KernelShapley`` on the game of its ``removal_``."""

    def _mean_squared_error(self, rows: Table) -> float:
        from skshapley.explainers.kernel import KernelShapley

        problem = self._problem
        sampler = KernelShapley(FrozenEstimator(self.estimator_), random_state=problem.seed)
        reference = self._attribute(rows, sampler._engine_for(problem, self.removal_))
        assert reference.std_errors is not None
        gaps = self._attribute(rows, self._engine).values - reference.values
        # The reference's own noise adds to the distance, so its variance is taken off.
        return max(0.0, float(np.mean(gaps**2 - reference.std_errors**2)))
