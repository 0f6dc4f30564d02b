"""Running one function over many tasks: in a loop, on threads, or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

from joblib import Parallel, effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import ThreadingBackend, get_active_backend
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
    prefer: str = "threads",
    shares_memory: bool = False,
) -> Iterator[T]:
    """Yield ``function(task)`` in order. A configured joblib backend overrides ``prefer``.

    ``function`` should carry whatever is large and common to the tasks: a cluster gets it once.
    With ``shares_memory`` it writes to this process's arrays, and always runs on threads.
    """
    results: Iterator[T]
    if n_tasks == 1 or effective_n_jobs(n_jobs) == 1:
        results = map(function, tasks)
    else:
        require = "sharedmem" if shares_memory else None
        results = _in_parallel(_Job(function), tasks, n_jobs, prefer=prefer, require=require)
    if verbose:
        from tqdm.auto import tqdm

        return iter(tqdm(results, total=n_tasks, desc=description))
    return results


def stop_if_abandoned() -> None:
    """End a task on a thread whose caller has gone, after Ctrl-C or another task's error.

    Threads cannot be killed, so long tasks call this between their steps.
    """
    job = _current_job.get()
    if job is not None and job.abandoned:
        raise InterruptedError("The call that started this task has ended.")


class _Job:
    """A function, with the scikit-learn settings of the thread that asked for it."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.config = get_config()
        self.abandoned = False

    def __sizeof__(self) -> int:
        # joblib's Dask backend sends an argument once, not with each task, if it looks large.
        return 1 << 20


_current_job: ContextVar[_Job | None] = ContextVar("job", default=None)


def _in_parallel(
    job: _Job, tasks: Iterable[Any], n_jobs: int | None, **hints: Any
) -> Iterator[Any]:
    backend = get_active_backend(**hints)[0]
    try:
        if type(backend) is ThreadingBackend:
            yield from _on_threads(job, tasks, effective_n_jobs(n_jobs))
        elif backend.supports_return_generator:
            parallel = Parallel(n_jobs, return_as="generator", batch_size=1, **hints)
            yield from parallel((_run, (job, task), {}) for task in tasks)
        else:  # such as "multiprocessing", whose plain pickle also refuses lambdas and closures
            sent = wrap_non_picklable_objects(job, keep_wrapper=False)
            parallel = Parallel(n_jobs, batch_size=1, **hints)
            yield from parallel((_run, (sent, task), {}) for task in tasks)
    finally:
        job.abandoned = True


def _on_threads(job: _Job, tasks: Iterable[Any], n_threads: int) -> Iterator[Any]:
    """joblib's own threads are polled every 10 ms, which is as long as many of our tasks take."""
    pool = ThreadPoolExecutor(n_threads)
    try:
        pending: deque[Future[Any]] = deque()
        for task in tasks:
            pending.append(pool.submit(_run, job, task))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _run(job: _Job, task: Any) -> Any:
    token = _current_job.set(job)
    try:
        with config_context(**job.config):
            return job.function(task)
    finally:
        _current_job.reset(token)
