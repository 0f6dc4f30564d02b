"""A network as a list of layers that NumPy evaluates in float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from skshapley.utils.typing import Array


@dataclass(frozen=True)
class Dense:
    """``a @ weights + bias``. Convolutions, average pooling and scalings have sparse weights."""

    weights: Any  # (n_in, n_out)
    bias: Array

    def __call__(self, a: Array) -> Array:
        return product(a, self.weights) + self.bias

    @cached_property
    def squares(self) -> Any:
        return self.weights**2

    @cached_property
    def magnitudes(self) -> Any:
        return abs(self.weights)

    def then(self, other: "Dense") -> "Dense":
        """This map and the next as one."""
        return Dense(self.weights @ other.weights, other(self.bias))


@dataclass(frozen=True)
class Activation:
    """A function of each unit alone."""

    function: Callable[[Array], Array]

    def __call__(self, y: Array) -> Array:
        return self.function(y)

    @property
    def is_relu(self) -> bool:
        return self.function is _relu


@dataclass(frozen=True)
class MaxPool:
    """The largest input of each window."""

    windows: Array  # (n_out, size) positions of the inputs; -1 for padding

    def __call__(self, a: Array) -> Array:
        return np.where(self.windows >= 0, a[..., self.windows], -np.inf).max(axis=-1)


@dataclass(frozen=True)
class SoftmaxLayer:
    """Class probabilities, their logarithms or their log-odds."""

    scale: Literal["probability", "log", "log_odds"] = "probability"

    def __call__(self, y: Array) -> Array:
        if self.scale == "log_odds":
            others = np.where(np.eye(y.shape[-1], dtype=bool), -np.inf, y[..., None, :])
            return y - logsumexp(others, axis=-1)
        logs = y - logsumexp(y, axis=-1, keepdims=True)
        return logs if self.scale == "log" else np.exp(logs)


Layer: TypeAlias = Dense | Activation | MaxPool | SoftmaxLayer


def _relu(y: Array) -> Array:
    return np.maximum(y, 0.0)


RELU = Activation(_relu)
TANH = Activation(np.tanh)
LOGISTIC = Activation(expit)
EXP = Activation(np.exp)


@dataclass(frozen=True)
class Network:
    """Layers, and the precision in which the model itself computes them."""

    layers: list[Layer]
    epsilon: float = float(np.finfo(np.float64).eps)

    @property
    def width(self) -> int:
        """The most units in any layer."""
        shapes = [layer.weights.shape for layer in self.layers if isinstance(layer, Dense)]
        return int(np.max(shapes))

    def __call__(self, a: Array) -> Array:
        for layer in self.layers:
            a = layer(a)
        return a

    def trace(self, a: Array) -> list[Array]:
        """The input of every layer, then the output."""
        values = [a]
        for layer in self.layers:
            values.append(layer(values[-1]))
        return values

    def tolerance(self, a: Array) -> Array:
        """A generous bound on what rounding does to the model's own output for these rows."""
        variance = np.zeros_like(a)  # in units of epsilon squared
        for layer in self.layers:
            variance, output = variance + a**2, layer(a)
            if isinstance(layer, Dense):
                variance = product(variance, layer.squares) + layer.bias**2
            elif isinstance(layer, MaxPool):
                variance = layer(variance)
            elif isinstance(layer, SoftmaxLayer):
                variance = variance.max(axis=-1, keepdims=True) + np.ones_like(output)
                if layer.scale == "log_odds":  # the model reaches them through 1 - p
                    variance += np.exp(2 * output.clip(max=40))
            elif layer.function is np.exp:
                variance = variance * output**2
            a = output
        return 256 * self.epsilon * np.sqrt(variance + a**2)


def product(a: Array, weights: Any) -> Array:
    """``a @ weights`` over the last axis, as one matrix product."""
    return (a.reshape(-1, a.shape[-1]) @ weights).reshape(*a.shape[:-1], -1)


def scaling(factors: Array, shifts: Array) -> Dense:
    """The affine map that treats each unit alone."""
    return Dense(sparse.diags_array(factors, format="csr"), shifts)


# Which inputs each output of a max pooling reads.


def pooling_windows(
    shape_in: Sequence[int],
    shape_out: Sequence[int],
    kernel_size: Any = None,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
) -> Array:
    """Flat positions ``(n_out, size)`` in one channel, with -1 for padding.

    Without a ``kernel_size`` the pooling is adaptive.
    """
    settings = (kernel_size or 0, stride or kernel_size or 0, padding, dilation)
    per_axis = [np.broadcast_to(setting, len(shape_in)).tolist() for setting in settings]
    return _windows(tuple(zip(shape_in, shape_out, *per_axis, strict=True)))


@lru_cache(maxsize=32)
def _windows(axes: tuple[tuple[int, ...], ...]) -> Array:
    flat = np.zeros((1, 1), dtype=np.int64)
    for axis in axes:
        outer, inner = flat[:, None, :, None], _axis_windows(*axis)[None, :, None, :]
        both = np.where((outer < 0) | (inner < 0), -1, outer * axis[0] + inner)
        flat = both.reshape(both.shape[0] * both.shape[1], -1)
    return flat


def _axis_windows(
    n_in: int, n_out: int, size: int, stride: int, padding: int, dilation: int
) -> Array:
    outputs = np.arange(n_out)[:, None]
    if size:
        places = outputs * stride - padding + np.arange(size) * dilation
        return np.where((places >= 0) & (places < n_in), places, -1)
    starts, stops = outputs * n_in // n_out, -(-(outputs + 1) * n_in // n_out)
    places = starts + np.arange((stops - starts).max())
    return np.where(places < stops, places, -1)
