"""Dense ReLU networks, and the one training loop.

The one training loop.

Weights enter and leave as NumPy arrays, and every random number comes from a NumPy generator. So
PyTorch's global generator is never touched, and what was learned is stored and used without it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_number, count_or_auto, require


def check_layer_sizes(sizes: Any) -> list[int]:
    """Read ``hidden_layer_sizes``: one width, or a sequence of them."""
    widths = sizes if isinstance(sizes, Iterable) else [sizes]
    return [check_count(width, "Each of hidden_layer_sizes") for width in widths]


def initial_weights(
    sizes: Sequence[int], rng: np.random.Generator, *, copies: int | None = None, gain: float = 0.1
) -> list[Array]:
    """A matrix and a bias per layer, then a matrix straight from the input to the output.

    With ``copies``, each has a leading axis of independent networks. ``gain`` scales the output.
    """
    lead = () if copies is None else (copies,)
    weights = []
    for n_in, n_out in pairwise(sizes):
        bound = 1 / np.sqrt(n_in)
        weights.append(rng.uniform(-bound, bound, (*lead, n_in, n_out)) * np.sqrt(3))
        weights.append(rng.uniform(-bound, bound, (*lead, 1, n_out)))
    weights[-2:] = gain * weights[-2], np.zeros_like(weights[-1])
    return [*weights, np.zeros((*lead, sizes[0], sizes[-1]))]


def forward(weights: Sequence[Any], x: Any) -> Any:
    """The network's output for rows ``(..., n, n_in)``, as an array or a tensor like ``x``."""
    hidden = x @ weights[0]
    hidden += weights[1]
    for matrix, bias in zip(weights[2:-1:2], weights[3:-1:2], strict=True):
        hidden = _rectify(hidden) @ matrix
        hidden += bias
    return hidden + x @ weights[-1]


def _rectify(a: Any) -> Any:
    return np.maximum(a, 0.0, out=a) if isinstance(a, np.ndarray) else a.relu()


def split_evenly(weights: list[Any], n_networks: int) -> list[list[Any]]:
    """Cut the joined weights of several equally deep networks."""
    size = len(weights) // n_networks
    return [weights[i * size : (i + 1) * size] for i in range(n_networks)]


Batch = tuple[Array, ...]  # arrays over the same rows; the first holds their weights
Draw = Callable[[list[Array]], Batch]  # from the weights so far
Loss = Callable[..., Any]  # (weights, *batch[1:]) as tensors -> the loss of each row

_FEWEST_HELD_OUT = 5
_ROWS_PER_VALIDATION_PASS = 1024
_RECENCY = 6  # the weights that are kept are a mean over roughly the last sixth of the steps


class Trained(NamedTuple):
    """The weights of the best epoch, and the validation loss after each epoch."""

    weights: list[Array]
    losses: Array


