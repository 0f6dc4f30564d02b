"""Ways of removing features from a model. Each turns the model into a game."""

from typing import Any

from sklearn import clone

from skshapley.removal.base import BaseRemoval
from skshapley.removal.baseline import Baseline
from skshapley.removal.gaussian import Gaussian
from skshapley.removal.generative import Generative
from skshapley.removal.marginal import Marginal
from skshapley.utils.validation import check_option

__all__ = ["Baseline", "Gaussian", "Generative", "Marginal"]

_SHORTHANDS: dict[str, type[BaseRemoval]] = {
    "marginal": Marginal,
    "baseline": Baseline,
    "gaussian": Gaussian,
    "generative": Generative,
}


def resolve_removal(removal: Any) -> BaseRemoval:
    """A fresh removal from an instance or its snake-case name."""
    if isinstance(removal, BaseRemoval):
        return clone(removal)
    check_option(removal, "removal", _SHORTHANDS)
    return _SHORTHANDS[removal]()
