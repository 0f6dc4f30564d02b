"""An explanation arranged for drawing: checked, ranked and labelled."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from skshapley.plot import labels
from skshapley.tables import Table, as_table
from skshapley.utils import wording
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, listing
from skshapley.utils.wording import Z_95

ERROR_LABEL = f"±{Z_95} standard errors"
_LONGEST_CELL = 80


class Explained(Protocol):
    """What is drawn of an :class:`~skshapley.Explanation`, which stands above its plots."""

    values: Array
    base_values: Array
    predictions: Array
    std_errors: Array | None
    omitted_values: Array | None
    omitted_features: list[str] | None
    data: Any
    feature_names: list[str]
    feature_columns: list[list[int]] | None
    output_names: list[Any] | None
    target: Any
    target_name: str | None
    y_true: Array | None
    y_pred: Array | None
    y_proba: Array | None
    response: str
    quantity: str
    link: str | None
    background: str | None

    @property
    def index(self) -> pd.Index: ...
    @property
    def has_interactions(self) -> bool: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any) -> Self: ...
    def for_output(self, output: Any) -> Self: ...
    def without_interactions(self) -> Self: ...
    def feature_data(self, feature: int) -> pd.Series: ...
    def summary(self) -> pd.DataFrame: ...
    def top(self, k: int, sign: str | None, *, text: Any) -> pd.DataFrame: ...
    def _row_position(self, row: Any) -> int: ...
    def _cohort_labels(self, by: Any) -> pd.Series: ...
    def _unattributed(self) -> Array | None: ...


class Lines(NamedTuple):
    """The labelled lines of a plot with a point or cell per explained row."""

    names: list[str]
    suffixes: list[str]
    features: list[int]  # of the first lines; any further one is the sum of those left out
    values: Array  # (n_lines, n_rows)
    margins: Array  # like values
    note: str  # on what is left out and not summed


class View:
    """Values and error margins ``(n_rows, n_features, n_outputs)``, of one output or of all."""

    def __init__(self, explanation: Explained, output: Any = None) -> None:
        if not len(explanation):
            raise ValueError("This explanation has no rows to plot.")
        if output is not None and (explanation.output_names or output != explanation.target):
            explanation = explanation.for_output(output)
        self.explanation = explanation
        plain = explanation.without_interactions()
        self.names, self.outputs = explanation.feature_names, explanation.output_names
        shape = len(plain), len(self.names), -1
        self.values = plain.values.reshape(shape)
        errors = np.zeros_like(plain.values) if plain.std_errors is None else plain.std_errors
        self.margins = Z_95 * errors.reshape(shape)
        self.scale = wording.shorten(labels.scale(explanation), 80)
        self.value_name = wording.value_name(explanation)
        self.total_name = wording.total_name(explanation)
        self.is_loss = explanation.quantity == "loss"

    @property
    def value_label(self) -> str:
        return f"{wording.sentence(self.value_name)} ({self.scale})"

    @property
    def n_outputs(self) -> int:
        return self.values.shape[2]

    @property
    def output_labels(self) -> list[str]:
        return labels.distinct(self.outputs or [""], 18)

    @cached_property
    def table(self) -> Table:
        return as_table(self.explanation.data)

    def position(self, feature: Any) -> int:
        """Find a feature by name, else by position."""
        if str(feature) in self.names:
            return self.names.index(str(feature))
        if isinstance(feature, Integral) and -len(self.names) <= int(feature) < len(self.names):
            return int(feature) % len(self.names)
        raise ValueError(
            f"This explanation has no feature {feature!r}. Use a position or one of "
            f"{listing(self.names)}."
        )

    def require_outputs(self, most: int, plot: str) -> None:
        if self.outputs is not None and len(self.outputs) > most:
            raise ValueError(
                f"This {plot} can show {most} output(s), and the explanation has "
                f"{len(self.outputs)}. Pass output= one of {listing(self.outputs)}."
            )

    def members(self, feature: int) -> dict[str, int]:
        """The names and positions of the columns behind a feature."""
        groups, names = self.explanation.feature_columns, self.table.names
        return {names[j]: j for j in ([feature] if groups is None else groups[feature])}

    def writer(self, feature: int) -> Callable[[Any], str]:
        """What turns a cell of this feature into text. A group's is spelled out."""
        if self.explanation.feature_columns and len(members := self.members(feature)) > 1:
            return partial(labels.group, list(members))
        return partial(labels.cell, column=self.names[feature])

    def suffixes(self, feature: int, cells: Iterable[Any]) -> list[str]:
        """What follows the feature's name, to say that it has each of these cells."""
        groups, write = self.explanation.feature_columns, self.writer(feature)
        joint = ": " if groups and len(groups[feature]) > 1 else " = "
        return [joint + wording.shorten(write(cell), _LONGEST_CELL) for cell in cells]

    def row_labels(self, row: int, features: Array) -> tuple[list[str], list[str]]:
        """The names of some features, and as suffixes their data in one row."""
        one = self.explanation[row]
        suffixes = [self.suffixes(j, one.feature_data(j))[0] for j in features]
        return [self.names[j] for j in features], suffixes

    def rest(self, features: Array, rows: Any = slice(None)) -> list[tuple[str, Array]]:
        """The label and sum ``(n_rows, n_outputs)`` of these features and those indexed away."""
        e = self.explanation
        number = len(features) + len(e.omitted_features or ())
        total = self.values[rows][:, features].sum(axis=1)
        if e.omitted_values is not None:
            total += e.omitted_values[rows].reshape(total.shape)
        return [(wording.other_features(number), total)] if number else []

    def lines(self, max_features: int | None) -> Lines:
        """The strongest features or, with several outputs, pairs of feature and output."""
        values, margins = (a.reshape(len(a), -1).T for a in (self.values, self.margins))
        shown, rest = rank(np.abs(values).mean(axis=1), max_features)
        features, outputs = np.divmod(shown, self.n_outputs)
        names, suffixes, note = [self.names[j] for j in features], [], ""
        values, margins = values[shown], margins[shown]
        if self.outputs is not None:  # a sum across outputs would mean nothing
            suffixes = [f" → {self.output_labels[k]}" for k in outputs]
            total = len(self.names) + len(self.explanation.omitted_features or ())
            if len(shown) < total * self.n_outputs:
                note = f"\nTop {len(shown)} of {total * self.n_outputs} feature → output pairs"
        for name, summed in self.rest(rest) if self.outputs is None else ():
            names.append(name)
            values, margins = np.vstack([values, summed.T]), np.vstack([margins, 0 * summed.T])
        return Lines(names, suffixes, features.tolist(), values, margins, note)


