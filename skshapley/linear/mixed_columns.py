"""Mixed columns in front of a linear model: each is a small game, times its coefficient."""

from collections import defaultdict

import numpy as np

from skshapley.column_map import Preprocessing
from skshapley.engines.families import Request
from skshapley.engines.mixed_columns import (
    CALLED_ROWS,
    Patterns,
    TooMixedError,
    bits_of,
    count_patterns,
)
from skshapley.games.exact import exact, game_of_table
from skshapley.linear.reader import Term
from skshapley.tables import Players, Table
from skshapley.utils.typing import Array


def check_worth_sharing(columns: Preprocessing, request: Request, *, is_linear: bool) -> None:
    """Raise if exact values take far more mixed rows than a sampler, or than the budget."""
    if not columns.shared:
        return
    assert request.references is not None
    n = len(request.references[0])
    n_mixed = n * (count_patterns(bits_of(columns.shared, request.n_players)) - 2)
    is_cheap = n_mixed <= 2 * CALLED_ROWS if request.budget is None else n <= request.budget
    if request.has_head or not is_linear or not (is_cheap or request.stays_exact):
        raise TooMixedError


class SharedColumns:
    """The part of a term's values that comes from its mixed columns."""

    def __init__(self, term: Term, players: Players, references: Table, weights: Array) -> None:
        bit = bits_of(term.preprocessing.shared, len(players))
        self.patterns = Patterns(term.preprocessing, bit, players, references)
        self.transform, self.weights = term.preprocessing.transform, weights
        self.columns = np.array(list(term.preprocessing.shared))
        self.slopes = term.coefficients.values[self.columns]
        self.by_inputs = defaultdict(list)
        for place, inputs in enumerate(term.preprocessing.shared.values()):
            self.by_inputs[inputs].append(place)
        self.mean = weights @ self.transform(references).to_float(self.columns)

    def add(self, rows: Table, values: Array) -> Array:
        """Add to ``values``, ``(n_rows, n_players, n_outputs)``, and return the sum added."""
        means = np.zeros((len(rows), self.patterns.n_patterns, len(self.columns)))
        means[:, 0], means[:, -1] = self.mean, self.transform(rows).to_float(self.columns)
        for ours, theirs, hybrids, which in self.patterns.blocks(rows):
            means[ours, 1:-1] += self.weights[theirs] @ hybrids.to_float(self.columns)[which]
        if not np.isfinite(means).all():
            raise ValueError(
                "A mixed column is NaN or infinite on rows that mix explained and background "
                "values. Make its step finite for them, or use mixed_columns='keep'."
            )
        for inputs, places in self.by_inputs.items():
            worth = means[:, self.patterns.of_inputs(inputs)][:, :, places] @ self.slopes[places]
            values[:, list(inputs)] += exact(game_of_table(worth)).values
        return (means[:, -1] - self.mean) @ self.slopes
