"""The map from the model's columns to the players: proved, tested or declared."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skshapley.models.pipeline.batches import batch_error
from skshapley.models.pipeline.known import CONSTANT
from skshapley.models.pipeline.mixing import WAYS_OUT, mixing_error
from skshapley.models.pipeline.probing import Probe, telling_rows
from skshapley.models.pipeline.running import transformed
from skshapley.models.pipeline.structure import flatten, width_of
from skshapley.models.pipeline.tracing import UNKNOWN, UNPROVED, Trace, name_of, trace_steps
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

MAX_SHARED = 6

_SAMPLE_ROWS = 64
_IN_FIT, _PER_ROW, _PER_CALL, _IF_KNOWN = 16384, 4096, 16384, 32  # hybrids


class MapOptions(NamedTuple):
    """The user's ``mixed_columns``, ``column_map`` and ``probe_budget``."""

    mixed: str = "raise"
    declared: Mapping[Any, Any] | None = None
    budget: int | None = None


@dataclass(frozen=True, eq=False)
class Tested:
    """The first steps, up to the last of which nothing could be proved, and what they do."""

    probe: Probe
    names: list[str]  # of the probe's columns, as are the next two
    declared: Array
    is_searched: bool  # whether any column's players rest on trial alone
    options: MapOptions

    def confirmed(self, rows: Table, references: Table) -> Self:
        """Test on rows to explain. Returns this, or a map in which more columns have players."""
        usual = min(_PER_ROW * len(rows), _PER_CALL) if self.is_searched else _IF_KNOWN
        if len(rows) > 1:
            self.probe.check_batches(rows, references.take(references.probe_rows()))
        probe = self.probe.confirmed(rows, references, self.options.budget or usual)
        return self if probe is self.probe else self.learned(probe, in_fit=False)

    def learned(self, probe: Probe, *, in_fit: bool) -> Self:
        """Accept what the probe has found since, or raise."""
        mixed = self.options.mixed
        for place, (old, new) in enumerate(zip(self.probe.reads, probe.reads, strict=True)):
            advice = None
            if new != old and self.declared[place]:
                advice = "column_map declares otherwise: correct it."
            elif new != old and len(new) > 1 and mixed == "raise":
                advice = WAYS_OUT
            elif new != old and len(new) > 1 and mixed == "keep" and not in_fit:
                advice = "The background did not show this. Declare it in column_map."
            if advice:
                raise mixing_error(probe, place, max(new - old), self.names[place], advice)
        for place in [p for p, reads in enumerate(probe.reads) if len(reads) > 1][:2]:
            probe.check_witnesses(place)
        if mixed == "share":
            _check_shared(probe)
        return replace(self, probe=replace(probe, follows_mixed=mixed == "share"))


@dataclass(frozen=True)
class Preprocessing:
    """Transformers, and the player behind each of their output columns."""

    steps: list[Any]
    proved: Array  # per column a player or CONSTANT, or ``n_players`` + a place in the probe
    n_players: int = UNKNOWN  # of the input
    tested: Tested | None = None
    kept: Mapping[int, int] = field(default_factory=dict)  # the player of a mixed place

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

    @property
    def shared(self) -> dict[int, tuple[int, ...]]:
        """The players of each column whose value is to be shared among several."""
        if self.tested is None or self.tested.options.mixed != "share":
            return {}
        reads = {j: self.tested.probe.reads[place] for j, place in self.tested_columns().items()}
        return {j: tuple(sorted(players)) for j, players in reads.items() if len(players) > 1}


class Kept(NamedTuple):
    """A mixed column that plays on its own."""

    name: str
    inputs: frozenset[int]
    steps: list[Any]
    column: int  # of their output


