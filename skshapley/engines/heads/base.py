"""What the engines of a head share: the references, walks, and the check of the head."""

from contextlib import suppress
from itertools import product

import numpy as np

from skshapley.engines.base import Attribution, Engine
from skshapley.engines.heads.kernels import accumulate_walks
from skshapley.engines.heads.ridges import RidgeWalker
from skshapley.engines.terms import SumEngine, Walker, Walks, own_output
from skshapley.engines.vectors import aligned_zeros
from skshapley.models.agreement import check_agreement
from skshapley.models.heads import Activation, Affine, Chain, Head
from skshapley.models.response import Response
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

ROWS_ABREAST = 64
_CELLS_PER_PASS = 1 << 17  # so that a pass stays in the cache


class HeadEngine(Engine):
    """``head`` on the scores that ``members`` explains; ``response`` is the model's own output."""

    def __init__(
        self,
        response: Response,
        head: Head,
        members: SumEngine,
        references: Table,
        weights: Array,
        n_players: int,
    ) -> None:
        self.response, self.head, self.members = response, head, members
        self.references, self.weights, self.n_players = references, weights, n_players
        self.players = np.unique(np.concatenate([part.players for part in members.parts]))
        blocks = row_blocks(len(references), max(256, members.block_rows))
        self.their_scores = np.concatenate([members.scores(references.take(b)) for b in blocks])
        self.their_outputs = self.apply(self.their_scores)
        self.base_value = weights @ self.their_outputs
        self.block_rows = min(members.block_rows, 8 * ROWS_ABREAST)
        # Walks go through a hidden layer themselves, and so have its few sums as their scores.
        self.forms, self.starts, self.walked_head = None, self.their_scores, head
        match head, members.parts:
            case Chain((Activation() as units, Affine() as sums, *rest)), [part]:
                if forms := part.linear_forms():
                    self.forms = forms._replace(levels=forms.levels + members.offset)
                    self.units, self.sums, self.walked_head = units, sums, Chain(tuple(rest))
                    self.starts = sums(units(self.starts))

    def apply(self, scores: Array, head: Head | None = None) -> Array:
        outputs = (head or self.head)(scores)
        if not np.isfinite(outputs).all():
            raise ValueError(
                "The model's output is NaN or infinite on some rows, or on rows that mix explained "
                "and background values. Use response='raw', or check those rows."
            )
        return outputs

    def visit(self, visited: Array) -> None:
        """Prepare the walks that start from the references at these sorted positions."""
        self.visited, rows = visited, self.references.take(visited)
        self.walkers: list[Walker] = [
            RidgeWalker(self.forms, self.units.kind, self.sums.matrix, rows, self.players)
            if self.forms
            else part.walker(rows, self.players)
            for part in self.members.parts
        ]
        own = sum(getattr(walker, "cycles", 0) for walker in self.walkers)
        self.cycles_per_walk = own + 40 * len(self.players) * len(self.base_value)

    def walks_per_pass(self, n_rows: int) -> int:
        width = max(self.starts.shape[1], len(self.base_value))
        return 4 * max(2, min(256, _CELLS_PER_PASS // (4 * len(self.players) * width * n_rows)))

    def walk(
        self, parts: list[Walks], n_rows: int, references: Array, orders: Array
    ) -> tuple[Array, Array]:
        """The changes of the scores by player, and the outputs ``(k, walks, d + 1, rows)``.

        Through a hidden layer, the changes that are returned are those along its tangents.
        """
        stop_if_abandoned()
        (n_walks, d), n_scores = orders.shape, self.starts.shape[1]
        changes = aligned_zeros((n_walks, d, n_scores, n_rows))
        controls = [np.zeros(changes.shape)] if self.forms else []
        for walks in parts:
            walks(self.visited.searchsorted(references), orders, changes, *controls)
        scores = np.empty((n_scores, n_walks, d + 1, n_rows))
        accumulate_walks(self.starts[references], orders, changes, scores)
        outputs = self.apply(scores.reshape(n_scores, -1).T, self.walked_head)
        changes = controls[0] if self.forms else changes
        return changes, np.ascontiguousarray(outputs.T).reshape(-1, n_walks, d + 1, n_rows)

    def widened(self, values: Array, n_axes: int = 1) -> Array:
        """Values of the players that move, among zeros for the rest."""
        wide = np.zeros((len(values), *[self.n_players] * n_axes, values.shape[-1]))
        wide[np.ix_(np.arange(len(values)), *[self.players] * n_axes)] = values
        return wide

    def verify(self, rows: Table, result: Attribution) -> None:
        chosen = rows.probe_rows()
        self.check(rows if len(chosen) == len(rows) else rows.take(chosen))

    def check(self, rows: Table) -> None:
        """Raise unless the scores are the members' own, and the head makes the model's output."""
        scores = self.members.scores(rows)
        self.members.check(rows, scores)
        ours, own = self.apply(scores), own_output(self.response, rows)
        tolerance = 1e-5 * np.abs(own) + 1e-6 * np.abs(own).max()
        if (np.abs(ours - own) > tolerance).any():
            tolerance += self._magnified(rows, scores, ours)
            check_agreement(self.response, ours, own, tolerance)

    def _magnified(self, rows: Table, scores: Array, ours: Array) -> Array:
        """What a steep head makes of the rounding of a score, or of a float32 probability.

        A step of float32's size would excuse any head on a forest's votes of exactly 0 or 1.
        """
        sizes = 1 + np.abs(scores)
        is_single = sum(part.rounding(rows, scores) for part in self.members.parts) > 1e-8 * sizes
        steps, moved = sizes * np.where(is_single, 2e-4, 1e-13), np.zeros_like(ours)
        for which, sign in product(np.eye(scores.shape[1]), (1, -1)):
            with suppress(ValueError):  # the step left the head's domain
                moved += np.abs(self.head(scores + sign * which * steps) - ours)
        return moved
