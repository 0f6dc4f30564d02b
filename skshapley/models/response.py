"""The numbers that an explainer explains: a scale of the model, and some of its outputs."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from skshapley.models.raw_scores import Predict
from skshapley.models.scales import (
    SCALES,
    as_matrix,
    classes_of,
    default_scale,
    equals_raw,
    scale_method,
)
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps, unwrap
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option, listing

_CELLS_PER_CALL = 1 << 22


@dataclass(frozen=True)
class Response:
    """A function from the user's rows to float64 ``(n_rows, n_outputs)``."""

    scale: str
    steps: list[Any]  # the transformers in front of the model
    model: Any  # the final estimator
    method: Predict  # of the final estimator; returns all its outputs
    columns: Array  # the outputs that are explained
    sign: float  # -1 for the first class of a binary model with a single score
    output_names: list[Any] | None  # None when results have no output axis
    target: Any  # the class or output explained when there is no axis, if it has a name

    @property
    def n_outputs(self) -> int:
        return len(self.columns)

    def select(self, outputs: Array) -> Array:
        """Keep the explained outputs of anything whose last axis runs over all of them."""
        return self.sign * outputs[..., self.columns]

    def __call__(self, X: Any) -> Array:
        """Evaluate rows in the model's container. The model may overwrite them."""
        n_rows = X.shape[0]
        values = self.select(as_matrix(self.method(apply_steps(self.steps, X)), n_rows))
        if not np.isfinite(values).all():
            bad = int((~np.isfinite(values)).any(axis=1).sum())
            raise ValueError(
                f"The model returned NaN or infinity for {bad} of {n_rows} rows. It must be finite "
                "on the data and on rows that mix explained and background values: impute missing "
                "values inside it, or put columns that only make sense together in feature_groups."
            )
        return values

    def predict(self, table: Table) -> Array:
        """Evaluate a table in blocks, on copies, so that the model cannot change it."""
        blocks = row_blocks(len(table), max(256, _CELLS_PER_CALL // table.n_columns))
        if len(blocks) == 1:
            return self(table.copy().native)
        return np.concatenate([self(table.take(block).copy().native) for block in blocks])


def resolve_response(
    estimator: Any, background: Table, response: str, target: Any, *, additive: bool
) -> Response:
    """Settle ``response`` and ``target`` for a trained model.

    With ``additive``, the scale must be the raw score, possibly under another name.
    """
    check_option(response, "response", ("auto", *SCALES))
    steps, model = unwrap(estimator)
    scale = response if response != "auto" else "raw" if additive else default_scale(model)
    compared = scale != "raw" and (additive or scale == "log_odds")
    rows = background.probe_rows() if compared else np.arange(min(2, len(background)))
    probe = apply_steps(steps, background.take(rows).native)

    is_raw = scale == "raw" or (compared and equals_raw(model, scale, probe))
    if additive and not is_raw:
        raise UnsupportedModelError(
            f"{type(model).__name__} is not additive on the scale response={scale!r}, so this "
            "explainer would not be exact. Use response='raw', or KernelShapley for this scale."
        )
    method = scale_method(model, "raw" if is_raw else scale, per_class=target is not None)
    width = as_matrix(method(probe), len(rows)).shape[1]
    names, binary = _name_outputs(model, scale, width, probe)
    if target is None and width > 1 and not binary:
        return Response(scale, steps, model, method, np.arange(width), 1.0, names, None)

    place = int(binary) if target is None else _find_target(target, names)
    one_score = binary and width == 1
    sign = -1.0 if one_score and place == 0 else 1.0
    label = names[place] if binary or width > 1 else None
    columns = np.array([0 if one_score else place])
    return Response(scale, steps, model, method, columns, sign, None, label)


def _name_outputs(model: Any, scale: str, width: int, probe: Any) -> tuple[list[Any], bool]:
    """Name the outputs, and say whether they are those of a binary classifier."""
    classes, numbered = classes_of(model), list(range(width))
    if classes is None or (scale == "predict" and width == 1):
        return numbered, False
    if np.ndim(classes[0]):  # several label columns
        names = [f"{j}_{label}" for j, labels in enumerate(classes) for label in labels]
        return (names if len(names) == width else numbered), False
    labels = np.asarray(classes).tolist()
    if len(labels) == 2 and width <= 2:
        # Two yes-or-no label columns also have two outputs, but predict two labels per row.
        return labels, width == 1 or np.size(model.predict(probe)) == probe.shape[0]
    if scale == "raw" and getattr(model, "decision_function_shape", None) == "ovo":
        return [f"{a}_vs_{b}" for a, b in combinations(labels, 2)], False
    return (labels if len(labels) == width else numbered), False


def _find_target(target: Any, names: list[Any]) -> int:
    if np.ndim(target) or target not in names:
        raise ValueError(
            f"target={target!r} is not one of the model's outputs. Use one of {listing(names)}."
        )
    return names.index(target)
