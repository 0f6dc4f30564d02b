"""The importances that features are ranked by: mean absolute value, and rise of held-out loss."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import fit_of
from skshapley.feature_selection.outcome import Outcome, explain_inputs, input_values, read_outcome
from skshapley.model_selection.folds import class_labels, fit_clone, lacks_target
from skshapley.model_selection.sample import Sample, Split
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array

IMPORTANCES = ("loss", "mean_abs")

# These bound memory, however many rows and features there are.
_VALUES_PER_BLOCK = 1 << 22
_VALUES_KEPT = 1 << 25
_MOST_COMPARED = 1000  # features among which near-copies are sought

_COPY_CORRELATION = 0.5  # chosen on the tuning half of the benchmark's tables


class Importances(NamedTuple):
    """One number per feature, and whether the model gave the feature any credit at all."""

    values: Array
    used: Array
    by_fold: Array  # (n_folds, n_features), without folds whose rows weigh nothing


class _Block(NamedTuple):
    """Some explained rows of one fold. Their values are computed again if too many to keep."""

    fold: int
    rows: Table
    columns: list[list[int]]  # of each feature
    outputs: tuple[Any, ...]
    outcome: Any
    weights: Array
    base_values: Array
    predictions: Array
    sums: Array  # of the weighted values, as (n_features, n_outputs)
    magnitudes: Array  # sums of the weighted absolute values, as (n_features,)
    values: Callable[[], Array]


def training_importances(explainer: BaseExplainer, sample: Sample) -> Importances:
    """The mean absolute values of the rows that the model is trained on."""
    blocks = _blocks(fit_clone(explainer, sample), sample, 0, "mean_abs", len(sample))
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
        fitted = fit_clone(explainer, sample.take(splits[fold].train))
        return list(_blocks(fitted, sample.take(splits[fold].test), fold, importance, n_held_out))

    folds, n_held_out = range(len(splits)), sum(len(split.test) for split in splits)
    tasks = run_tasks(run, folds, len(folds), n_jobs=n_jobs, verbose=verbose, description="Folds")
    return _importances([block for blocks in tasks for block in blocks], importance)


def _blocks(
    fitted: BaseExplainer, sample: Sample, fold: int, importance: str, n_held_out: int
) -> Iterator[_Block]:
    problem = fit_of(fitted).problem
    width = len(problem.players) * problem.response.n_outputs
    keeps_values = importance == "loss" and n_held_out * width <= _VALUES_KEPT
    outcome = read_outcome(fitted, sample.y) if importance == "loss" else None
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    for part in row_blocks(len(sample), max(1, _VALUES_PER_BLOCK // width)):
        rows = sample.table.take(part)
        values, base_values, predictions = explain_inputs(fitted, rows)
        yield _Block(
            fold,
            rows,
            problem.players.columns,
            tuple(problem.response.output_names or [problem.response.target]),
            outcome and outcome._replace(targets=outcome.targets[part]),
            weights[part],
            base_values,
            predictions,
            np.tensordot(weights[part], values, 1),
            weights[part] @ np.abs(values).mean(axis=2),
            partial(np.asarray, values) if keeps_values else partial(input_values, fitted, rows),
        )


def _importances(blocks: Sequence[_Block], importance: str) -> Importances:
    totals = np.bincount([b.fold for b in blocks], [b.weights.sum() for b in blocks])
    if not totals.any():
        raise ValueError("All held-out rows have weight zero. Give some of them a positive weight.")
    sums = np.zeros((len(totals), len(blocks[0].magnitudes)))
    for outputs in dict.fromkeys(block.outputs for block in blocks):  # a fold may lack a class
        alike = [block for block in blocks if block.outputs == outputs and block.weights.any()]
        if alike:
            found = (
                _HeldOut(alike).rises() if importance == "loss" else [b.magnitudes for b in alike]
            )
            np.add.at(sums, [block.fold for block in alike], found)
    used = np.any([block.magnitudes for block in blocks], axis=0)
    by_fold = sums[totals > 0] / totals[totals > 0, None]
    return Importances(sums.sum(axis=0) / totals.sum(), used, by_fold)


class _HeldOut:
    """The held-out rows of all folds under one calibration, so that folds may be small."""

    def __init__(self, blocks: Sequence[_Block]) -> None:
        self.blocks, sizes = blocks, [len(block.weights) for block in blocks]
        self.weights = np.concatenate([block.weights for block in blocks])
        bases = pd.DataFrame(np.concatenate([block.base_values for block in blocks]))
        # A fold's base is high just where its held-out outcomes are low, by no fault of a feature.
        by_fold = bases.groupby(np.repeat([block.fold for block in blocks], sizes))
        drift = (by_fold.transform("mean") - bases.mean()).to_numpy()
        scores = np.concatenate([block.predictions for block in blocks]) - drift
        targets = np.concatenate([block.outcome.targets for block in blocks])
        outcome: Outcome = blocks[0].outcome._replace(targets=targets)
        calibration = outcome.calibrate(scores, self.weights)
        self.scores, self.slope = calibration(scores), calibration.slope
        self.cuts = np.cumsum(sizes)[:-1]
        self.means = sum(block.sums for block in blocks) / self.weights.sum()

    def rises(self) -> Array:
        """For each block and feature, the weighted rise of the loss without the feature's values.

        Near-copies split an effect, and each alone would look weak. So the strongest of them takes
        over what the others' values share with its own, and they keep only the rest.
        """
        magnitudes = np.sum([block.magnitudes for block in self.blocks], axis=0)
        compared = np.argsort(-magnitudes, kind="stable")[:_MOST_COMPARED]
        rows, products = [], np.zeros((len(compared), len(compared)))
        for block, scores, values in self._parts():
            rows.append(_rise(block, scores, values))
            flat = (values[compared] * np.sqrt(block.weights)[:, None]).reshape(len(compared), -1)
            products += flat @ flat.T
        rises, ranks = np.array(rows), cache(lambda place: self._ranks(compared[place]))
        order = np.argsort(-rises.sum(axis=0)[compared], kind="stable")
        factors, shares = _merge_copies(products, order, ranks)
        rises[:, compared] *= shares
        leaders, factors = compared[factors != 1], factors[factors != 1, None, None]
        if len(leaders):
            rises[:, leaders] = [_rise(b, s, v[leaders] * factors) for b, s, v in self._parts()]
        return rises

    def _parts(self) -> Iterator[tuple[_Block, Array, Array]]:
        """Each block with its calibrated scores, and its centred values with the features first."""
        for block, scores in zip(self.blocks, np.split(self.scores, self.cuts), strict=True):
            yield block, scores, self.slope * (block.values() - self.means).swapaxes(0, 1)

    def _ranks(self, feature: Any) -> Array:
        """Standardised ranks of a feature's first column. Categories rank by their mean score."""
        column = self.blocks[0].columns[feature][0]
        cells = pd.concat([block.rows.column(column) for block in self.blocks], ignore_index=True)
        if not pd.api.types.is_numeric_dtype(cells):
            scores = pd.Series(self.scores[:, self.scores.var(axis=0).argmax()])
            cells = scores.groupby(cells.astype(str), dropna=False).transform("mean")
        order = pd.Series(self.weights).groupby(cells.astype(float), dropna=False).sum()
        ranks = cells.astype(float).map(order.cumsum() - order / 2).to_numpy()
        ranks = (ranks - self.weights.sum() / 2) * np.sqrt(self.weights)
        return ranks / (np.linalg.norm(ranks) or 1)


