"""Preprocessing in front of a model, and the players behind each of its output columns.

``structure`` takes composite steps apart, ``known`` (scikit-learn's steps) and ``symbolic`` (the
user's code) prove which inputs each output of a plain step reads, and ``tracing`` chains those
proofs. What is left is tested: ``probing`` tries the ``hybrids`` of two rows, and ``batches`` rows
alone. ``mapping`` puts it all together.
"""

from skshapley.models.pipeline.mapping import (
    ColumnMapper,
    MapOptions,
    Preprocessing,
    read_preprocessing,
    sample_rows,
)

__all__ = ["ColumnMapper", "MapOptions", "Preprocessing", "read_preprocessing", "sample_rows"]
