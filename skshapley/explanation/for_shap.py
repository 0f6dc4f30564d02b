"""An explanation in the form that the plots of the shap package take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skshapley.tables.cohorts import categories
from skshapley.utils.typing import Array
from skshapley.utils.validation import require
from skshapley.utils.wording import cell_text

if TYPE_CHECKING:
    from skshapley.explanation import Explanation


def to_shap(explanation: Explanation) -> Any:
    """shap computes with ``data``, which must be numbers, and shows ``display_data``."""
    shap = require("shap", extra="shap", needed_by="to_shap")
    e = explanation
    numbers, shown = zip(
        *(_both_forms(e.feature_data(j)) for j in range(len(e.feature_names))), strict=True
    )
    has_text = any(column.dtype == object for column in shown)
    return shap.Explanation(
        e.values.copy(),
        base_values=e.base_values.copy(),
        data=np.column_stack(numbers),
        display_data=np.column_stack(shown) if has_text else None,
        feature_names=list(e.feature_names),
        output_names=None if e.output_names is None else [str(name) for name in e.output_names],
    )


def _both_forms(column: pd.Series) -> tuple[Array, Array]:
    column = column.infer_objects()
    if column.dtype.kind in "fiub":
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
        return numbers, numbers
    codes, levels = categories(column)
    texts = np.array([cell_text(level) for level in levels], dtype=object)
    return codes.astype(np.float64), texts[codes]
