"""Steps that make one column from several: refused, kept or shared."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, PolynomialFeatures

from skshapley import (
    AutoShapley,
    InterventionalTreeShapley,
    LinearShapley,
    PathDependentTreeShapley,
    UnsupportedModelError,
)
from skshapley.utils.persistence import VERSION_KEY
from tests.column_map.cases import (
    BACKGROUND,
    KINDS,
    ROWS,
    X,
    assert_exact,
    last_step,
    trained,
    with_ratio,
    y,
)
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables


@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_column_is_a_feature_like_the_others(kind):
    pipe = trained(kind, with_ratio)
    explainer = kind(pipe, mixed_columns="keep").fit(BACKGROUND)
    expected = marginal_shapley(pipe[-1].predict, with_ratio(ROWS), with_ratio(BACKGROUND))
    found = pickle.loads(pickle.dumps(explainer)).explain(ROWS)
    assert_allclose(found.values, expected, atol=1e-9)
    assert found.feature_names == [*X.columns, "ratio"]
    pd.testing.assert_frame_equal(found.data, with_ratio(ROWS))
    assert explainer.explain(ROWS[:0]).values.shape == (0, 5)
    assert explainer.column_map_.loc["ratio", "inputs"] == ("income", "debt")

    frame = explainer.set_output(transform="pandas").transform(ROWS)
    assert list(frame.columns) == found.feature_names
    own = np.abs(explainer.explain(BACKGROUND).values).mean(axis=0)
    assert_allclose(explainer.feature_importances_, own[:4] + own[4] * np.array([1, 1, 0, 0]))


@pytest.mark.parametrize("kind", KINDS)
def test_interactions_of_a_kept_column(kind):
    pipe = trained(kind, with_ratio)
    found = AutoShapley(pipe, mixed_columns="keep").fit(BACKGROUND).explain_interactions(ROWS)
    tables = marginal_tables(pipe[-1].predict, with_ratio(ROWS), with_ratio(BACKGROUND))
    assert_allclose(found.values, [interactions_of_table(t) for t in tables], atol=1e-9)


def test_path_dependent_values_of_a_kept_column():
    pipe = trained(InterventionalTreeShapley, with_ratio)
    found = PathDependentTreeShapley(pipe, mixed_columns="keep").fit(X).transform(ROWS)
    bare = PathDependentTreeShapley(pipe[-1]).fit(with_ratio(X))
    assert_allclose(found, bare.transform(with_ratio(ROWS)), atol=1e-9)
    with pytest.raises(UnsupportedModelError, match="mixed_columns='keep'"):
        PathDependentTreeShapley(pipe, mixed_columns="share").fit(X)


def test_a_kept_column_beside_groups():
    pipe = trained(InterventionalTreeShapley, with_ratio)
    options = {"mixed_columns": "keep", "feature_groups": {"other": ["age", "limit"]}}
    found = InterventionalTreeShapley(pipe, **options).fit(BACKGROUND).explain(ROWS)
    wide, groups = (with_ratio(ROWS), with_ratio(BACKGROUND)), [[0], [1], [2, 3], [4]]
    assert found.feature_names == ["income", "debt", "other", "ratio"]
    assert_allclose(found.values, marginal_shapley(pipe[-1].predict, *wide, groups=groups))


def with_difference(X):
    return X.assign(ratio=X["debt"] - X["income"])


@pytest.mark.parametrize(
    ("second", "names"), [(with_ratio, ["ratio"]), (with_difference, ["ratio", "ratio (derived)"])]
)
def test_members_share_a_kept_column_only_if_it_is_the_same(second, names):
    members = [
        ("trees", trained(InterventionalTreeShapley, with_ratio)),
        ("line", trained(LinearShapley, second)),
    ]
    model = VotingRegressor(members).fit(X, y)
    found = AutoShapley(model, mixed_columns="keep").fit(BACKGROUND).explain(ROWS)
    assert found.feature_names[4:] == names
    expected = np.zeros(found.values.shape)
    for member, place in zip(model.estimators_, (4, 3 + len(names)), strict=True):
        wide = map(member[0].transform, (ROWS, BACKGROUND))
        expected[:, [0, 1, 2, 3, place]] += marginal_shapley(member[-1].predict, *wide) / 2
    assert_allclose(found.values, expected, atol=1e-9)


def test_a_kept_column_is_named_after_its_branch():
    ratio = FunctionTransformer(lambda part: with_ratio(part)[["ratio"]])
    steps = ColumnTransformer([("own", ratio, ["debt", "income"])], remainder="passthrough")
    explainer = LinearShapley(make_pipeline(steps, Ridge()), mixed_columns="keep").fit(X, y)
    assert explainer.explain(ROWS).feature_names[4:] == ["own__ratio"]


GAPS = X.assign(income=X["income"].mask(X.index % 5 == 0))


def fill_and_reverse(X):
    return np.asarray(fill_income(X))[:, ::-1]


def fill_income(X):
    return X.assign(income=X["income"].fillna(2 * X["limit"]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "step",
    [FunctionTransformer(fill_income), FunctionTransformer(fill_and_reverse), KNNImputer()],
)
def test_a_kept_column_that_replaces_its_input_has_its_name_and_place(kind, step):
    pipe = make_pipeline(clone(step), last_step(kind)).fit(GAPS, y)
    found = kind(pipe, mixed_columns="keep").fit(GAPS[:12]).explain(GAPS[100:103])
    assert found.feature_names == list(X.columns)
    filled = map(pipe[0].transform, (GAPS[100:103], GAPS[:12]))
    order = -1 if getattr(step, "func", None) is fill_and_reverse else 1
    assert_allclose(
        found.values[:, ::order], marginal_shapley(pipe[-1].predict, *filled), atol=1e-9
    )


@pytest.mark.parametrize("step", [FunctionTransformer(fill_income), KNNImputer()])
def test_an_explainer_stored_by_an_earlier_release_keeps_its_further_players(step):
    pipe = make_pipeline(clone(step), Ridge()).fit(GAPS, y)
    state = LinearShapley(pipe, mixed_columns="keep").fit(GAPS[:12]).__getstate__()
    stored = LinearShapley.__new__(LinearShapley)
    stored.__setstate__(state | {VERSION_KEY: 2})
    again = pickle.loads(pickle.dumps(stored))
    assert again.explain(GAPS[100:103]).feature_names[:5] == [*X.columns, "income (derived)"]


def decode_unknown(X):
    return X.assign(debt=np.where(np.asarray(X["debt"]) == 9999, X["limit"], X["debt"]))


@pytest.mark.parametrize("kind", KINDS)
def test_mixing_that_is_first_seen_in_explain(kind):
    pipe, rows = trained(kind, decode_unknown), ROWS.assign(debt=[2.0, 9999.0, 3.0])
    with pytest.raises(UnsupportedModelError, match=r"(?s)decode_unknown.*'debt', 'limit'"):
        kind(pipe, mixed_columns="raise").fit(BACKGROUND).explain(rows)
    with pytest.raises(UnsupportedModelError, match="column_map"):
        kind(pipe, mixed_columns="keep").fit(BACKGROUND).explain(rows)
    assert_exact(kind(pipe, mixed_columns="share").fit(BACKGROUND), pipe.predict, rows)
    declared = kind(pipe, mixed_columns="keep", column_map={"debt": ["debt", "limit"]})
    assert declared.fit(BACKGROUND).explain(rows).feature_names == list(X.columns)


def test_the_error_for_one_request_shows_no_cell_of_the_background():
    explainer = LinearShapley(trained(LinearShapley, decode_unknown), mixed_columns="raise")
    with pytest.raises(UnsupportedModelError, match="mixes") as error:
        explainer.fit(BACKGROUND).explain(ROWS.assign(debt=9999.0))
    assert not any(map(str.isdigit, str(error.value)))


def with_ratios(X):
    return with_ratio(X).assign(use=X["limit"] / X["debt"], both=X["age"] * X["debt"] / X["income"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("groups", [None, [[0], [1], [2, 3]]])
def test_shared_ratios_with_weights_and_groups(kind, groups):
    pipe, weights = trained(kind, with_ratios), np.arange(1.0, 13)
    named = groups and {"other": ["age", "limit"]}
    explainer = kind(pipe, mixed_columns="share", feature_groups=named)
    explainer.fit(BACKGROUND, sample_weight=weights)
    assert_exact(explainer, pipe.predict, weights=weights, groups=groups)


@pytest.mark.parametrize(
    "last", [LogisticRegression(max_iter=999), GradientBoostingClassifier(n_estimators=3)]
)
def test_shared_ratios_with_several_classes_on_both_scales(last):
    pipe = make_pipeline(FunctionTransformer(with_ratios), last).fit(X, pd.qcut(y, 3, labels=False))
    for response, predict in ("raw", pipe.decision_function), ("probability", pipe.predict_proba):
        explainer = AutoShapley(pipe, mixed_columns="share", response=response).fit(BACKGROUND)
        assert type(explainer.explainer_) in KINDS
        assert_exact(explainer, predict)


def test_sharing_in_deep_trees_against_a_large_weighted_background():
    forest = RandomForestRegressor(2, random_state=0)
    pipe = make_pipeline(FunctionTransformer(with_ratios), forest).fit(X, np.c_[y, X["age"]])
    weights = np.arange(1.0, 131)
    explainer = InterventionalTreeShapley(pipe, mixed_columns="share")
    explainer.fit(X[:130], sample_weight=weights)
    assert_exact(explainer, pipe.predict, background=X[:130], weights=weights)


def test_sharing_beside_splits_on_categories():
    data = X.assign(age=pd.qcut(X["age"], 5, labels=list("abcde")))
    boosted = HistGradientBoostingRegressor(
        max_iter=3, min_samples_leaf=5, categorical_features="from_dtype"
    )
    pipe = make_pipeline(FunctionTransformer(with_ratio), boosted).fit(data, y)
    explainer = InterventionalTreeShapley(pipe, mixed_columns="share").fit(data[:70])
    assert_exact(explainer, pipe.predict, data[100:103], data[:70])


def test_six_inputs_are_shared():
    wide = np.random.default_rng(0).random((60, 6))
    pipe = make_pipeline(Normalizer(), last_step(InterventionalTreeShapley)).fit(wide, wide[:, 0])
    explainer = InterventionalTreeShapley(pipe, mixed_columns="share").fit(wide[:9])
    assert_exact(explainer, pipe.predict, wide[9:12], wide[:9])


def test_probabilities_with_a_kept_column():
    last = GradientBoostingClassifier(n_estimators=3)
    pipe = make_pipeline(FunctionTransformer(with_ratio), last).fit(X, y > y.median())
    explainer = InterventionalTreeShapley(pipe, mixed_columns="keep", response="probability")
    expected = marginal_shapley(last.predict_proba, with_ratio(ROWS), with_ratio(BACKGROUND))
    assert_allclose(explainer.fit(BACKGROUND).transform(ROWS), expected[..., 1], atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("step", [PolynomialFeatures(), Normalizer(), KNNImputer()], ids=repr)
def test_shared_stock_steps_on_arrays(kind, step):
    data = X.to_numpy().copy()
    if isinstance(step, KNNImputer):
        data[::5, 0] = np.nan
    pipe = make_pipeline(clone(step), last_step(kind)).fit(data, y)
    explainer = kind(pipe, mixed_columns="share").fit(data[:12])
    assert_exact(explainer, pipe.predict, data[100:102], data[:12])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("container", ["sparse", "polars"])
def test_other_containers(kind, container):
    data = X.to_numpy() * (X.to_numpy() > 2)
    convert = sparse.csr_array if container == "sparse" else pytest.importorskip("polars").DataFrame
    step = PolynomialFeatures(interaction_only=True, include_bias=False)
    pipe = make_pipeline(step, last_step(kind)).fit(convert(data), y)
    background, rows = convert(data[:12]), convert(data[100:103])
    expected = marginal_shapley(lambda a: pipe.predict(convert(a)), data[100:103], data[:12])
    shared = kind(pipe, mixed_columns="share").fit(background).explain(rows)
    assert_allclose(shared.values, expected, atol=1e-6)
    kept = kind(pipe, mixed_columns="keep").fit(background).explain(rows)
    assert kept.data.shape == kept.values.shape == (3, 10)
    assert_allclose(kept.values.sum(axis=1), expected.sum(axis=1), atol=1e-6)


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="mixed_columns"):
        LinearShapley(trained(LinearShapley, with_ratio), mixed_columns="split").fit(X)
