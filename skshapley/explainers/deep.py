"""DeepLIFT and DeepSHAP."""

from typing import Any

from skshapley.engines.base import Engine
from skshapley.explainers.base.network import BaseNetworkExplainer
from skshapley.models.modules import is_mlp
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.networks.deeplift import DeepLift
from skshapley.networks.engine import NetworkEngine, NetworkInputs
from skshapley.networks.reader import read_network
from skshapley.utils.validation import check_option


class DeepShapley(BaseNetworkExplainer):
    """Approximate Shapley values of a neural network, by DeepLIFT against each reference row.

    One baseline gives DeepLIFT (Shrikumar et al., 2017), and a background gives DeepSHAP
    (Lundberg and Lee, 2017). The values add up to the prediction minus the base value, which is
    checked for every row, but they are Shapley values only for simple networks: ``score``
    measures the difference. A row costs one backward pass per distinct reference and output.

    Parameters
    ----------
    estimator : MLPRegressor, MLPClassifier, pipeline ending in one, or torch.nn.Module
        The network. A module is explained in evaluation mode, on a copy. It may take rows with
        several axes, such as images ``(n, C, H, W)``; each cell is then a feature, and values
        come back flat.
    removal : {"marginal", "baseline"}, Marginal or Baseline, default="marginal"
        The references: every background row, or one baseline.
    rule : {"rescale", "reveal_cancel"}, default="rescale"
        How an activation is split among its inputs. ``"reveal_cancel"`` treats the positive and
        the negative terms as two players, at about three times the cost.
    response : {"auto", "raw", "probability", "log_odds", "predict"}, default="auto"
        The scale to explain. ``"auto"`` is ``"raw"``: a perceptron's value before its output
        activation, or whatever a module returns.
    target : label or list of labels, optional
        The outputs to explain. By default, the second class of a binary model, and every
        output of other models.
    feature_groups : dict of {name: list of columns}, optional
        Columns that play as one: their changes reach the first layer as one term. Rescale is
        linear in those terms, so there a group's value equals the sum over its columns.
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
    >>> from skshapley import DeepShapley
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", tol=0.1, random_state=0)
    >>> model = model.fit(X, y / 100)
    >>> explanation = DeepShapley(model).fit(X).explain(X[:3])
    >>> np.allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(X[:3]))
    True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        removal: Any = "marginal",
        rule: str = "rescale",
        response: str = "auto",
        target: Any = None,
        feature_groups: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.removal = removal
        self.rule = rule
        self.response = response
        self.target = target
        self.feature_groups = feature_groups
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_module(self, module: Any) -> None:
        from skshapley.networks.torch_deeplift import check_layers

        check_layers(module)

    def _build(self, problem: Problem) -> Engine:
        check_option(self.rule, "rule", ("rescale", "reveal_cancel"))
        response, inputs = problem.response, NetworkInputs.of(problem, self.removal_)
        try:
            network = read_network(response, inputs.references.shape[1], dense_only=True)
        except UnsupportedModelError:
            if is_mlp(response.model):
                raise
            return self._through_module(problem, inputs)
        reveal = self.rule == "reveal_cancel"
        method = DeepLift(network, inputs.references, inputs.weights, inputs.members, reveal)
        return NetworkEngine(response, inputs, method, network, adds_up=True)

    def _through_module(self, problem: Problem, inputs: NetworkInputs) -> Engine:
        """The same rules, applied by autograd to a module that is not a plain list of layers."""
        from skshapley.networks.torch_deeplift import ModuleLift

        response, reveal = problem.response, self.rule == "reveal_cancel"
        if reveal and inputs.members.sum(axis=0).max() > 1:
            raise ValueError(
                "rule='reveal_cancel' can treat several inputs as one player only in a perceptron "
                "or a Sequential of dense layers. Use rule='rescale', or drop feature_groups."
            )
        method = ModuleLift(response, inputs.references, inputs.weights, inputs.members, reveal)
        return NetworkEngine(response, inputs, method, None, adds_up=True, epsilon=method.epsilon)
