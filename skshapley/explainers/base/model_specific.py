"""What the explainers that read the model share: its members, and the map of its columns."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pandas as pd

from skshapley.column_map import MapOptions, sample_rows
from skshapley.column_map.declarations import describe_maps
from skshapley.engines.base import Engine
from skshapley.engines.composite import CompositeEngine
from skshapley.engines.families import Family, Request, read_model
from skshapley.engines.games import resolve_budget, sampling_engine
from skshapley.explainers.base.explainer import BaseExplainer
from skshapley.explainers.base.fit import Fit
from skshapley.games.regression.kernel import kernel_method
from skshapley.models.members import compose
from skshapley.models.problem import Problem
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import Table
from skshapley.utils.persistence import VERSION_KEY
from skshapley.utils.typing import Array
from skshapley.utils.validation import check_number, check_option, count_or_auto


class ModelSpecificMixin(BaseExplainer):
    """An explainer of linear and tree models, through their pipelines and wrappers."""

    removal: Any
    budget: Any
    mixed_columns: str
    column_map: Any
    probe_budget: Any

    _reads_model = True
    _families: ClassVar[tuple[Family, ...]]  # its own, then those that may stand beside it
    _added: ClassVar[dict[str, Any]] = {
        "mixed_columns": "raise",
        "column_map": None,
        "probe_budget": "auto",
    }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if state[VERSION_KEY] < 3 and self.mixed_columns == "keep":
            self._keeps_places = False  # each kept column was a further player

    @property
    def column_map_(self) -> pd.DataFrame:
        """For each of the model's columns: its ``inputs``, and ``how`` those are known."""
        problem, engine = self._problem, self._engine
        return describe_maps(engine.maps, problem.players, sample_rows(problem.background))

    def _learn(self, problem: Problem) -> None:
        removal = self._fresh_removal()
        if not removal.has_references:
            raise UnsupportedModelError(
                f"{type(self).__name__} has no shortcut for {type(removal).__name__} removal. Use "
                "'marginal' or 'baseline', or KernelShapley with this removal."
            )
        self.removal_: Any = removal.learn(problem)

    def _build(self, problem: Problem) -> Engine:
        budget = count_or_auto(self.budget, "budget")
        return self._read_with(problem, self.removal_.references(problem), budget)

    def _rebuild(self) -> Fit:
        try:
            return super()._rebuild()
        except UnsupportedModelError:
            if not self._numbered or self._fit_params["response"] != "predict":
                raise
        # State versions 1 and 2 read a wrapper's labels, which now come from calling it.
        twin = self._as_fitted()
        problem, method = twin._make_problem(), kernel_method()
        games = twin.removal_.games(problem)
        engine = sampling_engine(problem, games, method, resolve_budget(problem, games, method))
        return Fit(problem, engine, twin, twin)

    def _read_with(
        self, problem: Problem, references: tuple[Table, Array] | None, budget: int | None = None
    ) -> CompositeEngine:
        options, tol = map_options(self), getattr(self, "tol", None)
        if tol is not None:
            check_number(tol, "tol, unless it is None,")
        composition = compose(
            problem, allow_heads=references is not None, is_named=self.response != "auto"
        )
        reading = read_model(problem, composition, options, self._families)
        return CompositeEngine(Request(problem, references, budget, tol, self.n_jobs), reading)


def map_options(explainer: Any) -> MapOptions:
    """Check an explainer's ``mixed_columns``, ``column_map`` and ``probe_budget``."""
    check_option(explainer.mixed_columns, "mixed_columns", ("raise", "keep", "share"))
    declared = explainer.column_map
    if isinstance(declared, pd.DataFrame) and "inputs" in declared:  # an earlier column_map_
        listed, declared = declared["inputs"], {}
        for name, inputs in listed.items():
            declared[name] = [*declared.get(name, ()), *inputs]
    if not isinstance(declared, Mapping | None):
        raise ValueError(
            f"column_map must be a dict of {{model column: input or inputs}}; got {declared!r}."
        )
    budget = count_or_auto(explainer.probe_budget, "probe_budget")
    return MapOptions(
        explainer.mixed_columns, declared, budget, getattr(explainer, "_keeps_places", True)
    )
