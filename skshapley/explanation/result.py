"""The result of explaining rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from skshapley.explanation import arithmetic as combining
from skshapley.explanation import arithmetic as scales
from skshapley.explanation import display as for_shap
from skshapley.explanation import frames, importance
from skshapley.explanation import frames as reasons
from skshapley.explanation import selection as selecting
from skshapley.explanation.arrays import PER_OUTPUT, arrays, output_position, table_of
from skshapley.explanation.display import as_html, as_text
from skshapley.plot.accessor import Plots
from skshapley.plot.report import write_report
from skshapley.tables.pandas_frame import detached_index
from skshapley.tables.players import output_feature_names
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array
from skshapley.utils.wording import of_output, scale_of_response


@dataclass(kw_only=True, eq=False, repr=False)
class Explanation(Versioned):
    """Shapley values of some rows, with what is needed to read them.

    ``e[rows]``, ``e[names]`` and ``e[rows, features]`` give a part, with every axis kept. A boolean
    Series is aligned by label. ``a + b``, ``a - b`` and ``2 * e`` explain that combination of
    outputs, and ``np.asarray(e)`` is the values.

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
    target_name : str or None
        What is predicted, such as ``"price"``, if ``y`` or the model has a name for it.
    y_true, y_pred, y_proba : ndarray of length n, or None
        For a loss: the label, the prediction or else the most likely class, and the probability
        that the model gives the true class.
    feature_columns : list of list of int, or None
        With ``feature_groups``, the positions in ``data`` of each feature's columns.
    folds : ndarray of shape (n,), or None
        From :func:`cross_val_explain`, the fold that explained each row.
    quantity : str
        What the values are, such as ``"Shapley"`` or ``"LS-Tree"``.
    positions : ndarray of shape (n,), or None
        Where chosen rows without a pandas index stood among those first given; see ``index``.
    link : {"identity", "logit", "log", "softmax"} or None
        How the scale of the values maps to the prediction; None if in none of these ways.
    unit : str
        The scale in words, such as ``"log-odds of bad"``.
    background : str or None
        What the base value stands for, such as ``"the mean over 4,454 background rows"``.
    shapley_std_errors : ndarray of shape (n, d) or (n, d, k), or None
        For sampled interactions, the standard errors of the Shapley values that they sum to.
    omitted_features : list of str, or None
        The features that indexing left out.
    omitted_values : ndarray like ``base_values``, or None
        The sum of their values.
    omitted_interactions : ndarray of shape (n, d) or (n, d, k), or None
        The sum of each remaining feature's interactions with them.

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
       row  rank feature  data  value  std_error reason  certain
    0    1     1    debt   3.0    3.0        0.0   debt     True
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
    positions: Array | None = None
    link: str | None = None
    unit: str = ""
    background: str | None = None
    shapley_std_errors: Array | None = None
    omitted_features: list[str] | None = None
    omitted_values: Array | None = None
    omitted_interactions: Array | None = None
    target_name: str | None = None
    y_true: Array | None = None
    y_pred: Array | None = None
    y_proba: Array | None = None
    # After arithmetic: the unit before it, the factor on that, and the sum of the terms' weights.
    _multiple: tuple[str, float, float] | None = None

    _added: ClassVar[dict[str, Any]] = {
        "quantity": "Shapley",
        "link": None,
        "unit": "",
        "positions": None,
        "_multiple": None,
        "background": None,
        "shapley_std_errors": None,
        "omitted_features": None,
        "omitted_values": None,
        "omitted_interactions": None,
        "target_name": None,
        "y_true": None,
        "y_pred": None,
        "y_proba": None,
    }
    # Makes a NumPy number on the left leave the product to this class.
    __array_priority__: ClassVar[int] = 1000

    def __post_init__(self) -> None:
        if not self.unit:  # the first release stored neither a unit nor a link
            self.unit = scale_of_response(self.response, self.target)
            self.link = self.link or {"log_odds": "logit"}.get(self.response)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"data": table_of(self.data).detached().native}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.__post_init__()

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        return selecting.select(self, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def __add__(self, other: Explanation) -> Self:
        return combining.add(self, other, 1) if isinstance(other, Explanation) else NotImplemented

    def __radd__(self, other: Any) -> Self:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __sub__(self, other: Explanation) -> Self:
        return combining.add(self, other, -1) if isinstance(other, Explanation) else NotImplemented

    def __mul__(self, factor: float) -> Self:
        return scales.multiply(self, factor) if isinstance(factor, Real) else NotImplemented

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        return self * (1 / float(divisor)) if isinstance(divisor, Real) else NotImplemented

    def __neg__(self) -> Self:
        return self * -1

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def _row_position(self, row: Any) -> int:
        return selecting.row_position(self, row)

    def _unattributed(self) -> Array | None:
        return scales.unattributed(self)

    def _cohort_labels(self, by: Any) -> pd.Series:
        return frames.cohort_labels(self, by)

    @property
    def plot(self) -> Plots:
        """The :class:`~skshapley.plot.Plots` of these values, as in ``explanation.plot.bar()``."""
        return Plots(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of ``values``."""
        return self.values.shape

    @property
    def index(self) -> pd.Index:
        """The pandas index of the explained rows, or their positions as they were first given."""
        if self.positions is not None:
            return pd.Index(self.positions)
        return self.data.index if isinstance(self.data, pd.DataFrame) else pd.RangeIndex(len(self))

    @property
    def has_interactions(self) -> bool:
        """Whether ``values`` has two feature axes."""
        return self.values.ndim - self.base_values.ndim == 2

    @classmethod
    def concat(cls, parts: Iterable[Self]) -> Self:
        """The rows of several explanations, end to end.

        Parameters
        ----------
        parts : iterable of Explanation
            With the same features, outputs, scale and quantity.

        Returns
        -------
        Explanation
            Its ``std_errors`` are None if those of any part are.
        """
        return combining.concat(cls, parts)

    def for_output(self, output: Any) -> Self:
        """The explanation of one of ``output_names``, without the output axis."""
        place = output_position(self.output_names, output)
        chosen = {name: array[..., place] for name, array in arrays(self, PER_OUTPUT).items()}
        unit = of_output(self.unit, output, self.link)
        chosen["_multiple"] = self._multiple and (
            of_output(self._multiple[0], output, self.link),
            *self._multiple[1:],
        )
        return replace(self, output_names=None, target=output, unit=unit, **chosen)

    def without_interactions(self) -> Self:
        """The Shapley values, which interactions sum to along either feature axis."""
        if not self.has_interactions:
            return self
        values = self.values.sum(axis=2)
        if self.omitted_interactions is not None:
            values += self.omitted_interactions
        is_exact = self.std_errors is not None and not self.std_errors.any()
        # The errors of a row's sampled interactions are dependent, so they do not give their sum's.
        errors = np.zeros_like(values) if is_exact else self.shapley_std_errors
        return replace(
            self,
            values=values,
            std_errors=errors,
            shapley_std_errors=None,
            omitted_interactions=None,
        )

    def merge(self, groups: Mapping[Any, Any]) -> Self:
        """Add up the values of some features. Unlike ``feature_groups``, it keeps the same game.

        Parameters
        ----------
        groups : dict of {name: list of features}
            Each sum takes the place of its first feature. The other features stay.

        Returns
        -------
        Explanation
            Its ``std_errors`` are None if two sampled values were added.
        """
        return selecting.merge(self, groups)

    def rescale(self, factor: float, offset: float = 0, unit: str | None = None) -> Self:
        """The same explanation in other units: ``factor * output + offset``.

        Parameters
        ----------
        factor : float
            Multiplies the values, base values, predictions and errors.
        offset : float, default=0
            Is then added to the base values and predictions.
        unit : str, optional
            The new unit, such as ``"percentage points"``. By default, the formula.

        Returns
        -------
        Explanation
            Its ``link`` is None if any number changed.
        """
        return scales.rescale(self, factor, offset, unit)

    def to_points(self, pdo: float = 20, points: float = 600, odds: float = 50) -> Self:
        """Log-odds as scorecard points, which rise as the explained class gets less likely.

        Parameters
        ----------
        pdo : float, default=20
            The points that double the odds against the explained class.
        points : float, default=600
            The score at the odds below.
        odds : float, default=50
            Those odds, as ``odds`` to 1 against the explained class.

        Returns
        -------
        Explanation
        """
        return scales.to_points(self, pdo, points, odds)

    def to_factors(self) -> pd.DataFrame:
        """For a log or logit link, factors that multiply to the prediction or the odds.

        Returns
        -------
        DataFrame
            The column ``base``, then the features, named as in :meth:`to_frame`. Where those do
            not reach the prediction, ``other features`` and ``not attributed`` follow.
        """
        return scales.to_factors(self)

    def feature_data(self, feature: int) -> pd.Series:
        """The data behind the feature at a position; a group has a tuple per row."""
        table = table_of(self.data)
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
        return pd.DataFrame(values, index=detached_index(self.index), columns=columns, copy=True)

    def to_long(self) -> pd.DataFrame:
        """A line per row, feature and output, which can be written as Parquet or CSV.

        Returns
        -------
        DataFrame
            Columns ``row`` (the index label), ``feature``, ``data``, ``value`` and ``std_error``.
            Several outputs add ``output``, and interactions add ``other_feature``. ``data`` is
            float64 if every feature is a number, and otherwise text.
        """
        return frames.to_long(self)

    def to_shap(self) -> Any:
        """These values as a ``shap.Explanation``, for the plots of the shap package."""
        return for_shap.to_shap(self)

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str | None = None,
        name: str | None = None,
        unit: str | None = None,
        text: Mapping[Any, str] | None = None,
        max_rows: int | None = 5000,
    ) -> str | None:
        """Write one page that works offline, for a reader who does not know Shapley values.

        Parameters
        ----------
        path : str or path, optional
            The file to write. It holds the labels and data of rows.
        title : str, optional
            The page's heading.
        name : str, optional
            What is predicted, such as ``"sale price"``. By default, ``target_name``.
        unit : str, optional
            The unit of what is predicted, such as ``"$"`` or ``"kWh"``.
        text : dict of {feature: str}, optional
            The wording of reasons, as in :meth:`top`. The charts use it too.
        max_rows : int or None, default=5000
            How many rows the reader can look up: those with the highest and the lowest predictions.
            The summaries use all rows.

        Returns
        -------
        None, or without ``path`` the page as text
        """
        return write_report(self, path, title, name, unit, text, max_rows)

    def importance(self, by: Any = None, *, sample_weight: Any = None) -> pd.Series | pd.DataFrame:
        """The mean absolute value of each feature over rows and outputs, in feature order.

        Parameters
        ----------
        by : column name or array-like of shape (n,), optional
            Splits the rows into a cohort per distinct label. A Series is aligned by its index.
        sample_weight : array-like of shape (n,), optional
            Weights of the rows, aligned likewise.

        Returns
        -------
        Series, or with ``by`` a DataFrame of features by cohorts
        """
        return importance.importance(self, by, sample_weight)

    def summary(self, sample_weight: Any = None) -> pd.DataFrame:
        """Each feature's :meth:`importance` with its 95 % interval, the most important first.

        The interval is for this model's importance among all rows like these. It counts the choice
        of rows, taken as independent, and ``std_errors`` where they are known. For the luck of the
        training data, see :func:`attribution_stability`.

        Parameters
        ----------
        sample_weight : array-like of shape (n,), optional
            Weights of the rows; only their ratios count. A Series is aligned by its index.

        Returns
        -------
        DataFrame
            By feature: ``importance``, ``std_error``, ``low`` and ``high``. The interval reaches
            further up than down, as absolute values are skewed. A single row has none (NaN).
        """
        return importance.summary(self, sample_weight)

    def top(
        self, k: int = 5, sign: str | None = None, *, text: Mapping[Any, str] | None = None
    ) -> pd.DataFrame:
        """The ``k`` features of largest absolute value in each row: its principal reasons.

        Parameters
        ----------
        k : int, default=5
            The most features to list per row.
        sign : {"positive", "negative"}, optional
            List only values of this sign, even if a row then has fewer than ``k``.
        text : dict of {feature: str}, optional
            Templates for ``reason``, such as ``"Income of {data:,.0f} adds {value:.2f}"``.

        Returns
        -------
        DataFrame
            Columns ``row`` (the index label), ``rank`` (from 1), ``feature``, ``data``, ``value``,
            ``std_error``, ``reason`` (the filled template, or the feature's name) and ``certain``
            (whether its 95 % interval clears that of the first feature left out). Several outputs
            are each ranked alone, and add a column ``output``.
        """
        return reasons.top(self, k, sign, text)
