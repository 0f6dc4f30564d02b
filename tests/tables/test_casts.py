"""A cast leaves what the model sees unchanged, or raises and names the column."""

import datetime as dt
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from skshapley import ExactShapley, LinearShapley
from skshapley.removal import Baseline, Gaussian
from skshapley.tables import as_table, cast_and_check


def polars(X):
    return pytest.importorskip("polars").from_pandas(X)


def arrow(X):
    return pytest.importorskip("pyarrow").Table.from_pandas(X, preserve_index=False)


def dask(X):
    return pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=1)


FRAMES = [pd.DataFrame, polars, arrow]


def frame(cells, dtype=None):
    return pd.DataFrame({"code": pd.Series(cells, dtype=dtype), "x": np.arange(len(cells)) + 0.5})


def cells_of(X):
    """The first column's cells, whatever holds them."""
    if not hasattr(X, "columns"):
        return list((X.toarray() if sparse.issparse(X) else X)[:, 0])
    column = X["code"]
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def reads_text(X):
    return np.array([len(str(cell)) for cell in cells_of(X)], dtype=float)


def reads_numbers(X):
    return np.array([-1.0 if pd.isna(cell) else float(cell) for cell in cells_of(X)])


def reads_hour(X):
    return np.array([getattr(cell, "hour", 0) for cell in cells_of(X)], dtype=float)


def reads_instant(X):
    return np.array([cell.timestamp() / 3600 for cell in cells_of(X)])


def encoded(X, y, *steps):
    encode = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer((encode, ["code"]), remainder="passthrough")
    return make_pipeline(columns, LinearRegression()).fit(X, y)


def totals(explainer, rows):
    found = explainer.explain(rows)
    found = found.compute(scheduler="sync") if hasattr(found, "partitions") else found
    return found.base_values + found.values.sum(axis=1)


@pytest.mark.parametrize("given", [*FRAMES, dask])
@pytest.mark.parametrize(
    ("held", "dtype"), [(pd.DataFrame, object), (pd.DataFrame, "category"), (polars, "category")]
)
def test_text_codes_that_come_back_as_integers_are_refused(held, dtype, given):
    X = frame(["1", "2"], dtype)
    explainer = ExactShapley(reads_text).fit(held(X))
    with pytest.raises(ValueError, match=r"'code' had text.*dtype=str"):
        totals(explainer, given(pd.read_csv(io.StringIO(X.to_csv(index=False)))))


@pytest.mark.parametrize(
    ("background", "rows"),
    [
        (frame([1, 2], "category"), frame(["1", "2"])),
        (frame([1, "3+"], object), frame(["1", "3+"])),
        (frame(["1", "a"], object), frame([1, "a"], object)),
        (frame([True, None], object), frame(["True", None])),
        (frame([["a"], ["b"]]), frame(["['a']"])),
        (frame(["1", "2"]).to_numpy(), np.array([[1, 0]])),
        (np.array([["1", "2"]]), np.array([[1, 0]])),
        (frame(pd.to_datetime(["2024-01-01"])), frame(["1/2/2024"])),
        (frame(pd.to_datetime(["2024-01-01"])), frame([5])),
        (frame([1.5]), frame(pd.to_datetime(["2024-01-01"]))),
    ],
)
def test_cells_of_another_kind_are_refused(background, rows):
    with pytest.raises(ValueError, match=r"Column '(code|x0)'.*does not convert"):
        ExactShapley(reads_text).fit(background).explain(rows)


@pytest.mark.parametrize("odd", [np.nan, 2.5])
@pytest.mark.parametrize("form", [pd.DataFrame, np.array, sparse.csr_array])
def test_another_rows_gap_or_fraction_in_an_integer_column(form, odd):
    def table(cells):
        return frame(cells) if form is pd.DataFrame else form(np.c_[cells, np.ones_like(cells)])

    explainer = ExactShapley(reads_text).fit(table([1, 20]))
    assert_allclose(totals(explainer, table([1.0, 300.0])), [1, 3])
    with pytest.raises(ValueError, match=r"Column '(code|x0)' needs dtype float64"):
        explainer.explain(table([1, odd]))
    rows = table([1, odd])
    assert_allclose(
        totals(ExactShapley(reads_numbers).fit(table([1, 20])), rows), reads_numbers(rows)
    )


