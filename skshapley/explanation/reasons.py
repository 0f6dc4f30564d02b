"""The principal reasons of each row. One row must stay cheap: this is on the serving path."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from skshapley.explanation.axes import by_output
from skshapley.explanation.cells import cells_at
from skshapley.explanation.frames import value_table
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option, listing
from skshapley.utils.wording import Z_95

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
