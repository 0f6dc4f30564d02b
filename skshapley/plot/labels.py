"""The labels of plots and of the report, as plain text: scales, cells, ticks and long names."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from skshapley.utils import wording

# Columns of numbers that are no amounts, and so take no thousands separator.
_CODES = re.compile(r"(?i:zip|post_?(al)?_?code|(^|[^a-z])(id|code|date)($|[^a-z]))|[a-z]I[dD]$")
_MULTIPLES = ((1e12, "tn"), (1e9, "bn"), (1e6, "M"), (1e3, "k"))
_MOST_MEMBERS = 4


def scale(explanation: Any, name: str | None = None) -> str:
    """The scale of the values with the name of what is predicted, such as ``predicted price``."""
    e = explanation
    unit, name = wording.scale_of(e), name or e.target_name
    if not name or e.quantity == "loss" or e.response == "survival":
        return unit
    if re.search(r"(?<!of a )\bprediction\b", unit):
        return unit.replace("prediction", f"predicted {name}", 1)
    if "quantile" in unit:
        return unit.replace("quantile", f"quantile of {name}", 1)
    bare = wording.without_output(unit, e.target)
    return unit if bare == unit else f"{bare} of {name} = {e.target}"


def cell(value: Any, column: Any = "") -> str:
    """A cell as people write it: 215,000, and yet the year 2013."""
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if is_number and 1e4 <= abs(float(value)) < 1e15:
        return f"{value:.0f}" if _CODES.search(str(column)) else f"{value:,.0f}"
    return wording.cell_text(value)


def group(members: Sequence[str], cells: Sequence[Any]) -> str:
    """A group's cells beside the names of their columns; of many, those that are not zero."""
    pairs = list(zip(members, cells, strict=True))
    if len(pairs) <= _MOST_MEMBERS:
        return ", ".join(f"{name} = {cell(value, name)}" for name, value in pairs)
    filled = [(name, value) for name, value in pairs if cell(value) not in ("0", "False")]
    if not filled:
        return "all 0"
    more = len(filled) - _MOST_MEMBERS
    closing = f" and {more:,} more" if more > 0 else ", others 0" * (len(filled) < len(pairs))
    return group(*zip(*filled[:_MOST_MEMBERS], strict=True)) + closing


def number(value: float, largest: float, sign: str = "") -> str:
    """In the form that gives the largest number beside it three digits, or more below 10M."""
    size, suffix = _multiple(largest) if largest >= 1e7 else (1, "")
    decimals = max(0, 2 - int(np.floor(np.log10(largest / size or 1))))
    form = f",.{decimals}f" if decimals < 7 else ".3g"
    return f"{value / size:{sign}z{form}}{suffix}".replace("-", "−")


def _multiple(amount: float) -> tuple[float, str]:
    return next((each for each in _MULTIPLES if each[0] <= amount), (1, ""))


def tick_format(ticks: Any, column: Any = "") -> Callable[[float], str]:
    """One short form for these evenly spaced ticks, such as 1.5M, 200k or 1950."""
    ticks = ticks if len(ticks) else [0]
    largest, step = np.abs(ticks).max(), np.ptp(ticks) / max(1, len(ticks) - 1)
    is_amount = largest >= 1e4 and not _CODES.search(str(column))
    size, suffix = _multiple(min(largest, 20 * step) * is_amount)
    decimals = max(len(f"{tick / size:.9f}".rstrip("0").split(".")[1]) for tick in ticks)
    form = f"{',' * bool(is_amount)}.{decimals}f" if 1e-4 < largest < 1e16 else ".6g"
    return partial(_tick, step, size, form, suffix)


def _tick(step: float, size: float, form: str, suffix: str, value: float) -> str:
    text = f"{value / size:{form}}{suffix}" if abs(value) > 1e-9 * step else "0"
    return text.replace("e-0", "e-").replace("-", "−")


def words(text: str) -> list[str]:
    """Also those of snake_case and CamelCase, each with its ending. ``a = 1`` is one."""
    breaks = r"(?<=[ _/])(?<!= )(?!= )|(?<=[a-z][.-])|(?<=[a-z])(?=[A-Z])"
    return re.split(breaks, " ".join(text.split()))


def wrap(text: str, width: int) -> list[str]:
    """Break a text between its words, and within those that are too long."""
    lines = [""]
    for word in words(text):
        if lines[-1].strip("= …") and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    return [part for line in lines for part in textwrap.wrap(line, max(1, width))] or [""]


def distinct(names: Iterable[Any], width: int = wording.LABEL_WIDTH) -> list[str]:
    """Shortened names. Those that would then look alike keep the part in which they differ."""
    names = [" ".join(str(name).split()) for name in names]
    short, alike = [wording.shorten(name, width) for name in names], defaultdict(list)
    for i, text in enumerate(short):
        alike[text].append(i)
    for places in alike.values():
        if len(twins := {names[i] for i in places}) > 1:
            differ = [len(set(letters)) > 1 for letters in zip_longest(*twins)]
            start = max(0, differ.index(True) - width // 3)
            for i in places:
                tail = "…" * (start > 0) + names[i][start:]
                short[i] = tail if len(tail) <= width else tail[: width - 1] + "…"
    return short


def row(label: Any, width: int = 24) -> str:
    """An index label, shortened."""
    return wording.shorten(wording.row_text(label), width)


def is_dated(index: pd.Index) -> bool:
    return index.inferred_type in ("datetime64", "datetime", "date", "period")