@pytest.mark.parametrize("given", FRAMES)
@pytest.mark.parametrize("held", [polars, arrow, lambda X: X.astype({"code": "Int64"})])
def test_integers_that_can_be_missing_stay_integers(held, given):
    def model(X):
        return np.array([0 if pd.isna(cell) else len(str(cell)) for cell in cells_of(X)])

    explainer = ExactShapley(model).fit(held(frame([1, 20])))
    assert_allclose(totals(explainer, given(frame([300, np.nan]))), [3, 0])
    with pytest.raises(ValueError, match="'code' needs dtype"):
        explainer.explain(given(frame([1, 2.5])))


def test_a_wider_dtype_is_tried_on_the_rows_own_values_too():
    explainer = ExactShapley(lambda X: X["code"].astype(str) == "7").fit(frame([1, 2]))
    with pytest.raises(ValueError, match="'code' needs dtype float64 with gaps"):
        explainer.explain(frame([7, np.nan]))


def test_a_model_that_refuses_the_wider_dtype_has_the_column_named():
    explainer = ExactShapley(lambda X: np.arange(9.0)[X["code"].to_numpy()]).fit(frame([1, 2]))
    with pytest.raises(ValueError, match=r"'code' needs.*the model refuses"):
        explainer.explain(frame([1, np.nan]))


def test_the_model_is_asked_only_about_casts_that_could_matter_and_then_once():
    calls, background = [], as_table(frame([1, 2]))

    def count(rows):
        calls.clear()
        cast_and_check(
            background, as_table(rows), lambda table: calls.append(table) or table.to_float([1])
        )
        return len(calls)

    assert count(frame([3])) == count(frame([3.0])) == count(frame([3], "Int8")) == 0
    assert [count(frame([np.nan])), count(frame([np.nan]))] == [2, 0]


@pytest.mark.parametrize("form", [*FRAMES, lambda X: X.to_numpy(dtype=X["code"].dtype)])
def test_integers_reach_the_model_as_the_backgrounds_floats(form):
    explainer = ExactShapley(reads_text).fit(form(frame([1.0, 2.5])))
    assert_allclose(totals(explainer, form(frame([3]))), [3])


@pytest.mark.parametrize("form", FRAMES)
def test_integers_beyond_a_narrow_dtype_stay_integers(form):
    explainer = ExactShapley(reads_text).fit(form(frame([1, 2], "int8")))
    assert_allclose(totals(explainer, form(frame([1, 3000]))), [1, 4])


@pytest.mark.parametrize("form", FRAMES)
def test_integers_that_a_float_would_round(form):
    def parity(X):
        return np.array([int(cell) % 2 for cell in cells_of(X)])

    rows = form(frame([2**60 + 1]))
    with pytest.raises(ValueError, match="'code' holds integers that a float would round"):
        ExactShapley(parity).fit(form(frame([1.0]))).explain(rows)
    assert_allclose(totals(ExactShapley(reads_numbers).fit(form(frame([1.0]))), rows), 2.0**60)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_integer_labels_survive_a_gap_and_an_unseen_one(dtype):
    explainer = ExactShapley(lambda X: reads_text(X[["code"]].astype(object).fillna(0)))
    explainer.fit(frame([1, 20], dtype))
    assert_allclose(totals(explainer, frame([20, np.nan, 300])), [2, 1, 3])


def test_unseen_categories_are_refused_only_where_their_codes_are_read():
    X, rows = frame(["a", "b"], "category"), frame(["y", "zz"], "category")
    assert_allclose(totals(ExactShapley(reads_text).fit(X), rows), [1, 2])
    with pytest.raises(ValueError, match="'code' has the unseen categories 'y', 'zz'"):
        ExactShapley(lambda X: X["code"].cat.codes).fit(X).explain(rows)


def times(zone, *texts):
    return frame(pd.to_datetime(list(texts)).tz_localize(zone))


@pytest.mark.parametrize("given", FRAMES)
@pytest.mark.parametrize("held", FRAMES)
def test_times_in_another_zone(held, given):
    X, rows = held(times("UTC", "2024-01-01")), given(times("Asia/Tokyo", "2024-01-01 10:00"))
    assert_allclose(totals(ExactShapley(reads_instant).fit(X), rows), reads_instant(rows))
    explainer = ExactShapley(reads_hour).fit(X)
    assert_allclose(totals(explainer, given(times("Europe/London", "2024-01-01 10:00"))), [10])
    with pytest.raises(ValueError, match="'code' is in another time zone"):
        explainer.explain(rows)
    with pytest.raises(ValueError, match="'code' lacks a time zone"):
        explainer.explain(given(times(None, "2024-01-01")))
    with pytest.raises(ValueError, match="'code' has a time zone"):
        ExactShapley(reads_hour).fit(held(times(None, "2024-01-01"))).explain(rows)


