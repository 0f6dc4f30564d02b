"""What the explainers of neural networks share: the check of the model, and reference rows."""

import copy
from typing import Any

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.models.modules import is_module
from skshapley.models.problem import Problem
from skshapley.models.wrappers import unwrap
from skshapley.networks.reader import check_is_network


class BaseNetworkExplainer(BaseExplainer):
    """An explainer that passes through a network's layers, against reference rows."""

    removal: Any

    def _make_problem(self) -> Problem:
        model = unwrap(self.estimator_)[1]
        check_is_network(model, type(self).__name__)
        if is_module(model):
            # Layers are named as in the user's module, without the Unflatten in front.
            self._check_module(model[1] if self._row_shape else model)
        twin = copy.copy(self)
        if isinstance(self.response, str) and self.response == "auto":
            twin.response = "raw"
        return BaseExplainer._make_problem(twin)

    def _check_module(self, module: Any) -> None:
        """Refuse layers by name, before the module first runs."""

    def _learn(self, problem: Problem) -> None:
        removal = self._fresh_removal()
        if not removal.has_references:
            raise ValueError(
                f"{type(self).__name__} compares rows with reference rows, so it cannot use "
                f"removal={self.removal!r}. Use 'marginal' or 'baseline', or KernelShapley."
            )
        self.removal_ = removal.learn(problem)
