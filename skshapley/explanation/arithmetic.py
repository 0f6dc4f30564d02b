"""Arithmetic on explanations: other units, sums, differences and joins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isclose
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.explanation.arrays import (
    CONTRIBUTIONS,
    ERRORS,
    LEVELS,
    OUTCOMES,
    PER_ROW,
    arrays,
    by_output,
    columns_of,
    same_cells,
    stack_rows,
    table_of,
)
from skshapley.tables.pandas_frame import detached_index
from skshapley.tables.players import output_feature_names
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, listing
from skshapley.utils.wording import QUANTILE, without_output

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


# Adding, subtracting and joining explanations, and refusing those that do not belong together.


if TYPE_CHECKING:
    from skshapley.explanation import Explanation


def add(left: E, right: Explanation, sign: int) -> E:
    """``left + sign * right``."""
    terms = [replace(e, unit=multiple_of(e)[0]) for e in (left, right)]
    unit, target = terms[0].unit, left.target
    if target != right.target and all(without_output(e.unit, e.target) == QUANTILE for e in terms):
        terms = [replace(e, unit=QUANTILE, target=None) for e in terms]
        unit = QUANTILE if sign > 0 else f"width from quantile {right.target} to {target}"
        target = None
    problem = _difference_in_kind(*terms) or _difference_in_rows(left, right)
    if problem:
        raise ValueError(f"Cannot {'add' if sign > 0 else 'subtract'} explanations of {problem}")
    changes: dict[str, Any] = {
        name: array + sign * getattr(right, name)
        for name, array in arrays(left, (*CONTRIBUTIONS, *LEVELS)).items()
    }
    (_, factor, weight), (_, other_factor, other_weight) = multiple_of(left), multiple_of(right)
    weight += sign * other_weight
    factor = factor if abs(factor) == abs(other_factor) else weight or factor
    changes |= dict.fromkeys(OUTCOMES)
    has_same_folds = np.array_equal(np.asarray(left.folds), np.asarray(right.folds))
    return replace(
        left,
        **changes,
        std_errors=_errors_of_sum(left.std_errors, right.std_errors),
        shapley_std_errors=_errors_of_sum(*(_shapley_errors(e) for e in (left, right))),
        n_evaluations=left.n_evaluations + right.n_evaluations,
        folds=left.folds if has_same_folds else None,
        **as_multiple(unit, factor, weight),
        target=target,
        # Logarithms add up to that of a product. No other link survives a sum.
        link="log" if left.link == right.link == "log" else None,
        **{name: _shared([left, right], name) for name in ("background", "target_name")},
    )


def _shapley_errors(explanation: Explanation) -> Array | None:
    return explanation.without_interactions().std_errors if explanation.has_interactions else None


def _errors_of_sum(left: Array | None, right: Array | None) -> Array | None:
    """Two samplers may share their random numbers, so their errors cannot be combined."""
    if left is None or right is None or ((left > 0) & (right > 0)).any():
        return None
    return left + right


def concat(kind: type[E], parts: Iterable[E]) -> E:
    """The rows of explanations of one kind, end to end."""
    parts = list(parts)
    if not parts:
        raise ValueError("There is nothing to concatenate. Pass at least one explanation.")
    for place, part in enumerate(parts):
        if not isinstance(part, kind):
            raise TypeError(f"Part {place} is a {type(part).__name__}. Pass Explanation objects.")
        if problem := _difference_in_kind(parts[0], part) or _difference_in_groups(parts[0], part):
            raise ValueError(f"Cannot concatenate parts 0 and {place}, which have {problem}")
    filled = [part for part in parts if len(part)] or parts[:1]
    joined: dict[str, Any] = {
        name: _shared(filled, name) for name in ("link", "background", "target_name")
    }
    for name in PER_ROW:
        pieces = [getattr(part, name) for part in filled]
        joined[name] = None if any(piece is None for piece in pieces) else np.concatenate(pieces)
    data, joined["positions"] = stack_rows([part.data for part in filled]), None
    if any(part.positions is not None for part in filled):  # whole batches are numbered anew
        index = filled[0].index.append([part.index for part in filled[1:]])
        if any(isinstance(part.data, pd.DataFrame) and part.positions is None for part in filled):
            data = data.set_axis(index)
        else:
            joined["positions"] = index.to_numpy()
    return replace(filled[0], data=data, **joined)


def _shared(parts: Sequence[Explanation], name: str) -> Any:
    found = {getattr(part, name) for part in parts}
    return found.pop() if len(found) == 1 else None


def _difference_in_kind(a: Explanation, b: Explanation) -> str | None:
    """What keeps the values of two explanations from meaning the same, and the way out."""
    if a.feature_names != b.feature_names:
        if lone := sorted(set(a.feature_names) ^ set(b.feature_names)):
            return (
                f"different features: only one has {listing(lone)}. Explain the same columns with "
                "the same feature_groups."
            )
        return "features in different orders. Reorder one, as in b[a.feature_names]."
    if bool(a.omitted_features) != bool(b.omitted_features):
        return "different features: only one has left some out. Choose the same ones from both."
    if a.has_interactions != b.has_interactions:
        return "different shapes: only one has interactions. Call without_interactions() on it."
    if (a.output_names, a.target) != (b.output_names, b.target):
        outputs = [listing(e.output_names or [e.target]) for e in (a, b)]
        return (
            f"different outputs: {outputs[0]} against {outputs[1]}. Explain the same target, or "
            "choose it with for_output()."
        )
    if a.quantity != b.quantity:
        return f"different quantities: {a.quantity} against {b.quantity}. Use one method for both."
    if without_output(a.unit, a.target) != without_output(b.unit, b.target):
        scales = [f"{e.unit} (response={e.response!r})" for e in (a, b)]
        return (
            f"different scales: {scales[0]} against {scales[1]}. Explain the same response, and "
            "rescale both alike."
        )
    return None


def _difference_in_groups(a: Explanation, b: Explanation) -> str | None:
    if columns_of(a) == columns_of(b) and np.shape(a.data)[1] == np.shape(b.data)[1]:
        return None
    return "different columns behind their features. Use the same feature_groups for both."


def _difference_in_rows(a: Explanation, b: Explanation) -> str | None:
    fix = "Explain the same rows, in the same order, with both."
    if len(a) != len(b):
        return f"different rows: {len(a)} against {len(b)}. {fix}"
    are_labelled = all(isinstance(e.data, pd.DataFrame) and e.positions is None for e in (a, b))
    if are_labelled and not a.index.equals(b.index):
        return f"different rows: their index labels differ. {fix}"
    if problem := _different_features(a, b):
        return f"different rows: their data differ in {listing(problem)}. {fix}"
    return None


def _different_features(a: Explanation, b: Explanation) -> list[str]:
    """The features whose cells differ."""
    left, right = table_of(a.data), table_of(b.data)
    features = list(zip(a.feature_names, columns_of(a), columns_of(b), strict=True))
    if all(sparse.issparse(e.data) for e in (a, b)) and not _difference_in_groups(a, b):
        suspects = set((left.native != right.native).indices.tolist())  # spares the empty columns
        features = [feature for feature in features if suspects.intersection(feature[1])]
    return [
        name
        for name, ours, theirs in features
        if len(ours) != len(theirs)
        or not all(
            same_cells(left.column(i), right.column(j)) for i, j in zip(ours, theirs, strict=True)
        )
    ]
