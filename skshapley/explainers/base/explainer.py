"""The contract that every explainer follows."""

import copy
import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import validate_data

from skshapley.engines.base import Attribution, Engine
from skshapley.explainers.base.lazy import lazy_on_dask_frames
from skshapley.explainers.base.ownership import ModelWrapper
from skshapley.explanation import Explanation
from skshapley.models.batches import check_batches
from skshapley.models.inputs import check_model_columns, check_same_sparsity
from skshapley.models.pipeline.running import transformed
from skshapley.models.problem import Problem
from skshapley.models.response import resolve_response
from skshapley.models.training import check_is_model
from skshapley.removal import Baseline, Marginal
from skshapley.tables import Players, Table, admit, as_table, check_columns, read_request
from skshapley.tables.players import output_feature_names
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import (
    aligned,
    check_count,
    check_weights,
    draw_seed,
    forget_fit,
    listing,
)

MAX_VALUE_BYTES = 32 << 30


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
    _additive: ClassVar[bool] = False
    _derived = ("_built", "_importances")

    def _learn(self, problem: Problem) -> None:
        """Check parameters and set the fitted attributes that cannot be derived again."""

    @abstractmethod
    def _build(self, problem: Problem) -> Engine:
        """Derive the engine, in ``fit`` and again after unpickling, without changing ``self``."""

    def _fit_engine(self, problem: Problem) -> Engine:
        """``_build`` as ``fit`` calls it, for what is learned from a part of the engine."""
        return self._build(problem)

    def _check_batches(self, problem: Problem, rows: Table | None = None) -> None:
        """Raise if the output for the background, or for these rows, depends on their batch."""
        check_batches(problem, rows)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take ``X`` as the background, and train a clone of the model if it is untrained.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The background. All of it is used.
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
        table = self._as_table(X)
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        weights = check_weights(sample_weight, len(table))
        Players.from_groups(table, self.feature_groups)  # fail before a long training run
        validate_data(self, table.native, skip_check_array=True)
        self.estimator_ = self._own_model(table, y, None if sample_weight is None else weights)

        kept = np.flatnonzero(weights)
        self._background = (table.copy() if weights.all() else table.take(kept)).native
        self._weights = weights[kept] / weights.max()
        self._seed = draw_seed(getattr(self, "random_state", 0))
        return self._fit_background()

    def _fit_background(self) -> Self:
        """The rest of ``fit``, once the model, background and seed are in place."""
        # What the engine is rebuilt from, whatever set_params does after this fit.
        self._fit_params = self.get_params(deep=False) | {
            "estimator": None,
        }
        for name in self._fit_params.keys() & {"feature_groups", "column_map"}:
            self._fit_params[name] = copy.deepcopy(self._fit_params[name])
        problem = self._pose()
        self._check_batches(problem)
        self._learn(problem)
        self._built = problem, self._fit_engine(problem)
        base_value = self._built[1].base_value.copy()
        self.base_value_ = base_value if problem.response.output_names else float(base_value[0])
        return self

    def explain(self, X: Any) -> Explanation:
        """Explain each row of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, dict, list of dicts or Series
            Any number of rows; a dict or Series is one. Named columns are matched to the
            background's, and others are ignored.

        Returns
        -------
        Explanation
            For a Dask DataFrame, a :class:`LazyExplanation`.
        """
        return self._explain(self._read_request(X), self._engine)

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
        values = self._attribute(self._read(X), self._engine).values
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
        rows = self._read(X)
        if self._engine.is_exact:
            return 0.0
        found = self._attribute(rows, self._engine)
        if found.std_errors is None:
            return -self._measure_error(rows, found.values)
        return -float(np.mean(found.std_errors**2))

    def _measure_error(self, rows: Table, values: Array) -> float:
        """The mean squared error of values that have no standard errors."""
        raise NotImplementedError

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
        problem = self._problem
        names = self._feature_names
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
        problem = self._problem
        if "_importances" not in vars(self):
            total = np.zeros(len(self._feature_names))
            step = max(1, (1 << 24) // (len(problem.players) * problem.response.n_outputs))
            for start in range(0, len(problem.background), step):
                block = slice(start, start + step)
                values = self._attribute(problem.background.take(block), self._engine).values
                total += problem.weights[block] @ np.abs(values).mean(axis=2)
            for kept, importance in zip(
                self._engine.kept, total[len(problem.players) :], strict=True
            ):
                total[list(kept.inputs)] += importance
            self._importances = total
        return self._importances[problem.players.of_column]

    def __sklearn_is_fitted__(self) -> bool:
        return "base_value_" in vars(self)

    def _pose(self) -> Problem:
        background = as_table(self._background)
        response = resolve_response(
            self.estimator_,
            background,
            self.response,
            self.target,
            additive=self._additive,
            batch_size=self._rows_per_call(),
        )
        players = Players.from_groups(background, self.feature_groups)
        weights = self._weights / self._weights.sum()
        return Problem(response, background, weights, players, self._seed)

    def _rows_per_call(self) -> int | None:
        # An explainer that trains a network has a batch_size for that.
        size = None if hasattr(self, "max_epochs") else getattr(self, "batch_size", None)
        return None if size is None else check_count(size, "batch_size, unless it is None,")

    def _as_fitted(self) -> Self:
        """A shallow copy with the parameters that ``fit`` saw."""
        twin = copy.copy(self)
        twin.__dict__.update(self._fit_params, n_jobs=self.n_jobs, verbose=self.verbose)
        return twin

    def _ready(self) -> tuple[Problem, Engine]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit with the background rows."
            )
        if "_built" not in vars(self):  # just unpickled
            twin = self._as_fitted()
            problem = twin._pose()
            self._built = problem, twin._build(problem)
        return self._built

    @property
    def _problem(self) -> Problem:
        return self._ready()[0]

    @property
    def _engine(self) -> Engine:
        return self._ready()[1]

    @property
    def _feature_names(self) -> list[str]:
        return [*self._problem.players.names, *(kept.name for kept in self._engine.kept)]

    def _as_table(self, X: Any) -> Table:
        return as_table(X)

    def _read(self, X: Any) -> Table:
        """Wrap rows to explain, and check them against the background."""
        background = self._problem.background
        rows = self._as_table(X)
        if rows.labels is not None and background.labels is not None:
            check_columns(rows.labels, background.labels)
        elif rows.labels or background.labels or rows.n_columns != background.n_columns:
            validate_data(self, rows.native, skip_check_array=True, reset=False)
            check_model_columns(self.estimator_, rows)  # the model will not see these labels
        check_same_sparsity(self.estimator_, background, rows)
        return rows

    def _read_request(self, X: Any) -> Table:
        """Like ``_read``, for records, columns in any order, and no rows."""
        return read_request(X, self._problem.background, self._read)

    def _attribute(self, rows: Table, engine: Engine) -> Attribution:
        conformed = admit(self._problem.background, rows, self._problem.response.predict)
        self._check_size(len(rows))
        self._check_batches(self._problem, conformed)
        name = type(self).__name__
        result = engine.run(conformed, n_jobs=self.n_jobs, verbose=self.verbose, description=name)
        if result.converged is not None and not result.converged.all():
            late = np.flatnonzero(~result.converged)
            warnings.warn(
                f"{len(late)} of {len(rows)} rows ran out of budget before their standard errors "
                f"fell below tol (positions {listing(late)}). Raise budget or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return result

    def _check_size(self, n_rows: int) -> None:
        n_features, n_outputs = len(self._problem.players), self._problem.response.n_outputs
        if (size := 8 * n_rows * n_features * n_outputs) > MAX_VALUE_BYTES:
            raise ValueError(
                f"The values of {n_rows:,} rows, {n_features:,} features and {n_outputs} output(s) "
                f"take {size / 2**30:,.0f} GiB, and the limit is {MAX_VALUE_BYTES >> 30} GiB. "
                "Explain fewer rows per call, choose one target, or use feature_groups."
            )

    def _with_kept_columns(self, rows: Table) -> tuple[Any, list[list[int]] | None]:
        """The ``data`` and ``feature_columns`` of an explanation of these rows."""
        players, kept = self._problem.players, self._engine.kept
        if not kept:
            return rows.copy().native, players.columns if players.has_groups else None
        data, conformed = rows.to_pandas().copy(), self._problem.background.conform(rows)
        for own in kept:
            column = transformed(own.steps, conformed).column(own.column).array if len(rows) else []
            data[own.name] = column
        added = [[j] for j in range(rows.n_columns, data.shape[1])]
        return data, players.columns + added if players.has_groups else None

    def _explain(self, rows: Table, engine: Engine, *, pairs: bool = False) -> Explanation:
        response, names = self._problem.response, self._feature_names
        if len(rows):
            result = self._attribute(rows, engine)
        else:
            none = np.zeros((0, *[len(names)] * (1 + pairs), response.n_outputs))
            result = Attribution(none, np.zeros((0, response.n_outputs)), none)
        outputs = slice(None) if response.output_names else 0
        std_errors = np.zeros(result.values.shape) if engine.is_exact else result.std_errors
        base_values, spent = result.base_values, result.n_evaluations
        data, feature_columns = self._with_kept_columns(rows)
        sums = result.shapley_std_errors
        if base_values is None:
            base_values = np.repeat(engine.base_value[None], len(rows), axis=0)
        return Explanation(
            values=result.values[..., outputs],
            base_values=base_values[..., outputs],
            predictions=result.predictions[..., outputs],
            std_errors=None if std_errors is None else std_errors[..., outputs],
            data=data,
            feature_names=names,
            output_names=copy.copy(response.output_names),
            response=response.scale,
            n_evaluations=np.zeros(len(rows), dtype=np.int64) if spent is None else spent,
            target=response.target,
            quantity=engine.quantity,
            link=None if response.link is None else response.link.name,
            unit=response.unit,
            background=self._describe_background(),
            shapley_std_errors=None if sums is None else sums[..., outputs],
            feature_columns=feature_columns,
        )

    def _describe_background(self) -> str:
        removal, n_rows = getattr(self, "removal_", None), len(self._weights)
        rows = f"{n_rows:,} background row{'s' * (n_rows > 1)}"
        if removal is None or type(removal) is Marginal:
            return f"the mean over {rows}"
        if isinstance(removal, Baseline):
            return "one reference row"
        return f"{type(removal).__name__} removal, learned from {rows}"
