"""Weighted importances, and their intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skshapley import ExactShapley, Explanation

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 3)), columns=["weak", "strong", "unused"])
X.index = X.index[::-1] + 100
EXPLAINER = ExactShapley(lambda rows: rows.weak + 5 * rows.strong).fit(X)
EXPLAINED = EXPLAINER.explain(X)


def of_values(values, std_error=0.0):
    n, d = values.shape
    return Explanation(
        values=values,
        base_values=np.zeros(n),
        predictions=values.sum(axis=1),
        std_errors=np.full((n, d), std_error),
        data=values,
        feature_names=[str(j) for j in range(d)],
        output_names=None,
        response="raw",
        n_evaluations=np.zeros(n),
    )


def test_a_summary_ranks_the_importances_with_their_standard_errors():
    table = EXPLAINED.summary()
    assert list(table) == ["importance", "std_error", "low", "high"]
    assert list(table.index) == ["strong", "weak", "unused"]
    assert_allclose(table.importance[X.columns], EXPLAINED.importance())
    assert_allclose(table.std_error[X.columns], stats.sem(np.abs(EXPLAINED.values)), atol=1e-12)
    assert_allclose(table.loc["unused"], 0, atol=1e-12)


def test_weights_act_as_repeated_rows_but_add_no_evidence():
    weights = pd.Series(np.arange(30) % 4, X.index)
    repeated, shuffled = EXPLAINED[np.repeat(np.arange(30), weights)], weights.sort_index()
    assert_allclose(EXPLAINED.importance(sample_weight=shuffled), repeated.importance())
    assert_allclose(
        EXPLAINED.importance(X.weak > 0, sample_weight=shuffled),
        repeated.importance(repeated.data.weak.to_numpy() > 0),
    )
    table = EXPLAINED.summary(sample_weight=shuffled)
    assert_allclose(table, EXPLAINED.summary(weights.to_numpy() / 1000), atol=1e-12)
    assert_allclose(table.importance, repeated.summary().importance)
    assert (table.std_error > repeated.summary().std_error)[:2].all()
    with pytest.raises(ValueError, match="negative"):
        EXPLAINED.summary(-weights)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_too_few_rows_have_no_interval(n_rows):
    assert EXPLAINED[:n_rows].summary()[["std_error", "low", "high"]].isna().all(axis=None)


def test_interactions_are_summed_first():
    assert_allclose(EXPLAINER.explain_interactions(X).summary(), EXPLAINED.summary(), atol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [40, 1000])
@pytest.mark.parametrize(
    "law, truth",
    [
        (stats.norm(), np.sqrt(2 / np.pi)),
        (stats.lognorm(1), np.exp(0.5)),
        (stats.bernoulli(0.1), 0.1),
    ],
)
def test_intervals_cover(law, truth, n_rows, weighted):
    draw = np.random.default_rng(0)
    weights = draw.exponential(size=n_rows) if weighted else None
    table = of_values(1.0 * law.rvs((n_rows, 1000), random_state=draw)).summary(weights)
    assert 0.9 <= np.mean((table.low <= truth) & (truth <= table.high)) < 0.995


def test_noise_that_all_rows_share_does_not_average_out():
    draw = np.random.default_rng(0)
    values = draw.normal(size=500) + np.zeros((1000, 1))
    assert 0.92 < np.mean(of_values(values, std_error=1.0).summary().low == 0) < 0.98
