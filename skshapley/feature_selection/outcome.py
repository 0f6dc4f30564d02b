"""Comparing what an explanation adds up to with the outcome, after recalibration.

Class weights and resampling shift a model's scores, and overfitting stretches them. Neither says
anything about a feature, so an intercept and a slope are refitted on held-out rows (Platt, 1999).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import fit_of
from skshapley.loss.functions import (
    NoLossError,
    check_had_no_offset,
    check_predicts_y,
    line_up,
    pinball_loss,
    squared_error,
)
from skshapley.models.estimands import Estimand
from skshapley.models.heads import Exp, Head, Identity, Sigmoid, Softmax
from skshapley.models.response import Response
from skshapley.models.scales import classes_of
from skshapley.tables import Table
from skshapley.utils.typing import Array

# Labels are moved this far towards their mean, so that separable classes get a finite slope.
_SMOOTHING = 1e-3
# A model without skill keeps this slope, which still ranks features by their covariance with y.
_LEAST_SLOPE = 1e-2


class Calibration(NamedTuple):
    """An intercept for each output, and one slope."""

    intercepts: Array | float = 0.0
    slope: float = 1.0

    def __call__(self, scores: Array) -> Array:
        return self.intercepts + self.slope * scores


class Outcome(NamedTuple):
    """Targets as ``(n_rows, n_outputs)``, and the map from the explained scale to theirs.

    Scores may have further axes in front.
    """

    targets: Array
    link: Callable[[Array], Array]
    levels: Array | None = None  # if quantiles are predicted

    def residuals(self, scores: Array) -> Array:
        """The direction in which the predictions should move to lower the loss."""
        residuals = self.targets - self.link(scores)
        return residuals if self.levels is None else self.levels - (residuals < 0)

    def losses(self, scores: Array) -> Array:
        """Each row's pinball loss, or the loss whose canonical link this is, or squared error."""
        if self.levels is not None:
            return pinball_loss(self.targets, self.link(scores), self.levels)
        if isinstance(self.link, Softmax):
            return np.logaddexp.reduce(scores, axis=-1) - (self.targets * scores).sum(axis=-1)
        if isinstance(self.link, Sigmoid):
            return (np.logaddexp(0, scores) - self.targets * scores).mean(axis=-1)
        if isinstance(self.link, Exp):
            return (np.exp(scores) - self.targets * scores).mean(axis=-1)
        return squared_error(self.targets, self.link(scores))

    def calibrate(self, scores: Array, weights: Array) -> Calibration:
        """The intercepts and the positive slope that give these scores the least loss."""
        if not weights.any():
            return Calibration()
        weights, outcome = weights / weights.sum(), self
        mean = weights @ scores
        spread = np.sqrt(weights @ ((scores - mean) ** 2).mean(axis=1)) or 1.0
        standard, origin, unit = (scores - mean) / spread, mean, spread
        if isinstance(self.link, Sigmoid | Softmax):  # log-odds have a unit of their own
            smoothed = self.targets + _SMOOTHING * (weights @ self.targets - self.targets)
            outcome, origin, unit = self._replace(targets=smoothed), 0.0, 1.0
        size = abs(weights @ outcome.losses(origin + 0 * standard)) or 1.0

        def loss(point: Array) -> float:
            return (
                weights @ outcome.losses(origin + unit * (point[1:] + point[0] * standard)) / size
            )

        def gradient(point: Array) -> Array:
            residuals = outcome.residuals(origin + unit * (point[1:] + point[0] * standard))
            by_cell = residuals * weights[:, None] * (-unit * self._gradient_factor / size)
            return np.r_[np.sum(by_cell * standard), by_cell.sum(axis=0)]

        point = minimize(
            loss,
            np.r_[1.0, np.zeros(len(mean))],
            jac=gradient if self._gradient_factor else None,
            bounds=[(_LEAST_SLOPE, None)] + [(None, None)] * len(mean),
            method="L-BFGS-B",
            options={"ftol": 1e-15, "gtol": 1e-10, "maxiter": 200},
        ).x
        slope = unit * point[0] / spread
        return Calibration(origin + unit * point[1:] - slope * mean, slope)

    @property
    def _gradient_factor(self) -> float:
        """The gradient of the loss is minus the residuals times this; 0 if it is no multiple."""
        factors: dict[type, float] = {Identity: 1}
        if self.levels is None:
            factors = {Identity: 2, Sigmoid: 1, Exp: 1, Softmax: self.targets.shape[1]}
        return factors.get(type(self.link), 0) / self.targets.shape[1]


