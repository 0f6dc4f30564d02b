"""Telling the user how far a call has got."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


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
    """A bar that counts rows, and says when kernels are being compiled."""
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

    with (
        tqdm(total=n_rows, desc=description, unit="row") as bar,
        event.install_listener("numba:compile", Compiling()),
    ):
        yield bar
