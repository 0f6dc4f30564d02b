"""Global importance, the mean absolute value, and its confidence interval.

Absolute values are skewed, so Student's interval misses from below. This is a gamma interval
(Fay and Feuer, 1997): its upper end allows for one more row as extreme as any that was seen.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from skshapley.explanation.arrays import by_output
from skshapley.explanation.frames import cohort_labels
from skshapley.explanation.selection import along_rows
from skshapley.games.sampling.monte_carlo import TINY, student_factor
from skshapley.tables.cohorts import categories
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_weights
from skshapley.utils.wording import Z_95

if TYPE_CHECKING:
    from skshapley.explanation import Explanation


def importance(explanation: Explanation, by: Any, sample_weight: Any) -> pd.Series | pd.DataFrame:
    sizes, weights = sizes_and_errors(explanation)[0], _weights(explanation, sample_weight)
    features = pd.Index(explanation.feature_names, name="feature")
    if by is None:
        means = weights @ sizes / weights.sum() if len(sizes) else np.nan
        return pd.Series(means, features, name="importance")
    labels = cohort_labels(explanation, by)
    codes, levels = categories(labels)
    sums = pd.DataFrame(sizes * weights[:, None], columns=features).groupby(codes).sum()
    table = sums.T / pd.Series(weights).groupby(codes).sum()
    return table.set_axis(pd.Index(levels, name=labels.name, tupleize_cols=False), axis=1)


def summary(explanation: Explanation, sample_weight: Any) -> pd.DataFrame:
    sizes, errors = sizes_and_errors(explanation)
    columns = mean_with_interval(sizes, errors, _weights(explanation, sample_weight))
    table = pd.DataFrame(columns, pd.Index(explanation.feature_names, name="feature"))
    table.attrs["counts"] = "the choice of rows" + " and the sampling" * bool(errors.any())
    return table.sort_values("importance", ascending=False, kind="stable")


def sizes_and_errors(explanation: Explanation) -> tuple[Array, Array]:
    """Absolute values and their standard errors (0 if unknown), as means over the outputs."""
    e = explanation.without_interactions()
    errors = np.zeros_like(e.values) if e.std_errors is None else e.std_errors
    return np.abs(by_output(e, e.values)).mean(axis=2), by_output(e, errors).mean(axis=2)


def mean_with_interval(sizes: Array, errors: Array, weights: Array) -> dict[str, Any]:
    """The columns of a summary, for independent rows of non-negative ``sizes``."""
    shares, unknown = weights / (weights.sum() or 1), np.full(sizes.shape[1], np.nan)
    mean = shares @ sizes if len(sizes) else unknown
    if np.count_nonzero(shares) < 2:
        return {"importance": mean, "std_error": unknown, "low": unknown, "high": unknown}
    n_effective, terms = 1 / (shares @ shares), shares[:, None] * (sizes - mean)
    variance = (terms**2).sum(axis=0) * n_effective / max(n_effective - 1, 1e-9)
    widened, extreme = variance * student_factor(max(n_effective - 1, 1)), terms.max(axis=0)
    below = mean - _gamma_quantile(mean, widened, 0.025)
    above = _gamma_quantile(mean + extreme, widened + extreme**2, 0.975) - mean
    # Rows share their random draws, and noise inflates an absolute value: neither averages out.
    sampling = shares @ errors
    return {
        "importance": mean,
        "std_error": np.hypot(np.sqrt(variance), sampling),
        "low": np.maximum(mean - np.hypot(below, Z_95 * sampling), 0),
        "high": mean + np.hypot(above, Z_95 * sampling),
    }


def _gamma_quantile(mean: Array, variance: Array, level: float) -> Array:
    shape = np.clip(mean**2 / (variance + TINY), 1e-3, 1e12)
    return np.where(variance > 0, mean * gammaincinv(shape, level) / shape, mean)


def _weights(explanation: Explanation, sample_weight: Any) -> Array:
    if isinstance(sample_weight, pd.Series):
        sample_weight = along_rows(explanation, sample_weight, "sample_weight")
    return check_weights(sample_weight, len(explanation))
