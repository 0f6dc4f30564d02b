"""Values of the loss, for the explainers that have them."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skshapley.engines.base import Attribution
from skshapley.engines.games import GameEngine, resolve_budget
from skshapley.engines.losses.games import of_single_rows
from skshapley.engines.losses.loss import Loss, read_loss
from skshapley.engines.losses.means import QuadraticLoss, term_covariances
from skshapley.engines.losses.rows import UNLIMITED, LossEngine, SolvedLoss, loss_of_mean
from skshapley.engines.losses.shortcuts import confirmed, exact_means, is_additive, loss_on_means
from skshapley.explainers.base.delegation import working
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.explanation import Explanation
from skshapley.games.quantities import SHAPLEY
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import Method, enumeration_budget, minimum_budget
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables import Table, admit, as_table
from skshapley.tables.requests import read_request
from skshapley.utils.typing import Array
from skshapley.utils.validation import aligned, check_option, count_or_auto, listing

_MOST_MODEL_ROWS = 1 << 16  # for which a linear or tree explainer enumerates, if it must call


class ExplainsLoss(BaseExplainer):
    """Adds ``explain_loss``."""

    def explain_loss(
        self,
        X: Any,
        y: Any,
        *,
        loss: Any = "auto",
        average: str = "prediction",
        budget: int | str = "auto",
    ) -> Explanation:
        """Split each row's loss among the features. A negative value lowered the loss.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns of the background.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their labels.
        loss : {"auto", "log_loss", "squared_error"} or callable, default="auto"
            ``"auto"`` is log loss for a classifier, squared error for a regressor, and the pinball
            loss for a model of quantiles. A function of ``(y_true, y_pred)`` returns one loss per
            row. It gets the labels as given, and predictions or probabilities: for a binary model,
            those of the explained class.
        average : {"prediction", "loss"}, default="prediction"
            What is averaged over the background when features are absent: the output on the scale
            of ``response``, before the link and the loss (Covert et al., 2020), or the loss
            (Lundberg et al., 2020).
        budget : int or "auto", default="auto"
            The most model rows per explained row; by default, a sampler's own budget. Where a
            linear or tree model is read and not called, a coalition counts as one row.

        Returns
        -------
        Explanation
            Without an output axis. Its ``predictions`` are the rows' losses, and its
            ``base_values`` their losses with every feature absent.
        """
        source = working(self)
        check_option(average, "average", ("prediction", "loss"))
        given = count_or_auto(budget, "budget")
        problem = source._problem
        rows = read_request(X, problem.background, self._read)
        settled = read_loss(problem, aligned(y, X, "y"), loss, len(rows))
        if len(rows):
            admitted = admit(problem.background, rows, problem.response.predict)
            source._check_size(len(rows))
            source._check_batches(problem, admitted)
            engine = source._loss_engine(
                admitted, settled, average == "prediction", given, self._cap
            )
            options = {"n_jobs": self.n_jobs, "verbose": self.verbose}
            found = engine.run(admitted, settled, description=type(self).__name__, **options)
        else:
            nothing, ends = np.empty((0, len(source._feature_names), 1)), np.empty((0, 1))
            found = Attribution(nothing, ends, nothing, ends)
        _warn_if_late(found.converged)
        return source._loss_explanation(rows, found, settled.name, average)

    @property
    def _cap(self) -> int | None:
        """``AutoShapley``'s budget of model rows, which a linear or tree explainer does not get."""
        return (
            count_or_auto(self._fit_params["budget"], "budget")
            if hasattr(self, "explainer_")
            else None
        )

    def _references_of_loss(self) -> tuple[Table, Array]:
        problem, own = self._problem, getattr(self, "_references", None)
        if own is not None:
            return as_table(own[0]), own[1]
        removal = getattr(self, "removal_", None)
        return removal.references(problem) if removal else (problem.background, problem.weights)

    def _called_games(self) -> GameFactory:
        """The games that ``explain`` solves, played by calling the model."""
        if isinstance(self._engine, GameEngine):
            return self._engine.games
        if self._engine.kept:
            raise ValueError(
                "This loss needs calls of the model, which cannot remove a mixed column apart from "
                "its inputs. Use mixed_columns='share' in place of 'keep'."
            )
        if (removal := getattr(self, "removal_", None)) is not None:
            return removal.games(self._problem)
        return ReferenceGames(self._problem, *self._references_of_loss())

    def _loss_engine(
        self, rows: Table, loss: Loss, of_mean: bool, budget: int | None, cap: int | None
    ) -> LossEngine:
        problem, engine, d = self._problem, confirmed(self._engine, rows), len(self._feature_names)
        if is_additive(engine) and loss.is_quadratic:
            if of_mean:
                return QuadraticLoss(engine, np.zeros((d, 1)), engine.block_rows)
            covariances = term_covariances(engine, *self._references_of_loss())
            return QuadraticLoss(engine, covariances, engine.block_rows)
        means = exact_means(engine, d) if of_mean else None
        if means is not None:
            return loss_on_means(problem, means, budget)

        games = self._called_games()
        method, usual, tol = self._loss_sampling(games, of_mean)
        budget = budget or cap or usual
        if of_mean:
            return loss_of_mean(problem, games, loss, method, budget, tol)
        return SolvedLoss.of(problem, of_single_rows(games), False, method, budget, tol)

    def _loss_sampling(self, games: GameFactory, of_mean: bool) -> tuple[Method, int, float | None]:
        """The method, budget and tolerance for games that call the model."""
        if isinstance(self, BaseSamplingExplainer):
            method, budget = self._method(), self.budget_
            if of_mean and method.quantity.name != SHAPLEY.name and isinstance(self.budget, str):
                # Each coalition then takes the whole background.
                cost = len(games.weights) * games.cost
                budget = max(
                    budget, 4 * minimum_budget(method, len(self._problem.players), 1, cost)
                )
            return method, budget, getattr(self, "tol", None)
        method, tol = kernel_method(), getattr(self, "tol", None)
        if isinstance(self._engine, GameEngine) and self._engine.is_exact:
            return method, UNLIMITED, None
        whole = enumeration_budget(len(self._problem.players), len(games.weights), games.cost)
        if whole <= _MOST_MODEL_ROWS:
            return method, int(whole), None
        return method, resolve_budget(self._problem, games, method), tol

    def _loss_unit(self, name: str, average: str) -> str:
        scale, quantity = self._problem.response.unit, self._engine.quantity
        unit = f"mean {name} of the {scale}" if average == "loss" else f"{name} of the mean {scale}"
        return unit if quantity == SHAPLEY.name else f"{unit}, as {quantity} values"

    def _loss_explanation(
        self, rows: Table, found: Attribution, name: str, average: str
    ) -> Explanation:
        (data, columns), spent = self._with_kept_columns(rows), found.n_evaluations
        assert found.base_values is not None
        return Explanation(
            values=found.values[..., 0],
            base_values=found.base_values[:, 0],
            predictions=found.predictions[:, 0],
            std_errors=None if found.std_errors is None else found.std_errors[..., 0],
            data=data,
            feature_names=self._feature_names,
            output_names=None,
            response=self._problem.response.scale,
            n_evaluations=np.zeros(len(rows), dtype=np.int64) if spent is None else spent,
            quantity="loss",
            unit=self._loss_unit(name, average),
            feature_columns=columns,
            background=self._describe_background(),
        )


def _warn_if_late(converged: Array | None) -> None:
    if converged is not None and not converged.all():
        late = np.flatnonzero(~converged)
        warnings.warn(
            f"The losses of {len(late)} of {len(converged)} rows ran out of budget before their "
            f"standard errors fell below tol (positions {listing(late)}). Raise budget or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
