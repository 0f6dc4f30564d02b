"""The matrices of scikit-learn's affine transformers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cross_decomposition, decomposition, preprocessing, random_projection
from sklearn.cluster import FeatureAgglomeration
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from skshapley.models.linear.coefficients import rounding_of
from skshapley.models.pipeline.known import CONSTANT, imputer_columns, source_columns
from skshapley.models.pipeline.structure import is_stock
from skshapley.models.wrappers import TakeColumns
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_PROJECTIONS = (
    decomposition.TruncatedSVD,
    random_projection.GaussianRandomProjection,
    random_projection.SparseRandomProjection,
)
# Affine by construction, with formulas that are easier to measure than to repeat.
_MEASURED = (
    cross_decomposition.CCA,
    cross_decomposition.PLSCanonical,
    cross_decomposition.PLSRegression,
    cross_decomposition.PLSSVD,
    decomposition.FactorAnalysis,
    decomposition.FastICA,
    decomposition.IncrementalPCA,
    decomposition.MiniBatchSparsePCA,
    decomposition.PCA,
    decomposition.SparsePCA,
    LinearDiscriminantAnalysis,
    NeighborhoodComponentsAnalysis,
)


def affine_matrix(step: Any, n_in: int, n_out: int, *, finite: bool) -> Any:
    """The dense or sparse ``A`` with ``step.transform(X) == X @ A + constant``, or None.

    With ``finite``, that need only hold for rows without missing values.
    """
    if isinstance(step, TakeColumns):
        return _selection(step.positions, n_in)
    if not is_stock(step):
        return None
    if isinstance(step, _PROJECTIONS) or (isinstance(step, decomposition.PCA) and not step.whiten):
        return step.components_.T
    averages = isinstance(step, FeatureAgglomeration) and step.pooling_func is np.mean
    if averages or isinstance(step, _MEASURED):
        return _measure(step, n_in)
    if finite and isinstance(step, SimpleImputer) and pd.isna(step.missing_values):
        filled, flagged = imputer_columns(step, n_out)
        return _selection(np.r_[filled, np.full(len(flagged), CONSTANT)], n_in)
    if _only_selects(step):
        sources = source_columns(step, n_in, n_out)
        return None if sources is None else _selection(sources, n_in)
    factors = scaler_factors(step)
    return None if factors is None else sparse.diags(factors * np.ones(n_in))


def projects(step: Any) -> bool:
    """Whether a step mixes its columns, but is affine."""
    return is_stock(step) and isinstance(step, (*_PROJECTIONS, *_MEASURED, FeatureAgglomeration))


def _only_selects(step: Any) -> bool:
    if isinstance(step, preprocessing.PolynomialFeatures):
        return bool(step.powers_.sum(axis=1).max() <= 1)
    return isinstance(step, SelectorMixin | preprocessing.FunctionTransformer)


def scaler_factors(step: Any) -> Any:
    """What a scaler multiplies each column by, or None for any other step."""
    if getattr(step, "clip", False):
        return None
    if isinstance(step, preprocessing.MinMaxScaler):
        return step.scale_
    dividers = preprocessing.StandardScaler, preprocessing.RobustScaler, preprocessing.MaxAbsScaler
    if isinstance(step, dividers):
        return 1.0 if step.scale_ is None else 1 / step.scale_.astype(np.float64)
    return None


def _selection(sources: Array, n_in: int) -> Any:
    outputs = np.flatnonzero(sources != CONSTANT)
    entries = np.ones(len(outputs)), (sources[outputs], outputs)
    return sparse.csr_array(entries, shape=(n_in, len(sources)))


def _measure(step: Any, n_in: int) -> Array:
    """Transform unit vectors, so long that the step's offset is lost in their rounding."""
    length, names = (
        2.0 ** (60 if rounding_of(*vars(step).values()) > 1e-9 else 200),
        getattr(step, "feature_names_in_", None),
    )
    parts = []
    for block in row_blocks(n_in, max(1, (1 << 22) // n_in)):
        units = length * np.eye(block.stop - block.start, n_in, block.start)
        moved = step.transform(units if names is None else pd.DataFrame(units, columns=names))
        parts.append(np.asarray(moved, dtype=np.float64) / length)
    return np.vstack(parts)
