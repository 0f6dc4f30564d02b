"""Error against model rows, for every sampler and its peers (after Chen et al., 2023).

    python examples/benchmarks/convergence.py                  # a quick look: diabetes, no peers
    python examples/benchmarks/convergence.py --problems all --peers --cache DIR --plot FILE

A cell is a model, a background and a budget. A method's error in a cell is the geometric mean, over
the explained rows, of the row's mean squared error against the exact values.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from convergence_peers import peers, shap_kernel
from convergence_problems import GRIDS, cells, load, rows_and_background
from convergence_report import plot, report
from sklearn.exceptions import ConvergenceWarning

import skshapley

# Rows of fewer features are explained again with other seeds, so that a cell's coverage rests on
# 360 values or more, and is known to about 1.2 points.
FEATURES_PER_ROW = 30
TOLERANCE = 0.15  # in the cells with tol, as a share of the row's largest exact value

SAMPLERS = {
    "Kernel": ("KernelShapley", {}),
    "Kernel fixed": ("KernelShapley", {"solver": "fixed"}),
    "Kernel least_squares": ("KernelShapley", {"solver": "least_squares"}),
    "Kernel unbiased": ("KernelShapley", {"solver": "unbiased"}),
    "Permutation": ("PermutationShapley", {}),
    "Permutation plain": ("PermutationShapley", {"antithetic": False}),
    "Semivalue": ("SemivalueShapley", {}),
    "Semivalue plain": ("SemivalueShapley", {"antithetic": False}),
    "Semivalue joint": ("SemivalueShapley", {"joint": True}),
    "Semivalue adaptive": ("SemivalueShapley", {"adaptive": True}),
    "Semivalue stratified": ("SemivalueShapley", {"stratified": True}),
    "Multilinear": ("MultilinearShapley", {}),
    "Multilinear plain": ("MultilinearShapley", {"antithetic": False}),
    "Multilinear random": ("MultilinearShapley", {"sampling": "random"}),
    "Multilinear feature-wise": ("MultilinearShapley", {"joint": False}),
    "Multilinear adaptive": ("MultilinearShapley", {"adaptive": True}),
    "SGD": ("SGDShapley", {}),
}


def cached(folder, name, compute):
    """The array that ``compute`` returns, kept in the folder if there is one."""
    if folder is None:
        return compute()
    path = Path(folder) / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, compute())
    return np.load(path)


def exact_values(cell, n_rows, seed, folder):
    name = f"{n_rows}-rows-seed-{seed}/{cell.problem}-{cell.background.replace('tol', 'whole')}"
    return cached(
        folder, name, partial(load(cell.problem).exact, *rows_and_background(cell, n_rows, seed))
    )


def run_ours(name, truth, cell, rows, background, seed):
    """Values and standard errors ``(2, repeats, *rows.shape)``; NaN if the sampler cannot run."""
    kind, settings = SAMPLERS[name]
    explainer = getattr(skshapley, kind)(load(cell.problem).predict, budget=cell.budget, **settings)
    repeats = -(-FEATURES_PER_ROW // rows.shape[1])
    found = np.full((2, repeats, *rows.shape), np.nan)
    # A seed per row, or one sample of the background decides all.
    for number, (repeat, i) in enumerate(np.ndindex(repeats, len(rows))):
        if cell.background == "tol":
            explainer.set_params(tol=TOLERANCE * np.abs(truth[i]).max())
        try:
            explainer.set_params(random_state=1000 * seed + number).fit(background)
        except ValueError as error:
            if "too small" not in str(error):
                raise
            break
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            explanation = explainer.explain(rows[i : i + 1])
        assert explanation.n_evaluations[0] <= cell.budget
        found[0, repeat, i] = explanation.values[0]
        if explanation.std_errors is not None:
            found[1, repeat, i] = explanation.std_errors[0]
    return found


def run_peer(peer, cell, rows, background, seed):
    with warnings.catch_warnings(action="ignore"):
        values = peer(load(cell.problem).predict, rows, background, cell.coalitions, seed)
    return np.stack([values, np.full(rows.shape, np.nan)])


def shap_on_a_sample(predict, rows, background, coalitions, seed):
    rng = np.random.default_rng(seed)
    samples = (rng.choice(background, 50, replace=False) for _ in rows)
    explain = partial(shap_kernel, predict, coalitions=coalitions, seed=seed)
    return np.vstack([explain(row[None], few) for row, few in zip(rows, samples, strict=True)])


def summarise(found, truth):
    values, std_errors = found
    squares = (values - truth) ** 2
    # An unused feature that gets exactly 0 says nothing about the error bars.
    counted = (values != 0) | (truth != 0)
    rounding = 1e-6 * np.abs(truth).max()  # XGBoost predicts in float32
    covered = np.sqrt(squares) <= 1.96 * std_errors + rounding
    return {
        "error": np.exp(np.log(squares.mean(axis=-1)).mean()),
        "coverage": np.nan if np.isnan(std_errors).any() else covered[counted].mean(),
        "score_ratio": np.mean(std_errors**2) / squares.mean(),
    }


def measure(cell, options):
    """One record per method."""
    problem, seed = load(cell.problem), options.seed
    rows, background = rows_and_background(cell, options.rows, seed)
    stem = f"{options.rows}-rows-seed-{seed}/{cell.problem}-{cell.background}"
    truth = exact_values(cell, options.rows, seed, options.cache)
    runs = {name: partial(run_ours, name, truth) for name in options.samplers}
    if cell.background not in ("one", "five"):  # there it is the default
        runs.pop("Kernel fixed", None)
    if cell.background == "tol":
        runs.pop("SGD", None)
    elif options.peers is not None:
        whole = cell.background == "whole"
        others = {"shap": shap_on_a_sample} if whole else peers(rows.shape[1], cell.coalitions)
        chosen = [name for name in options.peers or others if name in others]
        runs |= {name: partial(run_peer, others[name]) for name in chosen}
    for name, run in runs.items():
        compute = partial(run, cell, rows, background, seed)
        found = cached(options.cache, f"{stem}-{cell.coalitions}-{name}", compute)
        yield cell._asdict() | {
            "title": f"{problem.title} ({rows.shape[1]})",
            "budget": cell.budget,
            "method": name,
            "ours": name in SAMPLERS,
            **summarise(found, truth),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", nargs="+", default=["diabetes"], help="names, or 'all'")
    parser.add_argument("--samplers", nargs="*", default=list(SAMPLERS), choices=list(SAMPLERS))
    parser.add_argument(
        "--peers", nargs="*", help="also shap, shapiq and lightshap; or those named"
    )
    parser.add_argument("--backgrounds", nargs="+", default=list(GRIDS), choices=list(GRIDS))
    parser.add_argument("--rows", type=int, default=12, help="explained rows per cell")
    parser.add_argument("--seed", type=int, default=1, help="chooses rows, background and samples")
    parser.add_argument("--cache", help="a folder that keeps each finished result between runs")
    parser.add_argument("--plot", help="where to write the picture")
    parser.add_argument("--most-rows", type=int, default=51_200, help="skip larger budgets")
    options = parser.parse_args()
    chosen = [
        cell
        for cell in cells(options.most_rows)
        if {"all", cell.problem} & set(options.problems) and cell.background in options.backgrounds
    ]
    results = pd.DataFrame([record for cell in chosen for record in measure(cell, options)])
    report(results)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
