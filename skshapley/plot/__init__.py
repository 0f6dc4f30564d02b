"""Plots of explanations. matplotlib is imported only when one is drawn."""
