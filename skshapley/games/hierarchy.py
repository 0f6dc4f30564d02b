"""Trees whose leaves are the players, and LS-Tree.

Trees whose leaves are the players, and LS-Tree: least squares over the nodes of one.

Each node's gain ``v(S) - v(none)`` is a noisy reading of the sum of its leaves' values. One pass
up the tree pools the readings below each node, and one pass down shares out what its ancestors
add. That is the least-squares fit in ``O(d)``, with no matrix to invert.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.games.game import Estimate, Game
from skshapley.tables import Players, Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


class FeatureLookup(NamedTuple):
    """The players' names, and everything that stands for one of them."""

    names: Sequence[str]
    players: dict[Any, int]
    groups: dict[Any, str]  # the group of each column that cannot be named alone
    by_position: bool = True

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        """Players go by name or position."""
        return cls(names, {key: j for j, name in enumerate(names) for key in (j, name)}, {})

    @classmethod
    def of_columns(cls, table: Table, players: Players) -> Self:
        """Columns go by label or, where no label is an integer, by position; groups by name."""
        labels, names = table.labels or table.names, players.names
        by_position = not any(isinstance(label, Integral) for label in labels)
        lookup = cls(names, {name: player for player, name in enumerate(names)}, {}, by_position)
        for j, (label, player) in enumerate(zip(labels, players.of_column.tolist(), strict=True)):
            for key in (label, j) if by_position else (label,):
                if len(players.columns[player]) > 1:
                    lookup.groups[key] = names[player]
                else:
                    lookup.players.setdefault(key, player)
        return lookup

    def members(self, node: Any) -> list[Any] | None:
        """What a list, dict or other collection holds; None for anything else."""
        with suppress(TypeError):
            if isinstance(node, tuple) and _is_flat(node) and node in self.players:
                return None  # the label of a column, in a frame with several levels of them
        if isinstance(node, Mapping):
            return list(node.values())
        if isinstance(node, Set):  # whose own order differs between runs
            return sorted(node, key=repr)
        return list(node) if np.iterable(node) and not isinstance(node, str | bytes) else None

    def find(self, leaf: Any, parameter: str, noun: str = "leaf") -> int:
        """The player that this stands for."""
        with suppress(TypeError):  # it cannot be hashed
            if not isinstance(leaf, bool | np.bool_ | float | np.floating):
                if leaf in self.players:
                    return self.players[leaf]
                if leaf in self.groups:
                    raise ValueError(
                        f"{parameter} names the column {leaf!r}, which feature_groups merged "
                        f"with others. Name its group, {self.groups[leaf]!r}, instead."
                    )
        positions = "positions from 0, or " if self.by_position else ""
        raise ValueError(
            f"{parameter} has the {noun} {leaf!r}, which is not a feature. "
            f"Use {positions}these names: {listing(self.names)}."
        )


def _is_flat(node: tuple[Any, ...]) -> bool:
    """Hashing a nested tuple would visit the whole subtree."""
    return not any(isinstance(each, Iterable) and not isinstance(each, str) for each in node)


_MASK_CELLS_PER_CALL = 1 << 22


