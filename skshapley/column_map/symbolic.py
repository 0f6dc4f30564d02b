"""Which inputs a user's own transformer reads, found by running its code on a stand-in.

Every operation is on a list of allowed ones; anything else raises :class:`Untraceable`. The
attributes start with an underscore so that they cannot shadow those of arrays and frames.

Trying a function on rows cannot show that it never mixes columns: it may do so for rare values
only. So the code is given a :class:`Tracked` table instead, which offers cell-by-cell arithmetic
and the choice of columns, and records where each column comes from. It has no way to hand out a
value, so code that runs to its end has not branched on one, and treats all rows alike. That is no
proof for code that could catch the stand-in's refusal, or tell it from a table.
"""

import copy
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from skshapley.column_map.stock_steps import CONSTANT
from skshapley.models.steps import width_of
from skshapley.utils.typing import Array

_CELLWISE_FUNCTIONS = (np.around, np.clip, np.copy, np.nan_to_num, np.round, np.where)
_CELLWISE_METHODS = {
    *("abs", "add", "astype", "between", "clip", "copy", "div", "fillna", "isna", "isnull"),
    *("log1p", "mask", "mul", "notna", "notnull", "pow", "round", "sqrt", "sub", "toarray"),
    "where",
}
_VIEW_METHODS = {"to_frame", "to_numpy", "tocsr"}
_LOOKUP_METHODS = {"isin", "map", "replace"}
_ACROSS_ROWS = {
    *("bfill", "cumsum", "diff", "ffill", "interpolate", "max", "mean", "median", "min", "mode"),
    *("nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanquantile", "nanstd"),
    *("percentile", "quantile", "rank", "rolling", "shift", "std", "sum", "value_counts", "var"),
}
_SAFE_KEYWORDS = {
    *("a_max", "a_min", "decimals", "dtype", "lower", "max", "min", "na_value", "nan", "neginf"),
    *("other", "posinf", "upper", "value"),
}
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_OTHER_OPERATORS = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert")


# Added to the player of a column that reads no other, but may read the rest of the batch.
UNPROVED = 1 << 30
# From here on, origins stand for columns that may read several players: at most those that
# ``bound_of`` lists, or any.
MIXED, UNKNOWN = 1 << 31, (1 << 32) - 1
_BOUNDS: list[frozenset[int]] = []


def bound_of(origin: int) -> frozenset[int] | None:
    """All players that a column of this origin can read, if that is known."""
    if origin >= MIXED:
        return None if origin == UNKNOWN else _BOUNDS[origin - MIXED]
    return frozenset() if origin == CONSTANT else frozenset({origin % UNPROVED})


def _joined(origins: list[int]) -> int:
    if any(UNPROVED <= origin < MIXED or origin == UNKNOWN for origin in origins):
        raise Untraceable
    bound = frozenset().union(*(bound_of(origin) or () for origin in origins))
    if bound not in _BOUNDS:
        _BOUNDS.append(bound)
    return MIXED + _BOUNDS.index(bound)


class Untraceable(BaseException):
    """The code did something that is not followed. ``except Exception`` there cannot hide it."""


class ReadsOtherRows(Untraceable):
    """The code computed its result from a statistic of the batch, which the argument names."""


def _refuse(*args: Any, **kwargs: Any) -> Any:
    raise Untraceable


