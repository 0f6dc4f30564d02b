"""Expected gradients."""

from typing import Any

from skshapley.engines.base import Engine
from skshapley.explainers.base.network import BaseNetworkExplainer
from skshapley.models.problem import Problem
from skshapley.networks.engine import NetworkInputs
from skshapley.networks.gradients import N_REPLICATES, GradientEngine
from skshapley.utils.typing import Seed
from skshapley.utils.validation import count_or_auto

_USUAL_POINTS = 256


class GradientShapley(BaseNetworkExplainer):
    """Aumann-Shapley values of any differentiable network, by expected gradients.

    They are integrated gradients (Sundararajan et al., 2017), averaged over the background (Erion
    et al., 2021). They add up to the prediction minus the base value, and equal the Shapley values
    where the model has at most pairwise products of features. The standard errors are those of
    the sampling, and do not count the difference between the two quantities.

    Parameters
    ----------
    estimator : torch.nn.Module, MLPRegressor, MLPClassifier, or pipeline ending in one
        The network, recurrent and attention layers included. A module is explained in evaluation
        mode, on a copy, and may take rows with several axes.
    removal : {"marginal", "baseline"}, Marginal or Baseline, default="marginal"
        Where the paths start: at background rows, or at one baseline.
    budget : int or "auto", default="auto"
        The most points per explained row at which a gradient is taken, at least 8. ``"auto"`` is
        256. Each output takes its own backward pass.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
        The scale to explain. ``"auto"`` is whatever a module returns, or a perceptron's value
        before its output activation.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns} or int, optional
        Columns, or the positions along an axis of ``X``, whose values are added up.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds the sampling.

    Attributes
    ----------
    estimator_ : estimator or module
        The explainer's own copy of the model, behind an ``Unflatten`` if rows have
        several axes.
    removal_ : removal
        The removal, with what it learned from the background.
    base_value_ : float or ndarray of shape (n_outputs,)
        The mean output over the references.
    n_features_in_ : int
        The number of columns, or cells of a row, seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> import torch
    >>> from skshapley import GradientShapley
    >>> class Last(torch.nn.LSTM):
    ...     def forward(self, x):
    ...         return super().forward(x)[0][:, -1, 0]
    >>> X = torch.rand(50, 3, 2)  # rows, time steps, channels
    >>> explainer = GradientShapley(Last(2, 4, batch_first=True), feature_groups=1).fit(X)
    >>> explainer.explain(X[:5]).feature_names
    ['x[0, :]', 'x[1, :]', 'x[2, :]']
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

    def _build(self, problem: Problem) -> Engine:
        budget = count_or_auto(self.budget, "budget", minimum=N_REPLICATES) or _USUAL_POINTS
        inputs = NetworkInputs.of(problem, self.removal_)
        return GradientEngine(problem.response, inputs, budget, problem.seed)
