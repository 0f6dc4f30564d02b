"""CatBoost's binary format, as plain records.

CatBoost's binary format, as plain records. Its JSON export fails on a border of ``-inf``.

Field numbers are those of ``model.fbs``, ``features.fbs`` and ``ctr_data.fbs`` in CatBoost's
sources. A *counter* (CTR) is a statistic of the training rows that share a *key*, which is a hash
of one or more labels and of the outcomes of some splits.
"""

from dataclasses import dataclass
from functools import cached_property
from struct import unpack_from
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.utils.typing import Array


class Record:
    """A FlatBuffers table. Fields go by their number in the schema, and any may be absent."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data, self._start = data, _follow(data, pointer)
        index = self._start - unpack_from("<i", data, self._start)[0]
        n_fields = unpack_from("<H", data, index)[0] // 2 - 2
        self._offsets = unpack_from(f"<{n_fields}H", data, index + 4)

    def number(self, field: int, code: str = "i", default: float = 0) -> Any:
        """A scalar of a ``struct`` type. Writers leave out one that equals its default."""
        at = self._place(field)
        return unpack_from("<" + code, self._data, at)[0] if at else default

    def array(self, field: int, dtype: Any) -> Array:
        start, length = self._vector(field)
        return np.frombuffer(self._data, dtype, length, start)

    def text(self, field: int) -> str:
        return self.array(field, "u1").tobytes().decode(errors="replace")

    def record(self, field: int) -> Self:
        return type(self)(self._data, self._place(field))

    def records(self, field: int) -> list[Self]:
        start, length = self._vector(field)
        return [type(self)(self._data, start + 4 * i) for i in range(length)]

    def _place(self, field: int) -> int:
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return offset and self._start + offset

    def _vector(self, field: int) -> tuple[int, int]:
        if not (pointer := self._place(field)):
            return 0, 0
        at = _follow(self._data, pointer)
        return at + 4, unpack_from("<I", self._data, at)[0]


def _follow(data: bytes, pointer: int) -> int:
    return pointer + unpack_from("<I", data, pointer)[0]


NO_KEY = np.uint64(2**64 - 1)
_BUCKET = np.dtype([("key", "<u8"), ("row", "<u4")])
# Kinds of counter. The other, 0, counts the targets above a border.
_BUCKETS, _MEANS, _FREQUENCIES = 1, (2, 3), (4, 5)
_NAN_AS_TRUE = 2


class Feature(NamedTuple):
    position: int  # among all the model's columns
    name: str
    nan_is_high: bool = False


class Projection(NamedTuple):
    """What a key is made of, in this order. Features are numbered within their kind."""

    categories: tuple[int, ...]
    float_splits: tuple[tuple[int, float], ...]
    one_hot_splits: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Counts:
    """An open-addressed hash table, with the training counts of each key."""

    projection: Projection
    kind: int
    record: Record

    @cached_property
    def keys(self) -> Array:
        """``NO_KEY`` in an empty bucket. A search goes up from the key modulo the length."""
        return self._buckets["key"].astype(np.uint64)

    @property
    def _buckets(self) -> Array:
        return self.record.array(1, "u1").view(_BUCKET)

    def good_and_total(self, target: int) -> tuple[Array, Array]:
        """By bucket. An empty one gets the counts of a key that training never saw."""
        blob, used = self.record.array(2, "u1"), self.keys != NO_KEY
        rows = self._buckets["row"][used]
        good, total = np.zeros((2, len(used)), np.float32)
        if self.kind in _MEANS:
            good[used], total[used] = blob.view("<f4")[::2][rows], blob.view("<i4")[1::2][rows]
        elif self.kind in _FREQUENCIES:
            good[used], total[:] = blob.view("<i4")[rows], self.record.number(3)
        else:
            counts = blob.view("<i4").reshape(-1, self.record.number(4))[rows]
            chosen = slice(target, target + 1) if self.kind == _BUCKETS else slice(target + 1, None)
            good[used], total[used] = counts[:, chosen].sum(axis=1), counts.sum(axis=1)
        return good, total


@dataclass(frozen=True, eq=False)
class Counter:
    counts: Counts
    values: Array  # float32, by bucket
    borders: Array

    @property
    def combines(self) -> bool:
        """Whether the key is anything but a single label."""
        categories, *splits = self.counts.projection
        return len(categories) != 1 or any(splits)


class SavedSplit(NamedTuple):
    """True, and so to the right, if a number or a counter exceeds ``border`` or a hash is it."""

    kind: str  # "float", "one_hot" or "counter"
    feature: int  # among those of its kind
    border: float


class SavedModel:
    """The features, splits and trees of a model without text or embeddings."""

    def __init__(self, data: bytes) -> None:
        start, stop = _sized(data, 4)  # after the four letters that name the format
        trees = Record(data, start).record(1)
        floats, one_hots = trees.records(5), trees.records(6)
        self.floats = {f.number(1, default=-1): _float_feature(f) for f in floats}
        self.categories = {
            f.number(0, default=-1): Feature(f.number(1, default=-1), f.text(2))
            for f in trees.records(4)
        }
        self.counters = _counters(trees.records(7), data, stop)
        borders = [
            *(("float", f.number(1, default=-1), f.array(3, "<f4")) for f in floats),
            *(("one_hot", f.number(0, default=-1), f.array(1, "<i4")) for f in one_hots),
            *(("counter", i, counter.borders) for i, counter in enumerate(self.counters)),
        ]
        self.splits = [SavedSplit(kind, i, x) for kind, i, own in borders for x in own.tolist()]

        # Per level of a symmetric tree, or per node of another, a position in ``splits``.
        self.tree_splits = trees.array(1, "<i4").astype(np.int64)
        self.sizes = trees.array(2, "<i4").astype(np.int64)
        self.leaves = trees.array(8, "<f8").reshape(-1, max(1, trees.number(0)))
        self.leaf_weights = trees.array(9, "<f8")
        # Per node of trees that are not symmetric: the distance to each child, or 0 and a leaf.
        self.steps = trees.array(10, "<u4").view("<u2").reshape(-1, 2).astype(np.int64)
        self.node_leaves = trees.array(11, "<u4").astype(np.int64) // self.leaves.shape[1]


def _sized(data: bytes, at: int) -> tuple[int, int]:
    """The start and the end of a block that is preceded by its length."""
    (length,), at = unpack_from("<I", data, at), at + 4
    if length == 0xFFFFFFFF:
        (length,), at = unpack_from("<Q", data, at), at + 8
    return at, at + length


def _float_feature(record: Record) -> Feature:
    nan_is_high = record.number(0, "?") and record.number(5, "b") == _NAN_AS_TRUE
    return Feature(record.number(2, default=-1), record.text(4), bool(nan_is_high))


def _identity(base: Record) -> tuple[Projection, int, int]:
    """The projection, the kind of counter, and the way in which the target was cut."""
    parts = base.record(0)
    projection = Projection(
        tuple(parts.array(0, "<i4").tolist()),
        tuple(parts.array(1, "<i4,<f4").tolist()),
        tuple(parts.array(2, "<i4,<i4").tolist()),
    )
    return projection, base.number(1, "b"), base.number(2)


def _counters(features: list[Record], data: bytes, tables_start: int) -> list[Counter]:
    if not features:
        return []
    tables, stop = {}, tables_start + 4
    for _ in range(unpack_from("<I", data, tables_start)[0]):
        start, stop = _sized(data, stop)
        table = Record(data, start)
        identity = _identity(table.record(0))
        tables[identity] = Counts(*identity[:2], table)
    counters = []
    for feature in features:
        settings = feature.record(0)
        counts = tables[_identity(settings.record(0))]
        good, total = counts.good_and_total(settings.number(1))
        prior_good, prior_total, shift, scale = (
            np.float32(settings.number(field, "f", default))
            for field, default in ((2, 0), (3, 1), (4, 0), (5, 1))
        )
        with np.errstate(divide="ignore", invalid="ignore"):  # a prior may have no weight
            values = ((good + prior_good) / (total + prior_total) + shift) * scale
        counters.append(Counter(counts, values, feature.array(1, "<f4")))
    return counters
