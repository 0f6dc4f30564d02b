"""Shapley-value explanations as scikit-learn estimators."""

from importlib import import_module
from typing import Any

_HOMES = {
    "explanation": ["Explanation"],
    "explainers.lazy": ["LazyExplanation"],
    "neural.autoencoder": ["ConditionalAutoencoder"],
    "models.unsupported": ["UnsupportedModelError"],
    "explainers.auto": ["AutoShapley"],
    "explainers.exact": ["ExactShapley"],
    "explainers.linear": ["LinearShapley"],
    "explainers.tree": ["InterventionalTreeShapley", "PathDependentTreeShapley"],
    "explainers.kernel": ["KernelShapley"],
    "explainers.permutation": ["PermutationShapley"],
    "explainers.semivalue": ["SemivalueShapley"],
    "explainers.multilinear": ["MultilinearShapley"],
    "explainers.sgd": ["SGDShapley"],
    "explainers.structured": ["LocalShapley", "ConnectedShapley", "LSTree"],
    "explainers.deep": ["DeepShapley"],
    "explainers.dasp": ["DASPShapley"],
    "explainers.fast": ["FastShapley"],
    "explainers.shapnet": ["ShapNetRegressor", "ShapNetClassifier"],
    "model_selection.budget": ["cheapest_within", "model_rows_scorer"],
    "model_selection.cross_validation": ["cross_val_explain"],
    "model_selection.stability": ["attribution_stability", "AttributionStability"],
    "feature_selection": ["ShapleySelector", "ShapleyRFECV", "ShapleyShadowSelector"],
    "valuation": ["DataShapley", "KNNShapley"],
}

__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"skshapley.{module}"), name)
    raise AttributeError(name)
