"""The values of a head on scores that are read: enumerated, in closed form, or sampled.

All but the closed form follow *walks*. A walk moves the players of a reference row to the explained
row's values one at a time, and each is credited with the change in the head's output.
"""

from skshapley.engines.heads.choice import head_engine

__all__ = ["head_engine"]
