"""Which inputs a user's own transformer reads, found by running its code on a stand-in.

Trying a function on rows cannot show that it never mixes columns: it may do so for rare values
only. So the code is given a :class:`Tracked` table instead, which offers cell-by-cell arithmetic
and the choice of columns, and records where each column comes from. It has no way to hand out a
value, so code that runs to its end has not branched on one, and treats all rows alike.
"""

import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.pipeline.tracked import ReadsOtherRows, Tracked, Untraceable, as_tracked
from skshapley.utils.typing import Array


def trace_code(step: Any, X: Any, origins: Array, output: Any) -> Array | None:
    """The origins of ``output``, the step's result for ``X``; None if they are mixed or unknown.

    Raises :class:`ReadsOtherRows` if the result is computed from a statistic of the batch.
    """
    function = copy.copy(step).transform  # a step that keeps its input must not keep the stand-in
    if type(step) is FunctionTransformer:
        function = partial(step.func, **(step.kw_args or {}))
        X = np.asarray(X) if step.validate and hasattr(X, "columns") else X
    try:
        with np.errstate(all="ignore"):
            result = as_tracked(function(Tracked(copy.deepcopy(X), origins)))
        # Code that asks for its input's exact type may have taken another branch for the stand-in.
        return result._origins if _cells(result._data).equals(_cells(output)) else None
    except ReadsOtherRows:
        raise
    except (Untraceable, Exception):  # the same code has just run on the real rows
        return None


def _cells(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        return pd.DataFrame(dict(zip("ijv", sparse.find(X), strict=True)))
    return pd.DataFrame(np.asarray(X).reshape(len(X), -1))
