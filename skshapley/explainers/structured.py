"""Explainers for features that lie on a graph or a tree, such as words and pixels."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd

from skshapley.engines.base import Engine
from skshapley.engines.games import GameEngine, rows_per_block
from skshapley.explainers.base.fit import fit_of
from skshapley.explainers.base.sampling import BaseGameExplainer
from skshapley.games.graphs import (
    NeighbourhoodSolver,
    Pattern,
    connected_patterns,
    local_patterns,
    read_graph,
)
from skshapley.games.hierarchy import TreeSolver, read_tree
from skshapley.models.problem import Problem
from skshapley.removal.base import GameFactory
from skshapley.utils.validation import check_count, check_option, listing


class BaseGraphExplainer(BaseGameExplainer):
    """Credits each feature with its contributions inside its neighbourhood."""

    graph: Any
    order: int
    outside: str
    _quantity: ClassVar[str]

    @abstractmethod
    def _patterns(self) -> list[Pattern]:
        """The sets and weights of all neighbourhoods of ``graph_``."""

    def _learn(self, problem: Problem) -> None:
        check_count(self.order, "order", minimum=0)
        check_option(self.outside, "outside", ("absent", "present"))
        _check_graph_labels(self.graph, problem.players.names)
        self.graph_ = read_graph(self.graph, len(problem.players))
        self._patterns()  # refuses too large a neighbourhood before the removal is trained
        super()._learn(problem)

    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        solver = NeighbourhoodSolver.of(self._patterns(), outside_present=self.outside == "present")
        evaluations = len(games.weights) * games.cost * solver.listed.shape[0]
        block_rows = rows_per_block(problem, evaluations)
        return GameEngine(games, solver, block_rows, quantity=self._quantity)


def _check_graph_labels(graph: Any, names: list[str]) -> None:
    """A labelled matrix is read by position, so its labels must not say otherwise."""
    for axis in graph.axes if isinstance(graph, pd.DataFrame) else ():
        labels = list(map(str, axis))
        if labels != names and set(labels) == set(names):
            raise ValueError(
                f"graph lists the features as {listing(labels)}. Put its rows and columns in the "
                f"order of the features: {listing(names)}."
            )


class LocalShapley(BaseGraphExplainer):
    """L-Shapley: each feature's exact Shapley value among its neighbours on a graph.

    A neighbourhood of ``n`` features costs ``2**n`` coalitions, so a chain of ``d`` features takes
    at most ``d * 2**(2 * order + 1)``, each once per distinct background row. The values are exact
    if features interact only within neighbourhoods, and otherwise need not sum to the prediction
    minus the base value. They have no standard errors; ``score`` compares them with a sampler's.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    graph : {"chain", "ring", "grid"}, tuple of int or matrix, default="chain"
        Which features are adjacent. A chain follows the columns, and a ring also joins its ends.
        A tuple is the shape of a grid in row-major order, and ``"grid"`` is a square one. A
        matrix, dense or sparse, is symmetric and nonzero at the edges; it need not be connected.
        With ``feature_groups`` the nodes are the groups and the other columns, in output order.
    order : int, default=2
        How many edges a neighbourhood reaches out.
    outside : {"absent", "present"}, default="absent"
        Whether features outside the neighbourhood are removed, as in the paper's formula, or
        kept, as in its authors' code.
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

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    graph_ : sparse array of shape (n_features, n_features)
        The adjacency matrix.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    References
    ----------
    Chen, Song, Wainwright and Jordan (2019), "L-Shapley and C-Shapley: efficient model
    interpretation for structured data".

    Examples
    --------
    >>> from skshapley import LocalShapley
    >>> fare = LocalShapley(lambda X: X.max(axis=1), order=1).fit([[0, 0, 0]])
    >>> fare.transform([[6, 12, 42]])
    array([[ 3.,  5., 36.]])
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None}
    _quantity = "L-Shapley"

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        graph: Any = "chain",
        order: int = 2,
        outside: str = "absent",
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.graph = graph
        self.order = order
        self.outside = outside
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _patterns(self) -> list[Pattern]:
        return local_patterns(self.graph_, self.order)


