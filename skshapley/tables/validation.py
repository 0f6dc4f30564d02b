"""Casting rows for the model: a cast leaves what it sees unchanged, or raises and names the column.

Letting rows in: a cast leaves what the model sees unchanged, or raises and names the column.

Casting keeps every value, but a model may read more than values: ``1`` and ``1.0`` differ as text,
and an instant has another hour in another zone. Only the model can tell, so it is asked, on a few
hundred rows, wherever a column has two readings or must be wider than in the background.

The missing value of an object column.

Encoders and imputers tell None from NaN, and files, JSON, polars and Dask do not. A null becomes
the one that the model knows, and what may have been swapped on the way raises.
"""

import datetime as dt
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from skshapley.tables.base import PROBE_ROWS, Table
from skshapley.tables.casting import first_stranger, zone_of
from skshapley.tables.cells import ColumnType, families, families_in, kind, objects, sorted_codes
from skshapley.tables.dense import DenseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

Predict: TypeAlias = Callable[[Table], Array]


def outputs(predict: Predict, table: Table) -> Array | None:
    """The predictions, or None if the model refuses the table."""
    try:
        return predict(table)
    except Exception:  # the model's own, of any type
        return None


def agree(a: Array | None, b: Array | None) -> bool:
    """Whether both are predictions, and equal up to the rounding of float32."""
    if a is None or b is None:
        return False
    return bool((np.abs(a - b) <= 2e-6 * np.abs(a).max() + 1e-5 * np.ptp(a)).all())


def tells_apart(predict: Predict, ours: Table, theirs: Table) -> bool:
    """Whether the model takes both tables, and answers differently, not by chance."""
    expected, found = outputs(predict, ours), outputs(predict, theirs)
    if expected is None or found is None or agree(expected, found):
        return False
    return agree(expected, outputs(predict, ours))


_MEND = (
    "Mend the cells that do not fit, or train the model and fit the explainer on a dtype that "
    "holds them, such as float64 or Int64."
)


class _Reading(NamedTuple):
    """Another way to read a column than the cast's."""

    affected: Array  # the cells that it reads differently
    cells: pd.Series
    trouble: str


def cast_and_check(background: Table, rows: Table, predict: Predict) -> Table:
    """``background.conform(rows)``, checked against the model where a cast could matter."""
    if background.is_matrix:
        conformed = background.conform(rows)
        check_widening(background, conformed, predict)
        return conformed
    cast = background.other_dtypes(rows)
    given = {j: rows.cells(j) for j in sorted({*cast, *background.object_columns})}
    doubtful = [j for j in given if j in cast or not _is_plain_text(given[j], background, j)]
    for j in doubtful:
        _check_kinds(given[j], background.column_type(j))
    conformed = background.conform(rows)
    for j in doubtful:
        if j in background.object_columns:
            conformed = settle_gaps(background, conformed, j, given[j], predict)
    for j in cast:
        _check_readings(background, conformed, j, given[j], predict)
    if cast:
        check_widening(background, conformed, predict)
    return conformed


def _is_plain_text(column: pd.Series, background: Table, j: int) -> bool:
    """The usual object column, told cheaply: text without gaps, where the background has text."""
    return families(column.to_numpy()) == background.column_type(j).families == {str}


def _check_kinds(column: pd.Series, target: ColumnType) -> None:
    """Objects and categories hold anything, so to them the number 1 is just an unseen label."""
    if target.dtype != object and not isinstance(target.dtype, pd.CategoricalDtype):
        return
    kinds, given = set(map(kind, target.families)), set(map(kind, families_in(column)))
    if target.holds_dates and column.dtype != object:
        given -= {"text"}  # which is parsed
    if kinds and not given <= kinds:
        raise target.misfit(first_stranger(column, target.families))
    if kinds == {"text", "numbers"}:
        labels = set(target.cells.dropna())
        texts = set(map(str, labels))
        for cell in column.dropna().unique():
            if cell not in labels and str(cell) in texts:
                raise target.misfit(cell)