def reach(shown: Any, others: Any, factor: float = 2) -> tuple[float, float]:
    """The ends of an axis. Sums of other features count only while they leave the rest visible."""
    every = np.r_[np.ravel(shown), np.ravel(others)]
    kept = shown if np.ptp(every) > factor * np.ptp(shown) > 0 else every
    return float(np.min(kept)), float(np.max(kept))


def rank(strength: Array, max_features: int | None) -> tuple[Array, Array]:
    """Positions to show, strongest first, and the rest."""
    count = len(strength) if max_features is None else check_count(max_features, "max_features")
    order = np.argsort(-strength, kind="stable")
    return order[:count], order[count:]


def thin(values: Array, most: int) -> Array:
    """At most ``most`` of the rows of ``(n_lines, n_rows)``: the extremes, and a sample."""
    n_rows = values.shape[1]
    if n_rows <= most:
        return np.arange(n_rows)
    extremes = np.unique(np.c_[values.argmin(axis=1), values.argmax(axis=1)][: most // 10])
    others = np.delete(np.arange(n_rows), extremes)
    sample = np.random.default_rng(0).choice(others, most - len(extremes), replace=False)
    return np.sort(np.r_[extremes, sample])


def thinning_note(n_drawn: int, n_rows: int) -> str:
    """The end of an axis label."""
    return f"\nShowing a sample of {n_drawn:,} of {n_rows:,} rows" if n_drawn < n_rows else ""


def swarm(values: Array, span: float, n_bins: int = 80) -> Array:
    """Offsets within ±1 that stack points of like value, so that width shows density."""
    bins = np.floor(values / (span or 1) * n_bins + 0.5)
    # Shuffled within a bin, or data sorted by a feature would draw stripes.
    shuffled = np.random.default_rng(0).permutation(len(values))
    places = np.empty(len(values))
    places[shuffled] = pd.Series(0, range(len(values))).groupby(bins[shuffled]).cumcount()
    offsets = np.ceil(places / 2) * np.where(places % 2, 1, -1)
    return offsets / np.abs(offsets).max(initial=4)
