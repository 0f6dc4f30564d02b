"""Mixed columns where exact values are not cheap, imputers, and affine steps of the user's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, VotingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skshapley import (
    AutoShapley,
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    PathDependentTreeShapley,
    UnsupportedModelError,
    explain_difference,
)
from tests.column_map.cases import (
    BACKGROUND,
    KINDS,
    ROWS,
    assert_exact,
    capped,
    last_step,
    trained,
    with_ratio,
)
from tests.column_map.cases import X as LOANS
from tests.column_map.cases import y as risk
from tests.oracles import interactions_of_table, marginal_shapley, marginal_tables

rng = np.random.default_rng(0)
X = pd.DataFrame(1 + rng.gamma(2, size=(2500, 7)), columns=list("abcdefg"))
y = X["a"] / X["b"] * X["c"] + X["d"] / X["a"] + X["e"]
GAPS = X.assign(g=X["a"] * X["c"])[:300].mask(
    (rng.random((300, 7)) < 0.05) & X.columns.isin(["a", "c"])
)
IS_COMPLETE = GAPS.notna().all(axis=1)


def with_ratios(X):
    return X.assign(first=X["a"] / X["b"], second=X["d"] / X["a"])


def boosted():
    return GradientBoostingRegressor(n_estimators=15, learning_rate=0.3, random_state=0)


RATIOS = make_pipeline(FunctionTransformer(with_ratios), boosted()).fit(X, y)


def exact(pipe, background, rows, weights=None, **options):
    return ExactShapley(pipe, **options).fit(background, sample_weight=weights).transform(rows)


def coverage(found, expected):
    errors = np.array([each.std_errors for each in found])
    gaps = np.abs([each.values - expected for each in found])
    assert_allclose(gaps[errors == 0], 0, atol=1e-6)
    return (gaps <= 1.96 * errors)[errors > 0].mean()


def test_a_large_background_is_sampled_with_intervals_that_cover():
    weights, rows = 1 + X["f"].to_numpy(), X[:5]
    expected = exact(RATIOS, X, rows, weights)
    found = [
        InterventionalTreeShapley(RATIOS, random_state=seed).fit(X, None, weights).explain(rows)
        for seed in range(6)
    ]
    assert 0.9 <= coverage(found, expected) <= 0.99
    assert np.linalg.norm(found[0].values - expected) < 0.02 * np.linalg.norm(expected)
    assert_allclose(found[0].values.sum(axis=1), expected.sum(axis=1), atol=1e-9)
    assert_allclose(found[0].predictions, RATIOS.predict(rows))
    whole = InterventionalTreeShapley(RATIOS, budget=len(X)).fit(X, None, weights).explain(rows)
    assert_allclose(whole.values, expected, atol=1e-9)
    assert not whole.std_errors.any()


def test_sampled_values_depend_on_neither_the_batch_nor_the_order_of_the_background():
    explainer = InterventionalTreeShapley(RATIOS, random_state=0).fit(X)
    found = explainer.transform(X[:6])
    assert_allclose(pickle.loads(pickle.dumps(explainer)).transform(X[3:4]), found[3:4], atol=1e-9)
    assert_allclose(clone(explainer).fit(X[::-1]).transform(X[:6]), found, atol=1e-6)


def test_several_classes_are_sampled():
    last = GradientBoostingClassifier(n_estimators=4, random_state=0)
    pipe = make_pipeline(FunctionTransformer(with_ratios), last).fit(X, pd.qcut(y, 3, labels=False))
    found = InterventionalTreeShapley(pipe, budget=200, random_state=0).fit(X[:600]).explain(X[:3])
    expected = exact(pipe, X[:600], X[:3], response="raw").reshape(found.values.shape)
    assert found.std_errors.any() and coverage([found], expected) >= 0.85


@pytest.mark.parametrize("tol", [0.02, 1e-6])
def test_tol_stops_early_or_ends_in_exact_values(tol):
    found = InterventionalTreeShapley(RATIOS, tol=tol, random_state=0).fit(X).explain(X[:4])
    assert found.std_errors.max() <= tol
    assert (found.n_evaluations.min() < 1000) == (tol == 0.02)
    assert_allclose(found.values, exact(RATIOS, X, X[:4]), atol=4 * tol)


def test_auto_passes_its_budget_on_and_names_the_faster_choice():
    auto = AutoShapley(RATIOS, budget=1200, random_state=0).fit(X)
    assert "mixed_columns='keep'" in auto.reason_
    found = auto.explain(X[:2])
    assert found.response == "raw" and (found.n_evaluations == 100).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("step", [Normalizer(), make_pipeline(PCA(3), Normalizer())], ids=repr)
def test_any_number_of_inputs_is_shared(kind, step):
    pipe = make_pipeline(clone(step), last_step(kind)).fit(X, y)
    assert_exact(kind(pipe).fit(X[:9]), pipe.predict, X[9:12], X[:9])
    found = [kind(pipe, random_state=seed).fit(X[:400]).explain(X[:3]) for seed in range(3)]
    assert coverage(found, exact(pipe, X[:400], X[:3])) >= 0.88


def with_share(X):
    return np.c_[X, X[:, 0] + 0.02 * X[:, 1:8].sum(axis=1)]


def test_a_nearby_game_lowers_the_error_of_calling_the_pipeline():
    wide = rng.normal(size=(500, 12))
    last = DecisionTreeRegressor(max_depth=7, random_state=0)
    pipe = make_pipeline(FunctionTransformer(with_share), last).fit(wide, wide.prod(axis=1) > 0)
    expected = exact(pipe, wide[:200], wide[-3:])
    ours, theirs = (
        kind(pipe, random_state=0).fit(wide[:200]).explain(wide[-3:])
        for kind in (InterventionalTreeShapley, KernelShapley)
    )
    assert ours.std_errors.any() and coverage([ours], expected) >= 0.88
    assert 2 * np.linalg.norm(ours.values - expected) < np.linalg.norm(theirs.values - expected)


def test_a_pipeline_that_is_called_gets_no_more_than_the_batch_size():
    sizes = []

    def counted(X):
        sizes.append(len(X))
        return Normalizer().fit_transform(X)

    pipe = make_pipeline(FunctionTransformer(counted), boosted()).fit(X, y)
    auto = AutoShapley(pipe, batch_size=100).fit(X[:9])
    sizes.clear()
    auto.explain(X[9:11])
    assert max(sizes) <= 100 < sum(sizes)


def test_more_features_than_can_be_searched():
    wide = rng.random((12, 2100))
    pipe = make_pipeline(Normalizer(), Ridge()).fit(wide, wide[:, 0])
    found = LinearShapley(pipe, budget=8).fit(wide[:2]).explain(wide[2:3])
    assert_allclose(found.values.sum() + found.base_values, pipe.predict(wide[2:3]))


@pytest.mark.parametrize("last", [LogisticRegression(), GradientBoostingClassifier(), GaussianNB()])
def test_any_family_and_scale_has_values_and_interactions_by_default(last):
    pipe = make_pipeline(FunctionTransformer(with_ratio), last).fit(LOANS, risk > risk.median())
    auto = AutoShapley(pipe, response="probability").fit(BACKGROUND)

    def predict(rows):
        return pipe.predict_proba(rows)[:, 1]

    assert_exact(auto, predict)
    expected = [interactions_of_table(t) for t in marginal_tables(predict, ROWS, BACKGROUND)]
    assert_allclose(auto.explain_interactions(ROWS).values, expected, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_interactions_of_shared_columns(kind):
    pipe = trained(kind, with_ratio)
    expected = [interactions_of_table(t) for t in marginal_tables(pipe.predict, ROWS, BACKGROUND)]
    found = AutoShapley(pipe).fit(BACKGROUND).explain_interactions(ROWS)
    assert_allclose(found.values, expected, atol=1e-9)


def test_a_difference_between_groups_draws_its_own_samples():
    explainer = InterventionalTreeShapley(RATIOS, budget=128, random_state=0).fit(X[:600])
    found = explain_difference(explainer, X[:8], X[8:16]).summary()
    gap = RATIOS.predict(X[:8]).mean() - RATIOS.predict(X[8:16]).mean()
    assert abs(found.iloc[:, 0].sum()) == pytest.approx(abs(gap))


IMPUTERS = [KNNImputer(), IterativeImputer(max_iter=2, tol=1e9)]


@pytest.mark.parametrize("imputer", IMPUTERS, ids=repr)
def test_an_imputer_changes_nothing_without_gaps(imputer):
    pipe = make_pipeline(clone(imputer), boosted()).fit(GAPS, y[:300])
    auto = AutoShapley(pipe, random_state=0).fit(X)
    bare = InterventionalTreeShapley(pipe[-1]).fit(X.to_numpy())
    found = auto.explain(X[:5])
    assert_allclose(found.values, bare.transform(X[:5].to_numpy()), atol=1e-12)
    assert not found.std_errors.any() and not found.n_evaluations.any()

    rows = pd.concat([X[:1], GAPS[~IS_COMPLETE][:1]])
    for explain in auto.explain, auto.explain_interactions:
        both = explain(rows)
        assert_allclose(both.values[0], explain(rows[:1]).values[0], atol=1e-12)
        assert not both.std_errors[0].any() and both.std_errors[1].any()
    assert auto.score(rows) < 0 == auto.score(rows[:1])
    with pytest.raises(UnsupportedModelError, match="mixed_columns='keep'"):
        PathDependentTreeShapley(pipe, mixed_columns="share").fit(X)


@pytest.mark.parametrize("kind", KINDS)
def test_with_gaps_only_incomplete_pairs_are_sampled(kind):
    pipe = make_pipeline(clone(IMPUTERS[1]), last_step(kind)).fit(GAPS, y[:300])
    rows = pd.concat([GAPS[IS_COMPLETE][:3], GAPS[~IS_COMPLETE][:3]])
    found = [kind(pipe, random_state=s).fit(GAPS).explain(rows) for s in range(5)]
    expected = exact(pipe, GAPS, rows)
    assert coverage(found, expected) >= 0.88
    assert_allclose(found[0].values.sum(axis=1), expected.sum(axis=1), atol=1e-9)
    assert_allclose(found[0].predictions, pipe.predict(rows))
    assert found[0].n_evaluations[:3].max() < found[0].n_evaluations[3:].min()


def log_of_difference(X):
    with np.errstate(invalid="ignore"):
        return X.assign(spare=np.log(X["limit"] - X["debt"]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler(), KNNImputer(add_indicator=True)],
        [KNNImputer().set_output(transform="pandas"), FunctionTransformer(with_ratio)],
        [FunctionTransformer(lambda X: X.fillna(-1)), KNNImputer(missing_values=-1)],
        [FunctionTransformer(lambda X: X.assign(empty=np.nan * X["age"])), KNNImputer()],
        [FunctionTransformer(log_of_difference), KNNImputer()],
        [KNNImputer(), KNNImputer(), PCA(3)],
        [
            make_column_transformer(
                (KNNImputer(), ["income", "debt", "age"]), (FunctionTransformer(capped), ["limit"])
            )
        ],
    ],
)
def test_imputers_among_other_steps(kind, steps):
    data = LOANS.assign(debt=LOANS["debt"].mask(LOANS.index % 5 == 0), limit=LOANS["debt"] + 0.1)
    pipe = make_pipeline(*map(clone, steps), last_step(kind)).fit(data, risk)
    assert_exact(kind(pipe).fit(data[:12]), pipe.predict, data[100:103], data[:12])


def test_members_with_their_own_imputers():
    data = LOANS.assign(debt=LOANS["debt"].mask(LOANS.index % 5 == 0))
    members = [(str(n), make_pipeline(KNNImputer(n_neighbors=n), boosted())) for n in (2, 5)]
    model = VotingRegressor(members).fit(data, risk)
    assert_exact(AutoShapley(model).fit(data[:12]), model.predict, data[100:103], data[:12])


SPECTRA = rng.normal(size=(60, 100)).cumsum(axis=1)
SMOOTHING = {"window_length": 7, "polyorder": 2, "deriv": 1}


@pytest.mark.parametrize(
    "step",
    [
        FunctionTransformer(savgol_filter, kw_args=SMOOTHING),
        FunctionTransformer(np.diff),
        FunctionTransformer(lambda X: 3 + X - X.mean(axis=1, keepdims=True)),
    ],
)
def test_an_affine_step_of_the_users_own_is_folded(step):
    pipe = make_pipeline(step, StandardScaler(), PLSRegression(3))
    pipe.fit(SPECTRA, SPECTRA[:, 20] - SPECTRA[:, 10])
    slopes = pipe.predict(np.eye(100)) - pipe.predict(np.zeros((1, 100)))
    found = AutoShapley(pipe).fit(SPECTRA).explain(SPECTRA[:3])
    assert_allclose(found.values, slopes * (SPECTRA[:3] - SPECTRA.mean(axis=0)), atol=1e-9)
    assert_array_equal(found.std_errors, 0)


@pytest.mark.parametrize("spoil", [np.abs, np.nan_to_num, lambda a: np.minimum(a, 50)])
def test_a_step_that_is_affine_on_the_background_alone_is_not_folded(spoil):
    pipe = trained(LinearShapley, lambda X: spoil(np.asarray(X)).cumsum(axis=1))
    rows = ROWS.assign(debt=[-3, 99, np.nan if spoil is np.nan_to_num else 1])
    assert_exact(LinearShapley(pipe).fit(BACKGROUND), pipe.predict, rows)


def test_a_folded_step_is_checked_on_the_rows_to_explain():
    pipe = trained(LinearShapley, lambda X: np.where(X == 999, 0, X).cumsum(axis=1))
    with pytest.raises(UnsupportedModelError, match="does not match"):
        LinearShapley(pipe).fit(BACKGROUND).explain(ROWS.assign(debt=999.0))


@pytest.mark.parametrize("options", [{}, {"feature_groups": {"both": [0, 1]}}])
def test_a_pipeline_that_ends_in_an_explainer_names_its_inputs(options):
    pipe = make_pipeline(KNNImputer(), StandardScaler(), AutoShapley(Ridge(), **options))
    expected = ["both", "age", "limit"] if options else list(LOANS.columns)
    assert list(pipe.fit(LOANS, risk).get_feature_names_out()) == expected
    frame = pipe.set_output(transform="pandas").fit(LOANS, risk).transform(ROWS)
    assert list(frame.columns) == expected
    assert_allclose(
        frame,
        marginal_shapley(
            pipe[-1].estimator_.predict,
            *map(pipe[:-1].transform, (ROWS, LOANS)),
            groups=[[0, 1], [2], [3]] if options else None,
        ),
        atol=1e-9,
    )
