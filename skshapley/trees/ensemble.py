"""The one representation into which every library's trees are read."""

from collections.abc import Callable
from dataclasses import dataclass

from skshapley.tables import Table
from skshapley.trees.catboost.combinations import Combinations
from skshapley.utils.typing import Array


@dataclass(frozen=True)
class TreeEnsemble:
    """``intercept`` plus a sum of trees with constant leaves, over *encoded* columns.

    Encoding rounds numbers as the library does, turns labels into codes from 0, and writes NaN for
    whatever the library treats as missing. After it, one rule serves every library. At node ``i``,
    with ``x`` the row's value in encoded column ``column[i]``, the row goes left

    - if ``x`` is NaN: when ``missing_left[i]``;
    - else, if ``category_set[i] < 0``: when ``x <= threshold[i]``;
    - else: when ``goes_left[category_set[i] + int(x)]``. Encoding keeps ``int(x)`` in range.

    Node arrays hold all trees, one after the other, and may hold nodes that no root reaches.
    """

    roots: Array  # int64 (n_trees,)
    left: Array  # int64 (n_nodes,) position in these arrays; -1 at a leaf
    right: Array  # int64 (n_nodes,)
    column: Array  # int64 (n_nodes,); ignored at a leaf
    threshold: Array  # float64 (n_nodes,)
    missing_left: Array  # bool (n_nodes,)
    category_set: Array  # int64 (n_nodes,) offset into goes_left; -1 at a numeric split
    goes_left: Array  # bool, one entry per categorical split and code
    cover: Array  # float64 (n_nodes,) training weight, as the library's own contributions use it
    value: Array  # float64 (n_nodes, width) with rates and averaging applied; read at leaves only
    first_output: Array  # int64 (n_trees,) a tree adds to the ``width`` outputs from this one on
    intercept: Array  # float64 (n_outputs,), outputs in the order of ``raw_method``
    source: Array  # int64 (n_encoded,) the input column behind each encoded column
    # Rows of the model's input -> dense (n_rows, n_encoded) in any memory order; float32 if that
    # loses nothing, else float64. Raises for rows that the library rejects. Can be pickled.
    encode: Callable[[Table], Array]
    precision: float  # machine epsilon of the arithmetic in which the library adds up its trees
    # Further trees of the sum, whose splits read several columns at once and so fit no node.
    combinations: Combinations | None = None
