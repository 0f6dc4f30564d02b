"""Steps of which nothing can be proved: tested, declared, and tried alone."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PathDependentTreeShapley,
    UnsupportedModelError,
)
from tests.column_map.cases import (
    BACKGROUND,
    KINDS,
    ROWS,
    X,
    assert_exact,
    capped,
    last_step,
    trained,
    with_ratio,
    y,
)
from tests.oracles import marginal_shapley


def test_the_map_says_how_each_column_is_known():
    steps = make_column_transformer(
        (FunctionTransformer(capped), ["debt", "income", "limit"]), (StandardScaler(), ["age"])
    )
    pipe = make_pipeline(steps, Ridge()).fit(X, y)
    explainer = LinearShapley(pipe, column_map={0: "debt"}).fit(BACKGROUND)
    found = explainer.column_map_
    assert list(found["inputs"]) == [("debt",), ("income",), ("limit",), ("age",)]
    assert list(found["how"]) == ["declared", "tested", "tested", "proved"]
    assert_exact(explainer, pipe.predict)
    again = LinearShapley(pipe, column_map=found).fit(BACKGROUND)
    assert list(again.column_map_["how"]) == ["declared"] * 3 + ["proved"]


def renamed(X):
    return capped(X).add_prefix("capped ")


@pytest.mark.parametrize("key", ["scale__capped debt", 0, "capped debt"])
def test_a_column_is_declared_by_either_name_or_by_position(key):
    steps = ColumnTransformer([("scale", StandardScaler(), ["capped debt", "capped age"])])
    pipe = make_pipeline(FunctionTransformer(renamed), steps, Ridge()).fit(X, y)
    explainer = LinearShapley(pipe, column_map={key: "debt"}).fit(BACKGROUND)
    assert explainer.column_map_["how"].to_dict() == {
        "scale__capped debt": "declared",
        "scale__capped age": "tested",
    }
    assert_exact(explainer, pipe.predict)


@pytest.mark.parametrize(
    ("function", "column_map", "message"),
    [
        (capped, {"debt": "age"}, "column_map declares"),
        (capped, dict(zip(X.columns, X.columns[::-1], strict=True)), "column_map declares"),
        (with_ratio, {**{name: name for name in X}, "ratio": "debt"}, "column_map declares"),
        (with_ratio, {"ratio": ["debt", "income"]}, "mixed_columns='keep'"),
        (np.log, {"debt": "age"}, "proved to come from 'debt'"),
        (capped, {"dept": "debt"}, "'dept', which the model's steps do not make"),
        (capped, {"debt": "dept"}, "'dept', which X does not have"),
        (capped, ["debt"], "must be a dict"),
    ],
)
def test_a_wrong_map_is_refused(function, column_map, message):
    with pytest.raises(ValueError, match=message):
        LinearShapley(
            trained(LinearShapley, function), column_map=column_map, mixed_columns="raise"
        ).fit(BACKGROUND)


def with_flag(X):
    return capped(X).assign(large=np.asarray(X["limit"]) > BACKGROUND["limit"].max())


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_that_first_changes_in_explain_finds_its_player(kind):
    pipe = trained(kind, with_flag, target=y + 9 * with_flag(X)["large"])
    rows = ROWS.assign(limit=[2.0, 40.0, 3.0])
    explainer = kind(pipe).fit(BACKGROUND)
    before = pickle.dumps(explainer)
    assert_exact(explainer, pipe.predict, rows)
    assert explainer.column_map_.loc["large", "inputs"] == ()
    assert pickle.dumps(explainer) == before
    for column_map in (explainer.column_map_, explainer.column_map_["inputs"].to_dict()):
        assert_exact(kind(pipe, column_map=column_map).fit(BACKGROUND), pipe.predict, rows[1:2])


def test_path_dependent_values_through_a_tested_step():
    pipe = trained(InterventionalTreeShapley, with_flag, target=y + 9 * with_flag(X)["large"])
    bare = PathDependentTreeShapley(pipe[-1], feature_groups={"limit": ["limit", "large"]})
    expected = bare.fit(with_flag(X)).transform(with_flag(ROWS))
    assert_allclose(PathDependentTreeShapley(pipe).fit(X).transform(ROWS), expected, atol=1e-12)
    with pytest.raises(UnsupportedModelError, match="'large', which never changed"):
        PathDependentTreeShapley(pipe).fit(BACKGROUND)
    declared = PathDependentTreeShapley(pipe, column_map={"large": "limit"}).fit(BACKGROUND)
    assert_allclose(declared.transform(ROWS), expected, atol=1e-12)


def codes_and_rule(rule, seed):
    """A model of a rule alone. Columns 0 to 2 are noise, and 3 to 5 are even codes."""
    rng = np.random.default_rng(seed)
    data = np.c_[rng.normal(size=(3300, 3)), 2 * rng.integers(100, size=(3300, 3))]

    def add_flag(X):
        return np.c_[np.asarray(X), rule(np.asarray(X))]

    train = np.r_[
        data[:50], np.c_[data[:8, :3], np.where(np.indices([2] * 3).reshape(3, 8).T, 77, 2)]
    ]
    pipe = make_pipeline(FunctionTransformer(add_flag), LinearRegression())
    return pipe.fit(train, 1 + 50.0 * rule(train)), data[:300], data[300:]


def assert_shared_exactly(pipe, background, rows, row):
    found = LinearShapley(pipe, mixed_columns="share").fit(background).explain(rows).values[row]
    expected = marginal_shapley(pipe.predict, rows[[row]], background)[0]
    assert np.abs(expected).max() > 0.01
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("inputs", [[3, 4], [3, 5], [4, 5], [3, 4, 5]])
def test_a_rule_that_fires_in_one_explained_row_is_credited_to_its_inputs(inputs):
    pipe, background, rows = codes_and_rule(lambda X: (X[:, inputs] == 77).all(axis=1), 0)
    rows[1234, inputs] = 77
    assert_shared_exactly(pipe, background, rows, 1234)


@pytest.mark.parametrize(("ours", "theirs"), [(3, 4), (5, 3)])
@pytest.mark.parametrize("n_rows", [1, 3000])
def test_a_rule_that_fires_in_mixed_rows_alone_is_found(ours, theirs, n_rows):
    pipe, background, rows = codes_and_rule(lambda X: (X[:, [ours, theirs]] == 77).all(axis=1), 1)
    background, rows = np.r_[background, rows[-900:]], rows[:n_rows]
    rows[n_rows // 2, ours] = background[123, theirs] = 77
    assert_shared_exactly(pipe, background, rows, n_rows // 2)


def test_a_rare_exception_to_a_rare_rule_is_found():
    pipe, background, rows = codes_and_rule(lambda X: (X[:, 3] == 77) & (X[:, 4] != 77), 2)
    background[5, 3] = rows[1234, 4] = 77
    assert_shared_exactly(pipe, background, rows, 1234)


def test_a_map_without_an_input_is_checked_on_the_whole_background():
    pipe, background, rows = codes_and_rule(lambda X: X[:, 4] == 77, 3)
    earlier = LinearShapley(pipe).fit(background).column_map_
    background[7, 4] = 77
    explainer = LinearShapley(pipe, column_map=earlier).fit(background)
    assert_exact(explainer, pipe.predict, rows[:1], background)


def test_a_large_offset_or_code_hides_nothing():
    times = X.assign(age=1.7e9 + X["age"])
    pipe = trained(LinearShapley, np.asarray, times)
    assert_exact(LinearShapley(pipe).fit(times[:12]), pipe.predict, times[100:103], times[:12])
    coded = X.assign(debt=X["debt"].mask(X.index == 3, 1e15))
    pipe = trained(LinearShapley, lambda X: X.assign(debt=X["debt"] + X["age"]))
    with pytest.raises(UnsupportedModelError, match="mixes the columns 'debt', 'age'"):
        LinearShapley(pipe, mixed_columns="raise").fit(coded[:12])


def test_the_work_of_confirming():
    sizes = []

    def counted(X):
        sizes.append(len(X))
        return capped(X)

    def work(rows, **options):
        explainer = LinearShapley(pipe, **options).fit(X)
        sizes.clear()
        explainer.explain(rows)
        return len(sizes), sum(sizes)

    pipe, many = trained(LinearShapley, counted), X.sample(20_000, replace=True, random_state=0)
    n_calls, n_rows = work(ROWS[:1])
    assert n_calls == 2 and 200 * (2**4 - 2) <= n_rows < 4500  # every hybrid
    n_calls, n_rows = work(ROWS[:1], column_map={name: name for name in X})
    assert n_calls == 2 and n_rows < 50
    n_calls, n_rows = work(many)
    assert n_calls <= 12 and n_rows < 7 * len(many)
    assert work(X[:20], probe_budget=60_000)[1] > 20 * 200 * 14 > work(X[:20])[1]
    with pytest.raises(ValueError, match="probe_budget"):
        work(ROWS, probe_budget=0)


def test_proved_steps_run_once(monkeypatch):
    pipe = make_pipeline(StandardScaler(), Ridge()).fit(X, y)
    explainer, transform, sizes = LinearShapley(pipe).fit(X), StandardScaler.transform, []
    monkeypatch.setattr(
        StandardScaler, "transform", lambda self, X: sizes.append(len(X)) or transform(self, X)
    )
    explainer.explain(ROWS)
    assert sizes == [3]


def test_made_up_rows_cause_no_warnings(recwarn):
    def wary(X):
        if np.isnan(np.asarray(X)).any():
            warnings.warn("a gap", stacklevel=1)
        return capped(X)

    LinearShapley(trained(LinearShapley, wary)).fit(X).explain(ROWS)
    assert not recwarn


def behind_bare_except(X):
    try:
        return X.assign(debt=X["debt"].fillna(X["age"]))
    except:  # noqa: E722
        return X


def for_frames_only(X):
    return X.assign(debt=X["debt"].fillna(X["age"])) if type(X) is pd.DataFrame else X


@pytest.mark.parametrize("function", [behind_bare_except, for_frames_only])
def test_code_that_could_evade_the_proof_is_tested(function):
    with pytest.raises(UnsupportedModelError, match="mixes the columns 'debt', 'age'"):
        explainer = LinearShapley(trained(LinearShapley, function), mixed_columns="raise")
        explainer.fit(BACKGROUND).explain(ROWS.assign(debt=np.nan))


CITIES = pd.DataFrame({"city": ["a", "b", "c"] * 20, "x": np.arange(60.0)})


@pytest.mark.parametrize("kind", [*KINDS, ExactShapley, KernelShapley])
@pytest.mark.parametrize(
    "encode",
    [
        lambda part: part["city"].astype("category").cat.codes.to_frame(),
        lambda part: pd.factorize(part["city"], sort=True)[0][:, None],
        lambda part: pd.get_dummies(part["city"], drop_first=True, dtype=float).reindex(
            columns=["b", "c"], fill_value=0.0
        ),
    ],
)
def test_a_step_that_encodes_each_batch_anew_is_refused(kind, encode):
    steps = make_column_transformer((FunctionTransformer(encode), ["city"]), ("passthrough", ["x"]))
    pipe = make_pipeline(steps, last_step(kind)).fit(CITIES, [0, 10, 20] * 20)
    with pytest.raises(UnsupportedModelError, match="batch"):
        kind(pipe).fit(CITIES)


@pytest.mark.parametrize("n_rows", [1, 3])
def test_a_called_model_is_tried_alone_on_a_gap_that_the_background_lacks(n_rows):
    def predict(X):
        return X.fillna(X.median()).fillna(0).sum(axis=1)

    explainer = ExactShapley(predict).fit(BACKGROUND)
    assert_exact(explainer, predict)
    with pytest.raises(UnsupportedModelError, match="batch"):
        explainer.explain(ROWS.assign(debt=[np.nan, 1, 2])[:n_rows])


def outliers_to_median(X):
    return X.assign(debt=X["debt"].mask(X["debt"] > 50, X["debt"].median()))


def outliers_to_median_unseen(X):
    cells = np.asarray(X)
    return np.where(cells > 50, np.median(cells, axis=0), cells)


@pytest.mark.parametrize("kind", [LinearShapley, AutoShapley, KernelShapley])
@pytest.mark.parametrize("function", [outliers_to_median, outliers_to_median_unseen])
@pytest.mark.parametrize("place", [3, 150])
def test_a_batch_effect_on_extreme_rows_alone_is_refused(kind, function, place):
    data = X.assign(debt=X["debt"].mask(X.index == place, 99.0))
    with pytest.raises(UnsupportedModelError, match="batch"):
        kind(trained(LinearShapley, function)).fit(data[:100]).explain(data[100:])


def test_auto_does_not_call_a_model_with_a_proven_batch_effect():
    pipe = trained(LinearShapley, outliers_to_median)
    for model in pipe, VotingRegressor([("only", pipe)]).fit(X, y):
        with pytest.raises(UnsupportedModelError, match="uses median across rows"):
            AutoShapley(model).fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("step", [PCA(), IterativeImputer(), FunctionTransformer(np.diff)])
def test_rounding_is_no_batch_effect(step, dtype):
    data = (np.c_[X, X["debt"] + X["age"]] * [1e4, 1, 1, 1e-2, 1]).astype(dtype)
    if isinstance(step, IterativeImputer):
        data[::3, 1], data[::7, 3] = np.nan, np.nan
    with warnings.catch_warnings(action="ignore"):
        pipe = make_pipeline(step, last_step(InterventionalTreeShapley)).fit(data, y)
    explainer = InterventionalTreeShapley(pipe, mixed_columns="share").fit(data[:100])
    assert_allclose(explainer.explain(data[100:120]).predictions, pipe.predict(data[100:120]))


def test_weak_inputs_that_add_up_are_no_batch_effect():
    wide = np.random.default_rng(0).random((100, 40))
    pipe = trained(
        LinearShapley, lambda X: X + 4e-7 * np.asarray(X).sum(axis=1)[:, None], wide, y[:100]
    )
    with pytest.raises(UnsupportedModelError, match="mixes the columns"):
        LinearShapley(pipe, mixed_columns="raise").fit(wide)


def test_a_called_model_with_noise_gets_a_warning():
    noise = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="from call to call"):
        ExactShapley(lambda X: X["age"] + noise.normal(size=len(X))).fit(BACKGROUND)


def test_a_tested_step_with_sparse_output():
    def dummies(X):
        return encoder.transform(np.nan_to_num(np.asarray(X)).astype(int))

    encoder = OneHotEncoder(handle_unknown="ignore").fit(X.to_numpy().astype(int))
    pipe = trained(LinearShapley, dummies)
    assert_exact(LinearShapley(pipe).fit(BACKGROUND), pipe.predict)
