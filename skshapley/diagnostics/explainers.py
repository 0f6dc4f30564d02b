"""What the diagnostics ask of the explainers that they are given."""

from typing import Any

from sklearn import clone

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.tree import InterventionalTreeShapley
from skshapley.removal import Marginal, resolve_removal
from skshapley.removal.base import BaseRemoval


def check_is_explainer(explainer: Any, name: str) -> None:
    """Raise unless this explains the rows of a table."""
    if not isinstance(explainer, BaseExplainer):
        raise TypeError(
            f"{name} is a {type(explainer).__name__}, not an explainer of tables. Pass one, such "
            "as AutoShapley(model).fit(X)."
        )


def removal_of(explainer: BaseExplainer) -> BaseRemoval | None:
    """The untrained removal whose game the explainer solves; None if it has a game of its own."""
    if hasattr(explainer, "removal"):
        return resolve_removal(explainer.removal)
    return Marginal() if isinstance(explainer, InterventionalTreeShapley) else None


def refit(explainer: BaseExplainer, background: Any) -> BaseExplainer:
    """A copy with the same trained model, scale and seed, and another background."""
    if not explainer.__sklearn_is_fitted__():
        return clone(explainer).fit(background)
    twin = explainer._as_fitted()
    twin.estimator, twin.response = explainer.estimator_, explainer._problem.response.scale
    if hasattr(twin, "random_state"):
        twin.random_state = explainer._seed
    return clone(twin).fit(background)
