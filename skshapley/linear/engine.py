"""A model that is a sum of closed forms, and the linear one: slope times distance from the mean."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skshapley.engines.base import Attribution, Engine
from skshapley.engines.mixed_columns import TooMixedError
from skshapley.engines.terms import (
    LinearForms,
    TermEngine,
    Walker,
    Walks,
    called_walker,
    own_output,
)
from skshapley.linear.gaussian import Conditioning
from skshapley.linear.mixed_columns import SharedColumns
from skshapley.linear.reader import Term, rounding_of
from skshapley.models.problem import Problem
from skshapley.models.raw_scores import has_log_link
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Players, Table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

CELLS_PER_BLOCK = 1 << 21
_FIRST_ROWS = 1024  # from which the centre is taken


class ClosedForm(ABC):
    """A function of some columns, known up to a constant, and its values against references."""

    response: Response  # of the member that it is part of
    n_players: int  # with the mixed columns that are kept
    players: Array  # those that it reads
    width: int  # the numbers that a row takes
    rounding: float  # the share of its sums by which the model's own arithmetic may be off
    is_additive: bool
    shared: SharedColumns | None = None

    @abstractmethod
    def columns(self, rows: Table) -> Any:
        """The cells that the other methods take."""

    @abstractmethod
    def values(self, cells: Any) -> Array:
        """The term's share of the marginal values, ``(n_rows, n_players, n_outputs)``."""

    @abstractmethod
    def totals(self, rows: Table) -> Array:
        """The sum of :meth:`values` over the players."""

    @abstractmethod
    def slack(self, rows: Table) -> Array:
        """How far the model may round the term."""

    def pairs(self, cells: Any) -> Array:
        """Half the interaction index off the diagonal, unless the term is additive."""
        raise NotImplementedError

    def walker(self, references: Table, players: Array) -> Walker | None:
        """None if there is no quicker way than to call the model."""
        return _AdditiveWalker(self, references, players) if self.is_additive else None


