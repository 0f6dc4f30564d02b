"""The importances that features are ranked by."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import fit_of
from skshapley.feature_selection.outcome import Outcome, per_output, read_outcome
from skshapley.model_selection.folds import class_labels, fit_clone, lacks_target
from skshapley.model_selection.sample import Sample, Split
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

IMPORTANCES = ("loss", "mean_abs")

# These bound memory, however many rows there are.
_VALUES_PER_BLOCK = 1 << 22
_VALUES_KEPT = 1 << 25


class Importances(NamedTuple):
    """One number per feature, and whether the model gave the feature any credit at all."""

    values: Array
    used: Array
    by_fold: Array  # (n_folds, n_features), without folds whose rows weigh nothing


def fit_for_selection(explainer: BaseExplainer, sample: Sample) -> BaseExplainer:
    """A clone fitted on these rows, whose features are the columns that can be selected."""
    fitted = fit_clone(explainer, sample)
    if made := [kept.name for kept in fit_of(fitted).engine.kept]:
        raise ValueError(
            f"The explainer credits {listing(made)}, which are made from several columns of X, "
            "and a selector can only keep or drop columns. Use mixed_columns='share', or put "
            "those columns in feature_groups."
        )
    return fitted


class _Block(NamedTuple):
    """Some explained rows of one fold. Their values are computed again if too many to keep."""

    fold: int
    outputs: tuple[Any, ...]
    outcome: Outcome | None
    weights: Array
    base_values: Array
    predictions: Array
    sums: Array  # of the weighted values, as (n_features, n_outputs)
    magnitudes: Array  # of the weighted absolute values, as (n_features,)
    values: Callable[[], Array]


def _explain(fitted: BaseExplainer, rows: Sample) -> tuple[Array, Array, Array]:
    return per_output(fitted.explain(rows.table.native))


def _values(fitted: BaseExplainer, rows: Sample) -> Array:
    return _explain(fitted, rows)[0]


def _blocks(
    fitted: BaseExplainer, sample: Sample, fold: int, importance: str, n_held_out: int
) -> Iterator[_Block]:
    width = len(fitted.get_feature_names_out())
    keeps_values = importance == "loss" and n_held_out * width <= _VALUES_KEPT
    outcome = read_outcome(fitted, sample.y) if importance == "loss" else None
    outputs = tuple(
        fit_of(fitted).problem.response.output_names or [fit_of(fitted).problem.response.target]
    )
    for part in row_blocks(len(sample), max(1, _VALUES_PER_BLOCK // width)):
        rows = sample.take(np.arange(len(sample))[part])
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        values, base_values, predictions = _explain(fitted, rows)
        yield _Block(
            fold,
            outputs,
            outcome and outcome._replace(targets=outcome.targets[part]),
            weights,
            base_values,
            predictions,
            np.tensordot(weights, values, 1),
            weights @ np.abs(values).mean(axis=2),
            partial(np.asarray, values) if keeps_values else partial(_values, fitted, rows),
        )


def _rises_of_loss(blocks: Sequence[Any]) -> Iterator[Array]:
    """For each block, the weighted rise of the loss when a feature's values are set to their mean.

    One calibration serves all folds, however small they are. It is not refitted without the
    feature, since a steeper slope would let near-copies cover for each other.
    """
    weights = np.concatenate([block.weights for block in blocks])
    folds = np.concatenate([np.full(len(block.weights), block.fold) for block in blocks])
    base_values = pd.DataFrame(np.concatenate([block.base_values for block in blocks]))
    # A fold's mean is high just where its held-out rows are low, which is no fault of a feature.
    drift = (base_values.groupby(folds).transform("mean") - base_values.mean()).to_numpy()
    scores = np.concatenate([block.predictions for block in blocks]) - drift
    targets = np.concatenate([block.outcome.targets for block in blocks])
    calibration = blocks[0].outcome._replace(targets=targets).calibrate(scores, weights)
    means = sum(block.sums for block in blocks) / (weights.sum() or 1)
    ends = np.cumsum([len(block.weights) for block in blocks])
    for block, full in zip(blocks, np.split(calibration(scores), ends[:-1]), strict=True):
        without = full - calibration.slope * (block.values() - means).swapaxes(0, 1)
        yield (block.outcome.losses(without) - block.outcome.losses(full)) @ block.weights


def _importances(blocks: Sequence[_Block], importance: str) -> Importances:
    sums = np.zeros((1 + blocks[-1].fold, len(blocks[0].magnitudes)))
    totals = np.bincount([b.fold for b in blocks], [b.weights.sum() for b in blocks])
    if not totals.any():
        raise ValueError("All held-out rows have weight zero. Give some of them a positive weight.")
    for outputs in dict.fromkeys(block.outputs for block in blocks):  # a fold may lack a class
        alike = [block for block in blocks if block.outputs == outputs]
        found = _rises_of_loss(alike) if importance == "loss" else (b.magnitudes for b in alike)
        for block, part in zip(alike, found, strict=True):
            sums[block.fold] += part
    used = np.any([block.magnitudes for block in blocks], axis=0)
    return Importances(
        sums.sum(axis=0) / totals.sum(), used, sums[totals > 0] / totals[totals > 0, None]
    )


def training_importances(explainer: BaseExplainer, sample: Sample) -> Importances:
    """The mean absolute values of the rows that the model is trained on."""
    blocks = _blocks(fit_for_selection(explainer, sample), sample, 0, "mean_abs", len(sample))
    return _importances(list(blocks), "mean_abs")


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

    def run(fold: int) -> list[_Block]:
        fitted = fit_for_selection(explainer, sample.take(splits[fold].train))
        return list(_blocks(fitted, sample.take(splits[fold].test), fold, importance, n_held_out))

    folds, n_held_out = range(len(splits)), sum(len(split.test) for split in splits)
    tasks = run_tasks(run, folds, len(folds), n_jobs=n_jobs, verbose=verbose, description="Folds")
    return _importances([block for blocks in tasks for block in blocks], importance)