@dataclass(frozen=True)
class Trainer:
    """AdamW with a rate that halves on a plateau, averaged weights and early stopping."""

    name: str
    learning_rate: float
    weight_decay: float
    batch_size: int | None
    max_epochs: int
    patience: int
    validation_fraction: float
    device: Any
    verbose: int

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Check an estimator's training settings, and that PyTorch is there."""
        name = type(estimator).__name__
        torch = require("torch", extra="torch", needed_by=name)
        try:
            torch.empty(0, device=estimator.device)
        except (AssertionError, ImportError, RuntimeError, TypeError) as error:
            raise ValueError(
                f"device={estimator.device!r} cannot be used ({error}). Use 'cpu', or a device "
                "that this build of PyTorch has."
            ) from error
        return cls(
            name=name,
            learning_rate=check_number(estimator.learning_rate, "learning_rate"),
            weight_decay=check_number(estimator.weight_decay, "weight_decay", allow_zero=True),
            batch_size=count_or_auto(estimator.batch_size, "batch_size"),
            max_epochs=check_count(estimator.max_epochs, "max_epochs", minimum=0),
            patience=check_count(estimator.patience, "patience"),
            validation_fraction=check_number(
                estimator.validation_fraction, "validation_fraction", below=1, allow_zero=True
            ),
            device=estimator.device,
            verbose=estimator.verbose,
        )

    def split(self, strata: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Positions of the training and the validation rows, holding out a share of each stratum.

        Where too few rows would be held out, all rows serve as both.
        """
        held = np.zeros(len(strata), dtype=bool)
        for stratum in np.unique(strata):
            members = rng.permutation(np.flatnonzero(strata == stratum))
            held[members[: int(self.validation_fraction * len(members))]] = True
        if held.sum() < _FEWEST_HELD_OUT:
            return np.arange(len(strata)), np.arange(len(strata))
        return np.flatnonzero(~held), np.flatnonzero(held)

    def train(
        self,
        start: list[Array],
        loss: Loss,
        draw_epoch: Draw,
        validation: Draw,
        rng: np.random.Generator,
    ) -> Trained:
        """Minimise the weighted mean of ``loss``, on the rows that ``draw_epoch`` gives."""
        import torch

        with torch.inference_mode(False), torch.enable_grad():
            weights = [self.tensor(array).requires_grad_() for array in start]
            averaged = [weight.detach().clone() for weight in weights]
            optimiser = torch.optim.AdamW(
                weights, self.learning_rate, weight_decay=self.weight_decay, foreach=True
            )
            best, latest, losses, n_steps = start, start, [], 0
            for epoch in self._epochs():
                for batch in self._batches(self._tensors(draw_epoch(latest)), rng):
                    optimiser.zero_grad()
                    (batch[0] * loss(weights, *batch[1:])).mean().backward()
                    optimiser.step()
                    n_steps += 1
                    _move_toward(averaged, weights, _RECENCY / (_RECENCY - 1 + n_steps))
                latest = [weight.cpu().numpy().astype(np.float64) for weight in averaged]
                losses.append(self._validate(averaged, loss, self._tensors(validation(latest))))
                waited = epoch - int(np.argmin(losses))
                if waited == 0:
                    best = latest
                elif waited >= self.patience:
                    break
                elif waited % max(1, self.patience // 2) == 0:
                    optimiser.param_groups[0]["lr"] /= 2
        return Trained(best, np.array(losses))

    def tensor(self, array: Array) -> Any:
        """A copy on the device: integers as they are, and anything else in single precision."""
        import torch

        dtype = torch.int64 if array.dtype.kind in "iu" else torch.float32
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)

    def _tensors(self, batch: Batch) -> list[Any]:
        return [self.tensor(array) for array in (batch[0] / batch[0].mean(), *batch[1:])]

    def _epochs(self) -> Iterable[int]:
        if not self.verbose:
            return range(self.max_epochs)
        from tqdm.auto import trange

        return trange(self.max_epochs, desc=f"Training {self.name}", unit="epoch")

    def _batches(self, rows: list[Any], rng: np.random.Generator) -> Iterable[list[Any]]:
        n_rows = len(rows[0])
        size = self.batch_size or int(np.clip(n_rows // 16, 32, 256))
        for chosen in self.tensor(rng.permutation(n_rows)).tensor_split(-(-n_rows // size)):
            yield [part[chosen] for part in rows]

    def _validate(self, weights: list[Any], loss: Loss, rows: list[Any]) -> float:
        blocks = zip(*(part.split(_ROWS_PER_VALIDATION_PASS) for part in rows), strict=True)
        total = sum(float(block[0] @ loss(weights, *block[1:])) for block in blocks)
        if not np.isfinite(total):
            raise ValueError(
                f"The loss of {self.name} became {total} in training. Lower learning_rate from "
                f"{self.learning_rate}, and check the data for extreme values."
            )
        return total / len(rows[0])


def _move_toward(averaged: list[Any], weights: list[Any], share: float) -> None:
    for mean, weight in zip(averaged, weights, strict=True):
        mean.lerp_(weight.detach(), share)
