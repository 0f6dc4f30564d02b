"""Explaining a Dask DataFrame partition by partition. Dask is imported only if one is given."""

from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np
import pandas as pd

from skshapley.explainers.base.fit import Fit, fit_of
from skshapley.explanation.result import Explanation
from skshapley.tables.inputs import check_columns, is_dask_frame, select_columns

T = TypeVar("T", bound=type)


class LazyExplanation:
    """What ``explain`` returns for a Dask DataFrame. Nothing is computed until asked for.

    Attributes
    ----------
    partitions : list of dask.delayed.Delayed
        Each computes to the :class:`Explanation` of one partition, or None if that is empty.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import pandas as pd
    >>> from skshapley import ExactShapley
    >>> X = pd.DataFrame({"a": [1.0, 3.0], "b": [4.0, 2.0]})
    >>> explainer = ExactShapley(lambda X: 3 * X.a - X.b).fit(X)
    >>> lazy = explainer.explain(dd.from_pandas(X, npartitions=2))
    >>> lazy.to_frame().abs().mean().compute().tolist()
    [3.0, 1.0]
    >>> lazy.compute().values
    array([[-3., -1.],
           [ 3.,  1.]])
    """

    def __init__(self, explainer: Any, frame: Any) -> None:
        import dask

        # With its engine, so that workers do not rebuild that. Dask does the spreading.
        fit = replace(fit_of(explainer), n_jobs=1, verbose=0)
        self._frame = select_columns(frame, fit.problem.background)
        self._names = explainer.get_feature_names_out()
        # One node of the graph, so it is sent once; named, so it is not pickled to be hashed.
        name = f"explainer-{uuid4().hex}"
        self._fit = dask.delayed(fit, name=name, traverse=False)

    @property
    def partitions(self) -> list[Any]:
        import dask

        explain = dask.delayed(_explain_partition)
        return [explain(part, self._fit) for part in self._frame.to_delayed()]

    def to_frame(self) -> Any:
        """The values as a lazy Dask DataFrame, with the index and partitions of the input."""
        # Dask's stand-in for a partition: no rows, and the right kind of index.
        meta = pd.DataFrame(index=self._frame._meta.index, columns=self._names, dtype=np.float64)
        return self._frame.map_partitions(_partition_values, self._fit, meta=meta)

    def compute(self, **options: Any) -> Explanation:
        """Explain all partitions and join them in memory; ``options`` go to ``dask.compute``."""
        import dask

        parts = [part for part in dask.compute(*self.partitions, **options) if part is not None]
        if not parts:
            nothing = dask.delayed(_explain)(self._frame._meta, self._fit)
            return nothing.compute(**options)
        return Explanation.concat(parts)


def _explain(rows: pd.DataFrame, fit: Fit) -> Explanation:
    return fit.explain(rows)


def _explain_partition(rows: pd.DataFrame, fit: Fit) -> Explanation | None:
    return fit.explain(rows) if len(rows) else None


def _partition_values(rows: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    return fit.explain(rows).to_frame()


def _lazy_transform(explainer: Any, frame: Any) -> Any:
    labels = fit_of(explainer).problem.background.labels
    if labels is not None:
        check_columns(frame.columns.tolist(), labels)
    return LazyExplanation(explainer, frame).to_frame()


def lazy_on_dask_frames(cls: T) -> T:
    """Divert Dask frames in ``explain`` and ``transform``, before ``set_output`` computes them."""

    def divert(name: str, lazy: Any) -> None:
        eager = getattr(cls, name)

        @wraps(eager)
        def method(self: Any, X: Any, **options: Any) -> Any:
            if not is_dask_frame(X):
                return eager(self, X, **options)
            if any(option is not None for option in options.values()):
                raise TypeError("A Dask frame takes no offset. Pass one in map_partitions.")
            return lazy(self, X)

        setattr(cls, name, method)

    divert("explain", LazyExplanation)
    divert("transform", _lazy_transform)
    return cls