def read_tree(tree: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the players in leaf order, and each distinct node as a span ``(start, stop)`` of them.

    Parents come before their children. ``None`` halves the players again and again.
    """
    tree = _halves(0, len(names)) if tree is None else tree
    leaves, spans = _walk(tree, FeatureLookup.of(names), "tree")
    if len(leaves) < len(names):
        missing = listing(name for j, name in enumerate(names) if j not in leaves)
        raise ValueError(f"tree has no leaf for {missing}. Put each feature in exactly one leaf.")
    return np.array(list(leaves)), distinct_spans(np.array(spans))


def read_hierarchy(hierarchy: Any, lookup: FeatureLookup) -> tuple[Array, Array]:
    """As :func:`read_tree`, but the players that are left out hang from the root."""
    d = len(lookup.names)
    tree = hierarchy if _is_linkage(hierarchy) else lookup.members(hierarchy)
    if tree is None:
        raise ValueError(
            "hierarchy must be nested lists or dicts of features, a linkage matrix or, for an "
            f"explainer, 'correlation'; got {hierarchy!r}."
        )
    leaves, spans = _walk(tree, lookup, "hierarchy") if len(tree) else ({}, [])
    left_out = [player for player in range(d) if player not in leaves]
    spans[-1:] = [(0, d), *((place, place + 1) for place in range(d))]
    return np.array([*leaves, *left_out]), distinct_spans(np.array(spans))


def distinct_spans(spans: Array) -> Array:
    """Those that are not empty, once each, with parents before their children."""
    spans = spans[spans[:, 0] < spans[:, 1]]
    return np.unique(spans * [1, -1], axis=0) * [1, -1]


def as_nested_lists(leaves: Array, spans: Array, names: Sequence[str]) -> list[Any]:
    """The tree in the form that a user writes."""
    nodes: list[Any] = [names[leaves[start]] if stop - start == 1 else [] for start, stop in spans]
    for node, parent in zip(nodes[1:], parents_of(spans)[1:], strict=True):
        nodes[parent].append(node)
    return nodes[0] if len(nodes) > 1 else nodes


def _walk(tree: Any, lookup: FeatureLookup, parameter: str) -> tuple[dict[int, None], list[Any]]:
    """The leaves in order, and the spans of the nodes, the root's last."""
    if _is_linkage(tree):
        tree, lookup = (
            _from_linkage(tree, len(lookup.names), parameter),
            FeatureLookup.of(lookup.names),
        )
    leaves: dict[int, None] = {}
    spans, entered = [], {}
    stack: list[tuple[Any, int | None]] = [(tree, None)]
    while stack:  # not recursive, because a tree can be as deep as it is wide
        node, start = stack.pop()
        if start is not None:
            spans.append((start, len(leaves)))
        elif (children := lookup.members(node)) is not None:
            if not children or id(node) in entered:
                raise ValueError(
                    f"{parameter} has a branch that is empty or appears more than once. "
                    "Put each feature in exactly one leaf."
                )
            entered[id(node)] = node  # held, so that no other node can get its id
            stack += [(node, len(leaves)), *((child, None) for child in reversed(children))]
        else:
            player = lookup.find(node, parameter)
            if player in leaves:
                raise ValueError(
                    f"{parameter} has the feature {node!r} more than once. "
                    "Put it in exactly one leaf."
                )
            spans.append((len(leaves), len(leaves) + 1))
            leaves[player] = None
    return leaves, spans


def _is_linkage(tree: Any) -> bool:
    return isinstance(tree, np.ndarray) and tree.ndim == 2 and tree.dtype.kind == "f"


def _halves(start: int, stop: int) -> Any:
    middle = (start + stop + 1) // 2
    return start if stop - start == 1 else (_halves(start, middle), _halves(middle, stop))


def _from_linkage(linkage: Array, n_players: int, parameter: str) -> Any:
    nodes: list[Any] = list(range(n_players))
    for merge in linkage:
        if len(merge) != 4 or not all(0 <= end < len(nodes) and end % 1 == 0 for end in merge[:2]):
            break
        nodes.append((nodes[int(merge[0])], nodes[int(merge[1])]))
    if not len(nodes) - n_players == len(linkage) == n_players - 1:
        raise ValueError(
            f"{parameter} is an array of shape {linkage.shape}, but not a SciPy linkage matrix of "
            f"{n_players} features. Cluster the columns, or pass nested lists."
        )
    return nodes[-1]


class TreeSolver:
    """The LS-Tree fit and interaction scores of the tree that :func:`read_tree` returned."""

    def __init__(self, leaves: Array, spans: Array) -> None:
        self.place, self.spans = np.argsort(leaves), spans
        self.is_leaf = spans[:, 1] - spans[:, 0] == 1
        self.parent = parents_of(spans)
        # Variance of a node's sum as its children tell it, and once its own reading is pooled in.
        self.below, self.pooled = np.zeros(len(spans)), np.ones(len(spans))
        # A change of 1 in a node's sum moves its leaves' values by this Euclidean length.
        self.lengths = np.ones(len(spans))
        squares = np.zeros(len(spans))
        for node in reversed(range(len(spans))):
            if not self.is_leaf[node]:
                self.pooled[node] = self.below[node] / (self.below[node] + 1)
                self.lengths[node] = np.sqrt(squares[node]) / self.below[node]
            if node:
                self.below[self.parent[node]] += self.pooled[node]
                squares[self.parent[node]] += (self.pooled[node] * self.lengths[node]) ** 2

    def __call__(self, game: Game) -> Estimate:
        sums, from_children = self._upward(game)
        for node in range(1, len(self.spans)):
            parent = self.parent[node]
            share = self.pooled[node] / self.below[parent]
            sums[node] += share * (sums[parent] - from_children[parent])
        return Estimate(sums[self.is_leaf][self.place].transpose(1, 0, 2), None)

    def signed_scores(self, game: Game) -> Estimate:
        """Per node, what it adds to the total of the fit that leaves out its ancestors."""
        sums, from_children = self._upward(game)
        return Estimate((sums - from_children).transpose(1, 0, 2), None)

    def _upward(self, game: Game) -> tuple[Array, Array]:
        """Each node's sum as fitted to its subtree, with and without the node's own reading."""
        sums = np.empty((len(self.spans), game.n_games, game.n_outputs))
        sums[0] = game.full
        step = max(1, _MASK_CELLS_PER_CALL // game.n_players)
        for first in range(1, len(sums), step):
            starts, stops = self.spans[first : first + step].T[..., None]
            masks = (starts <= self.place) & (self.place < stops)
            sums[first : first + step] = game.value(masks).transpose(1, 0, 2)
        sums -= game.base
        from_children = np.zeros_like(sums)
        for node in reversed(range(len(sums))):
            sums[node] = from_children[node] + self.pooled[node] * (
                sums[node] - from_children[node]
            )
            if node:
                from_children[self.parent[node]] += sums[node]
        return sums, from_children


def parents_of(spans: Array) -> Array:
    """The number of each node's parent; the root is its own."""
    parents, path = np.zeros(len(spans), dtype=np.intp), [0]
    for node in range(1, len(spans)):
        while spans[path[-1], 1] < spans[node, 1]:
            path.pop()
        parents[node] = path[-1]
        path.append(node)
    return parents
