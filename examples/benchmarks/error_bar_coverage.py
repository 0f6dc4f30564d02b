"""How often the 95 % intervals hold the exact value, on inputs that are hard for a sample.

    python examples/benchmarks/error_bar_coverage.py [--kinds steps levels] [--seed 2]

convergence.py measures coverage on ordinary models. Here each kind of input hides its variance from
the sample in another way. A cell holds the share of values that are covered, and in brackets the
root mean squared error over the root mean squared value. The package's constants were chosen on
seeds 0 and 1; a seed also draws the models and rows.
"""

import argparse
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from tree_workloads import print_row
from xgboost import XGBClassifier

from skshapley import (
    ExactShapley,
    InterventionalTreeShapley,
    KernelShapley,
    LinearShapley,
    MultilinearShapley,
    PermutationShapley,
    SemivalueShapley,
    explain_difference,
)

SAMPLERS = {
    "Kernel": KernelShapley,
    "Permutation": PermutationShapley,
    "Semivalue": SemivalueShapley,
    "Multilinear": MultilinearShapley,
}


def cell(values, std_errors, exact):
    errors = np.asarray(values) - exact
    # A feature that has no effect, and gets exactly 0, says nothing about the error bars.
    counted = (np.asarray(values) != 0) | (exact != 0)
    covered = np.abs(errors) <= 1.96 * np.asarray(std_errors) + 1e-7 * np.abs(exact).max()
    size = np.mean(exact**2)
    error = f" ({np.sqrt(np.mean(errors**2) / size):.2g})" if size else ""
    return f"{covered[counted].mean():.1%}{error}"


def repeated(explainer, background, rows, exact, rng, n_runs, features=slice(None)):
    """The cell of ``explainer(random_state=...)`` over fresh seeds."""
    seeds = rng.integers(2**31, size=n_runs).tolist()
    runs = [explainer(random_state=seed).fit(background).explain(rows) for seed in seeds]
    values, errors = np.array([(run.values, run.std_errors) for run in runs]).swapaxes(0, 1)
    return cell(values[:, :, features], errors[:, :, features], exact[:, features])


def steps(rng):
    """Steps and steep functions of a score of 12 features, against one baseline."""
    functions = {
        "Class label": lambda s: 1.0 * (s > 0.5),
        "Rare label": lambda s: 1.0 * (s > 1.8),
        "Rounded score": np.round,
        "Steep sigmoid": lambda s: expit(8 * s - 4),
        "exp(2 score)": lambda s: np.exp(2 * s),
        "exp(4 score)": lambda s: np.exp(4 * s),
        "Hinge": lambda s: np.maximum(s - 0.5, 0),
    }
    budgets, baseline = (100, 300, 1000), np.zeros((1, 12))
    yield [f"{name}, {n:,}" for name in SAMPLERS for n in budgets]
    for title, function in functions.items():
        slopes = rng.normal(size=12)
        slopes /= np.linalg.norm(slopes)

        def model(X, function=function, slopes=slopes):
            return function(X @ slopes)

        rows = rng.normal(size=(12, 12)) + slopes / 2
        exact = ExactShapley(model).fit(baseline).transform(rows)
        explainers = (partial(s, model, budget=n) for s in SAMPLERS.values() for n in budgets)
        yield title, *(repeated(each, baseline, rows, exact, rng, 10) for each in explainers)


def levels(rng):
    """A rare level in the background, which matters only beside a flag of the explained row.

    Only the values of these two features count.
    """
    yield [*SAMPLERS, "Kernel, 4,000 rows", "Trees, 200 rows", "Trees' probability"]
    n, d = 10_000, 10
    columns = {
        "A flag in 0.1 %": (np.zeros(n), 1, 10),
        "A flag in 0.5 %": (np.zeros(n), 1, 50),
        "A seventh code in 0.2 %": (rng.choice([0, 1, 2, 4, 5, 6], n), 3, 20),
        "-999 among numbers, in 0.2 %": (rng.normal(size=n), -999, 20),
    }
    for title, (usual, level, count) in columns.items():

        def hidden(X, level=level):
            return 20 * X[:, 0] * (X[:, 1] == level) * (2 + np.tanh(X[:, 2]))

        def model(X, hidden=hidden):
            return hidden(X) + np.tanh(X[:, 2:].sum(axis=1)) / 10

        background = np.column_stack([np.zeros(n), usual, rng.normal(size=(n, d - 2))])
        background[:, -2:] = rng.random((n, 2)) < 0.003  # other rare flags
        background[:count, 1] = level
        rows, X = background[-1:].copy(), background[:2000].copy()
        rows[:, 0], X[:, 0], X[:400, 1] = 1, rng.integers(2, size=len(X)), level
        run = partial(repeated, background=background, rows=rows, rng=rng, features=slice(2))
        exact = ExactShapley(hidden).fit(background[:, :3]).transform(rows[:, :3])
        explainers = [partial(sampler, model) for sampler in SAMPLERS.values()]
        explainers.append(partial(KernelShapley, model, budget=4000))
        cells = [run(explainer, exact=exact, n_runs=40) for explainer in explainers]
        boosted = GradientBoostingRegressor(n_estimators=10, learning_rate=0.5, random_state=0)
        trees = partial(InterventionalTreeShapley, boosted.fit(X, model(X)))
        exact = trees().fit(background).transform(rows)
        cells.append(run(partial(trees, budget=200), exact=exact, n_runs=40))
        y = model(X) + rng.logistic(size=len(X)) / 10 > 0.3
        classifier = XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1).fit(X, y)
        trees = partial(InterventionalTreeShapley, classifier, response="probability")
        exact = trees(budget=10**7).fit(background).transform(rows)
        yield title, *cells, run(trees, exact=exact, n_runs=40)


