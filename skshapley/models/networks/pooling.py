"""Which inputs each output of a max pooling reads."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from skshapley.utils.typing import Array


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
