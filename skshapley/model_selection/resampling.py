"""Repeated and bootstrap splits, and what their spread says about a fresh training set."""

from typing import Any

import numpy as np

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.games.sampling.monte_carlo import student_factor
from skshapley.model_selection.folds import class_labels, make_splits
from skshapley.model_selection.sample import Sample, Split, members_of
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import check_count, check_option, draw_seed

DEFAULT_BOOTSTRAP_SAMPLES = 20


def resample(
    explainer: BaseExplainer,
    sample: Sample,
    cv: Any,
    split_params: dict[str, Any],
    n_repeats: int | None,
    random_state: Seed,
) -> list[Split]:
    """The splits of ``cv``, reshuffled ``n_repeats`` times; or that many bootstrap samples."""
    rng = np.random.default_rng(draw_seed(random_state))
    if isinstance(cv, str):
        check_option(cv, "cv", ["bootstrap"])
        n_samples = DEFAULT_BOOTSTRAP_SAMPLES if n_repeats is None else n_repeats
        stratified = class_labels(explainer, sample) is not None
        return [
            _bootstrap(sample, stratified, rng) for _ in range(check_count(n_samples, "n_repeats"))
        ]
    if n_repeats is None:
        return make_splits(explainer, sample, cv, split_params)
    if cv is not None and not np.isscalar(cv):
        raise ValueError(
            "n_repeats goes with a number of folds or cv='bootstrap', but cv gives its own splits. "
            "Drop n_repeats, or use a splitter that repeats, such as RepeatedKFold."
        )
    seeds = [draw_seed(rng) for _ in range(check_count(n_repeats, "n_repeats"))]
    return [s for seed in seeds for s in make_splits(explainer, sample, cv, split_params, seed)]


def training_variance(estimates: Array, splits: list[Split], n_rows: int) -> Array:
    """How much the splits' mean estimate varies between data sets, widened as by Student.

    Training sets that overlap differ less than fresh ones. The factor that makes up for it is
    exact for a mean over training rows: the jackknife's for folds, and 1 for the bootstrap.
    """
    shares = np.array([np.bincount(s.train, minlength=n_rows) / len(s.train) for s in splits])
    mean = shares.mean(axis=0)
    products = (shares - mean) @ (shares - mean).T
    if (shares == shares[0]).all():
        return np.full(estimates.shape[1], np.nan)
    freedom = products.trace() ** 2 / (products**2).sum()  # Satterthwaite's
    spread = estimates.var(axis=0) * len(splits) * (mean @ mean) / products.trace()
    return spread * student_factor(freedom)


def _bootstrap(sample: Sample, stratified: bool, rng: np.random.Generator) -> Split:
    """Draw whole groups, or else rows within each class, and hold out what was not drawn."""
    everything = np.arange(len(sample))
    if sample.groups is not None:
        groups = members_of(sample.groups)
        drawn = [groups[i] for i in rng.integers(len(groups), size=len(groups))]
    else:
        strata = members_of(sample.y) if stratified and sample.y is not None else [everything]
        drawn = [rng.choice(rows, len(rows)) for rows in strata]
    train = np.sort(np.concatenate(drawn))
    return Split(train, np.setdiff1d(everything, train))
