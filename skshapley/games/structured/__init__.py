"""Solvers for players on a graph or a tree."""
