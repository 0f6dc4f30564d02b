"""In a journal's column and at full width, no text of a figure overlaps or is clipped."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from skshapley.plot import diagnostics, labels
from tests.plot.made_up import made_up, numbers

plt = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

NAMES = [f"monthly_charges_of_the_{j}th_service_in_dollars" for j in range(16)]
HOUSES = numbers(80, NAMES).assign(
    lot=np.where(np.arange(80) % 9, np.geomspace(1e3, 2e6, 80), np.nan),
    sold=pd.date_range("2006-01-01", periods=80, freq="20D"),
    zoning=[f"Floating_Village_Residential_{j}" for j in range(16)] * 5,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def _hidden_ticks(figure):
    """matplotlib keeps the labels of ticks outside an axis, and of an axis that is off."""
    for ax in [*figure.axes, *(child for own in figure.axes for child in own.child_axes)]:
        for axis in (ax.xaxis, ax.yaxis):
            low, high = sorted(axis.get_view_interval())
            slack = 1e-9 * (high - low)
            used = [*axis.get_major_ticks(), *axis.get_minor_ticks()]
            for tick in [*axis.majorTicks, *axis.minorTicks]:
                is_on = ax.axison and axis.get_visible() and tick in used
                if not (is_on and low - slack <= tick.get_loc() <= high + slack):
                    yield from (tick.label1, tick.label2)


def faults(figure):
    """Texts that overlap, leave the figure or are too small to read."""
    from matplotlib.text import Text

    figure.canvas.draw()
    hidden = set(_hidden_ticks(figure))
    texts = [t for t in figure.findobj(Text) if t.get_visible() and t.get_text().strip()]
    boxes = {t: Text.get_window_extent(t).padded(-0.5) for t in texts if t not in hidden}
    found = [f"{t.get_text()!r} is tiny" for t in boxes if t.get_size() < 4.5]
    for text, box in boxes.items():
        if not (figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)):
            found.append(f"{text.get_text()!r} is clipped")
    for a, b in combinations(boxes, 2):
        if boxes[a].overlaps(boxes[b]):
            found.append(f"{a.get_text()!r} overlaps {b.get_text()!r}")
    return found


def houses(**options):
    explanation = made_up(HOUSES.set_axis(HOUSES.sold), error=0.5, **options)
    return explanation.rescale(1e3, unit="log of the predicted sale price in US dollars")


def interactions():
    e = houses()
    return replace(e, values=e.values[:, :, None] * np.ones(19) / 19, std_errors=None)


def difference(ax):
    values = pd.Series(houses().values[0], HOUSES.columns)
    names = "the first quarter of 2024", "the second quarter"
    return diagnostics.plot_difference(
        values, values.abs() / 9, (0, values.sum()), names, "$", 9, None, ax
    )


def stability(ax):
    summary = houses().summary().assign(rank_min=10, rank_max=12)
    return diagnostics.plot_stability(
        houses()[:5].to_frame().abs(), summary, "$", "Retrained on other rows", None, ax
    )


CALLS = {
    "bar": lambda ax: houses().plot.bar(ax=ax),
    "cohorts": lambda ax: houses().plot.bar(by="lot", max_features=6, ax=ax),
    "one row": lambda ax: houses()[0].plot.bar(ax=ax),
    "beeswarm": lambda ax: houses().plot.beeswarm(ax=ax),
    "outputs": lambda ax: houses(outputs=["Iris-setosa", "Iris-virginica"]).plot.beeswarm(ax=ax),
    "waterfall": lambda ax: houses().plot.waterfall(HOUSES.sold[3], ax=ax),
    "force": lambda ax: houses().plot.force(3, ax=ax),
    "crowded force": lambda ax: houses().plot.force(3, max_features=None, ax=ax),
    "decision": lambda ax: houses()[:4].plot.decision(ax=ax),
    "curve": lambda ax: houses(outputs=[0.1, 0.5, 0.9]).plot.curve(ax=ax),
    "numbers": lambda ax: houses().plot.scatter("lot", color="sold", ax=ax),
    "dates": lambda ax: houses().plot.scatter("sold", color="zoning", ax=ax),
    "categories": lambda ax: houses().plot.scatter("zoning", color="lot", ax=ax),
    "pair": lambda ax: houses().plot.pair("lot", "zoning", ax=ax),
    "heatmap": lambda ax: houses().plot.heatmap(ax=ax),
    "short heatmap": lambda ax: houses()[:12].plot.heatmap(ax=ax),
    "interactions": lambda ax: interactions().plot.interactions(ax=ax),
    "difference": difference,
    "stability": stability,
    "agreement": lambda ax: diagnostics.plot_row_agreement(np.linspace(0, 1, 9), 3, ax=ax),
    "elimination": lambda ax: diagnostics.plot_elimination(
        np.arange(1, 200), np.ones((3, 199)).cumsum(axis=1), 120, "neg_log_loss", ax=ax
    ),
}


@pytest.mark.parametrize("inches", [(3.5, 3), None])
@pytest.mark.parametrize("name", CALLS)
def test_text_is_apart_and_inside(name, inches):
    ax = CALLS[name](inches and plt.subplots(figsize=inches, layout="constrained")[1])
    assert faults(ax.figure) == []
    assert ax.get_position().width > 0.25


def test_force_labels_are_set_anew_when_the_figure_shrinks():
    ax = houses().plot.force(3)
    ax.figure.set_size_inches(4.5, 3)
    assert faults(ax.figure) == []


@pytest.mark.parametrize("name", ["one row", "waterfall"])
def test_each_number_stands_on_the_line_of_its_label(name):
    ax = CALLS[name](plt.subplots(figsize=(3.5, 3), layout="constrained")[1])
    ax.figure.canvas.draw()
    for label, bar, text in zip(ax.get_yticklabels(), ax.patches, ax.texts, strict=False):
        box, middle = label.get_window_extent(), text.get_window_extent().intervaly.mean()
        assert box.y0 < middle < box.y1 and text.get_window_extent().x0 >= ax.bbox.x0
        assert text.get_text() == f"{bar.get_width():+,.0f}".replace("-", "−")


def test_ticks_follow_limits_that_are_set_later():
    ax = houses().plot.bar()
    ax.set_xlim(0, 0.01)
    ax.figure.canvas.draw()
    assert [float(text.get_text()) for text in ax.get_xticklabels()] == pytest.approx(
        ax.get_xticks()
    )


def test_shortened_names_keep_what_tells_them_apart():
    short = labels.distinct(NAMES, 14)
    assert len(set(short)) == 16 and max(map(len, short)) == 14 and "12th" in short[12]
