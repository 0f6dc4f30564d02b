"""Column maps as the user writes and reads them: ``column_map`` and ``column_map_``."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from skshapley.column_map.mapping import Preprocessing
from skshapley.column_map.stock_steps import CONSTANT
from skshapley.column_map.symbolic import UNPROVED
from skshapley.models.problem import Problem
from skshapley.models.steps import branches_of, flatten, run_step, transformed, width_of
from skshapley.models.wrappers import TakeColumns
from skshapley.tables import Players, Table, as_table
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


class Declarations:
    """Reads ``column_map`` for each chain of steps, and notes the keys that none of them makes."""

    def __init__(self, declared: Mapping[Any, Any] | None, problem: Problem, sample: Table) -> None:
        self.declared, self.problem, self.sample = declared or {}, problem, sample
        self.unused = list(self.declared)

    def read(
        self, steps: list[Any], sources: Array, names: list[str], origins: Array
    ) -> dict[int, frozenset[int]]:
        """The declared players of the tested steps' outputs, which have ``names`` and ``origins``.

        ``sources`` has the one behind each column that all ``steps`` make.
        """
        found: dict[int, frozenset[int]] = {}
        if not self.declared:
            return found
        places: dict[Any, int] = {name: j for j, name in enumerate(names)}
        for j, name in enumerate(column_names(steps, self.sample)):
            places[name] = places[j] = int(sources[j])
        for key, inputs in self.declared.items():
            if (place := places.get(key, places.get(str(key)))) is None:
                continue
            self.unused = [other for other in self.unused if other != key]
            players = self._players_named(key, inputs)
            origin = CONSTANT if place == CONSTANT else origins[place]
            if origin >= UNPROVED:
                found[place] = found.get(place, frozenset()) | players
            elif origin != CONSTANT and players and origin not in players:
                raise ValueError(
                    f"column_map declares {inputs!r} for {key!r}, which is proved to come from "
                    f"{self.problem.players.names[origin]!r} alone. Correct or drop it."
                )
        return found

    def check_all_used(self) -> None:
        if self.unused:
            raise ValueError(
                f"column_map names {listing(self.unused)}, which the model's steps do not make. "
                "Take the names from column_map_, of a fit with mixed_columns='keep' if need be."
            )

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


def column_names(steps: list[Any], sample: Table) -> list[str]:
    """What the steps call their output: its labels, or the names that they pass along."""
    output = transformed(steps, sample)
    if output.labels is not None:
        return output.names
    return _passed_along(steps, sample.native, sample.names)


def _passed_along(steps: list[Any], X: Any, names: list[str]) -> list[str]:
    for step in flatten(steps):
        output = run_step(step, X)
        X, names = output, _names_after(step, X, names, output)
    return names


def _names_after(step: Any, X: Any, names: list[str], output: Any) -> list[str]:
    if isinstance(step, TakeColumns):
        return [names[j] for j in step.positions]
    if hasattr(output, "columns"):
        return as_table(output).names
    found: list[str] = []
    try:
        found = list(
            map(str, step.get_feature_names_out(getattr(step, "feature_names_in_", names)))
        )
    except Exception:  # a step of the user's own need not name its output
        for branch in branches_of(step, X) or []:
            prefix = f"{branch.name}__" if getattr(step, "verbose_feature_names_out", True) else ""
            found += [prefix + name for name in _passed_along(branch.steps, X, names)]
    width = width_of(output)
    return found if len(found) == width else [f"x{j}" for j in range(width)]


# Maps of columns, as a table for the user.


def describe_maps(
    maps: Sequence[tuple[Any, Preprocessing]], players: Players, sample: Table
) -> pd.DataFrame:
    """One row per column of each model. With several models, ``member`` tells them apart."""
    tables = [_describe(preprocessing, players, sample) for _, preprocessing in maps]
    if len(maps) == 1:
        return tables[0]
    titles = [f"{i}: {type(model).__name__}" for i, (model, _) in enumerate(maps)]
    return pd.concat(
        [table.assign(member=title) for table, title in zip(tables, titles, strict=True)]
    )


def _describe(preprocessing: Preprocessing, players: Players, sample: Table) -> pd.DataFrame:
    reads = [[] if player < 0 else [player] for player in preprocessing.proved.tolist()]
    how, tested = ["proved"] * len(reads), preprocessing.tested
    for j, place in preprocessing.tested_columns().items():
        assert tested is not None
        reads[j] = sorted(tested.probe.reads[place])
        how[j] = (
            "declared" if tested.declared[place] else "proved" if tested.is_proved else "tested"
        )
    inputs = [tuple(players.names[player] for player in own) for own in reads]
    names = pd.Index(column_names(preprocessing.steps, sample), name="column")
    return pd.DataFrame({"inputs": inputs, "how": how}, index=names)
