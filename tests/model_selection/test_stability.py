import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.stats import spearmanr
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold

from skshapley import LinearShapley, PermutationShapley, attribution_stability
from skshapley.model_selection import agreement, stability
from skshapley.model_selection.resampling import resample, training_variance
from skshapley.model_selection.sample import Sample, Split
from skshapley.tables import as_table

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(90, 5)), columns=["$a$", "<b>b</b>", "c", "d", "e"])
y = X @ [3, 1, 0.9, 0.1, 0] + 2 * rng.normal(size=90)
X, y, X_eval = X[:60], y[:60], X[60:]
EXPLAINER = LinearShapley(Ridge())


@pytest.mark.parametrize("sign", [None, "positive"])
def test_every_figure_matches_a_direct_computation(sign):
    result = attribution_stability(EXPLAINER, X, y, cv=4, X_eval=X_eval, top_k=2, sign=sign)
    values = np.array(
        [
            Ridge().fit(X.iloc[train], y.iloc[train]).coef_ * (X_eval - X.iloc[train].mean())
            for train, _ in KFold(4).split(X)
        ]
    )
    importances, pairs = np.abs(values).mean(axis=1), list(combinations(range(4), 2))
    ranks = 1 + np.argsort(np.argsort(-importances))
    expected = {
        "importance": importances.mean(axis=0),
        "importance_std": importances.std(axis=0, ddof=1),
        "rank_min": ranks.min(axis=0),
        "rank_max": ranks.max(axis=0),
        "top_k_frequency": (ranks <= 2).mean(axis=0),
        "sign_agreement": (0.5 + np.abs(np.sign(values).mean(axis=0)) / 2).mean(axis=0),
        "value_std": np.sqrt(values.var(axis=0, ddof=1).mean(axis=0)),
        "sampling_error": 0,
    }
    assert_allclose(
        result.summary().loc[X.columns].drop(columns=["low", "high"]), pd.DataFrame(expected)
    )
    assert result.summary()["importance"].is_monotonic_decreasing
    correlations = [spearmanr(importances[a], importances[b])[0] for a, b in pairs]
    assert_allclose(result.rank_correlation, np.mean(correlations))

    reasons = [part.top(2, sign) for part in result.explanations]
    sets = [[set(top["feature"][top["row"] == row]) for row in X_eval.index] for top in reasons]
    same = np.mean([np.equal(sets[a], sets[b]) for a, b in pairs], axis=0)
    assert_allclose(result.row_agreement["identical"], same)
    assert result.row_agreement.index.equals(X_eval.index)
    assert 0 < result.top_k_changed < 1
    assert_allclose(result.top_k_changed, 1 - same.mean())


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_row_agreement_counts_only_splits_that_explained_the_row(seed, k):
    draw = np.random.default_rng(seed)
    present = draw.random((4, 6)) < 0.6
    values = draw.normal(size=(4, 6, 1, 4)) * present[..., None, None]
    overlap, _ = agreement.row_agreement(values, present, k, None)
    for row in range(6):
        tops = [set(np.argsort(-np.abs(own[0]))[:k]) for own in values[present[:, row], row]]
        shares = [len(a & b) / len(a) for a, b in combinations(tops, 2)]
        assert_allclose(overlap[row], np.mean(shares) if shares else np.nan)


def test_without_eval_rows_each_split_explains_what_it_held_out():
    once = attribution_stability(EXPLAINER, X, y, cv=3)
    assert [list(part.index) for part in once.explanations] == np.arange(60).reshape(3, 20).tolist()
    assert np.isnan(once.top_k_changed)
    assert "Pass X_eval" in repr(once)
    for options in ({"cv": RepeatedKFold(n_splits=3, n_repeats=2)}, {"cv": 3, "n_repeats": 2}):
        repeated = attribution_stability(EXPLAINER, X, y, **options)
        assert_array_equal(repeated.row_agreement["n_splits"], 2)
        assert repeated.summary().notna().all(axis=None)


def test_bootstrap_draws_whole_groups_or_keeps_class_sizes():
    labels, groups = np.arange(60) < 3, np.arange(60) // 4
    explainer = LinearShapley(LogisticRegression())
    for train, test in resample(explainer, Sample(as_table(X), labels), "bootstrap", {}, 5, 0):
        assert (len(train), labels[train].sum()) == (60, 3)
        assert set(test) == set(range(60)) - set(train)
    sample = Sample(as_table(X), labels, groups=groups)
    for train, test in resample(explainer, sample, "bootstrap", {}, 5, 0):
        assert len(test)
        assert not set(groups[train]) & set(groups[test])


def test_bootstrap_spread_is_the_standard_error_of_the_background_mean():
    model = Ridge().fit(X, y)
    options = {"cv": "bootstrap", "n_repeats": 60, "X_eval": X_eval, "random_state": 0}
    result = attribution_stability(LinearShapley(model), X, n_jobs=2, **options)
    assert_allclose(result.value_std, np.abs(model.coef_) * X.std() / np.sqrt(60), rtol=0.25)


def test_a_trained_model_says_that_only_the_background_varies():
    with pytest.warns(UserWarning, match="only the background varies"):
        result = attribution_stability(LinearShapley(Ridge().fit(X, y)), X, y, X_eval=X_eval)
    result = pickle.loads(pickle.dumps(result))
    assert not result.retrained
    assert "only the background" in repr(result)
    assert "only the background" in result.summary().attrs["varied"]
    assert "<b>b" not in result._repr_html_()


