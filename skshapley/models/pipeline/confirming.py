"""The test of a trace on rows that mix two background rows."""

from typing import Any

import numpy as np

from skshapley.models.pipeline.structure import flatten
from skshapley.models.pipeline.tracing import name_of
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.models.wrappers import apply_steps
from skshapley.tables import Players, Table, as_table
from skshapley.tables.sparse import SparseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing


def confirm_on_mixed_rows(
    steps: list[Any], player_of: Array, sample: Table, transformed: Table, players: Players
) -> None:
    """Raise unless mixing rows and then transforming equals transforming and then mixing.

    The mixed rows form a batch of another size and content than ``sample``, so this also exposes
    steps that are random or that look at the rest of the batch.
    """
    rng = np.random.default_rng(0)  # the verdict must not vary from fit to fit
    rows = rng.integers(len(sample), size=len(sample) // 4 + 1)
    others = rng.integers(len(sample), size=3)
    masks = rng.random((len(rows), len(others), len(players))) < 0.5
    mixed = sample.mixer(sample)(rows, others, players.column_masks(masks))
    found = as_table(apply_steps(steps, mixed))
    if found.n_columns == transformed.n_columns:
        expected = transformed.mixer(transformed)(rows, others, masks[..., player_of])
        wrong = _differing_columns(found, as_table(expected), player_of)
    else:
        wrong = np.arange(transformed.n_columns)
    if len(wrong):
        features = [players.names[player] for player in np.unique(player_of[wrong])]
        raise UnsupportedModelError(
            f"What the steps {listing(map(name_of, flatten(steps)))} make of {listing(features)} "
            "changes with other columns, with the rest of the batch or from call to call. Make "
            "each step a fixed function of the row. If one mixes columns, use KernelShapley, or "
            "make those columns one player with feature_groups."
        )


def _differing_columns(found: Table, expected: Table, player_of: Array) -> Array:
    columns = list(range(found.n_columns))
    if isinstance(found, SparseTable) and isinstance(expected, SparseTable):
        columns = np.union1d(found.native.indices, expected.native.indices).tolist()
    try:
        same: Any = _close(found.to_float(columns), expected.to_float(columns), player_of[columns])
    except (TypeError, ValueError):  # text, categories or dates, which some models take
        same = np.array([_same_column(found, expected, j) for j in columns])
    return np.array(columns, dtype=np.intp)[~same]


def _same_column(found: Table, expected: Table, j: int) -> bool:
    ours, theirs = found.column(j), expected.column(j)
    if ours.dtype.kind in "fiub" and theirs.dtype.kind in "fiub":
        return bool(_close(found.to_float([j]), expected.to_float([j]), np.array([0]))[0])
    cells = [column.astype(object).where(column.notna(), None) for column in (ours, theirs)]
    return bool(cells[0].tolist() == cells[1].tolist())


def _close(found: Array, expected: Array, player_of: Array) -> Array:
    """Per column. Matrix products inside a group round differently from batch to batch."""
    sizes = np.zeros(player_of.max(initial=0) + 1)
    np.maximum.at(sizes, player_of, np.where(np.isfinite(expected), abs(expected), 0).max(axis=0))
    slack = 1e-5 * sizes[player_of] + 1e-9
    with np.errstate(invalid="ignore"):
        close = (found == expected) | (np.abs(found - expected) <= slack)
    return np.asarray((close | (np.isnan(found) & np.isnan(expected))).all(axis=0))
