"""The comparison of an imported model with the model's own output."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Players, Table, as_table
from skshapley.utils.typing import Array

_MIXED_CELLS = 1 << 20


def mixed_rows(rows: Table, others: Table, players: Players, n_rows: int) -> Table:
    """Rows that take a random coalition from one of ``rows``, and the rest from one of ``others``.

    Values are made of the outputs for such rows, where a wrong reading may show and on real rows
    does not.
    """
    rng, n_rows = np.random.default_rng(0), min(n_rows, max(4, _MIXED_CELLS // rows.n_columns))
    masks = rng.random((n_rows, len(players))) < rng.random((n_rows, 1))
    first, second = rng.integers(len(rows), size=n_rows), rng.integers(len(others), size=n_rows)
    mix = others.stack(rows).pairwise_mixer()
    return as_table(mix(first + len(others), second, players.column_masks(masks)))


@contextmanager
def refusing_on_failure(model: Any) -> Iterator[None]:
    """For reading a model that has been seen to predict: any failure is then the reading's."""
    try:
        yield
    except UnsupportedModelError:
        raise
    except Exception as error:
        raise UnsupportedModelError(
            f"This {type(model).__name__} is built in a way that is not known here "
            f"({type(error).__name__}: {error}). Use KernelShapley, which needs only predictions."
        ) from error


def check_agreement(
    response: Any,
    imported: Array,
    own: Array,
    tolerance: float | Array,
    precision: float = 0.0,
) -> None:
    """Raise unless our reading of a model predicts what the model does.

    This is what turns a change in a library's format into an error instead of a wrong answer.
    """
    gaps = np.abs(imported - own)
    if (gaps <= tolerance).all():
        return
    wrong = ~(gaps <= tolerance)
    name = type(response.model).__name__
    if precision > 1e-10 and (gaps <= 1e3 * precision * np.abs(own)).all():
        raise UnsupportedModelError(
            f"This {name} adds up its trees in float32, which at outputs near "
            f"{np.abs(own).max():.3g} rounds away up to {gaps.max():.3g} of what they hold, so it "
            "is not their sum. Train it on a centred target, or use KernelShapley."
        )
    raise UnsupportedModelError(
        f"The imported {name} does not match the model's own output: "
        f"{int(wrong.any(axis=1).sum())} of {len(own)} rows checked differ, by up to "
        f"{gaps.max():.3g}. The model or its library's version does something that this explainer "
        "cannot read. Use KernelShapley, which needs only predictions."
    )
