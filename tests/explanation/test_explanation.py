"""An explanation's tables, indexing and other forms."""

import io
import pickle
import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit

from skshapley import (
    ExactShapley,
    Explanation,
    LinearShapley,
    PermutationShapley,
    attribution_stability,
    cross_val_explain,
)
from skshapley.removal import Baseline
from skshapley.utils.persistence import VERSION_KEY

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
    with pytest.raises(TypeError, match="for_output"):
        explanation[:, :, 0]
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
    assert " ".join(top) == "row rank feature data value std_error reason certain"
    assert top.to_numpy().tolist() == [
        ["ann", 1, "debt", "1.0", 3, 0, "debt", True],
        ["bob", 1, "job", "y", 2, 0, "job", True],
    ]
    assert_allclose(explanation.top(5, sign="negative")["value"], [-4, -9])
    assert_allclose(explanation[:2].top(2)["value"], [-4, 3, -9, 2])
    by_output = two_outputs[0].top(1, sign="positive")
    assert by_output[["output", "value"]].to_numpy().tolist() == [[0, 3], [1, 8]]
    with pytest.raises(ValueError, match="sign='up'"):
        explanation.top(sign="up")


def test_groups_and_interactions():
    grouped = explainer(feature_groups={"both": ["debt", "job"]}).explain_interactions(X)
    assert grouped.to_frame().shape == (3, 4)
    assert grouped[1].top(1)[["feature", "data"]].to_numpy().tolist() == [["both", "(-3.0, 'y')"]]
    assert_allclose(grouped.importance(), [10 / 3, 4 / 3])


def test_names_stay_text_in_short_reprs(explanation):
    assert "3 rows × 3 features" in repr(explanation) and "<b>$a$" in repr(explanation)
    explanation.target = "<i>"
    html = explanation._repr_html_()
    assert "&lt;b&gt;$a$" in html and "mathjax_ignore" in html
    assert "<b>" not in html and "<i>" not in html


def test_pickles(explanation):
    assert_array_equal(pickle.loads(pickle.dumps(explanation)).values, explanation.values)


def sampled(explanation, error=0.1):
    return replace(explanation, std_errors=np.full(explanation.shape, error))


def product(X):
    return X.debt * X["<b>$a$"].fillna(1) * (1 + (X.job == "x")) + model(X)


KINDS = {
    "plain": lambda: explainer(product).explain(X),
    "outputs": lambda: explainer(lambda X: np.c_[product(X), model(X)]).explain(X),
    "groups": lambda: explainer(product, feature_groups={"debt": ["debt", "job"]}).explain(X),
    "interactions": lambda: explainer(product).explain_interactions(X),
    "both": lambda: explainer(lambda X: np.c_[product(X), model(X)]).explain_interactions(X),
    "sampled": lambda: sampled(explainer(product).explain(X)),
}


@pytest.fixture(params=KINDS)
def any_kind(request):
    return KINDS[request.param]()


def assert_adds_up(e):
    omitted = 0 if e.omitted_values is None else e.omitted_values
    total = e.base_values + e.without_interactions().values.sum(axis=1) + omitted
    assert_allclose(total, e.predictions, atol=1e-9)


# Choosing rows and features -----------------------------------------------------------------------


def test_a_boolean_series_is_aligned_by_label(explanation):
    mask = X.debt.sort_values() > 0
    assert list(explanation[mask].index) == list(explanation[:2][mask].index) == ["ann"]
    assert list(explanation[pd.Series([None, True, False], X.index, "boolean")].index) == ["bob"]
    with pytest.raises(ValueError, match=r"index of the mask lacks .*'ann'"):
        explanation[mask[:2]]


def test_rows_without_labels_take_a_series_by_position_unless_that_is_ambiguous(explanation):
    unlabelled = replace(explanation, data=X.to_numpy())
    assert_allclose(unlabelled[X.debt < 0].values, VALUES[[1]])
    with pytest.raises(ValueError, match="to_numpy"):
        unlabelled[pd.Series([True, False, False], [2, 0, 1])]


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_step_of_iteration_does_not_touch_the_other_rows(explanation, container):
    n = 200_000
    large = replace(explanation["debt"][np.zeros(n, int)], data=container(np.ones((n, 1))))
    next(iter(large))
    tracemalloc.start()
    try:
        assert sum(map(len, islice(large, 5))) == 5
        assert tracemalloc.get_traced_memory()[1] < n / 2  # not even a byte per row
    finally:
        tracemalloc.stop()


