"""Comparing what an explanation adds up to with the outcome that was observed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explanation import Explanation
from skshapley.models.estimands import Estimand
from skshapley.models.heads import Head, Identity, Sigmoid, Softmax
from skshapley.models.losses import (
    NoLossError,
    check_predicts_y,
    line_up,
    pinball_loss,
    squared_error,
)
from skshapley.models.response import Response
from skshapley.models.scales import classes_of
from skshapley.utils.typing import Array

# A regression on labels of 0 and 1 strays a little outside them. Margins stray much further.
_MOST_STRAY = 0.75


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
        """Each row's pinball loss or squared error, which for classes is the Brier score."""
        if self.levels is None:
            return squared_error(self.targets, self.link(scores))
        return pinball_loss(self.targets, self.link(scores), self.levels)


def per_output(explanation: Explanation) -> tuple[Array, Array, Array]:
    """Values, base values and predictions, always with an axis of outputs."""
    n_rows, n_features = explanation.values.shape[:2]
    return (
        explanation.values.reshape(n_rows, n_features, -1),
        explanation.base_values.reshape(n_rows, -1),
        explanation.predictions.reshape(n_rows, -1),
    )


def read_outcome(fitted: BaseExplainer, explanation: Explanation, y: Any) -> Outcome:
    """Line ``y`` up with the outputs of an explanation that ``fitted`` made."""
    response = fitted._problem.response
    try:
        estimand = check_predicts_y(response)
        targets, link = line_up(response, y), _explained_link(response, estimand, y)
        if estimand.kind != "mean":
            _check_not_margins(response, targets, link(per_output(explanation)[2]), estimand)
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


def _explained_link(response: Response, estimand: Estimand, y: Any) -> Head:
    """The response's link, as a function of the explained outputs alone."""
    name, link, classes = type(response.model).__name__, response.link, classes_of(response.model)
    has_one_score = classes is not None and len(classes) == 2 and not isinstance(link, Softmax)
    is_one_of_many = response.target is not None and not has_one_score
    if link is None and estimand.kind == "quantiles":  # which XGBoost may put in order
        link = Identity()
    elif link is None and estimand.kind == "classes":  # margins, as of an SVM, count as log-odds
        has_rivals = np.size(y) == len(y) and (is_one_of_many or response.n_outputs > 1)
        link = Softmax() if has_rivals else Sigmoid()
    if link is None:
        raise NoLossError(
            f"The raw score of this {name} does not map to its predictions by a known link; try "
            "response='predict'."
        )
    if is_one_of_many and not link.cellwise:
        raise NoLossError(
            "The raw score of one class out of several says nothing without the others; try "
            "target=None or response='probability'."
        )
    return link


def _check_not_margins(
    response: Response, targets: Array, predictions: Array, estimand: Estimand
) -> None:
    """Catch the scores of a function or a network that are compared with classes as they are."""
    is_declared = estimand.gives_margins and response.scale == "predict"
    are_classes = estimand.kind != "quantiles" and np.isin(targets, (0, 1)).all()
    strays = np.abs(predictions - 0.5).max() > 0.5 + _MOST_STRAY
    if are_classes and (strays or (is_declared and classes_of(response.model) is None)):
        raise NoLossError(
            f"y holds classes, but this {type(response.model).__name__} returns scores that are "
            "not probabilities, and whose link is unknown; try a function that applies it."
        )
