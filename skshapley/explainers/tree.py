"""Exact Shapley values of tree ensembles."""

from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from skshapley.engines.base import Engine
from skshapley.explainers.base.interactions import ExplainsInteractions
from skshapley.models.pipeline import read_preprocessing
from skshapley.models.problem import Problem
from skshapley.models.trees import read_trees
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import as_table
from skshapley.utils.typing import Array

if TYPE_CHECKING:
    from skshapley.engines.trees import TreeEngine


class BaseTreeExplainer(ExplainsInteractions):
    """Reads the trees behind the model, and runs the compiled kernels on them."""

    _additive = True
    _interventional: ClassVar[bool]
    _references: tuple[Any, Array] | None = None  # rows and weights, if not the background's

    def __init__(
        self,
        estimator: Any,
        *,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _build(self, problem: Problem) -> Engine:
        preprocessing = read_preprocessing(problem)
        sample = preprocessing.transform(problem.background.take(slice(16)))
        ensemble = read_trees(problem.response.model, sample)
        if not self._interventional and np.isnan(ensemble.cover).any():
            raise UnsupportedModelError(
                f"This {type(problem.response.model).__name__} did not store the training weight "
                "of its nodes, which path-dependent values need. Use InterventionalTreeShapley."
            )

        from skshapley.engines.trees import TreeEngine

        references = (problem.background, problem.weights) if self._interventional else None
        if self._references is not None:
            references = as_table(self._references[0]), self._references[1]
        return TreeEngine.of(problem, ensemble, preprocessing, references, self.n_jobs)

    def _interaction_engine(self) -> Engine:
        return cast("TreeEngine", self._engine).with_pairs(self.n_jobs)


class InterventionalTreeShapley(BaseTreeExplainer):
    """Exact marginal Shapley values of a tree ensemble, against the whole background.

    The values are those of ``ExactShapley`` on the model's raw score (Lundberg et al., 2020). For
    trees of ordinary depth, the cost grows with the rows plus the background, not their product.

    Parameters
    ----------
    estimator : estimator or booster
        A sum of trees from scikit-learn, XGBoost, LightGBM or CatBoost, alone or at the end of a
        pipeline. A trained one is used as it is; an untrained one is cloned and trained in ``fit``.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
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

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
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

    _interventional = True


class PathDependentTreeShapley(BaseTreeExplainer):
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
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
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

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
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

    _interventional = False
