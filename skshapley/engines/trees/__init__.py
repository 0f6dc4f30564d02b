"""Drives the tree kernels: what to keep from ``fit``, in which pieces to work, and the checks.

Importing this loads numba.
"""

from skshapley.engines.trees.engine import TreeEngine

__all__ = ["TreeEngine"]
