"""Tensors, and rows with several axes. Inside, such rows are flat and the model is told so."""

import copy
from collections import OrderedDict
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.modules import is_module
from skshapley.models.wrappers import library_of, unwrap
from skshapley.removal import Baseline, resolve_removal
from skshapley.removal.base import BaseRemoval
from skshapley.tables import Table, as_table

Shape = tuple[int, ...] | None  # of a row; None for a table


def row_shape(X: Any) -> Shape:
    shape = tuple(getattr(X, "shape", ())[1:])
    return shape if len(shape) > 1 else None


def flat_table(X: Any, shape: Shape) -> Table:
    X = _without_tensor(X)
    if shape and row_shape(X):
        if row_shape(X) != shape:
            raise ValueError(
                f"X has shape {X.shape}, but each row had shape {shape} in fit. "
                "Pass rows of that shape along a first axis, even if there is only one."
            )
        X = np.asarray(X).reshape(len(X), int(np.prod(shape)))
    return as_table(X)


def unflattened(X: Any, shape: Shape) -> Any:
    return np.reshape(X, (-1, *shape)) if shape else X


def of_flat_rows(model: Any, shape: Shape) -> Any:
    """The model behind a step or layer that gives rows their shape back."""
    if shape is None or list(getattr(model, "_modules", ())) == ["unflatten", "module"]:
        return model
    steps, final = unwrap(model)
    if not is_module(final):
        restore = FunctionTransformer(unflattened, kw_args={"shape": shape})
        return Pipeline([("unflatten", restore), ("model", model)])
    if steps:
        raise ValueError(
            f"X has rows of shape {shape}, but a pipeline hands a module a table. Pass flat rows, "
            "or move the preprocessing into the module."
        )
    from torch import nn

    return nn.Sequential(OrderedDict(unflatten=nn.Unflatten(1, shape), module=final)).eval()


def flat_removal(removal: Any, shape: Shape) -> BaseRemoval:
    """A fresh removal, whose baseline may have come as a tensor or in the shape of a row."""
    if isinstance(removal, Baseline):
        reference = _without_tensor(removal.reference)
        if shape and np.shape(reference) in (shape, (1, *shape)):
            reference = np.reshape(reference, (1, -1))
        removal = copy.copy(removal).set_params(reference=reference)
    return resolve_removal(removal)


def _without_tensor(X: Any) -> Any:
    if library_of(X) != "torch" or not hasattr(X, "detach"):
        return X
    X = X.detach().cpu()
    return (X.float() if X.is_floating_point() and X.element_size() < 4 else X).numpy()
