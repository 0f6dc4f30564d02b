"""Ways of removing features from a model. Each turns the model into a game.

:class:`Marginal` and :class:`Baseline` fill absent features without regard to the present ones. The
others estimate the model's mean given the present features.
"""

from typing import Any

from sklearn import clone

from skshapley.removal.base import BaseRemoval
from skshapley.removal.baseline import Baseline
from skshapley.removal.cohort import Cohort, Empirical
from skshapley.removal.copula import Copula
from skshapley.removal.gaussian import Gaussian
from skshapley.removal.generative import Generative
from skshapley.removal.kernel_weighted import KernelWeighted
from skshapley.removal.marginal import Marginal
from skshapley.removal.surrogate import Surrogate
from skshapley.utils.validation import check_option

__all__ = [
    "Baseline",
    "Cohort",
    "Copula",
    "Empirical",
    "Gaussian",
    "Generative",
    "KernelWeighted",
    "Marginal",
    "Surrogate",
]

_SHORTHANDS: dict[str, type[BaseRemoval]] = {
    "marginal": Marginal,
    "baseline": Baseline,
    "gaussian": Gaussian,
    "copula": Copula,
    "kernel_weighted": KernelWeighted,
    "empirical": Empirical,
    "cohort": Cohort,
    "generative": Generative,
    "surrogate": Surrogate,
}


def resolve_removal(removal: Any) -> BaseRemoval:
    """A fresh removal from an instance or its snake-case name."""
    if isinstance(removal, BaseRemoval):
        return clone(removal)
    check_option(removal, "removal", _SHORTHANDS)
    return _SHORTHANDS[removal]()