def events(rng):
    """The probability of a rare event, under models of 9 features that are read or called."""
    yield ["Read, 128", "Read, 1,024", "Kernel", "Permutation"]
    models = {}
    for spread, intercept in ((2, 0), (3, -9), (4, -16), (6, -20), (6, -28)):
        X, slopes = rng.normal(size=(1512, 9)), rng.normal(size=(1, 9))
        model = LogisticRegression().fit(X, X[:, 0] > 0)
        model.coef_, model.intercept_ = spread * slopes / np.linalg.norm(slopes), np.r_[intercept]
        models[f"Log-odds of {intercept} ± {spread}"] = LinearShapley, model, X
    for share in (0.5, 0.01, 0.003):
        settings = {"n_informative": 6, "flip_y": 0, "random_state": rng.integers(2**31)}
        X, y = make_classification(6000, 9, weights=[1 - share], **settings)
        model = XGBClassifier(n_estimators=50, max_depth=4, n_jobs=1).fit(X, y)
        models[f"XGBoost, {share:.1%}"] = InterventionalTreeShapley, model, X[:1512]
    for title, (reader, model, X) in models.items():
        read, rows, background = partial(reader, model, response="probability"), X[:12], X[12:]
        exact = read(budget=10**7).fit(background).transform(rows)
        explainers = [partial(read, budget=128), read]
        explainers += [partial(s, model, budget=4000) for s in (KernelShapley, PermutationShapley)]
        yield title, *(repeated(each, background, rows, exact, rng, 20) for each in explainers)


def groups(rng):
    """explain_difference of a linear model, between two samples of these sizes."""
    sizes = (200, 2), (200, 3), (200, 10), (200, 30), (5, 5), (30, 10), (200, 200)
    yield [f"{n_a} and {n_b}" for n_a, n_b in sizes]
    d, lognormal = 30, partial(rng.lognormal, 0, 1)
    same = {
        "Normal": rng.standard_normal,
        "Exponential": rng.standard_exponential,
        "Lognormal": lognormal,
        "A flag in 10 %": lambda shape: 1.0 * (rng.random(shape) < 0.1),
    }
    populations = {title: (draw, draw, 0) for title, draw in same.items()}
    populations |= {
        "Normal, then 3 times as wide": (rng.standard_normal, partial(rng.normal, 1, 3), 1),
        "Normal, then half as wide": (rng.standard_normal, partial(rng.normal, 1, 0.5), 1),
        "Lognormal, then doubled": (lognormal, lambda shape: 2 * lognormal(shape), np.exp(0.5)),
    }
    model = LinearRegression().fit(np.eye(d + 1, d), np.arange(d + 1) < d)
    for title, (draw_a, draw_b, exact) in populations.items():
        cells = []
        for n_a, n_b in sizes:
            pairs = ((draw_a((n_a, d)), draw_b((n_b, d))) for _ in range(25))
            runs = [explain_difference(LinearShapley(model), *pair) for pair in pairs]
            values, errors = np.array([(run.values, run.std_errors) for run in runs]).swapaxes(0, 1)
            cells.append(f"{np.mean(np.abs(values - exact) <= 1.96 * errors + 1e-9):.1%}")
        yield title, *cells


KINDS = {kind.__name__: kind for kind in (levels, events, steps, groups)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    for name in options.kinds:
        table = KINDS[name](np.random.default_rng(options.seed))
        print(f"\n{KINDS[name].__doc__.splitlines()[0]}\n")
        print_row("", *(heads := next(table)))
        print_row(*["---"] * (1 + len(heads)))
        for row in table:
            print_row(*row)


if __name__ == "__main__":
    main()
