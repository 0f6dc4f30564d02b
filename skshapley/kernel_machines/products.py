"""A sum of products, laid out for the kernels: its scores, integrals, walks and coalitions."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy.cluster.vq import vq
from scipy.special import roots_sh_legendre

from skshapley.engines.vectors import aligned_zeros
from skshapley.kernel_machines import kernels
from skshapley.kernel_machines.kernels import LANES, NODES
from skshapley.kernel_machines.reader import Expansion, check_cells
from skshapley.utils.parallel import row_blocks, run_tasks, stop_if_abandoned
from skshapley.utils.typing import Array

_CELLS_PER_TILE = 1 << 16  # of factors, which then stay in the second cache
_METRICS = {"rbf": kernels.SQUARED, "laplacian": kernels.ABSOLUTE, "chi2": kernels.CHI_SQUARED}


class Products:
    """``sum_c alpha[c] prod_j factor[j](x, c)``. Its methods take cells in the model's order."""

    def __init__(self, expansion: Expansion, n_rates: int, player_of: Array) -> None:
        """A kernel that is a mixture gets ``n_rates`` components."""
        self.order = np.argsort(player_of, kind="stable")
        self.players, starts = np.unique(player_of[self.order], return_index=True)
        self.starts, self.d = np.r_[starts, len(player_of)], len(starts)
        self.metric, (weights, rates) = _METRICS[expansion.metric], expansion.components(n_rates)
        self.rates = np.ascontiguousarray(-rates[:, self.order] / np.log(2))
        self.centres, alpha = (
            _in_lanes(expansion.centres[:, self.order]),
            _in_lanes(expansion.alpha),
        )
        check_cells(len(weights) * len(expansion.alpha), alpha.shape[1], "centres' coefficients")
        self.alpha = np.concatenate([weight * alpha for weight in weights])
        self.n_blocks, self.n_outputs = self.alpha.shape[:2]
        is_fed = self.alpha.any(axis=2)
        self.feeds = np.where(is_fed, np.arange(self.n_outputs), -1)
        self.feeds = np.ascontiguousarray(np.sort(self.feeds, axis=1)[:, ::-1])

    def arranged(self, cells: Array) -> Array:
        """The cells as the other methods take them: by player."""
        return np.ascontiguousarray(cells[:, self.order])

    def spans(self, n_rows: int) -> list[slice]:
        """As many blocks of centres at a time as make a tile with so many rows."""
        return row_blocks(self.n_blocks, max(1, _CELLS_PER_TILE // (n_rows * self.d * LANES)))

    def tiles(
        self, cells: Array, span: slice, starts: Array | None = None, *, whole: bool = False
    ) -> Iterator[tuple[slice, Array]]:
        """Some rows, and their factors with a span of blocks. Each tile overwrites the last."""
        starts = self.starts if starts is None else starts
        n_blocks, d = span.stop - span.start, len(starts) - 1
        most = len(cells) if whole else max(8, _CELLS_PER_TILE // (n_blocks * d * LANES))
        room = aligned_zeros((n_blocks * min(most, len(cells)) * d * LANES,))
        for rows in row_blocks(len(cells), most):
            stop_if_abandoned()
            tile = np.ndarray((n_blocks, rows.stop - rows.start, d, LANES), buffer=room)
            kernels.write_factors(
                cells[rows], self.centres, self.rates, starts, self.metric, span.start, tile
            )
            yield rows, tile

    def factors(self, cells: Array, span: slice) -> Array:
        return next(self.tiles(cells, span, whole=True))[1]

    def scores(self, cells: Array) -> Array:
        out, as_one = np.zeros((len(cells), self.n_outputs)), self.starts[[0, -1]]
        for span in row_blocks(self.n_blocks, 64):
            for rows, tile in self.tiles(cells, span, as_one):
                out[rows] += (tile[:, :, 0] @ self.alpha[span].transpose(0, 2, 1)).sum(axis=0)
        return out

    def integrals(self, cells: Array, references: Array, weights: Array, n_nodes: int) -> Array:
        """The values ``(n_rows, d, n_outputs)`` by Gauss-Legendre nodes; exact from ``d / 2``."""
        out = np.zeros((len(cells), self.n_outputs, self.d))
        for span in self.spans(max(len(cells), len(references))):
            ours = self.factors(cells, span)
            for some, theirs in self.tiles(references, span):
                self.integrate(span, ours, theirs, weights[some], n_nodes, out)
        return out.transpose(0, 2, 1)

    def integrate(
        self, span: slice, ours: Array, theirs: Array, weights: Array, n_nodes: int, out: Array
    ) -> None:
        rule, scratch = _gauss_rule(n_nodes), aligned_zeros((2 * self.d * LANES,))
        alpha, feeds = self.alpha[span], self.feeds[span]
        kernels.add_integrals(ours, theirs, weights, rule, alpha, feeds, scratch, out)

    def walks(self, cells: Array, references: Array, starts: Array, orders: Array) -> Array:
        """The scores ``(n_walks, n_outputs, n_rows, d + 1)`` on the way from references to rows."""
        out = np.zeros((len(orders), self.n_outputs, len(cells), self.d + 1))
        scratch = aligned_zeros(((self.d + 1) * LANES,))
        for span in self.spans(max(len(cells), len(references))):
            ours, theirs = self.factors(cells, span), self.factors(references, span)
            alpha, feeds = self.alpha[span], self.feeds[span]
            kernels.add_walks(ours, theirs, starts, orders, alpha, feeds, scratch, out)
        return out


class CoalitionTable:
    """The worth of chosen coalitions against all references, at a cost that is free of those.

    A coalition's worth is a sum over the centres of its members' factors times the *embedding*:
    the references' mean product over the absent players, which is stored.

    Unless all are listed, the references are clustered, and a game is taken off in which each
    cluster is one reference with its mean factors. Quadrature solves that game cheaply, and it
    leaves only what the columns have in common within a cluster to be sampled.
    """

    def __init__(
        self,
        products: Products,
        masks: Array,
        references: Array,
        weights: Array,
        n_jobs: int | None,
    ) -> None:
        self.products, self.bits = products, _bits_per_lookup(products.d, len(masks))
        self.members, absent = _lookups(masks, self.bits), _lookups(~masks, self.bits)
        shares = np.zeros((0, len(weights)))
        if len(masks) < 2**products.d:
            points = references * np.sqrt(-products.rates.mean(axis=0))
            shares = weights * _clusters(points, count_clusters(products.d))
        self.masses = shares.sum(axis=1)
        shares /= self.masses[:, None]
        self.embeddings = aligned_zeros((products.n_blocks, len(masks), LANES))
        self.means = aligned_zeros((products.n_blocks, len(shares), products.d, LANES))

        def embed(span: slice) -> None:
            rest, means = (
                (self.bits, *absent, self._ones(), self.embeddings[span]),
                self.means[span],
            )
            for some, theirs in products.tiles(references, span):
                kernels.add_embeddings(theirs, weights[some], *rest)
                summed = shares[:, some] @ theirs.reshape(*theirs.shape[:2], -1)
                means += summed.reshape(means.shape)
            kernels.add_embeddings(means, -self.masses, *rest)

        spans = products.spans(len(references))
        list(run_tasks(embed, spans, len(spans), n_jobs=n_jobs, shares_memory=True))

    def _ones(self) -> Array:
        ones = aligned_zeros((-(-self.products.d // self.bits) << self.bits, LANES))
        ones[:: 1 << self.bits] = 1
        return ones

    def worths(self, cells: Array) -> tuple[Array, Array]:
        """``(n_rows, n_outputs, n_coalitions)``, and the values of the game that was taken off."""
        products, shape = self.products, (len(cells), self.products.n_outputs)
        worths, known = np.zeros((*shape, self.embeddings.shape[1])), np.zeros((*shape, products.d))
        lookups = self.bits, *self.members, self._ones()
        for span in products.spans(len(cells)):
            shares = products.alpha[span], products.feeds[span]
            for rows, ours in products.tiles(cells, span):
                kernels.add_worths(ours, self.embeddings[span], *lookups, *shares, worths[rows])
                if len(self.masses):
                    products.integrate(
                        span, ours, self.means[span], self.masses, NODES, known[rows]
                    )
        return worths, known


def count_clusters(d: int) -> int:
    """Fewer for many players, where they would cost more than the table itself."""
    return 16 if d <= 100 else 8


def _clusters(points: Array, count: int) -> Array:
    """A few steps of k-means, as one row of flags for each cluster that is not empty."""
    means = points[:: -(-len(points) // count)]
    for _ in range(6):
        nearest = vq(points, means, check_finite=False)[0]
        members = nearest == np.unique(nearest)[:, None]
        means = members @ points / members.sum(axis=1, keepdims=True)
    return members


@cache
def _gauss_rule(n_nodes: int) -> Array:
    return np.stack([half.reshape(-1, NODES) for half in roots_sh_legendre(n_nodes)], axis=1)


def _bits_per_lookup(d: int, n_coalitions: int) -> int:
    """How many players share a table of products: more take fewer look-ups, but longer to fill."""
    return min(range(1, 7), key=lambda bits: -(-d // bits) * (n_coalitions + (4 << bits)))


def lookup_cycles(d: int, n_coalitions: int) -> float:
    """What a table takes for one centre and one row, explained or of the background."""
    bits = _bits_per_lookup(d, n_coalitions)
    return 0.12 * (-(-d // bits) + 2) * (n_coalitions + (4 << bits)) + 6 * d


def _lookups(masks: Array, bits: int) -> tuple[Array, Array]:
    """Where each coalition's products lie, and where its list of those ends."""
    padded = np.pad(masks, ((0, 0), (0, -masks.shape[1] % bits)))
    subsets = padded.reshape(len(masks), -1, bits) @ (1 << np.arange(bits))
    places = (subsets + (np.arange(subsets.shape[1]) << bits)) * LANES
    return places[subsets > 0], np.r_[0, np.count_nonzero(subsets, axis=1).cumsum()]


def _in_lanes(matrix: Array) -> Array:
    """``(n_blocks, n_columns, LANES)`` from one row per centre, filled up with zeros."""
    n_blocks, width = -(-len(matrix) // LANES), matrix.shape[1]
    lanes = aligned_zeros((n_blocks, width, LANES))
    blocks, places = np.divmod(np.arange(len(matrix)), LANES)
    lanes[blocks, :, places] = matrix
    return lanes
