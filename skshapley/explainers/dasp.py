"""Deep Approximate Shapley Propagation."""

from typing import Any

from skshapley.engines.base import Engine
from skshapley.explainers.base.network import BaseNetworkExplainer
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.networks.dasp import MomentPropagation
from skshapley.networks.engine import NetworkEngine, NetworkInputs
from skshapley.networks.layers import SoftmaxLayer
from skshapley.networks.reader import read_network
from skshapley.utils.validation import check_count

_MAX_TERMS = 1 << 26


class DASPShapley(BaseNetworkExplainer):
    """Approximate Shapley values of a neural network, by propagating means and variances.

    DASP (Ancona et al., 2019) takes the units of a layer to be independent Gaussians over the
    coalitions of one size. It is usually closer to the Shapley values than DeepLIFT, and slower:
    a row costs ``2 * n_sizes * n_features`` passes per reference. **The values need not add up**
    to the prediction minus the base value. ``score`` measures their error.

    Parameters
    ----------
    estimator : MLPRegressor, MLPClassifier, pipeline ending in one, or torch.nn.Sequential
        The network. A module may hold linear, convolution, pooling, batch normalisation, dropout
        and activation layers, and may take rows with several axes, such as images; each cell is
        then a feature, and values come back flat.
    removal : {"baseline", "marginal"}, Baseline or Marginal, default="baseline"
        The references: one baseline, by default the background's mean, or every background row.
    n_sizes : int or None, default=16
        The most coalition sizes to use, spread evenly. None uses one per feature.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
        The scale to explain. ``"auto"`` is ``"raw"``: a perceptron's value before its output
        activation, or whatever a module returns. Nothing past a softmax can be explained.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one.
    n_jobs : int, optional
        Workers over blocks of rows; threads unless joblib is configured otherwise.
    verbose : int, default=0
        Show a progress bar if positive.

    Attributes
    ----------
    estimator_ : estimator or module
        The explainer's own trained copy of the model, behind an ``Unflatten`` if rows have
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
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.neural_network import MLPRegressor
    >>> from skshapley import DASPShapley, ExactShapley
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", tol=0.1, random_state=0)
    >>> model = model.fit(X, y / 100)
    >>> values = DASPShapley(model).fit(X).transform(X[:3])
    >>> exact = ExactShapley(model, removal="baseline").fit(X).transform(X[:3])
    >>> np.allclose(values, exact, atol=0.02)
    True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "baseline",
        n_sizes: int | None = 16,
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.n_sizes = n_sizes
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_module(self, module: Any) -> None:
        from skshapley.networks.sequential import plain_layers

        plain_layers(module)

    def _build(self, problem: Problem) -> Engine:
        d = len(problem.players)
        n_sizes = d if self.n_sizes is None else check_count(self.n_sizes, "n_sizes")
        inputs = NetworkInputs.of(problem, self.removal_)
        network = read_network(problem.response, inputs.references.shape[1])
        softmax = next((layer for layer in network.layers if isinstance(layer, SoftmaxLayer)), None)
        if softmax:
            raise UnsupportedModelError(
                f"DASP cannot pass moments through a {'Log' * (softmax.scale == 'log')}Softmax "
                "(the softmax couples its units). Explain the scores before it, with "
                "response='raw' or module[:-1], or use DeepShapley."
            )
        if d * network.width > _MAX_TERMS:
            raise ValueError(
                f"DASP holds a number for each of {d} features and {network.width} units, and the "
                f"limit is {_MAX_TERMS} in all. Merge features with feature_groups, or use "
                "DeepShapley."
            )
        method = MomentPropagation(
            network, inputs.references, inputs.weights, inputs.members, n_sizes
        )
        engine = NetworkEngine(problem.response, inputs, method, network, adds_up=False)
        engine.block_rows = max(1, engine.block_rows // (d * min(d, n_sizes)) * 4)
        return engine
