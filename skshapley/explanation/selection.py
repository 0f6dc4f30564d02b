"""Choosing rows and features of an explanation, and merging features."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from skshapley.explanation.arrays import ERRORS, PER_ROW, arrays, columns_of, table_of
from skshapley.tables.players import check_distinct
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

E = TypeVar("E", bound="Explanation")

_LABELS = str, date, np.datetime64, pd.Period, timedelta  # of rows; integers are positions


def select(explanation: E, key: Any) -> E:
    """``explanation[key]``."""
    if not isinstance(key, tuple):
        if _is_names(key):
            return _take_features(explanation, _feature_positions(explanation, key))
        return _take_rows(explanation, _row_positions(explanation, key))
    if len(key) != 2:
        raise TypeError(
            f"An Explanation takes [rows, features], and got {len(key)} indices. "
            "Use for_output() for one output."
        )
    features = _feature_positions(explanation, key[1])
    return _take_features(_take_rows(explanation, _row_positions(explanation, key[0])), features)


def _is_names(key: Any, kinds: Any = str) -> bool:
    if isinstance(key, list | np.ndarray | pd.Index | pd.Series):
        return np.ndim(key) == 1 and len(key) > 0 and isinstance(next(iter(key)), kinds)
    return isinstance(key, kinds)


def _positions(key: Any, length: int, axis: str) -> Array:
    """Read a position, slice, list or mask, at a cost that follows the key and not the axis."""
    if isinstance(key, slice) or key is Ellipsis:
        return np.arange(*(slice(None) if key is Ellipsis else key).indices(length))
    chosen = np.atleast_1d(np.asarray(key))
    if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "iub"):
        raise IndexError(
            f"Choose {axis} with a position, a slice, a list of positions or a boolean mask; "
            f"got {key!r}."
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != length:
            raise IndexError(f"The mask has {len(chosen)} entries, for {length} {axis}.")
        return np.flatnonzero(chosen)
    chosen = chosen.astype(np.intp)
    outside = (chosen < -length) | (chosen >= length)
    if outside.any():
        raise IndexError(f"Position {listing(chosen[outside])} is not among the {length} {axis}.")
    return np.where(chosen < 0, chosen + length, chosen)


def _is_mask(key: Any) -> bool:
    return isinstance(key, pd.Series) and pd.api.types.infer_dtype(key) == "boolean"


def _row_positions(explanation: Explanation, key: Any) -> Array:
    if _is_mask(key):
        key = along_rows(explanation, key, "mask").astype("boolean").to_numpy(bool, na_value=False)
    elif isinstance(key, slice) and any(isinstance(end, _LABELS) for end in (key.start, key.stop)):
        key = explanation.index.slice_indexer(key.start, key.stop, key.step)
    elif _is_names(key, _LABELS):
        key = [row_position(explanation, label) for label in (key if np.ndim(key) else [key])]
    return _positions(key, len(explanation), "rows")


def row_position(explanation: Any, row: Any) -> int:
    """Find one row by position or, if it is not an integer, by its label."""
    n_rows = len(explanation)
    if isinstance(row, Integral):
        if not -n_rows <= int(row) < n_rows:
            raise ValueError(
                f"row must be a position among the {n_rows} explained rows; got {row!r}. "
                "For a label that is an integer, use explanation.index.get_loc(label)."
            )
        return int(row) % n_rows
    if isinstance(row, date) and isinstance(explanation.index, pd.DatetimeIndex):
        row = pd.Timestamp(row)
    found = np.empty(0, dtype=np.intp)
    if type(row) is date and isinstance(explanation.index, pd.DatetimeIndex):
        row = row.isoformat()  # which pandas takes for that day
    if pd.api.types.is_hashable(row) and row in explanation.index:
        found = np.atleast_1d(np.arange(n_rows)[explanation.index.get_loc(row)])
    if len(found) != 1:
        raise ValueError(
            f"{len(found) or 'No'} explained rows have the label {row!r}. Use a position, or a "
            f"label that occurs once in the index: {listing(explanation.index[:9])}."
        )
    return int(found[0])


def along_rows(explanation: Explanation, series: pd.Series, what: str) -> pd.Series:
    """A Series in the order of the explained rows: by label if those have labels."""
    index = explanation.index
    if series.index.equals(index):
        return series
    places = series.index.get_indexer(index) if series.index.is_unique else np.full(len(index), -1)
    if isinstance(explanation.data, pd.DataFrame) and explanation.positions is None:
        if (places >= 0).all():
            return series.iloc[places]
        problem = f"lacks or repeats the labels {listing(index[places < 0])} of the explained rows"
    elif len(series) == len(index) and (places < 0).any():
        return series
    else:  # shuffled positions could be labels or not
        problem = "cannot be matched with the explained rows, which have no labels"
    raise ValueError(
        f"The index of the {what} {problem}. Give it the explanation's index, or pass its "
        "to_numpy() to go by position."
    )


def _feature_positions(explanation: Explanation, key: Any) -> Array:
    names = explanation.feature_names
    if _is_mask(key):
        key = list(key.reindex(names, fill_value=False).astype(bool))
    if _is_names(key):
        wanted = [key] if isinstance(key, str) else list(key)
        places = {name: j for j, name in enumerate(names)}
        if unknown := [name for name in wanted if name not in places]:
            raise KeyError(
                f"This explanation has no feature {listing(unknown)}. Use one of {listing(names)}. "
                "A row's label goes first: explanation[label, :]."
            )
        key = [places[name] for name in wanted]
    positions = _positions(key, len(names), "features")
    if not len(positions) or len(set(positions.tolist())) < len(positions):
        raise ValueError(
            "Choose at least one feature, and each only once; got "
            f"[{listing(names[j] for j in positions)}]."
        )
    return positions


def _take_rows(explanation: E, rows: Array) -> E:
    e = explanation
    chosen = {name: array[rows] for name, array in arrays(e, (*PER_ROW, "positions")).items()}
    is_whole = len(rows) == len(e) and (rows == np.arange(len(e))).all()
    if e.positions is None and not is_whole and not isinstance(e.data, pd.DataFrame):
        chosen["positions"] = rows
    return replace(e, data=table_of(e.data).take(rows).native, **chosen)


def _take_features(explanation: E, kept: Array) -> E:
    e, names = explanation, explanation.feature_names
    if np.array_equal(kept, np.arange(len(names))):
        return replace(e)

    def block(array: Array) -> Array:
        return array[:, kept][:, :, kept] if e.has_interactions else array[:, kept]

    changes: dict[str, Any] = {
        name: block(array) for name, array in arrays(e, ("values", "std_errors")).items()
    }
    per_feature = arrays(e, ("omitted_interactions", "shapley_std_errors"))
    changes |= {name: array[:, kept] for name, array in per_feature.items()}
    dropped = np.setdiff1d(np.arange(len(names)), kept)
    if len(dropped):
        sums = {"omitted_values": e.without_interactions().values[:, dropped].sum(axis=1)}
        if e.has_interactions:
            sums["omitted_interactions"] = e.values[:, kept][:, :, dropped].sum(axis=2)
        earlier = arrays(e, ["omitted_values"]) | changes
        changes |= {name: total + earlier.get(name, 0) for name, total in sums.items()}
        changes["omitted_features"] = [*(e.omitted_features or []), *(names[j] for j in dropped)]
    changes |= _data_of(e, kept)
    return replace(e, feature_names=[names[j] for j in kept], **changes)


def _data_of(explanation: Explanation, features: Array) -> dict[str, Any]:
    """The ``data`` and ``feature_columns`` of some features."""
    table, every = table_of(explanation.data), columns_of(explanation)
    groups = [every[j] for j in features]
    columns = [int(j) for group in groups for j in group]
    if len(columns) == len(groups):
        return {"data": table.take_columns(columns).native, "feature_columns": None}
    if table.labels is None:  # the members of a group are known only by their positions
        return {"feature_columns": groups}
    place = {j: i for i, j in enumerate(dict.fromkeys(columns))}
    return {
        "data": table.take_columns(list(place)).native,
        "feature_columns": [[place[j] for j in group] for group in groups],
    }


def merge(explanation: E, groups: Mapping[Any, Any]) -> E:
    """Add up the values of each group's features, in the place of its first."""
    e, members = explanation, _members(explanation.feature_names, groups)
    order = np.concatenate(list(members.values()))
    starts = np.cumsum([0, *map(len, members.values())])[:-1]

    def add_up(array: Array) -> Array:
        for axis in range(1, 1 + array.ndim - e.base_values.ndim):
            array = np.add.reduceat(array.take(order, axis), starts, axis)
        return array

    summed = arrays(e, ("values", "omitted_interactions"))
    changes: dict[str, Any] = {name: add_up(array) for name, array in summed.items()}
    for name, errors in arrays(e, ERRORS).items():
        # The errors within a row are dependent, so a sum's is known only if one term has any.
        changes[name] = None if (add_up((errors > 0).astype(np.intp)) > 1).any() else add_up(errors)
    columns = columns_of(e)
    merged = [list(dict.fromkeys(c for j in js for c in columns[j])) for js in members.values()]
    return replace(e, feature_names=list(members), feature_columns=merged, **changes)


