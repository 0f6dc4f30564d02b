"""The user's data, whatever holds it, with its container and dtypes kept."""

from skshapley.tables.base import Table
from skshapley.tables.inputs import as_table, check_columns, read_request
from skshapley.tables.players import Players
from skshapley.tables.validation import cast_and_check

__all__ = ["Players", "Table", "as_table", "cast_and_check", "check_columns", "read_request"]
