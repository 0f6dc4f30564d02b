"""An explanation as tables: a line per value, and principal reasons."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from skshapley.explanation.arrays import by_output, cells_at, columns_of, number_columns, table_of
from skshapley.explanation.selection import along_rows
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option, listing
from skshapley.utils.wording import Z_95

if TYPE_CHECKING:
    from skshapley.explanation import Explanation

_TEXT = pd.StringDtype()  # a column of objects has no type while it is empty
_as_text = np.frompyfunc(str, 1, 1)


def value_table(explanation: Explanation, rows: Array, outputs: Array, **columns: Any) -> Any:
    """A table of single values: the row's label, the output if there are several, and more.

    No column's type depends on the cells listed, so that the files of batches share a schema.
    """
    e, first = explanation, {"row": label_column(explanation.index, rows)}
    if e.output_names is not None:
        first["output"] = label_column(e.output_names, outputs)
    cells, are_numbers = columns["data"], number_columns(table_of(e.data))
    is_gap = pd.isna(cells)
    if all(len(own) == 1 and are_numbers[own[0]] for own in columns_of(e)):
        columns["data"] = np.where(is_gap, np.nan, cells).astype(np.float64)
    else:
        columns["data"] = np.where(is_gap, None, _as_text(cells))
    typed = {
        name: pd.array(column, dtype=_TEXT) if column.dtype == object else column
        for name, column in columns.items()
    }
    return pd.DataFrame(first | typed, copy=False)


def label_column(labels: Any, places: Array) -> Any:
    """Some labels, in a type that files hold and that keeps nothing of the others."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels, tupleize_cols=False)
    chosen = index.take(places).to_flat_index()
    if isinstance(chosen, pd.CategoricalIndex):
        chosen = pd.Index(np.asarray(chosen))
    if isinstance(index, pd.MultiIndex):  # files hold tuples as lists, of one type
        has_type = len(set(map(infer_dtype, index.levels))) == 1
    else:
        kind = infer_dtype(chosen if len(chosen) else index)
        has_type = chosen.dtype != object or not kind.startswith(("mixed", "string", "empty"))
    return chosen if has_type else pd.array(_as_text(chosen.to_numpy()), dtype=_TEXT)


def to_long(explanation: Explanation) -> pd.DataFrame:
    e, values = explanation, by_output(explanation, explanation.values)
    rows, features, *partners, outputs = np.indices(values.shape).reshape(values.ndim, values.size)
    names = np.array(e.feature_names, dtype=object)
    return value_table(
        e,
        rows,
        outputs,
        feature=names[features],
        **({"other_feature": names[partners[0]]} if partners else {}),
        data=cells_at(e.data, e.feature_columns, rows, features),
        value=values.flatten(),
        std_error=np.full(values.size, np.nan) if e.std_errors is None else e.std_errors.flatten(),
    )


def cohort_labels(explanation: Explanation, by: Any) -> pd.Series:
    """A label per row, from the name of a feature or column, or from the labels themselves."""
    e = explanation
    if np.isscalar(by):
        table = table_of(e.data)
        if str(by) in e.feature_names:
            return e.feature_data(e.feature_names.index(str(by)))
        known = table.names if table.labels or e.feature_columns else []
        if str(by) in known:
            return table.column(known.index(str(by))).rename(str(by))
        raise ValueError(
            f"by={by!r} is no column of this explanation. Pass a label per row, or one of "
            f"{listing(dict.fromkeys([*e.feature_names, *known]))}."
        )
    if isinstance(by, pd.Series):
        return along_rows(e, by, "labels in by=")
    if np.ndim(by) != 1 or len(by) != len(e):
        raise ValueError(
            f"by must name a column or have a label for each of the {len(e)} rows; got shape "
            f"{np.shape(by)}."
        )
    return pd.Series(by if isinstance(by, pd.Categorical | pd.Index) else list(by))


# The principal reasons of each row. One row must stay cheap: this is on the serving path.


if TYPE_CHECKING:
    from skshapley.explanation import Explanation


