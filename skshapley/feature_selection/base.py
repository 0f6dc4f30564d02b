"""What the selectors share: validation, routing, the transform and the retrained model."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, assert_all_finite, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skshapley.explainers.auto import AutoShapley
from skshapley.explainers.base.explainer import BaseExplainer, check_explainer
from skshapley.feature_selection.subsets import Subsets, reduce_table
from skshapley.model_selection.folds import Metadata, metadata_router, read_sample, route
from skshapley.model_selection.sample import Sample
from skshapley.models.training import can_retrain, clone_model, is_trained
from skshapley.tables import Players, Table, as_table, check_columns
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, forget_fit


def _model_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        return hasattr(getattr(self, "estimator_", self._explainer.estimator), method)

    return check


class BaseSelector(Versioned, SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """A selector built on an explainer. Its features are the explainer's: a group is one."""

    explainer: Any
    cv: Any
    n_jobs: int | None
    verbose: int
    support_: Array

    @property
    def _explainer(self) -> Any:
        if isinstance(self.explainer, BaseExplainer):
            return self.explainer
        model = self.explainer
        if self._needs_y() and can_retrain(model) and is_trained(model):
            model = clone_model(model)  # it may have seen these rows, so no loss of it is honest
        explainer = AutoShapley(model, random_state=0)
        if get_config()["enable_metadata_routing"]:  # the model's own request then decides
            explainer.set_fit_request(sample_weight=True)
        return explainer

    def _scorer(self) -> Any:
        """The scorer that metadata may be routed to, if there is one."""
        return None

    def _needs_y(self) -> bool:
        return True

    def _begin_fit(self, X: Any, y: Any, params: Any) -> tuple[Sample, Players, Metadata]:
        forget_fit(self)
        check_explainer(self._explainer)
        name = type(self).__name__
        if y is None and self._needs_y():
            raise ValueError(
                f"{name} requires y to be passed, but the target y is None. Without y, only "
                "ShapleySelector(importance='mean_abs') of a trained model can select."
            )
        metadata = route(name, self._explainer, self.cv, params, self._scorer())
        if metadata.offset is not None:
            raise TypeError(
                f"{name} takes no offset. For an exposure, divide y by it and pass it as "
                "sample_weight; or select by SAGE, which takes one."
            )
        sample = read_sample(self._explainer, X, y, metadata)
        validate_data(self, sample.table.native, skip_check_array=True)
        self._check_finite(sample.table)
        self._labels = sample.table.labels
        return sample, Players.from_groups(sample.table, self._explainer.feature_groups), metadata

    def _keep(self, kept: Array, sample: Sample, players: Players) -> None:
        """Select these features, and retrain the model on them unless it came trained."""
        if not is_trained(self._explainer.estimator):
            subsets = Subsets(self._explainer, sample, players)
            self.estimator_ = subsets.train(kept)
            self._filler = None if subsets.filler is None else subsets.filler.native
            self.elimination_ = "drop" if subsets.filler is None else "constant"
        self.support_ = kept[players.of_column]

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
        return self._read(X).take_columns(np.flatnonzero(self.support_)).native

    def _for_model(self, X: Any) -> Any:
        table = self._read(X)
        if not hasattr(self, "estimator_"):
            raise ValueError(
                f"This {type(self).__name__} has no model of the selected columns, since it was "
                "given a trained model, or was stored by a release that kept none. Fit it with an "
                "untrained model, such as sklearn.clone(model)."
            )
        if not self.support_.any():
            return np.zeros((len(table), 1))
        filler = None if self._filler is None else as_table(self._filler)
        return reduce_table(table, self.support_, filler).copy().native

    @property
    def classes_(self) -> Array:
        """The classes of ``estimator_``."""
        return self.estimator_.classes_

    @available_if(_model_has("predict"))
    def predict(self, X: Any) -> Any:
        """Predict with ``estimator_`` from rows that have all columns."""
        rows = self._for_model(X)
        return self.estimator_.predict(rows)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Class probabilities of ``estimator_`` for rows that have all columns."""
        rows = self._for_model(X)
        return self.estimator_.predict_proba(rows)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """The decision function of ``estimator_`` for rows that have all columns."""
        rows = self._for_model(X)
        return self.estimator_.decision_function(rows)

    @available_if(_model_has("score"))
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The ``score`` of ``estimator_`` on rows that have all columns."""
        rows = self._for_model(X)
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        params = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.estimator_.score(rows, y, **params)

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of ``fit`` to the explainer, the splitter and any scorer."""
        router = metadata_router(type(self).__name__, self._explainer, self.cv, self._scorer())
        return router.add_self_request(self)  # for what ``score`` itself requests

    def __sklearn_is_fitted__(self) -> bool:
        return "support_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner, model = get_tags(self._explainer), self._explainer.estimator
        tags.input_tags = inner.input_tags
        tags.target_tags.required = inner.target_tags.required or self._needs_y()
        if hasattr(model, "__sklearn_tags__"):
            inner = get_tags(model)
            tags.estimator_type = inner.estimator_type
            tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
            tags.target_tags.multi_output = inner.target_tags.multi_output
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
