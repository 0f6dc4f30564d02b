"""Values on the inputs of mixed columns, by a walk down the trees for each row and reference.

That is exact, and costs the rows times the references. Against many references, a nearby game is
solved exactly instead, in which each mixed column follows one of its inputs. Only its difference
from the real game is walked, on a sample of references. The sample's weights are calibrated to the
distribution of the mixed inputs (Deville and Särndal, 1992), and contrasts of them give the error.
"""

import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from skshapley.column_map import Preprocessing
from skshapley.column_map.batches import dense, read_cells
from skshapley.engines.base import Attribution, Engine
from skshapley.engines.families import Request
from skshapley.engines.mixed_columns import (
    CALLED_ROWS,
    STEPS_CYCLES,
    Patterns,
    TooMixedError,
    bits_of,
    count_patterns,
)
from skshapley.engines.terms import TermEngine
from skshapley.games.sampling.monte_carlo import (
    TINY,
    Strata,
    check_draws,
    in_stages,
    rare_levels,
    rounded,
    stage_sizes,
    student_factor,
)
from skshapley.tables import Table
from skshapley.trees.batch import descent_cycles
from skshapley.trees.engine import TreeEngine
from skshapley.trees.forest import Forest
from skshapley.trees.kernels import pairs
from skshapley.trees.kernels.walk import gate_table
from skshapley.trees.readers import TreeEnsemble
from skshapley.utils.parallel import stop_if_abandoned
from skshapley.utils.typing import Array

_TREES_PER_CALL = 8  # so that Ctrl-C is heard
_SHARE_OF_CALLING = 1 / 4  # of a sampler's work, which the automatic budget spends
_FEW_REFERENCES = 512  # for which it spends up to twice that work, to be exact
_FEWEST_DRAWS, _MOST_DRAWS = 256, 1024  # fewer gain nothing on that sampler
_MOST_KNOTS, _DRAWS_PER_KNOT, _DRAWS_PER_VALUE = 8, 6, 24
_CYCLES_FOR_VALUES = 2e9  # of the references themselves, as further covariates


def shared_trees(ensemble: TreeEnsemble, columns: Preprocessing, request: Request) -> TermEngine:
    """The exact engine if it is cheap or the budget covers it, else the sampler."""
    assert request.references is not None
    if ensemble.combinations is not None or request.has_head:
        raise TooMixedError
    walks, n = PairWalks(ensemble, columns, request), len(request.references[0])
    if request.stays_exact:
        return SharedTrees(walks, request)
    called = CALLED_ROWS * (STEPS_CYCLES + 4 * len(ensemble.roots) * walks.forest.n_levels)
    affordable = called / walks.cycles_per_pair
    usual = pairs.WORD * round(_SHARE_OF_CALLING * affordable / pairs.WORD)
    n_draws = request.budget or min(usual, _MOST_DRAWS)
    if n <= (request.budget or usual) or (
        request.budget is None and n <= min(2 * affordable, _FEW_REFERENCES)
    ):
        return SharedTrees(walks, request)
    if request.budget is None and n_draws < _FEWEST_DRAWS:  # as for deep forests
        raise TooMixedError
    return SampledSharing(walks, request, n_draws)


