"""The missing value of an object column.

Encoders and imputers tell None from NaN, and files, JSON, polars and Dask do not. A null becomes
the one that the model knows, and what may have been swapped on the way raises.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skshapley.tables.asking import Predict, agree, outputs
from skshapley.tables.base import Table
from skshapley.tables.cells import families, objects

_NONE, _NAN, _NULL = type(None), float, type(pd.NA)
_GAPS: dict[type, Any] = {_NAN: np.nan, _NONE: None}
_UNKNOWN_LABEL = "a label that no model knows"


class _Verdict(NamedTuple):
    known: set[type]  # of None and NaN, those that are more to the model than an unseen label
    matters: bool  # whether it takes both and tells them apart


def settle_gaps(
    background: Table, conformed: Table, j: int, given: pd.Series, predict: Predict
) -> Table:
    """The conformed rows with the right missing values in column ``j``, which came as ``given``."""
    missing = given.isna().to_numpy()
    target = background.column_type(j)
    usual = families(target.gaps)
    is_verbatim = given.dtype == object
    found = families(given[missing]) if is_verbatim else {type(_na_value(given.dtype))}
    if not missing.any() or found == usual or (is_verbatim and found <= usual):
        return conformed
    if (key := ("gaps", j)) not in background.verdicts:
        background.verdicts[key] = _ask(background, j, predict)
    known, matters = background.verdicts[key]
    if matters and _is_in_doubt(found, usual, known, is_verbatim):
        meant = (
            "NaN" if known == {_NAN} else "None" if known == {_NONE} else "the one that is meant"
        )
        raise ValueError(
            f"Column {target.label!r} has missing values that a file or a dtype may have changed, "
            f"and the model tells None from NaN. Pass a pandas column of dtype object with {meant}."
        )
    if _NULL not in found or _NULL in usual:
        return conformed
    gap = _GAPS[next(iter(known))] if len(known) == 1 else np.nan
    nulls = [cell is pd.NA for cell in given] if is_verbatim else missing
    cells = conformed.cells(j).to_numpy(copy=True)
    cells[nulls] = gap
    return conformed.with_column(j, objects(cells))


def _na_value(dtype: Any) -> Any:
    return pd.NA if getattr(dtype, "na_value", None) is pd.NA else np.nan


def _is_in_doubt(found: set[type], usual: set[type], known: set[type], is_verbatim: bool) -> bool:
    if len(known) > 1:
        return _NULL in found or (not is_verbatim and _NONE in usual)
    # Without gaps in the background, nothing speaks against objects that come as the user has them.
    # An imputer knows NaN whatever it was trained on, and may well get None.
    is_suspect = bool(usual) or (known == {_NONE} and not is_verbatim)
    return bool((found & _GAPS.keys()) - known) and is_suspect


def _ask(background: Table, j: int, predict: Predict) -> _Verdict:
    hosts = background.take(background.probe_rows())

    def filled_with(cell: Any) -> Any:
        return outputs(predict, hosts.with_column(j, objects([cell] * len(hosts))))

    answers = {kind: filled_with(gap) for kind, gap in _GAPS.items()}
    unseen, taken = filled_with(_UNKNOWN_LABEL), {k for k in answers if answers[k] is not None}
    usual = families(background.column_type(j).gaps) & _GAPS.keys()
    is_random = _NAN in taken and not agree(answers[_NAN], filled_with(np.nan))
    if is_random or agree(answers[_NAN], answers[_NONE]):
        return _Verdict(usual, False)
    known = {kind for kind in taken if not agree(answers[kind], unseen)}
    return _Verdict(known | usual, len(taken) > 1)
