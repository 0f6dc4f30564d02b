"""Networks made of modules on pairs of features (Wang, Wang and Inouye, 2021).

Each feature holds a vector of channels, which is zero when the feature is absent. A layer gives it
the exact Shapley value that it receives from its modules. NumPy and PyTorch run the same code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from skshapley.neural.training import forward, initial_weights, split_evenly
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class Wiring:
    """The modules of a layer: ``(n_modules, 2)`` features, where ``d`` is one that stays zero."""

    pairs: Any
    receivers: Any  # (d + 1, 2 * n_modules): a 1 where a feature is a module's left or right side
    sides: Any  # (2, 1, 1, 2, 1): which inputs are kept with only the left, or the right, present

    @classmethod
    def of(cls, pairs: Sequence[Sequence[int]], d: int) -> Self:
        """Wire the pairs, and give each feature that is in none a module of its own."""
        alone = sorted(set(range(d)) - {feature for pair in pairs for feature in pair})
        wired = np.array([*pairs, *((feature, d) for feature in alone)], dtype=np.int64)
        receivers = np.zeros((d + 1, wired.size))
        receivers[wired.T.ravel(), np.arange(wired.size)] = 1.0
        return cls(wired, receivers, np.eye(2).reshape(2, 1, 1, 2, 1))

    def converted(self, convert: Callable[[Array], Any]) -> Self:
        return replace(self, **{name: convert(array) for name, array in vars(self).items()})


def all_pairs(d: int) -> list[tuple[int, int]]:
    """The modules of a shallow network."""
    return list(combinations(range(d), 2))


def butterfly_depth(d: int) -> int:
    """The number of layers that connects all features."""
    return max(1, (d - 1).bit_length())


def butterfly_pairs(d: int, layer: int) -> list[tuple[int, int]]:
    """The modules of one layer of a deep network: ``i`` with ``i XOR 2**layer``, cyclically."""
    step = 1 << layer % butterfly_depth(d)
    return [(i, i ^ step) for i in range(d) if i < i ^ step < d]


def initial_network(
    layers: list[Wiring], channels: list[int], hidden: list[int], rng: np.random.Generator
) -> list[Array]:
    """The weights of every layer's modules, then the base value."""
    weights = []
    for wiring, n_in, n_out in zip(layers, channels, channels[1:], strict=False):
        n_modules, is_last = len(wiring.pairs), wiring is layers[-1]
        gain = 0.3 / np.sqrt(n_modules) if is_last else 1.0
        weights += initial_weights([2 * n_in, *hidden, n_out], rng, copies=n_modules, gain=gain)
    return [*weights, np.zeros(channels[-1])]


def attributions(weights: list[Any], layers: list[Wiring], padded: Any) -> Any:
    """Values ``(d + 1, n, n_outputs)`` of centred rows ``(n, d + 1)`` whose last column is zero."""
    channels = padded.T[:, :, None]
    present = channels != 0
    for wiring, own in zip(layers, split_evenly(weights[:-1], len(layers)), strict=True):
        received = _shapley_layer(own, wiring, channels)
        is_inner = wiring is not layers[-1] and received.shape == channels.shape
        # An absent feature receives zero in exact arithmetic; the product makes it so in floats.
        channels = (received + channels if is_inner else received) * present
    return channels


def scores(weights: list[Any], layers: list[Wiring], padded: Any) -> Any:
    """The sum of the attributions and the base value, ``(n, n_outputs)``."""
    if len(layers) > 1:
        return attributions(weights, layers, padded).sum(0) + weights[-1]
    inputs = _module_inputs(layers[0], padded.T[:, :, None])[..., 0]  # an ordinary additive model
    gains = forward(weights[:-1], inputs).sum(0) - forward(weights[:-1], 0 * inputs[:, :1]).sum(0)
    return gains + weights[-1]


def _module_inputs(wiring: Wiring, channels: Any) -> Any:
    """``(n_modules, n, 2, n_channels)``."""
    return channels[wiring.pairs].swapaxes(1, 2)


def _shapley_layer(weights: list[Any], wiring: Wiring, channels: Any) -> Any:
    inputs = _module_inputs(wiring, channels)
    n_modules, n_rows = inputs.shape[:2]
    both, left, right = (
        forward(weights, kept.reshape(n_modules, n_rows, -1))
        for kept in (inputs, inputs * wiring.sides[0], inputs * wiring.sides[1])
    )
    neither = forward(weights, 0 * inputs[:, :1].reshape(n_modules, 1, -1))
    gain, lead = (both - neither).reshape(n_modules, -1), (left - right).reshape(n_modules, -1)
    to_left, to_right = wiring.receivers[:, :n_modules], wiring.receivers[:, n_modules:]
    received = to_left @ (gain + lead) + to_right @ (gain - lead)
    return received.reshape(len(received), n_rows, -1) / 2
