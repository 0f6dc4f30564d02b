"""Data Shapley (Ghorbani and Zou, 2019): values of training rows, by retraining the model."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn import clone
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from skshapley.games.exact import exact
from skshapley.games.permutation import truncated_gains
from skshapley.games.values import user_game
from skshapley.models.inputs import input_tags
from skshapley.models.training import check_is_model, is_frozen, seeded_clone
from skshapley.utils.parallel import run_tasks
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import aligned, check_count, check_number, count_or_auto, draw_seed
from skshapley.valuation.base import BaseValuer, Labelled, check_shared_classes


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


# Values of training rows for any model, by retraining it.


_MIN_ORDERS = 30  # before standard errors are trusted to stop the run
_MAX_ENUMERATED = 16
_ROWS_EXPECTED_TO_FAIL = 10


class DataShapley(BaseValuer):
    """Shapley values of training rows for any model, by truncated Monte Carlo.

    A set of rows is worth the validation score of a clone of the model trained on it. Rows are
    added in random orders, and each is credited with the change of score. An order costs up to one
    fit per row or group. Where trying every subset costs no more than ``max_iter`` whole orders,
    that is done instead, and the values are exact.

    No rows are worth the score of a constant prediction fitted to the validation targets. So are
    subsets with one class, and those that the model cannot be fitted or scored on; a warning gives
    the cause if such a failure has more than ten rows.

    Parameters
    ----------
    estimator : classifier or regressor
        The model, which may be a pipeline. Only clones are trained, with any ``random_state`` that
        is None fixed.
    scoring : str or callable, optional
        A scikit-learn scorer. By default accuracy for classifiers and R² for regressors.
    max_iter : int or "auto", default="auto"
        The number of orders, unless ``tol`` is met first. ``"auto"`` is four per row or group, and
        at least 100, so that each comes early, where it matters most, several times.
    tol : float, optional
        Stop once the largest standard error is below this, after at least 30 orders, and warn if
        it never is.
    truncation : float, default=0.01
        End an order after six subsets in a row score within this fraction of the score of all
        rows. That saves fits and adds a bias; 0 turns it off.
    min_rows : int, default=1
        Smaller subsets count as empty. Raise it where a few rows give wild scores, as R² does.
    n_jobs : int, optional
        Workers over orders; processes unless joblib is configured otherwise. The values do not
        depend on it.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds the orders.

    Attributes
    ----------
    values_ : ndarray of shape (n_rows,)
        The value of each training row; a group's is split equally among its rows. Without
        truncation they sum to ``full_score_ - empty_score_``.
    std_errors_ : ndarray of shape (n_rows,)
        Their standard errors over the orders, which leave out the bias of truncation.
    group_values_ : DataFrame
        With ``groups``, the columns ``value``, ``std_error`` and ``n_rows``, indexed by group.
    full_score_, empty_score_ : float
        The worth of all rows, and of none.
    n_iter_ : int
        The number of orders run; 1 if the values are exact.
    converged_ : bool
        Whether ``tol`` was met, or the values are exact.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    References
    ----------
    Ghorbani and Zou (2019), "Data Shapley: equitable valuation of data for machine learning".

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skshapley import DataShapley
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 1, 0, 1, 1, 1]  # the second label is wrong
    >>> valuer = DataShapley(DecisionTreeClassifier(), random_state=0)
    >>> int(valuer.fit(X, y, X_val=[[1], [8]], y_val=[0, 1]).values_.argmin())
    1
    """

    _fallback = "scores on the training rows, which rewards a model for memorising wrong labels."

    def __init__(
        self,
        estimator: Any,
        *,
        scoring: Any = None,
        max_iter: int | str = "auto",
        tol: float | None = None,
        truncation: float = 0.01,
        min_rows: int = 1,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.max_iter = max_iter
        self.tol = tol
        self.truncation = truncation
        self.min_rows = min_rows
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any, X_val: Any = None, y_val: Any = None, groups: Any = None) -> Self:
        """Value each row of ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Their targets.
        X_val, y_val : like ``X`` and ``y``, optional
            The validation rows. Without them, with a warning, models are scored on ``X`` and ``y``.
        groups : array-like of shape (n_rows,), optional
            A label per row, such as its source. Rows with one label join and leave together.

        Returns
        -------
        self
        """
        train, validation = self._read(X, y, X_val, y_val)
        self._check_parameters(len(train.y))
        players, labels = _read_groups(aligned(groups, X, "groups"), len(train.y))
        seed = draw_seed(self.random_state)
        utility = Utility(
            self.estimator, self.scoring, train, validation, players, self.min_rows, seed
        )
        n = utility.n_players
        n_orders = max(100, 4 * n) if isinstance(self.max_iter, str) else self.max_iter
        enumerable = n <= _MAX_ENUMERATED and 2**n <= n_orders * n
        # Workers change the warning filters, which threads share; this puts them back.
        with warnings.catch_warnings():
            found = self._enumerate(utility) if enumerable else self._sample(utility, n_orders)
        values, std_errors, failure = found
        self._warn(failure, std_errors)
        sizes = np.bincount(players)
        if groups is not None:
            columns = {"value": values, "std_error": std_errors, "n_rows": sizes}
            self.group_values_ = pd.DataFrame(columns, index=labels)
        self.full_score_, self.empty_score_ = utility.full, utility.empty
        self.values_, self.std_errors_ = (values / sizes)[players], (std_errors / sizes)[players]
        return self

    def _check_parameters(self, n_rows: int) -> None:
        count_or_auto(self.max_iter, "max_iter", minimum=2)
        if check_count(self.min_rows, "min_rows") > n_rows:
            raise ValueError(f"min_rows={self.min_rows}, but X has {n_rows} rows. Lower min_rows.")
        check_number(self.truncation, "truncation", allow_zero=True)
        check_number(self.tol or 0, "tol", allow_zero=True)

    def _run(self, function: Callable[[Any], Any], tasks: Iterable[Any], n: int) -> Iterator[Any]:
        # Small fits hold the GIL, and liblinear and libsvm share one generator among threads.
        return run_tasks(
            function,
            tasks,
            n,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
            description=type(self).__name__,
            prefer="processes",
        )

    def _enumerate(self, utility: Utility) -> tuple[Array, Array, Failure]:
        failures = [Failure()]

        def v(masks: Array) -> Array:
            scores, met = zip(*self._run(utility.worth, masks, len(masks)), strict=True)
            failures.extend(met)
            return np.where(np.isnan(scores), utility.empty, scores)

        game = user_game(v, utility.n_players, ends=np.array([utility.empty, utility.full]))
        self.n_iter_, self.converged_ = 1, True
        return exact(game).values[0, :, 0], np.zeros(utility.n_players), max(failures)

    def _sample(self, utility: Utility, n_orders: int) -> tuple[Array, Array, Failure]:
        walk = partial(utility.walk, self.truncation * abs(utility.full))
        mean, squares, std_errors = np.zeros((3, utility.n_players))
        count, converged, worst = 0, False, Failure()
        numbers = takewhile(lambda _: not converged, range(n_orders))
        for gains, failure in self._run(walk, numbers, n_orders):
            if converged:  # orders that workers had begun; using them would depend on n_jobs
                continue
            count, worst = count + 1, max(worst, failure)
            squares += (gains - mean) ** 2 * (count - 1) / count
            mean += (gains - mean) / count
            std_errors = np.sqrt(squares / (count * max(1, count - 1)))
            trusted = count >= min(_MIN_ORDERS, n_orders)
            converged = self.tol is not None and trusted and bool(std_errors.max() < self.tol)
        self.n_iter_, self.converged_ = count, converged
        return mean, std_errors, worst

    def _warn(self, failure: Failure, std_errors: Array) -> None:
        if failure.n_rows > _ROWS_EXPECTED_TO_FAIL:
            warnings.warn(
                f"Subsets of up to {failure.n_rows} rows could not be fitted or scored, and count "
                "as empty. Make the model accept any subset, for example with "
                f"handle_unknown='ignore', or raise min_rows. The largest gave {failure.reason}",
                FitFailedWarning,
                stacklevel=3,
            )
        if self.tol is not None and not self.converged_:
            warnings.warn(
                f"After {self.n_iter_} orders a standard error is still {std_errors.max():.3g}, "
                f"above tol={self.tol}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = input_tags(self.estimator)
        return tags


def _read_groups(groups: Any, n_rows: int) -> tuple[Array, pd.Index | None]:
    """The player of each row, and the players' labels in order of first appearance."""
    if groups is None:
        return np.arange(n_rows), None
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_rows,) or pd.isna(labels).any():
        raise ValueError(
            f"groups must hold one label for each of the {n_rows} rows, with none missing; "
            f"it has shape {labels.shape}."
        )
    players, distinct = pd.factorize(labels)
    return players, pd.Index(list(distinct), name="group")
