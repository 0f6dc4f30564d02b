"""An explanation's tables, indexing and other forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import ExactShapley
from skshapley.removal import Baseline

X = pd.DataFrame(
    {"debt": [1.0, -3, 0], "<b>$a$": [4.0, np.nan, 0], "job": ["x", "y", None]},
    index=["ann", "bob", "cy"],
)
VALUES = np.array([[3, -4, 0], [-9, 0, 2], [0, 0, 0]])


def model(X):
    return 3 * X.debt - X["<b>$a$"].fillna(0) + 2 * (X.job == "y")


def explainer(model=model, **params):
    return ExactShapley(model, removal=Baseline(X[2:]), **params).fit(X)


@pytest.fixture
def explanation():
    return explainer().explain(X)


@pytest.fixture
def two_outputs():
    return explainer(lambda X: np.c_[model(X), -2 * model(X)]).explain(X)


@pytest.mark.parametrize(
    "rows, positions",
    [(1, [1]), (-1, [2]), (slice(1, None), [1, 2]), ([2, 0], [2, 0]), (X.debt > 0, [0]), ([], [])],
)
def test_indexing_keeps_the_row_axis(explanation, rows, positions):
    part = explanation[rows]
    assert_allclose(part.values, VALUES[positions])
    assert_allclose(part.predictions, VALUES[positions].sum(axis=1))
    pd.testing.assert_frame_equal(part.data, X.iloc[positions])
    assert len(part) == len(part.std_errors) == len(part.n_evaluations) == len(positions)
    assert len(part.to_frame()) == len(part.top(1)) == len(positions)
    assert f"{len(positions)} row" in repr(part)


def test_iteration_and_bad_indices(explanation):
    assert [row.index[0] for row in explanation] == list(X.index)
    with pytest.raises(TypeError, match="row positions only"):
        explanation[:, "debt"]
    with pytest.raises(IndexError):
        explanation[3]


def test_frames_and_importance(explanation, two_outputs):
    expected = pd.DataFrame(VALUES, X.index, X.columns, dtype=float)
    pd.testing.assert_frame_equal(explanation.to_frame(), expected)
    assert explanation.importance().to_dict() == pytest.approx(expected.abs().mean().to_dict())
    assert_allclose(two_outputs.to_frame()[["debt_0", "debt_1"]], VALUES[:, :1] * [1, -2])
    assert_allclose(two_outputs.importance(), 1.5 * explanation.importance())
    assert_allclose(two_outputs.for_output(1).values, -2 * VALUES)


def test_top_is_never_padded_with_the_other_sign(explanation, two_outputs):
    top = explanation.top(2, sign="positive")
    assert list(top) == ["row", "rank", "feature", "data", "value", "std_error"]
    assert top.to_numpy().tolist() == [["ann", 1, "debt", 1, 3, 0], ["bob", 1, "job", "y", 2, 0]]
    assert_allclose(explanation.top(5, sign="negative")["value"], [-4, -9])
    assert_allclose(explanation[:2].top(2)["value"], [-4, 3, -9, 2])
    by_output = two_outputs[0].top(1, sign="positive")
    assert by_output[["output", "value"]].to_numpy().tolist() == [[0, 3], [1, 8]]
    with pytest.raises(ValueError, match="sign='up'"):
        explanation.top(sign="up")


def test_groups_and_interactions():
    grouped = explainer(feature_groups={"both": ["debt", "job"]}).explain_interactions(X)
    assert grouped.to_frame().shape == (3, 4)
    assert grouped[1].top(1)[["feature", "data"]].to_numpy().tolist() == [["both", (-3, "y")]]
    assert_allclose(grouped.importance(), [10 / 3, 4 / 3])


def test_names_stay_text_in_short_reprs(explanation):
    assert "3 rows × 3 features" in repr(explanation) and "<b>$a$" in repr(explanation)
    explanation.target = "<i>"
    html = explanation._repr_html_()
    assert "&lt;b&gt;$a$" in html and "mathjax_ignore" in html
    assert "<b>" not in html and "<i>" not in html


def test_pickles(explanation):
    assert_array_equal(pickle.loads(pickle.dumps(explanation)).values, explanation.values)


@pytest.mark.parametrize("text", [True, False])
def test_shap_draws_our_results(credit, text):
    shap, plt = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    table = credit[0][["Income", "Age", "Home" if text else "Debt"]][:40]
    ours = ExactShapley(lambda X: X.Age * X.Income.fillna(0)).fit(table).explain(table)
    theirs = ours.to_shap()
    assert_array_equal(theirs.values, ours.values)
    assert theirs[0].base_values == ours.base_values[0] and theirs[0].data[1] == table.Age[0]
    for plot, argument in [
        (shap.plots.bar, theirs),
        (shap.plots.beeswarm, theirs),
        (shap.plots.heatmap, theirs),
        (shap.plots.waterfall, theirs[0]),
        *((shap.plots.scatter, theirs[:, name]) for name in table),
    ]:
        plot(argument, show=False)
        assert plt.gcf().axes[0].has_data()
        plt.close("all")


def test_shap_indexes_our_outputs(two_outputs):
    pytest.importorskip("shap")
    assert_allclose(two_outputs.to_shap()[:, :, 1].values, -2 * VALUES)
