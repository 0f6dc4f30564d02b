"""Making the map of a chain of steps: prove what can be proved, and test the rest."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from skshapley.column_map.batches import batch_error, dense, rare_columns, read_cells
from skshapley.column_map.declarations import Declarations, column_names
from skshapley.column_map.imputers import Imputation, marker_of, reads_other_columns, stand_in
from skshapley.column_map.mapping import IF_KNOWN, WAYS_OUT, Kept, MapOptions, Preprocessing, Tested
from skshapley.column_map.probing import MAX_PLAYERS, Probe, telling_rows
from skshapley.column_map.stock_steps import CONSTANT
from skshapley.column_map.symbolic import MIXED, UNPROVED, bound_of
from skshapley.column_map.tracing import (
    Trace,
    name_of,
    steps_before,
    trace_steps,
)
from skshapley.models.problem import Problem
from skshapley.models.steps import flatten, transformed, width_of
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_SAMPLE_ROWS = 64
_IN_FIT, _DECLARED_IN_FIT = 8192, 256  # hybrids; the first is spent twice on a large background


class ColumnMapper:
    """Maps the chains of steps of one problem. Chains that begin alike are tested once.

    Without ``options``, a step that may mix players is refused, not tested.
    """

    def __init__(self, problem: Problem, options: MapOptions | None) -> None:
        self.problem, self.options = problem, options
        self.sample = sample_rows(problem.background)
        self.folds_by_trial = False  # whether a step was only tested to be affine
        self.kept: dict[tuple[Any, ...], Kept] = {}
        declared = None if options is None else options.declared
        self.declarations = Declarations(declared, problem, self.sample)
        self._tested: dict[tuple[Any, ...], Tested] = {}
        self._traced: dict[tuple[int, ...], tuple[Any, Trace]] = {}  # a held step keeps its id
        self._plain: dict[tuple[int, ...], tuple[Any, list[Imputation]]] = {}

    def doubts(self, steps: list[Any]) -> list[Any]:
        """The plain steps, inside these, of which nothing can be proved."""
        return [doubt for trace in self._traces(flatten(steps)) for doubt in trace.doubts]

    def _traces(self, steps: list[Any]) -> list[Trace]:
        """The trace of the sample before the steps, and after each."""
        traces = [Trace(self.sample.native, self.problem.players.of_column, [])]
        for n, step in enumerate(steps, 1):
            if (key := tuple(map(id, steps[:n]))) not in self._traced:
                self._traced[key] = step, trace_steps([step], *traces[-1][:2])
            traces.append(self._traced[key][1])
        return traces

    def read(self, steps: list[Any]) -> Preprocessing:
        """Prove what can be proved, and test the rest."""
        steps = flatten(steps)
        plain, imputations = self._with_plain_imputers(steps)
        found = replace(self._read(plain), steps=steps)
        if self.options is None or self.options.mixed != "keep":
            return replace(found, imputations=tuple(imputations))
        return replace(found, kept=self._keep(found.tested, steps)) if found.tested else found

    def _with_plain_imputers(self, steps: list[Any]) -> tuple[list[Any], list[Imputation]]:
        """The steps, with stand-ins for the imputers that read other columns."""
        options = self.options or MapOptions()
        if options.mixed == "raise" or not options.keeps_places:
            return steps, []
        plain, imputations = [], []
        for n, trace in enumerate(self._traces(steps)[1:], 1):
            if (key := tuple(map(id, steps[:n]))) not in self._plain:
                self._plain[key] = self._replaced(steps[:n], trace.doubts)
            plain.append(self._plain[key][0])
            imputations += self._plain[key][1]
        return plain, imputations

    def _replaced(self, steps: list[Any], doubts: list[Any]) -> tuple[Any, list[Imputation]]:
        """The last step, or a copy with stand-ins for those of its ``doubts`` that are imputers."""
        stand_ins, imputations = {}, []
        for imputer in filter(reads_other_columns, doubts):
            before = steps_before(imputer, steps, self.sample.native) or []
            with warnings.catch_warnings(action="ignore"):  # the imputer has said the same
                stand_ins[id(imputer)], filled = stand_in(imputer, transformed(before, self.sample))
            is_late = not all(map(reads_other_columns, self.doubts(before)))
            imputations.append(Imputation(before, filled, marker_of(imputer), is_late))
        # What is in the memo of a copy takes the place of its original, at any depth.
        return copy.deepcopy(steps[-1], stand_ins) if stand_ins else steps[-1], imputations

    def _read(self, steps: list[Any]) -> Preprocessing:
        players, d = self.problem.players, len(self.problem.players)
        if not steps:
            return Preprocessing([], players.of_column, d)
        n_tested, head, sources = self._split(steps)
        origins = np.where(sources == CONSTANT, CONSTANT, head.origins[sources])
        columns = np.unique(sources[origins >= UNPROVED])
        if not len(columns):
            self._check_proof(steps, origins)
            self.declarations.read(steps, np.arange(len(origins)), [], origins)
            return Preprocessing(steps, origins, d)
        proved = np.where(origins >= UNPROVED, d + np.searchsorted(columns, sources), origins)
        names = column_names(steps[:n_tested], self.sample)
        declared = self.declarations.read(steps, sources, names, head.origins)
        key = *map(id, steps[:n_tested]), columns.tobytes(), *sorted(declared.items())
        if key not in self._tested:
            # What the steps say of made-up rows would tell the user nothing.
            with warnings.catch_warnings(action="ignore"):
                self._tested[key] = self._test(steps[:n_tested], head, columns, names, declared)
        return Preprocessing(steps, proved, d, self._tested[key])

    def _split(self, steps: list[Any]) -> tuple[int, Trace, Array]:
        """How many steps to test, their trace, and their output behind each final column."""
        traces = self._traces(steps)
        last = max((n for n, trace in enumerate(traces) if trace.doubts), default=len(steps))
        for n in range(last, len(steps)):
            output = traces[n].output
            if len(getattr(output, "shape", ())) == 2:
                rest = trace_steps(steps[n:], output, np.arange(width_of(output)))
                if not rest.doubts:
                    return n, traces[n], rest.origins
        return len(steps), traces[-1], np.arange(len(traces[-1].origins))

    def _probe(self, steps: list[Any], columns: Array, origins: Array) -> Probe:
        reads = tuple(
            frozenset({origin % UNPROVED}) if CONSTANT < origin < MIXED else frozenset()
            for origin in origins.tolist()
        )
        like = transformed(steps, self.sample).take(slice(1))
        return Probe(steps, self.problem.players, like, columns, reads, {})

    def _check_proof(self, steps: list[Any], origins: Array) -> None:
        """A small trial, in case a step of scikit-learn no longer does what it did."""
        columns = np.linspace(0, len(origins) - 1, min(len(origins), 256)).astype(np.intp)
        probe = self._probe(steps, columns, origins[columns])
        rows = self.sample.take(slice(None, None, 16))
        if probe.confirmed(rows, self.sample, IF_KNOWN) is not probe:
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
        is_searched = bool(((origins >= MIXED) & ~np.isin(columns, list(declared))).any())
        # A column declared to have no input has not changed yet, and may still find its player.
        declared = {j: reads for j, reads in declared.items() if reads}
        is_declared = np.isin(columns, list(declared))
        if self.options is None and is_searched:
            raise UnsupportedModelError(
                f"The step {listing(map(name_of, self.doubts(steps)))} may mix columns, and "
                "this explainer needs each column that the model sees to come from one feature. "
                "Use KernelShapley, or make those columns one player with feature_groups."
            )
        options, probe = self.options or MapOptions(), self._probe(steps, columns, origins)
        reads = [declared.get(j, own) for j, own in zip(columns.tolist(), probe.reads, strict=True)]
        if options.mixed == "share" and len(probe.players) > MAX_PLAYERS:  # too many to search
            everyone, is_searched = frozenset(range(len(probe.players))), False
            reads = [own or everyone for own in reads]
        probe = replace(probe, reads=tuple(reads))
        rare = rare_columns(probe.cells(transformed(steps, self.sample)))
        start = Tested(probe, [names[j] for j in columns], is_declared, rare, is_searched, options)
        if options.mixed == "raise" and (mixed := [p for p, r in enumerate(reads) if len(r) > 1]):
            raise UnsupportedModelError(
                f"column_map declares that {start.names[mixed[0]]!r} mixes the columns "
                f"{listing(probe.players.names[p] for p in sorted(reads[mixed[0]]))}. {WAYS_OUT}"
            )
        rows = telling_rows(probe, background) if is_searched else self.sample
        probe.check_batches(rows if is_searched else background, self.sample)
        budget = max(_IN_FIT, options.budget or 0) if is_searched else _DECLARED_IN_FIT
        probe = probe.confirmed(rows, rows, budget)
        # A column without a player must be the same in every row of the background.
        if (is_searched or not all(probe.reads)) and len(background) > _SAMPLE_ROWS:
            probe = start.learned(probe, in_fit=True).probe  # so that a refusal comes quickly
            probe = probe.confirmed(background, self.sample, _IN_FIT if is_searched else budget)
        # Nothing is left to find once each column has shown all that its code can read.
        is_whole = probe.reads == tuple(map(bound_of, origins.tolist()))
        is_proved = is_whole and bool((origins >= MIXED).all())
        found = start.learned(probe, in_fit=True)
        return replace(found, is_searched=is_searched and not is_whole, is_proved=is_proved)

    def _keep(self, tested: Tested, steps: list[Any]) -> dict[int, int]:
        """Make players of the mixed columns; members that make the same one share it."""
        players, probe = self.problem.players, tested.probe
        mixed = [place for place, reads in enumerate(probe.reads) if len(reads) > 1]
        if not mixed:
            return {}
        steps = steps[: len(probe.steps)]  # the user's own, without stand-ins
        cells = dense(read_cells(transformed(steps, self.sample), probe.columns[mixed]))
        taken = {*players.names, *self.problem.background.names}
        taken |= {kept.name for kept in self.kept.values()}
        owners = {}
        for place, column in zip(mixed, cells.T, strict=True):
            name, reads = tested.names[place], probe.reads[place]
            if tested.options.keeps_places and (own := self._replaced_input(name, reads, column)):
                owners[place] = own[0]
                continue
            if (key := (name, reads, column.tobytes())) not in self.kept:
                while name in taken:
                    name += " (derived)"
                taken.add(name)
                self.kept[key] = Kept(name, reads, steps, int(probe.columns[place]))
            owners[place] = len(players) + list(self.kept).index(key)
        return owners

    def _replaced_input(self, name: str, reads: frozenset[int], cells: Array) -> list[int]:
        """The input whose place a mixed column takes: it has that name, or mostly those cells."""
        sample, players, names = self.sample, self.problem.players, self.sample.names
        inputs = np.flatnonzero(np.isin(players.of_column, list(reads)))
        found = [j for j in inputs if names[j] in (name, name.rpartition("__")[2])]
        if not found and not rare_columns(cells[:, None])[0]:
            is_same = dense(read_cells(sample, inputs)) == cells[:, None]
            found = list(inputs[is_same.mean(axis=0) > 0.5])
        return players.of_column[found].tolist()


def read_preprocessing(problem: Problem) -> Preprocessing:
    """The map for an explainer that does not confirm it in ``explain``, and so needs a proof."""
    return ColumnMapper(problem, None).read(problem.response.steps)


def sample_rows(background: Table) -> Table:
    """A few rows, spread evenly, on which steps show the width and labels of their output."""
    n_rows = min(len(background), _SAMPLE_ROWS)
    return background.take(np.linspace(0, len(background) - 1, n_rows).astype(np.intp))
