"""The errors for a step that makes one column from several players."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skshapley.models.pipeline.cells import differences, read_cells, slack_of
from skshapley.models.pipeline.probing import Probe
from skshapley.models.pipeline.structure import branches_of, flatten, run_step, width_of
from skshapley.models.pipeline.tracing import name_of
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import as_table
from skshapley.utils.validation import listing

MAX_SHARED = 6

WAYS_OUT = (
    "Set mixed_columns='keep' to explain that column as a feature of its own, or "
    "mixed_columns='share' for exact values on its inputs. Or use KernelShapley, or make those "
    "columns one player with feature_groups."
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


def check_shared(probe: Probe) -> None:
    """Refuse more connected mixed inputs than can be enumerated for each pair of rows."""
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
