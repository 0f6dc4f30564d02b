"""What the values are and which scale they have, in a reader's words and as plain text."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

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
    if link in ("logit", "softmax") or re.search("probability|odds|chance", unit):
        return f"{unit} of class {output}"
    return f"{unit} of output {output}" if "prediction" in unit else f"{unit} for label {output}"


def without_output(unit: str, output: Any) -> str:
    """The unit alone, however its output was worded."""
    return re.sub(
        rf" (of|for) (class |output |label |cluster )?{re.escape(str(output))}$", "", unit
    )


def scale_of_response(response: str, target: Any = None) -> str:
    """The best that can be said of a scale without its unit."""
    if target is None:
        return _SCALES.get(response, response)
    return of_output("score" if response == "raw" else _SCALES.get(response, response), target)


def scale_of(explanation: Explanation) -> str:
    """The unit of an explanation, also of one that does not state it."""
    return explanation.unit or scale_of_response(explanation.response, explanation.target)


def value_name(explanation: Explanation) -> str:
    """What one value is called, such as ``Owen value``."""
    quantity = explanation.quantity
    return "contribution to the loss" if quantity == "loss" else f"{quantity} value"


def total_name(explanation: Explanation) -> str:
    """What the base value and the values add up to."""
    return "loss" if explanation.quantity == "loss" else "prediction"


def sentence(text: str) -> str:
    """With a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def other_features(number: int) -> str:
    return "1 other feature" if number == 1 else f"sum of {number:,} other features"
