"""Interactions and values of the loss, for the explainers that have them."""

from dataclasses import replace
from typing import Any

import numpy as np

from skshapley.engines.base import Attribution
from skshapley.engines.games import count_players, resolve_budget
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import Fit, fit_of, warn_if_late
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.explanation import Explanation
from skshapley.games.exact import SHAPLEY
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import Method, enumeration_budget, minimum_budget
from skshapley.loss.functions import Loss, outcomes, read_loss
from skshapley.loss.games import of_single_rows
from skshapley.loss.rows import (
    UNLIMITED,
    LossEngine,
    QuadraticLoss,
    SolvedLoss,
    loss_of_mean,
    loss_on_means,
    term_covariances,
)
from skshapley.models.training import target_name
from skshapley.removal.base import GameFactory
from skshapley.tables import Table
from skshapley.utils.validation import aligned, check_option, count_or_auto

MAX_INTERACTION_BYTES = 4 << 30


class InteractionsMixin(BaseExplainer):
    """Adds ``explain_interactions``."""

    def explain_interactions(self, X: Any) -> Explanation:
        """Split each Shapley value into a main effect and pairwise interactions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns of the background.

        Returns
        -------
        Explanation
            With ``values`` of shape (n, d, d) or (n, d, d, k): half the Shapley interaction index
            off the diagonal, and rows that sum to the Shapley values.
        """
        fit = fit_of(self)
        rows, problem = fit.read_request(X), fit.problem
        n_players, n_outputs = len(problem.players), problem.response.n_outputs
        size = 8 * len(rows) * n_players**2 * n_outputs
        if size > MAX_INTERACTION_BYTES:
            raise ValueError(
                f"Interactions of {len(rows)} rows, {n_players} features and {n_outputs} output(s) "
                f"take {size / 2**30:.1f} GiB, and the limit is {MAX_INTERACTION_BYTES >> 30} GiB. "
                "Explain fewer rows per call, choose one target, merge columns with "
                "feature_groups, or use explain()."
            )
        return fit.explain_rows(rows, fit.explainer._interaction_engine(fit), pairs=True)


# Values of the loss, for the explainers that have them.


_MOST_MODEL_ROWS = 1 << 16  # for which a linear or tree explainer enumerates, if it must call


class LossMixin(BaseExplainer):
    """Adds ``explain_loss``."""

    def explain_loss(
        self,
        X: Any,
        y: Any,
        *,
        loss: Any = "auto",
        average: str = "prediction",
        budget: int | str = "auto",
        offset: Any = None,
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
        offset : float or array-like of shape (n_rows,), optional
            As in :meth:`explain`. Needed where the model is known to have been trained with one.

        Returns
        -------
        Explanation
            Without an output axis. Its ``predictions`` are the rows' losses, and its
            ``base_values`` their losses with every feature absent.
        """
        fit = fit_of(self)
        check_option(average, "average", ("prediction", "loss"))
        given = count_or_auto(budget, "budget")
        rows = fit.read_request(X)
        moved = fit.read_offset(aligned(offset, X, "offset"), len(rows))
        settled = read_loss(fit.problem, y := aligned(y, X, "y"), loss, len(rows), moved)
        response, outputs = fit.problem.response, np.empty((0, fit.problem.response.n_outputs))
        if len(rows):
            checked = fit.cast_and_check(rows)
            engine = _loss_engine(fit, checked, settled, average == "prediction", given)
            found = engine.run(checked, settled, **fit.options)
            outputs = response.predict(checked)
            outputs = outputs if moved is None else moved(outputs)
        else:
            nothing, ends = np.empty((0, len(fit.feature_names), 1)), np.empty((0, 1))
            found = Attribution(nothing, ends, nothing, ends)
        warn_if_late(found.converged)
        unit = loss_unit(fit, settled.name, average)
        e = fit.explanation(rows, found, output_names=None, quantity="loss", unit=unit)
        name = target_name(None, y) or e.target_name
        return replace(e, target_name=name, **outcomes(response, settled, y, outputs))


def loss_unit(fit: Fit, name: str, average: str) -> str:
    scale, quantity = fit.problem.response.unit, fit.engine.quantity
    unit = f"mean {name} of the {scale}" if average == "loss" else f"{name} of the mean {scale}"
    return unit if quantity == SHAPLEY.name else f"{unit}, as {quantity} values"


def _loss_engine(
    fit: Fit, rows: Table, loss: Loss, of_mean: bool, budget: int | None
) -> LossEngine:
    problem, engine, d = fit.problem, fit.engine.confirmed(rows), len(fit.feature_names)
    if engine.is_additive and loss.is_quadratic:
        if of_mean:
            return QuadraticLoss(engine, np.zeros((d, 1)), engine.block_rows)
        assert fit.removal is not None
        covariances = term_covariances(engine, *fit.removal.references(problem))
        return QuadraticLoss(engine, covariances, engine.block_rows)
    if of_mean and (means := engine.mean_games(d)) is not None:
        return loss_on_means(problem, means, budget)

    games = fit.called_games()
    method, usual, tol = _sampling(fit, games, of_mean)
    if fit.chosen is not fit.explainer:  # AutoShapley's own budget counts model rows
        usual = count_or_auto(fit.explainer.budget, "budget") or usual
    if of_mean:
        return loss_of_mean(problem, games, loss, method, budget or usual, tol)
    return SolvedLoss.of(problem, of_single_rows(games), False, method, budget or usual, tol)


def _sampling(fit: Fit, games: GameFactory, of_mean: bool) -> tuple[Method, int, float | None]:
    """The method, budget and tolerance for games that call the model."""
    chosen, d, tol = fit.chosen, count_players(fit.problem, games), getattr(fit.chosen, "tol", None)
    if isinstance(chosen, BaseSamplingExplainer):
        method, budget = chosen._method(), chosen.budget_
        if of_mean and method.quantity.name != SHAPLEY.name and isinstance(chosen.budget, str):
            cost = len(games.weights) * games.cost  # each coalition takes the whole background
            budget = max(budget, 4 * minimum_budget(method, d, 1, cost))
        return method, budget, tol
    method = kernel_method()
    if not chosen._reads_model:  # it enumerates
        return method, UNLIMITED, None
    whole = enumeration_budget(d, len(games.weights), games.cost)
    if whole <= _MOST_MODEL_ROWS:
        return method, int(whole), None
    return method, resolve_budget(fit.problem, games, method), tol