def test_chosen_features_keep_their_values_and_the_totals(any_kind):
    names = any_kind.feature_names
    whole = any_kind.without_interactions()
    for part, rows, features in [
        (any_kind[names[1]], [0, 1, 2], [1]),
        (any_kind[[names[1], names[0]]], [0, 1, 2], [1, 0]),
        (any_kind[1:, :2][names[0]], [1, 2], [0]),
        (any_kind["bob", -1], [1], [len(names) - 1]),
    ]:
        assert part.feature_names == [names[j] for j in features]
        assert part.values.ndim == any_kind.values.ndim and part.std_errors.shape == part.shape
        assert_allclose(part.without_interactions().values, whole.values[rows][:, features])
        assert_array_equal(part.predictions, any_kind.predictions[rows])
        assert part.feature_data(0).equals(any_kind.feature_data(features[0]).iloc[rows])
        assert_adds_up(part)


@pytest.mark.parametrize(
    "key, error, message",
    [
        ("age", KeyError, "no feature 'age'"),
        (["job", "job"], ValueError, "only once"),
        ((slice(None), 3), IndexError, "3 features"),
        (("dan", "job"), ValueError, "label 'dan'"),
        ([True, False], IndexError, "2 entries"),
        (0.5, IndexError, "position"),
    ],
)
def test_bad_keys_are_named(explanation, key, error, message):
    with pytest.raises(error, match=message):
        explanation[key]


def test_merging_adds_up_values_and_keeps_only_errors_that_are_known(any_kind):
    first, second, *others = any_kind.feature_names
    merged = any_kind.merge({"sum": [second, first]})
    assert merged.feature_names == ["sum", *others]
    values = any_kind.without_interactions().values
    assert_allclose(merged.without_interactions().values[:, 0], values[:, :2].sum(axis=1))
    assert (merged.std_errors is None) == any_kind.std_errors.any()
    assert merged.feature_data(0).iloc[0][0] == 1
    assert_adds_up(merged)
    assert_array_equal(any_kind.merge({"renamed": first}).std_errors, any_kind.std_errors)


@pytest.mark.parametrize(
    "groups, message",
    [
        ({"a": ["age"]}, "'age', which is no feature"),
        ({"a": ["debt"], "b": ["debt"]}, "'debt' would be counted twice"),
        ({"job": ["debt"]}, "collide: 'job'"),
        ({"a": []}, "empty"),
    ],
)
def test_bad_merges_are_named(explanation, groups, message):
    with pytest.raises(ValueError, match=message):
        explanation.merge(groups)


# Arithmetic and joining ---------------------------------------------------------------------------


def test_arithmetic_explains_the_same_combination_of_models(explanation):
    other = explainer(product).explain(X)
    found = (np.float64(3) * other - explanation) / 2 + -other
    expected = explainer(lambda X: (product(X) - model(X)) / 2).explain(X)
    for name in ("values", "base_values", "predictions", "std_errors"):
        assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-12)
    assert_allclose(np.asarray(sum([explanation, explanation])), 2 * VALUES)


def test_only_errors_that_can_be_combined_are_kept(explanation):
    noisy = sampled(explanation)
    assert_allclose((explanation - noisy).std_errors, 0.1)
    assert_allclose((-2 * noisy).std_errors, 0.2)
    assert (noisy - noisy).std_errors is None
    assert Explanation.concat([noisy, replace(noisy, std_errors=None)]).std_errors is None