def test_a_zone_that_matters_only_beside_the_backgrounds_values_is_refused():
    explainer = ExactShapley(lambda X: reads_hour(X) * (X["x"] < 1)).fit(times("UTC", "2024-01-01"))
    with pytest.raises(ValueError, match="another time zone"):
        explainer.explain(times("Asia/Tokyo", "2024-01-01 10:00").assign(x=5.0))


@pytest.mark.parametrize("given", FRAMES)
@pytest.mark.parametrize("held", FRAMES)
def test_times_are_not_cut_to_the_backgrounds_resolution(held, given):
    def model(X):
        return reads_hour(X) + [getattr(cell, "microsecond", 0) for cell in cells_of(X)]

    rows = given(times(None, "2024-01-02 18:00:00.000007"))
    for X in (frame([dt.date(2024, 1, 1)]), frame(["2024-01-01"], "datetime64[ms]")):
        assert_allclose(totals(ExactShapley(model).fit(held(X)), rows), [25])


@pytest.mark.parametrize("held", FRAMES)
def test_iso_text_is_read_as_times_in_the_backgrounds_zone(held):
    explainer = ExactShapley(reads_hour).fit(held(times("Asia/Tokyo", "2024-01-01")))
    assert_allclose(
        totals(explainer, frame(["2024-05-01T01:00Z", "2024-05-01 03:00+09:00"])), [10, 3]
    )


@pytest.mark.parametrize("cells", [["a", None, np.nan], [1, 1.0, True, "1"]])
@pytest.mark.parametrize("form", [pd.DataFrame, pd.DataFrame.to_numpy])
def test_background_cells_that_pandas_takes_for_equal_are_not_merged(form, cells):
    X = form(frame(cells, object).assign(x=0.0))
    assert_allclose(ExactShapley(reads_text).fit(X).base_value_, reads_text(X).mean())


def test_polars_nan_null_and_large_integers_are_not_merged():
    pl = pytest.importorskip("polars")
    for cells in ([1.0, None, np.nan], [2**60, 2**60 + 1, None]):
        assert len(as_table(pl.DataFrame({"code": cells})).distinct()[0]) == 3


def test_long_vectors_that_print_alike_are_not_merged():
    X = frame([np.zeros(2000), np.eye(1, 2000, 900)[0]]).assign(x=0.0)
    assert ExactShapley(lambda X: X["code"].map(np.sum)).fit(X).base_value_ == 0.5


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("given", [polars, arrow, dask])
def test_a_null_becomes_the_backgrounds_missing_value(given, gap):
    X = frame(["a", gap, "b"], object).assign(x=0.0)
    assert_allclose(
        totals(LinearShapley(encoded(X, [0, 10, 3])).fit(X), given(X)), [0, 10, 3], atol=1e-9
    )


@pytest.mark.parametrize(("gap", "other"), [(None, np.nan), (np.nan, None)])
def test_a_missing_value_that_training_lacked_is_refused_and_one_that_it_had_is_not(gap, other):
    X, rows = (frame(["a", "b", cell], object).assign(x=0.0) for cell in (gap, other))
    with pytest.raises(ValueError, match=f"(?i)'code' has missing values.*object with {gap}"):
        ExactShapley(encoded(X, [0, 1, 5])).fit(X).explain(rows)
    model = encoded(frame(["a", "b", gap, other], object).assign(x=0.0), [0, 1, 5, 9])
    assert_allclose(totals(ExactShapley(model).fit(X), rows), [0, 1, 9], atol=1e-9)


@pytest.mark.parametrize("given", [polars, dask, lambda X: X.to_dict("records")])
def test_a_null_is_the_missing_value_that_the_model_knows_unless_it_knows_two(given):
    both, none, nan = (
        frame(["a", "b", *gaps], object).assign(x=0.0)
        for gaps in ([None, np.nan], [None], [np.nan])
    )
    with pytest.raises(ValueError, match=r"'code' has missing values.*None from NaN"):
        totals(ExactShapley(encoded(both, [0, 1, 5, 9])).fit(both), given(none))
    explainer = ExactShapley(encoded(none, [0, 1, 5])).fit(none[:2])
    assert_allclose(totals(explainer, given(none)), [0, 1, 5], atol=1e-9)
    imputing = encoded(nan, [0, 4, 0], SimpleImputer(strategy="most_frequent"))
    assert_allclose(totals(ExactShapley(imputing).fit(nan[:2]), given(nan)), [0, 4, 0], atol=1e-9)


