"""The plots draw the explanation's numbers, whatever its data and names."""

import io
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from skshapley import ExactShapley
from tests.plot.made_up import ODD, made_up, numbers

plt = pytest.importorskip("matplotlib.pyplot")

PLOTS = [("bar",), ("beeswarm",), ("waterfall", 0), ("scatter", 0), ("heatmap",)]
PLOTS += [("force", 0), ("decision",)]
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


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
    ax = draw(made_up(numbers(1), error=error), plot)
    bars = [each for each in ax.containers if hasattr(each, "has_xerr")]
    assert bool(bars) == bool(error)
    for each in bars:
        assert_allclose(
            np.ptp(each.lines[2][0].get_segments(), axis=1).max(axis=1), 2 * 1.96 * error
        )


@pytest.mark.parametrize("plot", [PLOTS[i] for i in (0, 1, 2, 4, 6)])
def test_two_hundred_long_names_stay_apart_and_inside_the_figure(plot):
    names = [f"a very long name for the column with number {j} of the table" for j in range(200)]
    ax = draw(made_up(numbers(30, names)), plot)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(set(tick_labels(ax))) == len(boxes) <= 16
    assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)
    assert ax.get_window_extent().width > 3 * ax.figure.dpi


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
    ticks = [t.get_text() for t in explanation.plot.scatter("km").get_xticklabels()]
    assert ticks == ["k = p, m = 1", "k = q, m = 1"]
    assert "km: k = q, m = 1" in tick_labels(explanation.plot.waterfall(1))
    assert explanation.plot.scatter("ab").get_xlabel() == "a (one column of ab)"
    assert_allclose(dots(explanation.plot.scatter("ab", column="b"))[0][:, 0], X.b)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda e: e.plot.waterfall(0), "Pass output="),
        (lambda e: e.plot.scatter("a", color="b"), "Pass output="),
        (lambda e: e.plot.force(0), "Pass output="),
        (lambda e: e.plot.decision(), "Pass output="),
        (lambda e: e.plot.pair("a", "b"), "Pass output="),
        (lambda e: e.plot.pair("a", 0, output=1), "two features"),
        (lambda e: e.plot.force("ann", output=1), "label 'ann'"),
        (lambda e: e.plot.scatter("a", alpha=2), "alpha"),
        (lambda e: e.plot.bar(by="z"), "by='z'"),
        (lambda e: e.plot.bar(output=11), "no output 11"),
        (lambda e: e.plot.waterfall(12), "among the 12 explained rows"),
        (lambda e: e.plot.scatter("z"), "no feature 'z'"),
        (lambda e: e.plot.scatter("a", column="b"), "not part of"),
        (lambda e: e.plot.beeswarm(max_features=0), "max_features"),
        (lambda e: e.plot.bar(color="nope"), "color must be"),
        (lambda e: e.plot.heatmap(cmap="nope"), "nope"),
        (lambda e: e.plot.scatter("a", color="nope", output=1), "no feature 'nope'"),
        (lambda e: e.for_output(1).plot.curve(), "outputs that are numbers"),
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


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


@pytest.mark.parametrize("error", [0.0, 0.5])
def test_whiskers_of_importance_count_the_rows_and_say_so(error):
    def whiskers(ax):
        return np.array(ax.containers[-1].lines[2][0].get_segments())[..., 0]

    e = made_up(numbers(40), outputs=["u", "v"], error=error)
    u, names = e.for_output("u"), list("cba")
    assert_allclose(whiskers(e.plot.bar())[::2], u.summary().loc[names, ["low", "high"]])
    ax = u.plot.bar(by=np.arange(40) >= 15)
    assert_allclose(whiskers(ax)[::2], u[:15].summary().loc[names, ["low", "high"]])
    assert "choice of rows" in texts(ax) and ("sampling" in texts(ax)) == bool(error)
    ends = stats.ttest_1samp(u.values, 0).confidence_interval()
    found = whiskers(replace(u, quantity="loss", std_errors=None).plot.bar())
    assert_allclose(found, np.transpose(ends)[u.values.mean(axis=0).argsort()])


