"""Shapley values by enumeration."""

from dataclasses import replace
from typing import Any, ClassVar, cast

from skshapley.engines.base import Engine
from skshapley.engines.games import GameEngine, count_players, rows_per_block
from skshapley.explainers.base.fit import Fit
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.sampling import BaseGameExplainer
from skshapley.games.exact import check_enumerable, exact, exact_interactions
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory

_WAY_OUT = "Use KernelShapley, or merge columns with feature_groups."


class ExactShapley(BaseGameExplainer, InteractionsMixin, LossMixin):
    """Exact Shapley values of any model, from all coalitions of its features.

    A row with ``d`` features costs ``2**d`` model rows per distinct background row, and at most
    24 features or groups are accepted. Features that equal the whole background, or that a
    pipeline drops, are skipped.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` is the probability, else the decision function, else
        ``predict``.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    batch_size : int, optional
        The most rows in one call of the model, for one that is short of memory.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from skshapley import ExactShapley
    >>> fare = ExactShapley(lambda X: X.max(axis=1)).fit([[0, 0, 0]])
    >>> fare.transform([[6, 12, 42]])
    array([[ 2.,  5., 35.]])
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None}

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, problem: Problem) -> None:
        if not self._fresh_removal().has_references:  # which may take long to learn
            check_enumerable(len(problem.players), _WAY_OUT)
        super()._learn(problem)

    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        check_enumerable(n_players := count_players(problem, games), _WAY_OUT)
        evaluations = len(games.weights) * games.cost << n_players
        return GameEngine(games, exact, rows_per_block(problem, evaluations), is_exact=True)

    def _interaction_engine(self, fit: Fit) -> Engine:
        return replace(cast(GameEngine, fit.engine), solver=exact_interactions)
