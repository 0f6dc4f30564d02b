"""Shapley-value explanations as scikit-learn estimators."""

from skshapley import games as games
from skshapley import removal as removal
from skshapley.diagnostics import SAGE, Difference, compare_models, explain_difference
from skshapley.explainers.additive import AdditiveShapley
from skshapley.explainers.auto import AutoShapley
from skshapley.explainers.base.dask import LazyExplanation
from skshapley.explainers.dasp import DASPShapley
from skshapley.explainers.deep import DeepShapley
from skshapley.explainers.exact import ExactShapley
from skshapley.explainers.fast import FastShapley
from skshapley.explainers.gradient import GradientShapley
from skshapley.explainers.image import ImageShapley
from skshapley.explainers.kernel import KernelShapley
from skshapley.explainers.linear import LinearShapley
from skshapley.explainers.multilinear import MultilinearShapley
from skshapley.explainers.owen import OwenShapley
from skshapley.explainers.permutation import PermutationShapley
from skshapley.explainers.product_kernel import ProductKernelShapley
from skshapley.explainers.semivalue import SemivalueShapley
from skshapley.explainers.sgd import SGDShapley
from skshapley.explainers.structured import ConnectedShapley, LocalShapley, LSTree
from skshapley.explainers.text import TextShapley
from skshapley.explainers.tree import InterventionalTreeShapley, PathDependentTreeShapley
from skshapley.explanation import Explanation
from skshapley.explanation.ragged import ImageExplanation, RaggedExplanation, TextExplanation
from skshapley.feature_selection import ShapleyRFECV, ShapleySelector, ShapleyShadowSelector
from skshapley.model_selection.budget import cheapest_within, model_rows_scorer
from skshapley.model_selection.cross_validation import cross_val_explain
from skshapley.model_selection.stability import AttributionStability, attribution_stability
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.neural.autoencoder import ConditionalAutoencoder
from skshapley.neural.shapnet import ShapNetClassifier, ShapNetRegressor
from skshapley.valuation import DataShapley, KNNShapley

__version__ = "0.3.0"

__all__ = [
    "SAGE",
    "AdditiveShapley",
    "AttributionStability",
    "AutoShapley",
    "ConditionalAutoencoder",
    "ConnectedShapley",
    "DASPShapley",
    "DataShapley",
    "DeepShapley",
    "Difference",
    "ExactShapley",
    "Explanation",
    "FastShapley",
    "GradientShapley",
    "ImageExplanation",
    "ImageShapley",
    "InterventionalTreeShapley",
    "KNNShapley",
    "KernelShapley",
    "LSTree",
    "LazyExplanation",
    "LinearShapley",
    "LocalShapley",
    "MultilinearShapley",
    "OwenShapley",
    "PathDependentTreeShapley",
    "PermutationShapley",
    "ProductKernelShapley",
    "RaggedExplanation",
    "SGDShapley",
    "SemivalueShapley",
    "ShapNetClassifier",
    "ShapNetRegressor",
    "ShapleyRFECV",
    "ShapleySelector",
    "ShapleyShadowSelector",
    "TextExplanation",
    "TextShapley",
    "UnsupportedModelError",
    "attribution_stability",
    "cheapest_within",
    "compare_models",
    "cross_val_explain",
    "explain_difference",
    "model_rows_scorer",
]
