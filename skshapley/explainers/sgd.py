"""Shapley values of any model by stochastic gradient descent."""

from typing import Any, ClassVar

from skshapley.explainers.base.sampling import BaseSamplingExplainer
from skshapley.games.regression.sgd import sgd_method
from skshapley.games.sampling.budget import Method
from skshapley.utils.typing import Seed


class SGDShapley(BaseSamplingExplainer):
    """Shapley values of any model by projected gradient descent (Grah and Thouvenot, 2020).

    Each step takes one model row and ``O(d)`` memory, and the result is the mean of all iterates.
    The values sum to the prediction minus the base value. They converge slowly from an equal
    split, so they are biased and have no standard errors; ``score`` compares them with a better
    sampler's. :class:`KernelShapley` is far more accurate at the same budget.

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
    step_size : float, default=0.1
        The length of the first step. Steps are capped where they would overshoot, which the
        authors' do on wide tables.
    schedule : {"inverse_sqrt", "constant", "inverse"}, default="inverse_sqrt"
        Step ``t`` is ``step_size`` over ``sqrt(t)``, 1 or ``t``.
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
    >>> from skshapley import SGDShapley
    >>> explainer = SGDShapley(lambda X: X @ np.arange(12), budget=4000, random_state=0)
    >>> explainer.fit(np.zeros((1, 12))).transform(np.ones((1, 12)))[:, -4:].round()
    array([[ 8.,  9., 10., 11.]])
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None}

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        budget: int | str = "auto",
        step_size: float = 0.1,
        schedule: str = "inverse_sqrt",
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
        self.step_size = step_size
        self.schedule = schedule
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _method(self) -> Method:
        return sgd_method(step_size=self.step_size, schedule=self.schedule)
