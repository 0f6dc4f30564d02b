"""The page's terms for one output: what is predicted, in which unit, and by which features."""

import re
from collections import Counter
from collections.abc import Mapping
from string import Formatter
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp, softmax

from skshapley.plot import labels
from skshapley.plot.view import Explained, View
from skshapley.utils.typing import Array

_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹₩]")
_LINKS = {
    "logit": "Log-odds of 0 mean a chance of one in two, and every +0.69 doubles the odds.",
    "log": "On this scale of logarithms every +0.69 means twice as much, and +0.1 about 10% more.",
    "softmax": "A class whose score gains on the others becomes more likely.",
}


class Terms:
    """Words and numbers for a reader, with the user's ``name``, ``unit`` and ``text``.

    Contributions add up on the *scale*. The *subject* is what the reader cares for: the same, or
    the probability or amount behind a link.
    """

    def __init__(self, whole: Explained, output: int, name: Any, unit: Any, text: Any) -> None:
        outputs = whole.output_names
        self.view = view = View(whole, None if outputs is None else outputs[output])
        e, self.text = view.explanation, text
        self.name, self.scale = name or e.target_name, labels.scale(e, name)
        self.names = _feature_names(view.names, text or {})
        self.unit = (
            ("", "") if not unit else (unit, "") if _CURRENCY.fullmatch(unit) else ("", f" {unit}")
        )
        self.link = None if view.is_loss or e.link not in _LINKS else e.link
        self.note = _LINKS.get(self.link or "", "")
        self.levels, self.subject = np.array([e.base_values, e.predictions]), self.scale
        self.is_percent = bool(
            re.match("(survival )?probability|chance", self.scale)
            and np.abs(self.levels).max() < 1.01
        )
        self.order = e.predictions  # like the subject, but with no ties where that rounds to 1
        self.factor, self.amounts, self.totals = 1, self.unit, self.unit
        if view.is_loss:
            self.scale = self.subject = self.scale.split(" of the ")[0]
            self.is_percent = False
        elif self.is_percent:
            self.factor, self.amounts, self.totals = 100, ("", " pts"), ("", "%")
            self.scale = f"{self.scale}, in percentage points"
        elif self.link == "log":
            self.levels = np.exp(self.levels)
            self.subject = _behind_link(r"log (of the )?", "", self.scale, "prediction")
        elif self.link == "logit":
            self.levels, self.is_percent = expit(self.levels), True
        elif self.link == "softmax" and outputs is not None and whole.target is None:
            others = logsumexp(np.delete(whole.predictions, output, axis=1), axis=1)
            self.order = e.predictions - others
            self.levels = softmax([whole.base_values, whole.predictions], axis=2)[..., output]
            self.is_percent = True
        elif not re.match("predict|score|log-odds", self.scale):  # a unit of the user's own
            self.subject = f"predicted {self.name}" if self.name else "prediction"
            self.subject = self.subject if e.target is None else "score"
        if self.link and self.is_percent:
            self.subject = _behind_link(
                "log-odds|(raw )?score", "probability", self.scale, "probability"
            )
        if self.link or view.is_loss:
            self.amounts = self.totals = "", ""
        elif unit and self.factor == 1:
            self.scale += f", in {unit}"

    def amount(self, value: float, largest: float, sign: str = "") -> str:
        """A contribution, with the decimals that suit the largest."""
        text = labels.number(self.factor * value, self.factor * largest, sign)
        return with_unit(text, self.amounts)

    def plain(self, levels: Array) -> list[str]:
        """Some of ``levels``, as the subject is usually written."""
        if self.is_percent:
            return list(map(percent, levels.tolist()))
        if self.view.is_loss:  # which spans orders of magnitude
            return [labels.number(level, abs(level)) for level in levels.tolist()]
        typical = np.median(np.abs(self.levels[1]))
        largest = min(typical, 10 * np.ptp(self.levels[1]) or typical)
        return [with_unit(labels.number(level, largest), self.unit) for level in levels.tolist()]


def _behind_link(start: str, replacement: str, scale: str, otherwise: str) -> str:
    found = re.match(start, scale)
    return replacement + scale[found.end() :] if found else otherwise


def with_unit(number: str, unit: tuple[str, str]) -> str:
    digits = number.lstrip("+−")
    return f"{number[: -len(digits)]}{unit[0]}{digits}{unit[1]}"


def percent(share: float) -> str:
    """Never rounded to none or all."""
    if 0 < share < 1e-5 or 0.9995 <= share < 1:
        return "<0.001%" if share < 0.5 else ">99.9%"
    return f"{100 * share:z{'.2g' if abs(share) < 0.01 else '.1f'}}%".replace("-", "−")


def _feature_names(names: list[str], text: Mapping[Any, str]) -> list[str]:
    """The user's wording without the cell of any one row, as in "Income of …"."""
    worded = {}
    for name, template in text.items():
        parts = Formatter().parse(template)
        words = "".join(literal + "…" * (field is not None) for literal, field, _, _ in parts)
        words = re.sub(r"\s*([:=]\s*\W?…\W?|\(\W?…\W?\))\s*$", "", words)
        worded[str(name)] = words if re.search(r"\w", words) else str(name)
    uses = Counter(worded.get(name, name) for name in names)
    shown = (worded.get(name, name) for name in names)
    return [
        a if uses[a] == 1 or a == b else f"{a} ({b})" for a, b in zip(shown, names, strict=True)
    ]
