"""Scales, numbers and cells in a reader's words, as plain text for tables, plots and pages."""

import re
from typing import Any

import numpy as np
import pandas as pd

Z_95 = 1.96  # the standard errors on each side of what is called a 95 % interval
LABEL_WIDTH = 36
QUANTILE = "predicted quantile"  # the unit of outputs that are named by their levels

_SCALES = {
    "raw": "raw score",
    "probability": "probability",
    "log_odds": "log-odds",
    "predict": "prediction",
}


def of_output(unit: str, output: Any, link: str | None = None) -> str:
    """A unit tied to one class or output, such as ``probability of bad``."""
    if isinstance(output, str):
        return f"{unit} {'for' if unit.endswith('points') else 'of'} {output}"
    if unit.endswith(QUANTILE):
        return f"{unit} for level {output}"
    if unit.endswith("survival probability"):
        return f"{unit} at time {output:g}"
    if link in ("logit", "softmax") or re.search("probability|odds|chance", unit):
        return f"{unit} of class {output}"
    return f"{unit} of output {output}" if "prediction" in unit else f"{unit} for label {output}"


def without_output(unit: str, output: Any) -> str:
    """The unit alone, however its output was worded."""
    label = re.escape(str(output))
    return re.sub(
        rf" ((of|for) (class |level |output |label |cluster )?{label}|at time \S+)$", "", unit
    )


def scale_of_response(response: str, target: Any = None) -> str:
    """The best that can be said of a scale without its unit."""
    if target is None:
        return _SCALES.get(response, response)
    return of_output("score" if response == "raw" else _SCALES.get(response, response), target)


def scale_of(explanation: Any) -> str:
    """The unit of an explanation, also of one that does not state it."""
    return explanation.unit or scale_of_response(explanation.response, explanation.target)


def value_name(explanation: Any) -> str:
    """What one value is called, such as ``Owen value``."""
    quantity = explanation.quantity
    return "contribution to the loss" if quantity == "loss" else f"{quantity} value"


def total_name(explanation: Any) -> str:
    """What the base value and the values add up to."""
    return "loss" if explanation.quantity == "loss" else "prediction"


def sentence(text: str) -> str:
    """With a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def other_features(number: int) -> str:
    return "1 other feature" if number == 1 else f"sum of {number:,} other features"


def shorten(text: Any, width: int = LABEL_WIDTH) -> str:
    """One line of at most ``width`` characters. The middle goes, since ends tell names apart."""
    line = " ".join(str(text).split())
    if len(line) <= width:
        return line
    tail = (width - 1) // 2
    return f"{line[: width - 1 - tail]}…{line[-tail:]}"


def cell_text(cell: Any) -> str:
    """A cell of the user's data, or a group's tuple of cells, as short plain text."""
    if isinstance(cell, tuple):
        return ", ".join(map(cell_text, cell))
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return "missing"
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if 1000 <= abs(float(cell)) < 1e9 else f"{cell:.4g}"
    if isinstance(cell, pd.Timestamp):
        return cell.strftime("%Y-%m-%d %H:%M").removesuffix(" 00:00")
    return str(cell)


def row_text(name: Any) -> str:
    """An index label, in full."""
    if isinstance(name, tuple):
        return ", ".join(map(row_text, name))
    return str(name).removesuffix(" 00:00:00" if isinstance(name, pd.Timestamp) else "")
