"""The plots draw the explanation's numbers, whatever its data and names."""

import io
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skshapley import ExactShapley, Explanation

plt = pytest.importorskip("matplotlib.pyplot")

PLOTS = [("bar",), ("beeswarm",), ("waterfall", 0), ("scatter", 0), ("heatmap",)]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def made_up(data, outputs=None, error=0.0, names=None):
    """Random values that grow with the feature's position."""
    n, d = data.shape
    values = np.random.default_rng(0).normal(size=(n, d, len(outputs or [0])))
    values *= 2.0 ** (8 * np.arange(d) / d)[:, None]
    values = values if outputs else values[..., 0]
    return Explanation(
        values=values,
        base_values=np.full(values.sum(axis=1).shape, 5.0),
        predictions=5 + values.sum(axis=1),
        std_errors=None if error is None else np.full(values.shape, error),
        data=data,
        feature_names=names or list(getattr(data, "columns", map(str, range(d)))),
        output_names=outputs,
        response="log_odds",
        n_evaluations=np.zeros(n, dtype=int),
    )


def numbers(n=12, names="abc"):
    return pd.DataFrame(np.random.default_rng(1).normal(size=(n, len(names))), columns=list(names))


def draw(explanation, plot, **options):
    return getattr(explanation.plot, plot[0])(*plot[1:], **options)


def texts(ax):
    """What the figure shows, read from its SVG."""
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return svg.getvalue()


def tick_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def dots(ax):
    from matplotlib.collections import PathCollection

    return [c.get_offsets().data for c in ax.collections if isinstance(c, PathCollection)]


def test_bars_are_the_importances_and_the_rest():
    explanation = made_up(numbers(names="abcd"))
    ax = explanation.plot.bar(max_features=2)
    assert tick_labels(ax) == ["d", "c", "sum of 2 other features"]
    rest = np.abs(explanation.values[:, :2].sum(axis=1)).mean()
    assert_allclose(
        [bar.get_width() for bar in ax.patches], [*explanation.importance()[:1:-1], rest]
    )


@pytest.mark.parametrize("left_over", [0, 3])
def test_the_waterfall_leads_from_the_base_value_to_the_prediction(left_over):
    explanation = made_up(numbers(names="abcd"))
    explanation.predictions += left_over
    ax = explanation.plot.waterfall(-1, max_features=2)
    starts, steps = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    assert_allclose(np.r_[starts + steps, 5], np.r_[explanation.predictions[-1], starts])
    assert_allclose(steps[:2], explanation[-1].top(2)["value"])
    assert ("not attributed" in tick_labels(ax)) == bool(left_over)


def test_points_and_cells_are_the_values():
    explanation = made_up(numbers())
    values = explanation.values
    assert_allclose([xy[:, 0] for xy in dots(explanation.plot.beeswarm())], values.T[::-1])
    assert_allclose(dots(explanation.plot.scatter("b"))[0], np.c_[explanation.data.b, values[:, 1]])
    by_prediction = values[explanation.predictions.argsort()]
    assert_allclose(explanation.plot.heatmap().images[0].get_array(), by_prediction.T[::-1])
    assert_allclose(explanation.plot.heatmap(order="data").images[0].get_array(), values.T[::-1])


def test_interactions_show_the_strongest_pair():
    X = numbers(names=["a", "$b$", "c"])
    explainer = ExactShapley(lambda X: 9 * X.a + X["$b$"] * X.c).fit(X)
    explanation = explainer.explain_interactions(X)
    ax = explanation.plot.interactions(max_features=2)
    assert ax.images[0].get_array()[0, 1] == pytest.approx(
        np.abs(explanation.values[:, 1, 2]).mean()
    )
    assert ">$b$<" in texts(ax) and "top 2 of 3" in ax.get_xlabel()
    assert tick_labels(explanation.plot.bar())[0] == "a"
    with pytest.raises(ValueError, match="explain_interactions"):
        explainer.explain(X).plot.interactions()


@pytest.mark.parametrize("plot", PLOTS)
def test_axes_settings_scale_and_names(plot):
    explanation = made_up(numbers(names=["$x^$ <b>", "_b", "c"]), outputs=["$no$", "_yes", "huh"])
    before, (_, given) = dict(plt.rcParams), plt.subplots()
    assert draw(explanation, plot, ax=given) is given and len(plt.get_fignums()) == 1
    shown = texts(given)
    assert dict(plt.rcParams) == before
    assert all(text in shown for text in ["$x^$ &lt;b&gt;", "$no$", "_yes", "huh", "og-odds"])
    shown = texts(draw(explanation, plot, output="$no$"))
    assert "og-odds of $no$" in shown and "huh" not in shown


