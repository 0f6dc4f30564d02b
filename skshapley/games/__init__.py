"""Shapley values of any cooperative game, with no model or table involved."""

from skshapley.games.maximum import max_shapley_values
from skshapley.games.values import GameValues, shapley_values, temporal_shapley_values

__all__ = ["GameValues", "max_shapley_values", "shapley_values", "temporal_shapley_values"]
