"""The same explanation in other units: any linear scale, scorecard points, and factors."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from skshapley.explanation.axes import CONTRIBUTIONS, ERRORS, LEVELS, arrays, by_output
from skshapley.tables.players import output_feature_names
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number
from skshapley.utils.wording import scale_of

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

E = TypeVar("E", bound="Explanation")


def multiply(explanation: E, factor: float, offset: float = 0.0) -> E:
    """The explanation of ``factor * output + offset``, in the same unit."""
    e, factor, offset = explanation, _finite(factor, "factor"), _finite(offset, "offset")
    changes: dict[str, Any] = {name: factor * a for name, a in arrays(e, CONTRIBUTIONS).items()}
    changes |= {name: factor * a + offset for name, a in arrays(e, LEVELS).items()}
    changes |= {name: abs(factor) * a for name, a in arrays(e, ERRORS).items()}
    if (factor, offset) != (1, 0):
        changes |= {"link": None, "unit": scale_of(e)}
    return replace(e, **changes)


def rescale(explanation: E, factor: float, offset: float, unit: str | None) -> E:
    scaled = multiply(explanation, factor, offset)
    if unit is not None and not (isinstance(unit, str) and unit):
        raise ValueError(f"unit must be text, such as 'dollars'; got {unit!r}.")
    if unit is None and (factor, offset) != (1, 0):
        times = "" if factor == 1 else f"{factor:g} × "
        plus = f" {'+' if offset > 0 else '−'} {abs(offset):g}" if offset else ""
        unit = f"{times}{scale_of(explanation)}{plus}"
    return replace(scaled, unit=unit or scaled.unit)


def to_points(explanation: E, pdo: float, points: float, odds: float) -> E:
    _require_link(explanation, ("logit",), "to_points needs log-odds")
    per_log_odds = check_number(pdo, "pdo") / np.log(2)
    offset = _finite(points, "points") - per_log_odds * np.log(check_number(odds, "odds"))
    return rescale(explanation, -per_log_odds, offset, "points")


def to_factors(explanation: Explanation) -> pd.DataFrame:
    _require_link(explanation, ("log", "logit"), "to_factors needs logarithms or log-odds")
    e = explanation.without_interactions()
    names, terms = list(e.feature_names), [by_output(e, e.values)]
    for name, term in [("other features", e.omitted_values), ("not attributed", unattributed(e))]:
        if term is not None:
            names.append(_unused(name, names))
            terms.append(by_output(e, term)[:, None])
    logs = np.concatenate([by_output(e, e.base_values)[:, None], *terms], axis=1)
    columns = output_feature_names([_unused("base", names), *names], e.output_names)
    return pd.DataFrame(np.exp(logs).reshape(len(e), len(columns)), e.index, columns)


def _unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _require_link(explanation: Explanation, links: tuple[str, ...], need: str) -> None:
    e = explanation
    is_stored_log_odds = e.unit is None and e.response == "log_odds" and e.quantity != "loss"
    link = e.link or ("logit" if is_stored_log_odds else None)
    if link not in links:
        raise ValueError(
            f"{need}, but these values are on the scale {scale_of(e)!r}, with link={link!r}. "
            "Explain response='log_odds', or response='raw' of a model with a "
            f"{' or '.join(links)} link, and convert before any rescaling or arithmetic."
        )


def _finite(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")
    return float(value)


def unattributed(explanation: Explanation) -> Array | None:
    """What a method leaves over of each prediction, as local ones do; None if only rounding."""
    e = explanation.without_interactions()
    omitted = 0 if e.omitted_values is None else e.omitted_values
    gap = e.predictions - e.base_values - e.values.sum(axis=1) - omitted
    largest = np.maximum(np.abs(e.values).max(axis=1), np.abs(omitted))
    rounding = 1e-3 * largest + 1e-6 * np.abs(e.predictions) + 1e-12
    return gap if (np.abs(gap) > rounding).any() else None
