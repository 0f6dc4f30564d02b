"""Global importance as the share of the loss that each feature removes."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skshapley.explainers.auto import AutoShapley
from skshapley.explainers.base.fit import fit_of
from skshapley.explainers.base.mixins import loss_unit
from skshapley.explainers.base.model_wrapper import ModelWrapper
from skshapley.loss.functions import read_labels, read_loss
from skshapley.loss.importance import StoppingRule, solve_overall
from skshapley.model_selection.sample import Sample
from skshapley.model_selection.training import train_on
from skshapley.models.estimands import estimand_of
from skshapley.models.offsets import check_offset
from skshapley.models.scales import default_scale
from skshapley.models.training import check_is_model, is_trained
from skshapley.models.wrappers import unwrap
from skshapley.plot.diagnostics import plot_sage
from skshapley.tables import Players, Table, as_table
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import (
    aligned,
    check_number,
    check_weights,
    count_or_auto,
    draw_seed,
    forget_fit,
)

_RELATIVE_TOL = 0.01
_HELD_OUT = 0.25


class SAGE(Versioned, ModelWrapper):
    """How much each feature lowers a model's loss (Covert, Lundberg and Lee, 2020).

    The importances are minus the mean of ``explain_loss(X, y)`` with ``X`` as the background, and
    sum to the loss of the mean prediction less the model's loss. They are exact where the budget
    allows, which reading a linear or tree model often makes it do, and are sampled otherwise.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is, and ``fit`` should get rows that it has not
        seen. An untrained one is cloned and trained in ``fit``.
    loss : {"auto", "log_loss", "squared_error"} or callable, default="auto"
        As in ``explain_loss``: by default log loss for a classifier, and squared error for a
        regressor. A function of ``(y_true, y_pred)`` returns one loss per row.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale on which outputs are averaged, before the link and the loss. ``"auto"`` is the
        probability or the prediction, whatever the model. ``"raw"`` lets a linear or boosted
        classifier be read instead of called.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    budget : int or "auto", default="auto"
        The most model rows in all of ``fit``; where the model is read, a coalition counts as one.
        ``"auto"`` stops once no standard error is above 1 % of the largest importance, or at
        about eight million rows; fewer beyond 1,024 columns.
    tol : float, optional
        Stop once no standard error is above this, and warn if the budget runs out first.
    validation_fraction : float, optional
        The share of the rows that is kept from an untrained model, to measure its loss on; by
        default a quarter. On the rows that trained it, memorised noise would look useful.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show progress bars if positive.
    random_state : int, RandomState or Generator, optional
        Seeds the sampling and the split.

    Attributes
    ----------
    importances_ : ndarray of shape (n_features,)
        One per feature or group. Positive means useful, and negative harmful.
    std_errors_ : ndarray of shape (n_features,)
        The error that a larger budget removes; zeros if the importances are exact.
    row_errors_ : ndarray of shape (n_features,)
        The standard error from the choice of rows, which only more rows lower.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's importance, or its group's, and 0 if that is negative. Selectors read this.
    feature_names_ : list of str
        The features and groups that ``importances_`` belong to.
    base_loss_, loss_ : float
        The mean loss with every feature absent, and that of the model.
    unit_ : str
        The loss and the scale, in words.
    n_evaluations_ : int
        Model rows spent on coalitions; 0 where the model is read.
    estimator_ : estimator
        The trained copy of the model.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import SAGE
    >>> def model(X):
    ...     return 2 * X[:, 0] + X[:, 1] + 2 * X[:, 0] * X[:, 1]
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> SAGE(model).fit(X, model(X)).importances_
    array([2.375, 1.125])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        loss: Any = "auto",
        removal: Any = "marginal",
        response: str = "auto",
        feature_groups: Any = None,
        budget: int | str = "auto",
        tol: float | None = None,
        validation_fraction: float | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.loss = loss
        self.removal = removal
        self.response = response
        self.feature_groups = feature_groups
        self.budget = budget
        self.tol = tol
        self.validation_fraction = validation_fraction
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "importances_" in vars(self)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Measure the importances on these rows, which are also the background.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows that a trained model has not seen.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their labels.
        sample_weight : array-like of shape (n_rows,), optional
            Weights of the rows, in the mean loss, in the background, and in any training.
        offset : float or array-like of shape (n_rows,), optional
            A known term of each row's raw score, as in ``explain``; also for any training. With
            one, ``response="auto"`` is a classifier's raw score.

        Returns
        -------
        self
        """
        forget_fit(self)
        check_is_model(self.estimator)
        budget, seed = count_or_auto(self.budget, "budget"), draw_seed(self.random_state)
        if self.tol is not None:
            check_number(self.tol, "tol, unless it is None,")
        table = as_table(X)
        validate_data(self, table.native, y, skip_check_array=True)
        Players.from_groups(table, self.feature_groups)  # fail before a long training run
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        labels = read_labels(y, len(table))
        if offset is not None:
            offset = check_offset(aligned(offset, X, "offset"), len(table))
        model, kept = self._model_and_rows(table, labels, sample_weight, offset, seed)
        weights = check_weights(sample_weight, len(table))[kept]

        explainer = self._explainer(model, offset is not None, seed)
        fit = fit_of(explainer.fit(table.take(kept).native, None, weights))
        problem, options = fit.problem, {"n_jobs": self.n_jobs, "verbose": self.verbose}
        moved = fit.read_offset(None if offset is None else offset[kept], len(kept))
        loss = read_loss(problem, labels[kept], self.loss, len(kept), moved)
        found = solve_overall(
            problem, fit.engine, fit.called_games, loss, budget, self._stop(), **options
        )
        self._warn_if_imprecise(found.values, found.std_errors.max())
        self.estimator_, self.feature_names_ = explainer.estimator_, list(problem.players.names)
        self.std_errors_, self.row_errors_ = found.std_errors, found.row_errors
        self.base_loss_, self.loss_ = found.base_loss, found.loss
        self.unit_ = loss_unit(fit, loss.name, "prediction")
        self.n_evaluations_ = found.n_evaluations
        self.importances_ = 0.0 - found.values
        self.feature_importances_ = np.maximum(self.importances_, 0)[problem.players.of_column]
        return self

    def _model_and_rows(
        self, table: Table, y: Array, sample_weight: Any, offset: Array | None, seed: int
    ) -> tuple[Any, Array]:
        """A trained model, and the positions of the rows that measure its loss."""
        weights, fraction = check_weights(sample_weight, len(table)), self.validation_fraction
        train = test = np.flatnonzero(weights)
        if fraction is not None:
            check_number(fraction, "validation_fraction, unless it is None,", below=1)
        if is_trained(self.estimator):
            if fraction is not None:
                raise ValueError(
                    "validation_fraction keeps rows from a model's training, but this model is "
                    "already trained. Leave it at None, and pass rows that the model has not seen."
                )
            return self.estimator, test
        strata = y[test] if is_classifier(self.estimator) and y.ndim == 1 else None
        if strata is not None and pd.Series(strata).value_counts().min() < 2:
            strata = None
        halves = train_test_split(
            test, test_size=fraction or _HELD_OUT, stratify=strata, random_state=seed
        )
        train, test = map(np.sort, halves)
        own = None if sample_weight is None else weights[train]
        if offset is not None:
            sample = Sample(table.take(train), y[train], own, offset=offset[train])
            return train_on(self.estimator, sample), test
        return self._own_model(table.take(train), y[train], own), test

    def _explainer(self, model: Any, has_offset: bool, seed: int) -> AutoShapley:
        response, final = self.response, unwrap(model)[1]
        if isinstance(response, str) and response == "auto":
            response = "raw" if estimand_of(final).gives_margins else default_scale(final)
            response = "raw" if has_offset and response == "probability" else response
        return AutoShapley(
            model,
            removal=self.removal,
            response=response,
            feature_groups=self.feature_groups,
            n_jobs=self.n_jobs,
            random_state=seed,
        )

    def _stop(self) -> StoppingRule | None:
        tol = self.tol
        if tol is not None:
            return lambda _, errors: bool(errors.max() <= tol)
        if isinstance(self.budget, str):
            return lambda values, errors: bool(errors.max() <= _RELATIVE_TOL * np.abs(values).max())
        return None

    def _warn_if_imprecise(self, values: Array, error: float) -> None:
        if self.tol is not None and error > self.tol:
            advice = f"above tol={self.tol}. Raise budget or tol"
        elif self.tol is None and self.budget == "auto" and error > np.abs(values).max() / 10:
            advice = "over a tenth of the largest importance. Set a budget, or group the features"
        else:
            return
        warnings.warn(
            f"The budget ran out with standard errors of up to {error:.3g}, {advice}.",
            ConvergenceWarning,
            stacklevel=3,
        )

    def summary(self) -> pd.DataFrame:
        """The columns ``importance``, ``std_error`` and ``row_error``, most useful first."""
        check_is_fitted(self)
        columns = {
            "importance": self.importances_,
            "std_error": self.std_errors_,
            "row_error": self.row_errors_,
        }
        table = pd.DataFrame(columns, pd.Index(self.feature_names_, name="feature"))
        return table.sort_values("importance", ascending=False, kind="stable")

    def plot(self, *, max_features: int | None = 12, color: Any = None, ax: Any = None) -> Any:
        """Bars of the importances, with 95 % intervals that count both kinds of error.

        Parameters
        ----------
        max_features : int or None, default=12
            The most bars. The features of least effect share the last one.
        color : colour, optional
            Any matplotlib colour, or a pair of them for negative and positive values.
        ax : matplotlib Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib Axes
        """
        check_is_fitted(self)
        errors = np.hypot(self.std_errors_, np.nan_to_num(self.row_errors_))
        return plot_sage(
            self.feature_names_, self.importances_, errors, self.unit_, max_features, color, ax
        )
