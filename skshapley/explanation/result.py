"""The result of explaining rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from skshapley.explanation.summary import as_html, as_text
from skshapley.plot.accessor import Plots
from skshapley.plot.style import cell_text
from skshapley.tables import as_table
from skshapley.tables.players import output_feature_names
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_count, check_option, listing, require

_PER_OUTPUT = ("values", "base_values", "predictions", "std_errors")
_PER_ROW = (*_PER_OUTPUT, "n_evaluations", "folds")


@dataclass(kw_only=True, eq=False, repr=False)
class Explanation(Versioned):
    """Shapley values of some rows, with what is needed to read them.

    Indexing with a position, slice, list or boolean mask gives the explanation of those rows,
    always with the row axis kept.

    Attributes
    ----------
    values : ndarray of shape (n, d) or (n, d, k)
        One float64 value per row, feature and output. Interactions have two feature axes.
    base_values, predictions : ndarray of shape (n,) or (n, k)
        The model's output with no feature present, and with all of them.
    std_errors : ndarray like ``values``, or None
        Zeros for exact methods, and None where the method cannot tell its error.
    data : array, sparse matrix or data frame of shape (n, n_columns)
        The explained rows.
    feature_names : list of str
        The columns, or groups of columns, that the values belong to.
    output_names : list or None
        The class labels or output numbers along the last axis; None if there is no such axis.
    response : {"raw", "probability", "log_odds", "predict"}
        The scale of the values.
    n_evaluations : ndarray of shape (n,)
        Model rows spent on each explained row; 0 where the model is read and not called.
    target : object
        The class or output explained, when there is no output axis and the model has several.
    feature_columns : list of list of int, or None
        With ``feature_groups``, the positions in ``data`` of each feature's columns.
    folds : ndarray of shape (n,), or None
        From :func:`cross_val_explain`, the fold that explained each row.
    quantity : str
        What the values are, such as ``"Shapley"`` or ``"LS-Tree"``.
    link : {"identity", "logit", "log", "softmax"} or None
        How the scale of the values maps to the prediction; None if in none of these ways.
    unit : str or None
        The scale in words, such as ``"log-odds of bad"``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skshapley import ExactShapley
    >>> X = pd.DataFrame({"debt": [1.0, 3.0], "income": [4.0, 2.0]})
    >>> explanation = ExactShapley(lambda X: 3 * X.debt - X.income).fit(X).explain(X)
    >>> explanation.to_frame()
       debt  income
    0  -3.0    -1.0
    1   3.0     1.0
    >>> explanation.top(1, sign="positive")
       row  rank feature  data  value  std_error
    0    1     1    debt   3.0    3.0        0.0
    """

    values: Array
    base_values: Array
    predictions: Array
    std_errors: Array | None
    data: Any
    feature_names: list[str]
    output_names: list[Any] | None
    response: str
    n_evaluations: Array
    target: Any = None
    feature_columns: list[list[int]] | None = None
    folds: Array | None = None
    quantity: str = "Shapley"
    link: str | None = None
    unit: str | None = None

    _added: ClassVar[dict[str, Any]] = {"quantity": "Shapley", "link": None, "unit": None}

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, tuple | str):
            raise TypeError(
                "An Explanation is indexed by row positions only. Use for_output() for one "
                "output, and to_frame() or values for features."
            )
        positions = np.atleast_1d(np.arange(len(self))[rows])
        chosen = {name: array[positions] for name, array in self._arrays(_PER_ROW)}
        return replace(self, data=as_table(self.data).take(positions).native, **chosen)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    @property
    def plot(self) -> Plots:
        """The :class:`~skshapley.plot.Plots` of these values, as in ``explanation.plot.bar()``."""
        return Plots(self)

    def _arrays(self, names: Sequence[str]) -> Iterator[tuple[str, Any]]:
        return ((name, getattr(self, name)) for name in names if getattr(self, name) is not None)

    @property
    def index(self) -> pd.Index:
        """The pandas index of the explained rows, or their positions."""
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(len(self))

    @property
    def has_interactions(self) -> bool:
        """Whether ``values`` has two feature axes."""
        return self.values.ndim - self.base_values.ndim == 2

    def for_output(self, output: Any) -> Self:
        """The explanation of one of ``output_names``, without the output axis."""
        names = self.output_names
        if names is None or output not in names:
            choices = "it has a single output" if names is None else f"use one of {listing(names)}"
            raise ValueError(f"This explanation has no output {output!r}: {choices}.")
        chosen = {name: a[..., names.index(output)] for name, a in self._arrays(_PER_OUTPUT)}
        return replace(self, output_names=None, target=output, **chosen)

    def without_interactions(self) -> Self:
        """The Shapley values, which interactions sum to along either feature axis."""
        if not self.has_interactions:
            return self
        values = self.values.sum(axis=2)
        is_exact = self.std_errors is not None and not self.std_errors.any()
        # The errors of a row's sampled interactions are dependent, so that of their sum is unknown.
        return replace(self, values=values, std_errors=np.zeros_like(values) if is_exact else None)

    def feature_data(self, feature: int) -> pd.Series:
        """The data behind the feature at a position; a group has a tuple per row."""
        table = as_table(self.data)
        members = [feature] if self.feature_columns is None else self.feature_columns[feature]
        columns = [table.column(int(j)) for j in members]
        column = columns[0] if len(columns) == 1 else pd.Series(zip(*columns, strict=True))
        return column.set_axis(self.index).rename(self.feature_names[feature])

    def to_frame(self) -> pd.DataFrame:
        """The values with one row per explained row, and the columns that ``transform`` has.

        Interactions get two levels of columns, one per feature axis.
        """
        columns = pd.Index(output_feature_names(self.feature_names, self.output_names))
        if self.has_interactions:
            columns = pd.MultiIndex.from_product([self.feature_names, columns])
        values = self.values.reshape(len(self), len(columns))
        return pd.DataFrame(values, index=self.index, columns=columns, copy=True)

    def to_shap(self) -> Any:
        """These values as a ``shap.Explanation``, for the plots of the shap package."""
        shap = require("shap", extra="shap", needed_by="to_shap")
        columns = [_for_shap(self.feature_data(j)) for j in range(len(self.feature_names))]
        outputs = None if self.output_names is None else [str(n) for n in self.output_names]
        return shap.Explanation(
            self.values.copy(),
            base_values=self.base_values.copy(),
            data=np.column_stack(columns),
            feature_names=list(self.feature_names),
            output_names=outputs,
        )

    def importance(self) -> pd.Series:
        """The mean absolute value of each feature over rows and outputs, in feature order."""
        values = self.without_interactions().values
        means = np.abs(values).mean(axis=(0, *range(2, values.ndim)))
        return pd.Series(means, pd.Index(self.feature_names, name="feature"), name="importance")

    def top(self, k: int = 5, sign: str | None = None) -> pd.DataFrame:
        """The ``k`` features of largest absolute value in each row: its principal reasons.

        Parameters
        ----------
        k : int, default=5
            The most features to list per row.
        sign : {"positive", "negative"}, optional
            List only values of this sign, even if a row then has fewer than ``k``.

        Returns
        -------
        DataFrame
            Columns ``row`` (the index label), ``rank`` (from 1), ``feature``, ``data``, ``value``
            and ``std_error``. Several outputs are each ranked alone, and add a column ``output``.
        """
        check_count(k, "k")
        check_option(sign, "sign", (None, "positive", "negative"))
        plain = self.without_interactions()
        shape = (len(self), len(self.feature_names), len(self.output_names or [None]))
        values = plain.values.reshape(shape).transpose(0, 2, 1)
        strength = np.abs(values) if sign is None else values if sign == "positive" else -values
        order = np.argsort(-strength, axis=2, kind="stable")[:, :, :k]
        listed = np.take_along_axis(strength, order, axis=2) > (-np.inf if sign is None else 0)
        row, output, rank = np.nonzero(listed)
        feature = order[listed]
        data = np.empty(len(row), dtype=object)
        for j in np.unique(feature):
            data[feature == j] = self.feature_data(j).to_numpy(dtype=object)[row[feature == j]]
        errors = plain.std_errors
        table = pd.DataFrame(
            {
                "row": self.index.to_flat_index()[row],
                "rank": rank + 1,
                "feature": np.array(self.feature_names, dtype=object)[feature],
                "data": pd.Series(data).infer_objects(),
                "value": values[row, output, feature],
                "std_error": np.nan
                if errors is None
                else errors.reshape(shape)[row, feature, output],
            }
        )
        if self.output_names is not None:
            table.insert(1, "output", pd.Index(self.output_names)[output])
        return table


def _for_shap(column: pd.Series) -> Array:
    """Floats or text, the two kinds of column that shap's plots can order."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.array([cell_text(cell) for cell in column], dtype=object)


def join_explanations(parts: Sequence[Explanation], data: Any) -> Explanation:
    """Put the rows of explanations of the same outputs end to end; ``data`` holds them all."""
    arrays: dict[str, Any] = {}
    for name in _PER_ROW:
        pieces = [getattr(part, name) for part in parts]
        arrays[name] = None if any(piece is None for piece in pieces) else np.concatenate(pieces)
    return replace(parts[0], data=data, **arrays)
