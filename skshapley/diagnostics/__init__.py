"""Why a model errs, why its output moved, and what another model does differently."""

from skshapley.diagnostics.comparison import compare_models
from skshapley.diagnostics.difference import Difference, explain_difference
from skshapley.diagnostics.sage import SAGE

__all__ = ["SAGE", "Difference", "compare_models", "explain_difference"]
