"""How CatBoost reads a table: where its features are, and what it makes of labels."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from skshapley.models.trees.building import check_width
from skshapley.models.trees.cbm import Counter, Feature, SavedModel
from skshapley.models.trees.city_hash import city_hash
from skshapley.models.trees.combinations import find_buckets
from skshapley.models.trees.labels import factorize
from skshapley.tables import Table
from skshapley.utils.typing import Array

MISSING_TEXTS = (
    *("", "-", "NA", "Na", "na", "N/A", "n/a", "#NA", "#N/A", "#N/A N/A"),
    *("NULL", "Null", "null", "None", "none", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
_LABEL_TYPES = (str, bytes, Integral, np.bool_)
# A key starts at 0 and takes in each number v as key = M (key + M v), modulo 2**64.
_MULTIPLIER = 0x4906BA494954CB65


class Columns:
    """The table's column for each of the model's features: by name if both have names."""

    def __init__(self, model: Any, saved: SavedModel, sample: Table) -> None:
        features = [*saved.floats.values(), *saved.categories.values()]
        self._places = None
        if sample.labels is not None and all(feature.name for feature in features):
            self._places = {name: j for j, name in enumerate(sample.names)}
        else:
            check_width(model, sample, 1 + max(feature.position for feature in features))
        self.saved = saved
        self.of_category = {i: self._place(feature) for i, feature in saved.categories.items()}

    def of_float(self, index: int) -> int:
        """Found on demand, since a column that no split reads may be absent."""
        return self._place(self.saved.floats[index])

    def of_counter(self, index: int) -> int:
        """For a counter that is no combination."""
        return self.of_category[self.saved.counters[index].counts.projection.categories[0]]

    def _place(self, feature: Feature) -> int:
        if self._places is None:
            return feature.position
        if feature.name not in self._places:
            raise ValueError(
                f"X has no column {feature.name!r}, which the CatBoost model needs. "
                "Pass the columns that it was trained on."
            )
        return self._places[feature.name]


def key_factors(n_numbers: int) -> list[int]:
    """What each of a key's numbers has been multiplied by in the end."""
    return [pow(_MULTIPLIER, n_numbers + 1 - i, 1 << 64) for i in range(n_numbers)]


def label_hashes(table: Table, j: int) -> Array:
    """Each cell's 32-bit hash, unsigned."""
    positions, labels = _checked_labels(table, j)
    present = np.flatnonzero(np.bincount(positions, minlength=len(labels)))
    hashes = np.zeros(len(labels))
    hashes[present] = [_hash(labels[i]) for i in present.tolist()]
    return hashes[positions]


def unread_labels(table: Table, j: int) -> Array:
    """For a column that no split reads. CatBoost checks it all the same."""
    return np.zeros(len(_checked_labels(table, j)[0]))


def _checked_labels(table: Table, j: int) -> tuple[Array, list[Any]]:
    positions, labels = factorize(table, j)
    if (positions < 0).any() or not all(issubclass(t, _LABEL_TYPES) for t in {*map(type, labels)}):
        raise ValueError(
            f"Column {table.names[j]!r} holds missing values or real numbers, but CatBoost "
            "accepts only text and integers as categories. Convert them to text."
        )
    return positions, labels


@lru_cache(maxsize=1 << 16)
def _hash(label: Any) -> int:
    text = label if isinstance(label, str | bytes) else str(int(label))
    return city_hash(text.encode() if isinstance(text, str) else text) % 2**32


def signed(hashes: Array) -> Array:
    """Hashes as the model stores them, and as they enter a key."""
    return hashes.astype(np.uint32).view(np.int32).astype(np.int64)


def as_float32(numbers: Array) -> Array:
    with np.errstate(over="ignore"):  # what float32 cannot hold is infinite to CatBoost too
        return numbers.astype(np.float32)


@dataclass(frozen=True)
class FilledNumbers:
    """Rounded numbers, with NaN below or above every border."""

    nan: float

    def __call__(self, numbers: Array) -> Array:
        return np.where(np.isnan(numbers), self.nan, as_float32(numbers))


@dataclass(frozen=True)
class LabelCounter:
    """A counter on one column, as a function of the labels' hashes."""

    keys: Array
    values: Array

    @classmethod
    def of(cls, counter: Counter) -> "LabelCounter":
        # NaN, from a prior of no weight, exceeds no border.
        return cls(counter.counts.keys, np.fmax(counter.values, -np.inf))

    def __call__(self, hashes: Array) -> Array:
        wanted = signed(hashes).view(np.uint64) * np.uint64(key_factors(1)[0])
        return self.values[find_buckets(self.keys, wanted, 0, len(self.keys) - 1)]
