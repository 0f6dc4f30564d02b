"""Copies of models that may hold PyTorch tensors."""

import copy
import sys
from typing import Any


def deep_copy(model: Any, memo: dict[int, Any] | None = None) -> Any:
    """``copy.deepcopy``, but a tensor that was computed with gradients is copied as its numbers.

    PyTorch refuses to copy those. Pruned and normalised weights are such tensors, as are
    activations that a module keeps.
    """
    if sys.modules.get("torch") is None:
        return copy.deepcopy(model, memo)
    import torch

    class Detaching(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return func(*args, **(kwargs or {}))

    with Detaching():
        return copy.deepcopy(model, memo)