class CentredTerm(ClosedForm):
    """A term of the model, with the weighted mean of its columns over some reference rows.

    The mean is held as ``centre + remainder``, and the centre is taken off first. So a column
    equal to the references gets exactly 0, and one with a large offset loses no digits. Sparse
    columns that hold a zero have no such offset, and stay sparse.
    """

    def __init__(
        self,
        term: Term,
        response: Response,
        players: Players,
        n_players: int,
        references: Table,
        weights: Array,
    ) -> None:
        """``n_players`` counts the mixed columns that are kept, too."""
        self.response, self.n_players = response, n_players
        self.preprocessing, self.coefficients = term.preprocessing, term.coefficients
        player_of, slopes = self.preprocessing.player_of, self.coefficients.values.copy()
        self.shared = (
            SharedColumns(term, players, references, weights) if term.preprocessing.shared else None
        )
        self.rounding, self.is_additive = self.coefficients.rounding, not self.shared
        self.players = np.unique(player_of[slopes.any(axis=1)])
        if self.shared:
            slopes[self.shared.columns] = 0
            self.players = np.union1d(self.players, np.concatenate(list(self.shared.by_inputs)))
        self.one_to_one = np.array_equal(player_of, np.arange(n_players)) and not self.shared
        first = self.columns(references.take(slice(_FIRST_ROWS)))
        self.centre = _centre(first, weights[:_FIRST_ROWS])
        self.width = 4 * first.nnz // first.shape[0] if sparse.issparse(first) else first.shape[1]

        self.remainder = np.zeros(len(self.centre))
        step = max(_FIRST_ROWS, CELLS_PER_BLOCK // (self.width + 1))
        for block in row_blocks(len(references), step):
            is_whole = len(references) <= _FIRST_ROWS
            cells = first if is_whole else self.columns(references.take(block))
            self.remainder += weights[block] @ self._less_centre(cells)

        n_columns, n_outputs = self.coefficients.values.shape
        places = player_of[:, None] * n_outputs + np.arange(n_outputs)
        self.by_player = sparse.csr_array(
            (slopes.ravel(), places.ravel(), n_outputs * np.r_[: n_columns + 1]),
            shape=(n_columns, self.n_players * n_outputs),
        )
        self.mean_values = self.remainder @ self.by_player

    def columns(self, rows: Table) -> Any:
        """The term's columns for these rows, as a finite float64 array or CSR array."""
        return finite_cells(self.preprocessing.transform(rows), rows, self.response)

    def _less_centre(self, cells: Any) -> Any:
        if not sparse.issparse(cells):
            return cells - self.centre
        every_row = sparse.csr_array(np.ones((cells.shape[0], 1)))
        return cells - every_row @ sparse.csr_array(self.centre[None])

    def deviations(self, cells: Any) -> Array:
        """The columns less their means, dense."""
        deviations = (cells.toarray() if sparse.issparse(cells) else cells) - self.centre
        deviations -= self.remainder
        return deviations

    def values(self, cells: Any) -> Array:
        if self.one_to_one:
            return self.deviations(cells)[:, :, None] * self.coefficients.values
        values = self._less_centre(cells) @ self.by_player
        values = (values.toarray() if sparse.issparse(values) else values) - self.mean_values
        return values.reshape(len(values), self.n_players, -1)

    def totals(self, rows: Table) -> Array:
        slopes = self.coefficients.values
        return self._less_centre(self.columns(rows)) @ slopes - self.remainder @ slopes

    def slack(self, rows: Table) -> Array:
        table, bounds = self.preprocessing.transform(rows), self.coefficients.bounds
        cells = finite_cells(table, rows, self.response)
        sizes = abs(cells) @ bounds + np.abs(self.centre + self.remainder) @ bounds
        return sizes * max(self.rounding, rounding_of(table.native))


class LinearEngine(TermEngine):
    """Explains a sum of closed forms, or with ``conditioning`` one under Gaussian removal."""

    def __init__(
        self,
        response: Response,
        problem: Problem,
        terms: list[Any],
        conditioning: Conditioning | None = None,
    ) -> None:
        self.response, self.terms, self.conditioning = response, terms, conditioning
        self.of_column = problem.players.of_column
        self.is_exact = conditioning is None or conditioning.is_exact
        self.is_additive = all(term.is_additive for term in terms) and conditioning is None
        self.players = np.unique(np.concatenate([term.players for term in terms]))
        per_row = terms[0].n_players * response.n_outputs
        per_row *= 1 if conditioning is None else len(conditioning.forms)
        self.block_rows = max(1, CELLS_PER_BLOCK // max(per_row, *(t.width for t in terms)))

        # The constant of the model is read off the background row that it rounds least.
        probe = problem.background.take(problem.background.probe_rows())
        own, outputs = own_output(response, probe), np.arange(response.n_outputs)
        totals, rounding = sum(term.totals(probe) for term in terms), self._slack(probe, own)
        best = rounding.argmin(axis=0), outputs
        self.base_value, self.base_rounding = (own - totals)[best], rounding[best]

    def explain(self, rows: Table) -> Attribution:
        cells = self.terms[0].columns(rows)
        values = self.terms[0].values(cells)
        for term in self.terms[1:]:
            values += term.values(term.columns(rows))
        predictions = self.base_value + values.sum(axis=1)
        for term in self.terms:
            if term.shared:  # whose values may be large and cancel
                predictions += term.shared.add(rows, values)
        if not np.isfinite(predictions).all():
            raise ValueError("The model's score overflows float64 on some rows. Rescale them.")
        std_errors = None
        if self.conditioning is not None:
            change, std_errors = self.conditioning(self.terms[0].deviations(cells))
            values += change
        values += 0.0  # turns -0.0 into 0.0
        return Attribution(values, predictions, std_errors)

    def scores(self, rows: Table) -> Array:
        return self.base_value + sum(term.totals(rows) for term in self.terms)

    def rounding(self, rows: Table | None, own: Array) -> Array:
        return self.base_rounding + (0.0 if rows is None else self._slack(rows, own))

    def _slack(self, rows: Table, own: Array) -> Array:
        share = max(rounding_of(rows.native), *(term.rounding for term in self.terms))
        # A log link is read back through exp and log, which round relative to 1.
        floor = float(has_log_link(self.response.model))
        return sum(term.slack(rows) for term in self.terms) + (np.abs(own) + floor) * share

    def interactions(self, n_jobs: int | None) -> Engine:
        if any(term.shared for term in self.terms):
            raise TooMixedError
        if self.conditioning is not None:
            raise UnsupportedModelError(
                "A linear model has no interactions here with Gaussian removal. Use ExactShapley "
                "or KernelShapley."
            )
        return _Interactions(self)

    def linear_forms(self) -> LinearForms | None:
        terms = self.terms
        if not self.is_additive or not all(isinstance(term, CentredTerm) for term in terms):
            return None
        slopes = np.vstack([term.coefficients.values for term in terms])
        if len(slopes) > len(self.players) * slopes.shape[1]:  # the players' values are fewer
            return None

        def columns(rows: Table) -> Array:
            return np.hstack([term.deviations(term.columns(rows)) for term in terms])

        player_of = np.concatenate([term.preprocessing.player_of for term in terms])
        return LinearForms(columns, player_of, slopes, self.base_value)

    def walker(self, references: Table, players: Array) -> Walker:
        walkers = [own for term in self.terms if (own := term.walker(references, players))]
        if len(walkers) < len(self.terms):
            return called_walker(self.response, references, self.of_column, players)
        return partial(summed_walks, walkers)


class _Interactions(Engine):
    def __init__(self, engine: LinearEngine) -> None:
        self.engine, self.block_rows = (
            engine,
            max(1, engine.block_rows // engine.terms[0].n_players),
        )

    def explain(self, rows: Table) -> Attribution:
        found = self.engine.explain(rows)
        n_rows, d, n_outputs = found.values.shape
        pairs, same = np.zeros((n_rows, d, d, n_outputs)), np.arange(d)
        for term in self.engine.terms:
            if not term.is_additive:
                pairs += term.pairs(term.columns(rows))
        pairs[:, same, same] = 0
        pairs[:, same, same] = found.values - pairs.sum(axis=2)
        return found._replace(values=pairs)


def summed_walks(walkers: list[Walker], rows: Table) -> Walks:
    parts = [walker(rows) for walker in walkers]

    def walk(references: Array, orders: Array, out: Array) -> None:
        for part in parts:
            part(references, orders, out)

    return walk


class _AdditiveWalker:
    def __init__(self, term: ClosedForm, references: Table, players: Array) -> None:
        self.term, self.players = term, players
        self.theirs = self._values(references)

    def _values(self, rows: Table) -> Array:
        term = self.term
        per_row = max(term.width, term.n_players * term.response.n_outputs)
        blocks = row_blocks(len(rows), max(1, CELLS_PER_BLOCK // per_row))
        parts = [rows] if len(blocks) == 1 else map(rows.take, blocks)
        return np.concatenate([term.values(term.columns(part))[:, self.players] for part in parts])

    def __call__(self, rows: Table) -> Walks:
        ours = np.ascontiguousarray(self._values(rows).transpose(1, 2, 0))

        def walk(references: Array, orders: Array, out: Array) -> None:
            out += ours - self.theirs[references][..., None]

        return walk


def _centre(cells: Any, weights: Array) -> Array:
    """The mean of each column, within its range; 0 for sparse columns that hold a zero."""
    if not sparse.issparse(cells):
        return np.clip(weights @ cells / weights.sum(), cells.min(axis=0), cells.max(axis=0))
    centre = np.zeros(cells.shape[1])
    full = np.flatnonzero(np.bincount(cells.indices) == cells.shape[0])
    centre[full] = _centre(cells[:, full].toarray(), weights)
    return centre


def finite_cells(table: Table, rows: Table, response: Response) -> Any:
    """``table``, which was made from ``rows``, in float64. Raises as the model does on NaN."""
    if isinstance(table, SparseTable):
        cells = sparse.csr_array(table.native, dtype=np.float64)
        if np.isfinite(cells.data).all():
            return cells
        bad = cells.tocoo().row[~np.isfinite(cells.data)]
    else:
        is_ready = isinstance(table.native, np.ndarray) and table.native.dtype == np.float64
        cells = table.native if is_ready else table.to_float()
        if np.isfinite(cells).all():
            return cells
        bad = np.flatnonzero(~np.isfinite(cells).all(axis=1))
    response.predict(rows.take(bad[:1]))
    raise ValueError(
        "X holds NaN or infinity, on which a Gaussian cannot be conditioned. Impute the missing "
        "values before the explainer, or use removal='marginal'."
    )
