"""The importances that features are ranked by."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.feature_selection.outcome import per_output, read_outcome
from skshapley.model_selection.folds import class_labels, fit_clone, lacks_target
from skshapley.model_selection.sample import Sample, Split
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

IMPORTANCES = ("loss", "mean_abs")

# Bounds memory: this many values are held at a time, however many rows there are.
_VALUES_PER_BLOCK = 1 << 22


class Importances(NamedTuple):
    """One number per feature, and whether the model gave the feature any credit at all."""

    values: Array
    used: Array
    by_fold: Array  # (n_folds, n_features), without folds whose rows weigh nothing


def fit_for_selection(explainer: BaseExplainer, sample: Sample) -> BaseExplainer:
    """A clone fitted on these rows, whose features are the columns that can be selected."""
    fitted = fit_clone(explainer, sample)
    if made := [kept.name for kept in fitted._engine.kept]:
        raise ValueError(
            f"The explainer credits {listing(made)}, which are made from several columns of X, "
            "and a selector can only keep or drop columns. Use mixed_columns='share', or put "
            "those columns in feature_groups."
        )
    return fitted


def measure(fitted: BaseExplainer, sample: Sample, importance: str) -> Importances:
    """The weighted sum of each feature's importance over the rows of ``sample``."""
    step = max(1, _VALUES_PER_BLOCK // len(fitted.get_feature_names_out()))
    sums, used = [], []
    for start in range(0, len(sample), step):
        block = sample.take(np.arange(start, min(start + step, len(sample))))
        explanation = fitted.explain(block.table.native)
        values, _, predictions = per_output(explanation)
        if importance == "mean_abs":
            by_row = np.abs(values).mean(axis=2)
        else:
            outcome = read_outcome(fitted, explanation, block.y)
            without = outcome.losses(predictions - values.transpose(1, 0, 2))
            by_row = (without - outcome.losses(predictions)).T
        sums.append(by_row.sum(axis=0) if block.weights is None else block.weights @ by_row)
        used.append(values.any(axis=(0, 2)))
    total = np.sum(sums, axis=0)
    return Importances(total, np.any(used, axis=0), total[None])


def held_out_importances(
    explainer: BaseExplainer,
    sample: Sample,
    splits: Sequence[Split],
    importance: str,
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Importances:
    """The weighted mean importance over the test rows of all splits, and of each."""
    classes = class_labels(explainer, sample) if explainer.target is not None else None
    able = [
        s
        for s in splits
        if classes is None or not lacks_target(explainer, sample.take(s.train), classes)
    ]
    if able and len(able) < len(splits):
        warnings.warn(
            f"A fold has no training rows of class {explainer.target!r}, and is left out. Use "
            "stratified folds, or merge rare classes.",
            RuntimeWarning,
            stacklevel=3,
        )
        splits = able

    def run(split: Split) -> Importances:
        fitted = fit_for_selection(explainer, sample.take(split.train))
        return measure(fitted, sample.take(split.test), importance)

    tasks = run_tasks(run, splits, len(splits), n_jobs=n_jobs, verbose=verbose, description="Folds")
    parts = list(tasks)
    sums, used = np.array([part.values for part in parts]), [part.used for part in parts]
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    totals = np.array([weights[split.test].sum() for split in splits])
    if not totals.any():
        raise ValueError("All held-out rows have weight zero. Give some of them a positive weight.")
    by_fold = sums[totals > 0] / totals[totals > 0, None]
    return Importances(sums.sum(axis=0) / totals.sum(), np.any(used, axis=0), by_fold)
