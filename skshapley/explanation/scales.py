"""The same explanation in other units: any linear scale, scorecard points, and factors."""

from __future__ import annotations

from dataclasses import replace
from math import isclose
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from skshapley.explanation.axes import CONTRIBUTIONS, ERRORS, LEVELS, arrays, by_output
from skshapley.tables.pandas_frame import detached_index
from skshapley.tables.players import output_feature_names
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

E = TypeVar("E", bound="Explanation")


def multiple_of(explanation: Explanation) -> tuple[str, float, float]:
    """The unit before any arithmetic, the factor on it, and the sum of the terms' weights."""
    return explanation._multiple or (explanation.unit, 1.0, 1.0)


def as_multiple(unit: str, factor: float, weight: float) -> dict[str, Any]:
    """The fields that say so. Weights that sum to 1 make a mean, which has its terms' unit."""
    if isclose(weight, 1):
        return {"unit": unit, "_multiple": None}
    return {"unit": _times(factor, unit), "_multiple": (unit, factor, weight)}


def _times(factor: float, unit: str) -> str:
    return unit if isclose(factor, 1) else f"{factor:g} × {unit}"


def multiply(explanation: E, factor: float) -> E:
    """``factor * explanation``."""
    (unit, earlier, weight), factor = multiple_of(explanation), _finite(factor, "factor")
    scaled = rescale(explanation, factor, 0, None)
    return replace(scaled, **as_multiple(unit, factor * earlier, factor * weight))


def rescale(explanation: E, factor: float, offset: float, unit: str | None) -> E:
    e, factor, offset = explanation, _finite(factor, "factor"), _finite(offset, "offset")
    if unit is not None and not (isinstance(unit, str) and unit):
        raise ValueError(f"unit must be text, such as 'dollars'; got {unit!r}.")
    changes: dict[str, Any] = {name: factor * a for name, a in arrays(e, CONTRIBUTIONS).items()}
    changes |= {name: factor * a + offset for name, a in arrays(e, LEVELS).items()}
    changes |= {name: abs(factor) * a for name, a in arrays(e, ERRORS).items()}
    plus = f" {'+' if offset > 0 else '−'} {abs(offset):g}" if offset else ""
    link = e.link if (factor, offset) == (1, 0) else None
    unit = unit or _times(factor, e.unit) + plus
    return replace(e, link=link, unit=unit, _multiple=None, **changes)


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
    return pd.DataFrame(
        np.exp(logs).reshape(len(e), len(columns)), detached_index(e.index), columns
    )


def _unused(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _require_link(explanation: Explanation, links: tuple[str, ...], need: str) -> None:
    e = explanation
    if e.link not in links:
        raise ValueError(
            f"{need}, but these values are on the scale {e.unit!r}, with link={e.link!r}. "
            "Explain response='log_odds', or response='raw' of a model with a "
            f"{' or '.join(links)} link, and convert before any rescaling."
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
