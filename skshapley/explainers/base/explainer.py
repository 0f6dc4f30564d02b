"""The contract that every explainer follows."""

import copy
from abc import ABC
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from skshapley.column_map.batches import check_batches
from skshapley.engines.base import Engine
from skshapley.engines.games import resolve_budget, sampling_engine
from skshapley.explainers.base.background import (
    own_copy,
    with_unused_categories,
    without_unused_categories,
)
from skshapley.explainers.base.dask import lazy_on_dask_frames
from skshapley.explainers.base.fit import Fit, fit_of
from skshapley.explainers.base.model_wrapper import ModelWrapper
from skshapley.explainers.base.tensors import (
    Shape,
    flat_removal,
    flat_table,
    of_flat_rows,
    row_shape,
)
from skshapley.explanation import Explanation
from skshapley.games.regression.kernel import kernel_method
from skshapley.models.modules import is_module
from skshapley.models.problem import Problem
from skshapley.models.response import resolve_response
from skshapley.models.stored import stored_response
from skshapley.models.training import check_is_model, is_frozen, is_trained
from skshapley.models.wrappers import unwrap
from skshapley.removal.base import BaseRemoval
from skshapley.tables import Players, Table, as_table
from skshapley.tables.players import output_feature_names
from skshapley.utils.persistence import VERSION_KEY, Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import (
    aligned,
    check_count,
    check_weights,
    draw_seed,
    forget_fit,
    listing,
)


