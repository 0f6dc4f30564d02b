"""The importances that features are ranked by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.feature_selection.outcome import per_output, read_outcome
from skshapley.model_selection.folds import Sample, Split, fit_clone
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array

IMPORTANCES = ("loss", "mean_abs")

# Bounds memory: this many values are held at a time, however many rows there are.
_VALUES_PER_BLOCK = 1 << 22


class Importances(NamedTuple):
    """One number per feature, and whether the model gave the feature any credit at all."""

    values: Array
    used: Array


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
            without = [outcome.losses(predictions - own) for own in values.transpose(1, 0, 2)]
            by_row = (np.array(without) - outcome.losses(predictions)).T
        sums.append(by_row.sum(axis=0) if block.weights is None else block.weights @ by_row)
        used.append(values.any(axis=(0, 2)))
    return Importances(np.sum(sums, axis=0), np.any(used, axis=0))


def held_out_importances(
    explainer: BaseExplainer,
    sample: Sample,
    splits: Sequence[Split],
    importance: str,
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Importances:
    """The weighted mean importance over the test rows of all splits."""

    def run(split: Split) -> Importances:
        fitted = fit_clone(explainer, sample.take(split.train))
        return measure(fitted, sample.take(split.test), importance)

    parts = run_tasks(run, splits, len(splits), n_jobs=n_jobs, verbose=verbose, description="Folds")
    sums, used = zip(*parts, strict=True)
    tested = np.concatenate([split.test for split in splits])
    total = len(tested) if sample.weights is None else sample.weights[tested].sum()
    if not total:
        raise ValueError("All held-out rows have weight zero. Give some of them a positive weight.")
    return Importances(np.sum(sums, axis=0) / total, np.any(used, axis=0))
