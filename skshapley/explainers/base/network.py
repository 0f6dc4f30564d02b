"""What the explainers of neural networks share: images as rows, and reference rows."""

import copy
from abc import abstractmethod
from collections import OrderedDict
from typing import Any, Self

import numpy as np

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.models.modules import is_module
from skshapley.models.problem import Problem
from skshapley.models.wrappers import library_of, unwrap
from skshapley.networks.reader import check_is_network
from skshapley.removal import Baseline, resolve_removal
from skshapley.removal.base import BaseRemoval
from skshapley.tables import Table, as_table
from skshapley.utils.typing import Array


class TensorInputMixin(BaseExplainer):
    """Accepts tensors, and for a PyTorch module rows with several axes, such as images.

    Such rows are flattened, and ``estimator_`` is the module behind an ``Unflatten``.
    """

    removal: Any
    _row_shape: tuple[int, ...] | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        shape = tuple(getattr(X, "shape", ())[1:]) if is_module(unwrap(self.estimator)[1]) else ()
        self._row_shape = shape if len(shape) > 1 else None
        return super().fit(X, y, sample_weight)

    fit.__doc__ = BaseExplainer.fit.__doc__

    def _as_table(self, X: Any) -> Table:
        X = _without_tensor(X)
        if self._row_shape and isinstance(X, np.ndarray) and X.ndim > 2:
            if X.shape[1:] != self._row_shape:
                raise ValueError(
                    f"X has shape {X.shape}, but each row had shape {self._row_shape} in fit. "
                    "Pass rows of that shape along a first axis, even if there is only one."
                )
            X = X.reshape(len(X), int(np.prod(self._row_shape)))
        return as_table(X)

    def _own_model(self, table: Table, y: Any, sample_weight: Array | None) -> Any:
        model = super()._own_model(table, y, sample_weight)
        if self._row_shape is None:
            return model
        from torch import nn

        steps, module = unwrap(model)
        if steps:
            raise ValueError(
                f"X has rows of shape {self._row_shape}, but a pipeline takes a table. Pass flat "
                "rows, or move the preprocessing into the module."
            )
        parts = OrderedDict(unflatten=nn.Unflatten(1, self._row_shape), module=module)
        return nn.Sequential(parts).eval()

    def _fresh_removal(self) -> BaseRemoval:
        removal = self.removal
        if isinstance(removal, Baseline):
            reference = _without_tensor(removal.reference)
            if self._row_shape and np.shape(reference) in (self._row_shape, (1, *self._row_shape)):
                reference = np.reshape(reference, (1, -1))
            removal = copy.copy(removal).set_params(reference=reference)
        return resolve_removal(removal)


def _without_tensor(X: Any) -> Any:
    if library_of(X) != "torch" or not hasattr(X, "detach"):
        return X
    X = X.detach().cpu()
    return (X.float() if X.is_floating_point() and X.element_size() < 4 else X).numpy()


class BaseNetworkExplainer(TensorInputMixin):
    """An explainer that passes through a network's layers, against reference rows."""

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

    @abstractmethod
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
