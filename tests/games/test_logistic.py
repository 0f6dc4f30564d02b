"""Kriging on the log-odds, against enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from skshapley.games import shapley_values
from tests.oracles import brute_force_shapley


def network(d, seed):
    rng = np.random.default_rng(seed)
    hidden, last = rng.normal(size=(d, 12)), rng.normal(size=12)
    return lambda S: expit(np.maximum((S - 0.3) @ hidden + 2, 0) @ last / 2 - last.sum())


@pytest.mark.parametrize("d", [9, 11])
def test_a_confident_network_is_estimated_better_and_covered(d):
    errors, covered = {"kernel": [], "logistic": []}, []
    for seed in range(8):
        v = network(d, seed)
        truth = brute_force_shapley(v, d)
        for method, squares in errors.items():
            found = shapley_values(v, d, method, 150, seed)
            squares.append(np.mean((found.values - truth) ** 2) / np.mean(truth**2))
        covered.append(np.abs(found.values - truth) <= 1.96 * found.std_errors)
        assert found.n_evaluations <= 150
        assert_allclose(found.values.sum(), truth.sum(), atol=1e-9)
    assert np.mean(errors["logistic"]) < np.mean(errors["kernel"]) / 2
    assert np.mean(covered) >= 0.9


def test_other_outputs_keep_the_kernel_methods_values():
    weights = np.linspace(-1, 2, 10)

    def v(S):
        score = S @ weights
        return np.c_[np.sin(score), S.mean(axis=1) ** 3, score > 2, expit(score - 2)]

    plain, refined = (shapley_values(v, 10, method, 200, 0) for method in ("kernel", "logistic"))
    assert_array_equal(refined.values[:, :3], plain.values[:, :3])
    assert_allclose(refined.values[:, 3], brute_force_shapley(v, 10)[:, 3], atol=1e-3)
