"""Letting rows in: a cast leaves what the model sees unchanged, or raises and names the column.

Casting keeps every value, but a model may read more than values: ``1`` and ``1.0`` differ as text,
and an instant has another hour in another zone. Only the model can tell, so it is asked, on a few
hundred rows, wherever a column has two readings or must be wider than in the background.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd

from skshapley.tables.base import PROBE_ROWS, Table
from skshapley.tables.casting import exactly, first_stranger, zone_of
from skshapley.tables.cells import ColumnType, families_in, kind, objects, sorted_codes
from skshapley.tables.dense import DenseTable
from skshapley.utils.typing import Array
from skshapley.utils.validation import listing

Predict: TypeAlias = Callable[[Table], Array]

_UNKNOWN_LABEL = "a label that no model knows"
_WIDER_ROWS = (
    "Mend the cells that do not fit, or train the model and fit the explainer on a dtype that "
    "holds them, such as float64 or Int64."
)


def admit(background: Table, rows: Table, predict: Predict) -> Table:
    """``background.conform(rows)``, checked against the model where a cast could matter."""
    if background.is_matrix:
        conformed = background.conform(rows)
        check_widening(background, conformed, predict)
        return conformed
    cast = background.other_dtypes(rows)
    for j in sorted({*cast, *background.object_columns}):
        _check_kinds(rows.cells(j), background.column_type(j))
    conformed = background.conform(rows)
    for j in cast:
        _check_readings(background, conformed, j, rows.cells(j), predict)
    if cast:
        check_widening(background, conformed, predict)
    return conformed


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
    for affected, other, trouble in _other_readings(given, cast, target):
        chosen = np.flatnonzero(affected)[:PROBE_ROWS]
        if not len(chosen):
            continue
        # In background rows too, as the column may matter only beside other values.
        probe = background.probe_rows()
        repeated = np.resize(chosen, max(len(chosen), len(probe)))
        hosts = background.take(np.resize(probe, len(repeated)))
        for table, rows in ((conformed.take(chosen), chosen), (hosts, repeated)):
            ours, theirs = (table.with_column(j, cells.iloc[rows]) for cells in (cast, other))
            if not _differ(predict, ours, theirs):
                continue
            if target.dtype == object and other.iloc[chosen[0]] is None:
                unknown = table.with_column(j, objects([_UNKNOWN_LABEL] * len(rows)))
                if _agree(_outputs(predict, theirs), _outputs(predict, unknown)):
                    continue  # the model was not trained on None
            raise ValueError(f"Column {target.label!r} {trouble}")


def _other_readings(
    given: pd.Series, cast: pd.Series, target: ColumnType
) -> Iterator[tuple[Array, pd.Series, str]]:
    """Yield the cells in doubt, the column as it could also be read, and what to tell the user."""
    missing = given.isna().to_numpy()
    if target.dtype == object and given.dtype != object and missing.any():
        trouble = (
            f"has missing values, and the model tells None from NaN, which its dtype {given.dtype} "
            "does not. Pass a pandas column of dtype object with the one that is meant."
        )
        gaps = [type(gap) for gap in target.gaps]
        is_nan = getattr(given.dtype, "na_value", np.nan) is not pd.NA
        if is_nan and gaps == [type(None)]:
            yield missing, objects([np.nan] * len(given)), trouble
        elif len(gaps) > 1 or not (is_nan or gaps):
            yield missing, objects([None] * len(given)), trouble
    if zone_of(cast.dtype) is not None and str not in families_in(given):
        clock = cast.dt.tz_localize(None).astype(object).to_numpy()
        if zone_of(given.dtype) is not None:
            own = given.dt.tz_localize(None).astype(object).to_numpy()
        else:
            own = np.array([t if pd.isna(t) else t.replace(tzinfo=None) for t in given])
        trouble = (
            f"is in another time zone than the background's, {zone_of(cast.dtype)}, and the model "
            "reads the local time. Convert one of them with dt.tz_convert."
        )
        moved = ~missing
        moved[moved] = own[moved] != clock[moved]
        if zone_of(given.dtype) is None and moved.any():  # objects, which may each have a zone
            given = pd.Series(pd.to_datetime(given.array, utc=True)).dt.tz_convert(
                given.iloc[moved.argmax()].tzinfo
            )
        yield moved, given, trouble
    if cast.dtype.kind == "f" and int in families_in(given):
        large = np.abs(cast.to_numpy(dtype=np.float64, na_value=0)) >= 2**53
        integers = exactly(np.where(large, given.astype(object), 0), np.int64)
        if integers is not None:
            trouble = "holds integers that a float would round, and the model tells them apart. "
            yield large, pd.Series(integers), trouble + _WIDER_ROWS
    if isinstance(target.dtype, pd.CategoricalDtype):
        known, labels = len(target.dtype.categories), cast.cat.categories
        if len(labels) > known + 1:
            trouble = (
                f"has the unseen categories {listing(labels[known:])}, and the model reads their "
                "codes, which depend on the batch. List them among the background's categories."
            )
            reordered = cast.cat.reorder_categories(labels[:known].append(labels[known:][::-1]))
            yield (cast.cat.codes >= known).to_numpy(), reordered, trouble


def check_widening(
    background: Table, wide: Table, predict: Predict, advice: str = _WIDER_ROWS
) -> None:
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
        if (key := (j, str(cells.dtype))) not in background.harmless_casts:
            narrow = background.take(_varied_rows(background, target.cells))
            widened = narrow.stack(wide.take(slice(1))).cells(j).iloc[:-1]
            _compare(predict, narrow, narrow.with_column(j, widened), subject + change, advice)
            background.harmless_casts.add(key)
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
    samples = [] if (0, str(dtype)) in background.harmless_casts else [background]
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
        pair = (type(sample)(cells.astype(each)) for each in (narrow_dtype, dtype))
        _compare(predict, *pair, change, advice)
    background.harmless_casts.add((0, str(dtype)))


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
        raise ValueError(f"{change}, and the model refuses that ({error}). {advice}") from error
    if not _agree(expected, found) and _agree(expected, predict(narrow)):  # else it is random
        raise ValueError(f"{change}, and that changes the predictions for other rows. {advice}")


def _differ(predict: Predict, ours: Table, theirs: Table) -> bool:
    """Whether the model takes both and tells them apart. What it refuses was not meant."""
    expected, found = _outputs(predict, ours), _outputs(predict, theirs)
    if expected is None or found is None or _agree(expected, found):
        return False
    return _agree(expected, _outputs(predict, ours))  # else the model is random


def _outputs(predict: Predict, table: Table) -> Array | None:
    try:
        return predict(table)
    except Exception:  # the model's own, of any type
        return None


def _agree(a: Array | None, b: Array | None) -> bool:
    """Equal up to the rounding of float32."""
    if a is None or b is None:
        return False
    return bool((np.abs(a - b) <= 2e-6 * np.abs(a).max() + 1e-5 * np.ptp(a)).all())
