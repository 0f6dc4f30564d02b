"""Owen values beside shap's PartitionExplainer, and the coverage of sampled asymmetric values.

Usage: python examples/benchmarks/hierarchies.py [number of seeds] [number of rows]

The truth is enumeration, and the error is the mean squared error over the values' mean square. The
hierarchy is the clustering of the table by correlation or, on the wide table, repeated halving. The
tiers of the asymmetric values are the first three features and the next three.
"""

import sys
import time
from itertools import product

import numpy as np
import shap
from convergence_problems import load
from enumerable_problems import problems, rows_and_background

import skshapley

ENOUGH = 10**8


def halves(names):
    middle = len(names) // 2
    return [halves(names[:middle]), halves(names[middle:])] if middle else names[0]


def as_linkage(tree, d):
    merges = []

    def add(node):
        if isinstance(node, str):
            return int(node[1:]), 1
        (left, n_left), (right, n_right) = map(add, node)
        merges.append([left, right, n_left + n_right, n_left + n_right])
        return d + len(merges) - 1, n_left + n_right

    add(tree)
    return np.array(merges, dtype=float)


def relative_error(values, truth):
    return np.mean((values - truth) ** 2) / np.mean(truth**2)


def ours(explainer, rows, background, truth, n_seeds):
    """Model rows per explained row, error, coverage and milliseconds per explained row."""
    found, seconds = [], []
    for seed in range(n_seeds):
        explainer.set_params(random_state=seed).fit(background)
        start = time.perf_counter()
        found.append(explainer.explain(rows))
        seconds.append(time.perf_counter() - start)
    values, std_errors = np.moveaxis([(each.values, each.std_errors) for each in found], 1, 0)
    covered = np.mean(np.abs(values - truth) <= 1.96 * std_errors)
    return (
        f"{found[0].n_evaluations.max():,} | {relative_error(values, truth):.2g} | "
        f"{f'{covered:.1%}' if std_errors.any() else 'exact'} | "
        f"{1000 * np.median(seconds) / len(rows):.3g}"
    )


def partition(predict, tree, rows, background, truth, coalitions):
    """The same without coverage, since shap gives no errors."""
    sizes = []

    def counted(Z):
        sizes.append(len(Z))
        return predict(Z)

    masker = shap.maskers.Partition(background, clustering=as_linkage(tree, rows.shape[1]))
    explainer = shap.PartitionExplainer(counted, masker)
    explainer(rows[:1], max_evals=coalitions, silent=True)  # compiles
    sizes.clear()
    start = time.perf_counter()
    values = explainer(rows, max_evals=coalitions, silent=True).values
    milliseconds = 1000 * (time.perf_counter() - start) / len(rows)
    return f"{sum(sizes) // len(rows):,} | {relative_error(values, truth):.2g} | {milliseconds:.3g}"


def owen_values(n_seeds, n_rows):
    print("| Model | Background | Coalitions | Model rows | Error | Covered | ms | ", end="")
    print(f"shap: model rows | Error | ms |\n{'|---' * 10}|")
    for problem, n in [*product(problems(), (50, 1)), (load("svr"), 10)]:
        rows, background = rows_and_background(problem, n_rows, n)
        tree = skshapley.OwenShapley(problem.predict).fit(problem.X).hierarchy_
        if rows.shape[1] > 20:
            tree = halves([f"x{j}" for j in range(rows.shape[1])])
        explainer = skshapley.OwenShapley(problem.predict, hierarchy=tree, budget=ENOUGH)
        exact = explainer.fit(background).explain(rows)
        needed = (exact.n_evaluations.max() - 1) // n + 2
        for coalitions in (needed // 16, needed // 4, needed // 2, needed):
            if coalitions * n > 4 * rows.shape[1]:  # two pairs of orders
                explainer.set_params(budget=int(coalitions * n))
                seeds = 3 if coalitions == needed else n_seeds
                # shap pays for some coalitions twice, and so is given all that it needs.
                limit = 4 * needed if coalitions == needed else coalitions
                print(
                    f"| {problem.title} | {n} | {coalitions} | "
                    f"{ours(explainer, rows, background, exact.values, seeds)} | "
                    f"{partition(problem.predict, tree, rows, background, exact.values, limit)} |",
                    flush=True,
                )


def asymmetric_values(n_seeds, n_rows):
    print(f"\n| Model | Background | Model rows | Error | Covered | ms |\n{'|---' * 6}|")
    for problem, n in product(problems(), (50, 1)):
        rows, background = rows_and_background(problem, n_rows, n)
        explainer = skshapley.PermutationShapley(
            problem.predict, precedence=[[0, 1, 2], [3, 4, 5]], budget=ENOUGH
        )
        truth = explainer.fit(background).transform(rows)
        for coalitions in (16, 128, 512) if n > 1 else (128, 512):
            cells = ours(
                explainer.set_params(budget=coalitions * n), rows, background, truth, n_seeds
            )
            print(f"| {problem.title} | {n} | {cells} |", flush=True)


def main(n_seeds=10, n_rows=6):
    owen_values(int(n_seeds), int(n_rows))
    asymmetric_values(int(n_seeds), int(n_rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
