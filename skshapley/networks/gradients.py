"""Expected gradients (Erion et al., 2021) of a perceptron or a PyTorch module.

A value is the mean, over references ``b`` and points ``z`` on the line from ``b`` to the row ``x``,
of ``gradient(z) * (x - b)``. The draws form independent replicates, each a Latin hypercube over the
references and the places on the line, and their spread is the error. The mean of ``b`` is known, so
each replicate also takes off what the others' mean gradient makes of its own references' luck.
"""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from skshapley.engines.base import Attribution, Engine
from skshapley.games.sampling.monte_carlo import TINY, player_shares, student_factor
from skshapley.models.modules import deep_copy, is_module, placement
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.networks.engine import NetworkInputs
from skshapley.networks.layers import (
    EXP,
    LOGISTIC,
    RELU,
    TANH,
    Dense,
    Layer,
    Network,
    SoftmaxLayer,
    product,
)
from skshapley.networks.reader import read_network
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

N_REPLICATES = 8

_CELLS_PER_PASS = 1 << 18
_POINTS_PER_PASS = 2048
_DERIVATIVES: dict[Any, Callable[[Array], Array]] = {  # in terms of the activation's output
    RELU: lambda a: a > 0,
    TANH: lambda a: 1 - a**2,
    LOGISTIC: lambda a: a * (1 - a),
    EXP: lambda a: a,
}


