"""The user's data, whatever holds it, with its container and dtypes kept."""

from skshapley.tables.base import Table
from skshapley.tables.players import Players
from skshapley.tables.reading import as_table, check_columns

__all__ = ["Players", "Table", "as_table", "check_columns"]
