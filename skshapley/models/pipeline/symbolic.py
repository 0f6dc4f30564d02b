"""Which inputs a user's own transformer reads, found by running its code on a stand-in.

Trying a function on rows cannot show that it never mixes columns: it may do so for rare values
only. So the code is given a :class:`Tracked` table instead, which offers cell-by-cell arithmetic
and the choice of columns, and records where each column comes from. It has no way to hand out a
value, so code that runs to its end has not branched on one, and treats all rows alike.
"""

import copy
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.pipeline.known import CONSTANT
from skshapley.models.pipeline.structure import width_of
from skshapley.utils.typing import Array

_CELLWISE_FUNCTIONS = (np.around, np.clip, np.copy, np.nan_to_num, np.round, np.where)
_CELLWISE_METHODS = {
    *("abs", "astype", "clip", "copy", "fillna", "isna", "isnull", "log1p", "mask", "notna"),
    *("notnull", "round", "sqrt", "toarray", "where"),
}
_VIEW_METHODS = {"to_frame", "to_numpy", "tocsr"}
_LOOKUP_METHODS = {"isin", "map", "replace"}
_ACROSS_ROWS = {
    *("bfill", "cumsum", "diff", "ffill", "interpolate", "max", "mean", "median", "min", "mode"),
    *("nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanquantile", "nanstd"),
    *("percentile", "quantile", "rank", "rolling", "shift", "std", "sum", "value_counts", "var"),
}
_SAFE_KEYWORDS = {
    *("a_max", "a_min", "decimals", "dtype", "lower", "max", "min", "na_value", "nan"),
    *("neginf", "other", "posinf", "upper", "value"),
}


class Untraceable(BaseException):
    """The code did something that is not followed. ``except Exception`` there cannot hide it."""


class ReadsOtherRows(Untraceable):
    """The code took a statistic of its batch."""


def trace_code(step: Any, X: Any, origins: Array, output: Any) -> Array | None:
    """The origins of ``output``, the step's result for ``X``; None if they are mixed or unknown."""
    function = step.transform
    if type(step) is FunctionTransformer:
        function = partial(step.func, **(step.kw_args or {}))
    try:
        X = np.asarray(X) if getattr(step, "validate", False) and hasattr(X, "columns") else X
        with np.errstate(all="ignore"):
            result = function(Tracked(copy.deepcopy(X), origins.copy()))
        # Code that asks for its input's type may have taken another branch for the stand-in.
        if not _is_tracked(result) or not _cells(result._data).equals(_cells(output)):
            return None
    except ReadsOtherRows:
        raise
    except (Untraceable, Exception):  # the same code has just run on the real rows
        return None
    return result._origins


