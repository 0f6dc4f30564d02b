"""Seconds to draw and save each plot of 100,000 rows, beside shap's of the same values.

Pass another number of rows as the first argument.
"""

import io
import sys
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shap
from xgboost import XGBRegressor

from skshapley import InterventionalTreeShapley


def explain(n_rows):
    """A boosted model of 20 columns, one of them categorical and one with gaps."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 20))).add_prefix("x")
    y = X.x0 * (1 + (X.x1 > 0)) + np.sin(X).sum(axis=1)
    X = X.assign(x2=pd.cut(X.x2, 5, labels=list("abcde")), x3=X.x3.mask(X.x4 > 1.5))
    model = XGBRegressor(n_estimators=50, max_depth=4, enable_categorical=True, n_jobs=1)
    return InterventionalTreeShapley(model.fit(X[:5000], y[:5000])).fit(X[:200]).explain(X)


def cases(ours):
    """Our plot and shap's. Its heatmap clusters the rows, and its decision plot refuses so many."""
    theirs, plots, plot = ours.to_shap(), shap.plots, ours.plot
    labels = list(ours.data.x2)
    return {
        "bar": (plot.bar, lambda: plots.bar(theirs, max_display=16, show=False)),
        "bar by cohort": (
            lambda: plot.bar(by="x2"),
            lambda: plots.bar(theirs.cohorts(labels).abs.mean(0), max_display=16, show=False),
        ),
        "beeswarm": (plot.beeswarm, lambda: plots.beeswarm(theirs, max_display=16, show=False)),
        "scatter, automatic colour": (
            lambda: plot.scatter("x0", color="auto"),
            lambda: plots.scatter(theirs[:, "x0"], color=theirs, show=False),
        ),
        "pair": (lambda: plot.pair("x0", "x1"), None),
        "heatmap": (plot.heatmap, None),
        "decision": (plot.decision, None),
        "report": (ours.to_html, None),
    }


def seconds(draw):
    start = perf_counter()
    draw()
    if plt.get_fignums():
        plt.savefig(io.BytesIO(), format="png")
    elapsed = perf_counter() - start
    plt.close("all")
    return elapsed


def main(n_rows=100_000):
    plt.switch_backend("Agg")
    explanation = explain(n_rows)
    seconds(explanation[:10].plot.bar)  # loads the fonts
    print(f"| Plot of {n_rows:,} rows | skshapley (s) | shap (s) |\n| --- | --- | --- |")
    for name, (ours, theirs) in cases(explanation).items():
        peer = f"{seconds(theirs):.2f}" if theirs else "not run"
        print(f"| {name} | {seconds(ours):.2f} | {peer} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
