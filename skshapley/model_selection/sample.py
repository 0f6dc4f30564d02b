"""Rows with all that belongs to them, and the cuts that respect their groups and their order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from skshapley.tables import Table
from skshapley.utils.typing import Array

_VALIDATION_SHARE = 0.2


class Split(NamedTuple):
    """Positions of the rows to learn from, and of the rows held out."""

    train: Array
    test: Array


@dataclass(frozen=True)
class Sample:
    """Rows, with everything that is cut along with them."""

    table: Table
    y: Array | None
    weights: Array | None = None
    groups: Array | None = None
    queries: Array | None = None  # of a ranker
    origin: Array | None = None  # each row's position in X; a bootstrap sample repeats some
    in_time_order: bool = False
    offset: Array | None = None  # of the raw score

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Array) -> Self:
        names = ("y", "weights", "groups", "queries", "offset")
        parts = {name: own[rows] for name in names if (own := getattr(self, name)) is not None}
        origin = rows if self.origin is None else self.origin[rows]
        return replace(self, table=self.table.take(rows), origin=origin, **parts)

    def ordered_as(self, splits: Sequence[Split]) -> Self:
        """Note that the rows are in time order, if every split trains only on earlier ones."""
        forward = all(len(test) and train.max() < test.min() for train, test in splits)
        return replace(self, in_time_order=forward)

    def units(self) -> Array:
        """A number from 0 for each row, shared by rows that no cut should part."""
        for labels in (self.groups, self.queries, self.origin):
            if labels is not None:
                return pd.factorize(labels.ravel())[0]
        return np.arange(len(self))


def members_of(labels: Array) -> list[Array]:
    """The positions of each distinct label, in order of first appearance."""
    codes = pd.factorize(labels.ravel())[0]
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def forward_splits(sample: Sample, n_splits: int) -> list[Split]:
    """Splits that each test the next stretch of rows, as ``TimeSeriesSplit`` does."""
    rows = np.arange(len(sample))
    cuts = _cuts_in_time(sample, np.arange(1, n_splits + 1) / (n_splits + 1))
    return [Split(rows[:a], rows[a:b]) for a, b in zip(cuts, [*cuts[1:], None], strict=True)]


def _cuts_in_time(sample: Sample, shares: Array) -> Array:
    """Cut near these shares of the rows: between units, unless they all overlap in time."""
    units, n_rows = sample.units(), len(sample)
    last = np.zeros(units.max() + 1, dtype=np.intp)
    np.maximum.at(last, units, np.arange(n_rows))
    gaps = 1 + np.flatnonzero(np.maximum.accumulate(last[units]) == np.arange(n_rows))[:-1]
    wanted = np.clip(np.rint(shares * n_rows).astype(np.intp), 1, n_rows - 1)
    if not len(gaps):
        return np.unique(wanted)
    nearest = gaps[np.abs(gaps[:, None] - wanted).argmin(axis=0)]
    return np.unique(np.where(np.abs(nearest - wanted) <= n_rows / 3, nearest, wanted))


def validation_split(sample: Sample, *, stratified: bool) -> Split:
    """Hold out a fifth for early stopping: the latest rows, or else random whole units."""
    units, rows = sample.units(), np.arange(len(sample))
    classes = members_of(sample.y) if stratified and sample.y is not None else [rows]
    if sample.in_time_order:
        held = rows >= _cuts_in_time(sample, np.array([1 - _VALIDATION_SHARE]))[0]
    else:
        # Every fifth unit of a list that is shuffled, and then sorted by class.
        class_of_unit = np.zeros(units.max() + 1, dtype=np.intp)
        for number, members in enumerate(classes):
            class_of_unit[units[members]] = number
        shuffled = np.random.default_rng(0).permutation(len(class_of_unit))
        listed = shuffled[np.argsort(class_of_unit[shuffled], kind="stable")]
        held = np.isin(units, listed[:: round(1 / _VALIDATION_SHARE)])
    for members in classes:
        if held[members].all():  # the model must get to know every class
            held[units == units[members[0]]] = False
    if not held.any():
        raise ValueError(
            f"The model stops early, but a training fold of {len(sample)} rows in "
            f"{units.max() + 1} groups cannot spare a validation part. Use more rows or groups, "
            "or turn early stopping off."
        )
    return Split(rows[~held], rows[held])