def _check_readings(
    background: Table, conformed: Table, j: int, given: pd.Series, predict: Predict
) -> None:
    """Raise if the model tells the cast column from something else that it may have meant."""
    target, cast = background.column_type(j), conformed.cells(j)
    readings = _own_zone(given, cast), _unrounded(given, cast), _other_codes(cast, target)
    for reading in (*readings, _own_codes(given, cast, target)):
        if reading is None or not reading.affected.any():
            continue
        chosen, probe = np.flatnonzero(reading.affected)[:PROBE_ROWS], background.probe_rows()
        # In background rows too, as the column may matter only beside other values.
        repeated = np.resize(chosen, max(len(chosen), len(probe)))
        hosts = background.take(np.resize(probe, len(repeated)))
        for table, rows in ((conformed.take(chosen), chosen), (hosts, repeated)):
            ours, theirs = (
                table.with_column(j, cells.iloc[rows]) for cells in (cast, reading.cells)
            )
            if tells_apart(predict, ours, theirs):
                raise ValueError(f"Column {target.label!r} {reading.trouble}")


def _own_zone(given: pd.Series, cast: pd.Series) -> _Reading | None:
    """An offset in text only fixes the instant, but a model can read the zone of a time."""
    zone = zone_of(cast.dtype)
    if zone is None or families_in(given) != {dt.datetime}:
        return None
    own = zone_of(given.dtype)
    if own is None:  # objects, which may each have their own
        pairs = zip(given[cast.notna().to_numpy()], cast.dropna(), strict=True)
        own = next((a.tzinfo for a, b in pairs if a.utcoffset() != b.utcoffset()), zone)
    local = cast.dt.tz_convert(own)
    moved = (local.dt.tz_localize(None) != cast.dt.tz_localize(None)) & cast.notna()
    trouble = (
        f"is in another time zone than the background's, {zone}, and the model reads the local "
        "time. Convert one of them with dt.tz_convert."
    )
    return _Reading(moved.to_numpy(dtype=bool, na_value=False), local, trouble)


def _unrounded(given: pd.Series, cast: pd.Series) -> _Reading | None:
    if cast.dtype.kind != "f":
        return None
    large = np.abs(cast.to_numpy(dtype=np.float64, na_value=0)) >= 2**53
    if not large.any() or int not in families_in(given):
        return None
    integers = pd.Series(np.where(large, given.astype(object), 0).tolist())
    trouble = f"holds integers that a float would round, and the model tells them apart. {_MEND}"
    return _Reading(large, integers, trouble)


def _own_codes(given: pd.Series, cast: pd.Series, target: ColumnType) -> _Reading | None:
    """A background that lacks some of the rows' categories may not have the codes of training."""
    if not all(isinstance(own.dtype, pd.CategoricalDtype) for own in (given, target)):
        return None
    lacking = [label for label in given.cat.categories if label not in target.dtype.categories]
    moved = given.cat.codes.to_numpy() != cast.cat.codes.to_numpy()
    trouble = (
        f"lists the categories {listing(lacking)}, which the background lacks, and the model reads "
        "their codes. Give both the categories of the training frame, in the same order."
    )
    return _Reading(moved, given, trouble) if lacking else None


def _other_codes(cast: pd.Series, target: ColumnType) -> _Reading | None:
    if not isinstance(target.dtype, pd.CategoricalDtype):
        return None
    n_known, labels = len(target.dtype.categories), cast.cat.categories
    if len(labels) < n_known + 2:
        return None
    trouble = (
        f"has the unseen categories {listing(labels[n_known:])}, and the model reads their "
        "codes, which depend on the batch. List them among the background's categories."
    )
    reordered = cast.cat.reorder_categories(labels[:n_known].append(labels[n_known:][::-1]))
    return _Reading((cast.cat.codes >= n_known).to_numpy(), reordered, trouble)


