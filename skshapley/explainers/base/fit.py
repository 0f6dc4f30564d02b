"""The record of a fit: what explains rows, and all that a workflow may know of an explainer."""

import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from skshapley.column_map.batches import check_batches
from skshapley.engines.base import Attribution, Engine
from skshapley.explainers.base.tensors import unflattened
from skshapley.explanation import Explanation
from skshapley.explanation.arrays import LEVELS, PER_OUTPUT, arrays, by_output, typed_like
from skshapley.models.inputs import check_model_columns, check_same_sparsity
from skshapley.models.offsets import Offset, read_offset
from skshapley.models.problem import Problem
from skshapley.models.steps import transformed
from skshapley.removal import Baseline, Marginal
from skshapley.removal.base import BaseRemoval, GameFactory
from skshapley.tables import Table, cast_and_check, check_columns, read_request
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, listing

MAX_VALUE_BYTES = 32 << 30


@dataclass(frozen=True)
class Fit:
    """The problem that was posed, and the engine that solves it. It is derived, and never stored.

    Both explainers are copies with the parameters that ``fit`` saw, whatever was set since.
    """

    problem: Problem
    engine: Engine
    explainer: Any  # the user's
    chosen: Any  # the one that built the engine, which differs for ``AutoShapley``
    n_jobs: int | None = None
    verbose: int = 0

    @property
    def removal(self) -> BaseRemoval | None:
        """As learned; None for path-dependent values, whose game is the model's own."""
        return getattr(self.chosen, "removal_", None)

    @property
    def is_amortized(self) -> bool:
        """Whether the values come from a network that was trained on this background."""
        return self.chosen._is_amortized

    @property
    def feature_names(self) -> list[str]:
        return [*self.problem.players.names, *(kept.name for kept in self.engine.kept)]

    @property
    def options(self) -> dict[str, Any]:
        """For ``Engine.run``."""
        name = type(self.explainer).__name__
        return {"n_jobs": self.n_jobs, "verbose": self.verbose, "description": name}

    def read(self, X: Any) -> Table:
        """Wrap rows to explain, and check them against the background."""
        background, model = self.problem.background, self.explainer.estimator_
        rows = self.explainer._as_table(X)
        if rows.labels is not None and background.labels is not None:
            check_columns(rows.labels, background.labels)
        elif rows.labels or background.labels or rows.n_columns != background.n_columns:
            validate_data(self.explainer, rows.native, skip_check_array=True, reset=False)
            check_model_columns(model, rows)  # the model will not see these labels
        check_same_sparsity(model, background, rows)
        return rows

    def read_request(self, X: Any) -> Table:
        """Like ``read``, for records, columns in any order, and no rows."""
        return read_request(X, self.problem.background, self.read)

    def cast_and_check(self, rows: Table) -> Table:
        """Rows as an engine takes them: in the background's dtypes, and within the limits."""
        problem = self.problem
        n_features, n_outputs = len(problem.players), problem.response.n_outputs
        if (size := 8 * len(rows) * n_features * n_outputs) > MAX_VALUE_BYTES:
            raise ValueError(
                f"The values of {len(rows):,} rows, {n_features:,} features and {n_outputs} "
                f"output(s) take {size / 2**30:,.0f} GiB, and the limit is {MAX_VALUE_BYTES >> 30} "
                "GiB. Explain fewer rows per call, choose one target, or use feature_groups."
            )
        conformed = cast_and_check(problem.background, rows, problem.response.predict)
        if not self.chosen._reads_model:  # else the engine tests the steps themselves
            check_batches(problem, conformed)
        return conformed

    def attribute(self, rows: Table, engine: Engine | None = None) -> Attribution:
        found = (engine or self.engine).run(self.cast_and_check(rows), **self.options)
        warn_if_late(found.converged)
        return found

    def read_offset(self, offset: Any, n_rows: int) -> Offset | None:
        return read_offset(self.explainer.estimator_, self.problem, offset, n_rows)

    def explain(self, X: Any, offset: Any = None) -> Explanation:
        rows = self.read_request(X)
        moved = self.read_offset(aligned(offset, X, "offset"), len(rows))
        e = self.explain_rows(rows, self.engine)
        if moved is None:
            return e
        outputs = slice(None) if e.output_names else 0
        changes: dict[str, Any] = {
            name: (moved if name in LEVELS else moved.scale)(by_output(e, array))[..., outputs]
            for name, array in arrays(e, PER_OUTPUT).items()
        }
        return replace(e, background=f"{e.background}, at each row's offset", **changes)

    def explain_rows(self, rows: Table, engine: Engine, *, pairs: bool = False) -> Explanation:
        response = self.problem.response
        if len(rows):
            found = self.attribute(rows, engine)
        else:
            none = np.zeros((0, *[len(self.feature_names)] * (1 + pairs), response.n_outputs))
            found = Attribution(none, np.zeros((0, response.n_outputs)), none)
        link = None if response.link is None else response.link.name
        if link == "softmax" and 0 < len(response.output_names or ()) < response.n_all_outputs:
            link = None  # some of the scores do not give the probabilities
        if engine.is_exact and found.std_errors is None:  # a row with a gap may have been sampled
            found = found._replace(std_errors=np.zeros(found.values.shape))
        if found.base_values is None:
            found = found._replace(base_values=np.tile(engine.base_value, (len(rows), 1)))
        return self.explanation(
            rows,
            found,
            output_names=copy.copy(response.output_names),
            target=response.target,
            quantity=engine.quantity,
            link=link,
            unit=response.unit,
        )

    def explanation(self, rows: Table, found: Attribution, **fields: Any) -> Explanation:
        """The public form of an answer that has base values; ``fields`` say what it means."""
        outputs = slice(None) if fields["output_names"] else 0
        for name in ("values", "base_values", "predictions", "std_errors", "shapley_std_errors"):
            array = getattr(found, name)
            fields[name] = None if array is None else array[..., outputs]
        (data, feature_columns), spent = self._with_kept_columns(rows), found.n_evaluations
        return Explanation(
            data=data,
            feature_names=self.feature_names,
            feature_columns=feature_columns,
            response=self.problem.response.scale,
            n_evaluations=np.zeros(len(rows), dtype=np.int64) if spent is None else spent,
            background=self.describe_background(),
            target_name=self.explainer._target_name,
            **fields,
        )

    def _with_kept_columns(self, rows: Table) -> tuple[Any, list[list[int]] | None]:
        """The ``data`` and ``feature_columns`` of an explanation of these rows."""
        players, kept = self.problem.players, self.engine.kept
        own_rows = typed_like(self.problem.background, rows)
        if not kept:
            return own_rows.native, players.columns if players.has_groups else None
        data, conformed = own_rows.to_pandas(), self.problem.background.conform(rows)
        for own in kept:
            column = (
                transformed(own.steps, conformed).column(own.column).array
                if len(rows)
                else np.empty(0)
            )
            data[own.name] = column
        added = [[j] for j in range(rows.n_columns, data.shape[1])]
        return data, players.columns + added if players.has_groups else None

    def describe_background(self) -> str:
        removal, n_rows = self.removal, len(self.problem.weights)
        rows = f"{n_rows:,} background row{'s' * (n_rows > 1)}"
        if removal is None:
            return "the rows that the trees were trained on"
        if type(removal) is Marginal:
            return f"the mean over {rows}"
        if isinstance(removal, Baseline):
            return "one reference row"
        return f"{type(removal).__name__} removal, learned from {rows}"

    def called_games(self) -> GameFactory:
        """The games that the engine solves, played by calling the model."""
        if self.engine.kept:
            raise ValueError(
                "This needs calls of the model, which cannot remove a mixed column apart from its "
                "inputs. Use mixed_columns='share' in place of 'keep'."
            )
        assert self.removal is not None
        return getattr(self.engine, "games", None) or self.removal.games(self.problem)

    def as_given(self, rows: Any) -> Any:
        """These flat rows as the user holds them, with all their axes."""
        return unflattened(rows, self.explainer._row_shape)

    def refit(self, background: Any, weights: Array | None = None) -> "Fit":
        """The fit of the same trained model, scale and seed to another background."""
        twin = copy.copy(self.explainer)
        twin.estimator, twin.response = twin.estimator_, self.problem.response.scale
        twin.n_jobs, twin.verbose = self.n_jobs, self.verbose
        if hasattr(twin, "random_state"):
            twin.random_state = self.problem.seed
        return fit_of(clone(twin).fit(self.as_given(background), sample_weight=weights))


def fit_of(explainer: Any) -> Fit:
    """The record of a fitted explainer, with the ``n_jobs`` and ``verbose`` that it has now."""
    fit, n_jobs, verbose = explainer._ready(), explainer.n_jobs, explainer.verbose
    is_current = (fit.n_jobs, fit.verbose) == (n_jobs, verbose)
    return fit if is_current else replace(fit, n_jobs=n_jobs, verbose=verbose)


def warn_if_late(converged: Array | None) -> None:
    if converged is not None and not converged.all():
        late = np.flatnonzero(~converged)
        warnings.warn(
            f"{len(late)} of {len(converged)} rows ran out of budget before their standard errors "
            f"fell below tol (positions {listing(late)}). Raise budget or tol.",
            ConvergenceWarning,
            stacklevel=6,
        )
