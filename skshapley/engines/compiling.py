"""How kernels are compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from zlib import crc32

from numba import njit
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

# numba's cache notices edits to a kernel's own file only, and kernels inline helpers from others.
_SOURCES = crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
)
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


class _CompactLowering(NativeLowering):
    """Tells LLVM not to unroll or vectorise loops, which explicit vectors make a waste of time."""

    @property
    def lowering_class(self) -> type:
        class Lowering(Lower):
            def setup_function(self, fndesc: Any) -> None:
                super().setup_function(fndesc)
                self.function.attributes.add("optsize")

        return Lowering


class _CompactCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_COMPACT if step is NativeLowering else step, text) for step, text in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


_CompactLowering._name = "skshapley_compact_lowering"
_COMPACT = register_pass(mutates_CFG=True, analysis_only=False)(_CompactLowering)
_LEAN = {"_nrt": False, "pipeline_class": _CompactCompiler}


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so need not count references to arrays."""
    return kernel(function, **_LEAN)


def helper(function: Callable[..., Any]) -> Any:
    """A part of a lean kernel, inlined into it and not callable from Python."""
    return njit(function, forceinline=True, no_cpython_wrapper=True, **_LEAN, **_OPTIONS)
