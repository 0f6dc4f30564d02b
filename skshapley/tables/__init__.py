"""The user's data, whatever holds it, with its container and dtypes kept."""

from skshapley.tables.admitting import admit
from skshapley.tables.base import Table
from skshapley.tables.players import Players
from skshapley.tables.reading import as_table, check_columns
from skshapley.tables.requests import read_request

__all__ = ["Players", "Table", "admit", "as_table", "check_columns", "read_request"]
