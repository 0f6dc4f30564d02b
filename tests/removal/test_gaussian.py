"""Gaussian, copula and generative removal against closed forms."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import BaseEstimator
from sklearn.covariance import LedoitWolf
from sklearn.frozen import FrozenEstimator
from sklearn.mixture import GaussianMixture

from skshapley import ExactShapley, KernelShapley, PermutationShapley
from skshapley.removal import Copula, Gaussian, Generative, conditioning
from tests.oracles import all_coalitions, shapley_of_table


def conditional_mean(x, S, mean, covariance):
    return mean + covariance[:, S] @ np.linalg.pinv(covariance[np.ix_(S, S)], 1e-12) @ (x - mean)[S]


def linear_values(beta, x, mean, covariance):
    worth = [beta @ conditional_mean(x, S, mean, covariance) for S in all_coalitions(len(x))]
    return shapley_of_table(np.array(worth))


def correlated(n, d, seed=0, rank=None):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank or d)) @ rng.normal(size=(rank or d, d)) + rng.normal(size=d)


def curved(X):
    return np.tanh(X @ np.linspace(-1, 1.5, X.shape[1]) / 2) + (X[:, 0] > 0.3) * X[:, 1]


@pytest.mark.parametrize("removal", [Gaussian, Copula, Generative])
@pytest.mark.parametrize("kind, budget", [(PermutationShapley, 1200), (KernelShapley, 10**6)])
def test_intervals_count_the_removals_own_draws(removal, kind, budget):
    X = correlated(300, 5) / 2
    options = {"sampler": FrozenEstimator(GaussianMixture(2, random_state=0).fit(X))}
    make = partial(removal, **options) if removal is Generative else removal
    close = ExactShapley(curved, removal=make(n_draws=8192)).fit(X).transform(X[:4])
    explainer = partial(kind, curved, removal=make(n_draws=64), budget=budget)
    runs = [explainer(random_state=seed).fit(X).explain(X[:4]) for seed in range(10)]
    errors, claimed = np.array(
        [(abs(run.values - close), run.std_errors) for run in runs]
    ).swapaxes(0, 1)
    assert np.mean(errors <= 1.96 * claimed) >= 0.9
    assert np.mean(claimed**2) < 10 * np.mean(errors**2)


def test_enumeration_of_draws_is_not_called_exact():
    X = np.column_stack([correlated(100, 3), np.ones(100)])
    explainer = ExactShapley(curved, removal=Gaussian(n_draws=16)).fit(X)
    losses = (explainer.explain_loss(X[:2], [0, 1], average=a) for a in ("prediction", "loss"))
    for found in explainer.explain(X[:2]), *losses:
        assert found.std_errors[:, :3].all() and not found.std_errors[:, 3].any()
        assert_allclose(found.values.sum(axis=1), found.predictions - found.base_values)
    assert explainer.explain_interactions(X[:2]).std_errors[:, :3, :3].all()
    assert explainer.score(X[:2]) < 0


def pair(rho):
    return np.array([[1, 0, 0], [0, 1, rho], [0, rho, 1.0]])


def values(model, removal, X, rows, **params):
    return ExactShapley(model, removal=removal, **params).fit(X).transform(rows)


@pytest.mark.parametrize(
    "beta, rho, expected",
    [
        ((1, 2, 3), 0, (1, 2, 3)),
        ((1, 2, 3), 0.99, (1, 2.495, 2.505)),
        ((1, 2, 0), 0, (1, 2, 0)),
        ((1, 2, 0), 0.99, (1, 1.01, 0.99)),
    ],
)
def test_the_correlated_linear_example(beta, rho, expected):
    removal = Gaussian(np.zeros(3), pair(rho), n_draws=2)
    explainer = ExactShapley(lambda X: X @ beta, removal=removal).fit(correlated(5, 3))
    assert_allclose(explainer.transform(np.ones((1, 3)))[0], expected, atol=1e-12)
    assert explainer.base_value_ == pytest.approx(0, abs=1e-12)
    assert_allclose(
        values(lambda X: X @ beta, "marginal", np.zeros((1, 3)), np.ones((1, 3))), [beta]
    )


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 5))
def test_linear_models_are_exact_at_any_rank(seed, d, rank):
    X, beta = correlated(30, d, seed, rank), np.random.default_rng(seed).normal(size=d)
    expected = linear_values(beta, X[0], X.mean(axis=0), np.atleast_2d(np.cov(X.T)))
    assert_allclose(
        values(lambda X: X @ beta, Gaussian(n_draws=6), X, X[:1])[0], expected, atol=1e-7
    )


def test_scales_and_constant_columns_change_nothing():
    X, beta = correlated(50, 4), np.arange(1.0, 5)
    scales = np.array([1e-9, 1, 1e9, 1e3])
    wide = np.c_[X * scales, np.full(50, 0.1)]
    got = values(lambda X: X[:, :4] / scales @ beta + X[:, 4], "gaussian", wide, wide[:3])
    assert_allclose(got[:, :4], values(lambda X: X @ beta, "gaussian", X, X[:3]), atol=1e-9)
    assert not got[:, 4].any()


def test_a_quadratic_model_sees_the_conditional_covariance():
    covariance, x = np.cov(correlated(50, 3).T), np.array([1.0, -1, 2])

    def worth(S):
        mean = conditional_mean(x, S, np.zeros(3), covariance)
        explained = covariance[:, S] @ np.linalg.pinv(covariance[np.ix_(S, S)]) @ covariance[S]
        return mean[0] * mean[1] + (covariance - explained)[0, 1]

    expected = shapley_of_table(np.array([worth(S) for S in all_coalitions(3)]))
    got = values(lambda X: X[:, 0] * X[:, 1], Gaussian(np.zeros(3), covariance, 4096), [x], [x])
    assert_allclose(got[0], expected, atol=0.003)


def test_weights_and_covariance_estimators_act_as_repeated_rows():
    X, counts = correlated(20, 3), np.resize([2, 3, 0, 5], 20)
    repeated = X.repeat(counts, axis=0)
    for covariance, expected in [
        (None, np.cov(repeated.T, ddof=0)),
        (LedoitWolf(), LedoitWolf().fit(repeated).covariance_),
        (FrozenEstimator(LedoitWolf().fit(X)), LedoitWolf().fit(X).covariance_),
    ]:
        explainer = ExactShapley(lambda X: X[:, 0], removal=Gaussian(covariance=covariance))
        learned = explainer.fit(X, sample_weight=counts).removal_
        assert_allclose(learned.mean_, repeated.mean(axis=0))
        assert_allclose(learned.covariance_, expected)


@pytest.mark.parametrize(
    "params, message",
    [
        ({"mean": [0, 0]}, "mean has shape"),
        ({"mean": [0, np.nan, 0]}, "NaN"),
        ({"mean": pd.Series(0.0, list("cba"))}, "same order"),
        ({"covariance": "ledoit"}, "must be numbers"),
        ({"covariance": np.tril(np.ones((3, 3)))}, "not symmetric"),
        ({"covariance": pair(1.2)}, "not positive semidefinite"),
        ({"covariance": np.diag([1, -1, 1])}, "variance of column.s. 'b'"),
        ({"n_draws": 7}, "must be even"),
    ],
)
def test_bad_parameters_are_named(params, message):
    X = pd.DataFrame(correlated(9, 3), columns=list("abc"))
    with pytest.raises(ValueError, match=message):
        ExactShapley(lambda X: X.a, removal=Gaussian(**params)).fit(X)


@pytest.mark.parametrize("removal", ["gaussian", "copula", "generative"])
@pytest.mark.parametrize(
    "column",
    [["1", "2", "3"], pd.Categorical([1, 2, 3]), [1, np.nan, 2], [1, np.inf, 2]],
    ids=["text", "category", "nan", "inf"],
)
def test_columns_that_are_not_finite_numbers_are_named(removal, column):
    X = pd.DataFrame({"fine": [1.0, 2, 4], "odd": column})
    with pytest.raises(ValueError, match=r"column\(s\) 'odd'"):
        ExactShapley(lambda X: X.fine, removal=removal).fit(X)


def test_factorisations_are_shared_by_rows_and_calls(monkeypatch):
    solved, original = [], conditioning.Factorisations._gains

    def _gains(self, masks):
        solved.append(len(masks))
        return original(self, masks)

    monkeypatch.setattr(conditioning.Factorisations, "_gains", _gains)
    X = correlated(40, 5)
    explainer = ExactShapley(lambda X: X[:, 0], removal=Gaussian(n_draws=8)).fit(X)
    explainer.transform(X), explainer.transform(X[:7])
    assert sum(solved) == 2**5 - 1


def test_wide_tables_are_conditioned_in_batches():
    X, rng = correlated(400, 70), np.random.default_rng(0)
    _, correlation = conditioning.standardise(np.cov(X.T))
    conditioner = conditioning.Conditioner(correlation, rng.normal(size=(4, 70)))
    masks, parts = rng.random((900, 70)) < 0.4, rng.integers(4, size=900)
    drawn = conditioner.complete(X[:2], parts, masks)
    for i in (0, 450, 899):
        expected = conditional_mean(X[1], masks[i], conditioner.draws[parts[i]], correlation)
        assert_allclose(drawn[1, i], expected, atol=1e-8)


def test_sampling_converges_on_the_closed_form():
    X, beta = correlated(300, 10), np.linspace(-1, 1, 10)
    explainer = KernelShapley(lambda X: X @ beta, removal="gaussian", random_state=0).fit(X)
    explanation = explainer.explain(X[:1])
    errors = explanation.values[0] - linear_values(beta, X[0], X.mean(axis=0), np.cov(X.T))
    assert np.abs(errors).max() < 0.15
    assert (np.abs(errors) < 4 * explanation.std_errors[0]).all()


def test_the_copula_ignores_increasing_changes_of_units():
    X = correlated(60, 3)
    bent = np.c_[np.exp(X[:, 0]), X[:, 1] ** 3, X[:, 2]]

    def model(X):
        return X[:, 0] * X[:, 1] + X[:, 2]

    def undone(B):
        return model(np.c_[np.log(B[:, 0]), np.cbrt(B[:, 1]), B[:, 2]])

    expected = values(model, "copula", X[5:], X[:8])
    assert_allclose(values(undone, "copula", bent[5:], bent[:8]), expected, atol=1e-10)


def test_the_copula_draws_observed_values_in_their_dtypes():
    X = pd.DataFrame(
        {"n": [1, 5, 9, 5], "b": [True, False, True, True], "f": np.float32([1, 2, 4, 8])}
    )

    def model(rows):
        assert rows.dtypes.equals(X.dtypes) and all(rows[c].isin(X[c]).all() for c in X)
        return rows.n * rows.f

    got = values(model, "copula", X, X)
    assert_allclose(got.sum(axis=1), model(X) - model(X).mean())


@pytest.mark.parametrize("removal", [Copula(), Generative()], ids=repr)
def test_learned_distributions_approach_the_linear_example(removal):
    X = np.random.default_rng(0).multivariate_normal(np.zeros(3), pair(0.99), 8000)
    got = values(lambda X: X @ [1, 2, 0], removal, X, np.ones((1, 3)))
    assert_allclose(got[0], (1, 1.01, 0.99), atol=0.05)


def test_one_component_is_gaussian_removal():
    X, model = correlated(80, 4), lambda X: np.sin(X[:, 0]) * X[:, 1] + X[:, 3] ** 2
    got = values(model, Generative(GaussianMixture(1, reg_covar=0)), X, X[:3])
    assert_allclose(got, values(model, "gaussian", X, X[:3]), atol=1e-9)


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_components_are_weighted_by_the_present_features(kind):
    X, beta = np.vstack([correlated(100, 3, seed) for seed in (1, 2)]), np.array([1.0, -2, 3])
    mixture = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    own = mixture.covariances_
    covariances = {"full": own, "tied": [own] * 3}.get(kind)
    covariances = [np.eye(3) * c for c in own] if covariances is None else covariances

    def worth(S):
        if not S.any():
            return X.mean(axis=0) @ beta
        both = list(zip(mixture.means_, covariances, strict=True))
        density = [multivariate_normal(m[S], c[np.ix_(S, S)]).pdf(X[0, S]) for m, c in both]
        means = [conditional_mean(X[0], S, m, c) @ beta for m, c in both]
        return np.average(means, weights=mixture.weights_ * density)

    expected = shapley_of_table(np.array([worth(S) for S in all_coalitions(3)]))
    got = values(lambda X: X @ beta, Generative(FrozenEstimator(mixture), 8192), X, X[:1])
    assert_allclose(got[0], expected, atol=0.003)


def test_the_default_mixture_finds_clusters_whatever_their_scale():
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], 600)
    X = np.c_[side + rng.normal(0, 0.1, 600), side + rng.normal(0, 0.1, 600)] * [1e-6, 1e6]
    explainer = ExactShapley(lambda X: 1.0 * (X[:, 0] > 0), removal="generative").fit(X)
    assert explainer.removal_.sampler_[-1].n_components == 2
    assert_allclose(explainer.transform([[1e-6, 1e6]]), (side < 0).mean() / 2)


class TrueSampler(BaseEstimator):
    """The exact conditional normal, one row at a time."""

    def fit(self, X, sample_weight=None):
        self.mean_ = np.average(X, axis=0, weights=sample_weight)
        self.covariance_ = np.cov(np.transpose(X), aweights=sample_weight)
        self.n_noise_ = X.shape[1] + 2
        return self

    def sample(self, X, mask, noise):
        joint = self.mean_ + noise[:, 2:] @ np.linalg.cholesky(self.covariance_).T
        rows = zip(np.asarray(X), mask, joint, strict=True)
        return np.array([conditional_mean(x, S, z, self.covariance_) for x, S, z in rows])


def test_a_true_sampler_gives_the_gaussian_game():
    X, weights = pd.DataFrame(correlated(30, 3), columns=list("abc")), np.linspace(0.1, 2, 30)
    got, expected = (
        ExactShapley(lambda X: X.a - 2 * X.c, removal=removal).fit(X, sample_weight=weights)
        for removal in (Generative(TrueSampler(), n_draws=4), Gaussian())
    )
    assert_allclose(got.transform(X[:2]), expected.transform(X[:2]), atol=1e-10)


def test_a_sampler_may_draw_categories():
    X = pd.DataFrame({"kind": pd.Categorical(["a", "b"]), "size": [np.nan, 2.0]})

    def coin(X, mask, noise):
        X.loc[~mask[:, 0], "kind"] = np.where(noise[~mask[:, 0], 0] > 0, "a", "b")
        return X

    got = values(lambda X: 4.0 * (X.kind == "b"), Generative(coin), X, X)
    assert_allclose(got, [[-2, 0], [2, 0]])


@pytest.mark.parametrize(
    "sampler, message",
    [
        (lambda X, mask, noise: noise, "changed present cells of column.s. 'x0'"),
        (
            lambda X, mask, noise: np.where(mask, X, np.random.default_rng().random(X.shape)),
            "noise",
        ),
        (lambda X, mask, noise: X[:, :1], "Return all of X"),
        ("vae", "cannot draw features"),
    ],
)
def test_a_sampler_that_breaks_its_promises_is_refused(sampler, message):
    with pytest.raises(ValueError, match=message):
        ExactShapley(lambda X: X[:, 0], removal=Generative(sampler)).fit(correlated(9, 2))
