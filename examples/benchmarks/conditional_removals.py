"""Error and time of the conditional removals against the known truth, and beside shapiq.

The model is quadratic, so its conditional mean has a closed form on each data set. Every method
enumerates all coalitions, and the error is the root mean square distance from the true conditional
values, relative to their size. Run with ``--quick`` for a smoke test.
"""

import argparse
import time
import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.special import comb
from scipy.stats import multivariate_normal
from sklearn.ensemble import HistGradientBoostingRegressor

from skshapley import ExactShapley, KernelShapley
from skshapley.removal import Gaussian, Surrogate

D = 6
CORRELATION = 0.8 ** np.abs(np.subtract.outer(range(D), range(D)))
BETA = np.array([1, -1, 2, 0, 1, 0])
PRODUCTS = [(0, 1), (2, 4), (1, 1)]

COALITIONS = (np.arange(1 << D)[:, None] >> np.arange(D)) & 1 > 0
# Shapley values are the coalitions' worths times this matrix.
OTHERS = COALITIONS.sum(axis=1, keepdims=True) - COALITIONS
SHAPLEY = np.where(COALITIONS, 1, -1) / (D * comb(D - 1, OTHERS))

REMOVALS = {
    "marginal": "marginal",
    "gaussian": "gaussian",
    "copula": "copula",
    "generative": "generative",
    "kernel_weighted": "kernel_weighted",
    "empirical": "empirical",
    "cohort": "cohort",
    "surrogate": "surrogate",
    "surrogate, boosting": Surrogate(HistGradientBoostingRegressor(), n_samples=100_000),
}


def quadratic(X):
    return X @ BETA + sum(X[:, i] * X[:, j] for i, j in PRODUCTS) / 2


def mean_of_quadratic(mean, second_moments):
    return mean @ BETA + sum(second_moments[pair] for pair in PRODUCTS) / 2


def condition(x, present, mean, covariance):
    gain = covariance[:, present] @ np.linalg.inv(covariance[np.ix_(present, present)])
    return mean + gain @ (x - mean)[present], covariance - gain @ covariance[present]


class Normal:
    def __init__(self, mean=0.0, covariance=CORRELATION):
        self.mean, self.covariance = mean + np.zeros(D), covariance

    def sample(self, n, rng):
        return rng.multivariate_normal(self.mean, self.covariance, n, method="cholesky")

    def worth(self, x, present):
        mean, covariance = condition(x, present, self.mean, self.covariance)
        return mean_of_quadratic(mean, covariance + np.outer(mean, mean))

    def density(self, x, present):
        inner = self.covariance[np.ix_(present, present)]
        return multivariate_normal(self.mean[present], inner).pdf(x[present]) if inner.size else 1


class LogNormal(Normal):
    """Skewed columns whose dependence is a Gaussian copula."""

    def sample(self, n, rng):
        return np.exp(super().sample(n, rng))

    def worth(self, x, present):
        mean, covariance = condition(np.log(x), present, self.mean, self.covariance)
        mean = np.exp(mean + np.diag(covariance) / 2)
        return mean_of_quadratic(mean, np.outer(mean, mean) * np.exp(covariance))


class Clusters:
    """Skewed by a small, wide, distant cluster in which the correlations alternate in sign."""

    shares = np.array([0.8, 0.2])

    def __init__(self):
        signs = (-1) ** np.arange(D)
        self.parts = Normal(0, CORRELATION / 4), Normal(3, CORRELATION * np.outer(signs, signs))

    def sample(self, n, rng):
        near, far = (part.sample(n, rng) for part in self.parts)
        return np.where(rng.random((n, 1)) < self.shares[0], near, far)

    def worth(self, x, present):
        weights = self.shares * [part.density(x, present) for part in self.parts]
        return np.average([part.worth(x, present) for part in self.parts], weights=weights)


def true_values(distribution, rows):
    return [[distribution.worth(x, present) for present in COALITIONS] for x in rows] @ SHAPLEY


def error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def against_truth(n_background, n_rows):
    data_sets = {"normal": Normal(), "log-normal": LogNormal(0, CORRELATION * 0.4)}
    records = []
    for data, distribution in (data_sets | {"clusters": Clusters()}).items():
        rng = np.random.default_rng(0)
        background, rows = distribution.sample(n_background, rng), distribution.sample(n_rows, rng)
        truth = true_values(distribution, rows)
        for name, removal in REMOVALS.items():
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Exact matching")  # included to show its failure
                explainer, fit = timed(ExactShapley(quadratic, removal=removal).fit, background)
                values, explain = timed(explainer.transform, rows)
            records.append((name, data, error(values, truth), fit, 1000 * explain / n_rows))
    table = pd.DataFrame(records, columns=["removal", "data", "error", "fit s", "ms per row"])
    return table.pivot_table(index="removal", columns="data", sort=False)


def ours(model, background, rows, n_draws, seed):
    # A budget that covers every coalition: enumeration, with a seed of our choice for the draws.
    removal = Gaussian(n_draws=n_draws)
    explainer = KernelShapley(model, removal=removal, budget=n_draws << D, random_state=seed)
    return explainer.fit(background).transform(rows)


def theirs(model, background, rows, n_draws, seed):
    from shapiq.imputer import GaussianImputer

    imputer = GaussianImputer(model, background, rows[0], sample_size=n_draws, random_state=seed)
    return [imputer.fit(x).value_function(COALITIONS) for x in rows] @ SHAPLEY


def beside_shapiq(n_background, n_rows, n_seeds):
    """Our fewest draws that match shapiq's error, both against the normal fitted to the data."""
    rng = np.random.default_rng(0)
    background, rows = Normal().sample(n_background, rng), Normal().sample(n_rows, rng)
    trees = HistGradientBoostingRegressor(max_iter=30, max_depth=4, random_state=0)
    trees.fit(background, quadratic(background))
    fitted = Normal(background.mean(axis=0), np.cov(background.T))

    def measure(method, model, truth, n_draws):
        runs = [timed(method, model, background, rows, n_draws, seed) for seed in range(n_seeds)]
        # Centred, since we take the base value from the background and shapiq from its draws.
        gaps = [(values - truth) - (values - truth).mean(1, keepdims=True) for values, _ in runs]
        relative = np.sqrt(np.mean(np.square(gaps)) / np.mean(truth**2))
        return n_draws, relative, min(seconds for _, seconds in runs)

    records = []
    for name, model, truth in [
        ("quadratic", quadratic, true_values(fitted, rows)),
        ("trees", trees.predict, ours(trees.predict, background, rows, 1 << 14, n_seeds)),
    ]:
        for n_draws in (100, 1000):
            peer = measure(theirs, model, truth, n_draws)
            for power in range(1, 12):
                own = measure(ours, model, truth, 1 << power)
                if own[1] <= peer[1]:
                    break
            records.append((name, *peer, *own, peer[2] / own[2]))
    sides = [f"{who} {what}" for who in ("shapiq", "our") for what in ("draws", "error", "s")]
    return pd.DataFrame(records, columns=["model", *sides, "speed-up"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    print(against_truth(*((200, 2) if quick else (2000, 50))).round(3).to_string())
    if find_spec("shapiq"):
        print(beside_shapiq(*((200, 1, 1) if quick else (2000, 10, 5))).round(4).to_string())


if __name__ == "__main__":
    main()
