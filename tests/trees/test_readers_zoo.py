"""Every reader against the library's own output, on all rows that an explanation can mix."""

import pickle

import numpy as np
import pytest

from skshapley.models.raw_scores import raw_method
from skshapley.models.scales import as_matrix
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.tables import as_table
from skshapley.trees.readers import read_trees
from tests.trees import zoo_rules  # noqa: F401
from tests.trees.walker import assert_read_exactly, walk
from tests.trees.zoo import CASES, MAY_REFUSE, hybrid_rows, load

# Wrappers are taken apart before any reader sees them, and are left to ``test_zoo.py``.
WRAPPERS = "sk_voting", "sk_bagging_of", "sk_bagging_categories"
SINGLE_MODELS = [name for name in CASES if not name.startswith(WRAPPERS)]


@pytest.mark.parametrize("name", [name for name in SINGLE_MODELS if name not in MAY_REFUSE])
def test_trees_add_up_to_the_models_output(name):
    case = load(name)
    X = hybrid_rows(case)
    trees = assert_read_exactly(case.model, X, case.background)

    expected = as_matrix(case.raw(X), X.shape[0])
    raw = as_matrix(raw_method(case.model)(X), X.shape[0])
    np.testing.assert_allclose(raw[:, -expected.shape[1] :], expected, rtol=1e-12, atol=1e-12)
    restored = pickle.loads(pickle.dumps(trees))
    np.testing.assert_array_equal(walk(restored, case.rows), walk(trees, case.rows))

    splits = trees.left >= 0
    children = trees.cover[trees.left[splits]] + trees.cover[trees.right[splits]]
    np.testing.assert_allclose(children, trees.cover[splits], rtol=1e-5)


@pytest.mark.parametrize("name", [name for name in SINGLE_MODELS if name in MAY_REFUSE])
def test_other_models_are_refused_by_name(name):
    case = load(name)
    message = f"{type(case.model).__name__}.*{MAY_REFUSE[name]}.*KernelShapley"
    with pytest.raises(UnsupportedModelError, match=message):
        read_trees(case.model, as_table(case.background))
