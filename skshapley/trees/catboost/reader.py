"""CatBoost's models, read from their binary form.

Labels are read as their hashes. A counter on one column is a function of that hash, and so gets an
encoded column on which splits are numeric. Trees with counters on several columns are set apart.
"""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skshapley.tables import Table
from skshapley.trees.catboost.cbm import Counter, Counts, Feature, SavedModel, SavedSplit
from skshapley.trees.catboost.city_hash import city_hash
from skshapley.trees.catboost.combinations import (
    LOOKUP,
    TERM,
    Combinations,
    KeyedTrees,
    find_buckets,
)
from skshapley.trees.ensemble import TreeEnsemble
from skshapley.trees.readers.encoding import Encoder, InputRules, Recoder, factorize
from skshapley.trees.readers.nodes import (
    CATEGORICAL,
    NUMERIC,
    CategorySets,
    Nodes,
    build,
    check_width,
    refusal,
    starts_of,
)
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


# From CatBoost's trees with combinations to ``Combinations``.


def read_combinations(
    name: str, columns: Columns, trees: list[list[SavedSplit]], leaves: Array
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

    def add_tree(self, splits: list[SavedSplit]) -> tuple[int, int]:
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
            *(self._test(SavedSplit("float", *split)) for split in floats),
            *(self._test(SavedSplit("one_hot", *split)) for split in one_hots),
        ]

    def _test(self, split: SavedSplit) -> tuple[Any, ...]:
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


# A leaf that no training row reached gets this weight, so that every split has proportions.
_EMPTY_LEAF_WEIGHT = 1e-30
_FIRST_COUNTER_READING = 2


class _Tree(NamedTuple):
    """Nodes, numbered level by level."""

    split: Array  # a position in ``SavedModel.splits``; -1 at a leaf
    left: Array  # the right child comes next; -1 at a leaf
    leaf: Array  # a position in ``SavedModel.leaves``; ignored at a split


def read_catboost(model: Any, sample: Table) -> TreeEnsemble:
    """Read a model whose splits test numbers, categories, or counters of categories."""
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        raise refusal(model, "it splits on features derived from text or embeddings")
    saved = SavedModel(model._serialize_model())
    if not len(saved.sizes):
        raise refusal(model, "it holds no trees")
    name, columns = type(model).__name__, Columns(model, saved, sample)
    scale, bias = model.get_scale_and_bias()
    leaves = scale * saved.leaves
    trees, combined = _sort_trees(model, saved)

    nodes = _nodes(trees, columns, leaves)
    read = set(np.unique(nodes.feature[nodes.left >= 0]).tolist())
    labels = {j: label_hashes if j in read else unread_labels for j in columns.of_category.values()}
    # A hash needs float64, and the numbers beside it are then rounded by a recoder.
    dtype = np.float64 if labels else np.float32
    rules = InputRules(name, dtype, missing_texts=MISSING_TEXTS, labels=labels)
    ensemble = build(nodes, rules, np.zeros(leaves.shape[1]) + bias, np.float64)
    if not combined.any():
        return ensemble
    levels = np.split(saved.tree_splits, starts_of(saved.sizes)[1:])
    splits = [[saved.splits[i] for i in levels[t].tolist()] for t in np.flatnonzero(combined)]
    own_leaves = leaves[np.repeat(combined, 1 << saved.sizes)]
    return replace(ensemble, combinations=read_combinations(name, columns, splits, own_leaves))


def _sort_trees(model: Any, saved: SavedModel) -> tuple[list[_Tree], Array]:
    """The trees without combinations, and which of all trees have some."""
    combines = [s.kind == "counter" and saved.counters[s.feature].combines for s in saved.splits]
    is_combination = np.array([*combines, False])[saved.tree_splits]
    combined = np.zeros(len(saved.sizes), dtype=bool)
    if len(saved.steps):
        if (is_combination & saved.steps.any(axis=1)).any():
            raise refusal(
                model,
                "its trees are not symmetric and split on combinations of columns, which training "
                "with max_ctr_complexity=1 avoids",
            )
        return [_uneven(saved, root) for root in starts_of(saved.sizes).tolist()], combined
    combined[np.repeat(np.arange(len(combined)), saved.sizes)[is_combination]] = True
    places = np.c_[saved.sizes, starts_of(saved.sizes), starts_of(1 << saved.sizes)]
    return [_symmetric(saved, *place) for place in places[~combined].tolist()], combined