def test_one_row_and_a_loss_keep_their_signs():
    explanation = made_up(numbers())
    assert (explanation.values[4] < 0).any()
    assert_allclose(widths(explanation[4].plot.bar()), explanation[4].top()["value"])
    loss = replace(explanation, quantity="loss", unit="log loss")
    ax = loss.plot.bar()
    assert_allclose(sorted(widths(ax)), sorted(loss.values.mean(axis=0)))
    assert ax.get_xlabel() == "Mean contribution to the loss (log loss)"
    assert "prediction" not in texts(loss.plot.waterfall())


def test_cohort_bars_are_the_importances_of_cohorts():
    explanation = made_up(numbers(40), outputs=["u", "v"])
    labels = ["$p$", "q", "q", None] * 10
    ax = explanation.plot.bar(by=labels)
    assert_allclose(widths(ax), explanation.importance(by=labels)[::-1].T.to_numpy().ravel())
    assert all(name in texts(ax) for name in ["$p$ (10 rows)", "missing (10", "mean of 2 outputs"])
    quarters = explanation.importance(by=pd.qcut(explanation.data.a, 4))
    assert_allclose(widths(explanation.plot.bar(by="a")), quarters[::-1].T.to_numpy().ravel())


def test_features_left_out_are_shown_as_the_rest():
    whole = made_up(numbers(names="abcd"))
    part, rest = whole[["d", "a"]], whole.values[:, :3].sum(axis=1)
    for plot in (PLOTS[i] for i in (0, 1, 2, 4, 6)):
        assert tick_labels(draw(part, plot, max_features=1))[1:] == ["sum of 3 other features"]
    assert widths(part.plot.bar(max_features=1))[1] == pytest.approx(np.abs(rest).mean())
    assert widths(part["d"].plot.waterfall(2))[1] == pytest.approx(rest[2])


def test_forces_meet_at_the_prediction_and_their_labels_stay_apart():
    names = [f"a_long_name_of_ColumnNumber{j}" for j in range(9)]
    explanation = made_up(numbers(3, names).set_axis(["ann", "bob", "cy"]), error=0.5)
    ax = explanation.plot.force("bob", max_features=None)
    starts, ends = np.array([arrow.get_xy()[:2, 0] for arrow in ax.patches[::2]]).T
    values = np.sort(explanation.values[1])
    raising, lowering = values[values > 0], values[values < 0]
    assert_allclose(ends - starts, np.r_[raising, -lowering])
    assert_allclose([ends[len(raising) - 1], starts[len(raising)]], explanation.predictions[1])
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert "± 1" in texts(ax) and "row bob" in ax.get_xlabel()


def test_decision_lines_lead_from_each_base_value_to_its_prediction():
    explanation = made_up(numbers(names="abcd"))
    explanation.base_values = np.arange(12.0)
    x = np.array([line.get_xdata() for line in explanation.plot.decision(max_features=2).lines])
    assert_allclose(x[:, [0, -1]], np.c_[explanation.base_values, explanation.predictions])
    assert_allclose(np.diff(x)[:, -2:], explanation.values[:, 2:])


@pytest.fixture(scope="module")
def interacting():
    X = numbers(300).assign(k=list("pqr") * 100)
    X["c"] = X.a + 0.3 * X.c  # resembles a, and does not interact with it
    explainer = ExactShapley(lambda X: X.a * (X.k == "q") + 5 * X.b + 3 * X.c + X.a**2)
    return explainer.fit(X[:6]).explain_interactions(X)


def test_the_automatic_colour_is_the_feature_that_interacts(interacting):
    for explanation in (interacting, interacting.without_interactions()):
        assert (
            explanation.plot.scatter("a", color="auto").get_legend().get_title().get_text() == "k"
        )
        alone = explanation.plot.scatter("b", color="auto")
        assert alone.get_legend() is None and len(alone.figure.axes) == 1


