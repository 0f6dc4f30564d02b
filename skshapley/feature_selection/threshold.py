"""Selection of the most important features."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from skshapley.feature_selection.base import BaseSelector
from skshapley.feature_selection.importance import IMPORTANCES, held_out_importances
from skshapley.model_selection.folds import make_splits, warn_if_trained
from skshapley.model_selection.sample import Split
from skshapley.models.training import is_trained
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option


class ShapleySelector(BaseSelector):
    """Keep the features whose out-of-fold Shapley values matter most.

    Parameters
    ----------
    explainer : estimator or explainer
        A model, whose clones are trained and explained by :class:`AutoShapley`, or an explainer. A
        trained model that is frozen, inside an explainer or ranked by ``"mean_abs"`` is used as it
        is, with no folds and no ``estimator_``; its loss is honest only on rows that it has not
        seen. A group in ``feature_groups`` is one feature, kept or dropped whole.
    max_features : int or callable, optional
        The most features to keep, or a function of ``X`` that returns that number.
    threshold : float or str, optional
        The least importance to keep: a number, ``"mean"``, ``"median"``, or a multiple such as
        ``"1.25*mean"``. By default there is none if ``max_features`` is given; otherwise a loss
        importance must be positive, and a mean absolute value must reach the mean.
    importance : {"loss", "mean_abs"}, default="loss"
        ``"loss"`` is how much the loss of held-out predictions rises when a feature's Shapley
        value is taken out of them. They are recalibrated first, so class weights, resampling and
        overconfidence do not move it. It is near or below zero for noise that the model has
        fitted, and is refused for a model that does not predict ``y``. Of near-copies, the
        strongest is credited with what they share. ``"mean_abs"`` is the mean absolute value,
        which measures how much the model uses a feature, rightly or not.
    cv : int, splitter or iterable of splits, default=5
        A number of folds is stratified for classifiers, and keeps ``groups`` whole.
    n_jobs : int, optional
        Workers over folds; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar over folds if positive.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_columns,)
        The importance of each column, or of its group.
    selection_frequency_ : ndarray of shape (n_columns,)
        The share of folds that would have chosen each column, by the same rule on their own
        held-out rows. A trained model has one fold.
    threshold_ : float
        The threshold that was applied.
    support_ : ndarray of bool of shape (n_columns,)
        The selected columns.
    estimator_ : estimator
        The model, retrained on all rows with the selected features. ``predict`` and ``score`` of
        this selector take all columns and pass them on as it expects them.
    elimination_ : {"drop", "constant"}
        Whether ``estimator_`` takes only the selected columns, or all with the others constant.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skshapley import ShapleySelector
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> selector = ShapleySelector(Ridge(), max_features=3).fit(X, y)
    >>> list(selector.transform(X))
    ['bmi', 'bp', 's5']
    """

    _added: ClassVar[dict[str, Any]] = {"selection_frequency_": None}

    def __init__(
        self,
        explainer: Any,
        *,
        max_features: int | Callable[[Any], int] | None = None,
        threshold: float | str | None = None,
        importance: str = "loss",
        cv: Any = 5,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.explainer = explainer
        self.max_features = max_features
        self.threshold = threshold
        self.importance = importance
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _needs_y(self) -> bool:
        return self.importance == "loss"

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Measure the importances, and choose the features.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows.
        y : array-like, optional
            Targets. Only ``importance="mean_abs"`` of a trained model does without.
        **params : dict
            ``groups`` for the splitter, and ``sample_weight`` for the explainer and the
            importances; or what they request when metadata routing is enabled.

        Returns
        -------
        self
        """
        check_option(self.importance, "importance", IMPORTANCES)
        sample, players, metadata = self._begin_fit(X, y, params)
        most = self.max_features(X) if callable(self.max_features) else self.max_features
        most = len(players) if most is None else check_count(most, "max_features")
        self._threshold(np.zeros(1))  # fail before a long training run
        if not is_trained(self._explainer.estimator):
            splits = make_splits(self._explainer, sample, self.cv, metadata.split)
        else:
            splits = [Split(np.arange(len(sample)), np.arange(len(sample)))]
            if self.importance == "loss":
                warn_if_trained(self._explainer, "its loss is not held out if it saw these rows")
        sample = sample.ordered_as(splits)
        importances = held_out_importances(
            self._explainer,
            sample,
            splits,
            self.importance,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        self.threshold_ = self._threshold(importances.values)
        self.feature_importances_ = importances.values[players.of_column]
        choices = [self._choose(fold, most) for fold in importances.by_fold]
        self.selection_frequency_ = np.mean(choices, axis=0)[players.of_column]
        self._keep(self._choose(importances.values, most), sample, players)
        return self

    def _choose(self, importances: Array, most: int) -> Array:
        kept = importances >= self._threshold(importances)
        kept[np.argsort(-importances, kind="stable")[most:]] = False
        return kept

    def _threshold(self, importances: Array) -> float:
        rule = self.threshold
        if rule is None and self.max_features is not None:
            return -np.inf
        if rule is None:
            smallest_positive = np.finfo(np.float64).tiny
            return float(smallest_positive if self.importance == "loss" else importances.mean())
        if isinstance(rule, Real) and not np.isnan(rule):
            return float(rule)
        factor, _, name = str(rule).replace(" ", "").rpartition("*")
        try:
            statistic: Any = {"mean": np.mean, "median": np.median}[name]
            return float(factor or 1) * float(statistic(importances))
        except (KeyError, ValueError):
            raise ValueError(
                f"threshold={rule!r} is not supported. Use a number, 'mean', 'median', or a "
                "multiple such as '1.25*mean'."
            ) from None
