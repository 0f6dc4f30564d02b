"""The coefficients of scikit-learn's linear models."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVC, NuSVC

from skshapley.models.pipeline.structure import is_stock
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import library_of
from skshapley.utils.typing import Array

_SCORE_METHODS = ("predict", "decision_function", "_decision_function", "_linear_predictor")
_FLOAT64, _NARROW = 1e-11, {"float32": 2e-5, "float[pyarrow]": 2e-5, "float16": 1e-2}
_FALLBACK = "KernelShapley, which needs only predictions"


class Coefficients(NamedTuple):
    """A linear map from columns to outputs, and what decides how the model rounds it."""

    values: Array  # (n_columns, n_outputs)
    bounds: Array  # the same sums and products over absolute values, before anything cancels
    rounding: float  # the share of a sum of bounds by which the model's own arithmetic may be off

    def behind(self, matrix: Any, *, rounding: float = 0.0) -> "Coefficients":
        """The coefficients of ``X``, if these are those of ``X @ matrix``."""
        return Coefficients(
            matrix @ self.values, abs(matrix) @ self.bounds, max(self.rounding, rounding)
        )

    def share(self, columns: slice, weight: Any) -> "Coefficients":
        """The coefficients of some columns, before they are multiplied by ``weight``."""
        factor = np.reshape(weight, (-1, 1))
        return self._replace(
            values=factor * self.values[columns], bounds=np.abs(factor) * self.bounds[columns]
        )


def is_linear(model: Any) -> bool:
    """Whether a member is one to read by its coefficients, and not as trees."""
    has_coefficients = hasattr(model, "coef_") or getattr(model, "kernel", None) == "linear"
    return has_coefficients and library_of(model) is None


def read_coefficients(model: Any) -> Coefficients:
    """The slopes of a bare model's raw score, for all its outputs."""
    name = type(model).__name__
    if not is_stock(model, _SCORE_METHODS):
        if not hasattr(model, "coef_"):
            raise _not_linear(name)
        raise UnsupportedModelError(
            f"{name} has coef_, but predicts with code from outside scikit-learn, which need not "
            f"be linear in it. Use {_FALLBACK}."
        )
    if isinstance(model, KernelRidge) and model.kernel == "linear":
        dual = _as_columns(model.dual_coef_.T)
        return Coefficients(dual, np.abs(dual), rounding_of(model.X_fit_)).behind(model.X_fit_.T)
    if getattr(model, "coef_", None) is None:
        raise _not_linear(name + (f"(kernel={model.kernel!r})" if hasattr(model, "kernel") else ""))
    return _from_coef(model)


def _from_coef(model: Any) -> Coefficients:
    votes = isinstance(model, SVC | NuSVC) and model.decision_function_shape == "ovr"
    if votes and len(model.classes_) > 2:
        raise UnsupportedModelError(
            f"The decision function of a multiclass {type(model).__name__} counts votes, which is "
            "not linear. Set decision_function_shape='ovo' to explain each pair of classes, train "
            f"a LinearSVC, or use {_FALLBACK}."
        )
    values = _as_columns(model.coef_)
    bounds = np.abs(values)
    if hasattr(model, "support_vectors_"):  # libsvm sums over them, and much of that cancels
        weights = np.asarray(abs(model.dual_coef_).sum(axis=0)).ravel()
        bounds = bounds + (abs(model.support_vectors_).T @ weights)[:, None]
    return Coefficients(values, bounds, rounding_of(model.coef_))


def _as_columns(coef: Any) -> Array:
    dense = coef.toarray() if sparse.issparse(coef) else coef
    return np.atleast_2d(np.asarray(dense, dtype=np.float64)).T


def _not_linear(name: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{name} is not a linear model that LinearShapley can read: it takes scikit-learn's linear "
        "regressors and classifiers, GLMs and linear SVMs. Use InterventionalTreeShapley for "
        f"trees, or {_FALLBACK}."
    )


def rounding_of(*holders: Any) -> float:
    """The relative error to allow for the narrowest floats in these arrays, matrices or frames."""
    dtypes: set[Any] = set()
    for holder in holders:
        dtypes.update([holder.dtype] if hasattr(holder, "dtype") else getattr(holder, "dtypes", ()))
    return max([_FLOAT64, *(_NARROW.get(str(dtype).lower(), 0.0) for dtype in dtypes)])
