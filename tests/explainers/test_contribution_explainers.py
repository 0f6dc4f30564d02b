import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skshapley import MultilinearShapley, SemivalueShapley, SGDShapley
from tests.oracles import marginal_shapley

WITH_ERRORS = {
    "semivalue": SemivalueShapley,
    "plain": partial(SemivalueShapley, antithetic=False),
    "stratified": partial(SemivalueShapley, stratified=True, joint=True),
    "adaptive": partial(SemivalueShapley, adaptive=True),
    "multilinear": MultilinearShapley,
}
WITHOUT = {"grid": partial(MultilinearShapley, sampling="grid"), "sgd": SGDShapley}
ALL = WITH_ERRORS | WITHOUT
RNG = np.random.default_rng(0)
W, X, BACKGROUND = (
    RNG.normal(size=(10, 4)) / 2,
    RNG.normal(size=(4, 10)),
    RNG.normal(size=(300, 10)),
)


def model(rows):
    return np.tanh(rows @ W).sum(axis=1)


def two_outputs(rows):
    return np.column_stack([model(rows), rows[:, 0] * rows[:, 1]])


@pytest.mark.parametrize("name", ALL)
def test_weighted_background_and_several_outputs(name):
    background, weights = BACKGROUND[:5], np.array([9, 1, 3, 0, 2])
    expected = marginal_shapley(two_outputs, X, background, weights)
    explainer = ALL[name](two_outputs, budget=4000, random_state=0)
    found = explainer.fit(background, sample_weight=weights).explain(X)
    assert np.mean((found.values - expected) ** 2) < 0.05 * np.mean(expected**2)
    assert (found.std_errors is None) == (name in WITHOUT)
    repeated = explainer.fit(background.repeat(weights, axis=0)[::-1]).explain(X)
    assert_allclose(repeated.values, found.values, atol=1e-9)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("n_background", [1, 300])
def test_rows_keep_the_budget_and_ignore_their_batch(name, n_background):
    calls = []

    def counted(rows):
        calls.append(len(rows))
        return model(rows)

    explainer = ALL[name](counted, budget=777, random_state=0).fit(BACKGROUND[:n_background])
    rows = X.copy()
    rows[1, 3] = BACKGROUND[0, 3]
    calls.clear()
    found = explainer.explain(rows)
    assert sum(calls) == found.n_evaluations.sum()
    assert found.n_evaluations.max() <= 777
    assert (found.values[1, 3] == 0) == (n_background == 1)
    assert_allclose(explainer.transform(rows[2:3]), found.values[2:3], atol=1e-10)
    assert_allclose(explainer.set_params(n_jobs=2).transform(rows[::-1])[::-1], found.values)


@pytest.mark.parametrize("name", WITH_ERRORS)
def test_relevant_features_of_any_scale_get_their_values_and_others_nothing(name):
    scales = np.r_[1000, 1e-9, np.ones(18)]
    offsets, slopes = np.r_[1.7e9, np.zeros(19)], np.r_[np.ones(15), np.zeros(5)] / scales
    explainer = ALL[name](lambda rows: ((rows - offsets) * slopes).sum(axis=1), random_state=0)
    found = explainer.fit(offsets[None]).transform((offsets + scales)[None])[0]
    assert_allclose(found[:15], 1)
    assert_array_equal(found[15:], 0)


@pytest.mark.parametrize("n_background, budget", [(1, 1000), (8, 3000), (300, 3000)])
def test_intervals_cover_the_values_of_the_whole_background(n_background, budget):
    background, covered = BACKGROUND[:n_background], []
    expected = marginal_shapley(model, X, background)
    for make in WITH_ERRORS.values():
        found = [
            make(model, budget=budget, random_state=s).fit(background).explain(X) for s in range(10)
        ]
        covered.append(np.mean([np.abs(e.values - expected) <= 1.96 * e.std_errors for e in found]))
    assert min(covered) >= 0.9
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("name", ALL)
def test_score_is_near_the_true_error(name):
    expected = marginal_shapley(model, X, BACKGROUND[:3])
    fits = [ALL[name](model, budget=2500, random_state=s).fit(BACKGROUND[:3]) for s in range(4)]
    error = np.mean([(each.transform(X) - expected) ** 2 for each in fits])
    assert error / 2 < -np.mean([each.score(X) for each in fits]) < 2 * error


@pytest.mark.parametrize("name", ALL)
def test_a_pickle_answers_as_the_fit_did(name):
    explainer = ALL[name](model, budget=900).fit(BACKGROUND)
    stored = pickle.dumps(explainer)
    assert_array_equal(pickle.loads(stored).transform(X), explainer.transform(X))


def test_sgd_sums_to_the_prediction_minus_the_base_value():
    found = SGDShapley(two_outputs, budget=100).fit(BACKGROUND).explain(X)
    assert_allclose(found.values.sum(axis=1), two_outputs(X) - two_outputs(BACKGROUND).mean(axis=0))


def test_tol_stops_early():
    found = MultilinearShapley(model, budget=50_000, tol=0.1).fit(BACKGROUND).explain(X)
    assert found.std_errors.max() <= 0.1
    assert found.n_evaluations.max() < 25_000


@pytest.mark.parametrize(
    "explainer, message",
    [
        (SemivalueShapley(model, budget=50), "at least 81"),
        (SemivalueShapley(model, budget=300, stratified=True), "at least 401"),
        (SemivalueShapley(model, joint=True, adaptive=True), "Set one of them"),
        (SemivalueShapley(model, stratified="yes"), "stratified"),
        (MultilinearShapley(model, sampling="sobol"), "'trapezoid'"),
        (MultilinearShapley(model, sampling="grid", tol=0.1), "tol needs"),
        (MultilinearShapley(model, sampling="grid", adaptive=True), "needs standard errors"),
        (SGDShapley(model, step_size=0), "step_size"),
        (SGDShapley(model, schedule="fast"), "schedule"),
    ],
)
def test_bad_parameters_are_refused(explainer, message):
    with pytest.raises(ValueError, match=message):
        explainer.fit(BACKGROUND)
