"""Exact values of training rows for a nearest-neighbour classifier."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone
from sklearn.metrics import pairwise_distances
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skshapley.models.inputs import input_tags
from skshapley.tables import as_table
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count
from skshapley.valuation.base import BaseValuer, check_shared_classes

_DISTANCES_PER_BLOCK = 1 << 20


class KNNShapley(BaseValuer):
    """Exact Shapley values of training rows for a nearest-neighbour classifier.

    A set of training rows is worth the number of matching labels among its ``n_neighbors`` rows
    nearest to a validation row, over ``n_neighbors``, averaged over the validation rows. That is
    the probability given to the true class, not the accuracy of a vote. Each validation row costs
    its distances and one sort, and memory does not grow with their number.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours. Of rows at the same distance, the earlier is nearer.
    metric : str or callable, default="euclidean"
        A metric of :func:`sklearn.metrics.pairwise_distances`.
    transformer : transformer, optional
        Turns rows into numbers on comparable scales, such as a ``ColumnTransformer`` that encodes
        text and fills gaps. A clone is fitted on the training rows.
    n_jobs : int, optional
        Workers over blocks of validation rows. The values do not depend on it.
    verbose : int, default=0
        Show a progress bar if positive.

    Attributes
    ----------
    values_ : ndarray of shape (n_rows,)
        The value of each training row. Wrong labels tend to have the lowest.
    std_errors_ : ndarray of shape (n_rows,)
        Zeros, since the values are exact for these validation rows.
    full_score_, empty_score_ : float
        The worth of all training rows, which the values sum to, and of none, which is 0.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    References
    ----------
    Jia et al. (2019), "Efficient task-specific data valuation for nearest neighbor algorithms".

    Examples
    --------
    >>> from skshapley import KNNShapley
    >>> X, y = [[1], [2], [3], [4]], ["cat", "dog", "cat", "cat"]
    >>> KNNShapley(n_neighbors=2).fit(X, y, X_val=[[0]], y_val=["cat"]).values_
    array([ 0.25, -0.25,  0.25,  0.25])
    """

    _fallback = "validates on each training row in turn, leaving it out of its own neighbours."

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: Any = "euclidean",
        transformer: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.transformer = transformer
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, X_val: Any = None, y_val: Any = None) -> Self:
        """Value each row of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,)
            Their class labels.
        X_val, y_val : like ``X`` and ``y``, optional
            The validation rows. Without them, with a warning, each training row is in turn the
            validation row of all the others.

        Returns
        -------
        self
        """
        k = check_count(self.n_neighbors, "n_neighbors")
        train, validation = self._read(X, y, X_val, y_val)
        y, y_val = column_or_1d(train.y), column_or_1d(validation.y)
        check_classification_targets(y)
        check_shared_classes(y, y_val)
        X, X_val = train.table.native, validation.table.native
        if self.transformer is not None:
            transformer = clone(self.transformer).fit(train.table.copy().native, y)
            X, X_val = (
                transformer.transform(part.table.copy().native) for part in (train, validation)
            )
        X, X_val = _numbers(X, "X"), _numbers(X_val, "X_val")
        codes = pd.factorize(np.concatenate([y, y_val], dtype=object))[0]
        block_totals = partial(
            _block_totals,
            X,
            codes[: len(y)],
            X_val,
            codes[len(y) :],
            k,
            self.metric,
            validation is train,
        )
        blocks = row_blocks(len(y_val), max(1, _DISTANCES_PER_BLOCK // len(y)))
        totals = run_tasks(
            block_totals,
            blocks,
            len(blocks),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            description=type(self).__name__,
        )
        self.values_ = sum(totals, np.zeros(len(y))) / len(y_val)
        self.std_errors_ = np.zeros(len(y))
        self.full_score_, self.empty_score_ = float(self.values_.sum()), 0.0
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if self.transformer is not None:
            tags.input_tags = input_tags(self.transformer)
        return tags


def _numbers(X: Any, name: str) -> Any:
    table = as_table(X)
    X = table.native if sparse.issparse(table.native) else table.to_float()
    X = check_array(X, accept_sparse="csr", dtype=np.float64, order="C", ensure_all_finite=False)
    columns = (
        X.indices[~np.isfinite(X.data)] if sparse.issparse(X) else np.nonzero(~np.isfinite(X))[1]
    )
    if len(columns):
        raise ValueError(
            f"Column {table.names[columns[0]]!r} of {name} holds NaN or inf, so distances are "
            "undefined. Pass a transformer that fills the gaps."
        )
    return X


def _block_totals(
    X: Any, y: Array, X_val: Any, y_val: Array, k: int, metric: Any, leave_out: bool, block: slice
) -> Array:
    """Each training row's values, summed over a block of validation rows."""
    if metric in ("euclidean", "l2") and not (sparse.issparse(X) or sparse.issparse(X_val)):
        metric = "sqeuclidean"  # from differences, which keeps ties and large offsets exact
    distances = pairwise_distances(X_val[block], X, metric=metric)
    if np.isnan(distances).any():
        raise ValueError(f"metric={metric!r} gives NaN for some rows. Use another metric.")
    if leave_out:
        np.fill_diagonal(distances[:, block], -np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, int(leave_out) :]
    matches = (y[nearest] == y_val[block, None]).astype(np.float64)
    # From the farthest row inwards, the value changes by (m_j - m_{j+1}) / max(k, j).
    steps = -np.diff(matches, axis=1, append=0) / np.maximum(k, np.arange(1, nearest.shape[1] + 1))
    values = np.cumsum(steps[:, ::-1], axis=1)[:, ::-1]
    return np.bincount(nearest.ravel(), values.ravel(), minlength=len(y))
