"""Maps of columns, as a table for the user."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from skshapley.models.pipeline.declaring import column_names
from skshapley.models.pipeline.mapping import Preprocessing
from skshapley.tables import Players, Table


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
        how[j] = "declared" if tested.declared[place] else "tested"
    inputs = [tuple(players.names[player] for player in own) for own in reads]
    names = pd.Index(column_names(preprocessing.steps, sample), name="column")
    return pd.DataFrame({"inputs": inputs, "how": how}, index=names)
