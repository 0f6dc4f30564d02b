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
from skshapley.engines.losses.shortcuts import exact_means, is_additive, loss_on_means
from skshapley.explainers.base.delegation import working
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.explanation import Explanation
from skshapley.games.quantities import SHAPLEY
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import Method, enumeration_budget
from skshapley.removal.base import GameFactory
from skshapley.removal.marginal import ReferenceGames
from skshapley.tables import Table, admit, as_table
from skshapley.tables.requests import read_request
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_option, count_or_auto, listing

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
            Their labels, matched to the rows by position.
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
        settled = read_loss(problem, y, loss, len(rows))
        if len(rows):
            engine = source._loss_engine(settled, average == "prediction", given)
            admitted = admit(problem.background, rows, problem.response.predict)
            options = {"n_jobs": self.n_jobs, "verbose": self.verbose}
            found = engine.run(admitted, settled, description=type(self).__name__, **options)
        else:
            nothing, ends = np.empty((0, len(problem.players), 1)), np.empty((0, 1))
            found = Attribution(nothing, ends, nothing, ends)
        _warn_if_late(found.converged)
        return source._loss_explanation(rows, found, settled.name, average)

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
        if (removal := getattr(self, "removal_", None)) is not None:
            return removal.games(self._problem)
        return ReferenceGames(self._problem, *self._references_of_loss())

    def _loss_engine(self, loss: Loss, of_mean: bool, budget: int | None) -> LossEngine:
        problem, engine, d = self._problem, self._engine, len(self._problem.players)
        if is_additive(engine) and loss.is_quadratic:
            if of_mean:
                return QuadraticLoss(engine, np.zeros((d, 1)), engine.block_rows)
            covariances = term_covariances(engine, *self._references_of_loss())
            return QuadraticLoss(engine, covariances, engine.block_rows)
        means = exact_means(engine, d) if of_mean else None
        if means is not None:
            return loss_on_means(problem, means, budget)

        games = self._called_games()
        method, usual, tol = self._loss_sampling(games)
        if of_mean:
            return loss_of_mean(problem, games, loss, method, budget or usual, tol)
        return SolvedLoss.of(problem, of_single_rows(games), False, method, budget or usual, tol)

    def _loss_sampling(self, games: GameFactory) -> tuple[Method, int, float | None]:
        """The method, budget and tolerance for games that call the model."""
        if isinstance(self, BaseSamplingExplainer):
            return self._method(), self.budget_, getattr(self, "tol", None)
        method = kernel_method()
        if isinstance(self._engine, GameEngine) and self._engine.is_exact:
            return method, UNLIMITED, None
        whole = enumeration_budget(len(self._problem.players), len(games.weights), games.cost)
        if whole <= _MOST_MODEL_ROWS:
            return method, int(whole), None
        return method, resolve_budget(self._problem, games, method), None

    def _loss_unit(self, name: str, average: str) -> str:
        scale, quantity = self._problem.response.unit, self._engine.quantity
        unit = f"mean {name} of the {scale}" if average == "loss" else f"{name} of the mean {scale}"
        return unit if quantity == SHAPLEY.name else f"{unit}, as {quantity} values"

    def _loss_explanation(
        self, rows: Table, found: Attribution, name: str, average: str
    ) -> Explanation:
        response, players, spent = (
            self._problem.response,
            self._problem.players,
            found.n_evaluations,
        )
        assert found.base_values is not None
        return Explanation(
            values=found.values[..., 0],
            base_values=found.base_values[:, 0],
            predictions=found.predictions[:, 0],
            std_errors=None if found.std_errors is None else found.std_errors[..., 0],
            data=rows.copy().native,
            feature_names=list(players.names),
            output_names=None,
            response=response.scale,
            n_evaluations=np.zeros(len(rows), dtype=np.int64) if spent is None else spent,
            quantity="loss",
            unit=self._loss_unit(name, average),
            feature_columns=players.columns if players.has_groups else None,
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
