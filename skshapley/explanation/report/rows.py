"""The rows that a reader can look up, as the data that report.js reads."""

from __future__ import annotations

import json
from collections import defaultdict
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from skshapley.explanation.cells import cells_at
from skshapley.explanation.reasons import fill, rank_reasons, read_templates
from skshapley.plot import style, words
from skshapley.plot.view import Z_95, unattributed
from skshapley.utils.typing import Array

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

_MOST_STEPS = 10
_MOST_REASONS = 4
_LONGEST_CELL = 80


def rows_as_json(parts: list[Explanation], n_rows: int, text: Any) -> str:
    """The first rows of each output's explanation, safe to stand inside a script element."""
    first = parts[0]
    templates = read_templates(first, text)
    # Each distinct text is stored once, and referred to by its number.
    texts: dict[str, int] = defaultdict(count().__next__)
    outputs = [_output(part[:n_rows], templates, texts) for part in parts]
    n_others = max(0, len(first.feature_names) - _MOST_STEPS) + len(first.omitted_features or ())
    data = {
        "labels": [style.row_text(label) for label in first.index[:n_rows]],
        "texts": list(texts),
        "total": words.total_name(first),
        "others": words.other_features(n_others) if n_others else None,
        "outputs": outputs,
    }
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _output(e: Explanation, templates: dict[str, str], texts: dict[str, int]) -> dict[str, Any]:
    gap = unattributed(e)
    margins = np.zeros(e.shape) if e.std_errors is None else Z_95 * e.std_errors

    def entries(most: int, sign: str | None, wording: dict[str, str]) -> list[list[Any]]:
        """For each row, a list of [text, value, margin, whether its place is in doubt]."""
        rows, _, _, features, certain = rank_reasons(e, most, sign)
        names = np.array(e.feature_names, dtype=object)[features]
        cells, values = (
            cells_at(e.data, e.feature_columns, rows, features),
            e.values[rows, features],
        )
        phrases = [
            phrase if name in wording else f"{name} = {_cell(cell)}"
            for name, cell, phrase in zip(
                names, cells, fill(wording, names, cells, values), strict=True
            )
        ]
        doubts = (~certain & (margins.max(axis=1) > 0)[rows]).astype(int).tolist()
        numbers = _rounded(values, 6), _rounded(margins[rows, features], 2)
        found: list[list[Any]] = [[] for _ in range(len(e))]
        for row, phrase, *entry in zip(rows.tolist(), phrases, *numbers, doubts, strict=True):
            found[row].append(
                [texts[phrase], *entry] if entry[1] or entry[2] else [texts[phrase], entry[0]]
            )
        return found

    return {
        "scale": words.scale_of(e),
        "link": e.link,
        "base": _rounded(e.base_values, 13),
        "end": _rounded(e.predictions, 13),
        "gap": None if gap is None else _rounded(gap, 6),
        "steps": entries(_MOST_STEPS, None, {}),
        "raising": entries(_MOST_REASONS, "positive", templates),
        "lowering": entries(_MOST_REASONS, "negative", templates),
    }


def _cell(cell: Any) -> str:
    text = style.cell_text(cell)
    return text if len(text) <= _LONGEST_CELL else style.shorten(text, _LONGEST_CELL)


def _rounded(values: Array, digits: int) -> list[float | None]:
    """JSON has no NaN or infinity."""
    finite = np.isfinite(values).tolist()
    return [
        float(f"{v:.{digits}g}") if ok else None
        for v, ok in zip(values.tolist(), finite, strict=True)
    ]