def test_a_pair_shows_its_interaction_or_its_joint_effect(interacting):
    ax = interacting.plot.pair("a", "k")
    assert_allclose(np.sort(np.vstack(dots(ax))[:, 1]), np.sort(2 * interacting.values[:, 0, 3]))
    plain = interacting.without_interactions()
    ax = plain.plot.pair("a", "b")
    assert_allclose(dots(ax)[0], plain.data[["a", "b"]])
    assert_allclose(ax.collections[0].get_array(), plain.values[:, :2].sum(axis=1))
    assert "missing" in texts(made_up(ODD).plot.pair("text", "day"))


def test_the_histogram_counts_the_rows():
    explanation = made_up(pd.DataFrame({"a": [1, 1, 1, 2, 4, 4]}))
    heights = np.array([bar.get_height() for bar in explanation.plot.scatter("a").patches])
    assert_allclose(heights / heights[1], [3, 1, 2])
    bare = explanation.plot.scatter("a", hist=False, alpha=0.2)
    assert not bare.patches and bare.collections[0].get_alpha() == 0.2


@pytest.mark.parametrize(
    "column",
    [
        ["Yes", "no", "Yes"],
        pd.Series([True, False, True], dtype=object),
        pd.Categorical(["high", "low", "high"], ["low", "high"], ordered=True),
        pd.Categorical(["yes", "no", "yes"], ["yes", "no"]),
    ],
)
def test_yes_and_high_get_the_high_colour(column):
    ax = made_up(pd.DataFrame({"a": column})).plot.beeswarm()
    assert_allclose(ax.collections[0].get_array(), [1, 0, 1])


def test_levels_are_named_in_their_colours_where_they_lie():
    from matplotlib.colors import to_hex

    effects = {"own": 3, "rent": -4, "parents": 0.5}
    explanation = made_up(pd.DataFrame({"home": list(effects) * 4}))
    explanation.values[:, 0] = explanation.data.home.map(effects)
    ax = explanation.plot.beeswarm()
    ax.figure.canvas.draw()
    colours = dict(
        zip(dots(ax)[0][:, 0], map(to_hex, ax.collections[0].get_facecolors()), strict=True)
    )
    assert len(ax.texts) == len(set(colours.values())) == 3
    for text in ax.texts:
        box, effect = text.get_window_extent(), effects[text.get_text()]
        assert box.x0 <= ax.transData.transform((effect, 0))[0] <= box.x1
        assert to_hex(text.get_bbox_patch().get_facecolor()) == colours[effect]


def test_a_rare_strong_category_is_not_merged_away():
    explanation = made_up(pd.DataFrame({"town": [f"t{j}" for j in range(30)] * 5 + ["rare"] * 2}))
    explanation.values[-2:] = 1000
    assert explanation.plot.scatter("town").get_xticklabels()[-2].get_text() == "rare"
    assert "rare" in [text.get_text() for text in explanation.plot.beeswarm().texts]


def test_crosses_lie_beneath_the_dots():
    points, crosses = made_up(pd.DataFrame({"a": [1, 2, None]})).plot.beeswarm().collections
    assert crosses.get_zorder() < points.get_zorder()


@pytest.mark.parametrize("plot", [PLOTS[i] for i in (0, 1, 2, 5)])
def test_the_sum_of_many_other_features_does_not_set_the_axis(plot):
    whole = made_up(numbers(9, list("abcd")))
    whole.values[:, 0] = 1e4
    whole.predictions = 5 + whole.values.sum(axis=1)
    part = whole[["b", "c", "d"]]
    ax = draw(part, plot)
    assert np.ptp(ax.get_xlim()) < 3 * np.ptp(part.values) and "10,000" in texts(ax)
    assert part.plot.heatmap().images[0].get_clim()[1] <= np.abs(part.values).max()


def test_harmful_features_are_not_netted_against_helpful_ones():
    loss = replace(made_up(numbers(names="abcdefghi")), quantity="loss")
    loss.values[:] = [-9, -8, -7, -6, -5, 0.4, 0.3, 0.2, 0]
    ax = loss.plot.bar(max_features=3)
    assert tick_labels(ax) == [*"abf", "3 other helpful features", "2 other harmful features"]
    assert_allclose(widths(ax), [-9, -8, 0.4, -18, 0.5])


