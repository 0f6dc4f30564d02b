"""Shapley values of kernel machines whose kernel is a product over the columns."""

from typing import Any

from skshapley.additive.family import ADDITIVE
from skshapley.explainers.base.mixins import InteractionsMixin, LossMixin
from skshapley.explainers.base.model_specific import ModelSpecificMixin
from skshapley.kernel_machines.family import KERNEL_MACHINES
from skshapley.linear.family import LINEAR
from skshapley.trees.family import TREES
from skshapley.utils.typing import Seed


class ProductKernelShapley(ModelSpecificMixin, InteractionsMixin, LossMixin):
    """Marginal Shapley values of an RBF or other product-kernel machine, without calling it.

    Up to 12 features or groups the values are exact, and so are the interactions. Beyond, ``fit``
    chooses between quadrature (after QuadraSHAP), whose error is tiny and whose cost is rows times
    background, and a table of coalitions that holds the whole background (after RKHS-SHAP; Chau et
    al., 2022), whose error is usually far under 1 % and whose cost is rows plus background.
    ``std_errors`` holds the error of either, and that of writing a Matérn or rational quadratic
    kernel as a sum of RBF kernels.

    Parameters
    ----------
    estimator : estimator
        ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR``, ``OneClassSVM``, ``KernelRidge``, a Gaussian
        process, or ``Nystroem`` before a linear model; alone, or in a pipeline or wrapper. A
        trained one is used as it is; an untrained one is cloned and trained in ``fit``.
    removal : {"marginal", "baseline"} or removal, default="marginal"
        What stands in for absent features; see :mod:`skshapley.removal`.
    budget : int or "auto", default="auto"
        A number asks for a table of so many coalitions: all of them if it suffices, and otherwise
        at most 4,096. On a scale that is not additive, the background rows visited per explained
        row; ``"auto"`` is then as for ``LinearShapley``, or four visits to each, up to 8,192 in
        all, if a row then takes under about a quarter of a second.
    tol : float, optional
        The largest standard error to accept. Rows above it go on from the table to quadrature, and
        to more nodes. Where a scale is sampled, rows stop at it, or warn if the budget runs out.
    response : {"auto", "raw", "probability", "log_odds", "predict"} or str, default="auto"
        The scale to explain. ``"auto"`` is ``"raw"``: the prediction of a regressor, the decision
        function of an SVM, and the latent mean of a Gaussian process of two classes. Probabilities,
        and the votes of several classes, are exact for few features, and are otherwise sampled.
    target : class label or int, optional
        The one output to explain. By default, the second class of a binary model, and every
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
        Workers over blocks of rows, and of centres in ``fit``; threads unless joblib is configured
        otherwise.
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
    >>> from math import log
    >>> from sklearn.kernel_ridge import KernelRidge
    >>> from skshapley import ProductKernelShapley
    >>> bump = KernelRidge(alpha=0, kernel="rbf", gamma=log(2)).fit([[0, 0]], [64])
    >>> ProductKernelShapley(bump).fit([[1, 2]]).transform([[0, 0]]).round(9)
    array([[17., 45.]])
    """

    _families = (KERNEL_MACHINES, ADDITIVE, TREES, LINEAR)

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
