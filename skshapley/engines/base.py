"""The contract of an engine, the working part of a fitted explainer, and how it is run."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from joblib import effective_n_jobs

from skshapley.column_map.mapping import Kept, Preprocessing
from skshapley.games.exact import SHAPLEY
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.removal.base import GameFactory
from skshapley.tables import Table
from skshapley.utils.parallel import row_blocks, run_tasks
from skshapley.utils.typing import Array

T = TypeVar("T")

LONG_SECONDS = 30
_CYCLES_PER_SECOND = 3e9


class Attribution(NamedTuple):
    """An engine's answer for some rows. Every array has a leading axis of rows."""

    values: Array  # (n, n_players, n_outputs), or (n, n_players, n_players, n_outputs)
    predictions: Array  # (n, n_outputs)
    std_errors: Array | None = None  # like values; None if exact or unknown
    base_values: Array | None = None  # like predictions; None if the engine's base value holds
    n_evaluations: Array | None = None  # (n,); None if the model was not called
    converged: Array | None = None  # (n,); None if no tolerance was set
    shapley_std_errors: Array | None = None  # of the row sums of sampled interactions


class MeanGames(GameFactory):
    """Games of one part whose coalitions have their exact mean, at no cost in model rows."""

    def __init__(self, base_value: Array, n_players: int, steps: int) -> None:
        self.weights, self.empty, self.n_players = np.ones(1), base_value[None], n_players
        self.steps = steps  # about how many additions one coalition takes


class Engine(ABC):
    """Derived state that explains blocks of rows.

    An engine is left out of pickles and rebuilt, is sent to workers with cloudpickle, and is used
    by several threads at once. It holds no reference to its explainer.

    Only ``explain`` must be written. The other methods are all that a caller may ask of an engine,
    and by default say that there is nothing to offer.
    """

    base_value: Array  # (n_outputs,)
    block_rows: int  # the most rows per call of ``explain``, which bounds memory
    is_exact: bool = False
    is_additive: bool = False  # a coalition is worth the base value plus its members' values
    relies_on_maps: bool = True  # else its values hold whatever the steps do with columns
    n_draws: int = 0  # the most references that it samples for a row, where the model is read
    quantity: str = SHAPLEY.name
    kept: Sequence[Kept] = ()  # mixed columns that follow the players, as features of their own
    maps: Sequence[tuple[Any, Preprocessing]] = ()  # the models that were read, and their columns

    @abstractmethod
    def explain(self, rows: Table) -> Attribution:
        """Explain a block of rows, which the background has conformed."""

    def verify(self, rows: Table, result: Attribution) -> None:  # noqa: B027
        """Check the result for all rows against the model, where it was not called anyway."""

    def confirmed(self, rows: Table) -> "Engine":
        """The engine that does the work, once these rows have confirmed what was read."""
        return self

    def reseeded(self, seed: int) -> "Engine":
        """A twin whose samples are independent of this one's; ``self`` if it draws none."""
        return self

    def exact_terms(self) -> Sequence[Any]:
        """The exact engines whose values add up to this one's, if the model is such a sum."""
        return ()

    def interactions(self, n_jobs: int | None) -> "Engine":
        """The engine whose values have two axes of players."""
        raise UnsupportedModelError(
            "This explainer has interactions only where it enumerates or is exact on the model's "
            "own score. Use response='raw' with budget='auto' and marginal removal, or "
            "KernelShapley, which samples them."
        )

    def mean_games(self, n_players: int) -> MeanGames | None:
        """The games that this engine solves, if they can be played without calling the model."""
        return None

    def cycles(self, n_rows: int) -> float:
        """About how many processor cycles a call takes, where the model is read; else 0."""
        return 0.0

    def run(self, rows: Table, **options: Any) -> Attribution:
        """Explain any number of rows, with ``n_jobs``, ``verbose`` and ``description``."""
        warn_if_long(self.cycles(len(rows)), len(rows), options.get("n_jobs"))
        result = self.spread(rows, **options)
        self.verify(rows, result)
        return result

    def spread(self, rows: Table, **options: Any) -> Attribution:
        """``run`` without the check: block by block, over the workers."""

        def take(block: slice) -> Table:  # a whole table keeps what it has cached
            return rows if block.stop - block.start == len(rows) else rows.take(block)

        return in_blocks(self.explain, take, len(rows), self.block_rows, **options)


def in_blocks(
    explain: Callable[[T], Attribution],
    take: Callable[[slice], T],
    n_rows: int,
    block_rows: int,
    **options: Any,
) -> Attribution:
    """Explain what ``take`` makes of each block of rows."""
    blocks = row_blocks(n_rows, block_rows, effective_n_jobs(options.get("n_jobs")))
    parts = run_tasks(explain, map(take, blocks), len(blocks), n_jobs=options.get("n_jobs"))
    sizes = [block.stop - block.start for block in blocks]
    return _gather(with_progress(parts, sizes, **options), blocks)


def _gather(parts: Iterable[Attribution], blocks: list[slice]) -> Attribution:
    """Copy each block's answer into place as it arrives, so that only one whole is ever held."""
    if len(blocks) == 1:
        (only,) = parts
        return only
    n_rows = blocks[-1].stop
    fields: list[Array | None] = []
    for part, block in zip(parts, blocks, strict=True):
        fields = fields or [
            None if a is None else np.empty((n_rows, *a.shape[1:]), a.dtype) for a in part
        ]
        for whole, piece in zip(fields, part, strict=True):
            if whole is not None:
                whole[block] = piece
    return Attribution._make(fields)


def warn_if_long(cycles: float, n_rows: int, n_jobs: int | None) -> None:
    seconds = cycles / _CYCLES_PER_SECOND
    if seconds > LONG_SECONDS and (seconds := seconds / effective_n_jobs(n_jobs)) > LONG_SECONDS:
        estimate = f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:,.0f} minutes"
        warnings.warn(
            f"Explaining {n_rows:,} row(s) will take about {estimate}. A smaller budget, such as "
            "budget=100 for interventional values, samples the background and reports the error. "
            "n_jobs uses more cores, and verbose=1 shows progress.",
            UserWarning,
            stacklevel=6,
        )


def with_progress(
    parts: Iterable[T], sizes: Sequence[int], verbose: int = 0, description: str = "", **_: Any
) -> Iterator[T]:
    """Yield the parts, each of which stands for some rows, under a bar if ``verbose``."""
    if not verbose:
        yield from parts
        return
    from tqdm.auto import tqdm

    with tqdm(total=sum(sizes), desc=description, unit="row") as bar:
        for part, size in zip(parts, sizes, strict=True):
            bar.update(size)
            yield part