@pytest.mark.parametrize("order", ["data", "prediction"])
def test_the_heatmap_shows_the_dates_of_its_columns(order):
    explanation = made_up(numbers(300).set_axis(pd.date_range("2020-01-01 09:00", periods=300)))
    rows = explanation.predictions.argsort() if order == "prediction" else np.arange(300)
    ax = explanation.plot.heatmap(order=order)
    dates = [label.get_text()[-10:] for label in ax.get_xticklabels()]
    assert len(dates) > 2
    assert dates == list(explanation.index[rows[ax.get_xticks()]].strftime("%Y-%m-%d"))


@pytest.mark.parametrize("plot", PLOTS)
def test_colours_can_be_set(plot):
    explanation, name = made_up(numbers()), plot[0]
    if name != "heatmap":
        assert "#123456" in texts(draw(explanation, plot, color="#123456"))
    if name in ("bar", "waterfall", "force"):
        explanation.values[4] = 1, -2, 3
        shown = texts(draw(explanation[4], plot, color=["#123456", "#654321"]))
        assert "#123456" in shown and "#654321" in shown and "#0072b2" not in shown
    else:
        options = {"color": "b"} if name == "scatter" else {}
        ax = draw(explanation, plot, cmap="magma", **options)
        if name == "decision":
            assert plt.get_cmap("magma")(1.0) in [tuple(line.get_color()) for line in ax.lines[:-1]]
        else:
            assert (ax.images or ax.collections)[0].get_cmap().name == "magma"


@pytest.mark.parametrize("plot", ["waterfall", "force", "curve"])
def test_a_row_is_found_by_its_timestamp(plot):
    days = pd.date_range("2020-01-01", periods=3)
    explanation = made_up(numbers(3).set_axis(days), outputs=[0.1, 0.9])
    for key in (days[1], "2020-01-02", days[1].to_pydatetime(), days.to_numpy()[1], days.date[1]):
        ax = draw(explanation, (plot, key))
        assert (
            "2020-01-02"
            in (ax.get_legend().get_title() if plot == "curve" else ax.xaxis.label).get_text()
        )


def test_curves_are_a_rows_values_along_its_outputs():
    data = numbers(3).set_axis(pd.date_range("2020-01-01", periods=3))
    explanation = replace(made_up(data, outputs=[365, 30, 90], error=0.5), response="survival")
    ax = explanation.plot.curve(data.index[1], max_features=2)
    values = explanation.values[1][:, [1, 2, 0]]
    assert_allclose([line.get_xdata() for line in ax.lines[:3]], [[30, 90, 365]] * 3)
    assert_allclose([line.get_ydata() for line in ax.lines[:3]], values[::-1])
    assert ax.get_xlabel() == "Time" and "Row 2020-01-02" in texts(ax) and len(ax.collections) == 2
    with pytest.raises(ValueError, match="'no', 'yes'"):
        made_up(data, outputs=["no", "yes"]).plot.curve()


def test_many_rows_are_thinned_for_drawing_only():
    explanation = made_up(numbers(30_000))
    values, plot = explanation.values.copy(), explanation.plot
    swarm, scatter, decision, heatmap = drawn = [
        plot.beeswarm(),
        plot.scatter("c", color="auto"),
        plot.decision(),
        plot.heatmap(),
    ]
    assert all("of 30,000 rows" in ax.get_xlabel() for ax in [*drawn, plot.pair("a", "b")])
    assert len(dots(swarm)[0]) == len(np.vstack(dots(scatter))) == 5000
    assert len(decision.lines) == 1001 and heatmap.images[0].get_array().shape == (3, 2000)
    assert np.ptp(dots(swarm)[0][:, 0]) == np.ptp(values[:, 2])
    assert_allclose(widths(plot.bar()), np.abs(values).mean(axis=0)[::-1])


def test_labels_name_the_quantity_and_the_unit():
    explanation = replace(made_up(numbers()), quantity="Owen").to_points()
    assert explanation.plot.beeswarm().get_xlabel() == "Owen value (points)"
    assert ">Mean |Owen value| ($ of $)<" in texts(explanation.rescale(1, unit="$ of $").plot.bar())
