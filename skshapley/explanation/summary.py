"""The short text and HTML forms of an explanation."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from skshapley.utils.wording import count, shorten, value_name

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
