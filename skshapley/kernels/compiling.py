"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, without the GIL, and cache on disk where a folder is writable.

    The cache misses edits to callees in other files, so a kernel lives with its helpers. Each
    dtype, layout and read-only flag compiles anew, so callers normalise their arrays.
    """
    try:
        return njit(function, nogil=True, cache=True, error_model="numpy")
    except RuntimeError:  # numba found no writable cache folder
        return njit(function, nogil=True, error_model="numpy")