class PairWalks:
    """The leaves below a split on a mixed column, which are walked pair by pair."""

    def __init__(self, ensemble: TreeEnsemble, columns: Preprocessing, request: Request) -> None:
        self.ensemble, self.columns, self.of_input = ensemble, columns, request.problem.players
        d, used = request.n_players, set(ensemble.source.tolist())
        self.shared = {j: inputs for j, inputs in columns.shared.items() if j in used}
        self.bit, player_of = bits_of(self.shared, d), columns.player_of
        player_of[list(self.shared)] = d + np.arange(len(self.shared))  # each stands for its inputs
        self.forest, sets = Forest(ensemble, columns, player_of), list(self.shared.values())
        inputs = [(p,) if p < d else sets[p - d] for p in self.forest.players.tolist()]
        self.players = np.unique([p for own in inputs for p in own]).astype(np.intp)
        self.mixing = self._describe(inputs, d)
        # The factors were set by hand, on the models of examples/benchmarks/pipelines.py.
        n_patterns, nodes = self.mixing.n_patterns, self.forest.trees.nodes
        descent = min(descent_cycles(self.forest, pairs.WORD) / pairs.WORD, 10.0 * len(nodes))
        walk = descent * self.mixing.is_live.mean() * (2 + n_patterns / 2)
        self.cycles_per_pair = walk + STEPS_CYCLES * (n_patterns - 2)

    def _describe(self, inputs: list[tuple[int, ...]], d: int) -> pairs.Mixing:
        padded = np.full((len(inputs), max(map(len, inputs)) + 1), -1)
        for row, own in zip(padded, inputs, strict=True):
            row[: len(own)] = own
        nodes, n_patterns = self.forest.trees.nodes, count_patterns(self.bit)
        is_mixed = (nodes["right"] >= 0) & (padded[nodes["player"], 1] >= 0)
        below, above = is_mixed.copy(), is_mixed.copy()
        levels = [
            np.flatnonzero(nodes["depth"] == depth) for depth in range(1, self.forest.n_levels)
        ]
        for down, up in zip(levels, reversed(levels), strict=True):
            below[down] |= below[nodes["parent"][down]]
            above[nodes["parent"][up[above[up]]]] = True
        patterns = np.arange(n_patterns)
        with_bit = (patterns >> np.maximum(self.bit, 0)[:, None] & 1) @ (1 << patterns)
        depth = min(d, self.forest.n_levels * padded.shape[1])
        return pairs.Mixing(padded, with_bit, below | above, gate_table(depth), n_patterns)

    def against(self, references: Table) -> tuple[Patterns, Array]:
        """What ``values`` needs of some references."""
        patterns = Patterns(self.columns, self.bit, self.of_input, references)
        return patterns, pairs.with_margin(self.forest.bin(references))

    def values(self, rows: Table, patterns: Patterns, theirs: Array, weights: Array) -> Array:
        """``(n_rows, n_players, n_outputs)``, and the axis of sets if ``weights`` has one."""
        forest, d, ours = self.forest, len(self.bit), self.forest.bin(rows)
        out = np.zeros((len(rows), len(forest.intercept), d, *weights.shape[1:]))
        sizes = np.diff(np.r_[forest.roots, len(forest.trees.nodes)])
        spans = np.column_stack([forest.roots, sizes])[self.mixing.is_live[forest.roots]]
        room = pairs.make_room(d, forest.n_levels, sizes.max(), patterns.n_patterns)
        for own, some, hybrids, which in patterns.blocks(rows):
            between = forest.bin_inputs(hybrids).take(
                np.pad(which.ravel(), (0, pairs.WORD)), axis=1
            )
            bins, starts = (ours, theirs, between), (own.start, some.start, some.stop - some.start)
            tables = pairs.weigh_sets(weights[some])
            for first in range(0, len(spans), _TREES_PER_CALL):
                stop_if_abandoned()
                trees = spans[first : first + _TREES_PER_CALL]
                pairs.walk_pairs(
                    forest.trees, trees, self.mixing, bins, starts, tables, room, out[own]
                )
        return out.swapaxes(1, 2)


class _Sharing(TermEngine):
    def __init__(self, walks: PairWalks, request: Request) -> None:
        assert request.references is not None
        self.walks, self.request, self.players = walks, request, walks.players
        self.references, self.weights = request.references
        self.precision = walks.ensemble.precision
        self.base_value = self.weights @ walks.forest.scores(self.references)

    def _tabled(self, forest: Forest, references: Table, weights: Array) -> TreeEngine:
        return TreeEngine.of(
            forest, len(self.walks.bit), (references, weights), self.request.n_jobs
        )

    def scores(self, rows: Table) -> Array:
        return self.walks.forest.scores(rows)

    def rounding(self, rows: Table | None, own: Array) -> Array:
        return self.walks.forest.tolerance

    def interactions(self, n_jobs: int | None) -> Engine:
        raise TooMixedError


