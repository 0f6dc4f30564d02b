"""The result of explaining rows."""

from skshapley.explanation.result import Explanation

__all__ = ["Explanation"]
