"""How kernels are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit

try:
    from skshapley.engines.lean import OPTIONS as _LEAN
except (
    ImportError,
    AttributeError,
    TypeError,
):  # numba changed; kernels only compile longer
    _LEAN = {}

# numba's cache notices edits to a kernel's own file only, and kernels inline helpers from others.
_HERE = Path(__file__).parent
_FILES = [
    _HERE / "compiling.py",
    _HERE / "lean.py",
    *_HERE.rglob("kernels.py"),
    *_HERE.rglob("kernels/*.py"),
]
_SOURCES = crc32(b"".join(path.read_bytes() for path in sorted(_FILES)))
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, without the GIL, and cache on disk where a folder is writable.

    Each dtype, layout and read-only flag compiles anew, so callers normalise their arrays.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return njit(function, cache=True, **_OPTIONS, **options)
    except RuntimeError:  # numba found no writable cache folder
        return njit(function, **_OPTIONS, **options)


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to arrays."""
    return kernel(function, **_LEAN)


def helper(function: Callable[..., Any]) -> Any:
    """A part of a lean kernel, inlined into it and not callable from Python."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **_LEAN, **_OPTIONS)
