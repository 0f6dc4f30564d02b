"""The values that mixed columns take on the hybrids of explained rows and references."""

from collections.abc import Iterator

import numpy as np

from skshapley.models.pipeline import Preprocessing
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Players, Table, as_table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

_CELLS_PER_CALL = 1 << 20


class Patterns:
    """Hybrids that show every mixed column under every choice of its inputs.

    Inputs that meet in no column share a bit of the pattern, so two ratios take two bits.
    """

    def __init__(self, preprocessing: Preprocessing, players: Players, references: Table) -> None:
        self.preprocessing, self.references = preprocessing, references
        self.bit = np.full(len(players), -1)
        sets = set(preprocessing.shared.values())
        for player in sorted({p for inputs in sets for p in inputs}):
            taken = {self.bit[other] for inputs in sets if player in inputs for other in inputs}
            self.bit[player] = min(set(range(len(taken) + 1)) - taken)
        self.n_patterns = 2 << int(self.bit.max())
        between = np.arange(1, self.n_patterns - 1)[:, None]
        self.masks = players.column_masks(
            (between >> np.maximum(self.bit, 0) & 1 > 0) & (self.bit >= 0)
        )

    def blocks(self, rows: Table) -> Iterator[tuple[slice, slice, Table]]:
        """Some rows, some references, and the model's input for their hybrids.

        Those are in the order (row, pattern, reference), without the empty and the full pattern.
        """
        mix, n_between = rows.mixer(self.references), len(self.masks)
        n_pairs = max(1, _CELLS_PER_CALL // (rows.n_columns * n_between))
        for theirs in row_blocks(len(self.references), n_pairs):
            chosen = np.arange(len(self.references))[theirs]
            masks = self.masks.repeat(len(chosen), axis=0)[None]
            for ours in row_blocks(len(rows), max(1, n_pairs // len(chosen))):
                stop_if_abandoned()
                mixed = mix(np.arange(len(rows))[ours], np.tile(chosen, n_between), masks)
                yield ours, theirs, as_table(apply_steps(self.preprocessing.steps, mixed))

    def of_inputs(self, inputs: tuple[int, ...]) -> Array:
        """The pattern for each coalition of a column's inputs, whose bit i is ``inputs[i]``."""
        members = np.arange(1 << len(inputs))[:, None] >> np.arange(len(inputs)) & 1
        return members @ (1 << self.bit[list(inputs)])
