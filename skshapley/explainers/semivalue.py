"""Shapley values of any model from marginal contributions to random coalitions."""

from typing import Any, ClassVar

from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.games.sampling.budget import Method
from skshapley.games.semivalues import semivalue_method
from skshapley.utils.typing import Seed


class SemivalueShapley(BaseSamplingExplainer):
    """Shapley values of any model, as each feature's mean contribution to random coalitions.

    A sample draws a size, a coalition of that size and a background row, and takes two model rows.
    This is ApproSemivalue, and with marginal removal it is IME. The values are unbiased, and a
    feature that the model ignores gets exactly 0, but they need not sum to the prediction minus
    the base value. :class:`KernelShapley` is usually more accurate at the same budget.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        The most model rows evaluated per explained row, whatever the size of the background.
        ``"auto"`` is as in :class:`KernelShapley`. A budget that covers all coalitions gives exact
        values.
    tol : float, optional
        Stop a row once none of its standard errors is above this, and warn about rows that run out
        of budget first. By default every row gets the whole budget.
    antithetic : bool, default=True
        Pair each coalition with its complement, which cancels the noise of pairwise interactions.
    joint : bool, default=False
        Share each coalition among all ``d`` features, by flipping each in turn: ``d + 1`` model
        rows in place of ``2 * d``.
    stratified : bool, default=False
        Sample every coalition size equally, and enumerate sizes with few coalitions. It takes at
        least ``4 * d**2`` model rows, or half of that if joint: two samples of every size.
    adaptive : bool, default=False
        Spend a quarter of the budget evenly, and most of the rest in proportion to each feature's
        deviation. The estimate stays unbiased. It cannot be joint.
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

    References
    ----------
    Castro, Gómez and Tejada (2009); Štrumbelj and Kononenko (2010, 2014); Maleki et al. (2013).

    Examples
    --------
    >>> import numpy as np
    >>> from skshapley import SemivalueShapley
    >>> def model(X):
    ...     return X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1)
    >>> explainer = SemivalueShapley(model, budget=500, random_state=0).fit(np.zeros((1, 30)))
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
        antithetic: bool = True,
        joint: bool = False,
        stratified: bool = False,
        adaptive: bool = False,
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
        self.joint = joint
        self.stratified = stratified
        self.adaptive = adaptive
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _method(self) -> Method:
        return semivalue_method(
            antithetic=self.antithetic,
            joint=self.joint,
            stratified=self.stratified,
            adaptive=self.adaptive,
        )
