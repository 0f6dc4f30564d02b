"""Explainers: the base class, then one thin module per family."""
