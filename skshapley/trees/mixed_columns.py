"""Exact values on the inputs of mixed columns, which cost the rows times the references."""

from dataclasses import replace

import numpy as np

from skshapley.column_map import Preprocessing
from skshapley.engines.base import Attribution, Engine
from skshapley.engines.mixed_columns import Patterns
from skshapley.engines.terms import TermEngine, Walker, called_walker
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Players, Table
from skshapley.trees.engine import TreeEngine
from skshapley.trees.forest import Forest
from skshapley.trees.kernels import pairs
from skshapley.trees.kernels.walk import gate_table
from skshapley.trees.readers import TreeEnsemble
from skshapley.utils.parallel import stop_if_abandoned
from skshapley.utils.typing import Array

_TREES_PER_CALL = 8  # so that Ctrl-C is heard


class SharedTrees(TermEngine):
    """The leaves above all mixed splits go to the tables, and the rest are walked pair by pair."""

    is_quick = False

    def __init__(
        self,
        ensemble: TreeEnsemble,
        preprocessing: Preprocessing,
        response: Response,
        players: Players,
        references: Table,
        weights: Array,
        n_jobs: int | None,
    ) -> None:
        d, shared = len(players), preprocessing.shared
        self.response, self.of_column = response, players.of_column
        is_mixed = (ensemble.left >= 0) & np.isin(ensemble.source[ensemble.column], list(shared))
        above = replace(ensemble, left=np.where(is_mixed, -1, ensemble.left))
        self.tabled = TreeEngine.of(Forest(above, preprocessing), d, (references, weights), n_jobs)

        player_of = preprocessing.player_of
        player_of[list(shared)] = d + np.arange(len(shared))  # each stands for its inputs
        self.forest = Forest(ensemble, preprocessing, player_of)
        self.patterns, self.weights = Patterns(preprocessing, players, references), weights
        inputs = [
            (p,) if p < d else list(shared.values())[p - d] for p in self.forest.players.tolist()
        ]
        self.players = np.unique([p for own in inputs for p in own]).astype(np.intp)
        self.mixing = self._describe(inputs, d)
        self.theirs = pairs.with_margin(self.forest.bin(references))
        self.base_value = self.forest.intercept + weights @ self.forest.predict(
            self.theirs, len(weights)
        )
        self.precision, self.block_rows = (
            ensemble.precision,
            max(1, min(4096, (1 << 17) // len(weights))),
        )

    def _describe(self, inputs: list[tuple[int, ...]], d: int) -> pairs.Mixing:
        padded = np.full((len(inputs), max(map(len, inputs)) + 1), -1)
        for row, own in zip(padded, inputs, strict=True):
            row[: len(own)] = own
        nodes, n_patterns = self.forest.trees.nodes, self.patterns.n_patterns
        is_mixed = (nodes["right"] >= 0) & (padded[nodes["player"], 1] >= 0)
        below, above = is_mixed.copy(), is_mixed.copy()
        levels = [
            np.flatnonzero(nodes["depth"] == depth) for depth in range(1, self.forest.n_levels)
        ]
        for down, up in zip(levels, reversed(levels), strict=True):
            below[down] |= below[nodes["parent"][down]]
            above[nodes["parent"][up[above[up]]]] = True
        patterns = np.arange(n_patterns)
        with_bit = (patterns >> np.maximum(self.patterns.bit, 0)[:, None] & 1) @ (1 << patterns)
        depth = min(d, self.forest.n_levels * padded.shape[1])
        return pairs.Mixing(padded, with_bit, below | above, gate_table(depth), n_patterns)

    def cycles(self, n_rows: int) -> float:
        per_pair = 250.0 * len(self.forest.roots) + 3000 * (self.patterns.n_patterns - 2)
        return n_rows * len(self.weights) * per_pair

    def explain(self, rows: Table) -> Attribution:
        forest, d = self.forest, len(self.patterns.bit)
        ours, out = forest.bin(rows), np.zeros((len(rows), len(self.base_value), d))
        sizes = np.diff(np.r_[forest.roots, len(forest.trees.nodes)])
        spans = np.column_stack([forest.roots, sizes])[self.mixing.is_live[forest.roots]]
        room = pairs.make_room(d, forest.n_levels, sizes.max(), self.patterns.n_patterns)
        for own, theirs, hybrids, which in self.patterns.blocks(rows):
            between = forest.bin_inputs(hybrids).take(
                np.pad(which.ravel(), (0, pairs.WORD)), axis=1
            )
            bins = ours, self.theirs, between
            starts = own.start, theirs.start, theirs.stop - theirs.start
            weights = pairs.weigh_sets(self.weights[theirs])
            for first in range(0, len(spans), _TREES_PER_CALL):
                stop_if_abandoned()
                some = spans[first : first + _TREES_PER_CALL]
                pairs.walk_pairs(
                    forest.trees, some, self.mixing, bins, starts, weights, room, out[own]
                )
        values = self.tabled.explain(rows).values + out.transpose(0, 2, 1)
        return Attribution(values, self.base_value + values.sum(axis=1))

    def scores(self, rows: Table) -> Array:
        return self.forest.scores(rows)

    def rounding(self, rows: Table | None, own: Array) -> Array:
        return self.forest.tolerance

    def interactions(self, n_jobs: int | None) -> Engine:
        raise UnsupportedModelError(
            "mixed_columns='share' gives no interactions. Use mixed_columns='keep', "
            "feature_groups, or KernelShapley."
        )

    def walker(self, references: Table, players: Array) -> Walker:
        return called_walker(self.response, references, self.of_column, players)
