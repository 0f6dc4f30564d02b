"""Heads: the functions that lead from a model's scores to what it predicts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import logit

from skshapley.utils.typing import Array


class Head(ABC):
    """A function of each row of a float64 matrix. It leaves its argument as it is."""

    cellwise: ClassVar[bool] = True  # each output follows from the score in its place alone

    @property
    def name(self) -> str | None:
        """The link that this head undoes, if it is one of the four usual ones."""
        return None

    @abstractmethod
    def __call__(self, scores: Array) -> Array: ...


@dataclass(frozen=True)
class Identity(Head):
    name = "identity"

    def __call__(self, scores: Array) -> Array:
        return scores


@dataclass(frozen=True)
class Sigmoid(Head):
    scale: float = 1.0

    @property
    def name(self) -> str | None:
        return "logit" if self.scale == 1 else None

    def __call__(self, scores: Array) -> Array:
        odds = scores * -self.scale  # in place from here on, which is twice as fast as expit
        with np.errstate(over="ignore"):
            np.exp(odds, out=odds)
        odds += 1
        return np.reciprocal(odds, out=odds)


@dataclass(frozen=True)
class Logit(Head):
    def __call__(self, scores: Array) -> Array:
        if ((scores <= 0) | (scores >= 1)).any():
            raise ValueError(
                "The model returned a probability of exactly 0 or 1, whose log-odds are infinite. "
                "Use response='probability' or response='raw'."
            )
        return logit(scores)


@dataclass(frozen=True)
class Exp(Head):
    name = "log"

    def __call__(self, scores: Array) -> Array:
        return np.exp(scores)


@dataclass(frozen=True)
class Activation(Head):
    """A hidden layer's "relu" or "tanh"."""

    kind: str

    def __call__(self, scores: Array) -> Array:
        return np.maximum(scores, 0) if self.kind == "relu" else np.tanh(scores)


@dataclass(frozen=True)
class Softmax(Head):
    name = "softmax"
    cellwise = False

    def __call__(self, scores: Array) -> Array:
        by_class = np.moveaxis(scores, -1, 0).copy()  # NumPy is slow along a short last axis
        by_class -= by_class.max(axis=0)
        np.exp(by_class, out=by_class)
        by_class /= by_class.sum(axis=0)
        return np.moveaxis(by_class, 0, -1)


@dataclass(frozen=True, eq=False)
class Affine(Head):
    matrix: Array  # (n_scores, n_outputs)
    offset: Array | float = 0.0
    cellwise = False

    def __call__(self, scores: Array) -> Array:
        return scores @ self.matrix + self.offset


@dataclass(frozen=True, eq=False)
class Curve(Head):
    """Any other function, such as a calibration curve or the final model of a stack."""

    function: Callable[[Array], Array]
    cellwise = False

    def __call__(self, scores: Array) -> Array:
        return self.function(scores)


@dataclass(frozen=True, eq=False)
class Chain(Head):
    """Heads applied one after the other."""

    heads: tuple[Head, ...]
    cellwise = False

    def __call__(self, scores: Array) -> Array:
        for head in self.heads:
            scores = head(scores)
        return scores


def normalized(shares: Array, if_none: float = 0.0) -> Array:
    """Rows scaled to sum to 1; a row of zeros is filled with ``if_none``."""
    totals = (shares @ np.ones(shares.shape[-1]))[..., None]
    return np.divide(shares, totals, out=np.full_like(shares, if_none), where=totals > 0)
