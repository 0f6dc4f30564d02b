"""What the selectors share: validation, routing, tags, and a transform that keeps frames."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, assert_all_finite, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted, validate_data

from skshapley.explainers.base.explainer import check_explainer
from skshapley.feature_selection.subsets import take_columns
from skshapley.model_selection.folds import (
    Metadata,
    metadata_router,
    read_sample,
    route,
)
from skshapley.model_selection.sample import Sample
from skshapley.tables import Players, Table, as_table, check_columns
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import forget_fit


class BaseSelector(Versioned, SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """A selector built on an explainer. Its features are the explainer's: a group is one."""

    explainer: Any
    cv: Any
    n_jobs: int | None
    verbose: int
    support_: Array

    def _scorer(self) -> Any:
        """The scorer that metadata may be routed to, if there is one."""
        return None

    def _needs_y(self) -> bool:
        return True

    def _begin_fit(self, X: Any, y: Any, params: Any) -> tuple[Sample, Players, Metadata]:
        forget_fit(self)
        check_explainer(self.explainer)
        name = type(self).__name__
        if y is None and self._needs_y():
            raise ValueError(
                f"{name} requires y to be passed, but the target y is None. Without y, only "
                "ShapleySelector(importance='mean_abs') of a trained model can select."
            )
        metadata = route(name, self.explainer, self.cv, params, self._scorer())
        sample = read_sample(self.explainer, X, y, metadata)
        validate_data(self, sample.table.native, skip_check_array=True)
        self._check_finite(sample.table)
        self._labels = sample.table.labels
        return sample, Players.from_groups(sample.table, self.explainer.feature_groups), metadata

    def _read(self, X: Any) -> Table:
        check_is_fitted(self)
        table = as_table(X)
        if table.labels is not None and self._labels is not None:
            check_columns(table.labels, self._labels)
        validate_data(self, table.native, skip_check_array=True, reset=False)
        self._check_finite(table)
        return table

    def _check_finite(self, table: Table) -> None:
        """As ``transform`` does for arrays, also in cells that the model never gets to see."""
        if table.labels is None and not get_tags(self).input_tags.allow_nan:
            assert_all_finite(table.native, input_name="X")

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. A data frame stays one, with its dtypes and index.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns seen in ``fit``.

        Returns
        -------
        array, sparse matrix or data frame of shape (n_rows, n_selected)
        """
        check_is_fitted(self)
        table = as_table(X)
        if table.labels is None:
            return super().transform(table.native)
        if not self.support_.any():
            warnings.warn(
                "No features were selected: either the data is too noisy or the selection test "
                "too strict.",
                UserWarning,
                stacklevel=2,
            )
        return take_columns(self._read(X), np.flatnonzero(self.support_)).native

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of ``fit`` to the explainer, the splitter and any scorer."""
        return metadata_router(type(self).__name__, self.explainer, self.cv, self._scorer())

    def __sklearn_is_fitted__(self) -> bool:
        return "support_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.explainer, "__sklearn_tags__"):
            inner = get_tags(self.explainer)
            tags.input_tags = inner.input_tags
            tags.target_tags.required = inner.target_tags.required or self._needs_y()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
