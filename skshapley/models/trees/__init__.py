"""Reading every library's tree models into one representation."""

from skshapley.models.trees.ensemble import TreeEnsemble
from skshapley.models.trees.reading import read_trees

__all__ = ["TreeEnsemble", "read_trees"]
