"""How far the values of several splits agree. Arrays in, arrays out.

``values`` is always ``(n_splits, n_rows, n_outputs, n_features)``, and ``present`` marks, as
``(n_splits, n_rows)``, the rows that each split explained. Values of other rows are 0.
"""

import numpy as np
from scipy.stats import rankdata

from skshapley.utils.typing import Array


def rank_correlations(importances: Array) -> Array:
    """Spearman's correlation of every two rows; NaN where all features tie."""
    ranks = rankdata(importances, axis=1)
    ranks -= ranks.mean(axis=1, keepdims=True)
    products = ranks @ ranks.T
    with np.errstate(invalid="ignore"):
        return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))


def top_features(values: Array, k: int, sign: str | None) -> Array:
    """Mark the ``k`` strongest along the last axis. A zero, or the other sign, is no reason."""
    strength = np.abs(values) if sign is None else values if sign == "positive" else -values
    marked = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(marked, np.argsort(-strength, axis=-1, kind="stable")[..., :k], True, -1)
    return marked & (strength > 0)


def row_agreement(values: Array, present: Array, k: int, sign: str | None) -> tuple[Array, Array]:
    """Per row, over pairs of splits: the mean overlap of their top ``k``, and how often it is all.

    Each output is ranked alone. Rows that were explained fewer than twice get NaN.
    """
    top = np.array([top_features(split, k, sign) for split in values])
    sizes = top.sum(axis=3)
    overlap, identical = np.zeros((2, values.shape[1]))
    for later in range(1, len(top)):
        both = present[:later] & present[later]
        shared = (top[:later] & top[later]).sum(axis=3)
        larger = np.maximum(sizes[:later], sizes[later])
        share = np.where(shared == larger, 1.0, shared / np.maximum(larger, 1))
        overlap += (share.mean(axis=2) * both).sum(axis=0)
        identical += ((shared == larger).mean(axis=2) * both).sum(axis=0)
    counts = present.sum(axis=0)
    pairs = np.where(counts > 1, counts * (counts - 1) / 2, np.nan)
    return overlap / pairs, identical / pairs


def value_agreement(values: Array, present: Array) -> tuple[Array, Array]:
    """Per feature, over rows explained at least twice: the spread of a value, and of its sign.

    The first is the root mean variance between splits, the second the mean share of splits that
    give a value its most common sign.
    """
    repeated = present.sum(axis=0) > 1
    if not repeated.any():
        return np.full(values.shape[3], np.nan), np.full(values.shape[3], np.nan)
    values, present = values[:, repeated], present[:, repeated, None, None]
    counts = present.sum(axis=0)
    deviations = (values - values.sum(axis=0) / counts) * present
    variance = (deviations**2).sum(axis=0) / (counts - 1)
    positive, negative = (values > 0).sum(axis=0), (values < 0).sum(axis=0)
    majority = np.maximum.reduce([positive, negative, counts - positive - negative]) / counts
    return np.sqrt(variance.mean(axis=(0, 1))), majority.mean(axis=(0, 1))
