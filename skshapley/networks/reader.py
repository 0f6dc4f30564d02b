"""From a perceptron or a sequential module to the layers that compute its response."""

from typing import Any

import numpy as np

from skshapley.models.modules import is_mlp, is_module
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.networks.layers import EXP, LOGISTIC, RELU, TANH, Dense, Layer, Network, SoftmaxLayer

_ACTIVATIONS: dict[str, list[Layer]] = {
    "identity": [],
    "relu": [RELU],
    "tanh": [TANH],
    "logistic": [LOGISTIC],
    "exp": [EXP],
    "softmax": [SoftmaxLayer()],
}


def check_is_network(model: Any, explainer: str) -> None:
    """Raise unless this is a kind of model whose layers can be read."""
    if not is_mlp(model) and not is_module(model):
        raise UnsupportedModelError(
            f"{explainer} reads an MLPRegressor, an MLPClassifier or a PyTorch module, and got a "
            f"{type(model).__name__}. Use KernelShapley, which needs only predictions."
        )


def read_network(response: Response, n_inputs: int, *, dense_only: bool = False) -> Network:
    """The layers from the final estimator's input to the explained outputs."""
    if is_mlp(response.model):
        network = _read_mlp(response.model, response.scale)
    else:
        from skshapley.networks.sequential import read_sequential

        network = read_sequential(response.model, n_inputs, dense_only=dense_only)
    layers = network.layers
    if response.scale == "log_odds":
        layers = _to_log_odds(layers)
    width = Network(layers)(np.zeros((1, n_inputs))).shape[1]
    return Network([*layers, _selection(response, width)], network.epsilon)


def _read_mlp(model: Any, scale: str) -> Network:
    if scale == "predict" and hasattr(model, "classes_"):
        raise UnsupportedModelError(
            "The labels that an MLPClassifier predicts are not the output of a layer. Use "
            "response='raw' or 'probability', or KernelShapley for response='predict'."
        )
    layers: list[Layer] = []
    for weights, bias in zip(model.coefs_, model.intercepts_, strict=True):
        layers += _activation(model.activation) if layers else []
        layers.append(Dense(weights.astype(np.float64), bias.astype(np.float64)))
    layers += [] if scale == "raw" else _activation(model.out_activation_)
    return Network(layers, float(np.finfo(model.coefs_[0].dtype).eps))


def _activation(name: str) -> list[Layer]:
    if name not in _ACTIVATIONS:
        raise UnsupportedModelError(
            f"The activation {name!r} is unknown here. Use KernelShapley, which needs only "
            "predictions."
        )
    return _ACTIVATIONS[name]


def _to_log_odds(layers: list[Layer]) -> list[Layer]:
    if layers[-1] is LOGISTIC:
        return layers[:-1]
    if isinstance(layers[-1], SoftmaxLayer) and layers[-1].scale == "probability":
        return [*layers[:-1], SoftmaxLayer("log_odds")]
    raise UnsupportedModelError(
        "response='log_odds' needs a network that ends in a sigmoid or a softmax. Use "
        "response='raw', or KernelShapley."
    )


def _selection(response: Response, width: int) -> Dense:
    """The last layer, which keeps the explained outputs."""
    weights, bias = np.eye(width), np.zeros(width)
    if is_mlp(response.model) and response.scale == "probability" and width == 1:
        weights, bias = np.array([[-1.0, 1.0]]), np.array([1.0, 0.0])  # one unit, two classes
    return Dense(response.select(weights), response.select(bias))
