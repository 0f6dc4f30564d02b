"""A survival model's probabilities of outliving some times, and their head under Cox's model."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skshapley.models.heads import Affine, Exp, Head
from skshapley.tables import as_table
from skshapley.utils.parallel import row_blocks
from skshapley.utils.typing import Array

_CELLS_PER_CALL = 1 << 22


@dataclass(frozen=True, eq=False)
class SurvivalAt:
    """The function from rows to their survival at ``times``, as the model's library computes it."""

    model: Any
    times: Array

    @classmethod
    def of(cls, model: Any, target: Any) -> Self:
        """Check that the model has survival curves, and that they reach the times in ``target``."""
        if not hasattr(model, "predict_survival_function"):
            raise ValueError(
                f"response='survival' needs predict_survival_function, which this "
                f"{type(model).__name__} does not have. Use a model of scikit-survival or "
                "lifelines, or explain a function that returns the survival probabilities."
            )
        times = np.atleast_1d(target)
        observed = getattr(model, "unique_times_", getattr(model, "timeline", [np.inf]))
        last = np.inf if hasattr(model, "_primary_parameter_name") else np.max(observed)
        are_numbers = times.ndim == 1 and times.size and times.dtype.kind in "fiu"
        if not are_numbers or not (np.isfinite(times) & (times >= 0) & (times <= last)).all():
            raise ValueError(
                f"response='survival' needs a time or a list of times as target, from 0 to the end "
                f"of the model's curves at {last:g}; got target={target!r}."
            )
        if len(np.unique(times)) < len(times):
            raise ValueError(f"target={target!r} repeats a time. List each once.")
        return cls(model, times.astype(np.float64))

    @property
    def places(self) -> Array:
        """Of the times, on the grid of scikit-survival's step functions."""
        return (self.model.unique_times_.searchsorted(self.times, side="right") - 1).clip(0)

    def __call__(self, X: Any) -> Array:
        predict = self.model.predict_survival_function
        if not hasattr(self.model, "unique_times_"):  # lifelines, which sorts by stratum and time
            if isinstance(X, pd.DataFrame):
                # It fails on a stratum that is a category without rows.
                strata = np.atleast_1d(getattr(self.model, "strata", None) or []).tolist()
                X = X.reset_index(drop=True).astype(dict.fromkeys(strata, object))
            return predict(X, times=self.times).loc[self.times, range(len(X))].to_numpy().T
        table, size = as_table(X), max(1, _CELLS_PER_CALL // len(self.model.unique_times_))
        blocks = (table.take(block).native for block in row_blocks(len(table), size))
        return np.vstack([predict(block, return_array=True)[:, self.places] for block in blocks])


def proportional_hazards(scores: Array, survival: Array) -> tuple[Head, ...]:
    """The heads of ``S(t) = exp(-H(t) exp(score))``, with ``H`` measured on some rows."""
    row = np.abs(survival - 0.5).argmin(axis=0)  # which rounds least
    shares = np.maximum(survival[row, np.arange(len(row))], np.finfo(np.float64).tiny)
    return Exp(), Affine((np.log(shares) / np.exp(scores[row, 0]))[None]), Exp()
