"""Closed forms for linear models."""
