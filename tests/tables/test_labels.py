"""What is given per row follows its pandas index, wherever rows are taken."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold

from skshapley import (
    SAGE,
    DataShapley,
    KNNShapley,
    LinearShapley,
    ShapleyRFECV,
    ShapleySelector,
    cross_val_explain,
)

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), 100 + np.arange(40), ["a", "b"])
Y = 3 * X.a + X.b**2
MODEL, UNTRAINED = LinearRegression().fit(X, Y), LinearShapley(LinearRegression())
WEIGHTS, GROUPS = X.b.abs(), (X.b.rank() - 1) // 10

USES = {
    "fit": lambda X, y, w, g: UNTRAINED.fit(X, y, w).transform(X),
    "loss": lambda X, y, w, g: LinearShapley(MODEL).fit(X).explain_loss(X, y).values,
    "sage": lambda X, y, w, g: SAGE(MODEL).fit(X, y, w).importances_,
    "folds": lambda X, y, w, g: (
        cross_val_explain(
            UNTRAINED, X, y, cv=GroupKFold(2), groups=g, params={"sample_weight": w}
        ).values
    ),
    "selector": lambda X, y, w, g: ShapleySelector(UNTRAINED, cv=2).fit(X, y).feature_importances_,
    "score": lambda X, y, w, g: ShapleyRFECV(UNTRAINED, cv=2).fit(X, y).score(X, y, w),
    "knn": lambda X, y, w, g: KNNShapley().fit(X, y > 0, X, y > 1).values_,
    "groups": lambda X, y, w, g: DataShapley(MODEL).fit(X, y, X, y, groups=g).values_,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_labels_follow_their_index(use):
    given = Y, WEIGHTS, GROUPS
    assert_allclose(use(X, *(each.sort_values() for each in given)), use(X, *given))
    with pytest.raises(ValueError, match=r"another order.*to_numpy"):
        use(
            X.reset_index(drop=True),
            *(each.reset_index(drop=True).sort_values() for each in given),
        )


def test_other_labels_go_by_position_and_repeated_ones_are_refused():
    expected = USES["loss"](X, Y, None, None)
    for index in (range(40), X.index + 1):
        assert_allclose(USES["loss"](X, Y.set_axis(index), None, None), expected)
    with pytest.raises(ValueError, match="another order"):
        USES["loss"](X.set_axis(GROUPS), Y.set_axis(GROUPS).sort_index(), None, None)
