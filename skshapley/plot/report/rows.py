"""The rows that a reader can look up, as the data that report.js reads."""

import json
from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from skshapley.plot.view import Explained
from skshapley.utils import wording
from skshapley.utils.typing import Array
from skshapley.utils.wording import Z_95

_MOST_STEPS = 10
_MOST_REASONS = 4
_LONGEST_CELL = 80


def rows_as_json(parts: list[Explained], n_rows: int, text: Any) -> str:
    """The first rows of each output's explanation, safe to stand inside a script element."""
    first = parts[0]
    # Each distinct text is stored once, and referred to by its number.
    texts: dict[str, int] = defaultdict(count().__next__)
    outputs = [_output(part[:n_rows], text, texts) for part in parts]
    n_others = max(0, len(first.feature_names) - _MOST_STEPS) + len(first.omitted_features or ())
    data = {
        "labels": [wording.row_text(label) for label in first.index[:n_rows]],
        "texts": list(texts),
        "total": wording.total_name(first),
        "others": wording.other_features(n_others) if n_others else None,
        "outputs": outputs,
    }
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _output(e: Explained, text: Any, texts: dict[str, int]) -> dict[str, Any]:
    gap = e._unattributed()
    margins = np.zeros(e.values.shape) if e.std_errors is None else Z_95 * e.std_errors

    def entries(most: int, sign: str | None, templates: Any) -> list[list[Any]]:
        """For each row, a list of [text, value, margin, whether its place is in doubt]."""
        top = e.top(most, sign, text=templates)
        listed = (
            np.sign(e.values) == (1 if sign == "positive" else -1) if sign else e.values < np.inf
        )
        rows = np.arange(len(e)).repeat(np.minimum(most, listed.sum(axis=1)))
        features = pd.Index(e.feature_names).get_indexer(top["feature"])
        values, certain = e.values[rows, features], top["certain"].to_numpy(dtype=bool)
        cells = {j: e.feature_data(j).to_numpy(dtype=object) for j in set(features.tolist())}
        worded = set(map(str, templates))
        phrases = [
            reason if name in worded else f"{name} = {_cell(cells[j][row])}"
            for name, reason, j, row in zip(
                top["feature"], top["reason"], features, rows, strict=True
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
        "scale": wording.scale_of(e),
        "link": e.link,
        "base": _rounded(e.base_values, 13),
        "end": _rounded(e.predictions, 13),
        "gap": None if gap is None else _rounded(gap, 6),
        "steps": entries(_MOST_STEPS, None, {}),
        "raising": entries(_MOST_REASONS, "positive", text or {}),
        "lowering": entries(_MOST_REASONS, "negative", text or {}),
    }


def _cell(cell: Any) -> str:
    text = wording.cell_text(cell)
    return text if len(text) <= _LONGEST_CELL else wording.shorten(text, _LONGEST_CELL)


def _rounded(values: Array, digits: int) -> list[float | None]:
    """JSON has no NaN or infinity."""
    finite = np.isfinite(values).tolist()
    return [
        float(f"{v:.{digits}g}") if ok else None
        for v, ok in zip(values.tolist(), finite, strict=True)
    ]
