"""Adding, subtracting and joining explanations, and refusing those that do not belong together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from skshapley.explanation.axes import CONTRIBUTIONS, LEVELS, PER_ROW, arrays, columns_of
from skshapley.explanation.cells import same_cells, stack_rows, table_of
from skshapley.explanation.scales import as_multiple, multiple_of
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing
from skshapley.utils.wording import without_output

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

E = TypeVar("E", bound="Explanation")


def add(left: E, right: Explanation, sign: int) -> E:
    """``left + sign * right``."""
    terms = [replace(e, unit=multiple_of(e)[0]) for e in (left, right)]
    problem = _difference_in_kind(*terms) or _difference_in_rows(left, right)
    if problem:
        raise ValueError(f"Cannot {'add' if sign > 0 else 'subtract'} explanations of {problem}")
    changes: dict[str, Any] = {
        name: array + sign * getattr(right, name)
        for name, array in arrays(left, (*CONTRIBUTIONS, *LEVELS)).items()
    }
    (unit, factor, weight), (_, other_factor, other_weight) = multiple_of(left), multiple_of(right)
    weight += sign * other_weight
    factor = factor if abs(factor) == abs(other_factor) else weight or factor
    has_same_folds = np.array_equal(np.asarray(left.folds), np.asarray(right.folds))
    return replace(
        left,
        **changes,
        std_errors=_errors_of_sum(left.std_errors, right.std_errors),
        shapley_std_errors=_errors_of_sum(*(_shapley_errors(e) for e in (left, right))),
        n_evaluations=left.n_evaluations + right.n_evaluations,
        folds=left.folds if has_same_folds else None,
        **as_multiple(unit, factor, weight),
        # Logarithms add up to that of a product. No other link survives a sum.
        link="log" if left.link == right.link == "log" else None,
        background=_shared([left, right], "background"),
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
    joined: dict[str, Any] = {name: _shared(filled, name) for name in ("link", "background")}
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
