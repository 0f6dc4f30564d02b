"""The game of data valuation: a set of rows is worth the score of a model trained on it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn import clone
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from skshapley.games.contributions.truncated import truncated_gains
from skshapley.models.training import check_is_model, is_frozen, seeded_clone
from skshapley.utils.typing import Array
from skshapley.valuation.base import Labelled, check_shared_classes


class Failure(NamedTuple):
    """A subset that could not be fitted or scored. Larger subsets sort later."""

    n_rows: int = 0
    reason: str = ""


class Utility:
    """Scores coalitions of groups of rows. The methods may run on threads or be sent to workers."""

    def __init__(
        self,
        estimator: Any,
        scoring: Any,
        train: Labelled,
        validation: Labelled,
        player_of_row: Array,
        min_rows: int,
        seed: int,
    ) -> None:
        self.model = _seeded(estimator, seed)
        self.classifies = is_classifier(self.model)
        if isinstance(scoring, list | tuple | set | dict):
            raise ValueError(f"scoring={scoring!r} names several scores. Pass one.")
        default = "accuracy" if self.classifies else "r2"
        self.scorer = check_scoring(self.model, default if scoring is None else scoring)
        self.train, self.validation = train, validation
        self.player_of_row, self.min_rows, self.seed = player_of_row, min_rows, seed
        self.n_players = int(player_of_row.max()) + 1
        if self.classifies:
            if (train.y == train.y[0]).all():
                raise ValueError(
                    "y has only one class, so no subset of the rows can train a classifier. "
                    "Pass rows of at least two classes."
                )
            check_shared_classes(train.y, validation.y)
        # Unguarded, so that a fault of the model or the data reaches the user as it is.
        self.full = self._fit_and_score(np.arange(len(train.y)))
        dummy = DummyClassifier() if self.classifies else DummyRegressor()
        self.empty = self._score(dummy.fit(np.zeros((len(validation.y), 1)), validation.y))

    def worth(self, members: Array) -> tuple[float, Failure]:
        """The score of some players' rows; NaN if they are too few to train on."""
        rows = np.flatnonzero(members[self.player_of_row])
        y = self.train.y[rows]
        if len(rows) < self.min_rows or (self.classifies and (y == y[0]).all()):
            return np.nan, Failure()
        try:
            with warnings.catch_warnings(action="ignore"):  # the full fit has shown them once
                return self._fit_and_score(rows), Failure()
        except MemoryError:
            raise
        except Exception as error:  # each library has its own for "too few rows"
            return np.nan, Failure(len(rows), f"{type(error).__name__}: {error}")

    def walk(self, tolerance: float, number: int) -> tuple[Array, Failure]:
        """The players' gains along the order with this number, and the largest failure met."""
        failures = [Failure()]

        def worth(members: Array) -> float:
            score, failure = self.worth(members)
            failures.append(failure)
            return score

        order = np.random.default_rng([self.seed, number]).permutation(self.n_players)
        return truncated_gains(worth, order, self.empty, self.full, tolerance), max(failures)

    def _fit_and_score(self, rows: Array) -> float:
        model = clone(self.model)
        model.fit(self.train.table.take(rows).native, self.train.y[rows])
        return self._score(model)

    def _score(self, model: Any) -> float:
        # A copy, because some transformers work in place.
        score = float(self.scorer(model, self.validation.table.copy().native, self.validation.y))
        if not np.isfinite(score):
            raise ValueError(
                f"{type(model).__name__} scores {score} on the validation set, which has "
                f"n_samples={len(self.validation.y)}. Pass more validation rows or another scoring."
            )
        return score


def _seeded(estimator: Any, seed: int) -> Any:
    """An untrained clone whose randomness is fixed, so that a subset has one score."""
    check_is_model(estimator)
    if is_frozen(estimator[-1] if isinstance(estimator, Pipeline) else estimator):
        raise TypeError(
            f"estimator is a {type(estimator).__name__}, which cannot be retrained on subsets of "
            "the rows. Pass a scikit-learn classifier or regressor that is not frozen."
        )
    model = seeded_clone(estimator, seed)
    if not (is_classifier(model) or is_regressor(model)):
        raise TypeError(
            f"estimator is a {type(model).__name__}, which is neither a classifier nor a "
            "regressor, so no score stands for having no data. Pass one that is."
        )
    return model