def top(explanation: Explanation, k: int, sign: str | None, text: Any) -> pd.DataFrame:
    k = check_count(k, "k")
    check_option(sign, "sign", (None, "positive", "negative"))
    templates = read_templates(explanation, text)
    e = explanation.without_interactions()
    row, output, rank, feature, certain = rank_reasons(e, k, sign)
    place = row, feature, output
    names = np.array(e.feature_names, dtype=object)[feature]
    cells, values = cells_at(e.data, e.feature_columns, row, feature), by_output(e, e.values)[place]
    return value_table(
        e,
        row,
        output,
        rank=rank + 1,
        feature=names,
        data=cells,
        value=values,
        std_error=_errors(e)[place],
        reason=fill(templates, names, cells, values),
        certain=certain,
    )


def rank_reasons(explanation: Explanation, k: int, sign: str | None) -> tuple[Array, ...]:
    """The row, output, rank and feature of each reason, and whether it is certain."""
    values = by_output(explanation, explanation.values).transpose(0, 2, 1)
    errors = _errors(explanation).transpose(0, 2, 1)
    strength = np.abs(values) if sign is None else values if sign == "positive" else -values
    order = np.argsort(-strength, axis=2, kind="stable")
    floor = 0.0 if sign else -np.inf  # so a sign has to be certain too
    listed = np.take_along_axis(strength, order[:, :, :k], axis=2) > floor
    row, output, rank = np.nonzero(listed)
    own = row, output, order[row, output, rank]

    n_listed = listed.sum(axis=2)[row, output]
    has_next = n_listed < order.shape[2]
    following = row, output, order[row, output, n_listed * has_next]
    # The two margins are added, since the errors within a row are dependent.
    rival = np.where(has_next, strength[following] + Z_95 * errors[following], floor)
    return row, output, rank, own[2], strength[own] - Z_95 * errors[own] > np.maximum(rival, floor)


def _errors(explanation: Explanation) -> Array:
    errors = explanation.std_errors
    return by_output(explanation, np.full(explanation.shape, np.nan) if errors is None else errors)


def read_templates(explanation: Explanation, text: Any) -> dict[str, str]:
    """Check all the wording, so that a mistake does not wait for a rare reason to show."""
    if text is None:
        return {}
    if not isinstance(text, Mapping):
        raise ValueError(f"text must be a dict of {{feature: template}}; got {text!r}.")
    templates = {str(name): template for name, template in text.items()}
    unknown = templates.keys() - explanation.feature_names
    if unknown := unknown.difference(explanation.omitted_features or ()):
        raise ValueError(
            f"text has wording for {listing(sorted(unknown))}, which this explanation does not "
            f"have. Its features are {listing(explanation.feature_names)}."
        )
    for name, template in templates.items():
        if not isinstance(template, str) or not _is_template(template):
            raise ValueError(
                f"text[{name!r}] must be text whose only fields are {{data}} and {{value}}; got "
                f"{template!r}. Double a brace to show it."
            )
    return templates


@lru_cache(maxsize=4096)
def _is_template(text: str) -> bool:
    try:
        fields = [field for _, field, _, _ in Formatter().parse(text) if field is not None]
    except ValueError:
        return False
    return all(re.fullmatch(r"value|data([.\[].*)?", field) for field in fields)


def fill(templates: dict[str, str], names: Array, cells: Array, values: Array) -> Array:
    """Each feature's template with its cell and value, or else its name."""
    reasons = names.copy()
    for i, name in enumerate(names if templates else ()):
        if name not in templates:
            continue
        try:
            reasons[i] = templates[name].format(data=_formattable(cells[i]), value=values[i])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"text[{name!r}] = {templates[name]!r} cannot show the data {cells[i]!r} "
                f"({error}). Use a format that fits the column."
            ) from error
    return reasons


class _Missing:
    """Reads "missing" in any format, since a template is written for the cells that are there."""

    def __format__(self, spec: str) -> str:
        return "missing"

    def __repr__(self) -> str:
        return "missing"


def _formattable(cell: Any) -> Any:
    if isinstance(cell, tuple):
        return tuple(map(_formattable, cell))
    return _Missing() if pd.isna(cell) is True else cell
