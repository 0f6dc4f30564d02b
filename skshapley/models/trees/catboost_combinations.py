"""From CatBoost's trees with combinations to ``Combinations``."""

from typing import Any

import numpy as np

from skshapley.models.trees.building import starts_of
from skshapley.models.trees.catboost_columns import (
    MISSING_TEXTS,
    Columns,
    FilledNumbers,
    LabelCounter,
    key_factors,
    label_hashes,
    signed,
)
from skshapley.models.trees.cbm import Counter, Counts, Split
from skshapley.models.trees.combinations import LOOKUP, TERM, Combinations, KeyedTrees
from skshapley.models.trees.encoding import Encoder, InputRules, Recoder
from skshapley.utils.typing import Array


def read_combinations(
    name: str, columns: Columns, trees: list[list[Split]], leaves: Array
) -> Combinations:
    """``trees`` lists each tree's splits by bit, and ``leaves`` is ``(n_leaves, n_outputs)``."""
    writer = _Writer(columns)
    ends = [(0, 0)] + [writer.add_tree(splits) for splits in trees]
    term_starts, lookup_starts = np.array(ends, dtype=np.int64).T.copy()
    keyed = KeyedTrees(
        terms=np.array(writer.terms, TERM),
        term_starts=term_starts,
        lookups=writer.placed_lookups(),
        lookup_starts=lookup_starts,
        leaves=np.array(leaves.T, order="C"),
        leaf_starts=np.cumsum([0] + [1 << len(splits) for splits in trees], dtype=np.int64),
        keys=np.concatenate([counts.keys for counts in writer.tables]),
        counters=np.concatenate([counter.values for counter in writer.counters]),
    )
    source = np.array(writer.source, dtype=np.int64)
    labelled = set(columns.of_category.values()).intersection(writer.source)
    labels = dict.fromkeys(labelled, label_hashes)
    rules = InputRules(name, np.float64, missing_texts=MISSING_TEXTS, labels=labels)
    encoder = Encoder(rules, *np.unique(source, return_inverse=True), writer.recoders)
    return Combinations(keyed, source, encoder)


class _Writer:
    """Collects terms and lookups, and numbers the columns, tables and counters that they use."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.saved = columns, columns.saved
        self.terms: list[tuple[Any, ...]] = []
        self.lookups: list[tuple[Any, ...]] = []
        self.source: list[int] = []
        self.recoders: dict[int, Recoder] = {}
        self.tables: dict[Counts, int] = {}
        self.counters: dict[Counter, int] = {}
        self._encoded: dict[tuple[str, int], int] = {}

    def add_tree(self, splits: list[Split]) -> tuple[int, int]:
        """Return the numbers of terms and lookups so far."""
        plain, keys, n_keys = [], [], 0
        for bit, split in enumerate(splits):
            counter = self.saved.counters[split.feature] if split.kind == "counter" else None
            if counter is None or not counter.combines:
                plain.append((*self._test(split), 0, 1 << bit))
                continue
            numbers, n_keys = self._key_numbers(counter), n_keys + 1
            factors = key_factors(len(numbers))
            keys += [(*x, n_keys, factor) for x, factor in zip(numbers, factors, strict=True)]
            table = self.tables.setdefault(counter.counts, len(self.tables))
            place = self.counters.setdefault(counter, len(self.counters))
            self.lookups.append((table, len(counter.values) - 1, place, split.border, bit))
        self.terms += (plain or [(*keys[0][:-2], 0, 0)]) + keys  # no sum is left without a term
        return len(self.terms), len(self.lookups)

    def placed_lookups(self) -> Array:
        """The lookups, with the numbers of tables and counters replaced by where they start."""
        lookups = np.array(self.lookups, LOOKUP)
        lookups["keys"] = starts_of([len(t.keys) for t in self.tables])[lookups["keys"]]
        lookups["counters"] = starts_of([len(c.values) for c in self.counters])[lookups["counters"]]
        return lookups

    def _key_numbers(self, counter: Counter) -> list[tuple[Any, ...]]:
        categories, floats, one_hots = counter.counts.projection
        return [
            *((self._column("label", feature), True, 0, 0) for feature in categories),
            *(self._test(Split("float", *split)) for split in floats),
            *(self._test(Split("one_hot", *split)) for split in one_hots),
        ]

    def _test(self, split: Split) -> tuple[Any, ...]:
        if split.kind == "one_hot":
            return self._column("label", split.feature), False, split.border - 1, split.border
        return self._column(split.kind, split.feature), False, split.border, np.inf

    def _column(self, kind: str, feature: int) -> int:
        """The encoded column that holds a feature's numbers, its hashes, or a counter of them."""
        place = self._encoded.setdefault((kind, feature), len(self.source))
        if place < len(self.source):
            return place
        if kind == "float":
            self.source.append(self.columns.of_float(feature))
            is_high = self.saved.floats[feature].nan_is_high
            self.recoders[place] = FilledNumbers(np.inf if is_high else -np.inf)
        elif kind == "counter":
            self.source.append(self.columns.of_counter(feature))
            self.recoders[place] = LabelCounter.of(self.saved.counters[feature])
        else:
            self.source.append(self.columns.of_category[feature])
            self.recoders[place] = signed
        return place
