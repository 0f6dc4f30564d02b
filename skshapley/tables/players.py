"""Which columns play together."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse

from skshapley.tables.base import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


@dataclass(frozen=True)
class Players:
    """The players of a game: each is one column or a named group, in order of first column."""

    names: list[str]
    of_column: Array  # (n_columns,) the player of each column

    @classmethod
    def from_groups(cls, table: Table, groups: Any, shape: tuple[int, ...] | None = None) -> Self:
        """Read ``feature_groups``; columns in no group play alone. ``shape`` is that of a row."""
        if shape and isinstance(groups, Integral) and not isinstance(groups, bool):
            return cls._along(int(groups), shape)
        group_of = _group_of_column(table, groups) if groups is not None else {}
        numbers: dict[tuple[bool, Any], int] = {}
        of_column = [
            numbers.setdefault((j in group_of, group_of.get(j, j)), len(numbers))
            for j in range(table.n_columns)
        ]
        column_names = list(map(_cell_name, np.ndindex(shape))) if shape else table.names
        names = [str(key) if grouped else column_names[key] for grouped, key in numbers]
        check_distinct(names)
        return cls(names, np.array(of_column))

    @classmethod
    def _along(cls, axis: int, shape: tuple[int, ...]) -> Self:
        if axis == 0 or abs(axis) > len(shape):
            raise ValueError(
                f"feature_groups={axis} is no axis of a row. Axis 0 of X counts the rows, so use "
                f"one from 1 to {len(shape)}."
            )
        own = (axis - (axis > 0)) % len(shape)
        places = ([i if k == own else ":" for k in range(len(shape))] for i in range(shape[own]))
        return cls(list(map(_cell_name, places)), np.indices(shape)[own].ravel())

    def __len__(self) -> int:
        return len(self.names)

    @property
    def has_groups(self) -> bool:
        return len(self) < len(self.of_column)

    @cached_property
    def columns(self) -> list[list[int]]:
        """The column positions of each player."""
        members: list[list[int]] = [[] for _ in self.names]
        for column, player in enumerate(self.of_column):
            members[player].append(column)
        return members

    def column_masks(self, masks: Array) -> Array:
        """Widen masks over players, on the last axis, to masks over columns."""
        return masks.take(self.of_column, axis=-1) if self.has_groups else masks

    def sum_columns(self, per_column: Any) -> Any:
        """Add up the columns of a dense or sparse matrix by player."""
        if not self.has_groups:
            return per_column
        n_columns = len(self.of_column)
        members = sparse.csr_array((np.ones(n_columns), (np.arange(n_columns), self.of_column)))
        return per_column @ members


def _cell_name(place: Iterable[Any]) -> str:
    return f"x[{', '.join(map(str, place))}]"


def check_distinct(names: Iterable[str]) -> None:
    """Raise if two features or outputs would get the same name."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"Feature names collide: {listing(repeated)} would each name more than one output "
            "column. Rename the columns or groups."
        )


def output_feature_names(features: Sequence[str], outputs: Sequence[Any] | None) -> list[str]:
    """Name the columns of flattened values: ``{feature}_{output}``, feature-major."""
    if outputs is None:
        return list(features)
    names = [f"{feature}_{output}" for feature in features for output in outputs]
    check_distinct(names)
    return names


def _group_of_column(table: Table, groups: Mapping[Any, Any]) -> dict[int, Any]:
    if not isinstance(groups, Mapping):
        raise ValueError(
            "feature_groups must be a dict of {name: [columns]}, or an axis where rows have "
            f"several; got {groups!r}."
        )
    positions = {label: j for j, label in enumerate(table.labels or table.names)}
    by_position = not any(isinstance(label, Integral) for label in positions)
    group_of: dict[int, Any] = {}
    for name, members in groups.items():
        if isinstance(members, str) or not isinstance(members, Iterable) or not list(members):
            raise ValueError(
                f"feature_groups[{name!r}] must be a non-empty list of columns; got {members!r}."
            )
        for member in members:
            j = _position(member, positions, by_position, name)
            if group_of.setdefault(j, name) != name:
                raise ValueError(
                    f"Column {member!r} is in the groups {group_of[j]!r} and {name!r}. "
                    "Put each column in at most one group of feature_groups."
                )
    return group_of


def _position(member: Any, positions: dict[Any, int], by_position: bool, group: Any) -> int:
    """Find a column by label or, where no label is an integer, by position."""
    if not isinstance(member, bool | np.bool_):
        if member in positions:
            return positions[member]
        if by_position and isinstance(member, Integral) and 0 <= int(member) < len(positions):
            return int(member)
    raise ValueError(
        f"feature_groups[{group!r}] names the column {member!r}, which X does not have. "
        f"Use column positions or these labels: {listing(positions)}."
    )
