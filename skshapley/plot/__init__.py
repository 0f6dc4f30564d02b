"""Plots of explanations. matplotlib is imported only when one is drawn."""

from skshapley.plot.accessor import Plots

__all__ = ["Plots"]
