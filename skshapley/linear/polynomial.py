"""Polynomials in the model's columns, explained from moments of the references.

A column belongs to one player, and a player may own several. ``fit`` reads the references once or
twice, so that the cost of a row does not depend on their number.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import permutations
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.special import comb

from skshapley.column_map import Preprocessing
from skshapley.column_map.batches import dense
from skshapley.engines.families import Request
from skshapley.engines.terms import Walker, Walks
from skshapley.linear.engine import CELLS_PER_BLOCK, ClosedForm, finite_cells
from skshapley.linear.reader import Coefficients, rounding_of
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, stop_if_abandoned
from skshapley.utils.typing import Array

_MOST_ENTRIES = 1 << 26
_CACHED_CELLS = 1 << 17


def coalition_weights(n_players: int, order: int) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each player (``order`` 1) or ordered pair (2), with the weight of every coalition's worth
    in its Shapley value, or in half its interaction index."""
    members = np.arange(1 << n_players)[:, None] >> np.arange(n_players) & 1
    for chosen in permutations(range(n_players), order):
        present, n_others = members[:, chosen].sum(axis=1), n_players - order
        ways = order * (n_others + 1) * comb(n_others, members.sum(axis=1) - present)
        yield chosen, (-1.0) ** (order - present) / ways


def check_entries(n_entries: float, response: Response) -> None:
    if n_entries > _MOST_ENTRIES:
        raise UnsupportedModelError(
            f"The closed form of this {type(response.model).__name__} needs a table of "
            f"{n_entries:,.0f} numbers, and the limit is {_MOST_ENTRIES:,}. Choose one target, or "
            "use KernelShapley."
        )


def in_blocks(function: Callable[[Array], Array], cells: Array, n_rows: int) -> Array:
    return np.concatenate([function(cells[some]) for some in row_blocks(len(cells), n_rows or 1)])