def test_sampled_interactions_carry_the_errors_of_their_sums():
    exact = KINDS["interactions"]()
    noisy = replace(sampled(exact), shapley_std_errors=np.tile([1.0, 2, 3], (3, 1)))
    part = (exact - 2 * noisy)[:1, ["job", "debt"]]
    assert_allclose(part.without_interactions().std_errors, [[6, 2]])
    assert part.merge({"both": ["job", "debt"]}).without_interactions().std_errors is None
    assert (noisy + noisy).without_interactions().std_errors is None


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda e: e[:2], "rows: 3 against 2"),
        (lambda e: e[::-1], "index labels differ"),
        (lambda e: replace(e, data=X.assign(debt=0)), "data differ in 'debt'"),
        (lambda e: e[["debt", "job"]], "only one has '<b>"),
        (lambda e: e[:, ::-1], "different orders"),
        (lambda e: e.rescale(100), "different scales"),
        (lambda e: replace(e, response="probability", unit=None), "different scales"),
        (lambda e: replace(e, target="bad"), "different outputs"),
        (lambda e: replace(e, quantity="Owen"), "Shapley against Owen"),
        (lambda e: explainer().explain_interactions(X), "only one has interactions"),
    ],
)
def test_what_does_not_belong_together_is_refused_by_name(explanation, change, message):
    with pytest.raises(ValueError, match=message):
        explanation - change(explanation)
    if "rows" not in message and "differ " not in f"{message} ":
        with pytest.raises(ValueError, match=message):
            Explanation.concat([explanation, change(explanation)])


def test_parts_join_to_the_whole(any_kind):
    joined = Explanation.concat(part for part in (any_kind[:1], any_kind[:0], any_kind[1:]))
    pd.testing.assert_frame_equal(joined.to_long(), any_kind.to_long())
    pd.testing.assert_frame_equal(joined.data, X)
    assert not (joined - any_kind).values.any()


@pytest.mark.parametrize("container", ["array", "sparse", "polars"])
def test_other_containers_are_cut_joined_and_compared(explanation, container):
    cells = np.arange(9.0).reshape(3, 3)
    if container == "polars":
        data = pytest.importorskip("polars").DataFrame(cells, list(X), orient="row")
    else:
        data = cells if container == "array" else sparse.csr_array(cells)
    e = replace(explanation, data=data)
    joined = Explanation.concat([e[:0], *e])
    assert type(joined.data) is type(data) and not (joined - e).values.any()
    assert joined["job"].to_long()["data"].tolist() == [2, 5, 8]
    assert e[:0]["job"].top().empty and e[:0].to_long().empty
    with pytest.raises(ValueError, match="data differ"):
        e - e[::-1]


def test_every_member_works_without_rows(any_kind):
    none, d = replace(any_kind, link="logit")[:0], len(any_kind.feature_names)
    for same in [none[:], none[[]], none - none, 2 * none, none.to_points()]:
        assert same.shape == none.shape == np.asarray(none).shape
    assert len(Explanation.concat([none, none])) == len(none["debt"]) == 0
    assert len(none.merge({"all": none.feature_names})) == len(list(none)) == 0
    assert list(none.top(text={"debt": "{data}"})) == list(any_kind.top())
    assert list(none.to_long()) == list(any_kind.to_long())
    assert none.to_frame().empty and none.to_factors().empty and none.feature_data(0).empty
    assert none.importance().isna().all() and none.importance(by="job").shape == (d, 0)
    assert "0 rows" in repr(none) and "0 rows" in none._repr_html_()


# Units --------------------------------------------------------------------------------------------


def test_rescaling_changes_the_unit_and_drops_the_link(any_kind):
    e = replace(any_kind, link="identity", unit="prediction")["debt"]
    scaled = e.rescale(-1.8, 32)
    assert_allclose(scaled.predictions, 32 - 1.8 * e.predictions)
    assert_allclose(scaled.std_errors, 1.8 * e.std_errors)
    assert_adds_up(scaled)
    assert (scaled.link, scaled.unit) == (None, "-1.8 × prediction + 32")
    renamed = e.rescale(1, unit="dollars")
    assert renamed.link == "identity" and "dollars" in repr(renamed)
    assert (2 * e).link is (e - e).link is None


def test_points_follow_the_scorecard_convention(explanation):
    against = np.array([50, 100, 12.5])
    e = replace(explanation, link="logit", predictions=-np.log(against))
    assert_allclose(e.to_points().predictions, [600, 620, 560])
    assert_allclose(e.to_points(pdo=40, points=500, odds=25).predictions, [540, 580, 460])
    assert_allclose(e.to_points().values, -20 * VALUES / np.log(2))
    assert e.to_points().unit == "points"
    for other in (replace(e, link="log"), e.to_points()):
        with pytest.raises(ValueError, match="needs log-odds"):
            other.to_points()


