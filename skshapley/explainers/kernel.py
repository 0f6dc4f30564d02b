"""Shapley values of any model by regression on coalitions."""

from typing import Any, ClassVar

from skshapley.engines.base import Engine
from skshapley.engines.games import SampledInteractions, resolve_budget, sampling_engine
from skshapley.explainers.base.fit import Fit
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.games.interactions import interaction_method
from skshapley.games.regression.kernel import kernel_method
from skshapley.games.sampling.budget import Method
from skshapley.utils.typing import Seed


class KernelShapley(BaseSamplingExplainer, InteractionsMixin, LossMixin):
    """Shapley values of any model, by regression on coalitions (Lundberg and Lee, 2017).

    Every feature is estimated, with a standard error, and the values sum to the prediction minus
    the base value. A background too large for the budget is sampled along its predictions, with
    the extreme rows always included, and the standard errors count that. The base value is always
    that of the whole background.

    :meth:`explain_interactions` estimates pairwise interactions too, with standard errors, for up
    to 52 features. It takes about ``1.5 * d * (d - 1)`` model rows in each background row that it
    visits, and ``budget="auto"`` rises to suit. The pairs come from a fixed matrix unless
    ``solver="adaptive"``, and the classic solvers work as ``"fixed"`` does there.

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
    solver : {"auto", "adaptive", "fixed", "least_squares", "unbiased"}, default="auto"
        The first three evaluate a designed set of coalitions in each background row, or walk
        antithetic orders where the budget is too tight for that. ``"fixed"`` then applies one
        matrix, which takes almost no time. ``"adaptive"`` learns which features interact, and is
        far more accurate, above all on trees; that takes one fit, of up to about a second, per
        explained row, background row and output. ``"auto"`` is ``"adaptive"`` if the background
        has at most 5 distinct rows and that makes at most 16 fits, and else ``"fixed"``.
        ``"least_squares"`` is the classic estimator on random complementary pairs, and
        ``"unbiased"`` its variant by Covert and Lee (2021).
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
    >>> from skshapley import KernelShapley
    >>> def model(X):
    ...     return X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1)
    >>> explainer = KernelShapley(model, budget=500, random_state=0).fit(np.zeros((1, 30)))
    >>> explainer.transform(np.full((1, 30), 3.0))[:, :4].round(6)
    array([[4.5, 4.5, 3. , 3. ]])
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None}

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        budget: int | str = "auto",
        tol: float | None = None,
        solver: str = "auto",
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
        self.solver = solver
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _method(self) -> Method:
        return kernel_method(self.solver)

    def _interaction_engine(self, fit: Fit) -> Engine:
        problem, games, budget = fit.problem, fit.called_games(), self.budget_
        method = interaction_method(self.solver)
        if self.budget == "auto":
            budget = max(budget, resolve_budget(problem, games, method))
        layered = sampling_engine(problem, games, method, budget, self.tol)
        return SampledInteractions.of(problem, layered)
