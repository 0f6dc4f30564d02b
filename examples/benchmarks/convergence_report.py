"""Tables and the picture for convergence.py."""

import numpy as np
import pandas as pd

CELL = ["background", "title", "budget"]
BACKGROUNDS = {
    "one": "one baseline",
    "five": "5 background rows",
    "fifty": "50 background rows",
    "whole": "whole background",
    "tol": "whole background, with tol",
}

# Pairs of (plain, variant), after the findings of Chen, Covert, Lundberg and Lee (2023).
VARIANTS = [
    ("Permutation plain", "Permutation"),
    ("Semivalue plain", "Semivalue"),
    ("Multilinear plain", "Multilinear"),
    ("Semivalue", "Semivalue adaptive"),
    ("Multilinear feature-wise", "Multilinear adaptive"),
    ("Semivalue", "Semivalue stratified"),
    ("Multilinear random", "Multilinear"),
    ("Semivalue", "Semivalue joint"),
    ("Permutation", "Multilinear"),
    ("Permutation plain", "Multilinear plain"),
    ("Semivalue", "Multilinear feature-wise"),
    ("Kernel unbiased", "Kernel least_squares"),
    ("Kernel least_squares", "Kernel"),
    ("Kernel fixed", "Kernel"),
    ("Permutation", "Kernel"),
]
LINES = {
    "Kernel": {"color": "#0072B2", "linewidth": 2.5},
    "Kernel fixed": {"color": "#0072B2", "linestyle": "--"},
    "Kernel least_squares": {"color": "#56B4E9"},
    "Kernel unbiased": {"color": "#56B4E9", "linestyle": ":"},
    "Permutation": {"color": "#009E73"},
    "Semivalue": {"color": "#CC79A7"},
    "Multilinear": {"color": "#E69F00"},
    "SGD": {"color": "#999999"},
    "shap": {"color": "#D55E00", "linewidth": 2.5},
    "best peer": {"color": "black", "linestyle": "--"},
}


def error_table(results):
    """Errors by cell and method, with the best peer's where peers ran."""
    errors = results.pivot(index=CELL, columns="method", values="error")
    peers = errors[results.loc[~results["ours"], "method"].unique()]
    peers = peers.dropna(how="all")  # they have no tol
    if len(peers):
        errors["best peer"], errors["its name"] = peers.min(axis=1), peers.idxmin(axis=1)
    return errors


def spread(ratios):
    ratios = ratios.dropna()
    return f"{ratios.median():.3g} ({ratios.min():.3g} to {ratios.max():.3g}; {len(ratios)} cells)"


def report(results):
    errors = error_table(results)
    shown = ["Kernel", "Kernel fixed", "Permutation", "shap", "best peer", "its name"]
    print(errors.filter(shown).to_string(float_format="{:.2e}".format, na_rep=""))
    for background, cells in errors.groupby("background"):
        print(f"\n{BACKGROUNDS[background]}: first error / second error, median (range)")
        rivals = [(peer, ours) for ours in shown[:3] for peer in ("shap", "best peer")]
        rivals.append(("shapiq ShaplEIG", "Kernel"))
        for first, second in rivals + VARIANTS:
            if {first, second} <= set(cells.dropna(axis=1, how="all")):
                print(f"  {first} / {second}: {spread(cells[first] / cells[second])}")
    print("\nCoverage of value +- 1.96 standard errors, and -score over the true error, by cell")
    summary = {"coverage": ["mean", "min", "max"], "score_ratio": ["median", "min", "max"]}
    bars = results.dropna(subset="coverage").groupby("method").agg(summary)
    with pd.option_context("display.width", 120):
        print(bars.round(3))


def plot(results, path):
    from matplotlib.figure import Figure

    errors = error_table(results)
    titles = results.loc[results["background"] == "one", "title"].unique()
    figure = Figure(figsize=(2.6 * max(3, len(titles)), 6.4), layout="constrained")
    grid = figure.subplots(2, len(titles), squeeze=False)
    for (row, column), ax in np.ndenumerate(grid):
        background, title = ("one", "fifty")[row], titles[column]
        panel = errors.loc[background, title].dropna(axis=1, how="all")
        for method in panel.filter(list(LINES)):
            ax.loglog(panel[method], marker=".", label=method, **LINES[method])
        ax.set_title(f"{title}\n{BACKGROUNDS[background]}", fontsize=10)
        ax.set_xticks(panel.index, [f"{budget:,}" for budget in panel.index])
        ax.minorticks_off()
    figure.supylabel("mean squared error", fontsize=10)
    for ax in grid[-1]:
        ax.set_xlabel("model rows per explained row")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(path, dpi=80)