class ColumnMapper:
    """Maps the chains of steps of one problem. Chains that begin alike are tested once."""

    def __init__(self, problem: Problem, options: MapOptions | None) -> None:
        self.problem, self.options = problem, options
        self.sample = sample_rows(problem.background)
        self.kept: dict[tuple[str, frozenset[int]], Kept] = {}
        self.unused_keys = list((options and options.declared) or ())
        self._tested: dict[tuple[Any, ...], Tested] = {}

    def trace(self, steps: list[Any]) -> Trace:
        return trace_steps(steps, self.sample.native, self.problem.players.of_column)

    def read(self, steps: list[Any]) -> Preprocessing:
        """Prove what can be proved, and test the rest."""
        players, steps = self.problem.players, flatten(steps)
        d = len(players)
        if not steps:
            return Preprocessing([], players.of_column, d)
        n_tested, head, sources = self._split(steps)
        origins = np.where(sources == CONSTANT, CONSTANT, head.origins[sources])
        columns = np.unique(sources[origins >= UNPROVED])
        if not len(columns):
            self._check_proof(steps, origins)
            self._declared(steps, np.arange(len(origins)), [], origins)
            return Preprocessing(steps, origins, d)
        proved = np.where(origins >= UNPROVED, d + np.searchsorted(columns, sources), origins)
        names = column_names(steps[:n_tested], self.sample)
        declared = self._declared(steps, sources, names, head.origins)
        key = *map(id, steps[:n_tested]), columns.tobytes(), *sorted(declared.items())
        if key not in self._tested:
            self._tested[key] = self._test(steps[:n_tested], head, columns, names, declared)
        tested = self._tested[key]
        return Preprocessing(steps, proved, d, tested, self._keep(tested))

    def _split(self, steps: list[Any]) -> tuple[int, Trace, Array]:
        """How many steps to test, their trace, and their output behind each final column."""
        traces = [Trace(self.sample.native, self.problem.players.of_column, [])]
        for step in steps:
            traces.append(trace_steps([step], *traces[-1][:2]))
        last = max((n for n, trace in enumerate(traces) if trace.doubts), default=len(steps))
        for n in range(last, len(steps)):
            output = traces[n].output
            if len(getattr(output, "shape", ())) == 2:
                rest = trace_steps(steps[n:], output, np.arange(width_of(output)))
                if not rest.doubts:
                    return n, traces[n], rest.origins
        return len(steps), traces[-1], np.arange(len(traces[-1].origins))

    def _probe(self, steps: list[Any], columns: Array, origins: Array) -> Probe:
        sets = {
            o: frozenset() if o in (CONSTANT, UNKNOWN) else frozenset({o % UNPROVED})
            for o in set(origins.tolist())
        }
        like = transformed(steps, self.sample).take(slice(1))
        return Probe(
            steps, self.problem.players, like, columns, tuple(map(sets.get, origins.tolist())), {}
        )  # type: ignore[arg-type]

    def _check_proof(self, steps: list[Any], origins: Array) -> None:
        """A small trial, in case a step of scikit-learn no longer does what it did."""
        columns = np.linspace(0, len(origins) - 1, min(len(origins), 256)).astype(np.intp)
        probe = self._probe(steps, columns, origins[columns])
        if (
            probe.confirmed(self.sample.take(slice(None, None, 16)), self.sample, _IF_KNOWN)
            is not probe
        ):
            raise batch_error(probe.title)

    def _test(
        self,
        steps: list[Any],
        head: Trace,
        columns: Array,
        names: list[str],
        declared: dict[int, frozenset[int]],
    ) -> Tested:
        background, origins = self.problem.background, head.origins[columns]
        is_declared = np.isin(columns, list(declared))
        is_searched = bool(((origins == UNKNOWN) & ~is_declared).any())
        if self.options is None and is_searched:
            raise UnsupportedModelError(
                f"The step {listing(map(name_of, self.trace(steps).doubts))} may mix columns, and "
                "this explainer needs each column that the model sees to come from one feature. "
                "Use KernelShapley, or make those columns one player with feature_groups."
            )
        options, probe = self.options or MapOptions(), self._probe(steps, columns, origins)
        reads = [declared.get(j, own) for j, own in zip(columns.tolist(), probe.reads, strict=True)]
        probe = replace(probe, reads=tuple(reads))
        start = Tested(probe, [names[j] for j in columns], is_declared, is_searched, options)
        if options.mixed == "raise" and (mixed := [p for p, r in enumerate(reads) if len(r) > 1]):
            raise UnsupportedModelError(
                f"column_map declares that {start.names[mixed[0]]!r} mixes the columns "
                f"{listing(probe.players.names[p] for p in sorted(reads[mixed[0]]))}. {WAYS_OUT}"
            )
        rows = telling_rows(probe, background) if is_searched else self.sample
        probe.check_batches(rows, self.sample)
        probe = probe.confirmed(
            rows, rows, max(_IN_FIT // 2, options.budget or 0) if is_searched else 256
        )
        if is_searched and len(background) > _SAMPLE_ROWS:
            start.learned(probe, in_fit=True)  # so that a refusal comes quickly
            probe = replace(probe, follows_mixed=options.mixed != "keep").confirmed(
                background, self.sample, _IN_FIT // 2
            )
        return start.learned(probe, in_fit=True)

    def _declared(
        self, steps: list[Any], sources: Array, names: list[str], origins: Array
    ) -> dict[int, frozenset[int]]:
        """The user's ``column_map``, for the outputs of the tested steps."""
        declared: dict[int, frozenset[int]] = {}
        if not (self.options and self.options.declared):
            return declared
        places: dict[Any, int] = {name: j for j, name in enumerate(names)}
        for j, name in enumerate(column_names(steps, self.sample)):
            places[name] = places[j] = int(sources[j])
        for key, inputs in self.options.declared.items():
            if (place := places.get(key, places.get(str(key)))) is None:
                continue
            self.unused_keys = [other for other in self.unused_keys if other != key]
            players = self._players_named(key, inputs)
            if origins[place] >= UNPROVED:
                declared[place] = players
            elif place != CONSTANT and origins[place] != CONSTANT and {origins[place]} != players:
                raise ValueError(
                    f"column_map declares {inputs!r} for {key!r}, which is proved to come from "
                    f"{self.problem.players.names[origins[place]]!r} alone. Correct or drop it."
                )
        return declared

    def _players_named(self, key: Any, inputs: Any) -> frozenset[int]:
        background, players = self.problem.background, self.problem.players
        of_column = players.of_column.tolist()
        known: dict[Any, int] = dict(enumerate(of_column)) | {
            n: p for p, n in enumerate(players.names)
        }
        known |= dict(zip(background.labels or background.names, of_column, strict=True))
        listed = list(inputs) if isinstance(inputs, list | tuple | set | frozenset) else [inputs]
        listed = [inputs] if isinstance(inputs, tuple) and inputs in known else listed
        if unknown := [each for each in listed if each not in known]:
            raise ValueError(
                f"column_map[{key!r}] names {listing(unknown)}, which X does not have. Use these "
                f"columns: {listing(background.labels or background.names)}."
            )
        return frozenset(known[each] for each in listed)

    def _keep(self, tested: Tested) -> dict[int, int]:
        """Make players of the mixed columns; members that make the same one share it."""
        players, probe = self.problem.players, tested.probe
        kept = {}
        for place, reads in enumerate(probe.reads if tested.options.mixed == "keep" else ()):
            if len(reads) > 1:
                key, name = (tested.names[place], reads), tested.names[place]
                taken = {
                    *players.names,
                    *self.problem.background.names,
                    *(k.name for k in self.kept.values()),
                }
                while name in taken:
                    name += " (derived)"
                self.kept.setdefault(key, Kept(name, reads, probe.steps, int(probe.columns[place])))
                kept[place] = len(players) + list(self.kept).index(key)
        return kept


def _check_shared(probe: Probe) -> None:
    pairs = [(min(reads), p) for reads in probe.reads if len(reads) > 1 for p in reads]
    d = len(probe.players)
    graph = sparse.csr_array(
        (np.ones(len(pairs)), np.array(pairs, dtype=np.intp).reshape(-1, 2).T), (d, d)
    )
    component = connected_components(graph, directed=False)[1]
    largest = np.flatnonzero(component == np.bincount(component).argmax())
    if len(largest) > MAX_SHARED:
        raise UnsupportedModelError(
            f"In {probe.title}, the {len(largest)} columns "
            f"{listing(probe.players.names[p] for p in largest)} are mixed with each other, and "
            f"the limit of mixed_columns='share' is {MAX_SHARED}. Use mixed_columns='keep', "
            "KernelShapley, or make some of them one player with feature_groups."
        )


def column_names(steps: list[Any], sample: Table) -> list[str]:
    """What the steps call their output: its labels, or the names that they pass along."""
    output = transformed(steps, sample)
    if output.labels is not None:
        return output.names
    names: Any = sample.names
    with suppress(Exception):  # a step of the user's own need not name its output
        for step in steps:
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
        if len(names) == output.n_columns:
            return list(map(str, names))
    return output.names


def read_preprocessing(problem: Problem) -> Preprocessing:
    """The map for an explainer that does not confirm it in ``explain``, and so needs a proof."""
    return ColumnMapper(problem, None).read(problem.response.steps)


def sample_rows(background: Table) -> Table:
    """A few rows, spread evenly, on which steps show the width and labels of their output."""
    n_rows = min(len(background), _SAMPLE_ROWS)
    return background.take(np.linspace(0, len(background) - 1, n_rows).astype(np.intp))