def _symmetric(saved: SavedModel, depth: int, first_split: int, first_leaf: int) -> _Tree:
    """Split ``i`` sets bit ``i`` of the leaf's number, so the last split is the root."""
    height, left, leaf = _full_tree(depth)
    by_height = np.append(-1, saved.tree_splits[first_split : first_split + depth])
    return _Tree(by_height[height], left, first_leaf + leaf)


@cache
def _full_tree(depth: int) -> tuple[Array, Array, Array]:
    height = np.repeat(np.arange(depth, -1, -1), 1 << np.arange(depth + 1))
    node = np.arange(len(height))
    return height, np.where(height > 0, 2 * node + 1, -1), (node - len(node) // 2).clip(0)


def _uneven(saved: SavedModel, root: int) -> _Tree:
    """A saved node holds the value of a child that is a leaf, which a step of 0 leads to."""
    queue, nodes = [(root, False)], []
    for at, stays in queue:  # grows as it is read
        steps = saved.steps[at].tolist()
        if stays or not any(steps):
            nodes.append((-1, -1, saved.node_leaves[at]))
        else:
            nodes.append((saved.tree_splits[at], len(queue), 0))
            queue += [(at + step, step == 0) for step in steps]
    return _Tree(*np.array(nodes, dtype=np.int64).T)


def _nodes(trees: list[_Tree], columns: Columns, leaves: Array) -> Nodes:
    if not trees:  # all have combinations
        trees, leaves = [_Tree(*np.array([[-1], [-1], [0]]))], np.zeros_like(leaves[:1])
    sizes = np.array([len(tree.left) for tree in trees])
    split, left, leaf = map(np.concatenate, zip(*trees, strict=True))
    used, test = np.unique(split, return_inverse=True)  # -1, for the leaves, comes first
    tests = [_read_split(columns, columns.saved.splits[i]) for i in used[1:].tolist()]
    feature, reading, number, missing_left = np.array([(0, NUMERIC, 0, 0), *tests]).T[:, test]
    one_hot = np.flatnonzero(reading == CATEGORICAL)
    weights = columns.saved.leaf_weights
    weights = weights[leaf] if len(weights) else np.full(len(leaf), np.nan)
    return Nodes(
        sizes=sizes,
        left=left,
        right=left + 1,
        feature=feature,
        threshold=number,
        missing_left=missing_left,
        cover=_add_upwards(np.maximum(weights, _EMPTY_LEAF_WEIGHT), left, sizes),
        value=leaves[leaf],
        reading=reading.astype(np.int64),
        sets=CategorySets(one_hot, number[one_hot], listed_go_left=False),
        recoders=_recoders(columns.saved),
    )


def _read_split(columns: Columns, split: SavedSplit) -> tuple[float, ...]:
    """The column, the reading, the threshold or the hash, and whether NaN goes left."""
    if split.kind == "float":
        nan_is_high = columns.saved.floats[split.feature].nan_is_high
        return columns.of_float(split.feature), NUMERIC, split.border, not nan_is_high
    if split.kind == "one_hot":
        return columns.of_category[split.feature], CATEGORICAL, split.border % 2**32, True
    reading = _FIRST_COUNTER_READING + split.feature
    return columns.of_counter(split.feature), reading, split.border, True


def _recoders(saved: SavedModel) -> dict[int, Recoder]:
    recoders: dict[int, Recoder] = {NUMERIC: as_float32} if saved.categories else {}
    for reading, counter in enumerate(saved.counters, _FIRST_COUNTER_READING):
        if not counter.combines:
            recoders[reading] = LabelCounter.of(counter)
    return recoders


def _add_upwards(weights: Array, left: Array, sizes: Array) -> Array:
    """Give each split the sum of its leaves' weights."""
    roots = starts_of(sizes)
    child, levels = left + np.repeat(roots, sizes), [roots[left[roots] >= 0]]
    while len(levels[-1]):
        below = np.concatenate([child[levels[-1]], child[levels[-1]] + 1])
        levels.append(below[left[below] >= 0])
    for splits in reversed(levels):
        weights[splits] = weights[child[splits]] + weights[child[splits] + 1]
    return weights
