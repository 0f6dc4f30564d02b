"""Shapley values of any model from random feature orders."""

from typing import Any, ClassVar

from skshapley.explainers.base.mixins import LossMixin
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.games.hierarchy import FeatureLookup
from skshapley.games.orders import Precedence, read_precedence, restricted_method
from skshapley.games.permutation import permutation_method
from skshapley.games.sampling.budget import Method
from skshapley.models.problem import Problem
from skshapley.utils.typing import Seed
from skshapley.utils.validation import check_option


class PermutationShapley(BaseSamplingExplainer, LossMixin):
    """Shapley values of any model, averaged over random feature orders (Castro et al., 2009).

    An order adds the features one by one to one background row, which takes ``d - 1`` model rows.
    The values sum to the prediction minus the base value, and a feature that the model ignores
    gets exactly 0. A background too large for the budget is sampled, which the standard errors
    count.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        The most model rows evaluated per explained row, whatever the size of the background.
        ``"auto"`` is 2,048 per distinct background row up to 16,384, and more for wide tables.
        A budget that covers all coalitions gives exact values.
    tol : float, optional
        Stop a row once none of its standard errors is above this, and warn about rows that run out
        of budget first. By default every row gets the whole budget.
    antithetic : bool, default=True
        Pair each order with its reverse, which cancels the noise of pairwise interactions.
    precedence : list of lists of features, optional
        Tiers, earliest first, such as causes and then their effects. Only the orders in which each
        tier precedes the next count, which gives asymmetric Shapley values (Frye, Rowat and Feige,
        2020). Features that are not listed go anywhere, so one tier alone restricts nothing.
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
    random_state : int, RandomState or Generator, optional
        Seeds the sampling. The seed is drawn in ``fit``, so a fitted explainer always repeats
        itself.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    budget_ : int
        The budget, with ``"auto"`` resolved.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import PermutationShapley
    >>> def model(X):
    ...     return X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1)
    >>> explainer = PermutationShapley(model, budget=500, random_state=0).fit(np.zeros((1, 30)))
    >>> explainer.transform(np.full((1, 30), 3.0))[:, :4].round(6)
    array([[4.5, 4.5, 3. , 3. ]])
    >>> fare = PermutationShapley(lambda X: X.max(axis=1), precedence=[[0], [2]]).fit([[0, 0, 0]])
    >>> fare.transform([[6, 12, 42]])
    array([[ 4.,  6., 32.]])
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None, "precedence": None, "_tiers": None}

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        budget: int | str = "auto",
        tol: float | None = None,
        antithetic: bool = True,
        precedence: Any = None,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.budget = budget
        self.tol = tol
        self.antithetic = antithetic
        self.precedence = precedence
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _learn(self, problem: Problem) -> None:
        self._tiers = None
        if self.precedence is not None:
            lookup = FeatureLookup.of_columns(problem.background, problem.players)
            self._tiers = read_precedence(self.precedence, lookup)
        super()._learn(problem)

    def _method(self) -> Method:
        check_option(self.antithetic, "antithetic", (True, False))
        if self._tiers is None:
            return permutation_method(self.antithetic)
        return restricted_method(Precedence(self._tiers), self.antithetic)
