"""How much of a KernelShapley run is not the model's, and how much memory a wide table takes.

    python examples/benchmarks/sampling_overhead.py [time] [memory] [oddshap]

The model is XGBoost at its defaults, on one thread. Its time is that of its own prediction method,
which includes reading a data frame. ``oddshap`` compares the rest of the time with that of shapiq's
OddSHAP, on one baseline; run it with one BLAS thread, as OddSHAP's trees have one.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import pandas as pd
from sklearn.datasets import make_friedman1
from xgboost import XGBRegressor

from skshapley import KernelShapley


class Timed:
    """A model that adds up the seconds spent in it."""

    def __init__(self, model):
        self.model, self.seconds = model, []

    def predict(self, rows):
        start = time.perf_counter()
        predictions = self.model.predict(rows)
        self.seconds.append(time.perf_counter() - start)
        return predictions


def in_new_process(function, *args):
    """So that no measurement finds the matrices or the memory of an earlier one."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
        return fresh.submit(function, *args).result()


def own_share(model, X, n_background, n_rows):
    """Of ``fit`` and one ``explain``, the building of matrices included, and of a second one."""
    timed, shares = Timed(model), []
    start = time.perf_counter()
    explainer = KernelShapley(timed.predict, random_state=0).fit(X[:n_background])
    for _ in range(2):
        explainer.explain(X[-n_rows:])
        total = time.perf_counter() - start
        shares.append(f"{1 - sum(timed.seconds) / total:4.0%} of {total:4.1f} s")
        timed.seconds.clear()
        start = time.perf_counter()
    return f"first {shares[0]}, again {shares[1]}"


def measure_time(scale):
    for n_features in (12, 30, 100):
        X, y = make_friedman1(3000, n_features, noise=1, random_state=0)
        for table in (X, pd.DataFrame(X).add_prefix("x")):
            model = XGBRegressor(n_jobs=1).fit(table, y)
            for n_background, n_rows in ((1, 20), (50, 30), (2000, 30)):
                n_rows = max(1, int(scale * n_rows))
                shares = in_new_process(own_share, model, table, n_background, n_rows)
                kind = type(table).__name__
                print(f"{n_features:3} features, {kind:9}, background {n_background:4}: {shares}")


def own_seconds(explain, model, rows):
    """Per row and outside the model, after a first row has loaded and built what is kept."""
    timed = Timed(model)
    explain(timed.predict, rows[:1])
    timed.seconds.clear()
    start = time.perf_counter()
    explain(timed.predict, rows[1:])
    return (time.perf_counter() - start - sum(timed.seconds)) / (len(rows) - 1)


def kernel_shapley(solver, predict, rows, background, coalitions, seed):
    explainer = KernelShapley(predict, budget=coalitions, solver=solver, random_state=seed)
    return explainer.fit(background).transform(rows)


def measure_against_oddshap(scale):
    from convergence_peers import peers
    from convergence_problems import cells, load, rows_and_background

    print("| Model | Model rows | Default, s | OddSHAP, s | OddSHAP / default | Fixed, s |")
    print("|---" * 6 + "|")
    for cell in cells(int(4096 * min(1, scale))):
        if cell.background != "one":
            continue
        problem, (rows, background) = load(cell.problem), rows_and_background(cell, 5, seed=1)
        odd_shap = peers(rows.shape[1], cell.coalitions)["shapiq OddSHAP"]
        settings = {"background": background, "coalitions": cell.coalitions, "seed": 1}
        ours, theirs, fixed = (
            own_seconds(partial(each, **settings), problem, rows)
            for each in (
                partial(kernel_shapley, "auto"),
                odd_shap,
                partial(kernel_shapley, "fixed"),
            )
        )
        figures = f"{ours:.3f} | {theirs:.3f} | {theirs / ours:.1f} | {fixed:.3f}"
        print(f"| {problem.title} ({rows.shape[1]}) | {cell.budget:,} | {figures} |", flush=True)


def peak_memory(n_background, n_rows):
    """MiB at the peak of a whole process that explains rows of 1,000 features."""
    X, y = make_friedman1(2000, 1000, random_state=0)
    model = XGBRegressor(n_estimators=10, max_bin=16, n_jobs=1).fit(X[:300], y[:300])
    KernelShapley(model, random_state=0).fit(X[:n_background]).explain(X[-n_rows:])
    unit = 1 << (20 if sys.platform == "darwin" else 10)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def measure_memory(scale):
    for n_background, n_rows in ((1, 16), (2000, 16), (2000, 64)):
        n_rows = max(1, int(scale * n_rows))
        peak = in_new_process(peak_memory, n_background, n_rows)
        print(f"1,000 features, background {n_background:4}, {n_rows:3} rows: {peak:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", nargs="*", default=["time", "memory"], help="and oddshap")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the work")
    options = parser.parse_args()
    measures = {"time": measure_time, "memory": measure_memory, "oddshap": measure_against_oddshap}
    for name in options.what:
        measures[name](options.scale)


if __name__ == "__main__":
    main()