class SharedTrees(_Sharing):
    """Exact values: the leaves above all mixed splits go to the tables, and the rest are walked."""

    def __init__(self, walks: PairWalks, request: Request) -> None:
        super().__init__(walks, request)
        ensemble = walks.ensemble
        is_mixed = np.isin(ensemble.source[ensemble.column], list(walks.shared))
        above = replace(ensemble, left=np.where(is_mixed, -1, ensemble.left))
        self.above = self._tabled(Forest(above, walks.columns), self.references, self.weights)
        self.against = walks.against(self.references)
        self.block_rows = max(1, min(4096, (1 << 17) // len(self.weights)))

    def cycles(self, n_rows: int) -> float:
        return n_rows * len(self.weights) * self.walks.cycles_per_pair

    def explain(self, rows: Table) -> Attribution:
        values = self.above.explain(rows).values + self.walks.values(
            rows, *self.against, self.weights
        )
        return Attribution(values, self.base_value + values.sum(axis=1))


class _Sample(NamedTuple):
    against: tuple[Patterns, Array]
    weights: Array  # (n, SETS): the calibrated weights, then those plus a contrast each
    nearby: list[TreeEngine]  # for each set, the walked leaves in the nearby game


class SampledSharing(_Sharing):
    """The nearby game against all references, plus the difference on a sample of them."""

    is_exact = False

    def __init__(self, walks: PairWalks, request: Request, n_draws: int) -> None:
        check_draws(n_draws)
        super().__init__(walks, request)
        forest = Forest(walks.ensemble, walks.columns.nearby(self.references))
        self.nearby = self._tabled(forest, self.references, self.weights)
        self.walked = copy.copy(forest)
        leaves = forest.trees.values * walks.mixing.is_live[:, None]
        self.walked.trees = forest.trees._replace(values=leaves)

        self.stages, self.seed = [n_draws], (request.problem.seed, request.place)
        if request.tol is not None:  # without a budget, exact values come after half of their work
            most = request.budget or max(n_draws, len(self.weights) // 2)
            self.stages = stage_sizes(pairs.WORD, most)
        self.n_draws, self.block_rows = sum(self.stages), max(1, (1 << 17) // max(self.stages))
        self._describe_references()
        self._samples = {0: self._draw(0)}

    def _describe_references(self) -> None:
        """Sort them by score, and take the quantiles and values that a sample is calibrated on."""
        walks, (first, place) = self.walks, self.references.distinct()
        rows, weights = self.references.take(first), np.bincount(place, self.weights)
        scores = rounded(self.scores(rows).sum(axis=1))
        inputs = read_cells(rows, np.flatnonzero(walks.bit[walks.of_input.of_column] >= 0))
        made = read_cells(walks.columns.transform(rows), np.array(list(walks.shared)))
        columns, order = (
            [scores, *dense(inputs).T, *dense(made).T],
            np.argsort(scores, kind="stable"),
        )
        self.quantiles = np.column_stack([_quantiles(own, weights) for own in columns])[order]
        self.order, self.shares, self.own = first[order], weights[order], np.zeros((len(rows), 0))
        if self.nearby.cycles(len(rows)) <= _CYCLES_FOR_VALUES:
            own = self.nearby.spread(rows).values[order, :, -1]
            spreads = rounded(np.sqrt(self.shares @ own**2))
            self.own = 0.3 * own[:, np.argsort(-spreads, kind="stable")] / (spreads.max() + TINY)
        bins = walks.forest.bin_all(rows).T.astype(np.intp)[order]
        self.levels = rare_levels(bins - bins.min(axis=0), self.shares)

    def _draw(self, stage: int) -> _Sample:
        rng, n = np.random.default_rng([*self.seed, stage]), self.stages[stage]
        strata = Strata(np.zeros((len(self.shares), 1)), self.shares, self.levels, n)
        widths, chosen = strata.draw(n // 2, rng)
        n_knots = min(_MOST_KNOTS, n // (_DRAWS_PER_KNOT * self.quantiles.shape[1]))
        hats = (
            np.maximum(0, 1 - np.abs(self.quantiles * (n_knots - 1) - k)) for k in range(n_knots)
        )
        covariates = chain(hats, [self.own[:, : n // _DRAWS_PER_VALUE]])
        gaps = np.hstack([each[chosen] - self.shares @ each for each in covariates])
        weights = _calibrated(gaps, widths.repeat(2) / 2, rng)
        rows = self.references.take(self.order[chosen])
        nearby = [self._tabled(self.walked, rows, own.copy()) for own in weights.T]
        return _Sample(self.walks.against(rows), weights, nearby)

    @cached_property
    def _exact(self) -> SharedTrees:
        return SharedTrees(self.walks, self.request)

    def reseeded(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.seed, twin._samples = (seed, self.request.place), {}
        return twin

    def cycles(self, n_rows: int) -> float:
        return self.nearby.cycles(n_rows) + n_rows * self.stages[0] * self.walks.cycles_per_pair

    def explain(self, rows: Table) -> Attribution:
        def estimate(stage: int, running: Array) -> tuple[Array, Array]:
            if stage not in self._samples:
                self._samples[stage] = self._draw(stage)
            sample, own = self._samples[stage], rows.take(running) if stage else rows
            found, bins = (
                self.walks.values(own, *sample.against, sample.weights),
                self.walked.bin(own),
            )
            found -= np.stack(
                [each.explain_bins(bins, len(own)).values for each in sample.nearby], -1
            )
            variances = np.mean((found[..., 1:] - found[..., :1]) ** 2, axis=-1)
            # A player may have done nothing in this sample, and still not be exact.
            unseen = variances.mean(axis=1, keepdims=True) / self.stages[stage] + TINY
            variances[:, self.players] += unseen
            return found[..., 0], variances * student_factor(pairs.SETS - 1)

        found, tol = self.nearby.explain(rows), self.request.tol
        values, errors, spent, converged = in_stages(estimate, self.stages, len(rows), tol)
        values += found.values
        if converged is not None and self.request.budget is None and not converged.all():
            late = np.flatnonzero(~converged)
            values[late] = self._exact.spread(rows.take(late)).values
            errors[late], spent[late], converged[late] = 0, spent[late] + len(self.weights), True
        return Attribution(values, found.predictions, errors, None, spent, converged)


def _quantiles(column: Array, weights: Array) -> Array:
    codes = np.unique(rounded(np.clip(column, -1e38, 1e38)), return_inverse=True)[1]
    shares = np.bincount(codes, weights)
    return (shares.cumsum() - shares / 2)[codes]


def _calibrated(gaps: Array, weights: Array, rng: np.random.Generator) -> Array:
    """The ``weights`` of a sample in pairs, moved so that its covariates' ``gaps`` have mean 0.

    Then the same plus contrasts, which have mean 0 and the variance of what calibration leaves.
    """
    n, X = len(weights), gaps - weights @ gaps
    ridge = np.linalg.solve(X.T @ (weights[:, None] * X) + np.eye(X.shape[1]) / n, X.T * weights)
    calibrated, leverages = weights - weights @ gaps @ ridge, (X * ridge.T).sum(axis=1)
    signs = np.kron(rng.choice([-1.0, 1.0], (pairs.SETS - 1, n // 2)), [1.0, -1.0])
    contrasts = signs * calibrated / np.sqrt(1 - leverages)
    contrasts -= contrasts @ X @ ridge + contrasts.sum(axis=1, keepdims=True) * weights
    return np.column_stack([calibrated, (calibrated + contrasts).T])
