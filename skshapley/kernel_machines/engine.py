"""The values of a sum of products: from a table of coalitions, or by quadrature."""

import copy
from functools import partial
from typing import Self

import numpy as np

from skshapley.column_map import Preprocessing
from skshapley.engines.base import Attribution, Engine, MeanGames
from skshapley.engines.families import Request
from skshapley.engines.terms import TermEngine, Walker, Walks, called_walker
from skshapley.games.exact import exact, exact_interactions, game_of_table
from skshapley.games.game import Game
from skshapley.games.regression.design import cached
from skshapley.games.regression.kernel import MAX_PAIRS
from skshapley.games.regression.kriging import kriging
from skshapley.games.sampling.monte_carlo import TINY, player_shares
from skshapley.kernel_machines.kernels import LANES, NODES
from skshapley.kernel_machines.products import (
    CoalitionTable,
    Products,
    count_clusters,
    lookup_cycles,
)
from skshapley.kernel_machines.reader import FALLBACK, MAX_CELLS, Expansion, as_dense, check_cells
from skshapley.linear.reader import rounding_of
from skshapley.models.agreement import mixed_rows
from skshapley.models.response import Response
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.tables.base import PROBE_ROWS
from skshapley.tables.sparse import SparseTable
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_FEW_PLAYERS = 12  # which are always exact
_USUAL_COALITIONS, _MOST_DRAWS = 512, 8192

# Errors that are accepted without a tol, as shares of a typical value.
_TABLE_ERROR, _QUADRATURE_ERROR, _MIXTURE_ERROR = 1e-2, 1e-4, 1e-5
_RATES = (3, 4, 6, 8, 12, 16, 24, 32)
_USUAL_ROWS = 256  # over which the cost of a table is spread
_CHEAP_ROW, _DEAR_ROW, _DEAR_FIT = 1 << 22, 1 << 30, 1 << 38  # cycles
_CELLS_PER_BLOCK = 1 << 21


