"""``to_shap()`` works in every plot of shap's that takes an explanation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import ExactShapley

shap = pytest.importorskip("shap")
plt = pytest.importorskip("matplotlib.pyplot")

PLOTS = {
    "bar": lambda e: shap.plots.bar(e, show=False),
    "bar of a row": lambda e: shap.plots.bar(e[0], show=False),
    "bar of cohorts": lambda e: shap.plots.bar(e.cohorts(2).abs.mean(0), show=False),
    "beeswarm": lambda e: shap.plots.beeswarm(e, show=False),
    "violin": lambda e: shap.plots.violin(e, show=False),
    "layered violin": lambda e: shap.plots.violin(e, plot_type="layered_violin", show=False),
    "heatmap": lambda e: shap.plots.heatmap(e, show=False),
    "waterfall": lambda e: shap.plots.waterfall(e[0], show=False),
    "force": lambda e: shap.plots.force(e[0], matplotlib=True, show=False),
    "scatter": lambda e: shap.plots.scatter(e[:, "Income"], color=e, show=False),
    "scatter of text": lambda e: shap.plots.scatter(e[:, 2], color=e[:, "Age"], show=False),
    "scatter by text": lambda e: shap.plots.scatter(e[:, "Age"], color=e[:, 2], show=False),
    "scatter of all": lambda e: shap.plots.scatter(e, show=False),
    "summary": lambda e: shap.summary_plot(e, show=False),
}


@pytest.fixture(scope="module")
def ours(credit):
    table = credit[0][["Income", "Age", "Home"]][:40].assign(
        Home=lambda X: X.Home.mask(X.index == 3),
        day=pd.date_range("2020-01-01", periods=40),
        flag=pd.array([True, False, None, True] * 10, dtype="boolean"),
    )
    explainer = ExactShapley(lambda X: X.Age * X.Income.fillna(0) * (1 + (X.Home == "rent")))
    return explainer.fit(table[:8]).explain(table)


@pytest.mark.parametrize("plot", PLOTS)
def test_shap_draws_our_results(ours, plot):
    try:
        PLOTS[plot](ours.to_shap())
        assert any(ax.has_data() for ax in plt.gcf().axes)
    finally:
        plt.close("all")


def test_shap_computes_with_numbers_and_shows_text(ours):
    theirs = ours.to_shap()
    assert_array_equal(theirs.values, ours.values)
    assert theirs[0].base_values == ours.base_values[0] and theirs[0].data[1] == ours.data.Age[0]
    assert list(theirs.display_data[2:4, 2]) == [ours.data.Home[2], "missing"]
    assert sum(len(part.values) for part in theirs.cohorts(2).cohorts.values()) == len(ours)
    assert "rent" in shap.plots.force(theirs).html()
    assert ours[:0].to_shap().values.shape == (0, 5)


def test_shap_indexes_our_outputs(ours):
    explainer = ExactShapley(lambda X: np.c_[X.Age, -2 * X.Age]).fit(ours.data[:2])
    two = explainer.explain(ours.data[:5])
    assert_allclose(two.to_shap()[:, :, 1].values, two.values[:, :, 1])
    assert two.to_shap()[0, :, 1].display_data[2] == ours.data.Home[0]