def check_widening(background: Table, wide: Table, predict: Predict, advice: str = _MEND) -> None:
    """Raise if the dtypes of ``wide``, which the background has conformed, change predictions.

    Cells that would fit the background's dtype, and its own, will reach the model in the wider
    one. More precision in a float column is taken to be harmless.
    """
    if background.is_matrix:
        _check_wider_matrix(background, wide, predict, advice)
        return
    for j in background.other_dtypes(wide):
        target, cells = background.column_type(j), wide.cells(j)
        if target.dtype.kind == cells.dtype.kind == "f":
            continue
        subject = f"Column {target.label!r}"
        change = _describe(background.dtypes[j], wide.dtypes[j], cells)
        if (key := (str(wide.dtypes[j]), j)) not in background.verdicts:
            narrow = background.take(_varied_rows(background, target.cells))
            widened = narrow.stack(wide.take(slice(1))).cells(j).iloc[:-1]
            _compare(predict, narrow, narrow.with_column(j, widened), subject + change, advice)
            background.verdicts[key] = True
        if target.dtype.kind in "iub":
            whole = wide.take(_fitting(wide.to_float([j]), target.dtype))
            if len(whole):
                whole = whole.take(_varied_rows(whole, whole.cells(j)))
                narrow = background.conform(whole)
                widened = whole.cells(j)
                _compare(predict, narrow, narrow.with_column(j, widened), subject + change, advice)


def _check_wider_matrix(background: Table, wide: Table, predict: Predict, advice: str) -> None:
    narrow_dtype, dtype = background.native.dtype, wide.native.dtype
    if dtype == narrow_dtype or narrow_dtype.kind == "f":
        return
    samples = [] if str(dtype) in background.verdicts else [background]
    if isinstance(wide, DenseTable):
        samples.append(wide.take(_fitting(wide.native, narrow_dtype)))
        columns = np.setdiff1d(np.arange(wide.n_columns), _fitting(wide.native.T, narrow_dtype))
    else:
        entries = wide.native.data[:, None]
        columns = np.unique(np.delete(wide.native.indices, _fitting(entries, narrow_dtype)))
    names = listing(f"x{j}" for j in columns) or "of X"
    change = f"Column {names} needs dtype {dtype}, where the background has {narrow_dtype}"
    for sample in filter(len, samples):
        cells = sample.take(sample.probe_rows()).native
        narrow, widened = (type(sample)(cells.astype(each)) for each in (narrow_dtype, dtype))
        try:
            _compare(predict, narrow, widened, change, advice)
        except ValueError:  # no fault if the model only rounds the integers, as LightGBM does
            rounded = type(sample)(cells.astype(np.float32).astype(dtype))
            _compare(predict, narrow, rounded, change, advice)
    background.verdicts[str(dtype)] = True


def _fitting(numbers: Array, dtype: np.dtype) -> Array:
    """The rows of a matrix that an integer or boolean dtype holds."""
    with np.errstate(all="ignore"):
        cast = numbers.astype(getattr(dtype, "numpy_dtype", dtype.type))
    return np.flatnonzero((cast == numbers).all(axis=1))


def _varied_rows(table: Table, column: pd.Series) -> Array:
    """A spread of rows, and one for each of the column's first few hundred values."""
    firsts = np.unique(sorted_codes(column), return_index=True)[1]
    return np.union1d(table.probe_rows(), firsts[:PROBE_ROWS])


def _describe(narrow: object, wide: object, cells: pd.Series) -> str:
    if isinstance(narrow, pd.CategoricalDtype):
        unseen = cells.cat.categories[len(narrow.categories) :]
        return f" has the unseen categories {listing(unseen)}"
    gaps = " with gaps" if cells.hasnans else ""
    return f" needs dtype {wide}{gaps}, where the background has {narrow}"


def _compare(predict: Predict, narrow: Table, wide: Table, change: str, advice: str) -> None:
    expected = predict(narrow)
    try:
        found = predict(wide)
    except Exception as error:  # the model's own, of any type
        cause = type(error).__name__  # its message may quote a cell of the background
        raise ValueError(f"{change}, and the model refuses that ({cause}). {advice}") from None
    if not agree(expected, found) and agree(expected, predict(narrow)):  # else it is random
        raise ValueError(f"{change}, and that changes the predictions for other rows. {advice}")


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