@pytest.mark.parametrize("plot", PLOTS[:4])
@pytest.mark.parametrize("error", [0.0, None, 0.5])
def test_error_bars_are_for_sampled_values(plot, error):
    ax = draw(made_up(numbers(), error=error), plot)
    bars = [each for each in ax.containers if hasattr(each, "has_xerr")]
    assert bool(bars) == bool(error)
    for each in bars:
        assert_allclose(
            np.ptp(each.lines[2][0].get_segments(), axis=1).max(axis=1), 2 * 1.96 * error
        )


@pytest.mark.parametrize("plot", [PLOTS[i] for i in (0, 1, 2, 4)])
def test_two_hundred_long_names_stay_apart_and_inside_the_figure(plot):
    names = [f"a very long name for the column with number {j} of the table" for j in range(200)]
    ax = draw(made_up(numbers(30, names)), plot)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(set(tick_labels(ax))) == len(boxes) <= 16
    assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_window_extent().width > 3 * ax.figure.dpi


ODD = pd.DataFrame(
    {
        "text": ["$a$", None, "b", "b"],
        "ordered": pd.Categorical(["low", "high", None, "low"], ["low", "high"], ordered=True),
        "count": pd.array([1, None, 3, 4], dtype="Int64"),
        "flag": pd.array([True, None, False, True], dtype="boolean"),
        "day": pd.to_datetime(["2020-01-01", None, "2021-05-01", "2020-03-01"], utc=True),
        "wait": pd.to_timedelta([1, None, 2, 9], "D"),
        "ratio": [np.inf, np.nan, -np.inf, 2],
        "nothing": np.nan,
        "mixed": ["a", None, 3, (1, 2)],
    }
).set_axis(["$w$", "x", "y", "z"])


@pytest.mark.parametrize("name", ODD)
def test_every_row_of_an_odd_column_is_drawn(name):
    ax = made_up(ODD).plot.scatter(name, color=name)
    assert np.isfinite(np.vstack(dots(ax))).sum() == 2 * len(ODD)
    assert "missing" in texts(ax)


@pytest.mark.parametrize("container", ["odd", "one row", "zeros", "sparse", "polars"])
def test_other_tables(container):
    if container == "polars":
        data = pytest.importorskip("polars").DataFrame({"a": ["x", None], "b": [1, None]})
    else:
        data = {"odd": ODD, "one row": ODD[:1]}.get(container, sparse.csr_array(np.eye(3)))
    explanation = made_up(data)
    if container == "zeros":
        explanation = replace(explanation, values=np.zeros((3, 3)), predictions=np.full(3, 5.0))
    assert len(np.vstack(dots(explanation.plot.beeswarm()))) == explanation.values.size
    for plot in PLOTS:
        assert "og-odds" in texts(draw(explanation, plot))


def test_a_group_is_plotted_against_its_combinations_or_one_column():
    X = numbers(30).assign(k=["p", "q"] * 15, m=1)
    groups = {"ab": ["a", "b"], "km": ["k", "m"]}
    explanation = ExactShapley(lambda X: X.a, feature_groups=groups).fit(X).explain(X)
    assert [t.get_text() for t in explanation.plot.scatter("km").get_xticklabels()] == [
        "p, 1",
        "q, 1",
    ]
    assert explanation.plot.scatter("ab").get_xlabel() == "a (one column of ab)"
    assert_allclose(dots(explanation.plot.scatter("ab", column="b"))[0][:, 0], X.b)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda e: e.plot.waterfall(0), "Pass output="),
        (lambda e: e.plot.scatter("a", color="b"), "Pass output="),
        (lambda e: e.plot.bar(output=11), "no output 11"),
        (lambda e: e.plot.waterfall(12), "among the 12 explained rows"),
        (lambda e: e.plot.scatter("z"), "no feature 'z'"),
        (lambda e: e.plot.scatter("a", column="b"), "not part of"),
        (lambda e: e.plot.beeswarm(max_features=0), "max_features"),
        (lambda e: e.plot.heatmap(order="size"), "order='size'"),
        (lambda e: e[:0].plot.bar(), "no rows"),
    ],
)
def test_bad_requests_are_named_and_leave_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call(made_up(numbers(), outputs=list(range(10))))
    assert not plt.get_fignums()


def test_many_outputs_are_averaged_in_the_open():
    explanation = made_up(numbers(), outputs=list(range(10)))
    ax = explanation.plot.bar()
    assert "mean of 10 outputs" in ax.get_xlabel()
    assert_allclose([bar.get_width() for bar in ax.patches], explanation.importance()[::-1])


def test_missing_matplotlib_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        with pytest.raises(ImportError, match=r"skshapley\[plot\]"):
            made_up(numbers()).plot.bar()
