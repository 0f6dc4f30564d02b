"""A hierarchy of features from their rank correlations."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from skshapley.tables import Players, Table
from skshapley.utils.typing import Array

MAX_COLUMNS = 4096


def by_correlation(table: Table, weights: Array, players: Players) -> Any:
    """Nested pairs of players' names, by average linkage on ``1 - |Spearman's rho|``.

    Constant and non-numeric columns are left out. A group is as close as its columns on average.
    """
    if table.n_columns > MAX_COLUMNS:
        raise ValueError(
            f"hierarchy='correlation' compares all pairs of columns, and takes at most "
            f"{MAX_COLUMNS}; X has {table.n_columns}. Pass a hierarchy of your own."
        )
    ranks = {j: _ranks(table.column(j), weights) for j in range(table.n_columns)}
    usable = {j: column for j, column in ranks.items() if column is not None}
    clustered, owners = np.unique(players.of_column[list(usable)], return_inverse=True)
    if len(clustered) < 2:
        return []
    closeness = pd.DataFrame(np.abs(_correlations(np.column_stack(list(usable.values())), weights)))
    closeness = closeness.groupby(owners).mean().T.groupby(owners).mean()
    # Rounded, so that ties do not hang on the order of the rows.
    distances = squareform(1 - closeness.to_numpy(), checks=False).round(9).clip(0)
    nodes: list[Any] = [players.names[player] for player in clustered]
    for left, right in linkage(distances, "average")[:, :2].astype(np.intp):
        nodes.append([nodes[left], nodes[right]])
    return nodes[-1]


def _ranks(column: pd.Series, weights: Array) -> Array | None:
    """Each cell's weighted quantile less a half, or NaN; None if the column has no such order."""
    known = column.notna().to_numpy()
    cells = column[known].infer_objects()
    if cells.dtype.kind not in "fiub":
        return None
    codes, distinct = pd.factorize(cells, sort=True)
    if len(distinct) < 2:
        return None
    shares, ranks = np.bincount(codes, weights[known]), np.full(len(column), np.nan)
    ranks[known] = (shares.cumsum() - shares / 2)[codes] / shares.sum() - 0.5
    return ranks


def _correlations(ranks: Array, weights: Array) -> Array:
    """Of each pair of columns, over the rows that have both; 0 where that tells nothing."""
    known, root = ~np.isnan(ranks), np.sqrt(weights)[:, None]
    scaled = np.nan_to_num(ranks) * root
    covariances = scaled.T @ scaled
    if known.all():
        variances = np.diag(covariances)[:, None]
    else:
        present = known * root
        sums, totals = scaled.T @ present, np.maximum(present.T @ present, 1e-300)
        covariances -= sums * sums.T / totals
        variances = (scaled**2).T @ known - sums**2 / totals
    spreads = np.sqrt(np.where(variances > 1e-14, variances, np.inf))
    return covariances / (spreads * spreads.T)
