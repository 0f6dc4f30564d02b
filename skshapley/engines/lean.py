"""A compiler pipeline that compiles kernels sooner. It rests on numba's internals."""

from typing import Any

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
