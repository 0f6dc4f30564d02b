"""Exact values of CatBoost's trees with combinations. Importing this loads numba."""

from skshapley.engines.combinations.games import CombinationGames, scorer

__all__ = ["CombinationGames", "scorer"]
