"""Choosing the engine of some trees."""

from typing import Any

from skshapley.engines.members import Part
from skshapley.engines.trees.engine import TreeEngine
from skshapley.engines.trees.forest import Forest
from skshapley.engines.trees.kernels.descent import MAX_SLOTS
from skshapley.engines.trees.sliced import SlicedTrees
from skshapley.tables import Table
from skshapley.utils.typing import Array


def forest_part(
    forest: Forest,
    n_players: int,
    references: tuple[Table, Array] | None,
    *,
    budget: int | None,
    tol: float | None,
    seed: Any,
    n_jobs: int | None,
) -> Part:
    """Exact, unless a ``budget`` is smaller than the background and the paths allow slices."""
    if references and budget and budget < len(references[0]) and 0 < forest.n_slots <= MAX_SLOTS:
        return SlicedTrees(forest, n_players, *references, budget, tol, seed)
    return TreeEngine.of(forest, n_players, references, n_jobs)
