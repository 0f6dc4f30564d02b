"""Sampled values of a head. A draw is a reference and an order, walked both ways.

References are drawn in strata, or all taken if the budget allows. The same walks give each player's
change in the scores, whose exact mean is known, and serves as a control. Its slopes come from one
of two independent halves and are applied to the other, so that they add no bias.
"""

import copy
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.engines.base import Attribution
from skshapley.engines.heads import kernels
from skshapley.engines.heads.base import ROWS_ABREAST, HeadEngine
from skshapley.games.sampling.monte_carlo import (
    TINY,
    Strata,
    finish,
    in_stages,
    rare_levels,
    rounded,
    stage_sizes,
)
from skshapley.tables import Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_FIRST_STAGE = 128  # with a tolerance: enough draws to trust their errors
_MOST_STRATA = 1024  # per half and stage, which bounds the memory of a large budget
_MOST_STEPS = 1 << 20  # strata times players, of a larger stage


class Half(NamedTuple):
    """Strata of four walks each."""

    widths: Array  # their weights, which sum to 1
    references: Array
    orders: Array


class SampledHead(HeadEngine):
    def __init__(self, budget: int, tol: float | None, seed: int, *parts: Any) -> None:
        super().__init__(*parts)
        self.tol, self.has_control = tol, all(part.is_quick for part in self.members.parts)
        self.has_control = self.has_control and not self._saturates()
        self.n_draws = budget
        most, n = _MOST_STRATA, len(self.weights)
        if budget >= 4 * n and n * len(self.players) <= _MOST_STEPS:  # room for a census
            most = max(most, n)
        self.stages = stage_sizes(
            most if tol is None else _FIRST_STAGE // 4, budget // 4, most=most
        )
        levels = np.zeros(len(self.weights), dtype=np.intp)
        if not isinstance(self.references, SparseTable):
            levels = rare_levels(self.references.codes(), self.weights)
        share = 1 / 32 if self.has_control else 1 / 8  # a control shows what the draws miss
        self.strata = Strata(self.their_outputs, self.weights, levels, 2 * self.stages[0], share)
        self._draw_references(seed)

    def _saturates(self) -> bool:
        """Whether some scores lie far beyond where the head responds, as naive Bayes' do for a
        category that one class lacks. As a control they would swamp the values."""
        middle, reach = np.median(self.starts, axis=0), np.ptp(self.starts, axis=0).max() / 64
        near = np.clip(self.starts, middle - reach, middle + reach)
        if self.weights @ (near == self.starts).mean(axis=1) > 0.5:
            with suppress(ValueError):  # the scores left the head's domain
                lost = np.abs(self.apply(near, self.walked_head) - self.their_outputs)
                spread = np.abs(self.their_outputs - self.base_value)
                return bool((self.weights @ (100 * lost - spread)).sum() < 0)
        return False

    def _draw_references(self, seed: int) -> None:
        self.seed, rng = seed, np.random.default_rng(seed)
        self.drawn = [
            [_census(self.weights, size) or self.strata.draw(size, rng) for _ in range(2)]
            for size in self.stages
        ]
        self.visit(np.unique(np.concatenate([rows for pair in self.drawn for _, rows in pair])))

    def reseeded(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin._draw_references(seed)
        return twin

    def cycles(self, n_rows: int) -> float:
        n_strata = sum(self.stages) if self.tol is None else self.stages[0]
        return 8.0 * n_strata * n_rows * self.cycles_per_walk

    def _draw(self, stage: int, half: int) -> Half:
        rng, n_strata = np.random.default_rng([self.seed, stage, half]), self.stages[stage]
        widths, references = self.drawn[stage][half]
        orders = rng.permuted(np.tile(np.arange(len(self.players)), (2 * n_strata, 1)), axis=1)
        both = np.stack([orders, orders[:, ::-1]], axis=1).reshape(4 * n_strata, -1)
        return Half(widths, references.repeat(2), both)

    def explain(self, rows: Table) -> Attribution:
        scores = self.members.scores(rows)
        predictions, tangents = self.apply(scores), [self._tangents(scores)] if self.forms else []
        slopes = self._slopes(self.sums(self.units(scores)) if self.forms else scores)
        shape = len(rows), len(self.players), len(self.base_value)
        controls = np.zeros(shape)
        if self.has_control:
            exact = self.members.explain(rows).values[:, self.players]
            exact = exact @ tangents[0].T if self.forms else exact
            controls = np.einsum("rdk,okr->rdo", exact, slopes)
        totals, steepness = predictions - self.base_value, self._steepness(slopes)

        def estimate(stage: int, running: Array) -> tuple[Array, Array]:
            halves, n_strata = [self._draw(stage, half) for half in range(2)], self.stages[stage]
            values, variances = np.empty((2, len(running), *shape[1:]))
            for eights in row_blocks(-(-len(running) // 8), ROWS_ABREAST // 8):
                block = slice(8 * eights.start, 8 * eights.stop)
                own = running[block]
                moments = self._moments(
                    rows.take(own), halves, *(s[..., own] for s in (slopes, *tangents))
                )
                values[block], variances[block] = _estimate(
                    moments, controls[own], totals[own], steepness[own], n_strata
                )
            return values, variances

        values, errors, n_strata, converged = in_stages(estimate, self.stages, len(rows), self.tol)
        values, errors = self.widened(values), self.widened(errors)
        return Attribution(values, predictions, errors, None, 4 * n_strata, converged)

    def _ends(self, ours: Array, theirs: Array) -> Array:
        """Two scores for each of ``ours``, between which its walks mostly stay."""
        mean = self.weights @ theirs
        span = (np.sqrt(self.weights @ (theirs - mean) ** 2) + np.abs(ours - mean)) / 2
        low, high = (f(ours, f.reduce(theirs)) for f in (np.minimum, np.maximum))
        return np.clip([(ours + mean) / 2 - span, (ours + mean) / 2 + span], low, high)

    def _tangents(self, forms: Array) -> Array:
        """A hidden layer's mean slopes on each row's walks, ``(n_sums, n_units, n_rows)``."""
        below, above = self._ends(forms, self.their_scores)
        slopes = (self.units(above) - self.units(below)) / (above - below + TINY)
        return self.sums.matrix.T[..., None] * slopes.T

    def _slopes(self, scores: Array) -> Array:
        """The head's mean slope between each row and the references, ``(k, n_scores, n_rows)``."""
        slopes = np.zeros((len(self.base_value), scores.shape[1], len(scores)))
        middle, spans = (scores + self.weights @ self.starts) / 2, self._ends(scores, self.starts)
        for k in range(scores.shape[1] if self.has_control else 0):
            ends = np.stack([middle] * 2)
            ends[..., k] = spans[..., k]
            with suppress(ValueError):  # the ends left the head's domain; any slope is valid
                outputs = self.apply(ends.reshape(-1, scores.shape[1]), self.walked_head)
                below, above = np.split(outputs, 2)
                slopes[:, k] = (above - below).T / (ends[1, :, k] - ends[0, :, k] + TINY)
        return slopes

    def _steepness(self, slopes: Array) -> Array:
        """How many times as steep the head may be elsewhere as at each row, ``(n_rows, 1, k)``."""
        usual = np.ptp(self.their_outputs, axis=0) / (np.ptp(self.starts, axis=0).max() + 1e-12)
        own = np.abs(slopes).max(axis=1).T[:, None]
        return np.maximum(1, 2 * usual / (own + 1e-12))

    def _moments(self, rows: Table, halves: list[Half], slopes: Array, *tangents: Array) -> Array:
        """``(6, 2, n_rows, n_players, n_outputs)``, by kind and half."""
        walks = [walker(rows, *tangents) for walker in self.walkers]
        slopes = np.ascontiguousarray(slopes)
        moments = np.zeros((2, len(self.players), len(self.base_value), 6, len(rows)))
        for half, sums in zip(halves, moments, strict=True):
            turns = np.argsort(half.orders, axis=1)
            for strata in row_blocks(len(half.widths), self.walks_per_pass(len(rows)) // 4):
                some = slice(4 * strata.start, 4 * strata.stop)
                changes, outputs = self.walk(
                    walks, len(rows), half.references[some], half.orders[some]
                )
                kernels.add_moments(
                    turns[some], changes, outputs, slopes, half.widths[strata], sums
                )
        return moments.transpose(3, 0, 4, 1, 2)


def _census(weights: Array, n_strata: int) -> tuple[Array, Array] | None:
    """Strata of one reference each, so that only the orders are left to chance, if so many do."""
    if n_strata < len(weights):
        return None
    claims = np.r_[0, np.maximum(rounded(weights) * n_strata - 1, 1e-3).cumsum()]
    copies = 1 + np.diff(np.rint(claims / claims[-1] * (n_strata - len(weights)))).astype(np.intp)
    if n_strata * np.sum(weights**2 / copies) > 4:  # the heavy references would get too few orders
        return None
    return (weights / copies).repeat(copies), np.arange(len(weights)).repeat(2 * copies)


def _estimate(
    moments: Array, controls: Array, totals: Array, steepness: Array, n_strata: int
) -> tuple[Array, Array]:
    """The values of two halves, and their variances."""
    y, z, yy, yz, zz, fourth = moments
    # An order and its reverse solve a quadratic score, so in a census it varies by rounding alone.
    floor = 1e-16 * (z**2 + yy).sum(axis=2, keepdims=True) + TINY
    # A player's own slope is noisy, and is drawn towards that of all players.
    pooled = yz.sum(axis=2, keepdims=True) / (zz.sum(axis=2, keepdims=True) + floor)
    prior = 16 / n_strata * zz + 0.02 * zz.mean(axis=2, keepdims=True) + floor
    slopes = ((yz + prior * pooled) / (zz + prior))[::-1]
    values = y + slopes * (controls - z)
    variances = np.maximum(yy - 2 * slopes * yz + slopes**2 * zz, 0)
    # A control far from its mean shows a rare effect that the draws missed, whose slope is unknown.
    variances += steepness**2 * np.maximum((controls - z) ** 2 - 25 * zz, 0)
    freedom = np.minimum(2 * yy.sum(axis=0) ** 2 / (fourth.sum(axis=0) + TINY), 2 * n_strata)
    values, variances, reach = values.mean(axis=0), variances.sum(axis=0) / 4, zz.sum(axis=0)
    return finish(values, variances, totals, freedom=freedom, n_strata=n_strata, reach=reach)
