"""Giving the explanations of different folds the same outputs."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import fit_of
from skshapley.explanation import Explanation
from skshapley.models.heads import Identity
from skshapley.models.response import Response
from skshapley.models.scales import classes_of
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing
from skshapley.utils.wording import of_output, without_output


def with_all_classes(
    explanation: Explanation, fitted: BaseExplainer, classes: Array | None
) -> Explanation:
    """Add the classes that a fold's model never saw, whose probability is 0 whatever the row."""
    response = fit_of(fitted).problem.response
    seen = classes_of(response.model)
    if classes is None or seen is None or len(seen) == len(classes):
        return explanation
    seen, wanted = np.asarray(seen).tolist(), classes.tolist()
    if explanation.response == "predict" and classes.dtype.kind in "fiub" and fitted.target is None:
        return explanation  # the label itself is explained, as a number
    lacking = f"A fold has no training rows of class {listing(c for c in wanted if c not in seen)}"
    advice = "Use stratified folds, or merge rare classes"
    if not _is_share(response):
        raise ValueError(
            f"{lacking}, so its scores on the scale {explanation.response!r} do not compare with "
            f"those of other folds. {advice}, or explain response='probability'."
        )
    warnings.warn(
        f"{lacking}, which gets values of 0 there. {advice}.", RuntimeWarning, stacklevel=2
    )
    if fitted.target is not None:
        return explanation

    def widen(array: Array | None, of_other_class: Any) -> Array | None:
        if array is None:
            return None
        if explanation.output_names is None:
            array = np.stack([of_other_class(array), array][-len(seen) :], axis=-1)
        wide = np.zeros((*array.shape[:-1], len(wanted)))
        wide[..., [wanted.index(label) for label in seen]] = array
        return wide

    arrays: dict[str, Any] = {
        "values": widen(explanation.values, np.negative),
        "std_errors": widen(explanation.std_errors, np.positive),
        "base_values": widen(explanation.base_values, lambda share: 1 - share),
        "predictions": widen(explanation.predictions, lambda share: 1 - share),
    }
    unit = without_output(explanation.unit, explanation.target)
    widened = replace(explanation, output_names=wanted, target=None, unit=unit, **arrays)
    return widened.for_output(wanted[1]) if len(wanted) == 2 else widened


def of_unseen_target(explanation: Explanation, target: Any) -> Explanation:
    """Turn the explanation of another class into that of one whose probability is always 0."""
    zeros: dict[str, Any] = {
        name: np.zeros_like(
            explanation.values if name == "std_errors" else getattr(explanation, name)
        )
        for name in ("values", "std_errors", "base_values", "predictions")
    }
    unit = of_output(without_output(explanation.unit, explanation.target), target)
    return replace(explanation, target=target, unit=unit, **zeros)


def _is_share(response: Response) -> bool:
    """Whether the outputs of all classes sum to 1, as probabilities and indicators do."""
    return isinstance(response.link, Identity)


def comparable(parts: Sequence[Explanation]) -> list[Explanation]:
    """The folds' explanations under one unit. Raises unless they explain the same things."""
    first = parts[0]
    for number, part in enumerate(parts):
        if odd := set(part.feature_names) ^ set(first.feature_names):
            raise ValueError(
                f"Only one of the folds 0 and {number} has the features {listing(sorted(odd))}, so "
                "their values do not compare. Explain the input columns, with "
                "mixed_columns='share' or feature_groups."
            )
        for name in ("feature_names", "response", "output_names", "target"):
            if getattr(part, name) != getattr(first, name):
                raise ValueError(
                    f"Fold 0 has {name}={getattr(first, name)!r} and fold {number} has "
                    f"{getattr(part, name)!r}, so their values do not compare. Set response and "
                    "target on the explainer, and use folds that each hold every class."
                )
    return [replace(part, unit=first.unit, link=first.link) for part in parts]


def at_positions(explanation: Explanation, table: Table, rows: Array) -> Explanation:
    """Say which rows of the table these are, unless its pandas index does."""
    has_labels = isinstance(table.native, pd.DataFrame)
    return explanation if has_labels else replace(explanation, positions=rows)
