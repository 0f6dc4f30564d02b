"""Copies of models that may hold PyTorch tensors."""

import copy
import sys
from contextlib import nullcontext
from typing import Any


def deep_copy(model: Any, memo: dict[int, Any] | None = None) -> Any:
    """``copy.deepcopy``, but a tensor that was computed with gradients is copied as its numbers.

    PyTorch refuses to copy those. Pruned and normalised weights are such tensors, as are
    activations that a module keeps.
    """
    try:
        with _detaching() if sys.modules.get("torch") else nullcontext():
            return copy.deepcopy(model, memo)
    except TypeError as error:  # a lock, a connection or a session
        raise TypeError(
            f"An explainer keeps a copy of the model, but this {type(model).__name__} cannot be "
            f"copied ({error}). Give KernelShapley a function that calls it, such as "
            "lambda X: model.predict(X)."
        ) from error


def _detaching() -> Any:
    import torch

    class Detaching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return func(*args, **(kwargs or {}))

    return Detaching()
