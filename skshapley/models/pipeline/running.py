"""Running steps on a table, once however many parts of an engine need the result."""

from typing import Any
from weakref import WeakKeyDictionary

from skshapley.models.wrappers import apply_steps
from skshapley.tables import Table, as_table
from skshapley.tables.base import PROBE_ROWS

# For a few rows, the steps cost more than the explanation. An entry lives as long as its table,
# and holds the steps so that their ids stay theirs.
_recent: WeakKeyDictionary[Table, dict[tuple[int, ...], tuple[Any, Table]]] = WeakKeyDictionary()


def transformed(steps: list[Any], rows: Table) -> Table:
    """The steps' output, which is not to be changed. Without steps this is ``rows`` itself."""
    if not steps:
        return rows
    known = _recent.setdefault(rows, {}) if len(rows) <= PROBE_ROWS else {}
    key = tuple(map(id, steps))
    done = next((n for n in range(len(steps), 0, -1) if key[:n] in known), 0)
    if done < len(steps):
        start = known[key[:done]][1] if done else rows
        known[key] = steps, as_table(apply_steps(steps[done:], start.copy().native))
    return known[key][1]
