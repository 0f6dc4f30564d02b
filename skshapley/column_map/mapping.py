"""The map from the model's columns to the players: proved, tested or declared."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from skshapley.column_map.batches import differences, read_cells, slack_of
from skshapley.column_map.imputers import Imputation
from skshapley.column_map.probing import MAX_SHARED, Probe, separating_masks
from skshapley.column_map.symbolic import UNKNOWN
from skshapley.column_map.tracing import name_of
from skshapley.models.steps import branches_of, flatten, run_step, transformed, width_of
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table, as_table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

WAYS_OUT = (
    "Set mixed_columns='keep' to explain that column as a feature of its own. For values on its "
    "inputs, use AutoShapley or KernelShapley, or make them one player with feature_groups."
)


def mixing_error(
    probe: Probe, place: int, player: int, name: str, advice: str
) -> UnsupportedModelError:
    """Name the step in which a column also reads ``player``. Its witness is other people's data."""
    probe.check_witnesses(place)
    names, reads = probe.players.names, sorted(probe.reads[place])
    witness = probe.witnesses[place, player]
    others = [probe.witnesses.get((place, p)) for p in reads if p != player]
    other = next((each for each in others if each is not None), None)
    step = None if other is None else _culprit(probe.steps, witness.rows.stack(other.rows).native)
    subject = f"One of {probe.title}" if step is None else f"The step {name_of(step)}"
    return UnsupportedModelError(
        f"{subject} mixes the columns {listing(names[p] for p in reads)} into {name!r}, and this "
        f"explainer is exact only if it knows the one feature behind each column. {advice}"
    )


def _culprit(steps: list[Any], X: Any) -> Any:
    """The first step with an output that changes within both pairs of the four rows ``X``."""
    for step in flatten(steps):
        output = run_step(step, X)
        if np.ndim(output) == 2 or hasattr(output, "columns"):
            cells = read_cells(as_table(output), np.arange(width_of(output)))
            pair, column = differences(cells[::2], cells[1::2], slack_of(cells))
            if np.intersect1d(column[pair == 0], column[pair == 1]).size:
                inner = (_culprit(branch.steps, X) for branch in branches_of(step, X) or [])
                return next((each for each in inner if each is not None), step)
        X = output
    return None


# Hybrids that are tried in ``explain``.
_PER_ROW, _PER_CALL = 4096, 16384
IF_KNOWN = 32  # where every column is proved or declared


class MapOptions(NamedTuple):
    """The user's ``mixed_columns``, ``column_map`` and ``probe_budget``."""

    mixed: str = "raise"
    declared: Mapping[Any, Any] | None = None
    budget: int | None = None
    keeps_places: bool = True  # whether a kept column that replaces an input is that player


@dataclass(frozen=True, eq=False)
class Tested:
    """The first steps, up to the last of which nothing could be proved, and what they do."""

    probe: Probe
    names: list[str]  # of the probe's columns, as are the next two
    declared: Array
    rare: Array  # whether it seldom or never changed in fit
    is_searched: bool  # whether any column's players rest on trial alone
    options: MapOptions
    is_proved: bool = False  # whether its code can read no more than it was seen to

    def confirmed(self, rows: Table, references: Table) -> Self:
        """Test on rows to explain. Returns this, or a map in which more columns have players."""
        if self.is_proved:
            return self
        usual = min(_PER_ROW * len(rows), _PER_CALL) if self.is_searched else IF_KNOWN
        if len(rows) > 1:
            self.probe.check_batches(rows, references.take(references.probe_rows()))
        budget = self.options.budget or usual
        probe = self.probe.confirmed(rows, references, budget)
        per_pair = max(16, 2 * len(rows) * len(separating_masks(len(probe.players))))
        # Unless the user asked for less than usual, or all pairs were tried.
        if self.is_searched and usual <= budget < len(references) * per_pair:
            probe = probe.searched(rows, references, self.rare)
        return self if probe is self.probe else self.learned(probe, in_fit=False)

    def leads(self, references: Table) -> dict[int, int]:
        """For each mixed place, the input with the largest effect on it."""
        probe, inputs = self.probe, {p: r for p, r in enumerate(self.probe.reads) if len(r) > 1}
        effects = probe.effects(references, sorted(frozenset().union(*set(inputs.values()))))
        return {p: max(sorted(own), key=effects[:, p].__getitem__) for p, own in inputs.items()}

    def learned(self, probe: Probe, *, in_fit: bool) -> Self:
        """Accept what the probe has found since, or raise."""
        mixed = self.options.mixed
        for place, (old, new) in enumerate(zip(self.probe.reads, probe.reads, strict=True)):
            advice = None
            if len(new) == len(old):
                continue
            if self.declared[place]:
                advice = "column_map declares otherwise: correct it."
            elif len(new) > 1 and mixed == "raise":
                advice = WAYS_OUT
            elif len(new) > 1 >= len(old) and mixed == "keep" and not in_fit:
                advice = "The background did not show this. Declare it in column_map."
            if advice:
                raise mixing_error(probe, place, min(new - old), self.names[place], advice)
        mixed_places = [place for place, reads in enumerate(probe.reads) if len(reads) > 1]
        for place in mixed_places[:2]:
            probe.check_witnesses(place)
        most = MAX_SHARED if mixed == "share" else 1
        return replace(self, probe=replace(probe, most_followed=most))


@dataclass(frozen=True)
class Preprocessing:
    """Transformers, and the player behind each of their output columns."""

    steps: list[Any]
    proved: Array  # per column a player or CONSTANT, or ``n_players`` + a place in the probe
    n_players: int = UNKNOWN  # of the input
    tested: Tested | None = None
    kept: Mapping[int, int] = field(default_factory=dict)  # the player that a mixed place follows
    imputations: tuple[Imputation, ...] = ()  # the map holds only where these find no gaps

    def transform(self, rows: Table) -> Table:
        """The final estimator's input, which is not to be changed."""
        return transformed(self.steps, rows)

    @property
    def player_of(self) -> Array:
        """Per column. One that is constant, or is in ``shared``, may name any player."""
        players = np.maximum(self.proved, 0)
        if self.tested is not None:
            reads = self.tested.probe.reads
            owners = np.array([self.kept.get(p, min(r, default=0)) for p, r in enumerate(reads)])
            is_tested = self.proved >= self.n_players
            players[is_tested] = owners[self.proved[is_tested] - self.n_players]
        return players

    def tested_columns(self) -> dict[int, int]:
        """The place in the probe behind each column that was not proved."""
        columns = np.flatnonzero(self.proved >= self.n_players)
        return dict(
            zip(columns.tolist(), (self.proved[columns] - self.n_players).tolist(), strict=True)
        )

    @cached_property
    def shared(self) -> dict[int, tuple[int, ...]]:
        """The players of each column whose value is to be shared among several."""
        if self.tested is None or self.tested.options.mixed != "share":
            return {}
        reads = self.tested.probe.reads
        inputs = {own: tuple(sorted(own)) for own in set(reads) if len(own) > 1}
        places = self.tested_columns().items()
        return {j: inputs[reads[p]] for j, p in places if reads[p] in inputs and p not in self.kept}

    def nearby(self, references: Table) -> Self:
        """The map of a nearby game: each mixed column follows the input that moves it most."""
        leads = {} if self.tested is None or not self.shared else self.tested.leads(references)
        return replace(self, kept={**self.kept, **leads}, imputations=())


class Kept(NamedTuple):
    """A mixed column that plays on its own."""

    name: str
    inputs: frozenset[int]
    steps: list[Any]
    column: int  # of their output