class GradientEngine(Engine):
    quantity = "Aumann-Shapley"

    def __init__(self, response: Response, inputs: NetworkInputs, budget: int, seed: int) -> None:
        self.response, self.inputs, self.n_points = response, inputs, budget // N_REPLICATES
        self.gradients: Callable[[Array], Array]  # (outputs, points, inputs)
        if is_module(response.model):
            self.gradients = module = _ModuleGradients(response)
            self.epsilon = module.epsilon
        else:
            network = read_network(response, inputs.references.shape[1])
            self.gradients, self.epsilon = partial(_backpropagated, network), network.epsilon
        self.references = inputs.references.astype("f4" if self.epsilon > 1e-10 else "f8")
        outputs = response.predict(inputs.table)
        self.base_value, self.centre = inputs.weights @ outputs, inputs.weights @ inputs.references
        self.scale, self.span = np.abs(outputs).max(), np.ptp(outputs, axis=0)
        self.ranked = np.argsort(
            (outputs.sum(axis=1) / (self.scale + TINY)).round(5), kind="stable"
        )
        self.per_pass = int(np.clip(_CELLS_PER_PASS // len(self.centre), 1, _POINTS_PER_PASS))
        self.block_rows = max(1, self.per_pass // self.n_points)
        self._draw(seed)
        self._moments(inputs.references[:1], slice(1), 0)  # refuses what has no gradient

    def _draw(self, seed: int) -> None:
        rng, shape = np.random.default_rng(seed), (N_REPLICATES, self.n_points)
        quantiles, places = (np.arange(self.n_points) + rng.random((2, *shape))) / self.n_points
        ends = np.cumsum(self.inputs.weights[self.ranked])[:-1]
        self.chosen = self.ranked[np.searchsorted(ends, quantiles)]
        self.places = rng.permuted(places, axis=1)

    def reseeded(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin._draw(seed)
        return twin

    def explain(self, rows: Table) -> Attribution:
        X, predictions = self.inputs(rows), self.response.predict(rows)
        blocks = row_blocks(self.n_points, max(1, self.per_pass // len(X)))
        moments = [sum(self._moments(X, b, r) for b in blocks) for r in range(N_REPLICATES)]
        # Each is (replicates, rows, outputs, inputs).
        gradients, products = np.array(moments).swapaxes(0, 1) / self.n_points
        luck = np.array([self.inputs.references[own].mean(axis=0) for own in self.chosen])
        others = (gradients.sum(axis=0) - gradients) / (N_REPLICATES - 1)
        draws = products + others * (luck - self.centre)[:, None, None]
        by_player = draws.reshape(-1, X.shape[1]) @ self.inputs.members
        draws = by_player.reshape(*draws.shape[:3], -1).swapaxes(2, 3)
        values, std_errors = self._average(draws, predictions - self.base_value)
        spent = np.full(len(X), N_REPLICATES * self.n_points)
        return Attribution(values, predictions, std_errors, n_evaluations=spent)

    def _moments(self, X: Array, points: slice, replicate: int) -> Array:
        """The sums of the gradients, and of their products with the way from reference to row."""
        stop_if_abandoned()
        starts, dtype = self.references[self.chosen[replicate, points]], self.references.dtype
        ways = X[:, None].astype(dtype) - starts
        z = starts + self.places[replicate, points, None].astype(dtype) * ways
        slopes = self.gradients(z.reshape(-1, X.shape[1])).reshape(-1, *ways.shape)
        sums = np.einsum("knpd->nkd", slopes), np.einsum("knpd,npd->nkd", slopes, ways)
        return np.array(sums, dtype=np.float64)

    def _average(self, draws: Array, totals: Array) -> tuple[Array, Array]:
        """Values that add up, and errors, from draws ``(replicates, rows, players, outputs)``."""
        if not np.isfinite(draws).all():
            raise ValueError(
                "The model's gradient is NaN or infinite between some rows and the background. "
                "Use KernelShapley, which needs only predictions."
            )
        gaps, sizes = totals - draws.sum(axis=2), np.abs(draws).sum(axis=2).mean(axis=0)
        gap, noise = gaps.mean(axis=0), gaps.std(axis=0) + 1e-4 * self.scale
        if (np.abs(gap) > np.maximum(10 * noise, (sizes + self.span) / 4)).any():
            raise ValueError(
                f"The model's gradients miss up to {np.abs(gap).max():.3g} of the change in its "
                "output: it jumps, detaches a tensor, or is too steep for this budget. Raise "
                "budget, or use KernelShapley, which needs only predictions."
            )
        shares = player_shares(draws.var(axis=0) + 1e-6 * draws.mean(axis=0) ** 2)
        draws = draws + shares * gaps[:, :, None]
        # The shares are a guess, so what they hand out counts as error too.
        variances = draws.var(axis=0, ddof=1) / N_REPLICATES + (shares * gap[:, None]) ** 2
        rounding = (self.epsilon * (sizes + self.scale))[:, None] ** 2 + TINY
        return draws.mean(axis=0), np.sqrt(variances * student_factor(N_REPLICATES - 1) + rounding)


class _ModuleGradients:
    """By autograd, on a copy of the module."""

    def __init__(self, response: Response) -> None:
        import torch

        with torch.inference_mode(False):
            self.module = deep_copy(response.model).eval().requires_grad_(False)
        self.response, self.where = response, placement(self.module)
        self.epsilon = torch.finfo(self.where["dtype"]).eps

    def __call__(self, points: Array) -> Array:
        import torch

        with torch.inference_mode(False), torch.enable_grad():
            z = torch.as_tensor(points, **self.where).requires_grad_()
            try:
                # cuDNN has no backward pass for recurrent layers in evaluation mode.
                with torch.backends.cudnn.flags(enabled=False) if z.is_cuda else nullcontext():
                    outputs = self.module(z.clone()).reshape(len(z), -1)  # it may work in place
                outputs = outputs.logit() if self.response.scale == "log_odds" else outputs
                slopes = [
                    torch.autograd.grad(outputs[:, column].sum(), z, retain_graph=True)[0]
                    for column in self.response.columns.tolist()
                ]
            except RuntimeError as error:
                raise UnsupportedModelError(
                    "The module has no gradient in its input. For token numbers, explain the part "
                    "behind the embedding, or use TextShapley; else use KernelShapley."
                ) from error
        dtype = torch.promote_types(z.dtype, torch.float32)
        return self.response.sign * torch.stack(slopes).to("cpu", dtype).numpy()


def _backpropagated(network: Network, points: Array) -> Array:
    values = network.trace(points)
    slopes = np.repeat(np.eye(values[-1].shape[1])[:, None], len(points), axis=1)
    for layer, before, after in zip(
        network.layers[::-1], values[-2::-1], values[:0:-1], strict=True
    ):
        slopes = _through(layer, slopes, before, after)
    return slopes


def _through(layer: Layer, slopes: Array, before: Array, after: Array) -> Array:
    """The slopes in a layer's input, from those in its output."""
    if isinstance(layer, Dense):
        return product(slopes, layer.weights.T)
    if isinstance(layer, SoftmaxLayer) and layer.scale == "log_odds":
        others = np.where(np.eye(before.shape[1], dtype=bool), -np.inf, before[:, None])
        return slopes - np.einsum("knc,ncj->knj", slopes, softmax(others, axis=2))
    if isinstance(layer, SoftmaxLayer):
        return after * (slopes - (slopes * after).sum(axis=2, keepdims=True))
    return slopes * _DERIVATIVES[layer](after)
