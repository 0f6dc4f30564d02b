"""LinearShapley with Gaussian removal, against the conditional means of every coalition."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.compose import make_column_transformer
from sklearn.covariance import LedoitWolf
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

from skshapley import ExactShapley, LinearShapley
from skshapley.models.unsupported import UnsupportedModelError
from skshapley.removal.gaussian import Gaussian
from tests.linear.test_linear import SCORE, X, linear_model
from tests.oracles import brute_force_shapley


def conditional_shapley(coef, covariance, deviations, groups=None):
    """Values (n, players, ...) from the pseudo-inverse of each coalition's correlations."""
    d = len(covariance)
    groups = groups or [[j] for j in range(d)]
    spread = np.sqrt(np.diag(covariance))
    spread = np.where(spread > 0, spread, 1)
    correlation, z = covariance / spread / spread[:, None], deviations / spread

    def worth(coalition):
        S = [j for player in np.flatnonzero(coalition) for j in groups[player]]
        inverse = np.linalg.pinv(correlation[np.ix_(S, S)], 1e-11) if S else np.zeros((0, 0))
        filled = z[:, S] @ inverse @ correlation[S]
        filled[:, S] = z[:, S]
        return (filled * spread) @ np.transpose(coef)

    return brute_force_shapley(lambda masks: list(map(worth, masks)), len(groups)).swapaxes(0, 1)


def fitted(coef, covariance, **params):
    d = len(covariance)
    removal = Gaussian(mean=np.zeros(d), covariance=covariance)
    return LinearShapley(linear_model(coef), removal=removal, **params).fit(np.eye(d))


def random_covariance(rng, d, rank):
    factor = rng.normal(size=(d, rank))
    return factor @ factor.T


def blocks(n_blocks, rank, size=5):
    """A wide game whose exact values follow from its independent blocks."""
    rng = np.random.default_rng(0)
    parts = [random_covariance(rng, size, rank) for _ in range(n_blocks)]
    coefs = rng.normal(size=(n_blocks, size))
    rows = [rng.multivariate_normal(np.zeros(size), part, 40) for part in parts]
    truth = np.hstack(list(map(conditional_shapley, coefs, parts, rows)))
    return coefs.ravel(), block_diag(*parts), np.hstack(rows), truth


@pytest.mark.parametrize(
    "coef, rho, conditional",
    [
        ([1, 2, 3], 0, [1, 2, 3]),
        ([1, 2, 3], 0.99, [1, 2.495, 2.505]),
        ([1, 2, 0], 0, [1, 2, 0]),
        ([1, 2, 0], 0.99, [1, 1.01, 0.99]),
    ],
)
def test_published_table(coef, rho, conditional):
    explainer = fitted(coef, np.array([[1, 0, 0], [0, 1, rho], [0, rho, 1]]))
    assert_allclose(explainer.transform([[1, 1, 1]]), [conditional], atol=1e-12)
    marginal = LinearShapley(linear_model(coef)).fit([[1, 1, 1], [-1, -1, -1]])
    assert_allclose(marginal.transform([[1, 1, 1]]), [coef])
    assert explainer.budget_ == 0 and explainer.score(np.eye(3)) == 0


def test_published_matrix():
    explainer = fitted([1, 2, 3], np.array([[1, 0, 0], [0, 1, 0.99], [0, 0.99, 1]]))
    matrix = [[1, 0, 0], [0, 3.485, -0.99], [0, -1.485, 3.99]]
    assert_allclose(explainer.transform(np.eye(3)).T, matrix, atol=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 5, 9]), st.booleans())
def test_any_rank_scales_and_groups_equal_enumeration(seed, rank, grouped):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.integers(-9, 9, size=6)
    covariance = random_covariance(rng, 6, rank) * scales * scales[:, None]
    coef = rng.normal(size=(2, 6)) / scales
    rows = rng.normal(size=(3, 6)) * scales  # off the support of a singular covariance
    groups = [[0], [1, 3, 5], [2, 4]] if grouped else None
    named = {"g": groups[1], "h": groups[2]} if grouped else None
    values = fitted(coef, covariance, feature_groups=named).explain(rows).values
    truth = conditional_shapley(coef, covariance, rows, groups)
    assert_allclose(values, truth, atol=1e-8 * np.abs(truth).max())
    assert_allclose(values.sum(axis=1), rows @ coef.T, atol=1e-8 * np.abs(truth).max())


def test_copies_share_and_constant_columns_keep_their_marginal_value():
    data = np.column_stack([X[:, 0], X[:, 0], np.full(60, 0.1), X[:, 1]])
    explainer = LinearShapley(linear_model([3, 0, 5, 1]), removal="gaussian")
    values = explainer.fit(data, sample_weight=np.arange(60) + 1).transform(data)
    assert_allclose(values[:, 0], values[:, 1], atol=1e-12)
    assert_array_equal(values[:, 2], 0)
    moved = explainer.transform(data + np.array([0, 0, 2, 0]))
    assert_allclose(moved - values, np.tile([0, 0, 10, 0], (60, 1)), atol=1e-12)


def test_agrees_with_enumeration_of_the_removal_off_a_singular_support():
    data = np.column_stack([X[:, :2], X[:, 0] - X[:, 1], np.ones(60)])
    model = Ridge().fit(X, SCORE)
    ours = LinearShapley(model, removal="gaussian").fit(data).explain(X[:3])
    truth = ExactShapley(model, removal=Gaussian(n_draws=2)).fit(data).explain(X[:3])
    assert_allclose(ours.values, truth.values, atol=1e-9)
    assert_allclose(ours.base_values, truth.base_values, atol=1e-9)


