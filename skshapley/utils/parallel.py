"""Running one function over many tasks: in a loop, on threads, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from joblib import Parallel, effective_n_jobs
from sklearn import config_context, get_config

T = TypeVar("T")


def row_blocks(n_rows: int, most: int, n_workers: int = 1) -> list[slice]:
    """Cut rows into even blocks of at most ``most``, as many for each worker."""
    n_blocks = min(n_rows, -(-n_rows // (most * n_workers)) * n_workers)
    return [slice(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks) for i in range(n_blocks)]


def run_tasks(
    function: Callable[[Any], T],
    tasks: Iterable[Any],
    n_tasks: int,
    *,
    n_jobs: int | None = None,
    verbose: int = 0,
    description: str = "",
) -> Iterator[T]:
    """Yield ``function(task)`` in order, on threads unless joblib is configured otherwise.

    ``function`` should carry whatever is large and common to the tasks: a cluster gets it once.
    """
    results: Iterator[T]
    if n_tasks == 1 or effective_n_jobs(n_jobs) == 1:
        results = map(function, tasks)
    else:
        job = _Job(function)
        parallel = Parallel(n_jobs, prefer="threads", return_as="generator", batch_size=1)
        results = parallel((_run, (job, task), {}) for task in tasks)
    if verbose:
        from tqdm.auto import tqdm

        return iter(tqdm(results, total=n_tasks, desc=description))
    return results


class _Job:
    """A function, with the scikit-learn settings of the thread that asked for it."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.config = get_config()

    def __sizeof__(self) -> int:
        # joblib's Dask backend sends an argument once, not with each task, if it looks large.
        return 1 << 20


def _run(job: _Job, task: Any) -> Any:
    with config_context(**job.config):
        return job.function(task)
