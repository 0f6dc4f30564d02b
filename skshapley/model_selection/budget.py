"""Searching for the smallest budget that is accurate enough."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from skshapley.utils.persistence import Versioned, public
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, listing


@public
def model_rows_scorer(estimator: Any, X: Any, y: Any = None) -> float:
    """Minus the mean number of model rows that an explainer spends on each row of ``X``.

    Pass it in the ``scoring`` of a search. It is negated because scikit-learn prefers larger
    scores, and it is 0 for explainers that read the model without calling it.

    Parameters
    ----------
    estimator : explainer
        A fitted explainer, or a pipeline that ends in one.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
        Rows to explain.
    y : None
        Ignored.

    Returns
    -------
    float

    Examples
    --------
    >>> from skshapley import ExactShapley, model_rows_scorer
    >>> explainer = ExactShapley(lambda X: X.max(axis=1)).fit([[0, 0, 0]])
    >>> model_rows_scorer(explainer, [[6, 12, 42]])
    -7.0
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    if not hasattr(estimator, "explain"):
        raise TypeError(
            f"model_rows_scorer got a {type(estimator).__name__}, which explains nothing. "
            "Search over an explainer, or a pipeline that ends in one."
        )
    return 0.0 - float(estimator.explain(X).n_evaluations.mean())


@dataclass(frozen=True)
class cheapest_within(Versioned):
    """A ``refit`` rule that picks the smallest budget whose error is within ``tol``.

    An explainer's ``score`` is minus the estimated mean squared error of its values. Among the
    candidates whose root of that is at most ``tol``, the rule takes the cheapest, and of equally
    cheap ones the most accurate. If there is none it warns, and takes the most accurate.
    Candidates that failed on any split are never taken.

    Parameters
    ----------
    tol : float
        The largest acceptable root mean squared error, on the scale of the values.
    error : str, optional
        With several scorers, the name of the one that is the explainer's ``score``. By default it
        is ``"score"``, or else the only one besides ``cost``.
    cost : str, optional
        The name given to :func:`model_rows_scorer`; by default ``"model_rows"``, if there is such
        a scorer. It measures what ``budget="auto"``, ``tol`` and exact methods really spend.
        Without it, the cost is the searched ``budget``, which must then be a number.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skshapley import PermutationShapley, cheapest_within
    >>> X = np.random.default_rng(0).normal(size=(40, 12))
    >>> explainer = PermutationShapley(lambda X: np.tanh(X.sum(axis=1)), random_state=0)
    >>> grid = {"budget": [200, 2_000, 20_000]}
    >>> GridSearchCV(explainer, grid, refit=cheapest_within(0.04), cv=2).fit(X).best_params_
    {'budget': 2000}
    """

    tol: float
    error: str | None = None
    cost: str | None = None

    def __post_init__(self) -> None:
        check_number(self.tol, "tol", allow_zero=True)

    def __call__(self, cv_results: dict[str, Any]) -> int:
        """The position in ``cv_results_`` of the candidate to refit."""
        scores = {
            key.removeprefix("mean_test_"): np.asarray(column, dtype=np.float64)
            for key, column in cv_results.items()
            if key.startswith("mean_test_")
        }
        cost = self.cost or ("model_rows" if "model_rows" in scores else None)
        squared = -_column(scores, self.error or _error_name(scores, cost), "error")
        costs = -_column(scores, cost, "cost") if cost else _budgets(cv_results["params"])
        usable = np.flatnonzero(np.isfinite(squared) & ~np.isnan(costs))
        if not len(usable):
            raise ValueError(
                "Every candidate failed, so none can be chosen. Search with error_score='raise' "
                "to see why."
            )
        if (squared[usable] < 0).any():
            raise ValueError(
                "Some scores are positive, so they are not minus a mean squared error. Score with "
                "the explainer's own score method, and leave error_score at NaN."
            )
        errors = np.sqrt(np.abs(squared))
        within = usable[errors[usable] <= self.tol]
        if len(within):
            return int(min(within, key=lambda i: (costs[i], errors[i])))
        best = int(min(usable, key=lambda i: (errors[i], costs[i])))
        warnings.warn(
            f"No candidate has a root mean squared error within tol={self.tol}. Taking the most "
            f"accurate, {cv_results['params'][best]}, at {errors[best]:.3g}. Search larger budgets "
            "or raise tol.",
            ConvergenceWarning,
            stacklevel=2,
        )
        return best


def _error_name(scores: dict[str, Array], cost: str | None) -> str:
    others = [name for name in scores if name != cost]
    if "score" in others:
        return "score"
    if len(others) != 1:
        raise ValueError(
            f"The search has the scorers {listing(scores)}. Name the one that is the explainer's "
            "score, and the one that is model_rows_scorer: cheapest_within(tol, error=, cost=)."
        )
    return others[0]


def _column(scores: dict[str, Array], name: str, role: str) -> Array:
    if name not in scores:
        raise ValueError(f"{role}={name!r} is not a scorer of the search: {listing(scores)}.")
    return scores[name]


def _budgets(candidates: list[dict[str, Any]]) -> Array:
    budgets = []
    for params in candidates:
        own = [value for name, value in params.items() if name.rpartition("__")[2] == "budget"]
        if len(own) != 1 or not isinstance(own[0], Real):
            raise ValueError(
                f"The candidate {params} has no single numeric budget, so its cost must be "
                "measured. Search with scoring={'score': lambda explainer, X: explainer.score(X), "
                "'model_rows': model_rows_scorer}."
            )
        budgets.append(own[0])
    return np.array(budgets, dtype=np.float64)
