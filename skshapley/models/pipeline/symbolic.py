"""Which inputs a user's own transformer reads, found by running its code on a stand-in.

Trying a function on rows cannot show that it never mixes columns: it may do so for rare values
only. So the code is given a :class:`Tracked` table instead, which offers cell-by-cell arithmetic
and the choice of columns, and records where each column comes from. It has no way to hand out a
value, so code that runs to its end has not branched on one, and treats all rows alike. That is no
proof for code that could catch the stand-in's refusal, or tell it from a table.
"""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.pipeline.tracked import ReadsOtherRows, Tracked, Untraceable, as_tracked
from skshapley.utils.typing import Array

_TRUSTED = ("skshapley", "sklearn", "numpy", "pandas", "scipy")
_INSPECTING = frozenset({"type", "hasattr", "getattr", "repr", "dir", "vars"})


def trace_code(step: Any, X: Any, origins: Array, output: Any) -> Array | None:
    """The origins of ``output``, the step's result for ``X``; None if they are mixed or unknown.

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
