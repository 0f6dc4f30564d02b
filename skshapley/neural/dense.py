"""Dense ReLU networks as lists of weights, which NumPy and PyTorch evaluate alike."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count


def check_layer_sizes(sizes: Any) -> list[int]:
    """Read ``hidden_layer_sizes``: one width, or a sequence of them."""
    widths = sizes if isinstance(sizes, Iterable) else [sizes]
    return [check_count(width, "Each of hidden_layer_sizes") for width in widths]


def initial_weights(
    sizes: Sequence[int], rng: np.random.Generator, *, copies: int | None = None, gain: float = 0.1
) -> list[Array]:
    """A matrix and a bias per layer, then a matrix straight from the input to the output.

    With ``copies``, each has a leading axis of independent networks. ``gain`` scales the output.
    """
    lead = () if copies is None else (copies,)
    weights = []
    for n_in, n_out in pairwise(sizes):
        bound = 1 / np.sqrt(n_in)
        weights.append(rng.uniform(-bound, bound, (*lead, n_in, n_out)) * np.sqrt(3))
        weights.append(rng.uniform(-bound, bound, (*lead, 1, n_out)))
    weights[-2:] = gain * weights[-2], np.zeros_like(weights[-1])
    return [*weights, np.zeros((*lead, sizes[0], sizes[-1]))]


def forward(weights: Sequence[Any], x: Any) -> Any:
    """The network's output for rows ``(..., n, n_in)``, as an array or a tensor like ``x``."""
    hidden = x @ weights[0]
    hidden += weights[1]
    for matrix, bias in zip(weights[2:-1:2], weights[3:-1:2], strict=True):
        hidden = _rectify(hidden) @ matrix
        hidden += bias
    return hidden + x @ weights[-1]


def _rectify(a: Any) -> Any:
    return np.maximum(a, 0.0, out=a) if isinstance(a, np.ndarray) else a.relu()


def split_evenly(weights: list[Any], n_networks: int) -> list[list[Any]]:
    """Cut the joined weights of several equally deep networks."""
    size = len(weights) // n_networks
    return [weights[i * size : (i + 1) * size] for i in range(n_networks)]
