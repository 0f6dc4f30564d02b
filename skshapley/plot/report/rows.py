"""The rows that a reader can look up, as the data that report.js reads."""

import json
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.plot.report.terms import Terms, percent, with_unit
from skshapley.plot.view import Explained
from skshapley.utils import wording
from skshapley.utils.typing import Array

_MOST_STEPS = 10
_MOST_REASONS = 4


def extreme_rows(parts: list[Terms], most: int | None) -> Array:
    """Positions, in order, taken in turn from the top and the bottom of every output."""
    orders = np.array([np.argsort(-terms.order, kind="stable") for terms in parts])
    return np.sort(pd.unique(np.vstack([orders, orders[:, ::-1]]).T.ravel())[:most])


def rows_as_json(parts: list[Terms], rows: Array) -> str:
    """These rows of each output's explanation, safe to stand inside a script element."""
    first, e = parts[0], parts[0].view.explanation
    # Each distinct text is stored once, and referred to by its number.
    texts: dict[str, int] = defaultdict(count().__next__)
    outputs = [_output(terms, rows, texts) for terms in parts]
    data = {
        "labels": [wording.row_text(label) for label in e.index[rows]],
        "texts": list(texts),
        "total": first.view.total_name,
        "nRows": len(e),
        "nFeatures": len(e.feature_names) + len(e.omitted_features or ()),
        "mostSteps": _MOST_STEPS,
        "mostReasons": _MOST_REASONS,
        "outcomes": _outcomes(e, rows, first.unit),
        "outputs": outputs,
    }
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _output(terms: Terms, rows: Array, texts: dict[str, int]) -> dict[str, Any]:
    e, factor = terms.view.explanation[rows], terms.factor
    gap, (base, end) = e._unattributed(), terms.levels
    rest = np.take_along_axis(e.values, np.argsort(-np.abs(e.values))[:, _MOST_STEPS:], axis=1)
    rest = rest if e.omitted_values is None else np.c_[rest, e.omitted_values]
    return {
        "subject": terms.subject,
        "scale": terms.scale,
        "isLinked": terms.link is not None and terms.subject != terms.scale,
        "amounts": terms.amounts,
        "totals": terms.totals,
        "base": _rounded(factor * e.base_values, 13),
        "end": _rounded(factor * e.predictions, 13),
        "plainBase": [texts[text] for text in terms.plain(base[rows])],
        "plainEnd": [texts[text] for text in terms.plain(end[rows])],
        "rank": (1 + np.searchsorted(np.sort(-terms.order), -terms.order[rows])).tolist(),
        "gap": None if gap is None else _rounded(factor * gap, 6),
        "restUp": _rounded(factor * rest.clip(min=0).sum(axis=1), 7),
        "restDown": _rounded(factor * rest.clip(max=0).sum(axis=1), 7),
        "steps": _steps(terms, e, texts),
    }


def _steps(terms: Terms, e: Explained, texts: dict[str, int]) -> list[list[Any]]:
    """For each row, [text, value, margin] of its largest steps and its reasons, largest first."""
    reasons: dict[int, str] = {}
    for most, sign, listed in [
        (_MOST_STEPS, None, np.ones(e.values.shape, dtype=bool)),
        (_MOST_REASONS, "positive", e.values > 0),
        (_MOST_REASONS, "negative", e.values < 0),
    ]:
        top = e.top(most, sign, text=terms.text)
        rows = np.arange(len(e)).repeat(np.minimum(most, listed.sum(axis=1)))
        places = rows * len(e.feature_names) + pd.Index(e.feature_names).get_indexer(top["feature"])
        reasons.update(zip(places.tolist(), top["reason"].tolist(), strict=True))
    rows, features = np.divmod(list(reasons), len(e.feature_names))
    phrases, worded = (
        np.array(list(reasons.values()), dtype="O"),
        set(map(str, terms.text or ())),
    )
    for j in np.unique(features):
        if (name := e.feature_names[j]) not in worded:
            cells = e.feature_data(j).iloc[rows[own := features == j]]
            phrases[own] = [name + suffix for suffix in terms.view.suffixes(j, cells)]
    values = terms.factor * e.values[rows, features]
    errors = 0 * values if e.std_errors is None else terms.factor * e.std_errors[rows, features]
    amounts, margins = _rounded(values, 6), _rounded(wording.Z_95 * errors, 3)
    found: list[list[Any]] = [[] for _ in range(len(e))]
    for i in np.argsort(-np.abs(values), kind="stable").tolist():
        found[rows[i]].append([texts[phrases[i]], amounts[i], margins[i]][: 2 + bool(margins[i])])
    return found


def _outcomes(e: Explained, rows: Array, unit: tuple[str, str]) -> list[dict[str, Any]]:
    """For a loss, the columns that say what was true and what the model made of it."""
    columns, is_classes = [], e.y_proba is not None

    def text(cell: Any) -> str:
        if isinstance(cell, list):
            return ", ".join(map(text, cell))
        is_amount = not is_classes and isinstance(cell, int | float)
        return with_unit(labels.cell(cell).replace("-", "−"), unit) if is_amount else str(cell)

    for title, cells, write in [
        ("True", e.y_true, text),
        ("Most likely" if is_classes else "Predicted", e.y_pred, text),
        ("Probability given to the truth", e.y_proba, percent),
    ]:
        if cells is not None:
            is_numbers = cells.ndim == 1 and cells.dtype.kind in "fiu"
            texts = list(map(write, cells[rows].tolist()))
            order = pd.factorize(cells[rows] if is_numbers else np.array(texts), sort=True)[0]
            columns.append({"title": title, "texts": texts, "order": order.tolist()})
    return columns


def _rounded(values: Array, digits: int) -> list[float | None]:
    """JSON has no NaN or infinity."""
    finite = np.isfinite(values).tolist()
    return [
        float(f"{v:.{digits}g}") if ok else None
        for v, ok in zip(values.tolist(), finite, strict=True)
    ]