def _cells(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        return pd.DataFrame(dict(zip("ijv", sparse.find(X), strict=True)))
    return pd.DataFrame(np.asarray(X).reshape(len(X), -1))


class Tracked:
    """A table or column that hides its values, and knows the player behind each column."""

    __pandas_priority__ = 5000

    def __init__(self, data: Any, origins: Array) -> None:
        if len(origins) != width_of(data) or len(data.shape) not in (1, 2):
            raise Untraceable
        self._data, self._origins = data, origins

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._data)  # so that isinstance takes the branch that real rows take

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._data, name):
            raise AttributeError(name)
        if name in ("columns", "ndim"):
            return getattr(self._data, name)
        if name == "shape":
            return (_RowCount(), *self._data.shape[1:])
        if name == "values":
            return _Part(self._data.values.copy(), self._origins)
        if name in _VIEW_METHODS:
            return partial(self._view, getattr(type(self._data), name))
        if name in _CELLWISE_METHODS:
            return partial(self._cellwise, getattr(type(self._data), name), self)
        if name in _LOOKUP_METHODS:
            return partial(self._look_up, name)
        if name in _ACROSS_ROWS:
            return partial(_refuse_statistic, name, self)
        if isinstance(self._data, pd.DataFrame):
            if name in ("assign", "drop"):
                return getattr(self, f"_{name}")
            if name in self._data.columns and not hasattr(pd.DataFrame, name):
                return self[name]
        raise Untraceable

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("_data", "_origins"):
            raise Untraceable
        object.__setattr__(self, name, value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or ufunc.signature is not None:
            raise Untraceable
        return self._cellwise(ufunc, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in _CELLWISE_FUNCTIONS:
            return self._cellwise(function, *args, **kwargs)
        if function.__name__ in _ACROSS_ROWS:
            _refuse_statistic(function.__name__, *args, **kwargs)
        if function in (np.column_stack, np.hstack) and all(map(_is_tracked, args[0])):
            origins = np.concatenate([part._origins for part in args[0]])
            return Tracked(function([part._data for part in args[0]]), origins)
        raise Untraceable

    def __getitem__(self, key: Any) -> "Tracked":
        # A copy, since NumPy's views would let a later assignment change a table unrecorded.
        return _Part(copy.deepcopy(self._data[key]), self._origins[self._positions(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if not _is_tracked(value):
            raise Untraceable
        origins = self._origins.copy()
        if isinstance(self._data, pd.DataFrame) and np.isscalar(key) and key not in self.columns:
            origins = np.append(origins, value._origins)
        else:
            origins[self._positions(key)] = value._origins
        self._data = copy.deepcopy(self._data)
        self._data[key] = value._data
        self._origins = origins

    def _positions(self, key: Any) -> Array:
        """The columns that a key selects; keys that select rows are refused."""
        if isinstance(self._data, pd.DataFrame):
            labels = list(key) if isinstance(key, list | pd.Index) else [key]
            if any(isinstance(label, bool | np.bool_ | slice) for label in labels):
                raise Untraceable
            return np.array([self._data.columns.get_loc(label) for label in labels], dtype=np.intp)
        if not isinstance(key, tuple) or len(key) != 2 or not isinstance(key[0], slice):
            raise Untraceable
        if key[0] != slice(None):
            raise Untraceable
        return np.arange(len(self._origins))[key[1]].ravel()

    def _assign(self, **columns: Any) -> "Tracked":
        table = Tracked(self._data, self._origins)
        for label, column in columns.items():
            table[label] = column(table) if callable(column) else column
        return table

    def _drop(self, labels: Any = None, *, axis: Any = 0, columns: Any = None) -> "Tracked":
        if labels is not None and axis not in (1, "columns"):
            raise Untraceable
        return self[self._data.drop(columns=columns if labels is None else labels).columns]

    def _view(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> "Tracked":
        result = self._cellwise(method, self, *args, **kwargs)
        return _Part(result._data, result._origins)

    def _look_up(self, name: str, *tables: Any) -> "Tracked":
        is_fixed = all(isinstance(t, dict | list | set | tuple) or np.isscalar(t) for t in tables)
        if not is_fixed or (name == "replace" and len(tables) == 1 and type(tables[0]) is not dict):
            raise Untraceable  # replace with no value copies from the row above
        return Tracked(getattr(self._data, name)(*tables), self._origins)

    def _cellwise(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "Tracked":
        """Apply a function whose every cell follows from the same cell of its operands."""
        operands = [*args, *kwargs.values()]
        tracked = [operand for operand in operands if _is_tracked(operand)]
        if not kwargs.keys() <= _SAFE_KEYWORDS or not all(map(self._is_operand, operands)):
            raise Untraceable
        if len({_layout(operand._data) for operand in tracked}) > 1:
            raise Untraceable  # frames align by label, and vectors broadcast along rows
        data = function(*map(_reveal, args), **{k: _reveal(v) for k, v in kwargs.items()})
        if data.shape[0] != self._data.shape[0] or _relabelled(self._data, data):
            raise Untraceable
        stacked = np.array(np.broadcast_arrays(*(operand._origins for operand in tracked)))
        highest = stacked.max(axis=0)
        if ((stacked != highest) & (stacked != CONSTANT)).any():
            raise Untraceable  # two players meet in one cell
        return Tracked(data, highest)

    def _is_operand(self, operand: Any) -> bool:
        """Tracked data, a scalar or a dtype, or one constant per column of a table."""
        if _is_tracked(operand) or operand is None or np.isscalar(operand):
            return True
        if isinstance(operand, type | np.dtype):
            return True
        if isinstance(operand, dict):
            return isinstance(self._data, pd.DataFrame) and all(map(np.isscalar, operand.values()))
        return len(self._data.shape) == 2 and np.shape(operand) == self._data.shape[1:]

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise Untraceable

    __array__ = __bool__ = __float__ = __int__ = __iter__ = __len__ = __contains__ = _refuse
    __copy__ = __deepcopy__ = __reduce_ex__ = __repr__ = _refuse


class _Part(Tracked):
    """Columns taken from a table. On real data, writing to them might write to that table."""

    __setitem__ = Tracked._refuse


class _RowCount:
    """Stands in for the number of rows, on which nothing may depend."""

    __bool__ = __eq__ = __index__ = Tracked._refuse  # type: ignore[assignment]


def _is_tracked(operand: Any) -> bool:
    return issubclass(type(operand), Tracked)


def _reveal(operand: Any) -> Any:
    return operand._data if _is_tracked(operand) else operand


def _layout(data: Any) -> tuple[Any, ...]:
    return len(data.shape), tuple(getattr(data, "columns", ()))


def _relabelled(before: Any, after: Any) -> bool:
    both = hasattr(before, "columns") and hasattr(after, "columns")
    return both and list(before.columns) != list(after.columns)


def _refuse_statistic(name: str, data: Any, *args: Any, **kwargs: Any) -> None:
    axis = kwargs.get("axis", args[-1] if args else None)
    within_rows = len(data._data.shape) == 2 and axis in (1, -1, "columns")
    raise Untraceable if within_rows else ReadsOtherRows(name)


def _add_operators() -> None:
    def apply(function: Any, reflected: bool) -> Any:
        def method(self: Tracked, *other: Any) -> Tracked:
            if isinstance(self._data, sparse.spmatrix | np.matrix) and not all(
                map(np.isscalar, other)
            ):
                raise Untraceable  # where * is the matrix product
            return self._cellwise(function, *((*other, self) if reflected else (self, *other)))

        return method

    def in_place(function: Any) -> Any:
        def method(self: Tracked, other: Any) -> Tracked:
            result = apply(function, False)(self, other)
            self._data, self._origins = result._data, result._origins
            return self

        return method

    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        setattr(Tracked, f"__{name}__", apply(getattr(operator, f"__{name}__"), False))
        setattr(Tracked, f"__r{name}__", apply(getattr(operator, f"__{name}__"), True))
        setattr(Tracked, f"__i{name}__", in_place(getattr(operator, f"__{name}__")))
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
        setattr(Tracked, f"__{name}__", apply(getattr(operator, f"__{name}__"), False))


_add_operators()
