"""Shapley values of models that are sums of terms with few features each, in closed form."""

from typing import Any

from skshapley.additive.family import ADDITIVE
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.model_specific import ModelSpecificMixin
from skshapley.linear.family import LINEAR
from skshapley.trees.family import TREES
from skshapley.utils.typing import Seed


class AdditiveShapley(ModelSpecificMixin, InteractionsMixin, LossMixin):
    """Exact marginal Shapley values and interactions of a sum of terms with few features each.

    ``fit`` takes moments and counts of the whole background, so a row's cost does not depend on
    its size: O(d) for naive Bayes and explainable boosting, O(d²) for QDA and quadratic kernels,
    and O(d) per support vector for cubic ones.

    Parameters
    ----------
    estimator : estimator
        ``QuadraticDiscriminantAnalysis``, one of scikit-learn's naive Bayes models, an SVM or
        ``KernelRidge`` with a polynomial kernel up to degree 3, or an explainable boosting machine
        of InterpretML; alone, at the end of a pipeline, or in an ensemble with linear and tree
        models. A trained one is used as it is; an untrained one is cloned and trained in ``fit``.
    removal : {"marginal", "baseline"} or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        Where values are sampled, the background rows visited per explained row, as in
        :class:`InterventionalTreeShapley`.
    tol : float, optional
        Where values are sampled, stop a row once none of its standard errors is above this, and
        warn about rows that run out of budget first.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` is ``"raw"``, the score before the link: for naive Bayes,
        the log-odds of two classes or the joint log-likelihoods of more. A scale beyond the link
        is exact for few features, and is otherwise sampled.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    mixed_columns : {"share", "keep", "raise"}, default="share"
        What to do with a column that a step makes from several inputs: share its effect among
        them, explain it as a feature of its own, or refuse it.
    column_map : dict of {model column: input or inputs}, optional
        What testing the steps cannot see. A complete map also makes single rows cheap.
    probe_budget : int or "auto", default="auto"
        Mixed rows per call on which steps are tested, where nothing can be proved of them.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int, RandomState or Generator, optional
        Seeds what is sampled.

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
        The output with every feature absent.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of str
        Their names, if all are strings.

    Examples
    --------
    >>> from sklearn.kernel_ridge import KernelRidge
    >>> from skshapley import AdditiveShapley
    >>> cube = KernelRidge(alpha=0, kernel="poly", gamma=1, coef0=0).fit([[1, 1]], [8])  # (a + b)³
    >>> explainer = AdditiveShapley(cube).fit([[0, 0]])
    >>> explainer.transform([[1, 2]]).round(6)
    array([[10., 17.]])
    >>> explainer.explain_interactions([[1, 2]]).values.round(6)
    array([[[1., 9.],
            [9., 8.]]])
    """

    _families = (ADDITIVE, TREES, LINEAR)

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
        self.tol = tol
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.mixed_columns = mixed_columns
        self.column_map = column_map
        self.probe_budget = probe_budget
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state
