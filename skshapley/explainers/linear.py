"""Shapley values of linear models, in closed form."""

from typing import Any, ClassVar

import numpy as np

from skshapley.column_map import ColumnMapper, Preprocessing
from skshapley.engines.base import Engine
from skshapley.engines.terms import SumEngine
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.model_specific import ModelSpecificMixin, map_options
from skshapley.linear.engine import CentredTerm, LinearEngine
from skshapley.linear.family import LINEAR
from skshapley.linear.gaussian import MIN_ORDERS, check_size, condition, default_orders
from skshapley.linear.reader import Coefficients, Term, read_affine
from skshapley.models.members import compose, member_response
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.removal.gaussian import Gaussian
from skshapley.tables import as_table
from skshapley.utils.typing import Seed
from skshapley.utils.validation import count_or_auto


class LinearShapley(ModelSpecificMixin, InteractionsMixin, LossMixin):
    """Shapley values of a linear model, through its pipeline and wrappers; exact on its score.

    With marginal or baseline removal a feature's value is its coefficient times its distance from
    the mean or the reference (Štrumbelj and Kononenko, 2014), at O(d) per row. With Gaussian
    removal the values are a fixed matrix times that distance (Chen et al., 2020), at O(d²) per
    row. The matrix is exact up to 20 features or groups, and sampled beyond. Polynomial steps are
    read from the background's moments, with their interactions.

    Parameters
    ----------
    estimator : estimator
        A scikit-learn linear regressor or classifier, GLM, linear SVM, ``PLSRegression`` or
        ``LinearDiscriminantAnalysis``, or a pipeline that ends in one. A trained one is used as
        it is; an untrained one is cloned and trained in ``fit``. With a named ``response``, also
        one of its perceptrons with one hidden layer.
    removal : {"marginal", "baseline", "gaussian"} or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`. Gaussian removal needs
        finite numeric columns, and a model that is affine in them.
    budget : int or "auto", default="auto"
        The number of feature orders to sample, at least 4, where Gaussian removal has too many
        coalitions to enumerate. It is spent once, in ``fit``. ``"auto"`` is 16,384 up to 62
        columns, and falls to 64 as orders get dearer. On a scale that is not additive, the
        background rows visited per explained row; ``"auto"`` is 1,024 (512 beyond 40 features),
        or up to 8,192 through a hidden layer.
    tol : float, optional
        Where a scale is sampled, stop a row once none of its standard errors is above this, and
        warn about rows that run out of budget first.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` is ``"raw"``, the score before the link. A scale beyond
        the link is exact for a log link or few features, and is otherwise sampled.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    mixed_columns : {"share", "keep", "raise"}, default="share"
        What to do with a column that a step makes from several inputs: share its effect among
        them, exactly where that is cheap and otherwise by sampling; explain it as a feature of its
        own; or refuse it.
    column_map : dict of {model column: input or inputs}, optional
        What testing the steps cannot see. A complete map also makes single rows cheap.
    probe_budget : int or "auto", default="auto"
        Mixed rows per call on which steps are tested, where nothing can be proved of them.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    random_state : int, RandomState or Generator, optional
        Seeds what is sampled.
    verbose : int, default=0
        Show a progress bar if positive.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    budget_ : int
        The budget, with ``"auto"`` resolved; then 0 if the values are exact.
    column_map_ : DataFrame
        The ``inputs`` of each of the model's columns, and ``how`` they are known: "proved",
        "tested" or "declared".
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from skshapley import LinearShapley
    >>> X = [[0, 0], [1, 1], [2, 1], [3, 2]]
    >>> model = LinearRegression().fit(X, [0, 5, 7, 12])  # 2 a + 3 b
    >>> LinearShapley(model).fit(X).transform([[3, 2]]).round(6)
    array([[3., 3.]])
    >>> LinearShapley(model, removal="gaussian").fit(X).transform([[3, 2]]).round(6)
    array([[2.85, 3.15]])
    """

    _families = (LINEAR,)
    _added: ClassVar[dict[str, Any]] = {"tol": None}

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        budget: int | str = "auto",
        tol: float | None = None,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        mixed_columns: str = "share",
        column_map: Any = None,
        probe_budget: int | str = "auto",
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
        self.random_state = random_state
        self.verbose = verbose
        self.tol = tol
        self.mixed_columns = mixed_columns
        self.column_map = column_map
        self.probe_budget = probe_budget

    def _learn(self, problem: Problem) -> None:
        removal, orders = self._fresh_removal(), _read_budget(self.budget)
        n_outputs = problem.response.n_outputs
        map_options(self)
        if type(removal) is Gaussian:
            check_size(problem.players, n_outputs)
            _read_affine(problem)  # an encoder is a better reason to give than a column of text
            removal.learn(problem)
            orders = orders or default_orders(removal.covariance_, problem.players, n_outputs)
        elif removal.has_references:
            removal.learn(problem)
        else:
            raise UnsupportedModelError(
                f"LinearShapley has no closed form for {type(removal).__name__} removal. Use "
                "'marginal', 'baseline' or 'gaussian', or KernelShapley with this removal."
            )
        self.removal_: Any = removal
        self.budget_ = orders

    def _fit_engine(self, problem: Problem) -> Engine:
        engine = self._build(problem)
        self.budget_ = self.budget_ or engine.n_draws
        return engine

    def _build(self, problem: Problem) -> Engine:
        removal = self.removal_
        if not isinstance(removal, Gaussian):
            budget = _read_budget(self.budget) or None
            return self._read_with(problem, removal.references(problem), budget)
        coefficients, response, players = _read_affine(problem), problem.response, problem.players
        term = Term(Preprocessing([], players.of_column), coefficients)
        mean = as_table(removal.mean_[None]), np.ones(1)
        conditioning = condition(
            coefficients.values, removal.covariance_, players, self.budget_, problem.seed
        )
        centred = CentredTerm(term, response, players, len(players), *mean)
        part = LinearEngine(response, problem, [centred], conditioning)
        engine = SumEngine(response, [part], np.zeros(response.n_outputs), is_whole=True)
        engine.check(problem.background.take(problem.background.probe_rows()))
        engine.maps = [(response.model, term.preprocessing)]
        return engine


def _read_affine(problem: Problem) -> Coefficients:
    members = compose(problem, allow_heads=False).members
    responses = [member_response(problem.response, [member]) for member in members]
    return read_affine(ColumnMapper(problem, None), responses)


def _read_budget(budget: Any) -> int:
    """The number of orders asked for, or 0 for ``"auto"``."""
    n_orders = count_or_auto(budget, "budget")
    if n_orders is not None and n_orders < MIN_ORDERS:
        raise ValueError(
            f"budget={budget} is too small: a standard error takes two feature orders and their "
            f"reverses. Set budget to at least {MIN_ORDERS}, or to 'auto'."
        )
    return n_orders or 0