def _members(names: list[str], groups: Mapping[Any, Any]) -> dict[str, list[int]]:
    """The positions of the features behind each new one, those in no group included."""
    if not isinstance(groups, Mapping):
        raise ValueError(f"merge takes a dict of {{name: [features]}}; got {groups!r}.")
    places, found = {name: j for j, name in enumerate(names)}, []
    for name, given in groups.items():
        features = [given] if isinstance(given, str) or not isinstance(given, Iterable) else given
        positions = [_member(feature, places, name) for feature in features]
        if not positions:
            raise ValueError(f"The group {name!r} is empty. List the features to add up.")
        found.append((str(name), sorted(positions)))
    uses = Counter(j for _, positions in found for j in positions)
    if repeated := [names[j] for j, times in uses.items() if times > 1]:
        raise ValueError(
            f"{listing(repeated)} would be counted twice. Put each feature in at most one group."
        )
    found += [(name, [j]) for j, name in enumerate(names) if j not in uses]
    check_distinct(name for name, _ in found)
    return dict(sorted(found, key=lambda entry: entry[1][0]))


def _member(feature: Any, places: dict[str, int], group: Any) -> int:
    if str(feature) in places:
        return places[str(feature)]
    if isinstance(feature, Integral) and 0 <= int(feature) < len(places):
        return int(feature)
    raise ValueError(
        f"The group {group!r} names {feature!r}, which is no feature of this explanation. "
        f"Use positions or these names: {listing(places)}."
    )
