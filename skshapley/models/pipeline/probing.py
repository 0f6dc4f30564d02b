"""Finding by trial which inputs each output of some steps reads, and confirming that on rows.

Exact values need each output of a hybrid of two rows to equal that of the row its input came from.
Every dependence that is found has a witness: two rows that differ in one player.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from skshapley.models.pipeline.batches import alone, batch_error, rows_to_try_alone
from skshapley.models.pipeline.cells import dense, differences, read_cells, slack_of, take_rows
from skshapley.models.pipeline.hybrids import Hybrids, plan_hybrids, walks_to
from skshapley.models.pipeline.running import transformed
from skshapley.models.pipeline.tracing import name_of
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Players, Table, as_table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

MAX_PLAYERS = 2000  # following one mismatch takes twice as many rows

_CELLS_PER_CALL = 1 << 23
_WALKS_PER_ROUND = 128


class Witness(NamedTuple):
    """Two rows that differ in one player, and the two values of an output."""

    rows: Table
    values: Array


@dataclass(frozen=True)
class Probe:
    """Steps, some of their output columns, and the players that each is known to read."""

    steps: list[Any]
    players: Players
    like: Table  # a row of the steps' output
    columns: Array
    reads: tuple[frozenset[int], ...]  # per column; empty while it has never changed
    witnesses: dict[tuple[int, int], Witness]  # by place in ``columns`` and player
    follows_mixed: bool = True  # whether columns with several players are confirmed too

    @property
    def title(self) -> str:
        return f"the steps {listing(map(name_of, self.steps))}"

    def cells(self, output: Table) -> Any:
        if output.n_columns != self.like.n_columns or output.labels != self.like.labels:
            raise batch_error(self.title)
        return read_cells(output, self.columns)

    def check_batches(self, rows: Table, known: Table) -> None:
        """Raise unless some rows come out alike forwards, reversed and alone."""
        chosen = rows_to_try_alone(rows, known)
        batch = rows.take(np.r_[chosen, rows.probe_rows()[::4]])
        together = self._run(batch)
        tried = [self._run(batch.take(np.arange(len(batch))[::-1]))[::-1]]
        tried += [alone(self._run, batch, place) for place in range(len(chosen))]
        self._compare(tried[0], together, together)
        self._compare(
            np.vstack([dense(each) for each in tried[1:]]), together[: len(chosen)], together
        )

    def _run(self, rows: Table) -> Any:
        return self.cells(transformed(self.steps, rows))

    def _compare(self, found: Any, expected: Any, typical: Any) -> None:
        if len(differences(found, expected, slack_of(typical))[0]):
            raise batch_error(self.title)

    def confirmed(self, rows: Table, others: Table, budget: int) -> Self:
        """Try hybrids of ``rows`` and ``others``. Returns this, or a probe that knows more."""
        probe, d, rng = self, len(self.players), np.random.default_rng(0)
        most = max(64, _CELLS_PER_CALL // max(rows.n_columns, min(self.like.n_columns, 1024)))
        blocks = row_blocks(len(rows), max(1, most // (2 + d.bit_length() * 2)))
        for block in blocks:
            own = rows if len(blocks) == 1 else rows.take(block)
            share = min(most, max(8, budget // len(blocks)))
            chosen = rng.permutation(len(others))[: max(len(own) // 8, share // 16, 4)]
            pool = (
                others.take(chosen).stack(own) if len(chosen) < len(others) else others.stack(own)
            )
            first, second = np.arange(len(chosen), len(pool)), np.arange(len(chosen))
            probe = probe._settled(pool, plan_hybrids(first, second, d, share, rng), own)
        return probe

    def _settled(self, pool: Table, hybrids: Hybrids, own: Table) -> Self:
        """Follow mismatches until these hybrids show none. ``own`` are the pool's last rows."""
        probe, d = self, len(self.players)
        everyone = np.arange(len(pool))
        whole = Hybrids(everyone, everyone, np.ones((len(pool), d), dtype=bool))
        both = Hybrids.joined(whole, hybrids)
        both = both._replace(masks=np.asfortranarray(both.masks))  # they are read by player
        cells, hybrids = self._mixed_cells(pool, both), both.take(slice(len(pool), None))
        parents, found = cells[: len(pool)], cells[len(pool) :]
        slack = slack_of(parents)
        if len(own) == 1:  # the engine needs it alone anyway
            self._compare(alone(self._run, own, 0), parents[-1:], parents)
        while True:
            wrong, columns = probe._mismatches(pool, hybrids, parents, found, slack)
            if not len(wrong):
                return probe
            columns, first = np.unique(columns, return_index=True)
            most = int(np.clip(_CELLS_PER_CALL // (2 * d * pool.n_columns), 1, _WALKS_PER_ROUND))
            probe = probe._followed(pool, hybrids.take(wrong[first[:most]]), columns[:most], slack)

    def _mix(self, pool: Table, hybrids: Hybrids) -> Any:
        first, second, masks = hybrids
        return pool.pairwise_mixer()(first, second, self.players.column_masks(masks))

    def _mixed_cells(self, pool: Table, hybrids: Hybrids) -> Any:
        return self.cells(as_table(apply_steps(self.steps, self._mix(pool, hybrids))))

    def _mismatches(
        self, pool: Table, hybrids: Hybrids, parents: Any, found: Any, slack: Array
    ) -> tuple[Array, Array]:
        """The hybrids and columns whose cells do not follow from the players that they read."""
        by_reads = defaultdict(list)
        for place, reads in enumerate(self.reads):
            by_reads[reads].append(place)
        wrong, steps = [(np.arange(0), np.arange(0))], hybrids.first - hybrids.second
        for reads, listed in by_reads.items():
            places = np.array(listed)
            if len(reads) <= 1:
                is_first = hybrids.masks[:, min(reads)] if reads else False
                expected = take_rows(parents[:, places], hybrids.second + steps * is_first)
            elif self.follows_mixed:
                only = hybrids.masks & np.isin(np.arange(len(self.players)), list(reads))
                expected = self._mixed_cells(pool, hybrids._replace(masks=only))[:, places]
            else:
                continue
            rows, columns = differences(found[:, places], expected, slack[places])
            wrong.append((rows, places[columns]))
        rows, columns = map(np.concatenate, zip(*wrong, strict=True))
        return rows, columns

    def _followed(self, pool: Table, hybrids: Hybrids, columns: Array, slack: Array) -> Self:
        """Walk to each wrong hybrid one player at a time, and note what each step changes."""
        d = len(self.players)
        if d > MAX_PLAYERS:
            raise UnsupportedModelError(
                f"Finding which of {d:,} features {self.title} read is past the limit of "
                f"{MAX_PLAYERS:,}. Declare it with column_map, or use KernelShapley."
            )
        leading = np.array([np.isin(np.arange(d), list(self.reads[c])) for c in columns])
        walks, pairs, movers = zip(*walks_to(hybrids, leading), strict=True)
        stops, players = Hybrids.joined(*walks), np.concatenate(movers)
        ends = np.concatenate([each + i * (2 * d + 1) for i, each in enumerate(pairs)])
        cells = self._mixed_cells(pool, stops)
        steps, places = differences(cells[ends[:, 0]], cells[ends[:, 1]], slack)
        _, first = np.unique(places * d + players[steps], return_index=True)
        reads, witnesses = list(self.reads), dict(self.witnesses)
        rows = (
            as_table(self._mix(pool, stops.take(ends[steps[first]].ravel())))
            if len(first)
            else pool
        )
        for i, (step, place) in enumerate(zip(steps[first], places[first].tolist(), strict=True)):
            player = int(players[step])
            if player not in reads[place]:
                reads[place] |= {player}
                values = dense(cells[ends[step]])[:, place]
                witnesses[place, player] = Witness(rows.take(slice(2 * i, 2 * i + 2)), values)
        if tuple(reads) == self.reads:  # no player is to blame
            raise batch_error(self.title)
        return replace(self, reads=tuple(reads), witnesses=witnesses)

    def check_witnesses(self, place: int) -> None:
        """Raise if what looked like a dependence of this column is gone when rows go alone."""
        for player in sorted(self.reads[place])[:3]:
            if witness := self.witnesses.get((place, player)):
                found = np.vstack([dense(alone(self._run, witness.rows, i)) for i in range(2)])
                expected = witness.values[:, None]
                self._compare(found[:, [place]], expected, expected)


def telling_rows(probe: Probe, background: Table) -> Table:
    """Rows spread evenly, rows with each column's extremes, levels and gaps, and added gaps."""
    chosen = [np.linspace(0, len(background) - 1, min(64, len(background))).astype(np.intp)]
    if sparse.issparse(background.native) or background.n_columns > 256:
        return background.take(chosen[0])
    for codes in background.codes().T:
        first = np.unique(codes, return_index=True)[1]
        n_kept = min(len(first), 12 if len(first) <= 64 else 4)
        chosen.append(
            first[np.r_[np.linspace(0, len(first) - 1, n_kept).astype(np.intp), 1 % len(first)]]
        )
    rows = background.take(np.unique(np.concatenate(chosen)))
    whole = [j for j in range(rows.n_columns) if _could_lack(rows.column(j))]
    for columns in [whole, *([j] for j in whole[:16])] if whole else []:
        frame = rows.take(np.array([0, len(rows) - 1])).to_pandas().copy()
        with suppress(Exception):  # steps may reject a gap where training had none
            frame.iloc[:, columns] = np.nan
            with_gaps = rows.stack(rows.conform(as_table(frame)))
            probe.cells(transformed(probe.steps, with_gaps.take(slice(-8, None))))
            rows = with_gaps
            if columns is whole:
                break
    return rows


def _could_lack(column: Any) -> bool:
    return column.dtype.kind in "fO" and not column.hasnans
