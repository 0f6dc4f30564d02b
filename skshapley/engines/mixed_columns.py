"""The values that mixed columns take on the hybrids of explained rows and references."""

from collections.abc import Iterator, Mapping

import numpy as np

from skshapley.column_map import Preprocessing
from skshapley.column_map.probing import MAX_SHARED, Hybrids
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Players, Table, as_table
from skshapley.tables.cells import sorted_codes
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

_CELLS_PER_CALL = 1 << 23

# What the alternative to sharing costs: the mixed rows that a sampler passes through the steps.
CALLED_ROWS = 16384
STEPS_CYCLES = 2500  # for one of them


class TooMixedError(UnsupportedModelError):
    """A term cannot follow its mixed columns, or only at more cost than calling the pipeline."""


def bits_of(shared: Mapping[int, tuple[int, ...]], n_players: int) -> Array:
    """A bit for each input of a mixed column, else -1. Inputs that meet in no column share one."""
    bit, sets = np.full(n_players, -1), set(shared.values())
    if max(map(len, sets)) > MAX_SHARED:
        raise TooMixedError
    for player in sorted({p for inputs in sets for p in inputs}):
        taken = {bit[other] for inputs in sets if player in inputs for other in inputs}
        bit[player] = min(set(range(len(taken) + 1)) - taken)
    if bit.max() >= MAX_SHARED:
        raise TooMixedError
    return bit


def count_patterns(bit: Array) -> int:
    return 2 << int(bit.max())


class Patterns:
    """Hybrids that show every mixed column under every choice of its inputs.

    A pattern says which of the ``bits_of`` are present, so two ratios take four.
    """

    def __init__(
        self, preprocessing: Preprocessing, bit: Array, players: Players, references: Table
    ) -> None:
        self.preprocessing, self.references = preprocessing, references
        self.bit, self.n_patterns = bit, count_patterns(bit)
        self.columns = np.flatnonzero(self.bit[players.of_column] >= 0)
        between = np.arange(1, self.n_patterns - 1)[:, None]
        self.masks = players.column_masks(
            (between >> np.maximum(self.bit, 0) & 1 > 0) & (self.bit >= 0)
        )

    def blocks(self, rows: Table) -> Iterator[tuple[slice, slice, Table, Array]]:
        """Some rows, some references, the model's input for distinct hybrids, and which is which.

        The last is ``(rows, patterns, references)``, without the empty and the full pattern.
        """
        pool, m = self.references.stack(rows), len(self.references)
        codes = np.column_stack([sorted_codes(pool.cells(j)) for j in self.columns.tolist()])
        mix, n_pairs = pool.pairwise_mixer(), max(1, _CELLS_PER_CALL // self.masks.size)
        for theirs in row_blocks(m, n_pairs):
            for ours in row_blocks(len(rows), max(1, n_pairs // (theirs.stop - theirs.start))):
                stop_if_abandoned()
                parts, places, n_before = [], [], 0
                for mask in self.masks:
                    present = mask[self.columns]
                    first, of_row = _distinct(codes[m:][ours][:, present])
                    second, of_reference = _distinct(codes[theirs][:, ~present])
                    pairs = first.repeat(len(second)), np.tile(second, len(first))
                    masks = np.broadcast_to(mask, (len(pairs[0]), len(mask)))
                    parts.append(Hybrids(pairs[0] + m + ours.start, pairs[1] + theirs.start, masks))
                    places.append(n_before + of_row[:, None] * len(second) + of_reference)
                    n_before += len(masks)
                hybrids = apply_steps(self.preprocessing.steps, mix(*Hybrids.joined(*parts)))
                yield ours, theirs, as_table(hybrids), np.stack(places, axis=1)

    def of_inputs(self, inputs: tuple[int, ...]) -> Array:
        """The pattern for each coalition of a column's inputs, whose bit i is ``inputs[i]``."""
        members = np.arange(1 << len(inputs))[:, None] >> np.arange(len(inputs)) & 1
        return members @ (1 << self.bit[list(inputs)])


def _distinct(codes: Array) -> tuple[Array, Array]:
    keys = np.zeros(len(codes), dtype=np.int64)
    for column in codes.T:  # far quicker than comparing rows
        keys = keys * (column.max() + 2) + column + 1
        _, first, keys = np.unique(keys, return_index=True, return_inverse=True)
    return first, keys
