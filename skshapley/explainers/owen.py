"""Owen values of any model, for features that are arranged in a hierarchy."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from skshapley.explainers.base.mixins import LossMixin
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.games.hierarchy import FeatureLookup, as_nested_lists, read_hierarchy
from skshapley.games.orders import restricted_method
from skshapley.games.owen import Hierarchy, by_correlation
from skshapley.games.sampling.budget import Method
from skshapley.models.problem import Problem
from skshapley.utils.typing import Seed


class OwenShapley(BaseSamplingExplainer, LossMixin):
    """Owen values: Shapley values over the orders that keep each branch of a hierarchy together.

    The root's branches get their Shapley values as groups, and each passes its credit down in the
    same way. That takes far fewer coalitions: 172 for 16 features that are halved again and again.
    The values are exact whenever the budget covers these for every distinct background row, and
    are otherwise sampled, with standard errors. They sum to the prediction minus the base value.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    hierarchy : nested lists or dicts, linkage matrix or "correlation", default="correlation"
        A tree with columns, or the names of ``feature_groups``, as its leaves; the keys of a dict
        only name its branches. Features that it leaves out hang from the root. The result of
        :func:`scipy.cluster.hierarchy.linkage` on the features is accepted too. ``"correlation"``
        clusters up to 4,096 columns of the background by average linkage on 1 minus the absolute
        rank correlation, and leaves out those that are constant or not numeric.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        The most model rows evaluated per explained row, whatever the size of the background.
        ``"auto"`` is as in :class:`KernelShapley`.
    tol : float, optional
        Stop a row once none of its standard errors is above this, and warn about rows that run out
        of budget first. By default every row gets the whole budget.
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
    hierarchy_ : list
        The tree that is used, as nested lists of feature names.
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

    References
    ----------
    Owen (1977), "Values of games with a priori unions"; Winter (1989), for several levels.

    Examples
    --------
    >>> from skshapley import OwenShapley
    >>> fare = OwenShapley(lambda X: X.max(axis=1), hierarchy=[[0, 1], 2]).fit([[0, 0, 0]])
    >>> fare.transform([[6, 12, 42]])
    array([[ 1.5,  4.5, 36. ]])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        hierarchy: Any = "correlation",
        removal: Any = "marginal",
        budget: int | str = "auto",
        tol: float | None = None,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.hierarchy = hierarchy
        self.removal = removal
        self.budget = budget
        self.tol = tol
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @property
    def hierarchy_(self) -> list[Any]:
        # Made on demand, because lists that are nested deeply enough cannot be pickled.
        check_is_fitted(self)
        return as_nested_lists(self._leaves, self._spans, self._problem.players.names)

    def _learn(self, problem: Problem) -> None:
        tree, lookup = self.hierarchy, FeatureLookup.of_columns(problem.background, problem.players)
        if isinstance(tree, str) and tree == "correlation":
            tree = by_correlation(problem.background, problem.weights, problem.players)
        self._leaves, self._spans = read_hierarchy(tree, lookup)
        super()._learn(problem)

    def _method(self) -> Method:
        return restricted_method(Hierarchy(self._leaves, self._spans))