class Tracked:
    """A table or column that hides its values, and knows the player behind each column."""

    __pandas_priority__ = 5000
    __array__ = __bool__ = __float__ = __int__ = __iter__ = __len__ = __contains__ = _refuse

    def __init__(self, data: Any, origins: Array) -> None:
        if len(getattr(data, "shape", ())) not in (1, 2) or len(origins) != width_of(data):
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
            return (_Statistic("shape[0]"), *self._data.shape[1:])
        if name == "values":
            return _View(self._data.values, self._origins)
        if name in _CELLWISE_METHODS:
            return partial(self._cellwise, getattr(type(self._data), name), self)
        if name in _VIEW_METHODS:
            return partial(self._view, getattr(type(self._data), name))
        if name in _LOOKUP_METHODS:
            return partial(self._look_up, name)
        if name in _ACROSS_ROWS:
            return partial(_statistic, name, self)
        if isinstance(self._data, pd.Series) and name in ("dt", "str"):
            return _Accessor(self, name)
        if isinstance(self._data, pd.DataFrame):
            if name in ("apply", "assign", "drop"):
                return getattr(self, f"_{name}")
            if name in ("iloc", "loc"):
                return _Indexer(self, name)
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
        if function.__name__ in _ACROSS_ROWS and function is not np.diff:  # which goes along rows
            return _statistic(function.__name__, *args, **kwargs)
        if function not in (np.column_stack, np.hstack):
            raise Untraceable
        parts = list(map(as_tracked, args[0]))
        origins = np.concatenate([part._origins for part in parts])
        return Tracked(function([part._data for part in parts]), origins)

    def __getitem__(self, key: Any) -> "Tracked":
        origins = self._origins[self._positions(key)]
        return _View(self._data[key], origins)

    def __setitem__(self, key: Any, value: Any) -> None:
        origins, new = self._origins.copy(), as_tracked(value)._origins
        if isinstance(self._data, pd.DataFrame) and np.isscalar(key) and key not in self.columns:
            origins = np.append(origins, new)
        else:
            origins[self._positions(key)] = new
        self._data = copy.deepcopy(self._data)
        self._data[key] = value._data
        self._origins = origins

    def _positions(self, key: Any) -> Array:
        """The columns that a key selects; keys that select rows are refused."""
        if not isinstance(self._data, pd.DataFrame):
            return np.arange(len(self._origins))[_column_key(key)].ravel()
        labels = list(key) if isinstance(key, list | pd.Index) else [key]
        if any(isinstance(label, bool | np.bool_ | slice) for label in labels):
            raise Untraceable
        return np.array([self._data.columns.get_loc(label) for label in labels], dtype=np.intp)

    def _assign(self, **columns: Any) -> "Tracked":
        table = Tracked(self._data, self._origins)
        for label, column in columns.items():
            table[label] = column(table) if callable(column) else column
        return table

    def _apply(self, function: Callable[[Any], Any]) -> "Tracked":
        table = Tracked(self._data, self._origins)
        for label in self.columns:
            table[label] = function(self[label])
        return table

    def _drop(self, labels: Any = None, *, axis: Any = 0, columns: Any = None) -> "Tracked":
        if labels is not None and axis not in (1, "columns"):
            raise Untraceable
        kept = self[self._data.drop(columns=columns if labels is None else labels).columns]
        return Tracked(kept._data, kept._origins)

    def _view(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> "Tracked":
        result = self._cellwise(method, self, *args, **kwargs)
        return _View(result._data, result._origins)

    def _look_up(self, name: str, *tables: Any) -> "Tracked":
        if name == "replace" and len(tables) == 1 and type(tables[0]) is not dict:
            raise Untraceable  # with no value, it copies from the row above
        for table in tables:
            if _is_tracked(table) or type(table) is _Statistic:
                as_tracked(table)
                raise Untraceable
        return Tracked(getattr(self._data, name)(*tables), self._origins)

    def _cellwise(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "Tracked":
        """Apply a function whose every cell follows from the same cell of its operands."""
        operands = [*args, *kwargs.values()]
        tracked = [as_tracked(operand) for operand in operands if not self._is_constant(operand)]
        if not kwargs.keys() <= _SAFE_KEYWORDS:
            raise Untraceable
        if len({(len(t._data.shape), _labels(t._data)) for t in tracked}) > 1:
            raise Untraceable  # frames align by label, and vectors broadcast along rows
        stacked = np.array(np.broadcast_arrays(*(operand._origins for operand in tracked)))
        origins = stacked.max(axis=0)
        for j in np.flatnonzero(((stacked != origins) & (stacked != CONSTANT)).any(axis=0)):
            origins[j] = _joined(stacked[:, j].tolist())  # two players meet in one cell
        data = function(*map(_reveal, args), **{k: _reveal(v) for k, v in kwargs.items()})
        moved = _labels(self._data) and _labels(data) not in ((), _labels(self._data))
        if moved or data.shape[0] != self._data.shape[0]:
            raise Untraceable
        return Tracked(data, origins)

    def _is_constant(self, operand: Any) -> bool:
        """Whether this is a scalar, a dtype, or one constant per column of a table."""
        if _is_tracked(operand) or type(operand) is _Statistic:
            return False
        if operand is None or np.isscalar(operand) or isinstance(operand, type | np.dtype):
            return True
        if isinstance(operand, dict):
            return isinstance(self._data, pd.DataFrame) and all(map(np.isscalar, operand.values()))
        if isinstance(operand, pd.Timestamp | pd.Timedelta):
            return True
        return len(self._data.shape) == 2 and np.shape(operand) == self._data.shape[1:]


class _View(Tracked):
    """Part of a table. On real data, writing to it might write to that table."""

    __setitem__ = _refuse


class _Indexer:
    """``loc`` or ``iloc``, for whole columns."""

    def __init__(self, table: Tracked, name: str) -> None:
        self._table, self._name = table, name

    def __getitem__(self, key: Any) -> Tracked:
        labels = self._table.columns
        found = getattr(pd.Series(labels, index=labels), self._name)[_column_key(key)]
        return self._table[found.tolist() if isinstance(found, pd.Series) else found]


class _Accessor:
    """``dt`` or ``str`` of one column."""

    def __init__(self, column: Tracked, name: str) -> None:
        self._column, self._members = column, getattr(column._data, name)

    def __getattr__(self, name: str) -> Any:
        if name == "cat":  # joins rows or columns
            raise Untraceable
        member = getattr(self._members, name)
        if not callable(member):
            return self._track(member)
        return lambda *args, **kwargs: self._track(member(*args, **kwargs))

    def _track(self, result: Any) -> Tracked:
        if not isinstance(result, pd.Series):  # a frame's columns may depend on the batch
            raise Untraceable
        return Tracked(result, self._column._origins)


class _Statistic:
    """Anything computed across rows. Checking the input with it is no fault; using it is."""

    __bool__ = __float__ = __index__ = __iter__ = __array__ = _refuse

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> "_Statistic":
        if any(map(_is_tracked, args)):
            raise ReadsOtherRows(self._name)
        return self

    __getitem__ = __array_ufunc__ = __call__


def as_tracked(result: Any) -> Tracked:
    """Raise unless a result was made from tracked data, cell by cell."""
    if type(result) is _Statistic:
        raise ReadsOtherRows(result._name)
    if not _is_tracked(result):
        raise Untraceable
    return result


def _is_tracked(operand: Any) -> bool:
    return issubclass(type(operand), Tracked)


def _reveal(operand: Any) -> Any:
    return operand._data if _is_tracked(operand) else operand


def _labels(data: Any) -> tuple[Any, ...]:
    return tuple(getattr(data, "columns", ()))


def _column_key(key: Any) -> Any:
    if type(key) is not tuple or len(key) != 2 or type(key[0]) is not slice:
        raise Untraceable
    if key[0] != slice(None):
        raise Untraceable
    return key[1]


def _statistic(name: str, data: Tracked, *args: Any, **kwargs: Any) -> _Statistic:
    axis = kwargs.get("axis", args[-1] if args else None)
    if len(data._data.shape) == 2 and axis in (1, -1, "columns"):
        raise Untraceable
    return _Statistic(name)


def _operator(name: str, *, reflected: bool = False, in_place: bool = False) -> Any:
    def method(self: Tracked, *other: Any) -> Tracked:
        is_matrix = isinstance(self._data, sparse.spmatrix | np.matrix)  # whose * is a product
        if is_matrix and (name == "pow" or not all(map(np.isscalar, other))):
            raise Untraceable
        operands = (*other, self) if reflected else (self, *other)
        result = self._cellwise(getattr(operator, f"__{name}__"), *operands)
        if not in_place:
            return result
        if not np.array_equal(result._origins, self._origins):
            raise Untraceable  # on real data, every view of these cells would change too
        self._data, self._origins = result._data, result._origins
        return self

    return method


for _name in (*_BINARY, *_OTHER_OPERATORS):
    setattr(Tracked, f"__{_name}__", _operator(_name))
    setattr(_Statistic, f"__{_name}__", _Statistic.__call__)
for _name in _BINARY:
    setattr(Tracked, f"__r{_name}__", _operator(_name, reflected=True))
    setattr(Tracked, f"__i{_name}__", _operator(_name, in_place=True))
    setattr(_Statistic, f"__r{_name}__", _Statistic.__call__)


_TRUSTED = ("skshapley", "sklearn", "numpy", "pandas", "scipy")
_INSPECTING = frozenset({"type", "hasattr", "getattr", "repr", "dir", "vars"})


def trace_code(step: Any, X: Any, origins: Array, output: Any) -> Array | None:
    """The origins of ``output``, the step's result for ``X``; None if they are unknown.

    Raises :class:`ReadsOtherRows` if the result is computed from a statistic of the batch.
    """
    function = copy.copy(step).transform  # a step that keeps its input must not keep the stand-in
    if type(step) is FunctionTransformer:
        function = partial(step.func, **(step.kw_args or {}))
        X = np.asarray(X) if step.validate and hasattr(X, "columns") else X
    try:
        with np.errstate(all="ignore"), _watching() as evasive:
            result = as_tracked(function(Tracked(copy.deepcopy(X), origins)))
        return (
            result._origins if not evasive and _cells(result._data).equals(_cells(output)) else None
        )
    except ReadsOtherRows:
        raise
    except (Untraceable, Exception):  # the same code has just run on the real rows
        return None


@contextmanager
def _watching() -> Iterator[list[Any]]:
    """Collect the user's functions that get the stand-in, and handle errors or ask for types."""
    evasive: list[Any] = []

    def watch(frame: FrameType, *_: Any) -> None:
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        could_evade = code.co_exceptiontable or not _INSPECTING.isdisjoint(code.co_names)
        if could_evade and package not in _TRUSTED:
            evasive.extend(
                code for own in frame.f_locals.values() if issubclass(type(own), Tracked)
            )

    earlier = sys.gettrace()
    sys.settrace(watch)
    try:
        yield evasive
    finally:
        sys.settrace(earlier)


def _cells(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        return pd.DataFrame(dict(zip("ijv", sparse.find(X), strict=True)))
    return pd.DataFrame(np.asarray(X).reshape(len(X), -1))
