"""An explanation arranged for drawing: checked, ranked and labelled."""

from numbers import Integral
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.utils import wording
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, listing
from skshapley.utils.wording import Z_95

ERROR_LABEL = f"±{Z_95} standard errors"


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
    def top(self, k: int, sign: str | None, *, text: Any) -> pd.DataFrame: ...
    def _row_position(self, row: Any) -> int: ...
    def _cohort_labels(self, by: Any) -> pd.Series: ...
    def _unattributed(self) -> Array | None: ...


class Lines(NamedTuple):
    """The labelled lines of a plot with a point or cell per explained row."""

    labels: list[str]
    features: list[int | None]  # None for the sum of those left out
    values: Array  # (n_lines, n_rows)
    margins: Array  # like values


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
        self.scale = style.label(wording.scale_of(explanation), 60)
        self.value_name = style.escape(wording.value_name(explanation))
        self.total_name = wording.total_name(explanation)

    @property
    def value_label(self) -> str:
        return f"{wording.sentence(self.value_name)} ({self.scale})"

    @property
    def n_outputs(self) -> int:
        return self.values.shape[2]

    @property
    def output_labels(self) -> list[str]:
        return style.labels(self.outputs or [""], 18)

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

    def rest(self, features: Array, rows: Any = slice(None)) -> tuple[str, Array] | None:
        """The label and sum ``(n_rows, n_outputs)`` of these features and those indexed away."""
        e = self.explanation
        number = len(features) + len(e.omitted_features or ())
        total = self.values[rows][:, features].sum(axis=1)
        if e.omitted_values is not None:
            total += e.omitted_values[rows].reshape(total.shape)
        return (wording.other_features(number), total) if number else None

    def row_labels(self, row: int, features: Array) -> list[tuple[str, str]]:
        """The names of some features, and their data in one row."""
        one = self.explanation[row]
        cells = (style.label(wording.cell_text(one.feature_data(j).iloc[0]), 22) for j in features)
        return list(zip(style.labels((self.names[j] for j in features), 28), cells, strict=True))

    def lines(self, max_features: int | None) -> Lines:
        """The strongest features or, with several outputs, pairs of feature and output."""
        values, margins = (a.reshape(len(a), -1).T for a in (self.values, self.margins))
        shown, rest = rank(np.abs(values).mean(axis=1), max_features)
        features, outputs = np.divmod(shown, self.n_outputs)
        distinct, place = np.unique(features, return_inverse=True)
        names = style.labels(self.names[j] for j in distinct)
        labels = [names[i] for i in place]
        if self.outputs is not None:  # a sum across outputs would mean nothing
            suffixes = self.output_labels
            labels = [f"{a} → {suffixes[k]}" for a, k in zip(labels, outputs, strict=True)]
        elif others := self.rest(rest):
            return Lines(
                [*labels, others[0]],
                [*features.tolist(), None],
                np.vstack([values[shown], others[1].T]),
                np.vstack([margins[shown], np.zeros(len(self.values))]),
            )
        return Lines(labels, features.tolist(), values[shown], margins[shown])

    def note_left_out(self, ax: Any, lines: Lines) -> None:
        total = (len(self.names) + len(self.explanation.omitted_features or ())) * self.n_outputs
        if self.outputs is not None and len(lines.labels) < total:
            ax.set_ylabel(f"Top {len(lines.labels)} of {total} feature → output pairs")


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
