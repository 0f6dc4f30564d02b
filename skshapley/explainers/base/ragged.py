"""What the explainers of texts and images share: each input is a game with its own players."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from skshapley.explainers.base.model_wrapper import ModelWrapper
from skshapley.explanation.ragged import PieceValues, RaggedExplanation
from skshapley.games.game import Estimate, Game
from skshapley.games.methods import Plan, plan
from skshapley.models.ragged import adapted
from skshapley.models.response import Response, response_on
from skshapley.models.scales import SCALES, as_matrix, count_rows
from skshapley.models.training import check_is_model
from skshapley.removal.segments.base import Pieces
from skshapley.utils.parallel import run_tasks
from skshapley.utils.persistence import Versioned
from skshapley.utils.typing import Array, Seed
from skshapley.utils.validation import (
    aligned,
    check_count,
    check_option,
    count_or_auto,
    draw_seed,
    forget_fit,
)

P = TypeVar("P", bound=Pieces)

_SAMPLERS = ("kernel", "adaptive", "sized", "logistic", "least_squares", "unbiased", "permutation")
_ON_GRAPHS = {"local": "L-Shapley", "connected": "C-Shapley"}
_MOST_OUTPUTS = 100
_MOST_PIECES = 4096  # with an automatic budget, whose cost grows with their square


class _Task(NamedTuple):
    """One input, and how it will be solved."""

    pieces: Any
    solver: str
    plan: Plan | None  # None if no piece changes anything
    coalitions: int


class BaseRaggedExplainer(Versioned, ModelWrapper, ABC, Generic[P]):
    """Cuts each input into pieces, and solves the game of removing them."""

    budget: Any
    solver: str
    order: int
    outside: str
    response: str
    target: Any
    batch_size: int | None
    verbose: int
    random_state: Seed

    _input: ClassVar[str]  # as in "text 3"
    _piece: ClassVar[str]  # as in "12 words"
    _stand_in: ClassVar[str]  # the parameter that says what replaces an absent piece

    _added: ClassVar[dict[str, Any]] = {"_numbered": True}  # as in BaseExplainer

    @abstractmethod
    def _check_removal(self) -> None:
        """Check the subclass's own parameters."""

    @abstractmethod
    def _cut(self, X: Any) -> Sequence[P]:
        """Read the inputs, and find the pieces of each."""

    @abstractmethod
    def _result(self, pieces: P, **fields: Any) -> PieceValues:
        """The explanation of one input."""

    @abstractmethod
    def _automatic_solver(self, n_pieces: int) -> str:
        """What ``solver="auto"`` means for an input with this many pieces that matter."""

    def _batch_size(self) -> int | None:
        return self.batch_size

    def _feeder(self, X: Any, first: P) -> Callable[[Any], Any]:
        """The function that puts a batch of edited inputs in the model's container."""
        return lambda batch: batch

    def _keep(self, model: Any) -> Any:
        """The trained model, as ``estimator_`` holds it."""
        return model

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Keep a copy of the model, and draw the seed. No background is needed.

        Parameters
        ----------
        X, y : optional
            Training data, used only to train a clone of an untrained model.

        Returns
        -------
        self
        """
        forget_fit(self)
        check_is_model(self.estimator)
        self._check_removal()
        count_or_auto(self.budget, "budget")
        check_option(self.solver, "solver", ("auto", *_SAMPLERS, "exact", *_ON_GRAPHS))
        check_count(self.order, "order", minimum=0)
        check_option(self.outside, "outside", ("absent", "present"))
        check_option(self.response, "response", ("auto", *SCALES))
        if self.batch_size is not None:
            check_count(self.batch_size, "batch_size")
        if X is None and y is not None:
            raise ValueError(f"y was given without X. Pass the {self._input}s too, or neither.")
        y, self._seed = aligned(y, X, "y"), draw_seed(self.random_state)
        self._numbered = False
        # What explain uses, whatever happens to the parameters after this fit.
        self._fit_params = {
            name: value if callable(value) else copy.deepcopy(value)
            for name, value in self.get_params(deep=False).items()
            if name not in ("estimator", "verbose")
        }
        self.estimator_ = self._keep(self._trained_model(lambda: copy.deepcopy(X), y, None))
        return self

    def _explain(self, X: Any) -> RaggedExplanation:
        if not hasattr(self, "estimator_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit().")
        fitted = copy.copy(self)
        fitted.__dict__.update(self._fit_params)
        items = fitted._items(X)
        index = X.index if isinstance(X, pd.Series) else pd.RangeIndex(len(items))
        return RaggedExplanation(items=items, index=index)

    def _items(self, X: Any) -> list[Any]:
        # Every input is planned and predicted before any is solved, so that refusals come early.
        tasks = [self._plan(position, pieces) for position, pieces in enumerate(self._cut(X))]
        if not tasks:
            return []
        feed = self._feeder(X, tasks[0].pieces)
        model, first = adapted(self.estimator_), feed(tasks[0].pieces.whole())
        # An adapted model remembers its answer to this batch; an estimator may overwrite it.
        probe = copy.deepcopy(first) if model is self.estimator_ else first
        response = response_on(model, probe, self.response, self.target, numbered=self._numbered)
        response = replace(response, method=partial(self._finite, response))
        predictions = [response(first), *(response(feed(t.pieces.whole())) for t in tasks[1:])]
        self._check_outputs(response, predictions[0][0])
        found = run_tasks(
            partial(self._solve, response, feed),
            zip(tasks, predictions, strict=True),
            len(tasks),
            verbose=self.verbose,
            description=type(self).__name__,
        )
        return list(found)

    def _plan(self, position: int, pieces: P) -> _Task:
        active = pieces.active
        d = int(active.sum())
        solver = self._automatic_solver(d) if self.solver == "auto" else self.solver
        if d == 0:
            return _Task(pieces, solver, None, 0)
        subject = f"{self._input} {position}, with {d} {self._piece}s"
        if d > _MOST_PIECES and isinstance(self.budget, str):
            raise ValueError(
                f"budget='auto' stops at {_MOST_PIECES} {self._piece}s, and so at {subject}. Use "
                f"fewer, larger {self._piece}s, or set budget to a number of model calls."
            )
        try:
            if solver in _ON_GRAPHS:  # a piece that changes nothing still links its neighbours
                options = {"graph": pieces.graph(), "order": self.order, "outside": self.outside}
                chosen = plan(solver, len(active), options)
            else:
                chosen = plan(solver, d, {})
        except ValueError as error:  # its advice is about the columns of a table
            fix = "Lower order" if solver in _ON_GRAPHS else f"Use fewer {self._piece}s"
            raise ValueError(
                f"solver={solver!r} would take too many coalitions for {subject}. {fix}, or "
                "sample with solver='auto'."
            ) from error
        coalitions = chosen.usual if isinstance(self.budget, str) else int(self.budget) - 2
        if coalitions < chosen.fewest:
            raise ValueError(
                f"budget={self.budget} is too small for {subject}: solver={self.solver!r} takes "
                f"{chosen.fewest + 2} model calls there. Set budget to at least that or to 'auto', "
                f"or use fewer, larger {self._piece}s."
            )
        return _Task(pieces, solver, chosen, coalitions)

    def _finite(self, response: Response, X: Any) -> Array:
        outputs = as_matrix(response.method(X), count_rows(X))
        if not np.isfinite(response.select(outputs)).all():
            raise ValueError(
                f"The model returned NaN or infinity. It must be finite for each {self._input} "
                f"with any of its {self._piece}s removed, even all: handle that case in the model, "
                f"or choose another {self._stand_in}."
            )
        return outputs

    def _check_outputs(self, response: Response, prediction: Array) -> None:
        names = response.output_names
        if names is not None and len(names) > _MOST_OUTPUTS:
            raise ValueError(
                f"The model has {len(names)} outputs. Choose one with target; the largest for the "
                f"first {self._input} is target={names[int(prediction.argmax())]!r}."
            )

    def _solve(
        self, response: Response, feed: Callable[[Any], Any], work: tuple[_Task, Array]
    ) -> PieceValues:
        (task, full), spent = work, 1
        d = len(task.pieces.active)

        def model(batch: Any) -> Array:
            nonlocal spent
            spent += len(batch)
            return response(feed(batch))

        def worth(games: Array, parts: Array, masks: Array) -> Array:
            return task.pieces.evaluate(model, masks[0], self._batch_size())[None]

        if task.plan is None:
            empty, found = full, Estimate(*np.zeros((2, 1, d, full.shape[1])))
        else:
            empty = task.pieces.evaluate(model, np.zeros((1, d), dtype=bool), 1)
            active = task.pieces.active[None]
            game = Game.of(worth, n_players=d, full=full, empty=empty, active=active)
            found = task.plan.run(game, task.coalitions, self._seed)
        has_axis = response.output_names is not None
        outputs = slice(None) if has_axis else 0
        return self._result(
            task.pieces,
            values=found.values[0, :, outputs],
            std_errors=None if found.std_errors is None else found.std_errors[0, :, outputs],
            base_value=empty[0].copy() if has_axis else float(empty[0, 0]),
            prediction=full[0].copy() if has_axis else float(full[0, 0]),
            n_evaluations=spent,
            output_names=copy.copy(response.output_names),
            target=response.target,
            response=response.scale,
            link=None if response.link is None else response.link.name,
            unit=response.unit,
            quantity=_ON_GRAPHS.get(task.solver, "Shapley"),
            solver=task.solver,
        )
