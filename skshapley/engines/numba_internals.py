"""What rests on numba's internals: a quicker compiler, and a cache that survives damage."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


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
OPTIONS = {"_nrt": False, "pipeline_class": _CompactCompiler}


class _ForgivingCache(FunctionCache):
    """A file that is cut short, unreadable or cannot be written only costs a compilation."""

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:  # unpickling damaged bytes can raise anything
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, *args: Any) -> None:
        with suppress(OSError):
            super().save_overload(*args)


def cache_on_disk(dispatcher: Any) -> None:
    """What ``dispatcher.enable_caching()`` does, with the forgiving cache."""
    dispatcher._cache = _ForgivingCache(dispatcher.py_func)