def test_sampling_error_stands_beside_the_spread():
    def curved(rows):
        return np.tanh(rows.sum(axis=1))

    explainer = PermutationShapley(curved, budget=100, random_state=0)
    result = attribution_stability(explainer, X.to_numpy(), cv=2, X_eval=X_eval.to_numpy())
    errors = np.array([part.std_errors for part in result.explanations])
    assert errors.any()
    assert_allclose(result.sampling_error, np.sqrt((errors**2).mean(axis=(0, 1))))


def test_several_classes_groups_and_weights():
    rows, labels = load_iris(return_X_y=True)
    explainer = LinearShapley(LogisticRegression(C=0.01), feature_groups={"petal": [2, 3]})
    weights = np.arange(150) % 3
    result = attribution_stability(explainer, rows, labels, cv=2, params={"sample_weight": weights})
    assert list(result.importances) == ["x0", "x1", "petal"]
    held_out = np.arange(150) % 50 < 25
    first = np.abs(result.explanations[0].values).mean(axis=2)
    assert_allclose(result.importances.iloc[0], np.average(first, 0, weights[held_out]))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cv": "jackknife"}, "'bootstrap'"),
        ({"cv": KFold(), "n_repeats": 2}, "RepeatedKFold"),
        ({"cv": [(np.arange(30), np.arange(30, 60))]}, "at least two"),
        ({"X_eval": X_eval.drop(columns="c")}, "- c"),
        ({"top_k": 0}, "top_k"),
    ],
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        attribution_stability(EXPLAINER, X, y, **options)


def test_too_many_values_are_refused(monkeypatch):
    monkeypatch.setattr(stability, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="smaller X_eval"):
        attribution_stability(EXPLAINER, X, y)


def test_plots_show_the_figures_and_keep_names_as_text():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    left, right = figure.subplots(1, 2)
    result = attribution_stability(EXPLAINER, X, y, X_eval=X_eval, top_k=2)
    assert result.plot(ax=left, max_features=3) is left
    assert_allclose([bar.get_width() for bar in left.patches], result.summary()["importance"][:3])
    assert left.get_yticklabels()[0].get_text() == r"\$a\$"
    whiskers = np.array(left.containers[-1].lines[2][0].get_segments())[..., 0]
    assert_allclose(whiskers, result.summary()[["low", "high"]][:3])
    assert "prediction" in left.get_xlabel()
    heights = [bar.get_height() for bar in result.plot_rows(ax=right).patches]
    assert_allclose(heights[-1], (result.row_agreement["identical"] == 1).mean())
    figure.draw_without_rendering()


def test_the_consensus_explains_the_mean_of_the_models():
    consensus = attribution_stability(EXPLAINER, X, y, cv=4, X_eval=X_eval).consensus()
    folds = [(X.iloc[train], y.iloc[train]) for train, _ in KFold(4).split(X)]
    values = [Ridge().fit(*fold).coef_ * (X_eval - fold[0].mean()) for fold in folds]
    assert_allclose(consensus.values, np.mean(values, axis=0))
    assert_allclose(consensus.std_errors, np.std(values, axis=0, ddof=1))
    mean = np.mean([Ridge().fit(*fold).predict(X_eval) for fold in folds], axis=0)
    assert_allclose(consensus.predictions, mean)
    assert_allclose(consensus.base_values + consensus.values.sum(axis=1), mean)
    assert consensus.index.equals(X_eval.index)
    with pytest.raises(ValueError, match="X_eval"):
        attribution_stability(EXPLAINER, X, y, cv=2, n_repeats=2).consensus()


@pytest.mark.parametrize("n_folds", [2, 5])
def test_the_variance_from_folds_is_the_jackknifes(n_folds):
    data = np.random.default_rng(0).normal(size=(40, 1))
    splits = [Split(*pair) for pair in KFold(n_folds).split(data)]
    means = np.array([data[split.train].mean(axis=0) for split in splits])
    of_folds = [data[split.test].mean() for split in splits]
    margin = stats.t.ppf(0.975, n_folds - 1) * stats.sem(of_folds)
    assert_allclose(1.96 * np.sqrt(training_variance(means, splits, 40)), margin)


@pytest.mark.parametrize("options", [{"cv": 5}, {"cv": "bootstrap", "n_repeats": 8}])
@pytest.mark.parametrize("n_rows", [40, 1000])
def test_intervals_cover_the_true_importances_and_are_not_much_wider(n_rows, options):
    slopes, covered, widths = np.array([2, 1, 0.5, 0.2, 0, 0]), [], []
    for seed in range(10):
        draw = np.random.default_rng(seed)
        rows = draw.normal(size=(n_rows, 6))
        target = rows @ slopes + draw.normal(size=n_rows)
        study = attribution_stability(
            LinearShapley(Ridge(1e-6)), rows, target, random_state=0, **options
        )
        table, truth = study.summary().sort_index(), slopes * np.sqrt(2 / np.pi)
        covered.append((table.low <= truth) & (truth <= table.high))
        widths.append(table.high - table.low)
    assert np.mean(covered) >= 0.9
    ideal = 2 * 1.96 * np.sqrt((2 / np.pi + slopes**2 * (1 - 2 / np.pi)) / n_rows)
    assert (np.mean(widths, axis=0) < 2 * ideal).all()
