"""Engines of the explainers that read a model and do not just call it."""
