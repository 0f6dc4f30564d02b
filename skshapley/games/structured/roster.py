"""How a user refers to players inside a tree or a list of tiers."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.tables import Players, Table
from skshapley.utils.validation import listing


class Roster(NamedTuple):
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
        roster = cls(names, {name: player for player, name in enumerate(names)}, {}, by_position)
        for j, (label, player) in enumerate(zip(labels, players.of_column.tolist(), strict=True)):
            for key in (label, j) if by_position else (label,):
                if len(players.columns[player]) > 1:
                    roster.groups[key] = names[player]
                else:
                    roster.players.setdefault(key, player)
        return roster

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
