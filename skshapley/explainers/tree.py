"""Exact Shapley values of tree ensembles."""

from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from skshapley.engines.base import Engine
from skshapley.explainers.base.background import stand_ins
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.model_specific import ModelSpecificMixin
from skshapley.linear.family import LINEAR
from skshapley.models.problem import Problem
from skshapley.removal import Baseline, Marginal
from skshapley.trees.family import TREES
from skshapley.utils.typing import Array, Seed


class InterventionalTreeShapley(ModelSpecificMixin, InteractionsMixin, LossMixin):
    """Exact marginal Shapley values of a tree ensemble, against the whole background.

    The values are those of ``ExactShapley`` on the model's raw score (Lundberg et al., 2020). For
    trees of ordinary depth, the cost grows with the rows plus the background, not their product.
    A probability or another function of those scores is sampled, at the speed of the trees.

    Parameters
    ----------
    estimator : estimator or booster
        A sum of trees from scikit-learn, XGBoost, LightGBM or CatBoost, alone or at the end of a
        pipeline. A trained one is used as it is; an untrained one is cloned and trained in ``fit``.
    removal : {"marginal", "baseline"} or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` is ``"raw"``, on which the trees add up: the margin of a
        boosted model, the probability of a forest. A scale beyond a link, a calibration or a stack
        is exact for few features, and is otherwise sampled, with standard errors.
    target : class label or int, optional
        The one output to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.
    budget : int or "auto", default="auto"
        Background rows visited per explained row. On an additive scale ``"auto"`` is all of them,
        exactly, and a number gives each tree its own sample of that size. On other scales each
        comes with a feature order and its reverse, and ``"auto"`` is 1,024 (512 beyond 40
        features), or 65,536 with ``tol``.
    tol : float, optional
        Where a scale is sampled, stop a row once none of its standard errors is above this, and
        warn about rows that run out of budget first.
    random_state : int, RandomState or Generator, optional
        Seeds what is sampled.
    mixed_columns : {"share", "keep", "raise"}, default="share"
        What to do with a column that a step makes from several inputs: share its effect among
        them, exactly where that is cheap and otherwise by sampling; explain it as a feature of its
        own; or refuse it.
    column_map : dict of {model column: input or inputs}, optional
        What testing the steps cannot see. A complete map also makes single rows cheap.
    probe_budget : int or "auto", default="auto"
        Mixed rows per call on which steps are tested, where nothing can be proved of them.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    column_map_ : DataFrame
        The ``inputs`` of each of the model's columns, and ``how`` they are known: "proved",
        "tested" or "declared".
    base_value_ : float or ndarray of shape (n_outputs,)
        The weighted mean output over the background.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skshapley import InterventionalTreeShapley
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> tree = DecisionTreeRegressor().fit(X, [0, 0, 0, 8])
    >>> explainer = InterventionalTreeShapley(tree).fit(X)
    >>> explainer.base_value_
    2.0
    >>> explainer.transform([[1, 1]]).round(9)
    array([[3., 3.]])
    """

    _families = (TREES, LINEAR)
    _added: ClassVar[dict[str, Any]] = {
        "budget": "auto",
        "tol": None,
        "random_state": None,
        "removal": "marginal",
    }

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
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.budget = budget
        self.tol = tol
        self.random_state = random_state
        self.mixed_columns = mixed_columns
        self.column_map = column_map
        self.probe_budget = probe_budget

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_background" in state and "removal_" not in state:  # before state version 3
            self.removal_ = Marginal()
            if references := self.__dict__.pop("_references", None):
                self._adopt(*references)

    def _adopt(self, rows: Any, weights: Array) -> None:
        """Take over the reference rows that ``AutoShapley`` used to hand to this explainer."""
        if len(weights) > 1:
            self._background, self._weights = rows, weights
            return
        self.removal = self._fit_params["removal"] = Baseline(rows)
        self.removal_ = Baseline(rows)
        self.removal_.reference_ = rows


class PathDependentTreeShapley(ModelSpecificMixin, InteractionsMixin):
    """Exact Shapley values of the game in which absent features follow the training weight.

    At a split on an absent feature, both branches count by their share of the training weight
    (Lundberg et al., 2020). These are the contributions that XGBoost and LightGBM compute
    themselves. The rows given to ``fit`` only name the columns and check the model, and two trees
    that predict alike can have different values.

    Parameters
    ----------
    estimator : estimator or booster
        A sum of trees from scikit-learn, XGBoost, LightGBM or CatBoost, alone or at the end of a
        pipeline. A trained one is used as it is; an untrained one is cloned and trained in ``fit``.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. It must be the one on which the trees add up, which ``"auto"`` and
        ``"raw"`` choose: the margin of a boosted model, the probability of a forest.
    target : class label or int, optional
        The one output to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.
    mixed_columns : {"raise", "keep"}, default="raise"
        What to do with a column that a step makes from several inputs: refuse it, or explain it
        as a feature of its own.
    column_map : dict of {model column: input or inputs}, optional
        What testing the steps cannot see. A complete map also makes single rows cheap.
    probe_budget : int or "auto", default="auto"
        Mixed rows per call on which steps are tested, where nothing can be proved of them.

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    column_map_ : DataFrame
        The ``inputs`` of each of the model's columns, and ``how`` they are known: "proved",
        "tested" or "declared".
    base_value_ : float or ndarray of shape (n_outputs,)
        The mean output over the trees' training weight.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> from skshapley import PathDependentTreeShapley
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> tree = DecisionTreeRegressor().fit(X, [0, 0, 0, 8])
    >>> PathDependentTreeShapley(tree).fit(X[:1]).transform([[1, 1]]).round(9)
    array([[3., 3.]])
    """

    _families = (TREES,)

    def __init__(
        self,
        estimator: Any,
        *,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        mixed_columns: str = "raise",
        column_map: Any = None,
        probe_budget: int | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.mixed_columns = mixed_columns
        self.column_map = column_map
        self.probe_budget = probe_budget

    def __getstate__(self) -> dict[str, Any]:
        """The values do not depend on the rows given to ``fit``, so made-up ones are stored."""
        state = super().__getstate__()
        if not self.__sklearn_is_fitted__() or any(own.tested for _, own in self._engine.maps):
            return state  # those rows told what the steps do
        background, twin = self._problem.background, self._as_fitted()
        probe = background.take(background.probe_rows()).native
        with suppress(Exception):  # the model's own, of any type, if it refuses made-up rows
            rows = stand_ins(background)
            twin._background, twin._weights = rows.native, np.ones(len(rows))
            if np.allclose(twin._rebuild().explain(probe).values, self.explain(probe).values):
                state |= {"_background": twin._background, "_weights": twin._weights}
                state["_importances"] = self._player_importances()
        return state

    def _learn(self, problem: Problem) -> None:
        """There is no removal: the trees hold their own."""

    def _build(self, problem: Problem) -> Engine:
        return self._read_with(problem, None)
