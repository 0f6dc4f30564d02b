"""Finding by trial which inputs each output of some steps reads, and confirming that on rows.

Exact values need each output of a hybrid of two rows to equal that of the row its input came from.
Every dependence that is found has a witness: two rows that differ in one player.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, islice
from math import comb
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from skshapley.column_map.batches import (
    N_ALONE,
    alone,
    batch_error,
    dense,
    differences,
    extremes,
    farthest_first,
    read_cells,
    slack_of,
    take_rows,
    unusual_rows,
    with_cancellation,
)
from skshapley.column_map.tracing import name_of
from skshapley.models.steps import transformed
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Players, Table, as_table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_MOST_LEVELS, _QUANTILES, _MODES = 256, 12, 4


class Hybrids(NamedTuple):
    """Rows that take the players in ``masks`` from row ``first``, and the rest from ``second``."""

    first: Array  # (h,)
    second: Array  # (h,)
    masks: Array  # (h, n_players)

    @classmethod
    def crossed(cls, first: Array, second: Array, masks: Array) -> Self:
        """Every mask for each pair of rows."""
        n = len(masks)
        return cls(first.repeat(n), second.repeat(n), np.tile(masks, (len(first), 1)))

    @classmethod
    def joined(cls, *parts: "Hybrids") -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Array | slice) -> Self:
        return type(self)(*(field[chosen] for field in self))


def plan_hybrids(
    rows: Array, others: Array, d: int, budget: int, rng: np.random.Generator
) -> Hybrids:
    """The most thorough of three levels that fits. The last tries every row, whatever it costs."""
    n_pairs = len(rows) * len(others)
    pairs = rows.repeat(len(others)), np.tile(others, len(rows))
    if d < 20 and n_pairs * (2**d - 2) <= budget:
        return Hybrids.crossed(*pairs, np.arange(1, 2**d - 1)[:, None] >> np.arange(d) & 1 > 0)
    n_random = budget // 4
    if n_pairs * 2 * d <= budget - n_random:
        swaps = np.eye(d, dtype=bool)
        planned = Hybrids.crossed(*pairs, np.vstack([swaps, ~swaps]))
    else:
        masks = separating_masks(d)
        n_partners = int(np.clip((budget - n_random) // (len(rows) * len(masks)), 1, len(others)))
        partners = np.resize(rng.permutation(others), len(rows) * n_partners)
        planned = Hybrids.crossed(rows.repeat(n_partners), partners, masks)
    return Hybrids.joined(planned, random_hybrids(rows, others, d, n_random, rng))


def random_hybrids(rows: Array, others: Array, d: int, n: int, rng: np.random.Generator) -> Hybrids:
    """Coalitions with the Shapley weights: each player is present with one uniform chance."""
    masks = rng.random((n, d), dtype=np.float32) < rng.random((n, 1), dtype=np.float32)
    return Hybrids(rng.choice(rows, n), rng.choice(others, n), masks)


def mosaic(table: Table, sources: Array, players: Players) -> Table:
    """Rows of which the ``i``-th takes player ``p`` from row ``sources[p, i]`` of the table."""
    n_bits, n_rows = max(1, (len(players) - 1).bit_length()), sources.shape[1]
    table = table.take(np.resize(sources, n_rows << n_bits))
    for bit in range(n_bits):  # each round merges neighbouring sets of players
        first, second = np.arange(len(table)).reshape(-1, 2, n_rows).swapaxes(0, 1).reshape(2, -1)
        masks = np.tile(players.of_column >> bit & 1 == 0, (len(first), 1))
        table = as_table(table.pairwise_mixer()(first, second, masks))
    return table


def levels_of(table: Table, players: Players) -> tuple[Table, Array]:
    """Few rows that hold each player's distinct values, and in how many of the first rows.

    A player with too many of them, or with none twice, shows its quantiles and commonest values.
    """
    if len(table) <= _QUANTILES + _MODES:
        return table, np.full(len(players), len(table))
    codes, chosen = table.codes(), []
    for columns in players.columns:
        axis = 0 if len(columns) > 1 else None  # which is much quicker
        _, first, counts = np.unique(
            codes[:, columns], axis=axis, return_index=True, return_counts=True
        )
        is_continuous = counts.max() == 1 and table.column(columns[0]).dtype.kind in "fMm"
        if is_continuous or len(first) > _MOST_LEVELS:
            even = np.linspace(0, len(first) - 1, _QUANTILES).astype(np.intp)
            first = first[np.union1d(np.r_[even, 1], np.argsort(-counts)[:_MODES])]  # gaps are 0
        chosen.append(first)
    sizes = np.array(list(map(len, chosen)))
    return mosaic(table, np.array([np.resize(c, sizes.max()) for c in chosen]), players), sizes


def plan_levels(ours: Array, theirs: Array, suspects: list[int]) -> Hybrids:
    """Each level of a suspect with each level of any other player, for two ``levels_of``.

    ``ours`` and ``theirs`` count the levels. Our rows follow theirs in the pool.
    """
    d, second = len(ours), np.arange(theirs.max())
    first, masks = len(second) + np.arange(ours.max()), separating_masks(d)

    def crossed(first: Array, second: Array, masks: Array) -> Hybrids:
        return Hybrids.crossed(first.repeat(len(second)), np.tile(second, len(first)), masks)

    n_singly = ours[suspects].sum() * len(second) + theirs[suspects].sum() * len(first)
    if len(first) * len(second) * len(masks) <= n_singly:
        return crossed(first, second, masks)
    swaps = np.eye(d, dtype=bool)[:, None]
    return Hybrids.joined(
        *(crossed(first[: ours[p]], second, swaps[p]) for p in suspects),
        *(crossed(first, second[: theirs[p]], ~swaps[p]) for p in suspects),
    )


@cache
def separating_masks(d: int) -> Array:
    """The fewest masks in which each player is once present while any other one is absent.

    Each player gets its own half of the masks, and no half contains another (Sperner, 1928).
    """
    n_masks = next(n for n in range(2, 64) if comb(n, n // 2) >= d)
    masks = np.zeros((n_masks, d), dtype=bool)
    halves = np.array(list(islice(combinations(range(n_masks), n_masks // 2), d)))
    masks[halves.T, np.arange(d)] = True
    return masks[masks.any(axis=1)]


def walks_to(hybrids: Hybrids, leading: Array) -> Iterator[tuple[Hybrids, Array, Array]]:
    """For each hybrid, rows around it, and the pairs of them that differ in one player alone.

    The rows lead from both of its parents to it, and one step away from it. ``leading`` marks for
    each the players that move first. Yields the rows, pairs ``(p, 2)`` and each pair's player.
    """
    d = hybrids.masks.shape[1]
    for first, second, mask, early in zip(*hybrids, leading, strict=True):
        order = np.lexsort((~early, ~mask))  # its own players, then the others: second to first
        path = np.argsort(order) < np.arange(d + 1)[:, None]
        masks = np.vstack([path, mask ^ np.eye(d, dtype=bool)])
        steps, around = np.arange(d), np.full(d, mask.sum())
        pairs = np.column_stack([np.r_[steps, around], np.r_[steps + 1, steps + d + 1]])
        yield Hybrids.crossed(first[None], second[None], masks), pairs, np.r_[order, steps]


MAX_SHARED = 6  # inputs of a column whose coalitions are enumerated for a pair of rows
MAX_PLAYERS = 2000  # following one mismatch takes twice as many rows

_CELLS_PER_CALL = 1 << 23
_WALKS_PER_ROUND, _MOST_SETS = 128, 8
_SEARCHED_COLUMNS = 256  # of a table whose distinct values are listed


class Witness(NamedTuple):
    """Two rows that differ in one player, and the two values of an output."""

    rows: Table
    values: Array
    slack: Array  # of all the probe's columns


@dataclass(frozen=True)
class Probe:
    """Steps, some of their output columns, and the players that each is known to read."""

    steps: list[Any]
    players: Players
    like: Table  # a row of the steps' output
    columns: Array
    reads: tuple[frozenset[int], ...]  # per column; empty while it has never changed
    witnesses: dict[tuple[int, int], Witness]  # by place in ``columns`` and player
    most_followed: int = MAX_SHARED  # a column known to have more players is no longer tested

    @property
    def title(self) -> str:
        return f"the steps {listing(map(name_of, self.steps))}"

    def cells(self, output: Table) -> Any:
        if output.n_columns != self.like.n_columns or output.labels != self.like.labels:
            raise batch_error(self.title)
        return read_cells(output, self.columns)

    def check_batches(self, rows: Table, known: Table) -> None:
        """Raise unless the rows most likely to differ come out alike alone and in a batch.

        Those are unusual rows, and two that hold the extremes of all columns.
        """
        positions, excess = extremes(rows, known)
        far, chosen = farthest_first(positions, excess), np.arange(len(rows))
        if len(rows) > N_ALONE:
            even = np.linspace(0, len(rows) - 1, 2 if len(far) else N_ALONE).astype(np.intp)
            wanted = [*unusual_rows(rows, known)[: N_ALONE - 3], *far[:1], *even]
            chosen = np.array(list(dict.fromkeys(wanted)))[: N_ALONE - 2 * bool(len(far))]
        tried = rows.take(chosen)
        if len(far) and len(rows) > N_ALONE:
            leading = [columns[0] for columns in self.players.columns]
            tried = tried.stack(mosaic(rows, positions[:, leading].T, self.players))
        few = tried.stack(rows.take(np.r_[far, 0]))
        together = self._run(few.stack(rows.take(rows.probe_rows()[::4])))
        backwards = self._run(few.take(np.arange(len(few))[::-1]))[::-1]
        slack = with_cancellation(slack_of(together), together)
        self._compare(backwards, together[: len(few)], slack)
        singly = np.vstack([dense(alone(self._run, tried, i)) for i in range(len(tried))])
        self._compare(singly, together[: len(tried)], slack)

    def _run(self, rows: Table) -> Any:
        return self.cells(transformed(self.steps, rows))

    def _compare(self, found: Any, expected: Any, slack: Array) -> None:
        if len(differences(found, expected, slack)[0]):
            raise batch_error(self.title)

    @property
    def _rows_per_call(self) -> int:
        widths = len(self.players.of_column), min(self.like.n_columns, 1024)
        return max(64, _CELLS_PER_CALL // max(widths))

    def confirmed(self, rows: Table, others: Table, budget: int) -> Self:
        """Try hybrids of ``rows`` and ``others``. Returns this, or a probe that knows more."""
        probe, d, rng = self, len(self.players), np.random.default_rng(0)
        most = self._rows_per_call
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

    def searched(self, rows: Table, others: Table, rare: Array) -> Self:
        """Try the distinct values of the inputs of ``rare`` columns with those of all players.

        A rule that seldom fires may need one rare cell from each side. Any player may be an input
        of a column that has never changed.
        """
        d, probe = len(self.players), self
        reads = [self.reads[place] or range(d) for place in np.flatnonzero(rare)]
        if not reads or d == 1 or not _has_levels(rows):
            return self
        (ours, n_ours), (theirs, n_theirs) = (levels_of(t, self.players) for t in (rows, others))
        hybrids = plan_levels(n_ours, n_theirs, sorted(set().union(*reads)))
        pool = theirs.stack(ours)
        for block in row_blocks(len(hybrids.first), self._rows_per_call):
            probe = probe._settled(pool, hybrids.take(block))
        return probe

    def _settled(self, pool: Table, hybrids: Hybrids, own: Table | None = None) -> Self:
        """Follow mismatches until these hybrids show none. ``own`` are the pool's last rows."""
        probe, d = self, len(self.players)
        everyone = np.arange(len(pool))
        # A whole row counts as a hybrid too: a rule on several of its cells may fire in no other.
        whole = Hybrids(everyone, 0 * everyone, np.ones((len(pool), d), dtype=bool))
        hybrids = Hybrids.joined(whole, hybrids)
        hybrids = hybrids._replace(masks=np.asfortranarray(hybrids.masks))  # read by player
        found = self._mixed_cells(pool, hybrids)
        parents = found[: len(pool)]
        slack = slack_of(parents)
        if own is not None and len(own) == 1:  # the engine needs it alone anyway
            self._compare(alone(self._run, own, 0), parents[-1:], with_cancellation(slack, parents))
        while True:
            wrong, columns = probe._mismatches(pool, hybrids, parents, found, slack)
            if not len(wrong):
                return probe
            columns, first = np.unique(columns, return_index=True)
            most = int(np.clip(_CELLS_PER_CALL // (2 * d * pool.n_columns), 1, _WALKS_PER_ROUND))
            probe = probe._followed(
                pool, hybrids.take(wrong[first[:most]]), columns[:most], parents
            )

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
        # Each set of mixed inputs takes a call of the steps, so many sets divide the hybrids.
        stride = -(-sum(1 < len(reads) <= self.most_followed for reads in by_reads) // _MOST_SETS)
        for turn, (reads, listed) in enumerate(by_reads.items()):
            places = np.array(listed)
            allowed, tried = slack[places], slice(None)
            if len(reads) <= 1:
                is_first = hybrids.masks[:, min(reads)] if reads else False
                expected = take_rows(parents[:, places], hybrids.second + steps * is_first)
            elif len(reads) <= self.most_followed:
                if not len(
                    (own := hybrids.take(tried := slice(turn % stride, None, stride))).masks
                ):
                    continue
                only = own.masks & np.isin(np.arange(len(self.players)), list(reads))
                expected = self._mixed_cells(pool, own._replace(masks=only))[:, places]
                allowed = with_cancellation(allowed, parents[:, places])
            else:
                continue
            rows, columns = differences(found[tried][:, places], expected, allowed)
            wrong.append((np.arange(len(steps))[tried][rows], places[columns]))
        rows, columns = map(np.concatenate, zip(*wrong, strict=True))
        return rows, columns

    def _followed(self, pool: Table, hybrids: Hybrids, columns: Array, parents: Any) -> Self:
        """Walk to each wrong hybrid one player at a time, and note what each step changes."""
        d, slack = len(self.players), slack_of(parents)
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
        finer = slack.copy()
        finer[columns] /= 2 * d  # several weak inputs may have added up to the mismatch
        news: dict[int, dict[int, int]] = defaultdict(dict)  # a step for each place and player
        for allowed in slack, finer:
            steps, places = differences(cells[ends[:, 0]], cells[ends[:, 1]], allowed)
            for i in np.unique(places * d + players[steps], return_index=True)[1]:
                if (player := int(players[steps[i]])) not in self.reads[places[i]]:
                    news[int(places[i])][player] = steps[i]
            if news:
                break
        else:  # no player is to blame
            raise batch_error(self.title)
        shown = [(place, *each) for place, new in news.items() for each in islice(new.items(), 2)]
        rows = as_table(self._mix(pool, stops.take(ends[[step for *_, step in shown]].ravel())))
        witnesses, slack = dict(self.witnesses), with_cancellation(slack, parents)
        for i, (place, player, step) in enumerate(shown):
            values = dense(cells[ends[step]])[:, place]
            witnesses[place, player] = Witness(rows.take(slice(2 * i, 2 * i + 2)), values, slack)
        reads = tuple(own.union(news.get(place, ())) for place, own in enumerate(self.reads))
        return replace(self, reads=reads, witnesses=witnesses)

    def effects(self, rows: Table, movers: list[int]) -> Array:
        """How much each of these players moves each column, ``(n_players, n_columns)``."""
        d, n = len(self.players), max(2, min(128, self._rows_per_call // (len(movers) + 1)))
        # Sorted, so that neither row order nor repeats matter.
        pool = rows.take(np.random.default_rng(0).choice(rows.distinct()[0], 2 * n))
        masks = np.vstack([np.zeros(d, dtype=bool), np.eye(d, dtype=bool)[movers]])
        hybrids = Hybrids.crossed(np.arange(n), np.arange(n, 2 * n), masks)
        cells = dense(self._mixed_cells(pool, hybrids)).reshape(n, len(masks), -1)
        effects = np.zeros((d, len(self.columns)))
        with np.errstate(invalid="ignore"):  # by roots, since ratios have heavy tails
            changes = np.nan_to_num(np.sqrt(np.abs(cells[:, 1:] - cells[:, :1])), posinf=0)
        effects[movers] = changes.mean(axis=0)
        return effects

    def check_witnesses(self, place: int) -> None:
        """Raise if what looked like a dependence of this column is gone when rows go alone."""
        for player in sorted(self.reads[place])[:3]:
            witness = self.witnesses.get((place, player))
            if witness and witness.rows.to_pandas().notna().any(axis=1).all():
                found = np.vstack([dense(alone(self._run, witness.rows, i)) for i in range(2)])
                self._compare(found[:, [place]], witness.values[:, None], witness.slack[[place]])


def _has_levels(table: Table) -> bool:
    return not sparse.issparse(table.native) and table.n_columns <= _SEARCHED_COLUMNS


def telling_rows(probe: Probe, background: Table) -> Table:
    """Rows spread evenly, rows with each column's extremes, levels and gaps, and added gaps."""
    chosen = [np.linspace(0, len(background) - 1, min(64, len(background))).astype(np.intp)]
    if not _has_levels(background):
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
            # Never in all columns: IterativeImputer treats a batch of nothing but gaps otherwise.
            frame.iloc[0, columns[::2]] = frame.iloc[1, columns[1::2] or columns] = np.nan
            with_gaps = rows.stack(rows.conform(as_table(frame)))
            probe.cells(transformed(probe.steps, with_gaps.take(slice(-8, None))))
            rows = with_gaps
            if columns is whole:
                break
    return rows


def _could_lack(column: Any) -> bool:
    return column.dtype.kind in "fO" and not column.hasnans
