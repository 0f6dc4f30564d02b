"""Whether a model that is only called gives a row the same output in any batch."""

import warnings
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from skshapley.models.networks.calling import is_module
from skshapley.models.pipeline.batches import (
    N_ALONE,
    alone,
    batch_error,
    extremes,
    farthest_first,
    unusual_rows,
)
from skshapley.models.problem import Problem
from skshapley.models.wrappers import PREDICTING, is_stock, library_of
from skshapley.tables import Table

_EXTREME_ROWS = 32


def check_batches(problem: Problem, rows: Table | None) -> None:
    """Try some of the background alone and in a batch; or of ``rows``, those that are unlike it."""
    response, background = problem.response, problem.background
    if all(map(_is_trusted, [*response.steps, response.model])):
        return
    known = background.take(background.probe_rows())
    others = known.take(slice(None, None, -(-len(known) // 16)))
    if rows is None:
        rows, even = background, np.linspace(0, len(background) - 1, N_ALONE).astype(np.intp)
        chosen = np.r_[farthest_first(*extremes(rows, others))[:_EXTREME_ROWS], even]
    else:
        # Every row is outside the range of a few, and a bare model may charge for each call.
        n_extreme = N_ALONE if response.steps or len(known) > _EXTREME_ROWS else 0
        chosen = farthest_first(*extremes(rows, known), 0)[:n_extreme]
    chosen = np.union1d(chosen, unusual_rows(rows, known))
    if not len(chosen):
        return
    batch = others.stack(others.conform(rows.take(chosen)))
    together = response.predict(batch)
    single = np.vstack([alone(response.predict, batch, i) for i in range(len(others), len(batch))])
    # Matrix products round differently from batch to batch, a module's in half precision.
    share = 2e-2 if is_module(response.model) else 1e-5
    slack = share * np.abs(together).max() + 1e-3 * np.ptp(together, axis=0)
    if (np.abs(single - together[len(others) :]) <= slack).all():
        return
    is_function = not response.steps and not hasattr(response.model, "fit")
    if not is_function or (np.abs(response.predict(batch) - together) <= slack).all():
        raise batch_error("the model")
    warnings.warn(
        "The model's output changes from call to call. The values include that noise, which exact "
        "methods do not report as error. Fix its seed, or average over it.",
        UserWarning,
        stacklevel=5,
    )


def _is_trusted(part: Any) -> bool:
    """Whether only scikit-learn's and the boosting libraries' own code runs."""
    if getattr(part, "_has_checked_parts", False):  # a difference of models, which may be rounding
        return True
    if not hasattr(part, "get_params") or library_of(part) in ("xgboost", "lightgbm", "catboost"):
        return library_of(part) in ("xgboost", "lightgbm", "catboost") and is_stock(part)
    inside = [part, getattr(part, "estimator", None), *part.get_params(deep=True).values()]
    return all(
        is_stock(each, ("transform", *PREDICTING))
        and not (isinstance(each, FunctionTransformer) and each.func)
        for each in inside
    )
