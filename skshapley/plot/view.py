"""An explanation arranged for drawing: checked, ranked and labelled."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.plot import style
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, listing

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

Z_95 = 1.96
ERROR_LABEL = f"±{Z_95} standard errors"


class Lines(NamedTuple):
    """The labelled lines of a plot with a point or cell per explained row."""

    labels: list[str]
    features: list[int | None]  # None for the sum of those left out
    values: Array  # (n_lines, n_rows)
    margins: Array  # like values


class View:
    """Values and error margins ``(n_rows, n_features, n_outputs)``, of one output or of all."""

    def __init__(self, explanation: Explanation, output: Any = None) -> None:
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
        self.scale = style.scale_name(explanation.response, explanation.target, explanation.unit)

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
        elif len(rest):
            return Lines(
                [*labels, rest_label(rest)],
                [*features.tolist(), None],
                np.vstack([values[shown], values[rest].sum(axis=0)]),
                np.vstack([margins[shown], np.zeros(len(self.values))]),
            )
        return Lines(labels, features.tolist(), values[shown], margins[shown])

    def note_left_out(self, ax: Any, lines: Lines) -> None:
        total = len(self.names) * self.n_outputs
        if self.outputs is not None and len(lines.labels) < total:
            ax.set_ylabel(f"Top {len(lines.labels)} of {total} feature → output pairs")


def unattributed(explanation: Explanation) -> Array | None:
    """What a method leaves over of each prediction, as local ones do; None if only rounding."""
    e = explanation.without_interactions()
    omitted = 0 if e.omitted_values is None else e.omitted_values
    gap = e.predictions - e.base_values - e.values.sum(axis=1) - omitted
    largest = np.maximum(np.abs(e.values).max(axis=1), np.abs(omitted))
    rounding = 1e-3 * largest + 1e-6 * np.abs(e.predictions) + 1e-12
    return gap if (np.abs(gap) > rounding).any() else None


def rank(strength: Array, max_features: int | None) -> tuple[Array, Array]:
    """Positions to show, strongest first, and the rest."""
    count = len(strength) if max_features is None else check_count(max_features, "max_features")
    order = np.argsort(-strength, kind="stable")
    return order[:count], order[count:]


def rest_label(rest: Array) -> str:
    return "1 other feature" if len(rest) == 1 else f"sum of {len(rest)} other features"


def is_ordered(column: pd.Series) -> bool:
    """Whether the column has a low and a high end."""
    return column.dtype.kind in "fiubmM" or bool(getattr(column.dtype, "ordered", False))


def quantiles(column: pd.Series) -> Array:
    """Each cell's place in an ordered column, from 0 to 1; NaN where it is missing."""
    codes = pd.Series(pd.factorize(column, sort=True)[0])
    ranks = codes.where(codes >= 0).rank()
    spread = ranks.max() - ranks.min()
    return ((ranks - ranks.min()) / spread if spread > 0 else ranks * 0 + 0.5).to_numpy()


def swarm(values: Array, span: float, n_bins: int = 80) -> Array:
    """Offsets within ±1 that stack points of like value, so that width shows density."""
    bins = np.floor(values / (span or 1) * n_bins + 0.5)
    # Shuffled within a bin, or data sorted by a feature would draw stripes.
    shuffled = np.random.default_rng(0).permutation(len(values))
    places = np.empty(len(values))
    places[shuffled] = pd.Series(0, range(len(values))).groupby(bins[shuffled]).cumcount()
    offsets = np.ceil(places / 2) * np.where(places % 2, 1, -1)
    return offsets / max(np.abs(offsets).max(), 4)