def _rise(block: _Block, scores: Array, values: Array) -> Array:
    return (block.outcome.losses(scores - values) - block.outcome.losses(scores)) @ block.weights


def _merge_copies(
    products: Array, order: Array, ranks: Callable[[Any], Array]
) -> tuple[Array, Array]:
    """The factor on each leader's values, and the share of its importance that each copy keeps.

    ``products`` are those of the features' values. Their columns must correlate too: the two
    halves of an interaction have equal values, and neither can stand in for the other.
    """
    norms = np.sqrt(products.diagonal())
    divisors = np.where(norms > 0, norms, np.inf)
    correlations = products / divisors / divisors[:, None]
    factors, shares, free = np.ones(len(order)), np.ones(len(order)), np.ones(len(order), bool)
    for leader in order:
        if not free[leader]:
            continue
        free[leader] = False
        for copy in np.flatnonzero(free & (np.abs(correlations[leader]) >= _COPY_CORRELATION)):
            of_values = correlations[leader, copy]
            lesser = min(abs(of_values), abs(ranks(leader) @ ranks(copy)))
            if lesser >= _COPY_CORRELATION:
                factors[leader] += lesser**2 / of_values * norms[copy] / norms[leader]
                shares[copy], free[copy] = np.round(1 - lesser**2, 12), False
    return factors, shares
