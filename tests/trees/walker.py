"""The plainest reading of a ``TreeEnsemble``, which shares no code with the kernels."""

import numpy as np

from skshapley.models.raw_scores import raw_method
from skshapley.models.scales import as_matrix
from skshapley.tables import as_table
from skshapley.trees.readers import read_trees


def walk(trees, X):
    """The intercept plus the leaf that each row reaches in each tree."""
    encoded = trees.encode(as_table(X))
    assert encoded.shape == (X.shape[0], len(trees.source))
    output = np.tile(trees.intercept, (len(encoded), 1))
    for root, first in zip(trees.roots, trees.first_output, strict=True):
        at = np.full(len(encoded), root)
        while len(rows := np.flatnonzero(trees.left[at] >= 0)):
            node = at[rows]
            x = encoded[rows, trees.column[node]].astype(np.float64)
            left = np.where(np.isnan(x), trees.missing_left[node], x <= trees.threshold[node])
            by_set = (trees.category_set[node] >= 0) & ~np.isnan(x)
            left[by_set] = trees.goes_left[trees.category_set[node[by_set]] + x[by_set].astype(int)]
            at[rows] = np.where(left, trees.left[node], trees.right[node])
        output[:, first : first + trees.value.shape[1]] += trees.value[at]
    if trees.combinations:
        output += trees.combinations.predict(as_table(X))
    return output


def assert_read_exactly(model, X, sample=None):
    """Read a model, and compare the walk with the model's own raw score on ``X``."""
    trees = read_trees(model, as_table(X if sample is None else sample))
    own = as_matrix(raw_method(model)(X), X.shape[0])
    walked = walk(trees, X)
    assert walked.shape == own.shape
    np.testing.assert_allclose(walked, own, rtol=0, atol=32 * trees.precision * np.abs(own).max())
    return trees