def test_factors_multiply_to_the_odds(explanation, two_outputs):
    e = replace(explanation, response="log_odds", link=None, unit=None)  # as stored ones are
    odds = expit(model(X)) / expit(-model(X))
    assert list(e.to_factors()) == ["base", *X]
    short = replace(e, values=e.values / 2)
    for variant in (e, e["job"], short, e.merge({"base": ["debt"]})):
        assert_allclose(variant.to_factors().prod(axis=1), odds)
        assert variant.to_factors().columns.is_unique
    factors = replace(two_outputs, link="log").to_factors()
    assert_allclose(factors.filter(like="_1").prod(axis=1), np.exp(-2 * model(X)))
    with pytest.raises(ValueError, match="link='softmax'"):
        replace(two_outputs, link="softmax").to_factors()


def test_one_output_is_named_in_the_unit(two_outputs):
    e = replace(two_outputs, output_names=["good", "bad"], unit="probability")
    assert e.for_output("bad").unit == "probability of bad"
    assert "raw score of bad" in repr(replace(e, unit=None, response="raw").for_output("bad"))


# Tables -------------------------------------------------------------------------------------------


def test_importance_by_cohort(explanation):
    by_job = explanation.importance(by="job")
    assert list(by_job) == ["x", "y", "missing"] and by_job.columns.name == "job"
    assert_allclose(by_job, np.abs(VALUES).T)
    expected = np.abs(VALUES[[0, 2]]).mean(axis=0)
    shuffled = pd.Series(["b", "a", "a"], ["bob", "cy", "ann"])
    for labels in (["a", "b", "a"], shuffled):
        assert_allclose(explanation.importance(by=labels)["a"], expected)
    for by in ("age", ["a"]):
        with pytest.raises(ValueError, match="by"):
            explanation.importance(by=by)


def test_the_long_table_has_every_value(two_outputs):
    long = two_outputs.to_long().set_index(["row", "feature", "output"])
    assert len(long) == two_outputs.values.size
    assert long.loc["bob", "job", 1].tolist() == ["y", -4, 0]
    pairs = KINDS["interactions"]()
    by_feature = pairs.to_long().groupby(["row", "feature"], sort=False)["value"].sum()
    assert_allclose(by_feature, pairs.without_interactions().values.ravel())


@pytest.mark.parametrize("make", [Explanation.top, Explanation.to_long])
def test_tables_go_to_parquet_and_csv(any_kind, make):
    pytest.importorskip("pyarrow")
    table = pd.concat([make(row) for row in any_kind], ignore_index=True)
    cells = table["data"].copy()
    for back in (
        pd.read_parquet(io.BytesIO(table.to_parquet())),
        pd.read_csv(io.StringIO(table.to_csv(index=False))),
    ):
        assert_allclose(back["value"], table["value"])
        assert back["data"].dropna().tolist() == [str(cell) for cell in cells.dropna()]
    assert table["data"].equals(cells)
    assert b"skshapley" not in pickle.dumps(table)
    assert pickle.loads(pickle.dumps(table)).to_csv() == table.to_csv()