class MomentForm(ClosedForm):
    """A term that takes means over the references, and whose values add up to it."""

    def __init__(self, maps: list[Preprocessing], response: Response, request: Request) -> None:
        """Its columns are those of the ``maps``, side by side."""
        assert request.references is not None
        self.maps, self.response, self.n_players = maps, response, request.n_players
        self.references, self.weights = request.references
        self.player_of = np.concatenate([own.player_of for own in maps])
        self.width = len(self.player_of)

    def columns(self, rows: Table) -> Array:
        parts = [dense(finite_cells(own.transform(rows), rows, self.response)) for own in self.maps]
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """The references' weights and columns, a block at a time."""
        for block in row_blocks(len(self.weights), max(256, CELLS_PER_BLOCK // self.width)):
            weights, cells = self.weights[block], self.columns(self.references.take(block))
            for some in row_blocks(len(cells), max(1, CELLS_PER_BLOCK // self.width)):
                stop_if_abandoned()
                yield weights[some], cells[some]

    def mean(self, function: Callable[[Array], Array]) -> Any:
        return sum(np.tensordot(weights, function(cells), 1) for weights, cells in self.blocks())

    def totals(self, rows: Table) -> Array:
        step = CELLS_PER_BLOCK // self.width
        return in_blocks(lambda cells: self.values(cells).sum(axis=1), self.columns(rows), step)

    def slack(self, rows: Table) -> Array:
        inputs = (own.transform(rows).native for own in self.maps)
        return self.sizes(self.columns(rows)) * max(self.rounding, rounding_of(*inputs))

    @abstractmethod
    def sizes(self, cells: Array) -> Array:
        """The sums that the model and the values are made of, before anything cancels."""


class Monomials(NamedTuple):
    """Products of columns, and their coefficients."""

    factors: Array  # (n_products, degree): columns, repeated for powers and padded with -1
    coefficients: Coefficients

    @property
    def rounding(self) -> float:
        return self.coefficients.rounding

    def sizes(self, cells: Array) -> Array:
        def of(some: Array) -> Array:
            return _products(np.abs(some), self.factors).T @ self.coefficients.bounds

        return in_blocks(of, cells, CELLS_PER_BLOCK // len(self.factors))

    def about(self, centre: Array) -> tuple[Array, list[Any]]:
        """See ``Expansion``; for degree two."""
        point, slopes, forms = np.append(centre, 1.0), [], []
        places, shape = tuple(self.factors.T % len(point)), (len(point), len(point))
        for own in self.coefficients.values.T:
            half = sparse.csr_array((own / 2, places), shape)
            form = (half + half.T)[:-1]
            slopes.append(2 * (form @ point))
            forms.append(
                form[:, :-1].toarray() if form.nnz > len(point) ** 2 / 32 else form[:, :-1]
            )
        return np.transpose(slopes), forms


def _products(cells: Array, factors: Array) -> Array:
    """``(n_products, n_rows)``."""
    columns = np.vstack([cells.T, np.ones(len(cells))])
    products = columns[factors[:, 0]]
    for more in factors.T[1:]:
        products *= columns[more]
    return products


def polynomial_form(
    monomials: Monomials, columns: Preprocessing, response: Response, request: Request
) -> ClosedForm:
    kind: Any = QuadraticForm if monomials.factors.shape[1] == 2 else MonomialForm
    return kind(monomials, [columns], response, request)


class MonomialForm(MomentForm):
    """Any degree. A coalition is worth its own part of a product times the mean of the rest.

    So the values are one sparse matrix times a row's partial products.
    """

    def __init__(self, monomials: Monomials, *common: Any) -> None:
        super().__init__(*common)
        used = monomials.coefficients.bounds.any(axis=1) & (monomials.factors >= 0).any(axis=1)
        factors, self.slopes = monomials.factors[used], monomials.coefficients.values[used]
        self.monomials, self.rounding = monomials, monomials.rounding

        # Number each product's players from 0, since a player's factors come and go together.
        owners = np.where(factors < 0, -1, self.player_of[factors])
        order = np.lexsort((-factors, -owners))
        factors, owners = (np.take_along_axis(a, order, axis=1) for a in (factors, owners))
        is_first = (np.diff(owners, axis=1, prepend=-1) != 0) & (factors >= 0)
        ranks, counts = is_first.cumsum(axis=1) - 1, is_first.sum(axis=1)
        self.players, self.is_additive = np.unique(owners[is_first]), counts.max(initial=0) <= 1
        check_entries((counts * 2.0**counts).sum() * self.slopes.shape[1], self.response)
        groups = [(np.flatnonzero(counts == p), p) for p in np.unique(counts).tolist()]
        parts = [
            np.where(coalition >> ranks[which] & 1, factors[which], -1)
            for which, p in groups
            for coalition in range(1 << p)
        ]
        self.parts, places = _distinct(np.vstack([np.full((1, factors.shape[1]), -1), *parts]))
        by_group = np.split(places, np.cumsum([1, *(len(which) << p for which, p in groups)]))[1:]
        # Products of equally many players: which, their players, and each coalition's part.
        self.groups = [
            (which, owners[which][is_first[which]].reshape(-1, p), own.reshape(1 << p, -1))
            for (which, p), own in zip(groups, by_group, strict=False)
        ]
        self.width = max(self.width, len(self.parts))
        self.means = self.mean(lambda cells: _products(cells, self.parts).T)
        self.usual_size = self.mean(monomials.sizes)
        self.to_values = self._matrix(1)

    def _matrix(self, order: int) -> Any:
        """From the partial products to the values of players or pairs, by output."""
        n_outputs = self.slopes.shape[1]
        shape = self.n_players**order * n_outputs, len(self.parts)
        matrix = sparse.csr_array(shape)
        for which, players, parts in self.groups:
            worths = self.means[parts[::-1], None] * self.slopes[which]
            for chosen, weights in coalition_weights(players.shape[1], order):
                place = np.ravel_multi_index(players.T[list(chosen)], [self.n_players] * order)
                at = place[:, None] * n_outputs + np.arange(n_outputs), parts[..., None]
                entries = (weights[:, None, None] * worths).ravel()
                matrix += sparse.csr_array(
                    (entries, tuple(each.ravel() for each in np.broadcast_arrays(*at))), shape
                )
        return matrix

    @cached_property
    def to_pairs(self) -> Any:
        return self._matrix(2)

    def values(self, cells: Array) -> Array:
        values = self.to_values @ _products(cells, self.parts)
        return np.ascontiguousarray(values.T).reshape(len(cells), self.n_players, -1)

    def pairs(self, cells: Array) -> Array:
        pairs = self.to_pairs @ _products(cells, self.parts)
        return pairs.T.reshape(len(cells), self.n_players, self.n_players, -1)

    def sizes(self, cells: Array) -> Array:
        return self.monomials.sizes(cells) + self.usual_size


def _distinct(parts: Array) -> tuple[Array, Array]:
    """The distinct products among these, and the place of each one there."""
    parts, places = np.sort(parts, axis=1), np.zeros(len(parts), dtype=np.intp)
    for column in parts.T:  # several times as fast as unique rows
        keys = places * (parts.max() + 2) + column
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return parts[first], places


class Expansion(Protocol):
    """A polynomial as it was read from a model."""

    @property
    def rounding(self) -> float: ...

    def sizes(self, cells: Array) -> Array: ...

    def about(self, centre: Array) -> tuple[Array, list[Any]]:
        """The slopes ``l``, ``(n_columns, n_outputs)``, and each output's symmetric ``A``, dense
        or sparse, in ``constant + u.l + u'Au`` with ``u = x - centre``."""


class QuadraticForm(MomentForm):
    """About the references' mean, column i earns ``u_i (l + Au)_i`` less the mean of that."""

    def __init__(self, expansion: Expansion, *common: Any) -> None:
        super().__init__(*common)
        self.expansion, self.rounding = expansion, expansion.rounding
        first = self.columns(self.references.take(slice(1)))[0]  # so that a constant earns 0
        self.centre = first + self.mean(lambda cells: cells - first)
        self.slopes, self.forms = expansion.about(self.centre)
        d = len(self.centre)
        self.by_player = sparse.csr_array(
            (np.ones(d), (self.player_of, np.arange(d))), (self.n_players, d)
        )
        reach: Any = sum(self.by_player @ abs(form) @ self.by_player.T for form in self.forms)
        ends = reach.nonzero()
        self.is_additive = bool((ends[0] == ends[1]).all())
        self.players = np.union1d(ends[0], self.player_of[self.slopes.any(axis=1)])
        self.rows_abreast = max(64, _CACHED_CELLS // d)
        self._prepare()
        # A value changes sign when row and reference swap, so the references' own have mean 0.
        self.mean_shares = self.mean(lambda cells: in_blocks(self.shares, cells, self.rows_abreast))
        self.usual_size = expansion.sizes(self.centre[None]) + np.abs(self.mean_shares).sum(axis=0)

    def _prepare(self) -> None:
        """For a subclass, once the centre is known."""

    def deviations(self, cells: Array) -> Array:
        """``(n_columns, n_rows)``."""
        return np.subtract(cells.T, self.centre[:, None], order="C")

    def shares(self, cells: Array) -> Array:
        """The values, up to a constant."""
        u = self.deviations(cells)
        shares = np.empty((len(cells), self.n_players, len(self.forms)))
        for k, form in enumerate(self.forms):
            earned = form @ u
            earned += self.slopes[:, k, None]
            earned *= u
            shares[..., k] = (self.by_player @ earned).T
        return shares

    def values(self, cells: Array) -> Array:
        shares = in_blocks(self.shares, cells, self.rows_abreast)
        shares -= self.mean_shares
        return shares

    @cached_property
    def covariance(self) -> Array:
        deviations = ((weights, self.deviations(cells)) for weights, cells in self.blocks())
        return np.sum([(weights * u) @ u.T for weights, u in deviations], axis=0)

    def pairs(self, cells: Array) -> Array:
        u = self.deviations(cells)
        pairs = np.zeros((self.n_players, self.n_players, len(self.forms), len(cells)))
        for i, player in enumerate(self.player_of):
            moments = u[i] * u + self.covariance[i, :, None]
            for k, form in enumerate(self.forms):
                pairs[player, :, k] += self.by_player @ (dense(form[[i]]).T * moments)
        return pairs.transpose(3, 0, 1, 2)

    def sizes(self, cells: Array) -> Array:
        return self.expansion.sizes(cells) + self.usual_size

    def walker(self, references: Table, players: Array) -> Walker | None:
        if self.is_additive:
            return super().walker(references, players)
        return partial(self._walks, self.deviations(self.columns(references)).T, players)

    def _walks(self, theirs: Array, players: Array, rows: Table) -> Walks:
        """A column's change meets twice those of the players before it, and once its own."""
        ours, forms = self.deviations(self.columns(rows)), list(map(dense, self.forms))
        to_players = (players[:, None] == self.player_of).astype(np.float64)
        place = to_players.argmax(axis=0)

        def walk(references: Array, orders: Array, out: Array) -> None:
            turns = np.argsort(orders, axis=1).astype(np.int16)[:, place]
            for some in row_blocks(len(orders), max(1, _CACHED_CELLS // len(place) ** 2)):
                start, turn = theirs[references[some]], turns[some]
                changes, times = (
                    ours - start[..., None],
                    np.sign(turn[..., None] - turn[:, None]) + 1,
                )
                for k, form in enumerate(forms):
                    earned = (form * times) @ changes
                    earned += (self.slopes[:, k] + 2 * start @ form)[..., None]
                    earned *= changes
                    out[some, :, k] += to_players @ earned

        return walk
