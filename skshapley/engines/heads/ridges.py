"""Walks on a sum of ridge functions: a hidden layer, or a cubic kernel.

A step adds one player's change to the linear forms, and sums their activations at once, so that no
array has an axis for the units and one for the walks.
"""

from collections.abc import Callable

import numpy as np

from skshapley.engines.heads import kernels
from skshapley.engines.terms import LinearForms
from skshapley.engines.vectors import aligned_zeros
from skshapley.tables import Table
from skshapley.utils.typing import Array


class RidgeWalker:
    """A ``Walker`` of the scores ``activation(forms) @ weights``.

    The heads follow each walk by its reverse, which passes the mirror images of the same forms.
    """

    def __init__(
        self, forms: LinearForms, activation: str, weights: Array, references: Table, players: Array
    ) -> None:
        read = np.flatnonzero(forms.slopes.any(axis=1))
        self.read = read[np.argsort(forms.player_of[read], kind="stable")]
        self.starts = np.r_[forms.player_of[self.read].searchsorted(players), len(read)]
        self.columns, self.kind = forms.columns, kernels.ACTIVATIONS.index(activation)
        self.slopes, self.levels, self.weights = map(
            _padded, (forms.slopes[self.read], forms.levels, weights.T)
        )
        self.theirs = self._cells(references)
        self.cycles = (len(read) * len(self.levels) + len(players) * self.weights.size) / 4

    def _cells(self, rows: Table) -> Array:
        return np.ascontiguousarray(self.columns(rows)[:, self.read], dtype=np.float64)

    def __call__(self, rows: Table, tangents: Array | None = None) -> Callable[..., None]:
        """With ``tangents`` ``(k, n_forms, n_rows)``, a walk also adds their products with each
        player's change in the forms to ``controls``, ``(n_walks, n_players, k, n_rows)``."""
        ours, state = self._cells(rows), aligned_zeros((2, len(self.levels)))
        forms = ours @ self.slopes + self.levels
        tangents = np.empty((0, 1, len(rows))) if tangents is None else tangents
        by_column = np.ascontiguousarray((self.slopes[:, : tangents.shape[1]] @ tangents).T)

        def walk(
            references: Array, orders: Array, out: Array, controls: Array | None = None
        ) -> None:
            theirs = self.theirs[references[::2]]
            kernels.walk_ridges(
                ours,
                theirs,
                np.vstack([forms, theirs @ self.slopes + self.levels]),
                np.ascontiguousarray(orders[::2], dtype=np.intp),
                self.starts,
                self.slopes,
                self.weights,
                self.kind,
                by_column,
                state,
                np.empty((len(self.weights), 2)),
                out,
                out if controls is None else controls,
            )
            if controls is not None:
                controls[1::2] = controls[::2]

        return walk


def _padded(array: Array) -> Array:
    """With whole vectors of units. Those added have no weight."""
    n_units = array.shape[-1]
    padded = aligned_zeros((*array.shape[:-1], n_units + -n_units % kernels.UNITS))
    padded[..., :n_units] = array
    return padded