@lazy_on_dask_frames
class BaseExplainer(Versioned, TransformerMixin, ModelWrapper, ABC):
    """Poses the problem in ``fit``, and turns an engine's numbers into explanations.

    A subclass stores its parameters, learns in ``_learn`` what pickles must keep, and derives the
    rest in ``_build``.
    """

    response: str
    target: Any
    feature_groups: Any
    n_jobs: int | None
    verbose: int

    # Whether the method reads the model's structure, and so by default explains its raw score.
    _reads_model: ClassVar[bool] = False
    _is_amortized: ClassVar[bool] = False  # whether it trains a network that gives the values
    _row_shape: Shape = None
    _names_cells = True  # by their place in a row with several axes
    _derived = ("_built", "_importances")
    _numbered = False  # whether a frame that the model returns is read by position, not by label

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state[VERSION_KEY] >= 3:
            return
        self._numbered = state.get("_numbered", True)
        if self._row_shape:
            self._names_cells = False
        params = state.get("_fit_params") and self._fit_params
        if params and "response" in params and not self._reads_model:
            params["response"] = stored_response(self.estimator_, params["response"])

    def _learn(self, problem: Problem) -> None:
        """Check parameters and set the fitted attributes that cannot be derived again."""

    def _build(self, problem: Problem) -> Engine:
        """Derive the engine, in ``fit`` and again after unpickling, without changing ``self``."""
        raise NotImplementedError

    def _fit_engine(self, problem: Problem) -> Engine:
        """``_build`` as ``fit`` calls it, for what is learned from a part of the engine."""
        return self._build(problem)

    def _interaction_engine(self, fit: Fit) -> Engine:
        """An engine whose values have two axes of players."""
        return fit.engine.interactions(fit.n_jobs)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take ``X`` as the background, and train a clone of the model if it is untrained.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The background. All of it is used. An array or tensor may have more axes.
        y : array-like, optional
            Targets, needed only to train an untrained model.
        sample_weight : array-like of shape (n_rows,), optional
            Weights of the background rows, also forwarded to a model that is trained here.

        Returns
        -------
        self
        """
        forget_fit(self)
        check_is_model(self.estimator)
        self._row_shape = row_shape(X)
        table = self._as_table(X)
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        weights = check_weights(sample_weight, len(table))
        self._players(table)  # fail before a long training run
        validate_data(self, table.native, skip_check_array=True)
        self.estimator_ = self._own_model(
            table, y, None if sample_weight is None else weights, self._row_shape
        )
        if is_module(unwrap(self.estimator_)[1]):
            self.estimator_ = of_flat_rows(self.estimator_, self._row_shape)

        kept = np.flatnonzero(weights)
        background = own_copy(table if weights.all() else table.take(kept))
        self._background = background.native
        self._weights = weights[kept] / weights.max()
        self._seed = draw_seed(getattr(self, "random_state", 0))
        if with_unused_categories(background):
            predict = self._make_problem().response.predict
            self._background = without_unused_categories(background, predict).native
        return self._fit_background()

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and give the values of ``X`` in a form that a later step can learn from.

        An untrained model is cross-fitted, as in ``TargetEncoder``: each row's values come from a
        model and a background that never saw it, out of five folds. ``transform`` then uses the
        model of all rows. With ``y``, a trained model is refused unless it is frozen.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_features * n_outputs)
        """
        from skshapley.model_selection.folds import cross_fit

        check_is_model(model := self.estimator)
        if not is_trained(model):
            return cross_fit(fit_of(self.fit(X, y, sample_weight)), model, X, y, sample_weight)
        if y is not None and not is_frozen(model):
            raise ValueError(
                f"The {type(model).__name__} is already trained. If it saw these rows, their "
                "values give y away to the step that learns from them. Pass sklearn.clone(model) "
                "for out-of-fold values; or, if it never saw them, wrap it in "
                "sklearn.frozen.FrozenEstimator."
            )
        return self.fit(X, y, sample_weight).transform(X)

    def _fit_background(self) -> Self:
        """The rest of ``fit``, once the model, background and seed are in place."""
        self._numbered = False
        # What the engine is rebuilt from, whatever set_params does after this fit.
        self._fit_params = self.get_params(deep=False) | {"estimator": None}
        for name in self._fit_params.keys() & {"feature_groups", "column_map"}:
            self._fit_params[name] = copy.deepcopy(self._fit_params[name])
        self._built = fit = self._fit_method()
        problem, base_value = fit.problem, fit.engine.base_value.copy()
        self.base_value_ = base_value if problem.response.output_names else float(base_value[0])
        return self

    def _fit_method(self) -> Fit:
        problem = self._make_problem()
        if not self._reads_model:  # else the engine tests the steps themselves
            check_batches(problem, None)
        self._learn(problem)
        engine = self._fit_engine(problem)
        twin = self._as_fitted()
        return Fit(problem, engine, twin, twin)

    def _rebuild(self) -> Fit:
        twin = self._as_fitted()
        problem = twin._make_problem()
        return Fit(problem, twin._build(problem), twin, twin)

    def explain(self, X: Any, *, offset: Any = None) -> Explanation:
        """Explain each row of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, dict, list of dicts or Series
            Any number of rows; a dict or Series is one. Named columns are matched to the
            background's, and others are ignored.
        offset : float or array-like of shape (n_rows,) or (n_rows, n_scores), optional
            A known term of each row's raw score, such as the log of an exposure. It goes into the
            row's base value, and the predictions are the library's own with that offset.

        Returns
        -------
        Explanation
            For a Dask DataFrame, a :class:`LazyExplanation`.
        """
        return fit_of(self).explain(X, offset)

    def transform(self, X: Any) -> Any:
        """The values of :meth:`explain`, with one column per feature and output.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns of the background.

        Returns
        -------
        ndarray of shape (n_rows, n_features * n_outputs)
            For a Dask DataFrame, a lazy one with the same partitions.
        """
        fit = fit_of(self)
        values = fit.attribute(fit.read(X)).values
        return values.reshape(len(values), -1)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the estimated mean squared error of the values of ``X``; 0 for exact methods.

        The error is against the exact values for the whole background.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns of the background.
        y : None
            Ignored.

        Returns
        -------
        float
        """
        fit = fit_of(self)
        rows = fit.read(X)
        if fit.engine.is_exact and fit.engine.confirmed(fit.cast_and_check(rows)).is_exact:
            return 0.0
        found = fit.attribute(rows)
        if found.std_errors is not None:
            return -float(np.mean(found.std_errors**2))
        # A method that cannot tell its own error is measured against KernelShapley on its game.
        games, method = fit.called_games(), kernel_method()
        budget = resolve_budget(fit.problem, games, method)
        reference = fit.attribute(rows, sampling_engine(fit.problem, games, method, budget))
        assert reference.std_errors is not None
        # The reference's own noise adds to the distance, so its variance is taken off.
        errors = (found.values - reference.values) ** 2 - reference.std_errors**2
        return -max(0.0, float(errors.mean()))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names of the input columns. They must equal ``feature_names_in_`` where that is set.

        Returns
        -------
        ndarray of str
            The features, or ``{feature}_{output}`` with several outputs.
        """
        problem, names = self._problem, self._ready().feature_names
        if input_features is not None:
            given = [str(name) for name in input_features]
            if given != list(getattr(self, "feature_names_in_", given)):
                raise ValueError(
                    "input_features is not equal to feature_names_in_: "
                    f"{listing(self.feature_names_in_)}."
                )
            if len(given) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(given)}."
                )
            renamed = dict(zip(problem.background.names, given, strict=True))
            names = [renamed.get(name, name) for name in names]
        return np.array(output_feature_names(names, problem.response.output_names), dtype=object)

    @property
    def feature_importances_(self) -> Array:
        """Mean absolute value over the background, per input column; computed on first use.

        Every column of a group has the group's importance, so selectors keep groups whole.
        A mixed column that is kept adds its importance to each of its inputs.
        """
        return self._player_importances()[self._problem.players.of_column]

    def _player_importances(self) -> Array:
        fit, problem = fit_of(self), self._problem
        if "_importances" not in vars(self):
            total = np.zeros(len(fit.feature_names))
            step = max(1, (1 << 24) // (len(problem.players) * problem.response.n_outputs))
            for start in range(0, len(problem.background), step):
                block = slice(start, start + step)
                values = fit.attribute(problem.background.take(block)).values
                total += problem.weights[block] @ np.abs(values).mean(axis=2)
            for kept, importance in zip(
                fit.engine.kept, total[len(problem.players) :], strict=True
            ):
                total[list(kept.inputs)] += importance
            self._importances = total
        return self._importances

    def __sklearn_is_fitted__(self) -> bool:
        return "base_value_" in vars(self)

    def _make_problem(self) -> Problem:
        background = as_table(self._background)
        players = self._players(background)
        response = resolve_response(
            of_flat_rows(self.estimator_, self._row_shape),
            background,
            self.response,
            self.target,
            additive=self._reads_model,
            batch_size=self._rows_per_call(),
            numbered=self._numbered,
            players=players,
        )
        weights = self._weights / self._weights.sum()
        return Problem(response, background, weights, players, self._seed)

    def _rows_per_call(self) -> int | None:
        # An explainer that trains a network has a batch_size for that.
        size = None if self._is_amortized else getattr(self, "batch_size", None)
        return None if size is None else check_count(size, "batch_size, unless it is None,")

    def _as_fitted(self) -> Self:
        """A shallow copy with the parameters that ``fit`` saw, which itself explains nothing."""
        twin = copy.copy(self)
        twin.__dict__.update(self._fit_params, n_jobs=self.n_jobs, verbose=self.verbose)
        twin.__dict__.pop("base_value_", None)
        return twin

    def _ready(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit with the background rows."
            )
        if "_built" not in vars(self):  # just unpickled
            self._built = self._rebuild()
        return self._built

    @property
    def _problem(self) -> Problem:
        return self._ready().problem

    @property
    def _engine(self) -> Engine:
        return self._ready().engine

    def _as_table(self, X: Any) -> Table:
        return flat_table(X, self._row_shape)

    def _players(self, table: Table) -> Players:
        shape = self._row_shape if self._names_cells else None
        return Players.from_groups(table, self.feature_groups, shape)

    def _fresh_removal(self) -> BaseRemoval:
        return flat_removal(self.removal, self._row_shape)  # type: ignore[attr-defined]


def check_explainer(explainer: Any, name: str = "explainer") -> None:
    """Raise unless this explains the rows of a table, with something that can predict."""
    if not isinstance(explainer, BaseExplainer):
        raise TypeError(
            f"{name} is a {type(explainer).__name__}, not an explainer of tables. Wrap the model "
            "in one, as in AutoShapley(model)."
        )
    check_is_model(explainer.estimator)
    final = unwrap(explainer.estimator)[1]
    is_search = hasattr(final, "param_grid") or hasattr(final, "param_distributions")
    if is_search and not getattr(final, "refit", True):
        raise ValueError(
            f"The {type(final).__name__} has refit=False, so it keeps no model to explain. Set "
            "refit=True."
        )
