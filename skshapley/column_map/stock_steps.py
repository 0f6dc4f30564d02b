"""Which input column each output of scikit-learn's column-wise transformers reads."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.kernel_approximation import AdditiveChi2Sampler

from skshapley.models.steps import is_stock
from skshapley.models.wrappers import TakeColumns
from skshapley.utils.typing import Array

CONSTANT = -1  # in place of a column or player, for an output that reads none

# Each input gives the same number of neighbouring outputs.
_EVEN = (
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.OrdinalEncoder,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
    preprocessing.TargetEncoder,
)


def source_columns(step: Any, n_in: int, n_out: int) -> Array | None:
    """The input behind each output, or None if the step is not known to work column by column."""
    inputs = np.arange(n_in)
    if isinstance(step, TakeColumns):
        return step.positions
    if isinstance(step, SelectorMixin) and type(step).__module__.startswith("skshapley."):
        return step.get_support(indices=True)
    if not is_stock(step):
        return None
    if isinstance(step, _EVEN) or (isinstance(step, TfidfTransformer) and step.norm is None):
        return np.repeat(inputs, n_out // n_in)
    if isinstance(step, preprocessing.FunctionTransformer) and step.func is None:
        return inputs
    if isinstance(step, preprocessing.OneHotEncoder):
        return np.repeat(inputs, _dummies_per_column(step))
    if isinstance(step, preprocessing.KBinsDiscretizer):
        return inputs if step.encode == "ordinal" else np.repeat(inputs, step.n_bins_)
    if isinstance(step, SimpleImputer):
        return np.concatenate(imputer_columns(step, n_out))
    if isinstance(step, MissingIndicator):
        return step.features_
    if isinstance(step, SelectorMixin):
        return step.get_support(indices=True)
    if isinstance(step, AdditiveChi2Sampler):
        return np.tile(inputs, n_out // n_in)
    if isinstance(step, preprocessing.PolynomialFeatures) and n_out <= n_in + 1:
        used = step.powers_ > 0
        if used.sum(axis=1).max() <= 1:
            return np.where(used.any(axis=1), used.argmax(axis=1), CONSTANT)
    return None


def imputer_columns(imputer: SimpleImputer, n_out: int) -> tuple[Array, Array]:
    """The inputs behind an imputer's filled columns, and behind the indicators that follow."""
    flagged = imputer.indicator_.features_ if imputer.add_indicator else np.arange(0)
    filled = np.arange(imputer.n_features_in_)
    if len(filled) + len(flagged) > n_out:  # columns that were empty in training are dropped
        filled = filled[~pd.isna(imputer.statistics_)]
    return filled, flagged


def _dummies_per_column(encoder: preprocessing.OneHotEncoder) -> Array:
    counts = np.array([len(categories) for categories in encoder.categories_])
    for j, rare in enumerate(getattr(encoder, "infrequent_categories_", ())):
        counts[j] -= 0 if rare is None else len(rare) - 1
    if encoder.drop_idx_ is not None:
        counts -= [dropped is not None for dropped in encoder.drop_idx_]
    return counts
