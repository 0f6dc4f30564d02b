"""Graphs over players: reading them, and finding who is near whom."""

from math import isqrt, prod
from typing import Any

import numpy as np
from scipy import sparse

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
