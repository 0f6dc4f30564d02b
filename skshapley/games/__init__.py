"""Solvers for any cooperative game."""