def test_reasons_are_in_the_users_words(explanation):
    text = {"debt": "Debt of {data:.0f} adds {value:+.1f}", "<b>$a$": "{{a}} is {data:,.1f}"}
    assert explanation["bob", :].top(3, text=text)["reason"].tolist() == [
        "Debt of -3 adds -9.0",
        "job",
        "{a} is missing",
    ]
    for wrong, message in [
        ({"dept": "x"}, "wording for 'dept'"),
        ({"job": "{amount}"}, "only fields"),
        ({"job": "{data:.1f}"}, "cannot show the data 'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            explanation.top(text=wrong)


def test_a_reason_is_certain_when_it_clears_the_first_one_left_out(explanation):
    e = replace(explanation[0], values=np.array([[3.0, 1.0, -0.9]]))
    assert e.top(2)["certain"].tolist() == [True, True]
    assert sampled(e).top(2)["certain"].tolist() == [True, False]
    assert sampled(e).top(2, "positive")["certain"].tolist() == [True, True]
    assert sampled(e, 0.55).top(2, "positive")["certain"].tolist() == [True, False]
    assert not replace(e, std_errors=None).top(2)["certain"].any()


def test_certain_reasons_are_among_the_true_ones():
    rows = np.random.default_rng(0).normal(size=(70, 9))

    def f(X):
        return np.tanh(X[:, :4].sum(axis=1)) * X[:, 4:].max(axis=1) + X[:, 0] * X[:, 8]

    exact = ExactShapley(f).fit(rows[:10]).explain(rows[10:]).top(3)
    found = PermutationShapley(f, budget=400, random_state=0).fit(rows[:10]).explain(rows[10:])
    top = found.top(3).merge(exact[["row", "feature"]], how="left", indicator=True)
    is_right = top["_merge"] == "both"
    assert is_right[top["certain"]].mean() > 0.98 > is_right.mean()
    assert top["certain"].mean() > 0.2


@pytest.mark.parametrize("make", [lambda e: e.top(1, "positive"), Explanation.to_long])
@pytest.mark.parametrize("index", [X.index, pd.MultiIndex.from_arrays([X.index, [1, 2, 3]])])
def test_the_files_of_batches_share_a_schema(explanation, make, index, tmp_path):
    pytest.importorskip("pyarrow")
    e = replace(explanation, data=X.set_axis(index))
    tables = [make(part) for part in (e[2], e[:0], e[0], e[1])]
    for number, table in enumerate(tables):
        assert type(table) is pd.DataFrame and table.dtypes.equals(tables[0].dtypes)
        table.to_parquet(tmp_path / f"{number}.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path), pd.concat(tables, ignore_index=True))
    assert make(e["debt"])["data"].dtype == np.float64


# What a result says about its rows, its scale and its outputs ------------------------------------


@pytest.mark.parametrize("container", ["array", "sparse", "polars"])
def test_rows_keep_their_positions(container):
    cells = np.arange(1.0, 21)[:, None]
    if container == "polars":
        data = pytest.importorskip("polars").DataFrame({"a": cells[:, 0]})
    else:
        data = cells if container == "array" else sparse.csr_array(cells)
    fitted = LinearShapley(Ridge().fit(data, cells[:, 0])).fit(data)
    e = fitted.explain(data)
    part = e[e.predictions > 15][::-1]
    joined = pickle.loads(pickle.dumps(Explanation.concat([part, e[3]])))
    assert list(joined.index) == list(joined.to_frame().index) == [19, 18, 17, 16, 15, 3]
    for table in (joined.top(1), joined.to_long()):
        assert_array_equal(cells[table["row"], 0], table["data"])
    assert list(part[part.feature_data(0) == 19].index) == [18]
    batches = [fitted.explain(data[:5])[:, :1], fitted.explain(data[5:])]
    assert list(Explanation.concat(batches).index) == list(range(20))


def test_folds_keep_the_positions_of_the_rows_that_they_test():
    cells, explainer = np.arange(12.0)[:, None], LinearShapley(Ridge())
    study = attribution_stability(explainer, cells, cells[:, 0], cv=KFold(3))
    e = cross_val_explain(explainer, cells, cells[:, 0], cv=TimeSeriesSplit(2))
    assert list(e.index) == list(range(4, 12))
    for part in (e, *study.explanations):
        assert_array_equal(part.index, part.data[:, 0])


@pytest.mark.parametrize("container", ["levels", "categories", "polars", "pyarrow"])
def test_one_persons_explanation_holds_nobody_else(explanation, container):
    names = [f"person-number-{i}@mail.test" for i in range(3)]
    data = X.assign(job=names)
    if container == "levels":
        data = data.set_axis(pd.MultiIndex.from_arrays([names, range(3)]))
    elif container == "categories":
        data = data.astype({"job": "category"}).set_axis(pd.CategoricalIndex(names))
    elif container == "polars":
        data = pytest.importorskip("polars").DataFrame(data.to_dict("list"))
    else:
        data = pytest.importorskip("pyarrow").table(
            data.astype({"job": "category"}).to_dict("series")
        )
    one = replace(explanation, data=data, link="log")[:1]
    stored = pickle.dumps([one, one.top(), one.to_long(), one.to_frame(), one.to_factors()])
    assert [name.encode() in stored for name in names] == [True, False, False]
    assert pickle.loads(stored)[0].to_long().equals(one.to_long())


def test_a_multiple_has_another_unit_and_a_mean_has_not(explanation, two_outputs):
    e = explanation
    assert [(100 * e).unit, (-e).unit] == ["100 × prediction", "-1 × prediction"]
    assert (100 * e - 100 * e).unit == (100 * (e - e)).unit == "100 × prediction"
    for mean in (
        100 * e / 100,
        sum([e, e, e]) / 3,
        0.2 * e + 0.3 * e + e / 2,
        e / 3 + e / 3 + e / 3,
    ):
        assert Explanation.concat([e, mean]).unit == "prediction"
    assert ((2 * two_outputs).for_output(1) / 2).unit == two_outputs.for_output(1).unit
    for other in (100 * e, -e, e / 2):
        with pytest.raises(ValueError, match="different scales"):
            Explanation.concat([e, other])


@pytest.mark.parametrize("response", ["auto", "probability"])
def test_outputs_take_the_labels_of_a_returned_frame(response):
    def survival(X):
        return pd.DataFrame({years: expit(model(X) - years) for years in (3, 1, 0)})

    e = explainer(survival, response=response).explain(X)
    assert e.output_names == [3, 1, 0]
    for one in (e.for_output(0), explainer(survival, response=response, target=0).explain(X)):
        assert_allclose(one.predictions, survival(X)[0])
    with pytest.raises(ValueError, match="no output 2: use one of 3, 1, 0"):
        e.for_output(2)


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_the_dtypes_of_a_batch_do_not_reach_its_table(container):
    frame = pytest.importorskip(container).DataFrame
    for name, cells in [("number", [1.0, 2.0]), ("text", ["x", "y"])]:
        background = frame({"a": [1, 2], name: cells})
        fitted = ExactShapley(lambda X: np.asarray(X["a"])).fit(background)
        expected = fitted.explain(background).top().dtypes
        for gap in (None, np.nan)[: 1 + (container == "pandas")]:
            batch = frame({"a": [1], name: [gap]})
            for rows in (batch, batch[:0], {"a": 1, name: gap}, []):
                assert fitted.explain(rows).top().dtypes.equals(expected)


def test_a_stored_explainer_keeps_the_numbers_of_its_outputs():
    def frame(X):
        return pd.DataFrame({1: model(X), 0: -model(X)})

    state = explainer(frame, target=0).__getstate__()
    del state["_numbered"]
    stored = object.__new__(ExactShapley)
    stored.__setstate__(state | {VERSION_KEY: 2})
    assert_allclose(stored.explain(X).predictions, model(X))
    assert_allclose(stored.fit(X).explain(X).predictions, -model(X))


def test_the_loss_of_a_returned_frame_goes_by_label_or_else_by_position():
    def frame(X):
        return pd.DataFrame({"yes": expit(model(X)), "no": expit(-model(X))})

    fitted, shares = explainer(frame).fit(X), frame(X).to_numpy()
    for y in (["no", "yes", "no"], [1, 0, 1]):
        assert_allclose(fitted.explain_loss(X, y).predictions, -np.log(shares[range(3), [1, 0, 1]]))
    assert_allclose(fitted.explain_loss(X, shares).predictions, 0, atol=1e-12)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_rows_are_found_by_their_time(explanation, zone):
    times = pd.date_range("2020-01-01", periods=3, tz=zone)
    e = replace(explanation, data=X.set_axis(times))
    keys = [(times[1], [1]), (times[[2, 0]], [2, 0]), (slice(times[1], None), [1, 2])]
    keys += [(slice("2020-01-01", "2020-01-02"), [0, 1]), ((times[2], slice(None)), [2])]
    if zone is None:
        keys += [(times[1].date(), [1]), (times.to_numpy()[1:], [1, 2])]
    for key, rows in keys:
        assert_array_equal(e[key].values, explanation.values[rows])
    with pytest.raises(ValueError, match="No explained rows have the label"):
        e[times[0] - pd.Timedelta(days=1)]


def test_logarithms_add_up_to_the_factors_of_a_product(explanation):
    a, b = (replace(e, link="log") for e in (explanation, explainer(product).explain(X)))
    assert_allclose((a + b).to_factors().prod(axis=1), np.exp(model(X)) * np.exp(product(X)))
    assert_allclose((a - b).to_factors(), a.to_factors() / b.to_factors())
    assert (a + replace(b, link="logit")).link is None
