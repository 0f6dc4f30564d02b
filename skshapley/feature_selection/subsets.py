"""Restricting a table, and an untrained explainer, to a subset of the columns.

A model is rewritten to take only those columns. Where it cannot be, the others are held constant.
"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone
from sklearn.base import OneToOneFeatureMixin, is_classifier
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.model_selection.sample import Sample
from skshapley.model_selection.training import train_on
from skshapley.models.wrappers import unwrap
from skshapley.tables import Players, Table
from skshapley.utils.typing import Array

# Parameters whose lists do not run over columns. Any other list or dict might.
_NOT_PER_COLUMN = frozenset(
    {
        *("alphas", "Cs", "class_prior", "class_weight", "class_weights", "clip", "cv"),
        *("eval_metric", "feature_range", "hidden_layer_sizes", "l1_ratio", "l1_ratios"),
        *("ngram_range", "priors", "quantile_alpha", "quantile_range", "stop_words"),
    }
)
# Parameters that may point at columns from inside a string or a number.
_NAMES_COLUMNS = frozenset(
    {"categorical_column", "categorical_feature", "interaction_constraints", "monotone_constraints"}
)
# Parameters that ask for a number of columns.
_COUNTS_COLUMNS = frozenset({"k", "max_features", "n_components", "n_features_to_select"})


class BoundToColumns(Exception):
    """Some part of the model refers to columns in a way that cannot be rewritten."""


class Subsets:
    """An untrained explainer and its sample, for any subset of the features."""

    def __init__(self, explainer: BaseExplainer, sample: Sample, players: Players) -> None:
        self.explainer, self.sample, self.players = explainer, sample, players
        self.filler = None
        try:
            restrict_explainer(explainer, sample.table, players, np.ones(len(players), bool))
        except BoundToColumns:
            self.filler = filler_row(sample.table)

    def restrict(self, kept: Array) -> tuple[BaseExplainer, Sample]:
        """The explainer and the sample, both reduced to the ``kept`` features."""
        explainer, table = self.explainer, self.sample.table
        if self.filler is None:
            explainer = restrict_explainer(explainer, table, self.players, kept)
        return explainer, replace(self.sample, table=self.reduce(table, kept))

    def reduce(self, table: Table, kept: Array) -> Table:
        return reduce_table(table, kept[self.players.of_column], self.filler)

    def train(self, kept: Array) -> Any:
        """The model of the ``kept`` features; without any, a constant."""
        if not kept.any():
            classifies = is_classifier(unwrap(self.explainer.estimator)[1])
            constant = DummyClassifier() if classifies else DummyRegressor()
            return constant.fit(np.zeros((len(self.sample), 1)), self.sample.y, self.sample.weights)
        explainer, sample = self.restrict(kept)
        return train_on(explainer.estimator, sample)


def restrict_explainer(
    explainer: BaseExplainer, table: Table, players: Players, kept: Array
) -> BaseExplainer:
    """A clone for the columns of ``table`` that belong to the ``kept`` players."""
    restricted = clone(explainer)
    columns = kept[players.of_column]
    for name, value in restricted.get_params(deep=False).items():
        if name not in ("estimator", "feature_groups"):
            _check_parameter(name, value)
    _restrict(restricted.estimator, table.labels, columns)
    place, labels = np.cumsum(columns) - 1, table.labels
    restricted.feature_groups = {
        name: [int(place[j]) if labels is None else labels[j] for j in members]
        for name, members, is_kept in zip(players.names, players.columns, kept, strict=True)
        if is_kept and len(members) > 1
    } or None
    return restricted


def _restrict(model: Any, labels: list[Any] | None, kept: Array) -> None:
    """Change, in place, a model that would receive columns with these labels."""
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if hasattr(step, "fit")]
        while steps:
            step = steps.pop(0)
            _restrict(step, labels, kept)
            # TargetEncoder claims to be one-to-one, but makes a column per class.
            if not isinstance(step, OneToOneFeatureMixin) or isinstance(step, TargetEncoder):
                break
        for step in steps:  # their columns are no longer the input's
            _check_free(step)
    elif isinstance(model, ColumnTransformer):
        model.transformers = [
            _restrict_branch(branch, labels, kept) for branch in model.transformers
        ]
        _check_free(model.remainder)
    elif isinstance(model, FeatureUnion):
        for _, branch in model.transformer_list:
            _restrict(branch, labels, kept)
    else:
        _check_free(model)


def _restrict_branch(
    entry: tuple[str, Any, Any], labels: list[Any] | None, kept: Array
) -> tuple[str, Any, Any]:
    name, branch, selection = entry
    if isinstance(selection, make_column_selector):
        _check_free(branch)
        return name, branch, selection
    positions, by_name = _positions(selection, labels, len(kept))
    _restrict(branch, None if labels is None else [labels[j] for j in positions], kept[positions])
    place = np.cumsum(kept) - 1
    left = [labels[j] if by_name and labels else int(place[j]) for j in positions if kept[j]]
    is_scalar = isinstance(selection, str | Integral)  # the branch then gets a 1-d column
    return name, branch, left[0] if is_scalar and left else left


def _positions(selection: Any, labels: list[Any] | None, n_columns: int) -> tuple[Array, bool]:
    """The positions that a ``ColumnTransformer`` selects, and whether it goes by name."""
    if callable(selection):
        raise BoundToColumns
    everything, place = np.arange(n_columns), {label: j for j, label in enumerate(labels or [])}
    try:
        if isinstance(selection, slice):
            start, stop = selection.start, selection.stop
            if not isinstance(start, str) and not isinstance(stop, str):
                return everything[selection], False
            first = 0 if start is None else place[start]
            return everything[first : None if stop is None else place[stop] + 1], True
        items: Any = [selection] if isinstance(selection, str | Integral) else list(selection)
        if any(isinstance(item, str) for item in items):
            return np.array([place[item] for item in items]), True
        return everything[items], False
    except (KeyError, IndexError) as error:  # fitting on all columns gives the proper message
        raise BoundToColumns from error


def _check_free(model: Any) -> None:
    """Raise unless the model takes whichever columns it is given."""
    if not hasattr(model, "get_params"):
        return
    if isinstance(model, FrozenEstimator):
        raise BoundToColumns
    if isinstance(model, ColumnTransformer):
        if not all(isinstance(branch[2], make_column_selector) for branch in model.transformers):
            raise BoundToColumns
        for part in (model.remainder, *(branch[1] for branch in model.transformers)):
            _check_free(part)
        return
    # The user's own function or step may read any column, by name or position.
    if isinstance(model, FunctionTransformer) and not isinstance(model.func, np.ufunc | None):
        raise BoundToColumns
    if hasattr(model, "transform") and not type(model).__module__.startswith("sklearn."):
        raise BoundToColumns
    for name, value in model.get_params(deep=False).items():
        _check_parameter(name, value)


def _check_parameter(name: str, value: Any) -> None:
    if hasattr(value, "get_params"):
        _check_free(value)
    elif name in ("steps", "estimators", "transformer_list"):
        for _, part in value:
            _check_free(part)
    elif name in ("param_grid", "param_distributions"):
        for grid in [value] if isinstance(value, dict) else value:
            for key, options in grid.items():
                for option in options if isinstance(options, list | tuple) else []:
                    _check_parameter(key.rpartition("__")[2], option)
    elif value is None or name in _NOT_PER_COLUMN:
        return
    elif (
        name in _NAMES_COLUMNS
        or (name in _COUNTS_COLUMNS and isinstance(value, Integral) and int(value) > 1)
        or (hasattr(value, "__len__") and not isinstance(value, str))
    ):
        raise BoundToColumns


def _side_by_side(tables: Sequence[Table]) -> Table:
    """Join tables of one kind and length by position, under the index of the first."""
    first, natives = tables[0], [table.native for table in tables]
    if isinstance(first.native, pd.DataFrame):
        frame = pd.concat([native.reset_index(drop=True) for native in natives], axis=1)
        return type(first)(frame.set_axis(first.index))
    if first.labels is not None:
        frames = [nw.from_native(native) for native in natives]
        return type(first)(nw.concat(frames, how="horizontal").to_native())
    if sparse.issparse(first.native):
        return type(first)(type(first.native)(sparse.hstack(natives, "csr")))
    return type(first)(np.hstack(natives))


def replace_columns(table: Table, columns: Array, new: Table) -> Table:
    """A copy of ``table`` in which the columns at these positions are those of ``new``."""
    others = np.setdiff1d(np.arange(table.n_columns), columns)
    if not len(others):
        return new
    joined = _side_by_side([table.take_columns(others), new])
    return joined.take_columns(np.argsort(np.r_[others, columns]))


def filler_row(table: Table) -> Table:
    """One row of each column's median cell: nobody's record, and no gap for an imputer to drop."""
    if sparse.issparse(table.native):
        return type(table)(type(table.native)((1, table.n_columns), dtype=table.native.dtype))
    cells = []
    for j in range(table.n_columns):
        column = table.column(j).reset_index(drop=True).dropna()
        ordered = column if pd.api.types.is_numeric_dtype(column) else column.astype(str)
        row = ordered.sort_values().index[len(column) // 2] if len(column) else 0
        cells.append(table.take_columns(np.array([j])).take(np.array([row])))
    filler = _side_by_side(cells).native
    return type(table)(
        filler.reset_index(drop=True) if isinstance(filler, pd.DataFrame) else filler
    )


def reduce_table(table: Table, kept_columns: Array, filler: Table | None) -> Table:
    """Drop the other columns or, given a filler row, hold them constant."""
    if filler is None:
        return table.take_columns(np.flatnonzero(kept_columns))
    return hold_constant(table, np.flatnonzero(~kept_columns), filler)


def hold_constant(table: Table, columns: Array, filler: Table) -> Table:
    """Overwrite these columns with the filler row's values, so that they tell nothing."""
    if not len(columns):
        return table
    constants = filler.take_columns(columns).take(np.zeros(len(table), dtype=np.intp))
    return replace_columns(filler.conform(table), columns, constants)
