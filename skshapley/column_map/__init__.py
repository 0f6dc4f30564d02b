"""Preprocessing in front of a model, and the players behind each of its output columns.

``stock_steps`` (scikit-learn's steps) and ``symbolic`` (the user's code) prove which inputs each
output of a plain step reads, and ``tracing`` chains those proofs. What is left is tested:
``probing`` tries hybrids of two rows, and ``batches`` rows alone. ``mapper`` puts it all together,
with ``declarations`` and stand-ins for ``imputers``, into a map of ``mapping``.
"""

from skshapley.column_map.mapper import ColumnMapper, read_preprocessing, sample_rows
from skshapley.column_map.mapping import MapOptions, Preprocessing

__all__ = ["ColumnMapper", "MapOptions", "Preprocessing", "read_preprocessing", "sample_rows"]