class ProductEngine(TermEngine):
    """Chooses its method from the shape of the problem, so that no row depends on its batch."""

    is_quick = False  # under a head, walks from all references gain more than a control does

    def __init__(
        self, expansion: Expansion, response: Response, columns: Preprocessing, request: Request
    ) -> None:
        assert request.references is not None
        self.expansion, self.response, self.columns = expansion, response, columns
        self.n_players, self.of_column = request.n_players, request.problem.players.of_column
        self.tol, self.n_jobs = None if request.has_head else request.tol, request.n_jobs
        rows, weights = request.references
        check_cells(len(rows), expansion.centres.shape[1], "background rows")
        first, place = rows.distinct()  # so that neither their order nor repeats matter
        self.weights, cells = np.bincount(place, weights), self._cells(rows.take(first))

        background = request.problem.background
        probe = background.take(background.probe_rows())
        self._expand(self._cells(mixed_rows(probe, probe, request.problem.players, PROBE_ROWS)))
        self.players, self.d = self.products.players, self.products.d
        self.n_centres = self.products.n_blocks * LANES
        fed = LANES * np.count_nonzero(self.products.feeds >= 0)
        self.walk_cycles = self.d * (0.5 * fed + 150 * self.products.n_outputs)
        self.most_draws = min(_MOST_DRAWS, int(_DEAR_ROW / (2 * self.walk_cycles)) // 4 * 4)
        self.references = self.products.arranged(cells)
        self.is_constant = np.ptp(self.references, axis=0) == 0
        self.base_value, self.near_base = (self.weights @ each for each in self._scores(cells))

        self.n_nodes, self.n_coalitions = (
            (NODES, 0) if request.has_head else self._plan(request.budget)
        )
        self.is_listed = self.n_coalitions == 2**self.d
        is_solved = self.is_listed if self.n_coalitions else 2 * self.n_nodes >= self.d
        self.is_exact = is_solved and not expansion.is_mixture
        is_affordable = request.budget is None and self._quadrature_cycles(self.n_nodes) < _DEAR_ROW
        self.refines = is_affordable or self.tol is not None  # the rows that a table leaves rough
        widest = max(self.n_coalitions, self.n_players) * len(self.base_value)
        self.block_rows = int(np.clip(_CELLS_PER_BLOCK // max(widest, LANES * self.d), 1, 256))
        self.place = request.place
        if self.n_coalitions:
            self._tabulate(request.problem.seed)

    def _expand(self, probe: Array) -> None:
        """Lay the centres out, with as few rates as serve on these rows if they are a mixture."""
        expansion = self.expansion
        for n_rates in _RATES:
            self.products = Products(expansion, n_rates, self.columns.player_of)
            scores, near = self._scores(probe)
            self.typical = scores.std(axis=0) / np.sqrt(self.products.d)
            self.misfit = np.sqrt(np.mean((scores - near) ** 2, axis=0))
            wanted = np.minimum(_MIXTURE_ERROR * self.typical, (self.tol or np.inf) / 4)
            if (self.misfit <= wanted + np.finfo(float).eps * expansion.rounding).all():
                break
        self.size = np.abs(scores).max(axis=0) + np.abs(expansion.intercept)

    def _plan(self, budget: int | None) -> tuple[int, int]:
        """The nodes that quadrature starts with, and the coalitions of the table, if any."""
        d, all_nodes, nodes = self.d, -(-self.d // (2 * NODES)) * NODES, self._usual_nodes()
        fewest = min(2 * (d + d // 2 + 8), 2**d)
        count = min(budget or max(_USUAL_COALITIONS, 6 * d), 2 * MAX_PAIRS) // 2 * 2
        if budget is not None:
            count = 2**d if budget >= 2**d else count
            if budget < fewest:
                raise ValueError(
                    f"budget={budget} is too small: a table for {d} features takes {fewest} "
                    "coalitions. Raise budget, or set it to 'auto'."
                )
            if count < fewest or not self._fits(count):
                raise UnsupportedModelError(
                    f"A table of {count:,} coalitions cannot serve {d:,} features and "
                    f"{self.n_centres:,} centres within 1 GiB. Lower budget, or set it to 'auto'."
                )
            return nodes, count
        # A table is of no use where most rows would go on to quadrature.
        is_tight = self.tol is not None and (self.tol < _TABLE_ERROR * self.typical).any()
        sampled = np.inf if is_tight or count < fewest else self._cycles_in_a_batch(count)
        listed = self._cycles_in_a_batch(2**d) if d <= 20 else np.inf
        exactly, nearly = self._quadrature_cycles(all_nodes), self._quadrature_cycles(nodes)
        affordable = np.inf if d <= _FEW_PLAYERS else max(_CHEAP_ROW, 2 * min(sampled, nearly))
        if min(listed, exactly) <= affordable:
            return all_nodes, 2**d if listed < exactly else 0
        return nodes, count if nearly > affordable else 0

    def _usual_nodes(self) -> int:
        """So many serve most of a few references, explained against a few others."""
        some = self.references[:: -(-len(self.references) // 24)]
        rows, others, n_nodes = some[1::5], some[::2], NODES
        if not len(rows):
            return n_nodes
        weights = np.full(len(others), 1 / len(others))
        totals = self.products.scores(rows) - weights @ self.products.scores(others)
        while 2 * n_nodes < self.d:
            found = self.products.integrals(rows, others, weights, n_nodes)
            if self._is_rough(found, self._lack(found, totals), _QUADRATURE_ERROR).mean() <= 0.5:
                break
            n_nodes = _more(n_nodes)
        return n_nodes

    def _cycles_in_a_batch(self, n_coalitions: int) -> float:
        """Per row of a usual batch, with its share of building the table."""
        in_fit = self.n_centres * lookup_cycles(self.d, n_coalitions) * len(self.weights)
        if in_fit > _DEAR_FIT or not self._fits(n_coalitions):
            return np.inf
        return self._table_cycles(n_coalitions) + in_fit / _USUAL_ROWS

    def _fits(self, n_coalitions: int) -> bool:
        means = count_clusters(self.d) * self.d * (n_coalitions < 2**self.d)
        return (n_coalitions + means) * self.n_centres <= MAX_CELLS

    def _quadrature_cycles(self, n_nodes: int, n_references: int | None = None) -> float:
        n_references = len(self.weights) if n_references is None else n_references
        return 0.4 * self.n_centres * n_references * self.d * n_nodes

    def _table_cycles(self, n_coalitions: int) -> float:
        control = self._quadrature_cycles(
            NODES, count_clusters(self.d) * (n_coalitions < 2**self.d)
        )
        return control + self.n_centres * lookup_cycles(self.d, n_coalitions)

    def cycles(self, n_rows: int) -> float:
        if not self.n_coalitions:
            factors = self._quadrature_cycles(2 * NODES) * -(-n_rows // self.block_rows)
            return factors + n_rows * self._quadrature_cycles(self.n_nodes)
        return n_rows * self._table_cycles(self.n_coalitions)

    def _tabulate(self, seed: int) -> None:
        if self.is_listed:
            masks = np.arange(self.n_coalitions)[:, None] >> np.arange(self.d) & 1 > 0
        else:  # pairs, of which the last is everybody and nobody
            self.solver = cached(kriging, self.d, self.n_coalitions // 2 - 1, False)
            self.labels = np.random.default_rng([seed, self.place]).permutation(self.d)
            masks = self.solver.design.signs[:, self.labels] > 0
            masks = np.vstack([masks, ~masks])
        self.table = CoalitionTable(
            self.products, masks, self.references, self.weights, self.n_jobs
        )

    def reseeded(self, seed: int) -> Self:
        if self.is_listed or not self.n_coalitions:
            return self
        twin = copy.copy(self)
        twin._tabulate(seed)
        return twin

    def _cells(self, rows: Table) -> Array:
        """The kernel's input. Raises as the model does on what it cannot take."""
        table = self.columns.transform(rows)
        cells = as_dense(
            table.native if isinstance(table, SparseTable) else table.to_float(), "rows"
        )
        is_bad = ~np.isfinite(cells) | ((cells < 0) & (self.expansion.metric == "chi2"))
        if is_bad.any():
            self.response.predict(rows.take(np.flatnonzero(is_bad.any(axis=1))[:1]))
            raise UnsupportedModelError(f"The kernel is undefined on some rows. Use {FALLBACK}.")
        return cells

    def _scores(self, cells: Array) -> tuple[Array, Array]:
        """The scores, and those of the products, which differ for a mixture."""
        expansion = self.expansion
        near = expansion.intercept + self.products.scores(self.products.arranged(cells))
        return (self._mixture_scores(cells) if expansion.is_mixture else near), near

    def _mixture_scores(self, cells: Array) -> Array:
        expansion = self.expansion
        blocks = row_blocks(len(cells), max(1, _CELLS_PER_BLOCK // len(expansion.alpha)))
        sums = [expansion.kernel(cells[block]) @ expansion.alpha for block in blocks]
        return expansion.intercept + np.concatenate(sums)

    def scores(self, rows: Table) -> Array:
        cells = self._cells(rows)
        return self._mixture_scores(cells) if self.expansion.is_mixture else self._scores(cells)[0]

    def rounding(self, rows: Table | None, own: Array) -> Array:
        bound = 256 * np.finfo(float).eps * (self.expansion.rounding + np.abs(own))
        if rows is not None and rounding_of(self.columns.transform(rows).native) > 1e-10:
            bound = bound * 2.0**29
        return np.minimum(bound, 1e-3 * (self.size + np.abs(own)))

    def explain(self, rows: Table) -> Attribution:
        cells = self._cells(rows)
        predictions, near = self._scores(cells)
        totals = near - self.near_base
        cells = self.products.arranged(cells)
        values, errors = np.zeros((2, len(rows), self.d, len(self.base_value)))
        running = np.arange(len(rows))
        if self.is_listed:
            values, running = exact(self._games(cells)).values, running[:0]
        elif self.n_coalitions:
            values, errors = self._sampled(cells, totals)
            running = running[self._is_rough(values, errors, _TABLE_ERROR) & self.refines]
        n_nodes = self.n_nodes
        while len(running):
            found = self.products.integrals(cells[running], self.references, self.weights, n_nodes)
            values[running], errors[running] = found, 0
            if 2 * n_nodes >= self.d:
                break
            errors[running] = self._lack(found, totals[running])
            running = running[self._is_rough(found, errors[running], _QUADRATURE_ERROR)]
            n_nodes = _more(n_nodes)
        return self._finished(cells, values, errors, predictions, predictions - near)

    def _sampled(self, cells: Array, totals: Array) -> tuple[Array, Array]:
        worths, known = self.table.worths(cells)
        inside, outside = np.split(worths.reshape(-1, self.n_coalitions), 2, axis=1)
        found, overall, own = (
            each[:, self.labels].reshape(known.shape).transpose(0, 2, 1)
            for each in self.solver.estimate((inside - outside) / 2)
        )
        values = found + known.transpose(0, 2, 1)
        return values, np.sqrt((overall + own) / 2 + self._lack(values, totals) ** 2)

    def _lack(self, values: Array, totals: Array) -> Array:
        """What quadrature misses of the totals, which is about the largest of its errors."""
        return np.maximum(np.abs(totals - values.sum(axis=1)), 1e-13 * self.typical + 1e-150)[
            :, None
        ]

    def _is_rough(self, values: Array, errors: Array, share: float) -> Array:
        if self.tol is not None:
            return errors.max(axis=(1, 2)) > self.tol / (1 + self.expansion.is_mixture)
        sizes = np.maximum(np.mean(values**2, axis=1), self.typical**2 / 4)
        return (np.mean(errors**2, axis=1) > share**2 * sizes + 1e-200).any(axis=1)

    def _finished(
        self, cells: Array, values: Array, errors: Array, predictions: Array, misfits: Array
    ) -> Attribution:
        """With 0 for players that equal all references, and values that add up."""
        is_same = self.is_constant & (cells == self.references[0])
        moves = ~np.logical_and.reduceat(is_same, self.products.starts[:-1], axis=1)[:, :, None]
        wide = np.zeros((2, len(cells), self.n_players, len(self.base_value)))
        values = values * moves
        if self.is_exact:
            wide[0][:, self.players] = values + 0.0
            return Attribution(wide[0], predictions)
        lack = (predictions - self.base_value - values.sum(axis=1))[:, None]
        wide[0][:, self.players] = values + lack * player_shares(values**2)
        if self.expansion.is_mixture:
            errors = np.sqrt(errors**2 + self.misfit**2 + misfits[:, None] ** 2 + TINY)
        wide[1][:, self.players] = errors * moves
        converged = None if self.tol is None else (wide[1] <= self.tol).all(axis=(1, 2))
        return Attribution(wide[0], predictions, wide[1], converged=converged)

    def _games(self, cells: Array) -> Game:
        return game_of_table(self._worths(cells))

    def _worths(self, cells: Array) -> Array:
        return self.expansion.intercept + self.table.worths(cells)[0].transpose(0, 2, 1)

    def _listing(self) -> Self | None:
        """This engine with a table of all coalitions, if that is exact and small."""
        fits = self.d <= _FEW_PLAYERS and self._fits(2**self.d)
        if not self.is_exact or not (self.is_listed or fits):
            return None
        twin = copy.copy(self)
        if not self.is_listed:
            twin.n_coalitions, twin.is_listed = 2**self.d, True
            twin._tabulate(0)
        return twin

    def interactions(self, n_jobs: int | None) -> Engine:
        if listing := self._listing():
            return _Interactions(listing)
        raise UnsupportedModelError(
            f"ProductKernelShapley has interactions only where it is exact, up to {_FEW_PLAYERS} "
            "features or groups. Use AutoShapley or KernelShapley, which sample them."
        )

    def mean_games(self, n_players: int) -> MeanGames | None:
        listing = self._listing()
        return None if listing is None else _ListedGames(listing, n_players)

    def walker(self, references: Table, players: Array) -> Walker:
        if self.expansion.is_mixture:  # a head would take its scores for exact
            return called_walker(self.response, references, self.of_column, players)
        return _Walker(self, references, players)

    def arranged(self, rows: Table) -> Array:
        return self.products.arranged(self._cells(rows))


def _more(n_nodes: int) -> int:
    return n_nodes + NODES * (1 + n_nodes // (4 * NODES))


class _Interactions(Engine):
    def __init__(self, engine: ProductEngine) -> None:
        self.engine = engine
        self.block_rows = max(1, _CELLS_PER_BLOCK // (engine.n_coalitions * len(engine.base_value)))

    def explain(self, rows: Table) -> Attribution:
        engine, players = self.engine, self.engine.players
        games = engine._games(engine.arranged(rows))
        values = np.zeros((len(rows), engine.n_players, engine.n_players, games.n_outputs))
        values[:, players[:, None], players] = exact_interactions(games).values
        return Attribution(values, games.full)


class _ListedGames(MeanGames):
    def __init__(self, engine: ProductEngine, n_players: int) -> None:
        super().__init__(engine.base_value, n_players, engine.d)
        self.engine = engine

    def __call__(self, rows: Table) -> Game:
        players, listed = self.engine.players, self.engine._games(self.engine.arranged(rows))
        active = np.tile(np.isin(np.arange(self.n_players), players), (len(rows), 1))

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            return listed.worth(games, parts, masks[..., players])

        return Game.of(
            worth, n_players=self.n_players, full=listed.full, empty=self.empty, active=active
        )


class _Walker:
    def __init__(self, engine: ProductEngine, references: Table, players: Array) -> None:
        self.engine, self.references = engine, engine.arranged(references)
        self.places = np.searchsorted(players, engine.players)
        self.own = np.full(len(players), -1)
        self.own[self.places] = np.arange(engine.d)
        self.cycles = engine.walk_cycles

    def __call__(self, rows: Table) -> Walks:
        return partial(self._walk, self.engine.arranged(rows))

    def _walk(self, cells: Array, references: Array, orders: Array, out: Array) -> None:
        visited, starts = np.unique(references, return_inverse=True)
        orders = self.own[orders]
        orders = orders[orders >= 0].reshape(len(orders), -1)
        scores = self.engine.products.walks(cells, self.references[visited], starts, orders)
        moved = np.arange(len(orders))[:, None], self.places[orders]
        out[moved] += np.diff(scores).transpose(0, 3, 1, 2)
