"""One cache, bounded in bytes, for the matrices that depend only on the size of a game."""

import os
from collections import OrderedDict
from collections.abc import Callable
from threading import RLock
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

MAX_BYTES = 1 << 28

_entries: OrderedDict[tuple[Any, ...], tuple[Any, int]] = OrderedDict()
# Held while building, so that threads do not all build the same matrix. There is one per process,
# because a forked child would wait for ever on a lock that another thread held at the fork.
_locks: dict[int, RLock] = {}


def cached(build: Callable[..., T], *arguments: Any) -> T:
    """``build(*arguments)``, a nested tuple of arrays; the least recently used are dropped."""
    key = (build, *arguments)
    with _locks.setdefault(os.getpid(), RLock()):
        if key not in _entries:
            built = build(*arguments)
            _entries[key] = built, _n_bytes(built)
        _entries.move_to_end(key)
        while len(_entries) > 1 and sum(size for _, size in _entries.values()) > MAX_BYTES:
            _entries.popitem(last=False)
        return _entries[key][0]


def _n_bytes(item: Any) -> int:
    return sum(map(_n_bytes, item)) if isinstance(item, tuple) else np.asarray(item).nbytes