def test_all_columns_constant():
    explainer = LinearShapley(linear_model([2, 3]), removal="gaussian").fit([[1, 1], [1, 1]])
    assert_allclose(explainer.transform([[2, 0]]), [[2, -3]])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_covariance_estimator_and_containers(container):
    model = Ridge().fit(X, SCORE)
    explainer = LinearShapley(model, removal=Gaussian(covariance=LedoitWolf())).fit(container(X))
    truth = conditional_shapley(model.coef_, explainer.removal_.covariance_, X - X.mean(axis=0))
    assert_allclose(explainer.transform(container(X)), truth, atol=1e-9)
    assert explainer.base_value_ == pytest.approx(model.predict(X).mean())


def test_affine_pipeline():
    branch = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), PCA(2))
    model = make_pipeline(
        make_column_transformer((branch, [2, 0]), ("passthrough", [0, 1])), Ridge()
    )
    model.fit(np.where((X > 2) & (np.arange(4) == 2), np.nan, X), SCORE)
    explainer = LinearShapley(model, removal="gaussian").fit(X)
    coef = model.predict(np.eye(4)) - model.predict(np.zeros((1, 4)))
    truth = conditional_shapley(coef, np.cov(X.T), X - X.mean(axis=0))
    assert_allclose(explainer.transform(X), truth, atol=1e-9)
    with pytest.raises(ValueError, match=r"NaN.*marginal"):
        explainer.transform([[0, 0, np.nan, 0]])


@pytest.mark.parametrize("step", [SplineTransformer(), OneHotEncoder()])
def test_a_model_that_is_not_affine_is_refused(step):
    with pytest.raises(UnsupportedModelError, match=rf"{type(step).__name__}.*KernelShapley"):
        LinearShapley(make_pipeline(step, Ridge()), removal="gaussian").fit(X, SCORE)


def test_twenty_players_are_exact():
    coef, covariance, rows, truth = blocks(4, rank=8)
    explanation = fitted(coef, covariance, budget=4).explain(rows)
    assert_allclose(explanation.values, truth, atol=1e-9)
    assert not explanation.std_errors.any()


@pytest.mark.parametrize("n_blocks, rank", [(5, 8), (5, 3), (10, 8), (10, 3)])
def test_sampled_values_are_close_add_up_and_know_their_error(n_blocks, rank):
    coef, covariance, rows, truth = blocks(n_blocks, rank)
    errors, std_errors, scores = [], [], []
    for seed in range(5):  # the rows of one fit share its orders, and so their errors
        explainer = fitted(coef, covariance, budget=1024, random_state=seed)
        explanation = explainer.explain(rows)
        assert_allclose(explanation.values.sum(axis=1), rows @ coef, atol=1e-9)
        errors.append(explanation.values - truth)
        std_errors.append(explanation.std_errors)
        scores.append(explainer.score(rows))
    squared = np.mean(np.square(errors))
    assert squared < 2 / 1024 * np.mean(truth**2)  # the error falls as 1 / budget
    assert np.mean(np.abs(errors) < 1.96 * np.array(std_errors)) > 0.9
    assert 0.5 < -np.mean(scores) / squared < 2
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).transform(rows), explanation.values)


@pytest.mark.parametrize("rank", [4, 9])
def test_sampled_groups_and_outputs(rank):
    rng = np.random.default_rng(0)
    part, coef = random_covariance(rng, 5, rank), rng.normal(size=(2, 5))
    rows = rng.normal(size=(4, 5))
    groups = {f"g{i}": [5 * i, 5 * i + 2, 5 * i + 3, 5 * i + 4] for i in range(11)}
    explainer = fitted(np.tile(coef, 11), block_diag(*[part] * 11), feature_groups=groups, budget=9)
    # Each block has two players, for which an order and its reverse are exact.
    truth = conditional_shapley(coef, part, rows, [[0, 2, 3, 4], [1]])
    assert_allclose(explainer.explain(np.tile(rows, 11)).values, np.tile(truth, (11, 1)), atol=1e-8)


def test_larger_budgets_score_better_in_a_search():
    coef, _, rows, _ = blocks(5, rank=8)
    explainer = LinearShapley(linear_model(coef), removal="gaussian", random_state=0)
    search = GridSearchCV(explainer, {"budget": [8, 64, 512]}, cv=2).fit(np.vstack([rows, -rows]))
    assert (np.diff(search.cv_results_["mean_test_score"]) > 0).all()
    assert search.best_estimator_.budget_ == 512


@pytest.mark.parametrize(
    "budget, message", [(3, "at least 4"), (0, "budget"), (8.5, "integer"), ("many", "'auto'")]
)
def test_bad_budgets(budget, message):
    with pytest.raises(ValueError, match=message):
        fitted([1, 2], np.eye(2), budget=budget)


def test_too_many_columns_are_refused_before_the_covariance_is_made():
    explainer = LinearShapley(linear_model(np.ones(100_000)), removal="gaussian")
    with pytest.raises(ValueError, match=r"2000 columns.*marginal"):
        explainer.fit(sparse.eye(3, 100_000, format="csr"))
