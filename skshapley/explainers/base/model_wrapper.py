"""How an estimator that wraps the user's model treats it, trained or not."""

import warnings
from collections.abc import Callable
from inspect import isclass
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from skshapley.explainers.base.tensors import Shape, unflattened
from skshapley.models.inputs import check_model_columns, input_tags
from skshapley.models.training import (
    clone_model,
    is_frozen,
    is_trained,
    snapshot,
    target_name,
    train_clone,
    why_untrained,
)
from skshapley.tables import Table
from skshapley.utils.typing import Array


class ModelWrapper(BaseEstimator):
    """Keeps a trained ``estimator`` through ``clone``, and never retrains or changes it."""

    estimator: Any
    _target_name: str | None = None  # also for a stored explainer, which has none

    def __sklearn_clone__(self) -> Self:
        shell = object.__new__(type(self))
        shell.__dict__.update(vars(self), estimator=None)
        twin = BaseEstimator.__sklearn_clone__(shell)
        model = self.estimator
        twin.estimator = model if isclass(model) or is_trained(model) else clone_model(model)
        return twin

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of a trained ``estimator`` cannot be set."""
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and is_trained(params.get("estimator", self.estimator)):
            raise ValueError(
                f"Cannot set {nested[0]}: the model is already trained, and is never retrained or "
                "changed. Pass sklearn.clone(model) to tune its parameters."
            )
        if nested:  # on a clone, because the user may hold the same object
            params["estimator"] = clone_model(params.get("estimator", self.estimator))
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = input_tags(self.estimator)
        tags.target_tags.required = not is_trained(self.estimator)
        return tags

    def _own_model(
        self, table: Table, y: Any, sample_weight: Array | None, shape: Shape = None
    ) -> Any:
        """A trained model of this table that nobody else can change. Notes what it predicts."""
        self._target_name = target_name(self.estimator, y)
        if is_trained(self.estimator) and shape is None:
            check_model_columns(self.estimator, table)
        return self._trained_model(
            lambda: unflattened(table.copy().native, shape), y, sample_weight
        )

    def _trained_model(self, rows: Callable[[], Any], y: Any, sample_weight: Array | None) -> Any:
        """A copy of a trained model, or a clone that is trained on ``rows()``."""
        model, name = self.estimator, type(self).__name__
        if not is_trained(model):
            if y is None:
                raise NotFittedError(
                    f"{why_untrained(model)}, so {name} requires y to be passed, but the target y "
                    "is None. Train the model first, or call fit(X, y) to train a clone of it. "
                    "If it is trained and does not show it, wrap it in "
                    "sklearn.frozen.FrozenEstimator."
                )
            return train_clone(model, rows(), y, sample_weight)
        if y is not None and not is_frozen(model):
            warnings.warn(
                f"The {type(model).__name__} is already trained, so {name} ignores y. Scores leak "
                "if the model saw these rows. Wrap it in sklearn.frozen.FrozenEstimator to keep "
                "it as it is, or pass sklearn.clone(model) to retrain it.",
                UserWarning,
                stacklevel=4,
            )
        return snapshot(model)
