"""Telling the user how long a call will take, and how far it has got."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from joblib import effective_n_jobs

T = TypeVar("T")


LONG_SECONDS = 30
_CYCLES_PER_SECOND = 3e9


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
    with progress_bar(sum(sizes), description) as bar:
        for part, size in zip(parts, sizes, strict=True):
            bar.update(size)
            yield part


@contextmanager
def progress_bar(n_rows: int | None, description: str) -> Iterator[Any]:
    """A bar that counts rows, if they are given, and says when kernels are being compiled."""
    from numba.core import event
    from tqdm.auto import tqdm

    class Compiling(event.Listener):
        depth = 0  # a kernel's helpers compile within it

        def on_start(self, _: Any) -> None:
            self.depth += 1
            if self.depth == 1:
                bar.set_postfix_str("compiling kernels, once for this installation")

        def on_end(self, _: Any) -> None:
            self.depth -= 1
            if not self.depth:
                bar.set_postfix_str("")

    shape = None if n_rows else "{desc}: {elapsed}{postfix}"
    with (
        tqdm(total=n_rows, desc=description, unit="row", bar_format=shape) as bar,
        event.install_listener("numba:compile", Compiling()),
    ):
        yield bar
