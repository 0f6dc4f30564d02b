"""Reaching the explainer that does the work, which ``AutoShapley`` chooses in ``fit``."""

from typing import Any

from skshapley.explainers.base.explainer import BaseExplainer


def working(explainer: BaseExplainer) -> Any:
    """A stand-in for that explainer, with its engine and the parameters that ``fit`` saw."""
    explainer._ready()
    chosen: Any = getattr(explainer, "explainer_", explainer)
    twin = chosen._as_fitted()
    twin._built = chosen._ready()
    if "removal" in explainer._fit_params:  # a tree explainer is handed only the reference rows
        twin.removal = explainer._fit_params["removal"]
    return twin
