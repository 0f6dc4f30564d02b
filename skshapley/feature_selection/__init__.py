"""Feature selectors that rank or test features by their Shapley values."""

from skshapley.feature_selection.elimination import ShapleyRFECV
from skshapley.feature_selection.shadows import ShapleyShadowSelector
from skshapley.feature_selection.threshold import ShapleySelector

__all__ = ["ShapleyRFECV", "ShapleySelector", "ShapleyShadowSelector"]