class ConnectedShapley(BaseGraphExplainer):
    """C-Shapley: each feature's contributions to the connected sets around it on a graph.

    A chain of ``d`` features takes ``O(order**2 * d)`` coalitions, each once per distinct
    background row. The values are exact if only connected features interact, within
    neighbourhoods, and otherwise need not sum to the prediction minus the base value. They have no
    standard errors; ``score`` compares them with a sampler's.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    graph : {"chain", "ring", "grid"}, tuple of int or matrix, default="chain"
        Which features are adjacent. A chain follows the columns, and a ring also joins its ends.
        A tuple is the shape of a grid in row-major order, and ``"grid"`` is a square one. A
        matrix, dense or sparse, is symmetric and nonzero at the edges; it need not be connected.
        With ``feature_groups`` the nodes are the groups and the other columns, in output order.
    order : int, default=2
        How many edges a neighbourhood reaches out.
    outside : {"absent", "present"}, default="absent"
        Whether features outside the neighbourhood are removed, as in the paper's formula, or
        kept, as in its authors' code.
    weights : {"boundary", "published"}, default="boundary"
        ``"boundary"`` weighs a set by its size and its number of neighbours, and sums to 1 on any
        graph. ``"published"`` assumes two neighbours, as the paper does, and so shrinks the values
        of an additive model: to 9/14 inside a chain with ``order=2``.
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

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    graph_ : sparse array of shape (n_features, n_features)
        The adjacency matrix.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    References
    ----------
    Chen, Song, Wainwright and Jordan (2019), "L-Shapley and C-Shapley: efficient model
    interpretation for structured data".

    Examples
    --------
    >>> from skshapley import ConnectedShapley
    >>> fare = ConnectedShapley(lambda X: X.max(axis=1)).fit([[0, 0, 0]])
    >>> fare.transform([[6, 12, 42]])
    array([[ 3.,  5., 36.]])
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None}
    _quantity = "C-Shapley"

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        graph: Any = "chain",
        order: int = 2,
        outside: str = "absent",
        weights: str = "boundary",
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.graph = graph
        self.order = order
        self.outside = outside
        self.weights = weights
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _patterns(self) -> list[Pattern]:
        check_option(self.weights, "weights", ("boundary", "published"))
        return connected_patterns(self.graph_, self.order, published=self.weights == "published")


class LSTree(BaseGameExplainer):
    """LS-Tree: the additive values that best fit the model on the nodes of a tree of features.

    ``d`` features take fewer than ``2 * d`` coalitions, each once per distinct background row. The
    values are Shapley values only for an additive model, and need not sum to the prediction minus
    the base value. They have no standard errors; ``score`` compares them with a sampler's.

    Parameters
    ----------
    estimator : estimator, booster or callable
        The model. A trained one is used as it is; an untrained one is cloned and trained in
        ``fit``.
    removal : str or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    tree : nested lists or tuples, or linkage matrix, optional
        A tree, such as a parse tree, with each feature or group in one leaf, by name or position.
        The result of :func:`scipy.cluster.hierarchy.linkage` on the columns is accepted too. By
        default, the features are halved again and again in their order.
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

    Attributes
    ----------
    estimator_ : estimator
        The explainer's own trained copy of the model.
    removal_ : removal
        The removal, with what it learned from the background.
    base_value_ : float or ndarray of shape (n_outputs,)
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    References
    ----------
    Chen and Jordan (2020), "LS-Tree: model interpretation when the data are linguistic".

    Examples
    --------
    >>> from skshapley import LSTree
    >>> fare = LSTree(lambda X: X.max(axis=1), tree=((0, 1), 2)).fit([[0, 0, 0]])
    >>> fare.transform([[6, 12, 42]])
    array([[ 2.25,  8.25, 36.75]])
    >>> fare.interaction_scores([[6, 12, 42]]).head(2)
       row          node  size  signed  absolute
    0    0  (x0, x1, x2)     3   -8.75  5.804093
    1    0      (x0, x1)     2   -4.00  2.828427
    """

    _added: ClassVar[dict[str, Any]] = {"batch_size": None}

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        tree: Any = None,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.tree = tree
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.batch_size = batch_size
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, problem: Problem) -> None:
        self._leaves, self._spans = read_tree(self.tree, problem.players.names)
        super()._learn(problem)

    def _solve_with(self, problem: Problem, games: GameFactory) -> Engine:
        evaluations = len(games.weights) * games.cost * len(self._spans)
        solver = TreeSolver(self._leaves, self._spans)
        return GameEngine(games, solver, rows_per_block(problem, evaluations), quantity="LS-Tree")

    def interaction_scores(self, X: Any) -> pd.DataFrame:
        """How far each node of the tree departs from the sum of its parts.

        With the node's ancestors left out, the values are fitted with the node and without it.
        A leaf scores what its feature adds alone.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Rows with the columns of the background.

        Returns
        -------
        DataFrame
            One line per row and node, parents first. Columns are ``row`` (the index label),
            ``node`` (a tuple of feature names), ``size``, ``signed`` (the sum of the difference
            between the two fits) and ``absolute`` (its Euclidean length). Several outputs add a
            column ``output``.
        """
        fit = fit_of(self)
        rows, engine = fit.read_request(X), cast(GameEngine, fit.engine)
        solver = cast(TreeSolver, engine.solver)
        signed = np.zeros((0, len(self._spans), 1))
        if len(rows):
            signed = fit.attribute(rows, replace(engine, solver=solver.signed_scores)).values
        signed = signed.transpose(0, 2, 1)
        row, output, node = np.indices(signed.shape).reshape(3, -1)
        names = [self._problem.players.names[leaf] for leaf in self._leaves]
        members = pd.Series([tuple(names[start:stop]) for start, stop in self._spans])
        table = pd.DataFrame(
            {
                "row": rows.index.to_flat_index()[row],
                "node": members.to_numpy()[node],
                "size": np.diff(self._spans).ravel()[node],
                "signed": signed.ravel(),
                "absolute": (np.abs(signed) * solver.lengths).ravel(),
            }
        )
        outputs = self._problem.response.output_names
        if outputs is not None:
            table.insert(1, "output", pd.Index(outputs)[output])
        return table
