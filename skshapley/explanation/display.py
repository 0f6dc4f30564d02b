"""An explanation as short text, as HTML, and in the form that shap's plots take."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skshapley.tables.cohorts import categories
from skshapley.utils.typing import Array
from skshapley.utils.validation import require
from skshapley.utils.wording import cell_text, count, shorten, value_name

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

_FEATURES_SHOWN = 5


def as_text(explanation: Explanation) -> str:
    """A heading, and the most important features."""
    heading, rows = _describe(explanation)
    width = max((len(name) for name, _ in rows), default=0)
    lines = [f"  {name:<{width}}  {number}".rstrip() for name, number in rows]
    return "\n".join([heading, *lines])


def as_html(explanation: Explanation) -> str:
    """The same as a table. Its classes keep MathJax from reading dollar signs."""
    heading, rows = _describe(explanation)
    cells = (
        f'<tr><{tag} style="text-align: left">{escape(name)}</{tag}><{tag}>{number}</{tag}></tr>'
        for tag, (name, number) in zip(["th"] + ["td"] * len(rows), rows, strict=False)
    )
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(heading)}</p>'
        f"<table>{''.join(cells)}</table></div>"
    )


def _describe(explanation: Explanation) -> tuple[str, list[tuple[str, str]]]:
    sizes = [count(len(explanation), "row"), count(len(explanation.feature_names), "feature")]
    if explanation.output_names is not None:
        sizes.append(count(len(explanation.output_names), "output"))
    facts = [" × ".join(sizes), shorten(explanation.unit, 60)]
    if explanation.quantity != "Shapley":
        facts.append(value_name(explanation))
    if explanation.has_interactions:
        facts.append("with interactions")
    if explanation.std_errors is None:
        facts.append("error unknown")
    elif explanation.std_errors.any():
        facts.append(f"standard errors up to {explanation.std_errors.max():.2g}")
    else:
        facts.append("no sampling error")
    heading = f"Explanation({', '.join(facts)})"
    if not len(explanation):
        return heading, []

    importance = explanation.importance().to_numpy()
    order = np.argsort(-importance, kind="stable")
    rows = [("feature", "mean |value|")] + [
        (shorten(explanation.feature_names[j], 60), f"{importance[j]:.3g}")
        for j in order[:_FEATURES_SHOWN]
    ]
    if len(order) > _FEATURES_SHOWN:
        rows.append((f"and {len(order) - _FEATURES_SHOWN} more", ""))
    return heading, rows


# An explanation in the form that the plots of the shap package take.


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
