"""Choosing the method from the model."""

from contextlib import suppress
from typing import Any, TypeVar

from skshapley.engines.base import Engine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.exact import ExactShapley
from skshapley.explainers.kernel import KernelShapley
from skshapley.explainers.linear import LinearShapley
from skshapley.explainers.tree import InterventionalTreeShapley
from skshapley.games.exact import MAX_PLAYERS
from skshapley.games.sampling.budget import enumeration_budget
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.removal import Gaussian, resolve_removal
from skshapley.utils.typing import Seed
from skshapley.utils.validation import count_or_auto

Explainer = TypeVar("Explainer", bound=BaseExplainer)

_SHARED = ("estimator_", "n_features_in_", "feature_names_in_", "_background", "_weights", "_seed")


class AutoShapley(BaseExplainer):
    """The best explainer for a model, chosen in ``fit`` and shown in ``explainer_``.

    It is the first of these that can answer the question asked: :class:`LinearShapley`,
    :class:`InterventionalTreeShapley`, :class:`ExactShapley` if enumeration fits the budget, and
    :class:`KernelShapley`.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        The most model rows to evaluate per explained row. It is passed on to a method that samples.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
        The scale to explain. ``"auto"`` is that of the chosen explainer: the raw score of linear
        and tree models, and the probability of other classifiers. Name a scale to compare models.
    target : class label or int, optional
        The one output to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds a method that samples.

    Attributes
    ----------
    explainer_ : explainer
        The chosen explainer, fitted.
    estimator_ : estimator
        The explainer's own trained copy of the model.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.svm import SVR
    >>> from skshapley import AutoShapley
    >>> X, y = load_diabetes(return_X_y=True)
    >>> [type(AutoShapley(model).fit(X, y).explainer_).__name__ for model in (Ridge(), SVR())]
    ['LinearShapley', 'KernelShapley']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        budget: int | str = "auto",
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.budget = budget
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        chosen = state.get("explainer_")
        if chosen is not None and chosen._background is not self._background:
            # State version 1 gave the tree explainer the reference rows as its background.
            chosen._references = chosen._background, chosen._weights / chosen._weights.sum()
            chosen._background, chosen._weights = self._background, self._weights

    def _pose(self) -> Problem:
        if "explainer_" not in vars(self):
            self.explainer_ = self._choose()
        return self.explainer_._problem

    def _build(self, problem: Problem) -> Engine:
        return self.explainer_._engine

    def _choose(self) -> BaseExplainer:
        count_or_auto(self.budget, "budget")
        removal = resolve_removal(self.removal)
        if removal.has_references or isinstance(removal, Gaussian):
            with suppress(UnsupportedModelError):
                return self._candidate(LinearShapley)._fit_background()
        if removal.has_references:
            tree = self._candidate(InterventionalTreeShapley)
            with suppress(UnsupportedModelError):
                problem = tree._pose()
                references, weights = removal.learn(problem).references(problem)
                if references is not problem.background or weights is not problem.weights:
                    tree._references = references.native, weights
                return tree._fit_background()
        return self._choose_agnostic()

    def _choose_agnostic(self) -> BaseExplainer:
        sampler = self._candidate(KernelShapley)._fit_background()
        games, n_players = sampler._engine.games, len(sampler._problem.players)  # type: ignore[attr-defined]
        needed = enumeration_budget(n_players, len(games.weights), games.cost)
        if n_players > MAX_PLAYERS or needed > sampler.budget_:
            return sampler
        return self._candidate(ExactShapley)._fit_background()

    def _candidate(self, kind: type[Explainer]) -> Explainer:
        """An explainer of this kind that shares the parameters, model, background and seed."""
        candidate = kind(self.estimator_)  # type: ignore[call-arg]
        names = candidate.get_params(deep=False).keys() - {"estimator"}
        for name in vars(self).keys() & {*names, *_SHARED}:
            setattr(candidate, name, getattr(self, name))
        return candidate
