"""L-Shapley and C-Shapley (Chen et al., 2019), for players on a graph.

L-Shapley and C-Shapley: marginal contributions within a player's neighbourhood on a graph.

Both are fixed weighted sums of ``v(U) - v(U - {i})``. Neighbourhoods of one shape share a
*pattern* of sets and weights, and a coalition that several players need is evaluated once.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import isqrt, prod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import beta

from skshapley.games.game import Estimate, Game
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option


def read_graph(graph: Any, n_players: int) -> sparse.csr_array:
    """A symmetric boolean adjacency matrix from a name, a grid's shape or a matrix."""
    if isinstance(graph, str):
        check_option(graph, "graph", ("chain", "ring", "grid"))
        if graph == "grid":
            return _grid((isqrt(n_players),) * 2, n_players)
        nodes = np.arange(n_players if graph == "ring" else n_players - 1)
        return _from_edges(nodes, (nodes + 1) % n_players, n_players)
    if sparse.issparse(graph):
        return _from_matrix(graph, n_players)
    try:
        cells = np.asarray(graph, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(
            f"graph is a {type(graph).__name__} that is not a matrix of numbers. Pass 'chain', "
            "'ring', the shape of a grid, or a dense or sparse adjacency matrix."
        ) from None
    if cells.ndim == 1:
        return _grid(tuple(check_count(side, "Each side of graph") for side in graph), n_players)
    return _from_matrix(cells, n_players)


def links_of(graph: sparse.csr_array) -> list[list[int]]:
    """The neighbours of each node."""
    return [row.tolist() for row in np.split(graph.indices, graph.indptr[1:-1])]


def neighbourhood(links: list[list[int]], centre: int, order: int) -> list[int]:
    """The nodes within ``order`` edges of ``centre``, nearest first, starting with itself."""
    reached, frontier = {centre: None}, [centre]
    for _ in range(order):
        found = {n: None for node in frontier for n in links[node] if n not in reached}
        if not found:
            break
        reached |= found
        frontier = list(found)
    return list(reached)


def _grid(shape: tuple[int, ...], n_players: int) -> sparse.csr_array:
    if not shape or prod(shape) != n_players:
        raise ValueError(
            f"graph is a grid of shape {shape}, but there are {n_players} features. Pass a shape "
            "such as (height, width) whose product is the number of features or groups."
        )
    nodes = np.arange(n_players).reshape(shape)
    axes = [np.moveaxis(nodes, axis, 0) for axis in range(len(shape))]
    starts = np.concatenate([along[:-1].ravel() for along in axes])
    ends = np.concatenate([along[1:].ravel() for along in axes])
    return _from_edges(starts, ends, n_players)


def _from_matrix(matrix: Any, n_players: int) -> sparse.csr_array:
    if matrix.shape != (n_players, n_players):
        raise ValueError(
            f"graph has shape {matrix.shape}, but there are {n_players} features. An adjacency "
            "matrix needs one row and one column per feature or group."
        )
    matrix = sparse.csr_array(matrix, copy=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError("graph holds missing or infinite values. Use 0 where there is no edge.")
    edges = matrix != 0
    one_way = (edges > edges.T).nonzero()
    if len(one_way[0]):
        raise ValueError(
            f"graph is not symmetric: it has an edge from {one_way[0][0]} to {one_way[1][0]} and "
            "none back. Neighbourhoods need an undirected graph; pass graph + graph.T."
        )
    starts, ends = edges.nonzero()
    return _from_edges(starts, ends, n_players)


def _from_edges(starts: Any, ends: Any, n_players: int) -> sparse.csr_array:
    starts, ends = starts[starts != ends], ends[starts != ends]
    both_ways = np.r_[starts, ends], np.r_[ends, starts]
    return sparse.csr_array((np.ones(2 * len(starts), bool), both_ways), (n_players, n_players))


# The limit is on coalitions times the size of their neighbourhood, summed over the players.
MAX_CELLS = 1 << 25
_CELLS_PER_PLAYER = 256  # allowed whatever the number of players, so that long chains are too
_MAX_CONNECTED_SETS = 1 << 17
_MASK_CELLS_PER_CALL = 1 << 22


class Pattern(NamedTuple):
    """The terms of the players whose neighbourhoods have one shape."""

    sets: Array  # (n_terms, n_nodes) boolean; node 0 is the player, and is in every set
    weights: Array  # (n_terms,)
    nodes: list[list[int]]  # (n_players_alike, n_nodes)


def local_patterns(graph: sparse.csr_array, order: int) -> list[Pattern]:
    """Every subset of each neighbourhood, with its Shapley weight there."""

    def terms(size: int, most: int) -> tuple[Array, Array] | None:
        if 1 << (size - 1) > most:
            return None
        sets = _unpack(range(1, 1 << size, 2), size)
        members = sets.sum(axis=1)
        return sets, beta(members, size - members + 1)

    return _patterns(graph, order, lambda nodes, links: len(nodes), terms)


def connected_patterns(graph: sparse.csr_array, order: int, *, published: bool) -> list[Pattern]:
    """The connected subsets of each neighbourhood.

    A set's weight is the chance that a random order puts the rest of it before the player, and
    the nodes on its boundary after. The published weights take that boundary to be two nodes.
    """

    def shape(nodes: list[int], links: list[list[int]]) -> tuple[int, ...]:
        bit = {node: 1 << place for place, node in enumerate(nodes)}
        return tuple(sum(bit.get(other, 0) for other in links[node]) for node in nodes)

    def terms(adjacent: tuple[int, ...], most: int) -> tuple[Array, Array] | None:
        found = _connected_sets(adjacent, min(most, _MAX_CONNECTED_SETS))
        if found is None:
            return None
        sets = _unpack(found, len(adjacent))
        boundary = 2 if published else np.array(list(found.values()))
        return sets, beta(sets.sum(axis=1), boundary + 1)

    return _patterns(graph, order, shape, terms)


def _patterns(
    graph: sparse.csr_array,
    order: int,
    shape_of: Callable[[list[int], list[list[int]]], Hashable],
    terms_of: Callable[..., tuple[Array, Array] | None],
) -> list[Pattern]:
    links = links_of(graph)
    room = max(MAX_CELLS, _CELLS_PER_PLAYER * len(links))
    patterns: dict[Hashable, Pattern] = {}
    for player in range(len(links)):
        nodes = neighbourhood(links, player, order)
        most = room // (2 * len(nodes))  # a term takes two coalitions
        if most < len(nodes):  # there are at least as many terms as nodes
            raise _too_large(order, player, len(nodes))
        shape = shape_of(nodes, links)
        if shape not in patterns:
            terms = terms_of(shape, most)
            if terms is None:
                raise _too_large(order, player, len(nodes))
            patterns[shape] = Pattern(*terms, [])
        patterns[shape].nodes.append(nodes)
        room -= 2 * patterns[shape].sets.size
        if room < 0:
            raise _too_large(order, player, len(nodes))
    return list(patterns.values())


def _too_large(order: int, player: int, size: int) -> ValueError:
    return ValueError(
        f"The neighbourhoods of order={order} are too large to enumerate: that of feature {player} "
        f"holds {size} features, and with it the coalitions pass the limit. Lower order, use a "
        "sparser graph, merge columns with feature_groups, or use KernelShapley."
    )


def _connected_sets(adjacent: tuple[int, ...], most: int) -> dict[int, int] | None:
    """Each connected set around node 0, as bits, and the size of its boundary; None if too many."""
    found: dict[int, int] = {}
    stack = [(1, adjacent[0], 0)]  # members, nodes next to them, nodes decided against
    while stack:
        members, touched, refused = stack.pop()
        undecided = touched & ~members & ~refused
        if undecided:
            node = undecided.bit_length() - 1
            stack.append((members | 1 << node, touched | adjacent[node], refused))
            stack.append((members, touched, refused | 1 << node))
        else:
            found[members] = refused.bit_count()
            if len(found) > most:
                return None
    return found


def _unpack(numbers: range | dict[int, int], size: int) -> Array:
    width = -(-size // 8)
    packed = np.frombuffer(b"".join(n.to_bytes(width, "little") for n in numbers), np.uint8)
    return np.unpackbits(packed.reshape(-1, width), axis=1, count=size, bitorder="little") > 0


@dataclass(frozen=True)
class NeighbourhoodSolver:
    """Adds up the terms of some patterns. Build one with :meth:`of`."""

    listed: sparse.csr_array  # (n_coalitions, n_players) the members, or else the absentees
    lists_absent: bool
    terms: Array  # (2, n_terms) the coalition with the player, and the one without
    weights: sparse.csr_array  # (n_players, n_terms)

    @classmethod
    def of(cls, patterns: list[Pattern], *, outside_present: bool) -> Self:
        """Lay the patterns over the players, and merge repeated coalitions."""
        n_players = sum(len(pattern.nodes) for pattern in patterns)
        sides = [
            _placed(pattern, n_players, with_player, outside_present)
            for with_player in (True, False)
            for pattern in patterns
        ]
        listed = sparse.vstack(sides, format="csr")
        # Sums of random 128-bit keys tell sets apart, in far less memory than the sets take.
        keys = np.random.default_rng(0).integers(2**64, size=(n_players, 2), dtype=np.uint64)
        sums = np.ascontiguousarray(listed @ keys).view("V16").ravel()
        _, first, place = np.unique(sums, return_index=True, return_inverse=True)
        players = np.concatenate(
            [np.repeat(np.array(p.nodes)[:, 0], len(p.sets)) for p in patterns]
        )
        shares = np.concatenate([np.tile(p.weights, len(p.nodes)) for p in patterns])
        weights = sparse.csr_array((shares, (players, np.arange(len(players)))))
        return cls(listed[first], outside_present, place.reshape(2, -1), weights)

    def __call__(self, game: Game) -> Estimate:
        table = _coalition_values(game, self.listed, self.lists_absent).transpose(1, 0, 2)
        gains = (table[self.terms[0]] - table[self.terms[1]]).reshape(self.terms.shape[1], -1)
        values = (self.weights @ gains).reshape(game.n_players, game.n_games, game.n_outputs)
        return Estimate(np.where(game.active[..., None], values.transpose(1, 0, 2), 0.0), None)


def _placed(
    pattern: Pattern, n_players: int, with_player: bool, absentees: bool
) -> sparse.csr_array:
    sets = pattern.sets.copy()
    sets[:, 0] = with_player
    sets ^= absentees
    columns = np.array(pattern.nodes, dtype=np.int32)[:, np.nonzero(sets)[1]].ravel()
    ends = np.r_[0, np.tile(sets.sum(axis=1), len(pattern.nodes)).cumsum()].astype(np.int32)
    return sparse.csr_array(
        (np.ones(len(columns), bool), columns, ends), (len(ends) - 1, n_players)
    )


def _coalition_values(game: Game, listed: sparse.csr_array, lists_absent: bool) -> Array:
    """The values ``(n_games, m, n_outputs)`` of coalitions held as sparse rows."""
    counts = np.diff(listed.indptr)
    sizes = game.n_players - counts if lists_absent else counts
    table = np.where((sizes == 0)[:, None], game.base[:, None], game.full[:, None])
    between = np.flatnonzero((sizes > 0) & (sizes < game.n_players))
    step = max(1, _MASK_CELLS_PER_CALL // game.n_players)
    for start in range(0, len(between), step):
        some = between[start : start + step]
        table[:, some] = game.value(listed[some].toarray() ^ lists_absent)
    return table
