"""The steps in front of a model: taking composite ones apart, and running them."""

import copy
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion

from skshapley.models import wrappers
from skshapley.models.wrappers import TakeColumns, apply_steps
from skshapley.tables import Table, as_table
from skshapley.tables.base import PROBE_ROWS

_TRANSFORM_METHODS = ("transform", "_transform", "_hstack")


class Branch(NamedTuple):
    """Steps whose output, times a weight, is put beside that of the other branches."""

    steps: list[Any]
    weight: Any
    name: str


def flatten(steps: list[Any]) -> list[Any]:
    """Open nested pipelines and frozen steps, and leave out ``"passthrough"``."""
    plain = []
    for step in steps:
        earlier, last = wrappers.unwrap(step, _TRANSFORM_METHODS)
        plain += flatten(earlier) + ([last] if hasattr(last, "transform") else [])
    return plain


def branches_of(step: Any, X: Any) -> list[Branch] | None:
    """The branches of a step that is about to receive ``X``, in output order, if it has any."""
    if not isinstance(step, ColumnTransformer | FeatureUnion) or not is_stock(step):
        return None
    weights = step.transformer_weights or {}
    if isinstance(step, FeatureUnion):
        return [
            Branch(flatten([part]), weights.get(name, 1.0), name)
            for name, part in step.transformer_list
            if part != "drop"
        ]
    return [
        Branch([_selection(step, name, columns, X), *flatten([part])], weights.get(name, 1.0), name)
        for name, part, columns in step.transformers_
        if step.output_indices_[name].stop > step.output_indices_[name].start
    ]


def _selection(step: ColumnTransformer, name: str, columns: Any, X: Any) -> TakeColumns:
    positions = step._transformer_to_input_indices[name]
    if hasattr(step, "feature_names_in_") and hasattr(X, "columns"):
        # Frames are read by name, so their columns may have moved since the step was fitted.
        place = {label: j for j, label in enumerate(getattr(X, "column_names", X.columns))}
        positions = [place[label] for label in step.feature_names_in_[positions]]
    return TakeColumns(np.array(positions, dtype=np.intp), np.isscalar(columns))


def is_stock(step: Any, methods: tuple[str, ...] = _TRANSFORM_METHODS) -> bool:
    """Whether scikit-learn alone decides how a step transforms."""
    return wrappers.is_stock(step, methods) and wrappers.library_of(step) is None


def run_step(step: Any, X: Any) -> Any:
    """Transform a copy, because some steps work in place."""
    return step.transform(copy.deepcopy(X))


def width_of(X: Any) -> int:
    """The number of columns; a vector or a list of documents is one."""
    shape = getattr(X, "shape", None)
    if shape is None:
        shape = np.array(X, dtype=object).shape
    return int(shape[1]) if len(shape) == 2 else 1


# Running steps on a table, once however many parts of an engine need the result.


# For a few rows, the steps cost more than the explanation. An entry lives as long as its table,
# and holds the steps so that their ids stay theirs.
_recent: WeakKeyDictionary[Table, dict[tuple[int, ...], tuple[Any, Table]]] = WeakKeyDictionary()


def transformed(steps: list[Any], rows: Table) -> Table:
    """The steps' output, which is not to be changed. Without steps this is ``rows`` itself."""
    if not steps:
        return rows
    known = _recent.setdefault(rows, {}) if len(rows) <= PROBE_ROWS else {}
    key = tuple(map(id, steps))
    done = next((n for n in range(len(steps), 0, -1) if key[:n] in known), 0)
    if done < len(steps):
        start = known[key[:done]][1] if done else rows
        known[key] = steps, as_table(apply_steps(steps[done:], start.copy().native))
    return known[key][1]
