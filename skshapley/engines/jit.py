"""How kernels are compiled."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any
from zlib import crc32

from numba import config, njit

try:
    from skshapley.engines.numba_internals import OPTIONS as _LEAN
    from skshapley.engines.numba_internals import cache_on_disk
except (ImportError, AttributeError, TypeError):  # numba changed; kernels only compile longer
    _LEAN = {}

    def cache_on_disk(dispatcher: Any) -> None:
        dispatcher.enable_caching()


# numba's cache notices edits to a kernel's own file only, and kernels inline helpers from others.
_PACKAGE = Path(__file__).parents[1]
_FILES = [
    _PACKAGE / "engines" / "jit.py",
    _PACKAGE / "engines" / "numba_internals.py",
    _PACKAGE / "engines" / "vectors.py",
    *_PACKAGE.rglob("kernels.py"),
    *_PACKAGE.rglob("kernels/*.py"),
]
_SOURCES = crc32(b"".join(path.read_bytes() for path in sorted(_FILES)))
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_JIT_IS_OFF = vars(config)["DISABLE_JIT"]
_SWITCH = RLock()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, without the GIL, and cache on disk where a folder is writable.

    Each dtype, layout and read-only flag compiles anew, so callers normalise their arrays.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    dispatcher = _jit(function, **options)
    with suppress(RuntimeError):  # numba found no writable cache folder
        cache_on_disk(dispatcher)
    return dispatcher


def is_compiled(dispatcher: Any) -> bool:
    """Whether a kernel has run in this process, or is on the disk."""
    if dispatcher.signatures:
        return True
    folder = dispatcher.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*.{dispatcher.py_func.__qualname__}-*.nbi"))


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to arrays."""
    return kernel(function, **_LEAN)


def unrolled_kernel(function: Callable[..., Any]) -> Any:
    """A lean kernel whose short scalar loops are worth the time that LLVM takes to unroll them."""
    return kernel(function, **{name: _LEAN[name] for name in _LEAN.keys() & {"_nrt"}})


def helper(function: Callable[..., Any]) -> Any:
    """A part of a lean kernel, inlined into it and not callable from Python."""
    return _jit(function, forceinline=True, no_cpython_wrapper=True, **_LEAN)


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    """``njit``, even under NUMBA_DISABLE_JIT: the kernels' vectors exist in compiled code only."""
    with _jit_enabled():
        dispatcher: Any = njit(function, **_OPTIONS, **options)
    dispatcher.compile = _compiling()(dispatcher.compile)
    return dispatcher


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Lift the setting for a while only, so that the user's own functions keep it."""
    settings: Any = config
    if not _JIT_IS_OFF:
        yield
        return
    with _SWITCH:
        before, settings.DISABLE_JIT = settings.DISABLE_JIT, False
        try:
            yield
        finally:
            settings.DISABLE_JIT = before


@contextmanager
def _compiling() -> Iterator[None]:
    """Without the garbage collector, whose passes over all objects take a sixth of the time."""
    with _SWITCH, _jit_enabled():
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()