@pytest.mark.parametrize("form", FRAMES)
@pytest.mark.parametrize("removal", [Baseline("mean"), Gaussian(n_draws=8)], ids=repr)
def test_removals_that_put_fractions_in_an_integer_column(removal, form):
    X = form(frame([1, 2]))
    assert_allclose(ExactShapley(reads_numbers, removal=removal).fit(X).base_value_, 1.5)
    with pytest.raises(ValueError, match=r"'code' needs dtype.*'marginal'"):
        ExactShapley(reads_text, removal=removal).fit(X)


def test_a_pipeline_that_reads_integers_as_text():
    X = frame([1, 2, 1, 2])
    model = encoded(X, [0, 10, 0, 10], FunctionTransformer(lambda part: part.astype(str)))
    explainer, rows = LinearShapley(model).fit(X), frame([1, np.nan])
    assert_allclose(explainer.transform(rows[:1]), [[-5, 0]], atol=1e-9)
    with pytest.raises(ValueError, match="'code'"):
        explainer.transform(rows)


@pytest.mark.parametrize("cells", [[["a"], ["a"], ["a", "b"]], [{"w": 1}, {"w": 1}, {"w": 2}]])
@pytest.mark.parametrize("form", FRAMES)
def test_a_column_of_lists_or_structs_is_one_player(form, cells):
    def model(X):
        return np.array([c["w"] if isinstance(c, dict) else len(c) for c in cells_of(X)])

    X = form(frame(cells))
    for removal, expected in (("marginal", 2 / 3), ("baseline", 1), ("cohort", None)):
        found = ExactShapley(model, removal=removal).fit(X).explain(X)
        assert_allclose(found.predictions, [1, 1, 2])
        if expected:
            assert_allclose(found.values[2], [expected, 0])
    assert_allclose(totals(ExactShapley(model).fit(X), {"code": cells[2], "x": 0}), [2])
    assert len(found.top(1)) == 3


@pytest.mark.parametrize("form", [*FRAMES, np.array, sparse.csr_array])
def test_pairs_of_rows_are_mixed_cell_by_cell(form):
    rng = np.random.default_rng(0)
    cells, masks = rng.integers(4, size=(5, 2)), rng.random((9, 2)) < 0.5
    X = pd.DataFrame(cells, columns=["a", "b"]).astype({"a": "Int64"})
    first, second = rng.integers(5, size=(2, 9))
    mixed = as_table(form(X if form in FRAMES else cells)).pairwise_mixer()(first, second, masks)
    assert_allclose(as_table(mixed).to_float(), np.where(masks, cells[first], cells[second]))


def test_a_gap_that_the_background_lacks_reaches_the_model_as_it_was_given():
    def model(rows):
        return np.array([2.0 if cell is None else float(cell == "a") for cell in rows["job"]])

    X = pd.DataFrame({"job": pd.Series(["a", "b", np.nan], dtype=object)})
    assert_allclose(ExactShapley(model).fit(X[:2]).explain(X[2:]).predictions, [0])


def test_a_background_that_lacks_a_category_does_not_change_the_codes_of_a_row():
    X = frame(list("abcd"), "category")
    lacking = frame(list("bcd"), "category")
    with pytest.raises(ValueError, match=r"'code' lists the categories.*'a'.*training frame"):
        ExactShapley(lambda rows: rows["code"].cat.codes).fit(lacking).explain(X[1:2])
    by_label = ExactShapley(lambda rows: rows["code"] == "b").fit(lacking)
    assert_allclose(totals(by_label, X[1:2]), 1)


def test_integers_wider_than_numpys():
    pl = pytest.importorskip("polars")
    X = polars(frame([3, 1, 2]))
    model, wide = LinearRegression().fit(X, [1, 5, 2]), X.cast({"code": pl.Int128})
    for kind in (ExactShapley, LinearShapley):
        assert_allclose(totals(kind(model).fit(wide), wide), model.predict(X))
