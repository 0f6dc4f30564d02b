"""A PyTorch ``Sequential`` as a list of NumPy layers. Importing this module loads PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn

from skshapley.models.modules import deep_copy, layer_label, placement
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.networks.layers import (
    LOGISTIC,
    RELU,
    TANH,
    Activation,
    Dense,
    Layer,
    MaxPool,
    Network,
    SoftmaxLayer,
    pooling_windows,
    scaling,
)
from skshapley.utils.typing import Array

_MAX_PROBED_CELLS = 1 << 30


def _kinds(names: str, *, per_dimension: bool = False) -> tuple[type, ...]:
    endings = ("1d", "2d", "3d") if per_dimension else ("",)
    return tuple(getattr(nn, name + ending) for name in names.split() for ending in endings)


_NUMPY_ACTIVATIONS = {nn.ReLU: RELU, nn.Tanh: TANH, nn.Sigmoid: LOGISTIC}
_ACTIVATIONS = _kinds(
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid Mish PReLU ReLU "
    "RReLU SELU SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink Threshold"
)
_UNCHANGED = _kinds("Identity Flatten Unflatten Dropout AlphaDropout FeatureAlphaDropout") + _kinds(
    "Dropout", per_dimension=True
)
_BATCH_NORMS = _kinds("BatchNorm", per_dimension=True)
_SOFTMAXES: Any = _kinds("Softmax LogSoftmax")
_DENSE = (nn.Linear, *_ACTIVATIONS, *_UNCHANGED, *_BATCH_NORMS, *_SOFTMAXES)
_MAX_POOLS = _kinds("MaxPool AdaptiveMaxPool", per_dimension=True)
_SPATIAL = _kinds(
    "Conv ConvTranspose AvgPool AdaptiveAvgPool ConstantPad ReflectionPad ReplicationPad",
    per_dimension=True,
)


def plain_layers(module: Any, *, dense_only: bool = False) -> list[tuple[str, Any]]:
    """The labelled layers of nested ``Sequential`` modules. Any that is unknown is refused."""
    known = _DENSE if dense_only else _DENSE + _MAX_POOLS + _SPATIAL
    layers = [(layer_label(path, layer), layer) for path, layer in _leaves(module, "")]
    for label, layer in layers:
        if not _behaves_as(layer, known):
            raise _refusal(
                label,
                "is not a plain Sequential, or a linear, convolution, pooling, batch "
                "normalisation, dropout or activation layer without hooks",
            )
    return layers


def read_sequential(module: Any, n_inputs: int, *, dense_only: bool) -> Network:
    """Read a module that takes flat rows. With ``dense_only``, nothing spatial is accepted."""
    plain_layers(module, dense_only=dense_only)
    twin = deep_copy(module).cpu().double().eval().requires_grad_(False)
    layers: list[Layer] = []
    row, after_scaling = torch.zeros((1, n_inputs), dtype=torch.float64), False
    for label, source in plain_layers(twin):
        shape, row = tuple(row.shape[1:]), source(row)
        if isinstance(source, _UNCHANGED):
            continue
        if dense_only and len(shape) > 1:
            raise _refusal(label, "does not act on flat rows")
        layer = _convert(label, source, shape, tuple(row.shape[1:]))
        # A scaling is part of the affine layer beside it, not a layer of units of its own.
        is_scaling, last = isinstance(source, _BATCH_NORMS), layers[-1] if layers else None
        if isinstance(layer, Dense) and isinstance(last, Dense) and (is_scaling or after_scaling):
            layers[-1], after_scaling = last.then(layer), after_scaling and is_scaling
        else:
            layers, after_scaling = [*layers, layer], is_scaling
    if not layers or not isinstance(layers[0], Dense):
        layers.insert(0, scaling(np.ones(n_inputs), np.zeros(n_inputs)))
    return Network(layers, torch.finfo(placement(module)["dtype"]).eps)


def _leaves(module: Any, path: str) -> Iterator[tuple[str, Any]]:
    if not _behaves_as(module, (nn.Sequential,)):
        yield path, module
        return
    for name, child in module._modules.items():  # named_children() skips a layer used twice
        yield from _leaves(child, f"{path}.{name}" if path else name)


def _behaves_as(layer: Any, kinds: tuple[type, ...]) -> bool:
    if layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer):
        return False
    return any(isinstance(layer, kind) and _same_forward(type(layer), kind) for kind in kinds)


def _same_forward(ours: Any, theirs: Any) -> bool:
    return ours.forward is theirs.forward


def _refusal(label: str, reason: str) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"{label} {reason}, so its structure cannot be read. DeepShapley takes more kinds of "
        "module, and KernelShapley takes any."
    )


def _convert(label: str, layer: Any, shape: tuple[int, ...], shape_out: tuple[int, ...]) -> Layer:
    if isinstance(layer, nn.Linear) and len(shape) == 1:
        bias = np.zeros(shape_out) if layer.bias is None else layer.bias.numpy()
        return Dense(layer.weight.numpy().T.copy(), bias)
    if isinstance(layer, _BATCH_NORMS):
        shifts, ones = _apply(layer, shape, np.outer([0.0, 1.0], np.ones(shape)))
        return scaling(ones - shifts, shifts)
    if isinstance(layer, _SOFTMAXES):
        if len(shape) > 1 or layer.dim == 0:
            raise _refusal(label, "does not act on flat rows")
        return SoftmaxLayer("log" if isinstance(layer, nn.LogSoftmax) else "probability")
    if isinstance(layer, _ACTIVATIONS):
        return _NUMPY_ACTIVATIONS.get(type(layer)) or Activation(partial(_apply, layer, shape))
    if isinstance(layer, _MAX_POOLS):
        return _max_pool(layer, shape, shape_out)
    return _probed(label, layer, shape, int(np.prod(shape_out)))


def _apply(layer: Any, shape: tuple[int, ...], a: Array) -> Array:
    """Run a layer on flat rows, as a copy, since it may work in place."""
    rows = torch.from_numpy(np.array(a, order="C")).reshape(-1, *shape)
    return layer(rows).reshape(*a.shape[:-1], -1).numpy()


def _max_pool(layer: Any, shape: tuple[int, ...], shape_out: tuple[int, ...]) -> MaxPool:
    n_axes = next(i % 3 + 1 for i, kind in enumerate(_MAX_POOLS) if isinstance(layer, kind))
    names = ("kernel_size", "stride", "padding", "dilation")
    settings = {name: getattr(layer, name) for name in names if hasattr(layer, name)}
    windows = pooling_windows(shape[-n_axes:], shape_out[-n_axes:], **settings)
    starts = np.arange(0, np.prod(shape), np.prod(shape[-n_axes:]))[:, None, None]
    return MaxPool(np.where(windows < 0, -1, starts + windows).reshape(-1, windows.shape[1]))


def _probed(label: str, layer: Any, shape: tuple[int, ...], n_out: int) -> Dense:
    """The sparse matrix of an affine layer, from its response to each input alone."""
    n_in = int(np.prod(shape))
    if n_in * n_out > _MAX_PROBED_CELLS:
        raise _refusal(label, f"maps {n_in} units to {n_out}, which is too large a matrix")
    bias = _apply(layer, shape, np.zeros((1, n_in)))[0]
    step = max(1, (1 << 20) // max(n_in, n_out))
    units = (np.eye(min(step, n_in - start), n_in, start) for start in range(0, n_in, step))
    blocks = [sparse.csr_array(_apply(layer, shape, block) - bias) for block in units]
    return Dense(sparse.csr_array(sparse.vstack(blocks)), bias)
