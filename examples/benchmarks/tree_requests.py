"""Calls on a fitted tree explainer: few rows, a sweep over the number of rows, and a budget.

The peers are those that can keep their work between calls: shap, and XGBoost's own contributions.
A peer's time on many rows is scaled from the first rows that take it a second, and marked ``~``.
"""

import warnings
from functools import partial

import numpy as np
from tree_workloads import FEW_ROWS, Workload, median_seconds, print_row, seconds

from skshapley import InterventionalTreeShapley, PathDependentTreeShapley


def ours(model, rows, background):
    if background is None:
        return PathDependentTreeShapley(model).fit(rows[:100]).explain
    return InterventionalTreeShapley(model).fit(background).explain


def peers(model, background):
    from shap import TreeExplainer, maskers
    from xgboost import DMatrix

    masker = None if background is None else maskers.Independent(background, len(background))
    with warnings.catch_warnings(action="ignore"):
        found = {"shap": partial(TreeExplainer(model, masker).shap_values, check_additivity=False)}
    if background is None and hasattr(model, "get_booster"):
        booster = model.get_booster()
        found["XGBoost"] = lambda rows: booster.predict(
            DMatrix(rows, nthread=1), pred_contribs=True
        )
    return found


def steady_seconds(repeats, function, rows):
    """The median after a first call; of more calls if they are short, and fewer if long."""
    first = seconds(function, rows)
    return median_seconds(int(np.clip(0.5 / first, 1, 5 * repeats)), function, rows)


def peer_seconds(repeats, function, rows):
    n_rows = int(np.clip(1 / seconds(function, rows[:10]) * len(rows[:10]), 10, None))
    taken = steady_seconds(repeats, function, rows[:n_rows])
    return taken * len(rows) / len(rows[:n_rows]), "~" * (n_rows < len(rows))


def race(repeats, explain, others, rows):
    own = steady_seconds(repeats, explain, rows)
    times = {name: peer_seconds(repeats, peer, rows) for name, peer in others.items()}
    name = min(times, key=times.get)
    return own, name, *times[name]


def few_rows(repeats):
    print()
    print_row("Model", "Data", "Rows × background", "Ours, ms", "Fastest peer, ms", "Ratio")
    print_row(*["---"] * 6)
    for workload in FEW_ROWS:
        model, rows, background = workload.load()
        own, name, best, _ = race(
            repeats, ours(model, rows, background), peers(model, background), rows
        )
        print_row(
            workload.title,
            f"{1e3 * own:.1f}",
            f"{1e3 * best:.1f} ({name})",
            f"**{best / own:.1f}×**",
        )


def sweep(repeats):
    sizes = 1, 10, 100, 1000, 10_000
    print()
    print_row("Model", "Background", *(f"{n:,}" for n in sizes))
    print_row(*["---"] * 7)
    for kind in ("Forest of 10", "XGBoost, depth 12", "XGBoost, depth 6"):
        for n_background in (100, 0):
            model, rows, background = Workload(kind, "lending_club", sizes[-1], n_background).load()
            explain, others = ours(model, rows, background), peers(model, background)
            found = [race(repeats, explain, others, rows[:n]) for n in sizes]
            cells = [f"{mark}{best / own:.1f}×" for own, _, best, mark in found]
            print_row(kind, str(n_background or "path-dependent"), *cells)


def budget(repeats):
    """``fit`` plus ``explain`` on a default forest, against the exact values of 8,000 rows."""
    model, rows, background = Workload("Forest of 100", "lending_club", 50, 8000).load()
    exact = InterventionalTreeShapley(model).fit(background).transform(rows)
    found = {}

    def sliced():
        explainer = InterventionalTreeShapley(model, budget=100, random_state=0)
        found["ours"] = explainer.fit(background).explain(rows)

    def sampled():
        found["shap"] = peers(model, background.sample(100, random_state=0))["shap"](rows)

    times = median_seconds(3, sliced), seconds(sampled)
    covered = np.abs(found["ours"].values - exact) <= 1.96 * found["ours"].std_errors
    print()
    print_row("Default forest, 50 rows", "Seconds", "Relative error", "Intervals that cover")
    print_row(*["---"] * 4)
    for name, taken, values, share in zip(
        ("`budget=100`", "shap, 100 background rows"),
        times,
        (found["ours"].values, found["shap"]),
        (f"{covered.mean():.1%}", "–"),
        strict=True,
    ):
        print_row(
            name,
            f"{taken:.2f}",
            f"{np.linalg.norm(values - exact) / np.linalg.norm(exact):.2%}",
            share,
        )


SMALL = {"few_rows": few_rows, "sweep": sweep, "budget": budget}
