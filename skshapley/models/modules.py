"""Neural networks as models: copying them, and calling them on rows."""

import copy
import sys
from contextlib import nullcontext
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from skshapley.models.composition import Composition, Member
from skshapley.models.heads import Activation, Affine
from skshapley.models.raw_scores import Predict
from skshapley.models.wrappers import PREDICTING, is_stock, library_of
from skshapley.tables import as_table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array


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


# Networks as functions from rows to numbers.


# Hidden layers can be far wider than the input, so calls are kept small.
_CELLS_PER_CALL = 1 << 18


def is_mlp(model: Any) -> bool:
    """Whether this is one of scikit-learn's multi-layer perceptrons."""
    return isinstance(model, MLPClassifier | MLPRegressor)


def is_module(model: Any) -> bool:
    """Whether this is a PyTorch module, and not an estimator built on one."""
    return library_of(model) == "torch" and hasattr(model, "forward") and not hasattr(model, "fit")


def mlp_raw_method(model: Any) -> Predict:
    """The value before the output activation, computed by scikit-learn itself."""
    twin = copy.copy(model)
    twin.out_activation_ = "identity"
    if isinstance(model, MLPRegressor):
        return twin.predict
    return partial(_last_column, twin.predict_proba) if twin.n_outputs_ == 1 else twin.predict_proba


class FirstLayer(LinearRegression):
    """The member whose scores a perceptron's hidden units activate."""


def open_hidden_layer(whole: Composition) -> Composition:
    """A perceptron with one hidden layer, as heads on its first layer's linear scores.

    Beside other members it stays closed, since each of them would get a score for every unit.
    """
    (steps, model, weights), *others = whole.members
    is_own = is_mlp(model) and is_stock(model, (*PREDICTING, "_forward_pass_fast"))
    if others or not is_own or len(model.coefs_) != 2 or model.activation == "identity":
        return whole
    layer, matrix = FirstLayer(), model.coefs_[1] @ weights
    layer.coef_, layer.intercept_ = model.coefs_[0].T, model.intercepts_[0]
    if hasattr(model, "feature_names_in_"):
        layer.feature_names_in_ = model.feature_names_in_
    units, offset = np.eye(len(matrix)), model.intercepts_[1] @ weights + whole.offset
    if model.activation == "logistic":  # which is (1 + tanh(s / 2)) / 2
        units, matrix, offset = units / 2, matrix / 2, offset + matrix.sum(axis=0) / 2
    activation = Activation("relu" if model.activation == "relu" else "tanh")
    first = Composition([Member(steps, layer, units)], np.zeros(len(units)))
    return first.then(activation, Affine(matrix, offset), *whole.heads)


def _last_column(predict: Predict, X: Any) -> Array:
    return predict(X)[:, -1]


def module_method(module: Any) -> Predict:
    """The module's forward pass in evaluation mode. The module itself is not changed."""
    from torch import nn

    module = in_evaluation_mode(module)
    for name, layer in module.named_modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.running_mean is None:
            raise ValueError(
                f"{layer_label(name, layer)} keeps no running statistics, so a row's output "
                "depends on the other rows of its batch. Train it with track_running_stats=True."
            )
    reads_ids = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
    return partial(_forward, module, placement(module), reads_ids)


def in_evaluation_mode(module: Any) -> Any:
    """The module if none of it is in training mode, else a copy that is not."""
    training = any(getattr(layer, "training", False) for layer in module.modules())
    return deep_copy(module).eval() if training else module


def placement(module: Any) -> dict[str, Any]:
    """The dtype and device of the module's input, as arguments of ``torch.tensor``."""
    import torch

    for tensor in chain(module.parameters(), module.buffers()):
        if tensor.is_floating_point():
            return {"dtype": tensor.dtype, "device": tensor.device}
    # Frozen scripts and quantized layers keep their weights out of sight.
    hidden = any(is_quantized(m) or isinstance(m, torch.jit.ScriptModule) for m in module.modules())
    return {"dtype": torch.float32 if hidden else torch.float64, "device": torch.device("cpu")}


def is_quantized(layer: Any) -> bool:
    return type(layer).__module__.startswith("torch.ao.nn.quantized")


def layer_label(path: str, layer: Any) -> str:
    """Name a submodule for an error message."""
    kind = type(layer).__name__
    return f"The layer {path!r} ({kind})" if path else f"The module {kind}"


def _forward(module: Any, where: dict[str, Any], reads_ids: bool, X: Any) -> Array:
    import torch

    table = as_table(X)
    if reads_ids and all(table.column(j).dtype.kind in "iu" for j in range(table.n_columns)):
        where = where | {"dtype": torch.int64}
    outputs = []
    with torch.no_grad():
        for block in row_blocks(len(table), max(16, _CELLS_PER_CALL // table.n_columns)):
            cells = np.ascontiguousarray(table.take(block).to_float())
            output = module(torch.from_numpy(cells).to(**where))
            if not isinstance(output, torch.Tensor):
                raise TypeError(
                    f"{type(module).__name__} returns a {type(output).__name__}, but one tensor "
                    "is needed. Wrap it in a module that returns the tensor to explain."
                )
            output = output.flatten(1) if output.ndim > 2 else torch.atleast_1d(output)
            if len(cells) == 1:  # a final squeeze() drops the axis of rows too
                output = output.reshape(1, -1)
            outputs.append(output.cpu().double().numpy())
    return np.concatenate(outputs)