def explain_inputs(fitted: BaseExplainer, rows: Table) -> tuple[Array, Array, Array]:
    """Values, base values and predictions, always with an axis of outputs.

    Only inputs can be selected, so they share the value of a column of ``mixed_columns="keep"``.
    """
    explanation, fit = fitted.explain(rows.native), fit_of(fitted)
    values = explanation.values.reshape(*explanation.values.shape[:2], -1)
    own, mixed = np.split(values, [len(fit.problem.players)], axis=1)
    for place, kept in enumerate(fit.engine.kept):
        own[:, sorted(kept.inputs)] += mixed[:, [place]] / len(kept.inputs)
    return (
        own,
        explanation.base_values.reshape(len(rows), -1),
        explanation.predictions.reshape(len(rows), -1),
    )


def input_values(fitted: BaseExplainer, rows: Table) -> Array:
    return explain_inputs(fitted, rows)[0]


def read_outcome(fitted: BaseExplainer, y: Any) -> Outcome:
    """Line ``y`` up with the outputs that ``fitted`` explains."""
    response = fit_of(fitted).problem.response
    try:
        estimand = check_predicts_y(response)
        check_had_no_offset(response, "SAGE takes one.")
        is_some = response.output_names and response.n_outputs != response.n_all_outputs
        if is_some and estimand.kind == "classes":
            raise NoLossError("The loss of a classifier needs one target, or all its classes.")
        targets, link = line_up(response, y), _link(response, estimand, y)
    except NoLossError as error:
        raise ValueError(
            f"{error} Without a held-out loss, features can only be ranked by "
            "importance='mean_abs', in ShapleySelector or ShapleyRFECV."
        ) from error
    levels = np.array(estimand.levels)
    levels = levels[response.columns] if len(levels) > 1 else levels
    return Outcome(targets, link, levels if len(levels) else None)


def relevance_within_queries(y: Any, queries: Array) -> Outcome:
    """A ranker's outcome: how much better each row is than its query's mean, whatever the score."""
    relevance = pd.Series(np.ravel(y), dtype=np.float64)
    centred = relevance - relevance.groupby(np.ravel(queries)).transform("mean")
    return Outcome(centred.to_numpy()[:, None], np.zeros_like)


def _link(response: Response, estimand: Estimand, y: Any) -> Head:
    """From the explained outputs to y. Any score of a class is read as log-odds, up to a slope."""
    link, classes = response.link, classes_of(response.model)
    has_one_score = classes is not None and len(classes) == 2 and not isinstance(link, Softmax)
    is_one_of_many = response.target is not None and not has_one_score
    if link is None and estimand.kind == "quantiles":  # which XGBoost may put in order
        link = Identity()
    elif isinstance(link, Sigmoid):
        link = Sigmoid()
    elif estimand.kind == "classes" and not isinstance(link, Identity):
        has_rivals = np.size(y) == len(y) and (is_one_of_many or response.n_outputs > 1)
        link = Softmax() if has_rivals else Sigmoid()
    if link is None:
        raise NoLossError(
            f"The raw score of this {type(response.model).__name__} does not map to its "
            "predictions by a known link; try response='predict'."
        )
    if is_one_of_many and not link.cellwise:
        raise NoLossError(
            "The raw score of one class out of several says nothing without the others; try "
            "target=None or response='probability'."
        )
    return link
