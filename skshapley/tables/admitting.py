"""Letting rows in: a cast leaves what the model sees unchanged, or raises and names the column.

Casting keeps every value, but a model may read more than values: ``1`` and ``1.0`` differ as text,
and an instant has another hour in another zone. Only the model can tell, so it is asked, on a few
hundred rows, wherever a column has two readings or must be wider than in the background.
"""

import datetime as dt
from typing import NamedTuple

import numpy as np
import pandas as pd

from skshapley.tables.asking import Predict, agree, tells_apart
from skshapley.tables.base import PROBE_ROWS, Table
from skshapley.tables.casting import first_stranger, zone_of
from skshapley.tables.cells import ColumnType, families, families_in, kind, sorted_codes
from skshapley.tables.dense import DenseTable
from skshapley.tables.gaps import settle_gaps
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

_MEND = (
    "Mend the cells that do not fit, or train the model and fit the explainer on a dtype that "
    "holds them, such as float64 or Int64."
)


class _Reading(NamedTuple):
    """Another way to read a column than the cast's."""

    affected: Array  # the cells that it reads differently
    cells: pd.Series
    trouble: str


def admit(background: Table, rows: Table, predict: Predict) -> Table:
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
