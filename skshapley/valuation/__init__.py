"""Shapley values of training rows."""

from skshapley.valuation.data_shapley import DataShapley
from skshapley.valuation.knn import KNNShapley

__all__ = ["DataShapley", "KNNShapley"]
